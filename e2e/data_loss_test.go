package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
)

func mountsAt(path string, source corev1.VolumeSource) harness.Option {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "files", VolumeSource: source}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "files", MountPath: path}}
	}
}

func TestAConsentToEraseEmptyDirsCoversOnlyTheWorkloadsShown(t *testing.T) {
	emptyDir := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	data := mountsAt("/var/lib/grafana", emptyDir)
	r := newDrainRig(t, 2, harness.Deployment("grafana", 1, data), harness.Deployment("scratch", 2, mountsAt("/tmp", emptyDir), harness.In("other")))
	r.expectBlockers(r.migrate("--surge").Wait().Expect(3, "refused"), "empty-dir:shop")
	r.migrate("--surge", "--accept", "empty-dir:shop", "--until", "check").Wait().Expect(4, "stopped")
	r.Apply(harness.Deployment("late", 2, data))
	r.Settle()
	r.resume("--stall-timeout", "3s").Wait().Expect(4, "stopped").Says("shop/deployment/late", "empty-dir:shop")
	r.expectEvictions("late", 0, 0)
	r.expectEvictions("grafana", 1, 1)
	r.expectDone(r.resume("--accept", "empty-dir:shop"))
}

func TestDataOnANodesDiskIsABlocker(t *testing.T) {
	hostPath := func(path string) corev1.VolumeSource {
		return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}
	}
	r := newDrainRig(t, 2,
		harness.Deployment("uploads", 2, mountsAt("/data", hostPath("/mnt/uploads"))),
		harness.DaemonSet("minio", mountsAt("/data", hostPath("/mnt/disks/ssd0"))),
		harness.DaemonSet("agent", mountsAt("/state", hostPath("/var/lib/agent"))),
		harness.Deployment("shipper", 2, mountsAt("/logs", hostPath("/var/log"))))
	r.AddDisk("data-db-0", harness.Zone, "pd-balanced")
	volumes := r.Client.CoreV1().PersistentVolumes()
	listed, err := volumes.List(t.Context(), metav1.ListOptions{})
	r.must(err)
	onHost := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "on-host"}, Spec: listed.Items[0].Spec}
	onHost.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{HostPath: hostPath("/mnt/db").HostPath}
	onHost.Spec.NodeAffinity, onHost.Spec.ClaimRef = nil, &corev1.ObjectReference{Namespace: harness.Namespace, Name: "data-db-1"}
	_, err = volumes.Create(t.Context(), onHost, metav1.CreateOptions{})
	r.must(err)
	r.Apply(harness.WithDisks(harness.StatefulSet("db", 2)))
	r.Settle()
	r.expectBlockers(r.plan(), "host-path:shop/deployment/uploads", "host-path:shop/statefulset/db", "host-path:shop/daemonset/minio")
}

func TestAClaimThatOnlyItsPodKeepsIsABlocker(t *testing.T) {
	r := newDrainRig(t, 2)
	claims := []string{"data-db-0", "data-db-1"}
	for _, claim := range claims {
		r.AddDisk(claim, harness.Zone, "pd-balanced")
	}
	r.Apply(harness.WithDisks(harness.StatefulSet("db", 2)))
	r.Settle()
	for _, claim := range claims {
		r.must(r.Client.CoreV1().PersistentVolumeClaims(harness.Namespace).Delete(t.Context(), claim, metav1.DeleteOptions{}))
	}
	r.expectBlockers(r.plan(), "claim-deleted:shop/statefulset/db")
}

func TestAVolumeThatADriverTiesToANodeIsABlockerThoughNothingMountsIt(t *testing.T) {
	r := newDrainRig(t, 1)
	onNode := corev1.NodeSelectorRequirement{Key: "topology.topolvm.io/node", Operator: corev1.NodeSelectorOpIn, Values: []string{r.Nodes("web")[0].Name}}
	r.Apply(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "lvm"}, Spec: corev1.PersistentVolumeSpec{
		Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		ClaimRef:               &corev1.ObjectReference{Namespace: harness.Namespace, Name: "lvm"},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "topolvm.io", VolumeHandle: "lvm"}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
		}},
	}})
	r.expectBlockers(r.plan(), "local-volume:shop/persistentvolumeclaim/lvm")
}
