package steps

import (
	"fmt"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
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
	// A blue-green roll replaces every instance group, so once an update has been sent the name has to do.
	pool := in.State.Pools[s.Name]
	if pool == nil {
		return halt(who.object(), "someone else has deleted it", "There is nothing left to update.", "")
	}
	if len(in.Lane.Calls) == 0 && s.back {
		return skipped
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
	if size := s.plannedSize(s.role(history.Final)).PerZone; s.resizes(in) {
		at := len(actions)
		// Smaller machines hold the pods only if the extra nodes are there before the roll.
		if s.Disruption(s.back).Replaces && size >= in.State.FullestZone(s.Name) {
			at = 0
		}
		actions = slices.Insert(actions, at, cluster.CloudAction(&cluster.ResizePool{Name: s.Name, PerZone: size}))
	}
	if len(actions) == 0 {
		return done
	}
	if decision, halts := s.haltOnLoss(in); halts {
		return decision
	}
	// Journaled first, so that verify knows whom to wait for after a crash too.
	if s.Disruption(s.back).Any() {
		if record := s.noteMoving(in, in.State.WorkloadsOn(s.Name)); record != nil {
			return Decision{Record: record}
		}
	}
	return in.askFirst(s.ask(), act(actions[0]))
}

// haltOnLoss stands in for the drain, which would wait for consent to the loss of a pod or of its data. The pod may be
// newer than the plan.
func (s update) haltOnLoss(in Input) (Decision, bool) {
	pool := s.Pool
	if s.back {
		pool = pool.Reversed()
	}
	if !pool.Disruption(false).Any() {
		return Decision{}, false
	}
	assessor, stopped := drain.NewAssessor(in.State), preflight.StoppedInPlace(in.State, pool)
	for _, w := range in.State.WorkloadsOn(s.Name) {
		bare, data := drain.BarePod.Of(w), drain.DataLoss.Of(w)
		if !in.Run.Accepted[bare] && slices.ContainsFunc(w.Pods, stopped) && assessor.Assess(w, drain.Policy{}).Method == drain.Bare {
			return halt(w.ID(), "it has no controller, so nothing would bring it back once the update has stopped it", "Move or delete the pod yourself, or accept its loss.", bare), true
		}
		if i := slices.IndexFunc(w.Pods, func(pod *cluster.Pod) bool { return stopped(pod) && drain.LosesData(pod) }); i >= 0 && !in.Run.Accepted[data] {
			return halt(w.ID(), "it "+drain.DataAtRisk(w.Pods[i]), drain.DataLossFix, data), true
		}
	}
	return Decision{}, false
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

func (s update) resizes(in Input) bool {
	resize := cluster.Target{Verb: cluster.VerbResizePool, Pool: s.Name}
	resized := in.Lane.Last(func(c *history.Call) bool {
		return c.Target == resize && c.State == history.Succeeded && c.Back == s.back
	})
	asked := slices.ContainsFunc(s.Changes, func(c plan.Change) bool { return c.Field == plan.FieldNodeCount })
	return asked && resized == nil && (!s.back || touched(in, s.role(history.Original), cluster.VerbResizePool))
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
