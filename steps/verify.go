package steps

import (
	"fmt"
	"slices"
	"strconv"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// verify takes the run's last marks off the pool that stays, and confirms that it is as asked and its workloads whole.
type verify struct {
	migration
	who member
}

func (verify) ID() string      { return "verify" }
func (s verify) Title() string { return "Verify pool " + s.who.name }

func (s verify) Commands(ref cluster.Ref) []string {
	var commands []string
	if limits := s.goalSpec().GetAutoscaling(); limits.GetEnabled() && s.Strategy != plan.InPlace {
		commands = append(commands, gcloudPools(ref, "update", s.who.name, autoscalingFlags(limits)...))
	}
	return append(commands, gcloudPools(ref, "describe", s.who.name))
}

func (s verify) Next(in Input) Decision {
	if s.Strategy == plan.InPlace {
		return s.verifyUpdate(in)
	}
	f := s.find(in, s.who)
	if f.foreign {
		return haltForeign(s.who)
	}
	if f.pool == nil {
		return halt(s.who.object(), "someone else has deleted it", "Roll back to create it again from the saved spec.", "")
	}
	want := s.goalSpec()
	if (f.made != nil || touched(in, s.who, cluster.VerbSetAutoscaling)) && !sameLimits(want.GetAutoscaling(), f.pool.Spec.GetAutoscaling()) {
		limits := want.GetAutoscaling()
		if limits == nil {
			limits = &containerpb.NodePoolAutoscaling{}
		}
		return act(&cluster.SetAutoscaling{Name: s.who.name, Autoscaling: limits})
	}
	if decision, acts := uncordon(in, s.who); acts {
		return decision
	}
	// A StatefulSet's own rollout would ignore its budget, so its outdated pods are evicted before it may roll again.
	if rollsWhenRestored(in) != nil {
		if decision := s.awaitWorkloads(in); !decision.Done {
			return decision
		}
	}
	if decision, acts := s.finishEdits(in); acts {
		return decision
	}
	if f.made != nil {
		if decision, halts := s.settleMismatch(in, s.who, plan.Unmet(s.who.name, want, f.pool.Spec)); halts {
			return decision
		}
	}
	// With no temporary pool, this is the first time that the workloads are waited for.
	return s.awaitWorkloads(in)
}

// awaitWorkloads drains a name that no pool can have. All that it does is wait for those that were moved, and evict
// any pod that a surge left with no ReplicaSet to go back to.
func (s verify) awaitWorkloads(in Input) Decision {
	decision := s.evacuate(in, drain.Request{Source: "after " + s.Name, Outdated: rollsWhenRestored(in)})
	decision.Done = decision.Drain.Empty
	return decision
}

func (s verify) verifyUpdate(in Input) Decision {
	if s.back && len(in.Lane.Calls) == 0 {
		return done
	}
	pool, decision := s.updatedPool(in)
	if pool == nil {
		return decision
	}
	if decision, halts := s.settleMismatch(in, s.who, plan.Unmet(s.Name, s.InPlaceTarget(pool.Spec, s.back), pool.Spec)); halts {
		return decision
	}
	if i := slices.IndexFunc(in.State.NodesOf(s.Name), func(node *cluster.Node) bool { return !node.Ready && node.Created.After(in.Run.Started) }); i >= 0 {
		return wait(drain.Wait{Object: "node " + in.State.NodesOf(s.Name)[i].Name, Reason: "it is not Ready yet"})
	}
	if decision, waits := s.awaitMachineType(in); waits {
		return decision
	}
	if note := s.evenedZones(); note != "" && !slices.Contains(in.Run.LeftBehind, note) {
		return record(&history.LeftBehind{What: note})
	}
	// GKE's operation ends when the nodes are there, whatever has become of the pods.
	return s.awaitWorkloads(in)
}

// awaitMachineType holds the end back while a node shows that a roll did not reach it.
func (s verify) awaitMachineType(in Input) (Decision, bool) {
	want := machine.TypeOf(s.goalSpec().GetConfig())
	if machine.TypeOf(s.Original.GetConfig()) == machine.TypeOf(s.Target.GetConfig()) {
		return Decision{}, false
	}
	for _, node := range in.State.NodesOf(s.Name) {
		has := node.Labels[corev1.LabelInstanceTypeStable]
		if has == want {
			continue
		}
		differs := []plan.Change{{Field: "the machine type of some nodes", From: want, To: has}}
		if item := itemOf(s.who, differs[0]); !in.Run.Accepted.Cover(s.cloneFinding(), item) {
			return wait(drain.Wait{
				Object: s.who.object(), Reason: fmt.Sprintf("node %s is still of type %s", node.Name, has),
				Finding: s.cloneFinding(), Covers: []string{item},
				Fix: "If it stays, have GKE upgrade the pool again, or accept the difference.",
			}), true
		}
		if decision, records := s.settleMismatch(in, s.who, differs); records {
			return decision, true
		}
	}
	return Decision{}, false
}

// evenedZones owns up to the sizes that a rollback cannot restore. It is empty if there are none.
func (s verify) evenedZones() string {
	i := slices.IndexFunc(s.Changes, func(c plan.Change) bool { return c.Field == plan.FieldNodeCount })
	if !s.back || i < 0 || s.Changes[i].From == strconv.Itoa(s.OriginalSize.PerZone) {
		return ""
	}
	return fmt.Sprintf("The zones of pool %s had %s nodes. GKE sets one size for all, so each now has %d.", s.Name, s.Changes[i].From, s.OriginalSize.PerZone)
}
