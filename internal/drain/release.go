package drain

import (
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// takeNodes has a drain in batches go on with other nodes.
func (n *nodeDrain) takeNodes(nodes cluster.NodeSet) {
	before := n.request.Nodes
	n.request.Nodes = nodes
	for _, name := range before.Only {
		if !slices.Contains(nodes.Only, name) {
			delete(n.movedOff, name)
		}
	}
	for _, name := range nodes.Only {
		if slices.Contains(before.Only, name) {
			continue
		}
		n.movedOff[name] = map[*workloadDrain]bool{}
		for _, pod := range n.state.PodsOn(name) {
			if !pod.Movable() {
				continue
			}
			n.noteChange(pod.Workload())
			// These pods have not come back, and they are no setback.
			w := *n.byWorkload.Of(pod.Workload())
			w.anyEvicted, w.leastWork = false, -1
		}
	}
}

// podsToLeave are those that keep a node from being released.
func (n *nodeDrain) podsToLeave(node *cluster.Node) []*cluster.Pod {
	return slices.DeleteFunc(slices.Clone(n.state.PodsOn(node.Name)), func(pod *cluster.Pod) bool {
		if !pod.Movable() {
			return true
		}
		w := *n.byWorkload.Of(pod.Workload())
		return w != nil && slices.Contains(w.leftBehind, pod)
	})
}

// workloadsMovedOff takes a node that an earlier process chose to have had pods of them all.
func (n *nodeDrain) workloadsMovedOff(node string) []*workloadDrain {
	known := n.movedOff[node]
	if known == nil {
		return n.workloads
	}
	var workloads []*workloadDrain
	for w := range known {
		workloads = append(workloads, w)
	}
	return workloads
}

// awaitsCanary reports whether no pod has started on the target, though the pool has one that could.
func (n *nodeDrain) awaitsCanary() bool {
	if !n.needsCanary() {
		return false
	}
	onTarget := func(node *cluster.Node) bool { return node.Pool() == n.request.Target.Pool }
	couldStart := func(pod *cluster.Pod) bool {
		if !pod.Movable() || !pod.Serving() || workload.LifecycleOf(n.state, pod.Workload()) != workload.Replicated {
			return false
		}
		node, _ := n.drainer.placer.Place(fit.Replacement(n.state, pod), onTarget)
		return node != nil
	}
	return n.totals.onTrial > 0 || slices.ContainsFunc(n.state.NodesOf(n.request.Nodes.Pool), func(node *cluster.Node) bool {
		return slices.ContainsFunc(n.state.PodsOn(node.Name), couldStart)
	})
}

// Releasable lists the nodes of a drain in batches that may be removed now, and what keeps others that are empty. A
// released VM may not be obtainable again, so none is while the new machines are unproven or a replacement fails.
func (r *Report) Releasable() (nodes []*cluster.Node, waits []waiting.Wait) {
	n := r.drain
	for _, name := range n.request.Nodes.Only {
		node := n.state.Node(name)
		if node == nil || !node.Unschedulable || len(n.podsToLeave(node)) > 0 {
			continue
		}
		if slices.ContainsFunc(n.workloadsMovedOff(name), func(w *workloadDrain) bool { return !w.hasReplacedPodsOf(name) }) {
			continue
		}
		if storage := n.awaitStorage(cluster.NodeSet{Pool: node.Pool(), Only: []string{name}}); storage == nil {
			nodes = append(nodes, node)
		} else if n.totals.unfinished > 0 {
			waits = append(waits, storage...)
		}
	}
	if nodes != nil && (n.totals.failing > 0 && !n.request.RollingBack || n.awaitsCanary()) {
		return nil, waits
	}
	if nodes != nil && n.firstReleasableAt.IsZero() {
		n.firstReleasableAt = n.state.Now
	}
	return nodes, waits
}

// FirstReleasableAt is when Releasable first listed a node in this process.
func (r *Report) FirstReleasableAt() time.Time { return r.drain.firstReleasableAt }

// hasReplacedPodsOf reports whether the workload has been whole since its last pod left the node, and now lacks no more
// pods than it has had stopped on other nodes since. To wait until it is whole would be to wait for those nodes.
func (w *workloadDrain) hasReplacedPodsOf(node string) bool {
	status := &w.status
	if !status.unmoved {
		return true
	}
	goesOnElsewhere := len(w.unreplaced) > 0 || len(w.view.ToMove) > 0
	return goesOnElsewhere && !status.failing && status.awaited <= len(w.unreplaced) && !slices.Contains(w.unreplaced, node)
}

// excuseFailedOnOpenNodes keeps a rollback from waiting for pods that fail on nodes whose turn has not come. It returns
// how many there are.
func (w *workloadDrain) excuseFailedOnOpenNodes() (failed int) {
	request, state := w.drain.request, w.drain.state
	if !request.InBatches || !request.RollingBack || w.view.Missing() == 0 {
		return 0
	}
	for _, pod := range w.workload.Pods {
		if pod.Pool() != request.Nodes.Pool || request.Nodes.HasPod(pod) || !pod.Live() || pod.Serving() {
			continue
		}
		if failsAt := pod.NotServingSince().Add(unreadyLimit); pod.Problem.Code == "" && state.Now.Before(failsAt) {
			w.view.ChangesAt = cluster.Earlier(w.view.ChangesAt, failsAt)
		} else {
			failed++
		}
	}
	w.view.Required -= min(failed, w.view.Missing())
	return failed
}
