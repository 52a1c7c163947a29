package twin

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// A pod that fits nowhere is tried against every node. Pausing for this long per try keeps a large cluster with many
// such pods linear, as the real scheduler's backoff does.
const pausePerTry = 50 * time.Microsecond

type scheduler struct {
	unschedulable []*cluster.Pod
	retrying      bool
}

func (t *Twin) startScheduler() {
	for _, pod := range t.state.PodsOn("") {
		if !pod.Live() {
			continue
		}
		// A pod that the real scheduler turned down although it seems to fit is held up by something else, and stays so.
		if node, _ := t.placer.Place(fit.Pending(pod), nil); node == nil || pod.Problem.Code == "" {
			t.unschedulable = append(t.unschedulable, pod)
		}
	}
	t.retryUnschedulable()
}

func (t *Twin) schedule(pod *cluster.Pod) {
	node, misfit := t.placer.Place(fit.Pending(pod), nil)
	if node != nil {
		for _, victim := range t.placer.Victims(fit.Pending(pod), node) {
			t.removePod(victim)
		}
		t.bind(pod, node.Name)
		t.retryUnschedulable()
		return
	}
	message := fmt.Sprintf("0/%d nodes are available: %s", len(t.state.Nodes()), misfit.Message)
	if problem := (cluster.Problem{Code: corev1.PodReasonUnschedulable, Message: message}); pod.Problem != problem {
		t.editPod(pod, func(p *cluster.Pod) { p.Problem = problem })
	}
	t.unschedulable = append(t.unschedulable, pod)
}

// Obstacle is what keeps a Pending pod from every node, if anything does.
func (t *Twin) Obstacle(pod *cluster.Pod) fit.Cause {
	if _, misfit := t.placer.Place(fit.Pending(pod), nil); misfit != nil {
		return misfit.Cause
	}
	return ""
}

// FewestChoices is the least number of nodes that a pod could have been scheduled to, up to a handful.
func (t *Twin) FewestChoices() int { return t.placer.FewestChoices() }

// retryUnschedulable is called after any change that could make room.
func (t *Twin) retryUnschedulable() {
	if t.retrying || len(t.unschedulable) == 0 {
		return
	}
	t.retrying = true
	tries := time.Duration(len(t.unschedulable) * len(t.state.Nodes()))
	t.After(max(tick, tries*pausePerTry), func() {
		pods := slices.DeleteFunc(t.unschedulable, func(pod *cluster.Pod) bool { return pod.Gone() })
		t.unschedulable, t.retrying = nil, false
		for _, pod := range pods {
			t.schedule(pod)
		}
	})
}
