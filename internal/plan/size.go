package plan

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
)

// Zones are those of a pool: its own or, if it names none, the cluster's.
func Zones(state *cluster.State, pool *containerpb.NodePool) []string {
	for _, zones := range [][]string{pool.GetLocations(), state.Cluster.GetLocations()} {
		if len(zones) > 0 {
			return zones
		}
	}
	return []string{state.Ref.Location}
}

// zoneLimits are an autoscaler's limits for a pool that is the same size in every zone.
func zoneLimits(limits *containerpb.NodePoolAutoscaling, zones int) (least, most int) {
	switch {
	case !limits.GetEnabled():
		return 0, maxNodesPerZone
	case limits.GetTotalMaxNodeCount() > 0:
		most = max(int(limits.GetTotalMaxNodeCount())/zones, 1)
		return min((int(limits.GetTotalMinNodeCount())+zones-1)/zones, most), most
	}
	return int(limits.GetMinNodeCount()), max(int(limits.GetMaxNodeCount()), 1)
}

// liveSizes lists a pool's size in each of its zones. A stale instance group reads as empty, so nodes count where
// Compute shows none at all.
func liveSizes(state *cluster.State, live *containerpb.NodePool) []int {
	byZone := state.PoolSizes(live.GetName())
	if state.FullestZone(live.GetName()) == 0 {
		byZone = map[string]int{}
		for _, node := range state.NodesOf(live.GetName()) {
			byZone[node.Zone()]++
		}
	}
	var sizes []int
	for _, size := range byZone {
		sizes = append(sizes, size)
	}
	for len(sizes) < len(Zones(state, live)) {
		sizes = append(sizes, 0)
	}
	slices.Sort(sizes)
	return sizes
}

// size sets the sizes of a pool's plan, and adds the change of the node count if there is one.
func (p *Pool) size(state *cluster.State, numNodes, temporaryNodes *int) error {
	sizes := liveSizes(state, p.Original.NodePool)
	fullest := sizes[len(sizes)-1]
	least, most := zoneLimits(p.Target.GetAutoscaling(), len(Zones(state, p.Target.NodePool)))
	p.OriginalSize, p.Size = Size{PerZone: fullest}, Size{PerZone: fullest}
	switch {
	case numNodes != nil && changed(p.Changes, "autoscaling"):
		return errors.New("a node count (--num-nodes, numNodes) does not go with a change of autoscaling: leave the count out, or make the two changes one after the other")
	case numNodes != nil && (*numNodes < least || *numNodes > most):
		return fmt.Errorf("its autoscaler keeps it between %d and %d nodes in each zone, so a node count of %d would not last: change the autoscaler's limits instead", least, most, *numNodes)
	case numNodes != nil:
		p.Size = Size{PerZone: *numNodes, Fixed: true}
		if sizes[0] != *numNodes || fullest != *numNodes {
			p.Changes = append(p.Changes, Change{Pool: p.Name, Field: FieldNodeCount, From: describeSizes(sizes), To: strconv.Itoa(*numNodes)})
		}
	case p.Strategy != InPlace:
		// The autoscaler does not grow a pool to its minimum, so one that is below an unchanged minimum stays there.
		if changed(p.Changes, "autoscaling") {
			p.Size.PerZone = max(p.Size.PerZone, least)
		}
		if changed(p.Changes, "initialNodeCount") {
			p.Size.PerZone = max(p.Size.PerZone, int(p.Target.GetInitialNodeCount()))
		}
		p.Size.PerZone = min(p.Size.PerZone, most)
	}
	switch {
	case p.Strategy != Recreate || fullest == 0:
	case temporaryNodes != nil:
		p.TemporarySize = Size{PerZone: *temporaryNodes, Fixed: true}
	default:
		p.TemporarySize = p.Size
	}
	return nil
}

// LargestCount is the highest node count that could be given for the pool. It is zero if none could.
func (p *Pool) LargestCount(zones int) int {
	if changed(p.Changes, "autoscaling") {
		return 0
	}
	_, most := zoneLimits(p.Target.GetAutoscaling(), zones)
	return most
}

// describeSizes gives one number for a pool whose zones are alike, and otherwise that of each zone.
func describeSizes(sizes []int) string {
	if sizes[0] == sizes[len(sizes)-1] {
		sizes = sizes[:1]
	}
	texts := make([]string, len(sizes))
	for i, size := range sizes {
		texts[i] = strconv.Itoa(size)
	}
	return strings.Join(texts, ", ")
}
