package steps

import (
	"cmp"
	"fmt"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/waiting"
)

// update changes a pool where it stands, with GKE's own update.
func (s step) update() Decision {
	p := s.find(plan.Original)
	switch begun := len(s.Lane.Calls) > 0; {
	case !begun && s.rollingBack():
		return skipped
	case p.live == nil:
		return s.haltWithoutPool(p, "There is nothing left to update.")
	case !begun:
		if decision, halts := s.haltOnDrift(p); halts {
			return decision
		}
	}
	if decision, waits := s.awaitOperation(p); waits {
		return decision
	}
	if withdrawal := s.withdrawal(p); withdrawal != nil && s.rollingBack() {
		// VMs that are not nodes have no pods, so this needs no consent.
		return act(withdrawal)
	}
	if last := s.lastSizing(p); last != nil && last.Is(cluster.VerbCreateInstances, p.name) && s.restOfGrowth(p, last) == nil {
		if waits := s.awaitNodeCount(p, last.Size); waits != nil {
			return wait(waits...)
		}
	}
	action, err := s.nextUpdate(p)
	switch {
	case err != nil:
		return wait(halt(p.object(), err.Error()).WithFix("Roll back, and change it with the recreate strategy."))
	case action == nil:
		return done
	}
	if waits := s.awaitUpdateConsent(); waits != nil {
		return wait(waits...)
	}
	if decision, comesFirst := s.announceIfResize(p, action); comesFirst {
		return decision
	}
	if s.pool.Disruption(s.direction).Any() {
		if s.HoldEvictions {
			return Decision{Evicts: true}
		}
		// They are journaled first, so that verify knows whom to wait for after a crash too.
		if entries := s.noteMoving(s.State.WorkloadsOn(p.name)); entries != nil {
			return record(entries...)
		}
	}
	return s.askFirst(s.updateQuestion(), act(action))
}

func (s step) haltWithoutPool(p poolInRole, fixIfDeleted string) Decision {
	if p.foreign {
		return s.haltForeign(p)
	}
	return wait(halt(p.object(), "someone else has deleted it").WithFix(fixIfDeleted))
}

// nextUpdate is nil once the pool is as asked.
func (s step) nextUpdate(p poolInRole) (cluster.CloudAction, error) {
	live := p.live
	actions, err := plan.InPlaceActions(s.pool.Name, live.Spec, s.pool.InPlaceTarget(live.Spec, s.direction))
	if again := s.failedUpdate(live, len(actions)); again != nil {
		actions = slices.Insert(actions, 0, again)
	}
	// Smaller machines hold the pods only if the extra nodes are there before the roll.
	resize, grows := s.pendingResize(p)
	if resize != nil && (len(actions) == 0 || s.pool.Disruption(s.direction).Replaces && grows) {
		return resize, err
	}
	return cmp.Or(actions...), err
}

// awaitUpdateConsent stands in for the drain, which would wait for consent to a loss. The pods may be newer than the plan.
func (s step) awaitUpdateConsent() []waiting.Wait {
	var waits []waiting.Wait
	for _, blocker := range preflight.UpdateBlockers(s.State, s.pool, s.direction, s.Run.Accepted) {
		needed := waiting.New(waiting.ForConsent, waiting.Fatal, s.Lane.Object(), "its update needs consent. "+blocker.Message)
		waits = append(waits, needed.WithFix(blocker.Fix).WithFinding(blocker.ID, blocker.Covers...))
	}
	return waits
}

// failedUpdate is the latest update, if it failed and does not count among those that are left. The pool's spec has the
// change from the start of a roll, so it does not show that some nodes were never reached.
func (s step) failedUpdate(live *cluster.Pool, left int) cluster.CloudAction {
	isUpdate := func(c *history.Call) bool {
		return c.Is(cluster.VerbUpdatePool, s.pool.Name) && c.Direction == s.direction
	}
	last := s.Lane.Last(func(c *history.Call) bool { return isUpdate(c) && c.State >= history.Succeeded })
	if open := s.Lane.Pending(); open != nil && isUpdate(open) && live.InError() {
		// Its reply was lost, so only the pool tells how it ended.
		last = open
	}
	if last == nil || last.State == history.Succeeded {
		return nil
	}
	opposite := plan.DirectionOf(!s.rollingBack())
	// An error here has been reported for the live pool already.
	all, _ := plan.InPlaceActions(s.pool.Name, s.pool.InPlaceTarget(live.Spec, opposite), s.pool.InPlaceTarget(live.Spec, s.direction))
	for i, action := range all {
		// Updates are sent in order, so a record that has no fields is of the last one that the spec shows.
		update, is := action.(*cluster.UpdatePool)
		if is && (slices.Equal(update.Fields, last.Fields) || last.Fields == nil && i == len(all)-left-1) {
			return update
		}
	}
	return nil
}

// pendingResize is the next request of the change of size that is still to be made, or nil.
func (s step) pendingResize(p poolInRole) (action cluster.CloudAction, grows bool) {
	size, last := s.pool.SizeOf(s.stage.To, s.direction).PerZone, s.lastSizing(p)
	nothingToUndo := s.rollingBack() && s.Lane.Last(func(c *history.Call) bool {
		refused := c.State == history.Dropped && c.Error != ""
		return !refused && (c.Is(cluster.VerbResizePool, p.name) || c.Is(cluster.VerbCreateInstances, p.name))
	}) == nil
	switch {
	case !plan.Changed(s.pool.Changes, plan.FieldNodeCount) || nothingToUndo:
		return nil, false
	case last != nil && !last.Is(cluster.VerbDeleteInstances, p.name):
		return s.restOfGrowth(p, last), true
	case slices.Contains(s.pool.Disruption(s.direction).Drains, plan.FieldNodeCount) && s.State.FullestZone(p.name) > size:
		shrink := resizeOf(p.live, size)
		shrink.DrainedByGKE = true
		return shrink, false
	}
	// Nobody has agreed to the loss of a node, so a zone that has grown since the plan keeps what it has.
	return s.growth(p, size, ""), true
}

func (s step) updateQuestion() waiting.Question {
	question := waiting.Question{Kind: waiting.AskDrain, Subject: s.stage.ID, Text: "Update pool " + s.pool.Name + " in place?"}
	disruption := s.pool.Disruption(s.direction)
	if disruption.Evicts {
		question.Detail = append(question.Detail, "A NoExecute taint stops every pod that does not tolerate it at once, whatever its PDB.")
	}
	if len(disruption.Drains) > 0 {
		question.Detail = append(question.Detail, fmt.Sprintf(
			"GKE drains nodes to change %s. It overrides a PDB after an hour, and cannot be paused from here.", display.Some(disruption.Drains, 3)))
	}
	if !disruption.Any() {
		question.Kind, question.Detail = waiting.AskEdit, []string{"No node is replaced and no pod is moved."}
	}
	return question
}
