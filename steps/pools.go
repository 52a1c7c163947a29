package steps

import (
	"fmt"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// poolInRole is the pool that has one of a migration's roles.
type poolInRole struct {
	role plan.Role
	name string
	// live is nil unless the pool exists, and is the one that has the role.
	live *cluster.Pool
	// made is the call that made it, and nil for the untouched original.
	made *history.Call
	// foreign is set when the name belongs to a pool that the run does not know.
	foreign bool
}

func (p poolInRole) object() string { return "pool " + p.name }

// takesPods is false for a pool that is not there, and for a temporary pool that only proves the spec.
func (p poolInRole) takesPods() bool {
	return p.live != nil && !slices.ContainsFunc(p.live.Spec.GetConfig().GetTaints(), func(taint *containerpb.NodeTaint) bool {
		return taint.GetKey() == cluster.StaysEmptyTaint
	})
}

func (s step) find(role plan.Role) poolInRole {
	p := poolInRole{role: role, name: s.pool.NameOf(role)}
	live := s.State.Pools[p.name]
	if live == nil {
		return p
	}
	found, made := s.Lane.RoleOf(live)
	if p.foreign = found == ""; found == role {
		p.live, p.made = live, made
	}
	return p
}

// madeThisWay reports whether the run made the pool while heading in its present direction.
func (s step) madeThisWay(p poolInRole) bool { return p.made != nil && p.made.Direction == s.direction }

// awaitOperation waits while GKE works on a pool for someone else, since it would refuse us and the pool is changing.
func (s step) awaitOperation(p poolInRole) (Decision, bool) {
	var first cluster.Operation
	for _, op := range s.State.Operations {
		if !op.Done && op.Pool == p.name && op.Type != containerpb.Operation_AUTO_REPAIR_NODES && (first.ID == "" || op.ID < first.ID) {
			first = op
		}
	}
	if first.ID == "" {
		return Decision{}, false
	}
	running := waiting.New(waiting.ForCloud, waiting.Timed, p.object(), fmt.Sprintf("GKE is running %s on it (%s)%s", first.Type, first.ID, first.Progress()))
	running.Code = fmt.Sprint(first.ID, first.NodesDone)
	return wait(running), true
}

// uncordon lifts our own cordons. A node that someone else had cordoned was never marked, so it stays as it is.
func (s step) uncordon(p poolInRole) (Decision, bool) {
	decision := wait(waiting.New(waiting.ForNodes, waiting.Untimed, p.object(), "its nodes are being uncordoned"))
	for _, node := range s.remainingNodes(p) {
		if node.CordonedBy == s.Run.ID {
			decision.Actions = append(decision.Actions, &cluster.Uncordon{Node: node.Name, UID: node.UID})
		}
	}
	return decision, decision.Actions != nil
}

func resizeOf(pool *cluster.Pool, perZone int) *cluster.ResizePool {
	return &cluster.ResizePool{Name: pool.Spec.GetName(), Identity: pool.Identity(), PerZone: perZone}
}

func deletionOf(pool *cluster.Pool, emptied *drain.Report) *cluster.DeletePool {
	return &cluster.DeletePool{Name: pool.Spec.GetName(), Identity: pool.Identity(), Vacated: emptied.Vacated()}
}
