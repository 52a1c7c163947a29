package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
)

// admit reports whether a lane may take its turn. A pool is admitted only if everything that it will need is free at
// once, so two half-done pools can never wait for each other.
func (e *Engine) admit(l *lane) bool {
	if l.pool == nil {
		if e.hostsAwaitPools(l) {
			l.state, l.waits = LaneQueued, []drain.Wait{{Object: l.object(), Reason: "spare hosts are removed once every pool is done", Patient: true}}
		}
		return !e.hostsAwaitPools(l)
	}
	if l.state == LaneQueued {
		if why := e.whyQueued(l); why != "" {
			l.waits = []drain.Wait{{Object: l.object(), Reason: why, Patient: true}}
			return false
		}
	}
	e.watchUpdate(l)
	return true
}

func (e *Engine) hostsAwaitPools(l *lane) bool {
	return l.pool == nil && l.at > 0 && slices.ContainsFunc(e.lanes, func(other *lane) bool { return other != l && other.state != LaneDone })
}

func (e *Engine) whyQueued(l *lane) string {
	p := e.run.Plan
	if hosts := e.lanes[0]; hosts.pool == nil && (hosts.at == 0 || e.config.Gates.Until == hosts.steps[0].ID()) {
		return "it waits for the sole-tenant hosts"
	}
	// Going back, a pool that was caught part-way holds its room already, and one that never started needs none.
	if e.run.RollingBack && !finishedForward(l) {
		return ""
	}
	var underWay []string
	for _, other := range e.lanes {
		if other.pool != nil && e.holdsSlot(other) {
			if e.editsSameWorkload(l, other) {
				return "a workload is pinned to both it and pool " + other.name + ", and is edited for one pool at a time"
			}
			underWay = append(underWay, other.name)
		}
	}
	if len(underWay) == 0 {
		// Whether a pool fits even alone was a finding of the plan.
		return ""
	}
	if p.MaxConcurrent > 0 && len(underWay) >= p.MaxConcurrent {
		return fmt.Sprintf("at most %d at a time, and %s under way", p.MaxConcurrent, areOrIs(underWay))
	}
	for _, resource := range slices.Sorted(maps.Keys(p.Headroom)) {
		free := p.Headroom[resource]
		for _, other := range e.lanes {
			if other.pool != nil {
				free -= e.taken(other, resource)
			}
		}
		if needs := e.peak(l, resource) - e.taken(l, resource); needs > 0 && needs > free {
			return fmt.Sprintf("it needs %g of %s, and %g is free while %s under way", needs, resource, max(free, 0), areOrIs(underWay))
		}
	}
	return ""
}

func (e *Engine) editsSameWorkload(l, other *lane) bool {
	shares, known := l.sharesPins[other]
	if !known && l.pool.Retarget && other.pool.Retarget {
		shares = slices.ContainsFunc(e.state.Owners(), func(owner *cluster.Owner) bool {
			if !drain.Retargetable(e.state, owner) {
				return false
			}
			named := func(name string) bool { return slices.Contains(cluster.PoolsNamed(owner.Template.Spec), name) }
			return slices.ContainsFunc(l.poolNames(), named) && slices.ContainsFunc(other.poolNames(), named)
		})
		l.sharesPins[other] = shares
	}
	return shares
}

func (e *Engine) holdsSlot(l *lane) bool {
	return l.underWay() || l.state == LaneQueued && e.run.RollingBack && len(l.story.Forward) > 0 && !finishedForward(l)
}

func finishedForward(l *lane) bool {
	verify := l.story.Forward["verify"]
	return verify != nil && !verify.Ended.IsZero()
}

// taken is how much of a resource a lane holds, or has been promised, beyond what its original pool held.
func (e *Engine) taken(l *lane, resource string) float64 {
	switch {
	case e.holdsSlot(l):
		return e.peak(l, resource)
	case l.state == LaneDone && !e.run.RollingBack, l.state == LaneQueued && finishedForward(l):
		return l.pool.Net(resource)
	}
	return 0
}

func (e *Engine) peak(l *lane, resource string) float64 {
	peak := l.pool.Peak(resource)
	if finishedForward(l) && l.pool.HasTemporary() {
		// The way back goes through a temporary pool of the original's shape.
		return max(peak, l.pool.Footprint.Final[resource], l.pool.Footprint.Original[resource])
	}
	return peak
}

// A create that has run this long may be a stockout, and is not worth waiting for.
const usualCreate = 5 * time.Minute

// givesWayTo returns a lane that should have the cluster before this one starts an operation. Changing an autoscaler
// conflicts with every other operation, and a drain cannot begin without it, so it would starve among several pools.
func (e *Engine) givesWayTo(l *lane, verb cluster.Verb) *lane {
	for _, other := range e.lanes {
		// The restore in the last step holds nothing up.
		if other == l || other.pool == nil || other.state != LaneRunning || other.at >= len(other.steps)-1 || verb == cluster.VerbSetAutoscaling {
			continue
		}
		call, refusal := other.story.Pending(), other.call.refusal
		if call != nil && call.Target.Verb == cluster.VerbSetAutoscaling && refusal != nil && refusal.Fault == cluster.Busy {
			return other
		}
		// A deletion is long, so it also lets by a pool that is about to be cordoned.
		step := other.story.Steps[other.stepID()]
		soon := step != nil && e.state.Now.Sub(step.Started) < usualCreate && strings.HasPrefix(other.steps[other.at+1].ID(), "cordon-")
		if verb == cluster.VerbDeletePool && soon && other.pool.Target.GetAutoscaling().GetEnabled() && other.question == nil {
			return other
		}
	}
	return nil
}

func areOrIs(names []string) string {
	if len(names) == 1 {
		return names[0] + " is"
	}
	return cluster.Some(names, 3) + " are"
}
