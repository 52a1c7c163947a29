package preflight

import (
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// limit is a resource that can run out.
type limit struct {
	// kind and subject make the ID of the finding for a pool that it cannot carry.
	kind    finding.Kind
	subject string
	// unit is what is counted, in the plural. It is empty for a quota, whose name says so.
	unit string
	free float64
	// more is how to get more of it.
	more string
}

// meter measures pools in the limited resources of one cluster.
type meter struct {
	state *cluster.State
	// limits has every resource that has been measured and whose headroom is known, by its key in a plan.Usage.
	limits map[string]limit
}

func newMeter(state *cluster.State) *meter {
	return &meter{state: state, limits: map[string]limit{}}
}

// Size fills in the plan's Footprints and Headroom, by which a run admits pools, and the Groups that have to grow.
func Size(state *cluster.State, p *plan.Plan) {
	measure(state, p)
	sizeHosts(state, p)
}

func measure(state *cluster.State, p *plan.Plan) {
	mt := newMeter(state)
	for _, pool := range p.Pools {
		mt.resolveAuto(pool)
		pool.Footprint = mt.footprint(pool, pool.TemporarySize.PerZone, pool.Size.PerZone)
		mt.sizeFallbacks(pool)
	}
	p.Headroom = mt.headroom()
}

func (mt *meter) headroom() plan.Usage {
	headroom := plan.Usage{}
	for resource, limit := range mt.limits {
		headroom[resource] = limit.free
	}
	return headroom
}

// footprint is what the pool's migration would take with these counts of nodes in each zone.
func (mt *meter) footprint(pool *plan.Pool, temporary, final int) plan.Footprint {
	live := mt.state.PoolSizes(pool.Name)
	footprint := plan.Footprint{Original: mt.usage(pool.Original.NodePool, live)}
	zones := mt.state.Zones(pool.Target.NodePool)
	finalSizes := evenly(zones, final)
	if pool.Strategy.UpdatesInPlace() && !pool.Size.Fixed {
		// An update leaves each zone at the size that it has.
		for zone := range finalSizes {
			if size, has := live[zone]; has {
				finalSizes[zone] = size
			}
		}
	}
	footprint.Final = mt.usage(pool.Target.NodePool, finalSizes)
	if pool.InBatches() {
		footprint.OriginalLayout, footprint.FinalLayout = mt.layout(pool.Original.NodePool, live), mt.layout(pool.Target.NodePool, finalSizes)
		return footprint
	}
	if initial := int(pool.Target.GetInitialNodeCount()); !pool.Strategy.UpdatesInPlace() && initial > final {
		footprint.Created = mt.usage(pool.Target.NodePool, evenly(zones, initial))
	}
	if pool.Strategy.UsesTemporary() && temporary > 0 {
		footprint.Temporary = mt.usage(pool.Target.NodePool, evenly(zones, temporary))
	}
	if pool.Disruption(plan.Forward).Replaces {
		footprint.Temporary = mt.duringRoll(pool, live, finalSizes, pool.SurgeNodes())
	}
	return footprint
}

// duringRoll is the most that a pool takes while GKE replaces its nodes, which is at the first batch or at the last. It
// grows before the roll and shrinks after it. A surge is in one zone at a time, but blue-green doubles them all.
func (mt *meter) duringRoll(pool *plan.Pool, live, final map[string]int, surge int) plan.Usage {
	sizes, extra := maps.Clone(live), map[string]int{}
	for zone, size := range sizes {
		sizes[zone] = max(size, final[zone])
	}
	if pool.RollsBlueGreen() {
		extra = sizes
	} else if len(sizes) > 0 {
		extra[slices.Min(slices.Collect(maps.Keys(sizes)))] = surge
	}
	before, after := pool.Original.NodePool, pool.Target.NodePool
	most := plan.Usage{}
	for _, shapes := range [][2]*containerpb.NodePool{{before, after}, {after, before}} {
		held := mt.usage(shapes[0], sizes)
		for resource, amount := range mt.usage(shapes[1], extra) {
			held[resource] += amount
		}
		for resource, amount := range held {
			most[resource] = max(most[resource], amount)
		}
	}
	return most
}

func evenly(zones []string, each int) map[string]int {
	sizes := make(map[string]int, len(zones))
	for _, zone := range zones {
		sizes[zone] = each
	}
	return sizes
}

func (mt *meter) usage(spec *containerpb.NodePool, sizes map[string]int) plan.Usage {
	usage := plan.Usage{}
	for zone, nodes := range sizes {
		if nodes == 0 {
			continue
		}
		mt.chargeQuota(usage, machine.Quota(mt.state, spec, zone, nodes))
		mt.chargeReservation(usage, cluster.Zonal{Zone: zone, Name: machine.Reservation(spec)}, nodes)
		mt.chargeAddresses(usage, spec, nodes)
	}
	return usage
}

func (mt *meter) chargeQuota(usage plan.Usage, needs machine.Usage) {
	for metric, amount := range needs {
		// Compute writes -1 for no limit.
		if quota, listed := mt.state.Facts.Quotas[metric]; listed && quota.Limit >= 0 {
			resource := metric + " quota"
			usage[resource] += amount
			mt.limits[resource] = limit{
				kind: finding.Quota, subject: metric, free: max(quota.Limit-quota.Usage, 0),
				more: "ask Google for more " + resource,
			}
		}
	}
}

func (mt *meter) chargeReservation(usage plan.Usage, name cluster.Zonal, nodes int) {
	reservation := mt.state.Facts.Reservations[name]
	if reservation == nil {
		return
	}
	resource := "reservation " + name.String()
	usage[resource] += float64(nodes)
	mt.limits[resource] = limit{
		kind: finding.Reservation, subject: name.String(), unit: "VMs", free: float64(max(reservation.Count-reservation.InUse, 0)),
		more: "enlarge the reservation",
	}
}
