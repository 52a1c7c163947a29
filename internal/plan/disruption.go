package plan

import (
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/machine"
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

// AnyNode reports whether GKE may drain any node at all. It chooses those that a smaller pool loses.
func (d Disruption) AnyNode() bool { return d.Replaces || slices.Contains(d.Drains, FieldNodeCount) }

// Disruption is that of the pool's update in place or of its rollback, which may differ: undoing growth drains nodes.
func (p *Pool) Disruption(direction Direction) Disruption {
	var d Disruption
	switch {
	case !p.Strategy.UpdatesInPlace():
		return d
	case direction == Back:
		return p.Reversed().Disruption(Forward)
	}
	for _, change := range p.Changes {
		i := updateOf(change.Field)
		if replaces := i >= 0 && updates[i].rolls; replaces || removesNodes(change) {
			d.Drains, d.Replaces = append(d.Drains, change.Field), d.Replaces || replaces
		}
	}
	d.Evicts = len(p.AddedNoExecute()) > 0
	return d
}

// AddedNoExecute are the NoExecute taints that the target has and the original lacks.
func (p *Pool) AddedNoExecute() []corev1.Taint {
	before := machine.Taints(p.Original.NodePool)
	return slices.DeleteFunc(machine.Taints(p.Target.NodePool), func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectNoExecute || slices.Contains(before, taint)
	})
}

// Reversed is the change that undoes this one once it is finished. It is for checks to read, and cannot be run.
func (p *Pool) Reversed() *Pool {
	back := *p
	back.Original, back.Target, back.OriginalSize, back.Size = p.Target, p.Original, p.Size, p.OriginalSize
	back.Name, back.FinalName, back.Changes = p.FinalName, p.Name, Directed(p.Changes, true)
	back.Fallbacks = nil
	if p.HasTemporaryNodes() {
		back.TemporarySize = p.SizeOf(Temporary, Back)
	}
	return &back
}

// Directed returns changes as they are, or turned round for a rollback. GKE sets one size for all zones, so uneven ones
// all go back to the size of the fullest.
func Directed(forward []Change, rollback bool) []Change {
	if !rollback {
		return forward
	}
	back := make([]Change, len(forward))
	for i, change := range forward {
		if change.From, change.To = change.To, change.From; change.Field == FieldNodeCount {
			change.To = strconv.Itoa(highest(strings.Split(change.To, ", ")))
		}
		back[i] = change
	}
	return back
}

// SurgeNodes is how many nodes GKE adds to a zone while it rolls the pool.
func (p *Pool) SurgeNodes() int {
	switch settings, size := p.Target.GetUpgradeSettings(), max(p.OriginalSize.PerZone, p.Size.PerZone); {
	case !p.Disruption(Forward).Replaces:
		return 0
	case p.RollsBlueGreen():
		return size
	case settings == nil, settings.GetStrategy() == containerpb.NodePoolUpdateStrategy_BLUE_GREEN:
		return min(1, size)
	default:
		return min(int(settings.GetMaxSurge()), size)
	}
}
