package steps

import (
	"fmt"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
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
	if s.resizes(in) {
		actions = append(actions, &cluster.ResizePool{Name: s.Name, PerZone: s.plannedSize(s.role(history.Final)).PerZone})
	}
	if len(actions) == 0 {
		return done
	}
	return in.askFirst(s.ask(), act(actions[0]))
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
	ask := Ask{Kind: "edit", Text: fmt.Sprintf("Update pool %s in place?", s.Name), Detail: []string{"No node is replaced and no pod is moved."}}
	if rolls, _ := plan.ClassifyInPlace(s.Changes); len(rolls) > 0 {
		ask.Kind = "drain"
		ask.Detail = []string{fmt.Sprintf("GKE drains nodes to change %s. It overrides a budget after an hour, and cannot be paused from here.", cluster.Some(rolls, 3))}
	}
	return ask
}
