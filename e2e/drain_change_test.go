package e2e

import (
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/twin/cloud"
)

func TestDrainFollowsWorkloadsThatChangeUnderIt(t *testing.T) {
	slow := harness.StartsIn(time.Second)
	r := newDrainRig(t, 3, harness.Deployment("shrunk", 8, slow), harness.Deployment("grown", 2, slow),
		harness.Deployment("rolled", 4, slow), harness.Deployment("deleted", 3, slow), harness.Deployment("surged", 1, slow))
	// A pod that has started on the new pool spares the drain its canary, which could be one of those that are held.
	r.stopBeforeDrain("--surge")
	r.Apply(harness.Deployment("proof", 2))
	r.Settle()
	var releases []func()
	for _, app := range []string{"shrunk", "grown", "rolled", "deleted", "surged"} {
		releases = append(releases, r.Hold(app))
	}

	run := r.resume()
	for _, app := range []string{"shrunk", "grown", "rolled", "deleted"} {
		r.awaitMoves(app, 1)
	}
	r.Eventually("the surge", func() bool { return len(r.Pods("surged")) == 2 })
	r.patchDeployment("shrunk", `{"spec":{"replicas":3}}`)
	r.patchDeployment("grown", `{"spec":{"replicas":5}}`)
	for _, app := range []string{"rolled", "surged"} {
		r.patchDeployment(app, `{"spec":{"template":{"metadata":{"annotations":{"release":"2"}}}}}`)
	}
	r.must(r.Client.AppsV1().Deployments(harness.Namespace).Delete(t.Context(), "deleted", metav1.DeleteOptions{}))
	for _, release := range releases {
		release()
	}

	r.expectDone(run)
	r.expectAtLeast(map[string]int{"shrunk": 2, "grown": 1, "rolled": 3, "surged": 1})
	for app, want := range map[string]int{"shrunk": 3, "grown": 5, "rolled": 4, "surged": 1, "deleted": 0} {
		if ready := r.Ready(app); ready != want {
			t.Errorf("%s ends with %d ready pods, want %d", app, ready, want)
		}
	}
}

func TestSurgedPodDoesNotOutliveItsDeletedDeployment(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 1, harness.Deployment("front", 3), harness.Deployment("solo", 1))
	r.Hold("solo")

	run := r.migrate("--surge")
	r.Eventually("the surge", func() bool { return len(r.Pods("solo")) == 2 })
	r.must(r.Client.AppsV1().Deployments(harness.Namespace).Delete(t.Context(), "solo", metav1.DeleteOptions{}))

	r.expectDone(run)
	if left := len(r.Pods("solo")); left > 0 {
		t.Errorf("%d pods are left", left)
	}
}

func TestStopInASurgeGivesThePodBackAndReportsNoDip(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 1, harness.Deployment("solo", 1))
	release := r.Hold("solo")
	run := r.migrate("--surge")
	r.Eventually("the surge", func() bool { return len(r.Pods("solo")) == 2 })

	run.Signal(syscall.SIGINT)
	run.Wait().Expect(4, "stopped")
	r.Eventually("one pod with an owner", func() bool {
		pods := r.Pods("solo")
		return len(pods) == 1 && len(pods[0].OwnerReferences) == 1
	})

	release()
	if workloads := r.resume().Wait().Expect(0, "done").Workloads; workloads[0].MinReady != 1 {
		t.Errorf("it is reported as %+v", workloads[0])
	}
	r.expectAtLeast(map[string]int{"solo": 1})
}

func TestDrainFollowsNodesThatJoinVanishAndAreReopened(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 3, harness.DaemonSet("logs"), harness.Deployment("front", 6))
	release := r.Hold("front")
	run := r.migrate()
	r.awaitMoves("front", 1)

	var joined string
	var err error
	r.Cloud(func(gke *cloud.Cloud) { joined, err = gke.AddNode("web", harness.Zone) })
	r.must(err)
	original := slices.DeleteFunc(r.Nodes("web"), func(node corev1.Node) bool { return node.Name == joined })
	r.Cordon(original[0].Name, false)
	r.Eventually("both nodes to be cordoned", func() bool {
		return !slices.ContainsFunc(r.Nodes("web"), func(node corev1.Node) bool { return !node.Spec.Unschedulable })
	})

	r.Cloud(func(gke *cloud.Cloud) { gke.RemoveNode(original[1].Name) })
	r.Eventually("the lost node's pods to go", func() bool {
		return !slices.ContainsFunc(r.Pods("front"), func(pod corev1.Pod) bool { return pod.Spec.NodeName == original[1].Name })
	})
	survivors := r.Ready("front")
	release()

	r.expectDone(run)
	r.expectAtLeast(map[string]int{"front": survivors})
}

func TestPodThatArrivesAfterTheDrainIsNotDeletedWithThePool(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("front", 2))
	r.migrate("--until", "drain-original").Wait().Expect(4, "stopped")
	late := harness.BarePod("latecomer")
	late.Spec.NodeName = r.Nodes("web")[0].Name
	r.Apply(late)
	r.Settle()

	run := r.resume()
	r.awaitWait(run, "latecomer")
	r.expectOriginalIntact()
	r.Finish("latecomer")

	r.expectDone(run)
}

func TestDataThatIsNewerThanThePlanIsErasedOnlyWithConsent(t *testing.T) {
	harness.Long(t)
	const finding = "data-loss:shop/statefulset/cache"
	r := newDrainRig(t, 2, harness.Deployment("front", 2))
	r.migrate("--until", "check").Wait().Expect(4, "stopped")
	r.Apply(harness.StatefulSet("cache", 2, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}))
	r.Settle()

	r.resume("--stall-timeout", drainPatience).Wait().Expect(4, "stopped").Says("emptyDir data", finding)
	r.expectEvictions("cache", 0, 0)
	r.expectOriginalIntact()

	r.expectDone(r.resume("--accept", finding))
	r.expectAtLeast(map[string]int{"cache": 1})
}

func TestPoolStaysWhileTheMovedPodsHaveLostTheirNodes(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("front", 2, harness.OnePer(corev1.LabelHostname)))
	r.migrate("--until", "drain-original").Wait().Expect(4, "stopped")
	preempted := r.Pods("front")[0].Spec.NodeName
	r.SetNodeReady(preempted, false)

	r.resume("--stall-timeout", drainPatience).Wait().Expect(4, "stopped").Says("front")
	r.expectOriginalIntact()

	r.SetNodeReady(preempted, true)
	r.expectDone(r.resume())
}

func TestMaxMovingLimitsThePodsInFlight(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("a", 4), harness.Deployment("b", 4), harness.Deployment("c", 4))

	r.expectDone(r.migrate("--max-moving", "2"))

	down, most := 0, 0
	for _, event := range r.History() {
		switch event.Kind {
		case harness.PodUnready:
			down++
		case harness.PodReady:
			down--
		default:
		}
		most = max(most, down)
	}
	if most != 2 {
		t.Errorf("at most %d pods were down at once, want 2", most)
	}
}
