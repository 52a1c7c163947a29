package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
)

// killDuringSurge leaves the only pod of a Deployment detached from its ReplicaSet, and returns that pod's name.
func killDuringSurge(t *testing.T) (r drainRig, pod string) {
	r = newDrainRig(t, 2, harness.Deployment("admin", 1))
	pod = r.Pods("admin")[0].Name
	release := r.Hold("admin")
	run := r.migrate("--surge")
	r.Eventually("the replacement", func() bool { return len(r.Pods("admin")) == 2 })
	run.Kill()
	release()
	return r, pod
}

func (r drainRig) hasPod(name string) bool {
	return slices.ContainsFunc(r.Pods(""), func(pod corev1.Pod) bool { return pod.Name == name })
}

func TestADetachedPodIsNamedByStatusAndGoesWithItsDeployment(t *testing.T) {
	harness.Long(t)
	r, pod := killDuringSurge(t)
	if status := r.Run("status", "-o", "text"); !strings.Contains(status.Stdout, pod) {
		t.Fatalf("status does not name pod %s:\n%s", pod, status.Stdout)
	}
	r.must(r.Client.AppsV1().Deployments(harness.Namespace).Delete(t.Context(), "admin", metav1.DeleteOptions{}))
	r.Eventually("the garbage collector to take the pod", func() bool { return !r.hasPod(pod) })
}

func TestARollbackEvictsADetachedPodThatNothingWouldAdopt(t *testing.T) {
	harness.Long(t)
	r, pod := killDuringSurge(t)
	r.patchDeployment("admin", `{"spec":{"template":{"metadata":{"annotations":{"release":"2"}}}}}`)
	r.Eventually("the rollout", func() bool {
		pods := r.Pods("admin")
		return len(pods) == 2 && r.Ready("admin") == 2 && slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Annotations["release"] == "2" })
	})
	r.Run("rollback", "--yes", "--surge").Expect(0, "rolled-back")
	if r.hasPod(pod) || r.FewestReady("admin") < 1 {
		t.Errorf("the old pod is left: %v; fewest ready: %d", r.hasPod(pod), r.FewestReady("admin"))
	}
}
