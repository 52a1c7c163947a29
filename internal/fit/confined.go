package fit

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

// The scheduler knows nothing of holds. A pod that is held on one node may land on another, and take the room of a
// confined pod: one that fits nowhere else.

// A replacement that has no node this long after its pod's grace period is held up by something else, such as a quota.
const schedulingTime = 30 * time.Second

// NoteIfConfined marks a hold as confined, unless a second open node would take its pod.
func (p *Placer) NoteIfConfined(id types.UID, open func(*cluster.Node) bool) {
	h := p.byID[id]
	if other, _ := p.Place(h.Candidate, func(n *cluster.Node) bool { return n.Name != h.pod.Node && open(n) }); other == nil {
		p.confined = append(p.confined, h)
	}
}

// Contested is a node on which a confined pod may find no room, now that there is this hold, or nil. That ends in a
// known time, since a hold counts here only while its pod is expected.
func (p *Placer) Contested(id types.UID) *cluster.Node {
	for _, confined := range p.confined {
		own, node := p.byID[id], p.state.Node(confined.pod.Node)
		if node == nil || !p.isExpected(confined) || own.pod.Node != node.Name && !p.mayLandOn(own, node) {
			continue
		}
		free := node.Allocatable.Minus(node.Requested()).Minus(p.held.Requested(node.Name)).Plus(confined.pod.Requests)
		for _, h := range p.byID {
			if h.pod.Node == node.Name || !p.isExpected(h) || !p.mayLandOn(h, node) {
				continue
			}
			if free = free.Minus(h.pod.Requests); lacking(confined.pod.Requests, free) != "" {
				return node
			}
		}
	}
	return nil
}

func (p *Placer) isExpected(h *hold) bool {
	return p.state.Now.Sub(h.pod.Created) < cluster.GracePeriod(h.Spec)+schedulingTime
}

func (p *Placer) mayLandOn(h *hold, n *cluster.Node) bool {
	return lacking(h.pod.Requests, n.Allocatable.Minus(n.Requested())) == "" && p.Suits(h.Candidate, n) == nil
}
