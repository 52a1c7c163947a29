package twin

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

// The time that a real pull takes is part of the time that a pod's siblings took to start.
const pullTime = time.Second

func (t *Twin) createPullPod(a *cluster.CreatePullPod) cluster.Result {
	if _, exists := t.state.PullPods[a.Pod]; exists {
		return failure(cluster.Conflict, "pod "+a.Pod.Name+" exists")
	}
	uid := t.newUID()
	t.state.PullPods[a.Pod], t.changed = cluster.PullPod{UID: uid}, true
	var attempt func()
	attempt = func() {
		pod := t.state.PullPods[a.Pod]
		if pod.UID != uid {
			return
		}
		if pod.Pulled = !t.failsToPull(a); pod.Pulled {
			pod.Failure = cluster.Problem{}
		} else {
			pod.Failure = ImagePull
			t.After(time.Minute, attempt)
		}
		t.state.PullPods[a.Pod], t.changed = pod, true
	}
	t.After(pullTime, attempt)
	return cluster.Result{}
}

// failsToPull reports whether Break has made one of the images impossible to pull on the node.
func (t *Twin) failsToPull(a *cluster.CreatePullPod) bool {
	node := t.state.Node(a.Node)
	return node != nil && slices.ContainsFunc(t.breakages, func(b startFailure) bool {
		concerned := b.workload == nil
		if !concerned && t.state.Workload(b.workload.UID) != nil {
			concerned = slices.ContainsFunc(t.state.Workload(b.workload.UID).Pods, func(pod *cluster.Pod) bool {
				return slices.Equal(cluster.ReplacementImages(pod), a.Images)
			})
		}
		return concerned && b.problem == ImagePull && (b.machineType == "" || b.machineType == node.Labels[corev1.LabelInstanceTypeStable])
	})
}

func (t *Twin) removePullPod(a *cluster.RemovePullPod) cluster.Result {
	if t.state.PullPods[a.Pod].UID != a.UID {
		return notFound("pods", a.Pod.Name)
	}
	delete(t.state.PullPods, a.Pod)
	t.changed = true
	return cluster.Result{}
}
