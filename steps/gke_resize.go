package steps

import (
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/waiting"
)

// whyNoGroups is why the pool's instance groups cannot be changed. It is empty if they can, for all that is known. A
// refusal counts for one invocation, since the permission may have been granted before the next.
func (s step) whyNoGroups(p poolInRole) string {
	refused := s.Lane.Last(func(c *history.Call) bool {
		isRefusal := c.State == history.Dropped || c.Target.Verb == cluster.VerbProbeGroup
		return c.Target.Verb.ChangesInstances() && c.Error != "" && isRefusal && c.SettledIn == len(s.Run.Invocations)
	})
	if refused != nil {
		return "Compute refused to change an instance group (" + strings.TrimSuffix(refused.Error, ".") + ")"
	}
	return preflight.WhyNoGroups(s.State, p.live)
}

// announceIfResize is announceResize for a request that may be GKE's resize of the pool that stays.
func (s step) announceIfResize(p poolInRole, action cluster.CloudAction) (Decision, bool) {
	resize, isResize := action.(*cluster.ResizePool)
	if !isResize || p.role == plan.Temporary || resize.PerZone == int(p.live.Spec.GetInitialNodeCount()) {
		return Decision{}, false
	}
	if resize.DrainedByGKE {
		return s.announceResize(preflight.ShrinksInPlace)
	}
	return s.announceResize(s.whyNoGroups(p))
}

// announceResize says, once, that GKE's resize will rewrite initialNodeCount. It waits for consent only while the pods
// have a pool to run on, and never on the way back, so that waiting cannot prolong an outage.
func (s step) announceResize(why string) (Decision, bool) {
	found := preflight.ResizeByGKE(s.Run.Plan, s.pool, why)
	mayWait := !s.rollingBack() && (s.pool.HasTemporaryNodes() || s.find(plan.Original).live != nil)
	switch {
	case s.groupsAreAway():
		return wait(groupsAway), true
	case found.Severity == finding.Blocker && mayWait && !s.Run.Accepted.Cover(found.ID):
		return wait(halt(s.Lane.Object(), "its resize needs consent. "+found.Message).WithFix(found.Fix).WithFinding(found.ID)), true
	}
	return s.warnOnce(found)
}

func (s step) warnOnce(found finding.Finding) (Decision, bool) {
	known := s.Run.Accepted.Cover(found.ID) || slices.ContainsFunc(s.Run.Findings, func(f finding.Finding) bool { return f.ID == found.ID })
	return record(&history.Found{Finding: found.As(finding.Warning)}), !known
}

var groupsAway = waiting.New(waiting.ForCloud, waiting.Failing, "Compute", "the instance groups cannot be read at present")

// groupsAreAway reports whether Compute, which has served this run before, is failing for the moment.
func (s step) groupsAreAway() bool {
	unavailable := func(name string) bool { return s.State.Pools[name] != nil && s.State.Pools[name].GroupsUnavailable }
	return slices.ContainsFunc(s.pool.Names(), unavailable) && s.lastGroupChange() != nil
}

func (s step) lastGroupChange() *history.Call {
	return s.Lane.Last(func(c *history.Call) bool { return c.Target.Verb.ChangesInstances() && c.State == history.Succeeded })
}

// checkGroupAccess finds out on the temporary pool how the last pool will be sized, while the first still exists.
func (s step) checkGroupAccess() (Decision, bool) {
	from, to := s.direction.Ends()
	temporary, goal := s.find(plan.Temporary), s.pool.Goal(s.direction)
	if s.stage.From != from || temporary.live == nil || s.isDeleting() || s.pool.InBatches() {
		return Decision{}, false
	}
	why, resizes := s.whyNoGroups(temporary), s.neededSize(to) != int(goal.GetInitialNodeCount())
	// An autoscaled pool may have to grow for its pods, and a rollback may need a resize where the migration does not.
	mayResize := goal.GetAutoscaling().GetEnabled() || s.pool.OriginalSize.PerZone != int(s.pool.Original.GetInitialNodeCount())
	switch proof := s.lastGroupChange(); {
	case why != "" && resizes:
		return s.announceResize(why)
	case why != "" && mayResize && !s.groupsAreAway() && !cluster.IsFlexStart(goal):
		return s.warnOnce(preflight.ResizeByGKE(s.Run.Plan, s.pool, why))
	// Whoever resumes a run may have other permissions.
	case why == "" && resizes && (proof == nil || proof.SettledIn != len(s.Run.Invocations)):
		return act(cluster.ProbeOf(temporary.live, temporary.live.Groups[0])), true
	}
	return Decision{}, false
}

// isDeleting reports whether this step has already asked for a pool's deletion.
func (s step) isDeleting() bool {
	return s.Lane.Last(func(c *history.Call) bool {
		return c.Target.Verb == cluster.VerbDeletePool && c.Step == s.stage.ID && c.Direction == s.direction
	}) != nil
}
