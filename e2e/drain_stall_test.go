package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/machine"
)

// drainPatience is the stall timeout of a run that is meant to give up. Work that merely takes a moment is well within it.
const drainPatience = "10s"

func (r drainRig) attach(claim, node string) (detach func()) {
	r.Apply(&storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "csi-" + claim},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: machine.DiskDriver, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("disk-" + claim)},
		},
	})
	return func() {
		r.must(r.Client.StorageV1().VolumeAttachments().Delete(r.t.Context(), "csi-"+claim, metav1.DeleteOptions{}))
	}
}

func TestEachStallIsExplainedAndEndsWithItsCause(t *testing.T) {
	r := newDrainRig(t, 2, harness.Deployment("front", 3), harness.Deployment("doubled", 2), harness.MaxUnavailable("doubled", 1),
		harness.Deployment("frozen", 2), harness.Deployment("kept", 2), harness.Deployment("capped", 2, harness.In("capped")))
	r.stopBeforeDrain()
	second := harness.MaxUnavailable("doubled", 1)
	second.Name = "doubled-again"
	noPods := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: "capped", Name: "no-pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: {}}},
	}
	r.Apply(second, harness.MaxUnavailable("frozen", 0), noPods)
	kept := r.Pods("kept")[0].Name
	r.patchPod(kept, `{"metadata":{"finalizers":["example.com/keep"]}}`)

	run := r.resume()
	r.awaitWait(run, "shop/doubled", "shop/doubled-again")
	r.awaitWait(run, "PDB shop/frozen")
	r.awaitWait(run, kept, "example.com/keep")
	r.awaitWait(run, "capped", "no-pods")
	r.awaitMoves("front", 3)
	r.expectOriginalIntact()

	r.deletePDB("doubled-again")
	r.deletePDB("frozen")
	r.patchPod(kept, `{"metadata":{"finalizers":null}}`)
	r.must(r.Client.CoreV1().ResourceQuotas("capped").Delete(t.Context(), "no-pods", metav1.DeleteOptions{}))
	// A ReplicaSet backs off for minutes after failed creations, and any change wakes it.
	r.Apply(harness.Deployment("capped", 3, harness.In("capped")))

	r.expectDone(run)
	r.expectAtLeast(map[string]int{"front": 2, "doubled": 1, "frozen": 1, "kept": 1, "capped": 1})
}

func TestPodsThatCannotGoAreNamedAndLeftOnlyByConsent(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("front", 3), harness.Deployment("kept", 2))
	r.AddDisk("data-db-0", harness.Zone, "pd-balanced")
	r.AddDisk("data-db-1", harness.Zone, "pd-balanced")
	r.Apply(harness.WithDisks(harness.StatefulSet("db", 2, harness.OnePer(corev1.LabelHostname))))
	r.Settle()
	node := r.Pods("db")[1].Spec.NodeName
	r.attach("data-db-1", node)
	kept := r.Pods("kept")[0].Name
	r.patchPod(kept, `{"metadata":{"finalizers":["example.com/keep"]}}`)
	r.stopBeforeDrain()

	run := r.resume("--stall-timeout", drainPatience)
	r.awaitWait(run, kept, "example.com/keep")
	result := run.Wait().Expect(4, "stopped").Says(kept, "example.com/keep")
	r.expectOriginalIntact()
	if !strings.Contains(result.Stdout, "terminating:shop/deployment/kept") {
		t.Errorf("the finding that would end the wait is not offered: %s", result.Raw)
	}

	r.resume("--accept", "terminating:shop/deployment/kept", "--stall-timeout", drainPatience).Wait().Expect(4, "stopped").Says("disk-data-db-1", node)
	r.expectOriginalIntact()

	r.expectDone(r.resume("--accept", "attached:disk-data-db-1"))
	pod, err := r.Client.CoreV1().Pods(harness.Namespace).Get(t.Context(), kept, metav1.GetOptions{})
	if r.must(err); len(pod.Finalizers) != 1 {
		t.Errorf("the finalizer was stripped: %v", pod.Finalizers)
	}
	if lost := r.Casualties(); !slices.Equal(lost, []string{"shop/" + kept}) {
		t.Errorf("deleted with the pool: %v", lost)
	}
}

