package engine

import (
	"fmt"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/history"
)

// removal is the attempts to remove one pull pod.
type removal struct {
	// repeatAt is zero while a request is in flight.
	repeatAt time.Time
	failures int
}

const mostRemovalFailures = 5

// removePullPods queues the removal of the pull pods that are spent, or of all, and reports whether none is left to
// remove. They belong to no lane: those of a process that was killed go too.
func (e *Engine) removePullPods(all bool) bool {
	done := true
	for _, action := range e.drainer.PullPodsToRemove(all) {
		if e.removals[action.UID] == nil {
			e.removals[action.UID] = &removal{repeatAt: e.state.Now}
		}
		switch last := e.removals[action.UID]; {
		case last.failures >= mostRemovalFailures:
			continue
		case last.repeatAt.IsZero() || e.state.Now.Before(last.repeatAt):
			e.wakeAt(last.repeatAt)
		case e.state.KubernetesOutage == "":
			last.repeatAt, e.outbox.ungated = time.Time{}, append(e.outbox.ungated, action)
		}
		done = false
	}
	return done
}

func (e *Engine) settleRemoval(action *cluster.RemovePullPod, result cluster.Result) {
	last := e.removals[action.UID]
	if last == nil {
		return
	}
	if last.repeatAt = e.state.Now.Add(watchLag); result.Fault == "" || result.Fault.Passing() {
		return
	}
	if last.failures++; last.failures == mostRemovalFailures {
		remove := display.ShellCommand("kubectl", "delete", "pod", "-n", action.Pod.Namespace, action.Pod.Name)
		e.record(&history.LeftBehind{What: fmt.Sprintf("Pod %s, which only pulled images, could not be evicted (%s). Remove it with: %s", action.Pod, result.Message, remove)})
	}
}
