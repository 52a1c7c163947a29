package fit

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

// holds are the pods that count as placed although they do not exist yet.
type holds struct {
	// held has the pod of every hold, so that holds are indexed just as real pods are.
	held       *cluster.ExpectedPods
	byID       map[types.UID]*hold
	byWorkload cluster.Table[workloadHolds]
	// confined are those whose pods fit on no other node.
	confined []*hold
	// released are used again, since a drain makes one for each pod that it moves.
	released []*hold
}

type hold struct {
	pod     *cluster.Pod
	claims  []cluster.Key
	without *cluster.Pod
	// among is nil for a candidate with no Workload.
	among *workloadHolds
}

type workloadHolds struct {
	pods []*cluster.Pod
	// leaving counts the holds that stand in for each real pod.
	leaving map[*cluster.Pod]int
}

// Hold counts the candidate as bound to the node until Release. Meanwhile c.Without counts as terminating.
func (hs *holds) Hold(id types.UID, c Candidate, n *cluster.Node) {
	hs.Release(id)
	if len(hs.released) == 0 {
		hs.released = append(hs.released, &hold{pod: &cluster.Pod{}})
	}
	h := hs.released[len(hs.released)-1]
	hs.byID[id], hs.released = h, hs.released[:len(hs.released)-1]
	*h = hold{pod: h.pod, claims: c.Claims, without: c.Without}
	*h.pod = cluster.Pod{UID: id, Namespace: c.Namespace, Labels: c.Labels, Spec: c.Spec, Requests: c.Requests, Node: n.Name}
	h.pod.Requests.Pods = 1
	hs.held.Add(h.pod)
	if c.Workload == nil {
		return
	}
	h.among = hs.byWorkload.Of(c.Workload)
	if h.among.pods = append(h.among.pods, h.pod); h.without != nil {
		if h.among.leaving == nil {
			h.among.leaving = map[*cluster.Pod]int{}
		}
		h.among.leaving[h.without]++
	}
}

// Release ends a hold, if there is one.
func (hs *holds) Release(id types.UID) {
	h := hs.byID[id]
	if h == nil {
		return
	}
	delete(hs.byID, id)
	hs.held.Remove(h.pod)
	hs.confined = slices.DeleteFunc(hs.confined, func(other *hold) bool { return other == h })
	if hs.released = append(hs.released, h); h.among == nil {
		return
	}
	i, last := slices.Index(h.among.pods, h.pod), len(h.among.pods)-1
	h.among.pods[i], h.among.pods = h.among.pods[last], h.among.pods[:last]
	if h.without != nil {
		if h.among.leaving[h.without]--; h.among.leaving[h.without] == 0 {
			delete(h.among.leaving, h.without)
		}
	}
}

// heldPod is nil if there is no such hold.
func (hs *holds) heldPod(id types.UID) *cluster.Pod {
	if h := hs.byID[id]; h != nil {
		return h.pod
	}
	return nil
}

// NoteIfConfined looks for a second node that would take the candidate of a hold.
func (p *Placer) NoteIfConfined(id types.UID, c Candidate, open func(*cluster.Node) bool) {
	h := p.byID[id]
	if other, _ := p.Place(c, func(n *cluster.Node) bool { return n.Name != h.pod.Node && open(n) }); other == nil {
		p.confined = append(p.confined, h)
	}
}

// MayCrowdOutConfined reports whether a held pod with only one node would lack room there, if all that have a choice
// came to that node first.
func (p *Placer) MayCrowdOutConfined() bool {
	return slices.ContainsFunc(p.confined, func(confined *hold) bool {
		node := p.state.Node(confined.pod.Node)
		if node == nil {
			return false
		}
		free := node.Allocatable.Minus(node.Requested()).Minus(p.held.Requested(node.Name)).Plus(confined.pod.Requests)
		for _, h := range p.byID {
			if h.pod.Node == node.Name || slices.Contains(p.confined, h) {
				continue
			}
			if free = free.Minus(h.pod.Requests); lacking(confined.pod.Requests, free) != "" {
				return true
			}
		}
		return false
	})
}
