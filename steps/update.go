package steps

import (
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
)

// update changes a pool where it stands, with GKE's own update.
type update struct{ migration }

func (update) ID() string      { return "update" }
func (s update) Title() string { return "Update pool " + s.Name + " in place" }

func (s update) Commands(ref cluster.Ref) []string {
	return updateCommands(ref, s.Name, s.goalSpec(), s.Changes, s.plannedSize(s.role(history.Final)).PerZone)
}

func (s update) Next(in Input) Decision {
	who := s.role(history.Original)
	if len(in.Lane.Calls) == 0 && s.back {
		return skipped
	}
	pool, decision := s.updatedPool(in)
	if pool == nil {
		return decision
	}
	if len(in.Lane.Calls) == 0 {
		if decision, halts := s.haltOnDrift(in, who); halts {
			return decision
		}
	}
	if decision, waits := awaitOperation(in, who); waits {
		return decision
	}
	actions, err := plan.InPlaceActions(s.Name, pool.Spec, s.InPlaceTarget(pool.Spec, s.back))
	if err != nil {
		return halt(who.object(), err.Error(), "Roll back, and change it with the recreate strategy.", "")
	}
	if again := s.failedUpdate(in, pool); again != nil {
		actions = slices.Insert(actions, 0, again)
	}
	if resize := s.resize(in, pool); resize != nil {
		at := len(actions)
		// Smaller machines hold the pods only if the extra nodes are there before the roll.
		if s.Disruption(s.back).Replaces && resize.PerZone >= in.State.FullestZone(s.Name) {
			at = 0
		}
		actions = slices.Insert(actions, at, cluster.CloudAction(resize))
	}
	if len(actions) == 0 {
		return done
	}
	if decision, halts := s.haltOnLoss(in); halts {
		return decision
	}
	if s.Disruption(s.back).Any() {
		if in.HoldEvictions {
			return Decision{Evicts: true}
		}
		// Journaled first, so that verify knows whom to wait for after a crash too.
		if record := s.noteMoving(in, in.State.WorkloadsOn(s.Name)); record != nil {
			return Decision{Record: record}
		}
	}
	return in.askFirst(s.ask(), act(actions[0]))
}

// haltOnLoss stands in for the drain, which would wait for consent to a loss. The pods may be newer than the plan.
func (s update) haltOnLoss(in Input) (Decision, bool) {
	pool := s.Pool
	if s.back {
		pool = pool.Reversed()
	}
	var decision Decision
	for _, blocker := range preflight.UpdateBlockers(in.State, pool, s.back, in.Run.Accepted) {
		reason := "its update needs consent. " + strings.TrimSuffix(blocker.Message, ".")
		stop := halt("pool "+s.Name, reason, blocker.Fix, blocker.ID).Waits[0]
		stop.Covers = blocker.Covers
		decision.Waits = append(decision.Waits, stop)
	}
	return decision, decision.Waits != nil
}

// updatedPool returns the pool that is updated in place, or else the decision of a step that has none to work on.
func (m migration) updatedPool(in Input) (*cluster.Pool, Decision) {
	who := m.role(history.Original)
	f := m.find(in, who)
	switch {
	case f.foreign:
		return nil, haltForeign(who)
	case f.pool == nil:
		return nil, halt(who.object(), "someone else has deleted it", "There is nothing left to update.", "")
	}
	return f.pool, Decision{}
}

// regrouped reports whether the run's own update explains why the pool has none of the instance groups that it had. A
// blue-green roll replaces them all, and so does a move to other zones.
func (m migration) regrouped(in Input, pool *cluster.Pool) bool {
	if m.Strategy != plan.InPlace || !touched(in, m.role(history.Original), cluster.VerbUpdatePool) {
		return false
	}
	for _, op := range in.State.Operations {
		if op.Pool == m.Name && op.Type == containerpb.Operation_CREATE_NODE_POOL && op.Started.After(in.Run.Started) {
			return false
		}
	}
	blueGreen := pool.Spec.GetUpgradeSettings().GetStrategy() == containerpb.NodePoolUpdateStrategy_BLUE_GREEN
	keepsAZone := slices.ContainsFunc(zonesOf(in.State, m.Original.NodePool), func(zone string) bool {
		return slices.Contains(zonesOf(in.State, m.Target.NodePool), zone)
	})
	return blueGreen || !keepsAZone
}

// failedUpdate is the latest update, if it failed. The pool's spec has the change from the start of a roll, so it does
// not show that some nodes were never reached.
func (s update) failedUpdate(in Input, pool *cluster.Pool) cluster.CloudAction {
	isUpdate := func(c *history.Call) bool { return c.Target.Verb == cluster.VerbUpdatePool && c.Back == s.back }
	last := in.Lane.Last(func(c *history.Call) bool { return isUpdate(c) && c.State >= history.Succeeded })
	status := pool.Spec.GetStatus()
	errored := status == containerpb.NodePool_ERROR || status == containerpb.NodePool_RUNNING_WITH_ERROR
	if open := in.Lane.Pending(); open != nil && isUpdate(open) && errored {
		// Its reply was lost, so only the pool tells how it ended.
		last = open
	}
	if last == nil || last.State == history.Succeeded {
		return nil
	}
	// An error here has been reported for the live pool already.
	all, _ := plan.InPlaceActions(s.Name, s.InPlaceTarget(pool.Spec, !s.back), s.InPlaceTarget(pool.Spec, s.back))
	if i := slices.IndexFunc(all, func(action cluster.CloudAction) bool { return action.String() == last.Summary }); i >= 0 {
		return all[i]
	}
	return nil
}

// resize is the change of size that is still to be made, or nil.
func (s update) resize(in Input, pool *cluster.Pool) *cluster.ResizePool {
	target := cluster.Target{Verb: cluster.VerbResizePool, Pool: s.Name}
	resized := in.Lane.Last(func(c *history.Call) bool {
		return c.Target == target && c.State == history.Succeeded && c.Back == s.back
	})
	asked := slices.ContainsFunc(s.Changes, func(c plan.Change) bool { return c.Field == plan.FieldNodeCount })
	if !asked || resized != nil || s.back && !touched(in, s.role(history.Original), cluster.VerbResizePool) {
		return nil
	}
	size := s.plannedSize(s.role(history.Final)).PerZone
	if slices.Contains(s.Disruption(s.back).Drains, plan.FieldNodeCount) {
		shrink := resizeOf(pool, size)
		shrink.DrainedByGKE = true
		return shrink
	}
	// Nobody has agreed to the loss of a node, so a pool that has grown since the plan keeps what it has.
	if smallestZone(in.State, pool) >= size {
		return nil
	}
	return resizeOf(pool, max(size, in.State.FullestZone(s.Name)))
}

func (s update) ask() Ask {
	ask, disruption := Ask{Kind: "drain", Text: fmt.Sprintf("Update pool %s in place?", s.Name)}, s.Disruption(s.back)
	if disruption.Evicts {
		ask.Detail = append(ask.Detail, "A NoExecute taint stops every pod that does not tolerate it at once, whatever its budget.")
	}
	if len(disruption.Drains) > 0 {
		ask.Detail = append(ask.Detail, fmt.Sprintf("GKE drains nodes to change %s. It overrides a budget after an hour, and cannot be paused from here.",
			cluster.Some(disruption.Drains, 3)))
	}
	if !disruption.Any() {
		ask.Kind, ask.Detail = "edit", []string{"No node is replaced and no pod is moved."}
	}
	return ask
}
