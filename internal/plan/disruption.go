package plan

import (
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
)

// Disruption is what an update in place does to the pods on a pool.
type Disruption struct {
	// Drains are the fields for which GKE drains nodes.
	Drains []string
	// Replaces is set if that is every node, and not only those that the pool loses.
	Replaces bool
	// Evicts is set if the pool gains a NoExecute taint.
	Evicts bool
}

// Any reports whether pods are stopped at all.
func (d Disruption) Any() bool { return len(d.Drains) > 0 || d.Evicts }

// Disruption is that of the pool's update in place or of its rollback, which may differ: undoing growth drains nodes.
func (p *Pool) Disruption(rollback bool) Disruption {
	var d Disruption
	if p.Strategy != InPlace {
		return d
	}
	for _, change := range p.Changes {
		if rollback {
			change.From, change.To = change.To, change.From
		}
		i := updateOf(change.Field)
		if replaces := i >= 0 && updates[i].rolls; replaces || removesNodes(change) {
			d.Drains, d.Replaces = append(d.Drains, change.Field), d.Replaces || replaces
		}
	}
	before, after := p.Original.GetConfig().GetTaints(), p.Target.GetConfig().GetTaints()
	if rollback {
		before, after = after, before
	}
	d.Evicts = slices.ContainsFunc(after, func(taint *containerpb.NodeTaint) bool {
		same := func(other *containerpb.NodeTaint) bool { return proto.Equal(taint, other) }
		return taint.GetEffect() == containerpb.NodeTaint_NO_EXECUTE && !slices.ContainsFunc(before, same)
	})
	return d
}