func TestPodOnADeadNodeIsNeverForcedOut(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.StatefulSet("db", 2, harness.OnePer(corev1.LabelHostname)))
	r.stopBeforeDrain()
	dead := r.Pods("db")[1].Spec.NodeName
	r.SetNodeReady(dead, false)

	r.resume("--stall-timeout", drainPatience).Wait().Expect(4, "stopped").Says("db-1", dead, "not Ready")
	r.expectOriginalIntact()
	r.expectAtLeast(map[string]int{"db": 1})

	r.SetNodeReady(dead, true)
	r.expectDone(r.resume())
}

func TestPoolStaysUntilItsVolumesHaveDetached(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2)
	r.AddDisk("data-db-0", harness.Zone, "pd-balanced")
	r.AddDisk("data-db-1", harness.Zone, "pd-balanced")
	r.Apply(harness.WithDisks(harness.StatefulSet("db", 2)))
	r.Settle()
	detach := r.attach("data-db-0", r.Pods("db")[0].Spec.NodeName)

	r.migrate("--stall-timeout", drainPatience).Wait().Expect(4, "stopped").Says("disk-data-db-0", "attached")
	r.expectOriginalIntact()
	r.expectEvictions("db", 2, 2)

	detach()
	r.expectDone(r.resume())
}

func TestOnePodIsLostIfNothingStartsOnTheNewMachines(t *testing.T) {
	crashes := harness.CrashesOn(drainTarget)
	r := newDrainRig(t, 2, harness.Deployment("front", 8, crashes), harness.Deployment("cart", 2, crashes), harness.StatefulSet("db", 3, crashes))

	r.migrate("--stall-timeout", drainPatience).Wait().Expect(4, "stopped").Says("front", "CrashLoopBackOff")
	r.expectOriginalIntact()
	r.expectEvictions("", 1, 1)

	r.Run("rollback", "--yes", "--stall-timeout", harness.Patience.String()).Expect(0, "rolled-back")
	r.expectAtLeast(map[string]int{"front": 7, "cart": 2, "db": 3})
	if ready := r.Ready("front"); ready != 8 {
		t.Errorf("%d pods are ready after the rollback", ready)
	}
}

func TestWorkloadWhoseImageIsGoneLosesOnePDBsWorth(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("front", 4), harness.Deployment("cached", 2), harness.Deployment("solo", 1))
	r.Hold("cached")
	r.Hold("solo")

	run := r.migrate("--surge", "--stall-timeout", drainPatience)
	for _, app := range []string{"cached", "solo"} {
		var name string
		r.Eventually("a replacement of "+app, func() bool {
			for _, pod := range r.Pods(app) {
				if pod.Status.Phase == corev1.PodPending && len(pod.Status.ContainerStatuses) > 0 {
					name = pod.Name
				}
			}
			return name != ""
		})
		r.patchPod(name, `{"status":{"containerStatuses":[{"name":"main","state":{"waiting":{"reason":"ImagePullBackOff","message":"tag not found"}}}]}}`, "status")
	}

	run.Wait().Expect(4, "stopped").Says("ImagePullBackOff")
	r.expectOriginalIntact()
	r.expectEvictions("cached", 1, 1)
	r.expectAtLeast(map[string]int{"front": 3, "cached": 1, "solo": 1})
	r.Eventually("the stopped run to leave no pod without an owner", func() bool {
		pods := r.Pods("solo")
		return len(pods) == 1 && metav1.GetControllerOf(&pods[0]) != nil
	})
}

func TestPodThatComesBackIsNotEvictedOverAndOver(t *testing.T) {
	harness.Long(t)
	prefersOriginal := func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelInstanceTypeStable, Operator: "In", Values: []string{harness.MachineType}}},
			}}},
		}}
	}
	r := newDrainRig(t, 2, harness.Deployment("front", 2), harness.Deployment("homing", 2, harness.Tolerates(""), prefersOriginal))
	plan := r.Run("plan", "--pool", "web", "--machine-type", drainTarget)
	if plan.Finding("returns:shop/deployment/homing") == nil {
		t.Errorf("the plan does not foresee it: %+v", plan.Findings)
	}
	// Accepting that finding would skip the attempts, so the workload arrives once the plan has been made.
	r.patchDeployment("homing", `{"spec":{"replicas":0,"template":{"spec":{"tolerations":null}}}}`)
	r.Eventually("the pods to go", func() bool { return len(r.Pods("homing")) == 0 })
	r.migrate("--until", "check").Wait().Expect(4, "stopped")
	r.Apply(harness.Deployment("homing", 2, harness.Tolerates(""), prefersOriginal))
	r.Settle()

	r.resume("--stall-timeout", drainPatience).Wait().Expect(4, "stopped").Says("homing", "coming back")
	r.expectOriginalIntact()
	r.expectEvictions("homing", 1, 4)
	r.expectAtLeast(map[string]int{"homing": 1})

	r.resume("--accept", "returns:shop/deployment/homing", "--until", "delete-original").Wait().Expect(4, "stopped")
	if lost := r.Casualties(); len(lost) != 2 {
		t.Errorf("deleted with the pool: %v", lost)
	}
}

