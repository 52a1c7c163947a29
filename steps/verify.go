package steps

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// verify takes the run's last marks off the pool that stays, and confirms that it is as asked and its workloads available.
func (s step) verify() Decision {
	if s.pool.Strategy.UpdatesInPlace() {
		return s.verifyUpdate()
	}
	p, want := s.find(s.stage.To), s.pool.Goal(s.direction)
	if p.live == nil {
		return haltWithoutPool(p, "Roll back to create it again from the saved spec.")
	}
	limitsAreOurs := p.made != nil || s.Lane.Tried(cluster.VerbSetAutoscaling, p.name)
	if limitsAreOurs && !sameLimits(want.GetAutoscaling(), p.live.Spec.GetAutoscaling()) {
		return act(&cluster.SetAutoscaling{Name: p.name, Autoscaling: plan.OrEmpty(want.GetAutoscaling())})
	}
	if decision, acts := s.uncordon(p); acts {
		return decision
	}
	// A StatefulSet's own rollout would ignore its PDB, so its outdated pods are evicted before it may roll again.
	if s.rollsWhenRestored() != nil {
		if decision := s.awaitWorkloads(nil); decision.Outcome != Done {
			return decision
		}
	}
	if decision, acts := s.finishEdits(); acts {
		return decision
	}
	var mismatch []plan.Change
	if p.made != nil {
		mismatch = plan.Unmet(p.name, want, p.live.Spec)
	}
	if decision, halts := s.haltOnMismatch(p, mismatch); halts {
		return decision
	}
	// With no temporary pool, this is the first time that the workloads are waited for.
	return s.awaitWorkloads(noteMismatch(p, mismatch))
}

// awaitWorkloads waits for those that were moved, and evicts any pod that a surge left with no ReplicaSet to go back to.
// It ends the step with these records.
func (s step) awaitWorkloads(notes []history.Entry) Decision {
	decision := s.evacuate(drain.Request{Outdated: s.rollsWhenRestored()})
	if decision.Drain.Empty {
		decision.Outcome, decision.Record = Done, append(decision.Record, notes...)
	}
	return decision
}

func (s step) verifyUpdate() Decision {
	p := s.find(plan.Original)
	switch {
	case s.rollingBack() && len(s.Lane.Calls) == 0:
		return done
	case p.live == nil:
		return haltWithoutPool(p, "There is nothing left to update.")
	}
	mismatch := plan.Unmet(p.name, s.pool.InPlaceTarget(p.live.Spec, s.direction), p.live.Spec)
	if decision, halts := s.haltOnMismatch(p, mismatch); halts {
		return decision
	}
	want := machine.TypeOf(s.pool.Goal(s.direction).GetConfig())
	changesMachine := machine.TypeOf(s.pool.Original.GetConfig()) != machine.TypeOf(s.pool.Target.GetConfig())
	for _, node := range s.State.NodesOf(p.name) {
		if !node.Ready && node.Created.After(s.Run.Started) {
			return wait(waiting.New(waiting.ForNodes, waiting.Untimed, "node "+node.Name, "it is not Ready yet"))
		}
		// A node of the old type shows that the roll did not reach it.
		differs := plan.Change{Field: "the machine type of some nodes", From: want, To: node.Labels[corev1.LabelInstanceTypeStable]}
		if !changesMachine || differs.To == want || slices.Contains(mismatch, differs) {
			continue
		}
		if mismatch = append(mismatch, differs); len(s.unaccepted(finding.Clone, p, mismatch)) > 0 {
			return wait(waiting.New(waiting.ForNodes, waiting.Untimed, p.object(), "node "+node.Name+" is still of type "+differs.To).
				WithFix("If it stays, have GKE upgrade the pool again, or accept the difference.").WithFinding(finding.Clone.ID(p.name), itemOf(p, differs)))
		}
	}
	// GKE's operation ends when the nodes are there, whatever has become of the pods.
	return s.awaitWorkloads(append(noteMismatch(p, mismatch), s.noteEvenedZones()...))
}

// noteEvenedZones journals the sizes that a rollback cannot restore, if there are any.
func (s step) noteEvenedZones() []history.Entry {
	for _, change := range s.pool.Changes {
		if size := s.pool.OriginalSize.PerZone; s.rollingBack() && change.Field == plan.FieldNodeCount && change.From != strconv.Itoa(size) {
			note := fmt.Sprintf("The zones of pool %s had %s nodes. GKE sets one size for all, so each now has %d.", s.pool.Name, change.From, size)
			return []history.Entry{&history.LeftBehind{What: note}}
		}
	}
	return nil
}
