package plan

import (
	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
)

// ZoneLimits are an autoscaler's limits for a pool that is the same size in every zone.
func ZoneLimits(limits *containerpb.NodePoolAutoscaling, zones int) (least, most int) {
	switch {
	case !limits.GetEnabled():
		return 0, MaxNodesPerZone
	case limits.GetTotalMaxNodeCount() > 0:
		most = max(int(limits.GetTotalMaxNodeCount())/zones, 1)
		return min((int(limits.GetTotalMinNodeCount())+zones-1)/zones, most), most
	}
	return int(limits.GetMinNodeCount()), max(int(limits.GetMaxNodeCount()), 1)
}

// LargestCount is the highest node count that could be given for the pool. It is zero if none could.
func (p *Pool) LargestCount(zones int) int {
	if Changed(p.Changes, "autoscaling") {
		return 0
	}
	_, most := ZoneLimits(p.Target.GetAutoscaling(), zones)
	return most
}

// MaxNodesPerZone is GKE's limit for one pool.
const MaxNodesPerZone = 1000

// AutoscalerMaximum is the largest size in each zone that an autoscaler allows. It is zero for a pool that has none.
func AutoscalerMaximum(state *cluster.State, spec *containerpb.NodePool) int {
	if !spec.GetAutoscaling().GetEnabled() {
		return 0
	}
	_, most := ZoneLimits(spec.GetAutoscaling(), len(state.Zones(spec)))
	return most
}