func TestNothingMovesBeforeTheNewNodesAgentsAndDriversAreUp(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 1, harness.DaemonSet("dns-cache"), harness.Deployment("front", 2))
	addDriver := func(onMachine func(string) bool) {
		for _, node := range r.Nodes("") {
			if !onMachine(node.Labels[corev1.LabelInstanceTypeStable]) {
				continue
			}
			drivers, err := r.Client.StorageV1().CSINodes().Get(t.Context(), node.Name, metav1.GetOptions{})
			r.must(err)
			drivers.Spec.Drivers = append(drivers.Spec.Drivers, storagev1.CSINodeDriver{Name: "filestore.csi.storage.gke.io", NodeID: node.Name})
			_, err = r.Client.StorageV1().CSINodes().Update(t.Context(), drivers, metav1.UpdateOptions{})
			r.must(err)
		}
	}
	addDriver(func(string) bool { return true })
	release := r.Hold("dns-cache")

	r.migrate("--stall-timeout", drainPatience).Wait().Expect(4, "stopped").Says("dns-cache")
	release()
	r.Settle()
	r.resume("--stall-timeout", drainPatience).Wait().Expect(4, "stopped").Says("filestore.csi.storage.gke.io")
	r.expectEvictions("", 0, 0)

	addDriver(func(machineType string) bool { return machineType == drainTarget })
	r.resume("--until", "drain-original").Wait().Expect(4, "stopped")
	r.expectEvictions("front", 2, 2)
}

func TestAutoscaledTargetIsGrownAndTheSourceHeldStill(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	r := drainRig{harness.New(t), t}
	pool := harness.Pool("web", 2)
	pool.Autoscaling = &containerpb.NodePoolAutoscaling{Enabled: true, MaxNodeCount: 6}
	r.AddPool(pool)
	r.Apply(harness.Deployment("wide", 4, harness.Requests("1500m", "1Gi"), harness.StartsIn(time.Second)))
	r.Settle()
	const smaller = "n2-standard-2"

	r.migrate("--machine-type", smaller, "--until", "cordon-original").Wait().Expect(4, "stopped")
	for _, name := range r.PoolNames() {
		if limits := r.Pool(name).GetAutoscaling(); name == "web" == limits.GetEnabled() || name != "web" && limits.GetMinNodeCount() < 2 {
			t.Errorf("during the drain pool %s has autoscaling %v", name, limits)
		}
	}
	r.resume().Wait().Expect(0, "done")

	r.expectAtLeast(map[string]int{"wide": 3})
	if limits, nodes := r.Pool("web").GetAutoscaling(), len(r.Nodes("web")); !limits.GetEnabled() || limits.GetMinNodeCount() != 0 || limits.GetMaxNodeCount() != 6 || nodes < 4 {
		t.Errorf("the final pool has %d nodes and autoscaling %v", nodes, limits)
	}
}

func TestAutoscaledTargetIsGrownForAPendingReplacement(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	r := drainRig{harness.New(t), t}
	pool := harness.Pool("web", 2)
	pool.Autoscaling = &containerpb.NodePoolAutoscaling{Enabled: true, MaxNodeCount: 6}
	r.AddPool(pool)
	set := rolloutOf("heavier", 3)
	r.Apply(set)
	r.Settle()
	// The replacements ask for more than the pods do, which the drain cannot foresee: a node takes only one.
	patch := `[{"op":"add","path":"/spec/template/spec/containers/0/resources","value":{"requests":{"cpu":"1500m"}}}]`
	_, err := r.Client.AppsV1().ReplicaSets(harness.Namespace).Patch(t.Context(), set.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	r.must(err)

	r.migrate("--machine-type", "n2-standard-2").Wait().Expect(0, "done")

	r.expectAtLeast(map[string]int{"heavier": 2})
	if nodes := len(r.Nodes("web")); nodes != 3 {
		t.Errorf("the final pool has %d nodes, want one for each pod", nodes)
	}
}
