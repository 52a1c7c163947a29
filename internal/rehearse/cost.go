package rehearse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/pack"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/price"
)

// Cost is the capacity and the list price of a plan's pools. A pool whose machine type has no known size is left out.
type Cost struct {
	Pools []PoolCost
	// Total is nil unless all that the plan changes has a price.
	Total *Total
	// Caveats are sentences on what the catalogue left open.
	Caveats []string
	// Prices is nil if they could not be read.
	Prices *price.List
}

// PoolCost is one pool before and after its change.
type PoolCost struct {
	Pool   string `json:"pool"`
	Before Size   `json:"before"`
	After  Size   `json:"after"`
}

// Size is a pool's capacity and what it costs.
type Size struct {
	pack.Capacity
	// Monthly is nil if the pool has no price.
	Monthly *float64 `json:"monthly,omitempty"`
}

// Total is in the JSON result.
type Total struct {
	Currency      string  `json:"currency"`
	MonthlyBefore float64 `json:"monthlyBefore"`
	MonthlyAfter  float64 `json:"monthlyAfter"`
	// Run is for the nodes that exist beside the pools while they move.
	Run float64 `json:"run"`
	// Example is set for the demo's prices.
	Example bool `json:"example,omitempty"`
}

// NoPrices is the one note of a command that could not read them.
func NoPrices(cause error) finding.Finding {
	return preflight.NotChecked("prices", "Prices", cause.Error(),
		"None is needed. For prices, the Cloud Billing API has to be enabled in the project of your credentials.").As(finding.Note)
}

func addCost(ctx context.Context, request Request, review *Review) error {
	pods := map[string]*pack.Pods{}
	for _, pool := range review.Plan.Pools {
		pods[pool.Name] = pack.Of(request.State, pool.Name)
	}
	prices, err := request.Prices()
	var notes []finding.Finding
	if err != nil && len(pods) > 0 {
		notes = append(notes, NoPrices(err))
	}
	var unpriced []finding.Finding
	review.Cost, unpriced = costOf(request.State, review.Plan, review.Forecast, prices, func(pool string) *pack.Pods { return pods[pool] })
	for _, pool := range review.Plan.Pools {
		fewer, err := checkFewerNodes(ctx, request, pool, pods[pool.Name], prices)
		if err != nil {
			return err
		}
		notes = append(notes, fewer...)
	}
	review.Findings = finding.Sorted(slices.Concat(review.Findings, notes, unpriced))
	return nil
}

// CostWith is the review's Cost for the plan that its run ended with, which may have fallen back on other machines.
func (r *Review) CostWith(state *cluster.State, ended *plan.Plan) *Cost {
	if r.Cost == nil || ended == nil || !slices.ContainsFunc(ended.Pools, func(pool *plan.Pool) bool { return pool.OutOfStock != nil }) {
		return r.Cost
	}
	cost, _ := costOf(state, ended, r.Forecast, r.Cost.Prices, func(pool string) *pack.Pods { return pack.Of(state, pool) })
	return cost
}

// costOf also returns a note for each pool that has no price although there are prices.
func costOf(state *cluster.State, p *plan.Plan, forecast Forecast, prices *price.List, podsOf func(string) *pack.Pods) (*Cost, []finding.Finding) {
	cost, total := &Cost{Prices: prices}, Total{Currency: price.Currency}
	var notes []finding.Finding
	for _, pool := range p.Pools {
		before, sizedBefore := MachineOf(state, pool.Original.NodePool)
		after, sizedAfter := MachineOf(state, pool.Target.NodePool)
		if !sizedBefore || !sizedAfter {
			continue
		}
		pods, lane := podsOf(pool.Name), forecast.lane(pool.Name)
		zones := len(state.Zones(pool.Target.NodePool))
		nodes := pool.Size.PerZone * zones
		if forecast.Incomplete == "" && pool.OutOfStock == nil {
			nodes = lane.FinalNodes
		}
		each := PoolCost{Pool: pool.Name}
		each.Before.Capacity = pods.On(pool.Original.NodePool, before, 0).Capacity(state.TotalSize(pool.Name))
		each.After.Capacity = pods.On(pool.Target.NodePool, after, 0).Capacity(nodes)
		charge := func(size *Size, spec *containerpb.NodePool, m cluster.Machine) (perNode float64) {
			node, err := prices.Node(state.Cluster, spec, m)
			if err != nil {
				notes = append(notes, preflight.NotChecked("prices/"+pool.Name, fmt.Sprintf("The price of pool %s on %s", pool.Name, m.Name), err.Error(),
					"None is needed. The plan gives no total, since it would be too low.").As(finding.Note))
				return 0
			}
			size.Monthly, cost.Caveats = new(node.Times(size.Nodes)), append(cost.Caveats, node.Caveats...)
			return node.Monthly
		}
		if prices != nil {
			total.MonthlyBefore += charge(&each.Before, pool.Original.NodePool, before) * float64(each.Before.Nodes)
			perNode := charge(&each.After, pool.Target.NodePool, after)
			total.MonthlyAfter += perNode * float64(nodes)
			total.Run += perNode / price.HoursPerMonth * float64(extraNodes(pool, nodes, zones)) * lane.timeWithExtraNodes(pool).Hours()
		}
		cost.Pools = append(cost.Pools, each)
	}
	cost.Caveats = slices.Compact(slices.Sorted(slices.Values(cost.Caveats)))
	if prices != nil && notes == nil && len(p.Groups) == 0 && len(cost.Pools) == len(p.Pools) {
		total.MonthlyBefore, total.MonthlyAfter, total.Run = price.Cents(total.MonthlyBefore), price.Cents(total.MonthlyAfter), price.Cents(total.Run)
		total.Example, cost.Total = prices.Example, &total
	}
	return cost, notes
}

// MachineOf is the machine type of a pool's nodes. It reports false if its size is not known.
func MachineOf(state *cluster.State, spec *containerpb.NodePool) (cluster.Machine, bool) {
	return machine.Lookup(state.Facts, state.Zones(spec)[0], machine.TypeOf(spec.GetConfig()))
}

// extraNodes is how many new nodes exist beside one whole pool while it moves. It ends with the final ones.
func extraNodes(pool *plan.Pool, final, zones int) int {
	switch {
	case pool.InBatches():
		return *pool.SpareNodes
	case pool.Strategy.UpdatesInPlace() && pool.RollsBlueGreen():
		return pool.SurgeNodes() * zones
	case pool.Strategy.UpdatesInPlace():
		return pool.SurgeNodes()
	case pool.Strategy.UsesTemporary() && (pool.TemporarySize.Fixed || !pool.HasTemporaryNodes()):
		return pool.TemporarySize.PerZone * zones
	}
	return final
}

// lane is zero for a pool that the forecast lacks.
func (f Forecast) lane(pool string) LaneForecast {
	if i := slices.IndexFunc(f.Lanes, func(lane LaneForecast) bool { return lane.Pool == pool }); i >= 0 {
		return f.Lanes[i]
	}
	return LaneForecast{}
}

func (l LaneForecast) timeWithExtraNodes(pool *plan.Pool) (total time.Duration) {
	for _, stage := range plan.Stages(pool, plan.Forward) {
		i := slices.IndexFunc(l.Steps, func(step StepForecast) bool { return step.ID == stage.ID })
		if i >= 0 && stage.Kind != plan.Check && stage.Kind != plan.Verify {
			total += l.Steps[i].Takes.Expected
		}
	}
	return total
}
