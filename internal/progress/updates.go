package progress

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
)

// In an update in place it is GKE that moves the pods, so the moves have to be watched for.

// WatchUpdate starts to follow the workloads of a pool that is updated in place, unless they are followed already.
func (m *Monitor) WatchUpdate(pool *plan.Pool) {
	if _, watched := m.updates[pool.Name]; !watched {
		m.updates[pool.Name] = pool.Disruption(m.run.Direction())
		m.Follow(m.state.WorkloadsOn(pool.Name))
		for _, t := range m.followed {
			m.countDepartures(t)
		}
	}
}

// countDepartures counts a pod as moved if it stops on a node that is being drained, which leaves out a rollout
// elsewhere in the pool. A pod is kept until it is gone, since news of its node can come after its own.
func (m *Monitor) countDepartures(t *tracked) {
	if len(m.updates) == 0 {
		return
	}
	t.awaitingUpdate = slices.DeleteFunc(t.awaitingUpdate, func(pod *cluster.Pod) bool {
		node := m.state.Node(pod.Node)
		stopped := pod.Gone() || pod.Terminating() || node == nil
		if stopped && isBeingDrained(node) {
			m.CountMove(t.workload)
			return true
		}
		return pod.Gone() || !stopped
	})
	for _, pod := range t.workload.Pods {
		if m.updates[pod.Pool()].Any() && pod.Live() && pod.Movable() {
			t.awaitingUpdate = append(t.awaitingUpdate, pod)
		}
	}
}

func isBeingDrained(node *cluster.Node) bool {
	evicts := func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }
	return node == nil || node.Unschedulable || slices.ContainsFunc(node.Taints, evicts)
}

// awaitsUpdate reports whether GKE has yet to empty the node.
func (m *Monitor) awaitsUpdate(node *cluster.Node) bool {
	disruption := m.updates[node.Pool()]
	if len(disruption.Drains) == 0 {
		return false
	}
	step := m.run.Lane(node.Pool()).Step(plan.Update)
	// A node's time is in whole seconds.
	isOld := step == nil || node.Created.Before(step.Started.Truncate(time.Second))
	return !step.Done() && (node.Unschedulable || disruption.Replaces && isOld)
}

// isUpdating reports whether a pool is at an update that stops pods.
func (m *Monitor) isUpdating() bool {
	for pool, disruption := range m.updates {
		if disruption.Any() && m.run.Lane(pool).Current().Kind == plan.Update {
			return true
		}
	}
	return false
}
