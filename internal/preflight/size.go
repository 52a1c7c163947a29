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

// pricer prices pools in the limited resources of one cluster.
type pricer struct {
	state *cluster.State
	// limits has every resource that has been priced and whose headroom is known, by its key in a plan.Usage.
	limits map[string]limit
}

func newPricer(state *cluster.State) *pricer {
	return &pricer{state: state, limits: map[string]limit{}}
}

// Size fills in the plan's Footprints and Headroom, by which a run admits pools, and the Groups that have to grow.
func Size(state *cluster.State, p *plan.Plan) {
	price(state, p)
	sizeHosts(state, p)
}

func price(state *cluster.State, p *plan.Plan) {
	pr := newPricer(state)
	for _, pool := range p.Pools {
		pr.resolveAuto(pool)
		pool.Footprint = pr.footprint(pool, pool.TemporarySize.PerZone, pool.Size.PerZone)
		pr.sizeFallbacks(pool)
	}
	p.Headroom = pr.headroom()
}

func (pr *pricer) headroom() plan.Usage {
	headroom := plan.Usage{}
	for resource, limit := range pr.limits {
		headroom[resource] = limit.free
	}
	return headroom
}

// footprint is what the pool's migration would take with these counts of nodes in each zone.
func (pr *pricer) footprint(pool *plan.Pool, temporary, final int) plan.Footprint {
	live := pr.state.PoolSizes(pool.Name)
	footprint := plan.Footprint{Original: pr.usage(pool.Original.NodePool, live)}
	zones := pr.state.Zones(pool.Target.NodePool)
	finalSizes := evenly(zones, final)
	if pool.Strategy.UpdatesInPlace() && !pool.Size.Fixed {
		// An update leaves each zone at the size that it has.
		for zone := range finalSizes {
			if size, has := live[zone]; has {
				finalSizes[zone] = size
			}
		}
	}
	footprint.Final = pr.usage(pool.Target.NodePool, finalSizes)
	if pool.InBatches() {
		footprint.OriginalLayout, footprint.FinalLayout = pr.layout(pool.Original.NodePool, live), pr.layout(pool.Target.NodePool, finalSizes)
		return footprint
	}
	if initial := int(pool.Target.GetInitialNodeCount()); !pool.Strategy.UpdatesInPlace() && initial > final {
		footprint.Created = pr.usage(pool.Target.NodePool, evenly(zones, initial))
	}
	if pool.Strategy.UsesTemporary() && temporary > 0 {
		footprint.Temporary = pr.usage(pool.Target.NodePool, evenly(zones, temporary))
	}
	if pool.Disruption(plan.Forward).Replaces {
		footprint.Temporary = pr.duringRoll(pool, live, finalSizes, surgeNodes(pool))
	}
	return footprint
}

// duringRoll is the most that a pool takes while GKE replaces its nodes, which is at the first batch or at the last. It
// grows before the roll and shrinks after it. A surge is in one zone at a time, but blue-green doubles them all.
func (pr *pricer) duringRoll(pool *plan.Pool, live, final map[string]int, surge int) plan.Usage {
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
		held := pr.usage(shapes[0], sizes)
		for resource, amount := range pr.usage(shapes[1], extra) {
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

func (pr *pricer) usage(spec *containerpb.NodePool, sizes map[string]int) plan.Usage {
	usage := plan.Usage{}
	for zone, nodes := range sizes {
		if nodes == 0 {
			continue
		}
		pr.chargeQuota(usage, machine.Quota(pr.state, spec, zone, nodes))
		pr.chargeReservation(usage, cluster.Zonal{Zone: zone, Name: machine.Reservation(spec)}, nodes)
		pr.chargeAddresses(usage, spec, nodes)
	}
	return usage
}

func (pr *pricer) chargeQuota(usage plan.Usage, needs machine.Usage) {
	for metric, amount := range needs {
		// Compute writes -1 for no limit.
		if quota, listed := pr.state.Facts.Quotas[metric]; listed && quota.Limit >= 0 {
			resource := metric + " quota"
			usage[resource] += amount
			pr.limits[resource] = limit{
				kind: finding.Quota, subject: metric, free: max(quota.Limit-quota.Usage, 0),
				more: "ask Google for more " + resource,
			}
		}
	}
}

func (pr *pricer) chargeReservation(usage plan.Usage, name cluster.Zonal, nodes int) {
	reservation := pr.state.Facts.Reservations[name]
	if reservation == nil {
		return
	}
	resource := "reservation " + name.String()
	usage[resource] += float64(nodes)
	pr.limits[resource] = limit{
		kind: finding.Reservation, subject: name.String(), unit: "VMs", free: float64(max(reservation.Count-reservation.InUse, 0)),
		more: "enlarge the reservation",
	}
}
