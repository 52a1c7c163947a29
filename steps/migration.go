package steps

import (
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// migration is one pool's plan and the direction in which it is being carried out.
type migration struct {
	*plan.Pool
	back bool
}

// member is one of a migration's pools.
type member struct {
	role history.Role
	name string
}

func (m member) object() string { return "pool " + m.name }

func (m migration) role(role history.Role) member {
	switch role {
	case history.Temporary:
		return member{role, m.TemporaryName}
	case history.Final:
		return member{role, m.FinalName}
	default:
		return member{role, m.Name}
	}
}

// found is what goes by a member's name.
type found struct {
	// pool is nil unless the member itself exists.
	pool *cluster.Pool
	// made is the call that made it, and nil for the untouched original.
	made *history.Call
	// foreign is set when the name belongs to a pool that the run does not know.
	foreign bool
}

func (m migration) find(in Input, who member) found {
	pool := in.State.Pools[who.name]
	if pool == nil {
		return found{}
	}
	role, made := in.Lane.RoleOf(m.Pool, pool)
	if role == "" && m.regrouped(in, pool) {
		role = history.Original
	}
	if role != who.role {
		return found{foreign: role == ""}
	}
	return found{pool: pool, made: made}
}

func haltForeign(who member) Decision {
	return halt(who.object(), "it is not a pool that this run can prove to be its own, so someone else has created it",
		"Find out who, and stop any Terraform or Pulumi pipeline. The run will not touch that pool, and goes on once it is gone.", "")
}

// awaitOperation waits while GKE works on a pool for someone else, since it would refuse us and the pool is in flux.
func awaitOperation(in Input, who member) (Decision, bool) {
	for _, id := range slices.Sorted(maps.Keys(in.State.Operations)) {
		if op := in.State.Operations[id]; !op.Done && op.Pool == who.name && op.Type != containerpb.Operation_AUTO_REPAIR_NODES {
			reason := fmt.Sprintf("GKE is running %s on it (%s)", op.Type, op.ID)
			if op.NodesTotal > 0 {
				reason += fmt.Sprintf(", %d of %d nodes done", op.NodesDone, op.NodesTotal)
			}
			return wait(drain.Wait{Object: who.object(), Reason: reason, Patient: true}), true
		}
	}
	return Decision{}, false
}

// touched reports whether the run has ever meant to do this to a pool of the member's name. Whether it was carried
// out is for observation to say.
func touched(in Input, who member, verb cluster.Verb) bool {
	return in.Lane.Last(func(c *history.Call) bool { return c.Target == cluster.Target{Verb: verb, Pool: who.name} }) != nil
}

// uncordon lifts our own cordons. A node that someone else had cordoned was never marked, so it stays as it is.
func uncordon(in Input, who member) (Decision, bool) {
	decision := wait(drain.Wait{Object: who.object(), Reason: "its nodes are being uncordoned"})
	for _, node := range in.State.NodesOf(who.name) {
		if node.CordonedBy == in.Run.ID {
			decision.Actions = append(decision.Actions, &cluster.Uncordon{Node: node.Name, UID: node.UID})
		}
	}
	return decision, decision.Actions != nil
}

func zonesOf(state *cluster.State, spec *containerpb.NodePool) []string {
	if zones := spec.GetLocations(); len(zones) > 0 {
		return zones
	}
	return state.Cluster.GetLocations()
}
