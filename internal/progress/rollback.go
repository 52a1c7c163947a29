package progress

import (
	"cmp"
	"maps"
	"math"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// podCounts has the movable pods that each of a lane's pools has, or will have had. A pool that is gone, or going, is not in it.
type podCounts map[plan.Role]int

// estimateRollback goes through the stages of a rollback, giving each the forecast time of its like in the migration. It
// is nil for a run that is going back already. With a zero now, no call counts as under estimate.
func estimateRollback(run *history.Run, pods map[string]podCounts, now time.Time) *RollbackEstimate {
	if run.RollingBack {
		return nil
	}
	estimate, cost := &RollbackEstimate{Actions: []string{}}, RollbackCost{}
	var longest, sum float64
	for _, pool := range run.Plan.Pools {
		lane := run.Lane(pool.Name)
		r := laneRollback{lane: lane, forecast: run.Forecast[lane.Name], pods: maps.Clone(pods[lane.Name])}
		for _, stage := range lane.StagesFor(plan.Back) {
			r.addStage(stage)
		}
		if call := lane.Pending(); call != nil && call.State == history.Running && !now.IsZero() {
			r.seconds += max(r.forecast.Seconds[call.Step]-now.Sub(call.Time).Seconds(), 0)
		}
		estimate.Actions, cost.Restarts = append(estimate.Actions, r.actions...), cost.Restarts+r.restarts
		longest, sum = max(longest, r.seconds), sum+r.seconds
	}
	cost.Seconds = max(longest, sum/float64(cmp.Or(run.Plan.MaxConcurrent, len(run.Plan.Pools), 1)))
	if hosts := run.Lane(history.HostsLane); hosts != nil && madeACall(hosts) {
		estimate.Actions = append(estimate.Actions, "restore the node groups")
		for _, stage := range hosts.Stages {
			cost.Seconds += run.Forecast[hosts.Name].Seconds[stage.ID]
		}
	}
	if cost.Seconds = math.Round(cost.Seconds); run.Forecast != nil {
		estimate.Estimate = &cost
	}
	return estimate
}

func madeACall(lane *history.Lane) bool {
	return lane.Last(func(c *history.Call) bool { return c.State != history.Dropped }) != nil
}

// laneRollback is one pool's rollback, as far as it has been worked out.
type laneRollback struct {
	lane     *history.Lane
	forecast history.LaneForecast
	pods     podCounts
	actions  []string
	seconds  float64
	restarts int
}

// addStage passes over a stage that would have nothing to do. A cordon counts with its drain.
func (r *laneRollback) addStage(stage plan.Stage) {
	pool, forward := r.lane.Pool, r.lane.Stages
	add := func(action string, like plan.Stage) {
		r.actions, r.seconds = append(r.actions, action), r.seconds+r.forecast.Seconds[like.ID]
	}
	name := pool.NameOf(stage.Subject())
	pods, hasSource := r.pods[stage.From]
	switch _, hasTarget := r.pods[stage.To]; stage.Kind {
	case plan.Provide:
		switch {
		case stage.To == plan.Temporary && !hasSource:
		case hasTarget && pool.InBatches() && r.lane.Tried(cluster.VerbDeleteInstances, name):
			add("grow "+name+" again", forward.Find(plan.Provide))
		case hasTarget && wasCordoned(r.lane, stage.To):
			add("uncordon "+name, forward.Find(plan.Cordon))
		case hasTarget:
		case stage.To == plan.Temporary:
			add("create "+name, forward.FindFor(plan.Provide, plan.Temporary))
			r.pods[stage.To] = 0
		default:
			add("create "+name+" as it was", forward.FindFor(plan.Provide, plan.Final))
		}
	case plan.RestoreSelectors:
		if len(r.lane.Edits) > 0 || pool.Strategy.Renames() && r.lane.Step(stage.Kind).Done() {
			add("restore the edited selectors", stage)
		}
	case plan.Drain:
		if pods > 0 {
			r.addDrain(pods, stage.To)
		}
	case plan.Delete:
		if stage.From == plan.Final && name == pool.Name {
			name = "the new " + name
		}
		if pods > 0 {
			add("drain and delete "+name, forward.Find(plan.Delete))
		} else if hasSource {
			add("delete "+name, forward.Find(plan.Delete))
		}
	case plan.Update:
		if madeACall(r.lane) {
			add("update "+name+" back", stage)
			if pool.Disruption(plan.Back).Any() {
				r.restarts += r.pods[plan.Original]
			}
		}
	default:
	}
}

func (r *laneRollback) addDrain(pods int, to plan.Role) {
	share := float64(pods) / float64(cmp.Or(r.forecast.Pods, pods))
	r.seconds += r.forecast.Seconds[r.lane.Stages.Find(plan.Cordon).ID] + share*r.forecast.Seconds[r.lane.Stages.Find(plan.Drain).ID]
	r.restarts += pods
	if _, exists := r.pods[to]; exists && (to != plan.Temporary || !r.lane.Pool.TemporaryStaysEmpty(plan.Back)) {
		r.pods[to] += pods
	}
}

// wasCordoned is false while the step only waits for its confirmation.
func wasCordoned(lane *history.Lane, role plan.Role) bool {
	stage := lane.Stages.FindFor(plan.Cordon, role)
	return lane.Steps[stage.ID].Done() || lane.Steps[stage.ID] != nil && !lane.DrainingSince.IsZero()
}

// observedPods takes the counts from the pools' statuses, so that it looks at no pod itself.
func observedPods(run *history.Run, pools []PoolStatus) map[string]podCounts {
	pods := map[string]podCounts{}
	for _, lane := range run.AllLanes {
		pods[lane.Name] = podCounts{}
	}
	for _, pool := range pools {
		call := run.Lane(pool.Lane).Pending()
		if deleting := call != nil && call.Is(cluster.VerbDeletePool, pool.Name) && call.State == history.Running; !deleting {
			pods[pool.Lane][pool.Role] = pool.pods()
		}
	}
	return pods
}

func (p PoolStatus) pods() (pods int) {
	for _, node := range p.Nodes {
		pods += node.Pods
	}
	return pods
}

// estimateFromJournal needs no look at the cluster. It takes a drain that has begun to have moved every pod.
func estimateFromJournal(run *history.Run) *RollbackEstimate {
	pods, draining := map[string]podCounts{}, false
	for _, pool := range run.Plan.Pools {
		lane := run.Lane(pool.Name)
		pods[lane.Name], draining = journaledPods(lane, run.Forecast[lane.Name].Pods), draining || !lane.DrainingSince.IsZero()
	}
	estimate := estimateRollback(run, pods, time.Time{})
	if estimate != nil && estimate.Estimate != nil {
		estimate.Estimate.AtMost = draining
	}
	return estimate
}

func journaledPods(lane *history.Lane, total int) podCounts {
	roles := map[string]plan.Role{lane.Name: plan.Original}
	for _, call := range lane.Calls {
		switch verb := call.Target.Verb; {
		case call.State == history.Dropped:
		case verb == cluster.VerbCreatePool && !call.MadeNone:
			roles[call.Target.Pool] = call.Role
		case verb == cluster.VerbDeletePool && call.State != history.Failed:
			delete(roles, call.Target.Pool)
		}
	}
	holder := plan.Original
	for _, stage := range lane.Stages {
		skipsTemporary := stage.From == plan.Temporary && holder == plan.Temporary && !lane.Pool.HasTemporaryNodes()
		if stage.Kind == plan.Cordon && (wasCordoned(lane, stage.From) || skipsTemporary) {
			holder = stage.To
		}
	}
	pods := podCounts{}
	for _, role := range roles {
		if pods[role] = 0; role == holder {
			pods[role] = total
		}
	}
	return pods
}
