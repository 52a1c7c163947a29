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
		return s.haltWithoutPool(p, "Roll back to create it again from the saved spec.")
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
		mismatch = unmet(p, want)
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
		return s.haltWithoutPool(p, "There is nothing left to update.")
	}
	mismatch := plan.Unmet(p.name, s.pool.InPlaceTarget(p.live.Spec, s.direction), p.live.Spec)
	if decision, halts := s.haltOnMismatch(p, mismatch); halts {
		return decision
	}
	toReplace := s.nodesToReplace()
	for _, node := range s.State.NodesOf(p.name) {
		if !node.Ready && node.Created.After(s.Run.Started) {
			return wait(waiting.New(waiting.ForNodes, waiting.Untimed, "node "+node.Name, "it is not Ready yet"))
		}
		differs, reason := s.missedByRoll(node, toReplace)
		if reason == "" || slices.Contains(mismatch, differs) {
			continue
		}
		if mismatch = append(mismatch, differs); len(s.unaccepted(finding.Clone, p, mismatch)) > 0 {
			return wait(waiting.New(waiting.ForNodes, waiting.Untimed, p.object(), "node "+node.Name+" "+reason).
				WithFix("If it stays, have GKE upgrade the pool again, or accept the difference.").WithFinding(finding.Clone.ID(p.name), itemOf(p, differs)))
		}
	}
	// GKE's operation ends when the nodes are there, whatever has become of the pods.
	return s.awaitWorkloads(append(noteMismatch(p, mismatch), s.noteEvenedZones()...))
}

// missedByRoll says how a node shows that the roll did not reach it. The reason is empty if it does not.
func (s step) missedByRoll(node *cluster.Node, toReplace map[string]bool) (differs plan.Change, reason string) {
	want, has := machine.TypeOf(s.pool.Goal(s.direction).GetConfig()), node.Labels[corev1.LabelInstanceTypeStable]
	switch changesMachine := machine.TypeOf(s.pool.Original.GetConfig()) != machine.TypeOf(s.pool.Target.GetConfig()); {
	case changesMachine && has != want:
		return plan.Change{Field: "the machine type of some nodes", From: want, To: has}, "is still of type " + has
	case toReplace[history.NodeDigest(node)]:
		return plan.Change{Field: "the state of some nodes", From: "replaced", To: "as before the update"}, "has not been replaced, so it lacks the change"
	}
	return plan.Change{}, ""
}

// nodesToReplace are those that the pool had when each rolling update was first accepted: a second attempt spares the
// nodes that the first made. A rollback need not replace a node that the migration never reached.
func (s step) nodesToReplace() map[string]bool {
	nodes, unreached := map[string]bool{}, map[string]bool{}
	var attempted [][]string
	for _, call := range s.Lane.Calls {
		switch {
		case call.State < history.Running || call.Nodes == nil:
		case call.Direction != s.direction && len(unreached) == 0:
			for _, node := range call.Nodes {
				unreached[node] = true
			}
		case call.Direction == s.direction && !slices.ContainsFunc(attempted, func(fields []string) bool { return slices.Equal(fields, call.Fields) }):
			attempted = append(attempted, call.Fields)
			for _, node := range call.Nodes {
				nodes[node] = !unreached[node]
			}
		}
	}
	return nodes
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
