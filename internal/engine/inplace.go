package engine

import (
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
)

// update is a pool's update in place. GKE moves those pods, so the moves are known only by watching.
type update struct {
	lane *lane
	plan.Disruption
}

// watchUpdate starts to follow the workloads of a pool that is updated in place, unless this invocation does already.
func (e *Engine) watchUpdate(l *lane) {
	if l.pool.Strategy != plan.InPlace || e.updates[l.name] != nil {
		return
	}
	e.updates[l.name] = &update{l, l.pool.Disruption(l.back)}
	e.follow(e.state.WorkloadsOn(l.name))
}

// countDepartures counts a pod as moved if it stops on a node that is being cleared, which leaves out a rollout
// elsewhere in the pool. A pod is kept until it is gone, since news of its node can come after its own.
func (e *Engine) countDepartures(t *tracked) {
	if len(e.updates) == 0 {
		return
	}
	t.seated = slices.DeleteFunc(t.seated, func(pod *cluster.Pod) bool {
		node := e.state.Node(pod.Node)
		stopped := pod.Gone() || pod.Terminating() || node == nil
		if stopped && beingCleared(node) {
			e.countMove(t.workload)
			return true
		}
		return pod.Gone() || !stopped
	})
	for _, pod := range t.workload.Pods {
		if u := e.updates[pod.Pool()]; u != nil && u.Any() && pod.Live() && pod.Movable() {
			t.seated = append(t.seated, pod)
		}
	}
}

func beingCleared(node *cluster.Node) bool {
	evicts := func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }
	return node == nil || node.Unschedulable || slices.ContainsFunc(node.Taints, evicts)
}

// awaitsUpdate reports whether GKE has yet to empty the node.
func (e *Engine) awaitsUpdate(node *cluster.Node) bool {
	u := e.updates[node.Pool()]
	if u == nil || len(u.Drains) == 0 || u.lane.story.Done("update") {
		return false
	}
	step := u.lane.story.Steps["update"]
	// A node's time is in whole seconds.
	return node.Unschedulable || u.Replaces && (step == nil || node.Created.Before(step.Started.Truncate(time.Second)))
}

// rolling reports whether GKE is replacing the lane's nodes. That takes minutes for each, so its progress is news.
func (e *Engine) rolling(l *lane) bool {
	for _, op := range e.state.Operations {
		if !op.Done && op.Pool == l.name && op.Type == containerpb.Operation_UPGRADE_NODES && op.NodesTotal > 0 {
			return true
		}
	}
	return false
}

// updateWait is the wait of a workload that GKE has left short of pods. The drain has none for it until the update ends.
func (e *Engine) updateWait(status WorkloadStatus) *Wait {
	for _, u := range e.updates {
		if u.Any() && u.lane.stepID() == "update" && status.Moves > 0 && status.Ready < status.Replicas {
			return &Wait{Object: status.ID(), Reason: "a replacement is not Ready yet"}
		}
	}
	return nil
}
