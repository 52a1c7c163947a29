package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// admit reports whether a lane may take its turn. A pool is admitted only if everything that it will need is free at
// once, so two half-done pools can never wait for each other.
func (e *Engine) admit(l *lane) bool {
	why := ""
	if e.hostsAwaitPools(l) {
		why = "spare hosts are removed once every pool is done"
	} else if l.Pool != nil && l.state == progress.LaneQueued {
		why = e.whyQueued(l)
	}
	if why != "" {
		l.state, l.waits = progress.LaneQueued, nil
		l.waitFor(waiting.ForTurn, waiting.Timed, why)
	} else if l.Stages.Find(plan.Update).ID != "" {
		e.monitor.WatchUpdate(l.Pool)
	}
	return why == ""
}

func (e *Engine) hostsAwaitPools(l *lane) bool {
	return l.Current().Kind == plan.ShrinkHosts && slices.ContainsFunc(e.lanes, func(other *lane) bool { return other != l && other.state != progress.LaneDone })
}

func (e *Engine) whyQueued(l *lane) string {
	p := e.run.Plan
	if hosts := e.lanes[0]; hosts.Pool == nil && (hosts.Position == 0 || e.config.Gates.Until == hosts.Stages[0].ID) {
		return "it waits for the sole-tenant hosts"
	}
	// Going back, a pool that was caught part-way holds its room already, and one that never started needs none.
	if e.run.RollingBack && !l.FinishedForward() {
		return ""
	}
	var underWay []string
	for _, other := range e.lanes {
		if other.Pool != nil && e.holdsSlot(other) {
			if e.editsSameWorkload(l, other) {
				return "a workload is pinned to both it and pool " + other.Name + ", and is edited for one pool at a time"
			}
			underWay = append(underWay, other.Name)
		}
	}
	if len(underWay) == 0 {
		// Whether a pool fits even alone was a finding of the plan.
		return ""
	}
	if p.MaxConcurrent > 0 && len(underWay) >= p.MaxConcurrent {
		return fmt.Sprintf("at most %d at a time, and %s under way", p.MaxConcurrent, display.AreOrIs(underWay))
	}
	for _, resource := range slices.Sorted(maps.Keys(p.Headroom)) {
		free := p.Headroom[resource]
		for _, other := range e.lanes {
			if other.Pool != nil {
				free -= e.taken(other, resource)
			}
		}
		if needs := peak(l, resource) - e.taken(l, resource); needs > 0 && needs > free {
			return fmt.Sprintf("it needs %g of %s, and %g is free while %s under way", needs, resource, max(free, 0), display.AreOrIs(underWay))
		}
	}
	return ""
}

func (e *Engine) editsSameWorkload(l, other *lane) bool {
	shares, known := l.sharesPins[other]
	if !known && l.Pool.Retarget && other.Pool.Retarget {
		shares = slices.ContainsFunc(e.state.Owners(), func(owner *cluster.Owner) bool {
			if !workload.Retargetable(e.state, owner) {
				return false
			}
			named := func(name string) bool { return slices.Contains(cluster.PoolsNamed(owner.Template.Spec), name) }
			return slices.ContainsFunc(l.PoolNames(), named) && slices.ContainsFunc(other.PoolNames(), named)
		})
		l.sharesPins[other] = shares
	}
	return shares
}

func (e *Engine) holdsSlot(l *lane) bool {
	if l.state == progress.LaneQueued {
		return len(l.Forward) > 0 && !l.FinishedForward()
	}
	return l.state != progress.LaneDone
}

// taken is how much of a resource a lane holds, or has been promised, beyond what its original pool held.
func (e *Engine) taken(l *lane, resource string) float64 {
	switch {
	case e.holdsSlot(l):
		return peak(l, resource)
	case l.state == progress.LaneDone && !e.run.RollingBack, l.state == progress.LaneQueued && l.FinishedForward():
		return l.Pool.Net(resource)
	}
	return 0
}

func peak(l *lane, resource string) float64 {
	most := l.Pool.Peak(plan.Forward, resource)
	if l.FinishedForward() {
		most = max(most, l.Pool.Peak(plan.Back, resource))
	}
	return most
}

// A create that has run this long may be a stockout, and is not worth waiting for.
const usualCreate = 5 * time.Minute

// givesWayTo returns a lane that should have the cluster before this one starts an operation. Changing an autoscaler
// conflicts with every other operation, and a drain cannot begin without it, so it would starve among several pools.
func (e *Engine) givesWayTo(l *lane, verb cluster.Verb) *lane {
	for _, other := range e.lanes {
		// The restore in the last step holds nothing up.
		if other == l || other.Pool == nil || other.state != progress.LaneRunning || other.Position >= len(other.Stages)-1 || verb == cluster.VerbSetAutoscaling {
			continue
		}
		call, refusal := other.Pending(), other.call.refusal
		if call != nil && call.Target.Verb == cluster.VerbSetAutoscaling && refusal != nil && refusal.Fault == cluster.Busy {
			return other
		}
		// A deletion is long, so it also lets by a pool that is about to be cordoned.
		step := other.Steps[other.Current().ID]
		soon := step != nil && e.state.Now.Sub(step.Started) < usualCreate && other.Stages[other.Position+1].Kind == plan.Cordon
		if verb == cluster.VerbDeletePool && soon && other.Pool.Target.GetAutoscaling().GetEnabled() && other.question == nil {
			return other
		}
	}
	return nil
}
