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
	Candidate
	pod *cluster.Pod
	// among is nil for a candidate with no Workload.
	among *workloadHolds
}

type workloadHolds struct {
	pods []*cluster.Pod
	// leaving counts the holds that stand in for each real pod.
	leaving map[*cluster.Pod]int
}

// Hold counts the candidate as bound to the node until Release. Meanwhile c.Without counts as terminating.
func (p *Placer) Hold(id types.UID, c Candidate, n *cluster.Node) {
	p.Release(id)
	if len(p.released) == 0 {
		p.released = append(p.released, &hold{pod: &cluster.Pod{}})
	}
	h := p.released[len(p.released)-1]
	p.byID[id], p.released = h, p.released[:len(p.released)-1]
	*h = hold{Candidate: c, pod: h.pod}
	*h.pod = cluster.Pod{UID: id, Namespace: c.Namespace, Labels: c.Labels, Spec: c.Spec, Requests: c.Requests, Node: n.Name, Created: p.state.Now}
	h.pod.Requests.Pods = 1
	p.held.Add(h.pod)
	if c.Workload == nil {
		return
	}
	h.among = p.byWorkload.Of(c.Workload)
	if h.among.pods = append(h.among.pods, h.pod); h.Without != nil {
		if h.among.leaving == nil {
			h.among.leaving = map[*cluster.Pod]int{}
		}
		h.among.leaving[h.Without]++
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
	if h.Without != nil {
		if h.among.leaving[h.Without]--; h.among.leaving[h.Without] == 0 {
			delete(h.among.leaving, h.Without)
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
