package runbook

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// liveSizes lists a pool's size in each of its zones. A stale instance group reads as empty, so nodes count where
// Compute shows none at all.
func liveSizes(state *cluster.State, live *containerpb.NodePool) []int {
	byZone := state.PoolSizes(live.GetName())
	if state.FullestZone(live.GetName()) == 0 {
		byZone = state.NodeCounts(live.GetName())
	}
	sizes := slices.Collect(maps.Values(byZone))
	for len(sizes) < len(state.Zones(live)) {
		sizes = append(sizes, 0)
	}
	slices.Sort(sizes)
	return sizes
}

// setSizes sets the sizes of a pool's plan, and adds the change of the node count if there is one.
func setSizes(p *plan.Pool, state *cluster.State, numNodes, temporaryNodes *int) error {
	sizes := liveSizes(state, p.Original.NodePool)
	fullest := sizes[len(sizes)-1]
	least, most := plan.ZoneLimits(p.Target.GetAutoscaling(), len(state.Zones(p.Target.NodePool)))
	p.OriginalSize, p.Size = plan.Size{PerZone: fullest}, plan.Size{PerZone: fullest}
	switch {
	case numNodes != nil && plan.Changed(p.Changes, "autoscaling"):
		return errors.New("a node count (--num-nodes, numNodes) does not go with a change of autoscaling: leave the count out, or make the two changes one after the other")
	case numNodes != nil && (*numNodes < least || *numNodes > most):
		return fmt.Errorf("its autoscaler keeps it between %d and %d nodes in each zone, so a node count of %d would not last: change the autoscaler's limits instead", least, most, *numNodes)
	case numNodes != nil:
		p.Size = plan.Size{PerZone: *numNodes, Fixed: true}
		if sizes[0] != *numNodes || fullest != *numNodes {
			p.Changes = append(p.Changes, plan.Change{Pool: p.Name, Field: plan.FieldNodeCount, From: describeSizes(sizes), To: strconv.Itoa(*numNodes)})
		}
	case !p.Strategy.UpdatesInPlace():
		// The autoscaler does not grow a pool to its minimum, so one that is below an unchanged minimum stays there.
		if plan.Changed(p.Changes, "autoscaling") && !cluster.IsFlexStart(p.Target.NodePool) {
			p.Size.PerZone = max(p.Size.PerZone, least)
		}
		if plan.Changed(p.Changes, "initialNodeCount") {
			p.Size.PerZone = max(p.Size.PerZone, int(p.Target.GetInitialNodeCount()))
		}
		p.Size.PerZone = min(p.Size.PerZone, most)
	}
	switch {
	case !p.Strategy.UsesTemporary() || fullest == 0:
	case temporaryNodes != nil:
		p.TemporarySize = plan.Size{PerZone: *temporaryNodes, Fixed: true}
	default:
		p.TemporarySize = p.Size
	}
	return nil
}

// describeSizes gives one number for a pool whose zones are alike, and otherwise that of each zone.
func describeSizes(sizes []int) string {
	if sizes[0] == sizes[len(sizes)-1] {
		sizes = sizes[:1]
	}
	return strings.Join(display.Each(sizes, strconv.Itoa), ", ")
}
