package simulation

import (
	"flag"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin"
)

// seeded makes rapid repeatable, unless -rapid.seed asks for something else.
func seeded(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
}

func mustSelect(t *testing.T, selector string) labels.Selector {
	parsed, err := labels.Parse(selector)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func podsOf(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// apart keeps an app's pods in different domains.
func apart(app, domain string) *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: podsOf(app), TopologyKey: domain}},
	}}
}

// beside keeps a pod on a node of another app.
func beside(app string) *corev1.Affinity {
	return &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: podsOf(app), TopologyKey: corev1.LabelHostname}},
	}}
}

var spotPool = twin.Pool{Name: "spot", Zones: oneZone, PerZone: 2, Machine: "e2-standard-16", Edit: func(p *containerpb.NodePool) { p.Config.Spot = true }}

func startsInParallel(set *cluster.Owner) { set.ParallelPods = true }

func withEmptyDir(spec *corev1.PodSpec) {
	spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/var/lib/app"}}
}

func withHostPath(spec *corev1.PodSpec) {
	withEmptyDir(spec)
	spec.Volumes[0].VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/mnt/data"}}
}
