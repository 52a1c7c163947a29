package plan

import (
	"maps"
	"math"
	"slices"

	"poolmigrate/internal/cluster"
)

// SpareAuto stands for as many spare nodes as quota and IP space allow, until the plan is sized.
const SpareAuto = -1

// InBatches reports whether the pool's nodes are replaced a few at a time.
func (p *Pool) InBatches() bool { return p.SpareNodes != nil }

// Layout is the nodes of a pool at its full size.
type Layout struct {
	// Sizes and PerNode are by zone. PerNode is what one node takes.
	Sizes   map[string]int   `json:"sizes"`
	PerNode map[string]Usage `json:"perNode,omitempty"`
}

// Nodes is the sum of the Sizes.
func (l Layout) Nodes() int { return cluster.SumSizes(l.Sizes) }

// Takes is how much of a resource these numbers of its nodes take.
func (l Layout) Takes(sizes map[string]int, resource string) (amount float64) {
	for zone, nodes := range sizes {
		amount += float64(nodes) * l.PerNode[zone][resource]
	}
	return amount
}

// Zones are in alphabetical order.
func (l Layout) Zones() []string { return slices.Sorted(maps.Keys(l.Sizes)) }

// BatchPeak is the most of a resource that two pools hold together while pods go from one to the other. That is at the
// first batch or at the last.
func BatchPeak(from, to Layout, spare int, resource string) float64 {
	// Where its nodes are the smaller ones, it takes several to stand in for one of the other pool's.
	partOf := func(own, other Layout) float64 {
		nodes := math.Ceil(float64(spare) * max(float64(own.Nodes())/float64(max(other.Nodes(), 1)), 1))
		largest := 0.0
		for _, usage := range own.PerNode {
			largest = max(largest, usage[resource])
		}
		return min(nodes*largest, own.Takes(own.Sizes, resource))
	}
	return max(from.Takes(from.Sizes, resource)+partOf(to, from), to.Takes(to.Sizes, resource)+partOf(from, to))
}

// batchPeak is the highest BatchPeak of the drains in a direction.
func (p *Pool) batchPeak(d Direction, resource string) (peak float64) {
	layouts := map[Role]Layout{Original: p.Footprint.OriginalLayout, Final: p.Footprint.FinalLayout}
	_, goal := d.Ends()
	layouts[Temporary] = layouts[goal]
	for _, stage := range Stages(p, d) {
		if stage.Kind == Drain {
			peak = max(peak, BatchPeak(layouts[stage.From], layouts[stage.To], *p.SpareNodes, resource))
		}
	}
	return peak
}

// NodeLimit is the most nodes that the pools of a migration in batches have together.
func (p *Pool) NodeLimit() int {
	return max(p.Footprint.OriginalLayout.Nodes(), p.Footprint.FinalLayout.Nodes()) + *p.SpareNodes
}

// KeepsInitialCount reports whether the pool that a direction ends with can be created with its initialNodeCount. In
// batches it is otherwise created empty.
func (p *Pool) KeepsInitialCount(d Direction) bool {
	if !p.InBatches() {
		return true
	}
	spec, layout := p.Target, p.Footprint.FinalLayout
	if d == Back {
		spec, layout = p.Original, p.Footprint.OriginalLayout
	}
	count := int(spec.GetInitialNodeCount())
	return count*len(layout.Sizes) <= *p.SpareNodes && !slices.ContainsFunc(layout.Zones(), func(zone string) bool { return layout.Sizes[zone] < count })
}
