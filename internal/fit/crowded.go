package fit

import (
	"slices"

	"poolmigrate/internal/cluster"
)

// crowded remembers what no open node has room for. Finding that out takes a look at every node, and in a large
// cluster that is full, thousands of pods ask the same.
type crowded struct {
	// edits is what roomEdits was when these were found.
	edits    int
	tooLarge []cluster.Resources
}

// roomEdits rises whenever a node may have gained room.
func (p *Placer) roomEdits() int {
	return p.state.NodeEdits() + p.state.RoomEdits() + p.held.RoomEdits()
}

// knownTooLarge reports whether the candidate asks for no less than something that found no room.
func (q *query) knownTooLarge() bool {
	if q.crowded.edits != q.roomEdits() || !q.needsOpenRoom() {
		return false
	}
	return slices.ContainsFunc(q.crowded.tooLarge, func(refused cluster.Resources) bool {
		wants := q.Requests
		wants.Pods = 1
		return lacking(refused, wants) == ""
	})
}

// noteIfTooLarge is called for a candidate that found no node, whatever the cause.
func (q *query) noteIfTooLarge() {
	if edits := q.roomEdits(); q.crowded.edits != edits {
		q.crowded = crowded{edits: edits}
	}
	hasRoom := func(n *cluster.Node) bool {
		return !n.Unschedulable && lacking(q.Requests, n.Allocatable.Minus(q.requested(n))) == ""
	}
	if q.needsOpenRoom() && !slices.ContainsFunc(q.state.Nodes(), hasRoom) {
		q.crowded.tooLarge = append(q.crowded.tooLarge, q.Requests)
	}
}

// needsOpenRoom is false for a candidate that can use a cordoned node, or the room of a placeholder or of the pod that it replaces.
func (q *query) needsOpenRoom() bool {
	pod, hold := q.gone[0], q.gone[1]
	leavesOpenNode := pod != nil && pod.Host() != nil && !pod.Host().Unschedulable
	return hold == nil && !q.preempts && !leavesOpenNode && !q.tolerates(&cordonTaint)
}
