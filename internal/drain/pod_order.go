package drain

import (
	"cmp"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/workload"
)

// goesByGroups reports whether it is enough to look at the workload's Distinct pods, since either all of a group have to
// move or none.
func (w *workloadDrain) goesByGroups() bool {
	return w.workload.Ungrouped() < len(w.workload.Pods) && w.drain.goesByPool()
}

// goesByPool reports whether the pool of a pod is all that decides if it has to move.
func (n *nodeDrain) goesByPool() bool {
	return n.request.Nodes.Only == nil && n.request.Outdated == nil
}

// lookAhead is how many of the seen pods a refresh looks at. It grows with those that are in flight, so that a workload
// which may move many at once needs few refreshes to start them.
func (w *workloadDrain) lookAhead() int {
	const fewest = 4
	if !w.goesByGroups() {
		return len(w.seen)
	}
	return min(fewest+2*w.workload.Ungrouped(), len(w.seen))
}

// nextPods are the first of the seen pods and, after them, one of each kind that is not among those.
func (w *workloadDrain) nextPods() []*cluster.Pod {
	next := slices.Clip(w.seen[:w.lookAhead()])
	if len(next) == len(w.seen) {
		return next
	}
	first, last := len(next), next[len(next)-1]
	for pod := range w.workload.Distinct() {
		if w.drain.mustMove(pod) && compareForEviction(pod, last) > 0 {
			next = append(next, pod)
		}
	}
	slices.SortFunc(next[first:], compareForEviction)
	return next
}

// noteArrivals brings the list of seen pods up to date. It seldom gains one, so it is seldom sorted.
func (w *workloadDrain) noteArrivals() {
	hasLeft := func(pod *cluster.Pod) bool {
		return pod.Gone() || pod.Workload() != w.workload || !w.drain.mustMove(pod)
	}
	// Pods leave from the front, so those that stay are moved up to the others.
	kept := w.lookAhead()
	for _, pod := range slices.Backward(w.seen[:kept]) {
		if !hasLeft(pod) {
			kept--
			w.seen[kept] = pod
		}
	}
	if w.seen = w.seen[kept:]; len(w.seen) == w.drain.countToLeave(w.workload) {
		return
	}
	w.seen = slices.DeleteFunc(w.seen, hasLeft)
	known := make(map[*cluster.Pod]bool, len(w.seen))
	for _, pod := range w.seen {
		known[pod] = true
	}
	for _, pod := range w.workload.Pods {
		if !w.drain.mustMove(pod) || known[pod] {
			continue
		}
		if w.seen = append(w.seen, pod); w.drain.movedOff[pod.Node] != nil {
			w.drain.movedOff[pod.Node][w] = true
		}
		if w.anyEvicted && pod.Host().Unschedulable {
			w.returns++
		}
	}
	slices.SortFunc(w.seen, compareForEviction)
}

func (n *nodeDrain) countToLeave(w *cluster.Workload) (total int) {
	if n.goesByPool() {
		return w.MovableOn(n.request.Nodes.Pool)
	}
	for _, pod := range w.Pods {
		if n.mustMove(pod) {
			total++
		}
	}
	return total
}

// compareForEviction has a StatefulSet go from its highest ordinal down, as in its own rollout, and others node by node.
func compareForEviction(a, b *cluster.Pod) int {
	if a.Controller.Kind == cluster.KindStatefulSet && b.Controller.Kind == cluster.KindStatefulSet {
		return cmp.Or(cmp.Compare(workload.Ordinal(b), workload.Ordinal(a)), cmp.Compare(a.Name, b.Name))
	}
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
}
