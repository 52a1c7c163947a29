package steps

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// provide ends with a pool that is ready to take pods, whether that means creating it, deleting a failed attempt first,
// or reopening one that the run had cordoned.
func (s step) provide() Decision {
	p := s.find(s.stage.To)
	switch {
	case !s.isNeeded(p):
		return skipped
	case s.State.Pools[p.name] == nil:
		return s.create(p)
	case p.live == nil:
		return haltForeign(p)
	}
	if decision, waits := s.awaitOperation(p); waits {
		return decision
	}
	if s.isHalfMade(p) {
		return s.deleteHalfMade(p)
	}
	if decision, acts := s.resizeNewPool(p); acts {
		return decision
	}
	spec := s.pool.Goal(s.direction)
	if p.made != nil {
		spec = s.pool.Goal(p.made.Direction)
	}
	if s.switchedAutoscalerOff(p) && spec.GetAutoscaling().GetEnabled() {
		return act(&cluster.SetAutoscaling{Name: p.name, Autoscaling: s.heldAutoscaling(p.role, spec, s.State.FullestZone(p.name))})
	}
	if decision, acts := s.uncordon(p); acts {
		return decision
	}
	// A pool that carried pods earlier in the run is as ready as it is going to be.
	if !s.madeThisWay(p) {
		return done
	}
	if waits := s.awaitNodes(p); waits != nil {
		return wait(waits...)
	}
	if decision, halts := s.haltOnMismatch(p, withoutAutoscaling(plan.Unmet(p.name, s.creationSpec(p), p.live.Spec))); halts {
		return decision
	}
	return done
}

func (s step) isNeeded(p poolInRole) bool {
	switch source := s.find(s.stage.From); {
	case p.role != plan.Temporary:
		return true
	case !s.rollingBack():
		return s.pool.HasTemporary()
	case source.live == nil, s.pool.SizeOf(p.role, s.direction).PerZone == 0:
		return false
	default:
		// A pool can be without pods for a moment, after a preemption, so only one that was planned empty goes by its pods.
		return p.live != nil || s.pool.HasTemporary() || len(s.State.WorkloadsOn(source.name)) > 0
	}
}

func (s step) create(p poolInRole) Decision {
	if source := s.find(s.stage.From); source.role != plan.Temporary {
		if decision, halts := s.haltOnDrift(source); halts {
			return decision
		}
	}
	spec := s.creationSpec(p)
	zones := s.State.Zones(spec)
	nodes := display.Count(s.neededSize(p.role)*len(zones), "node")
	return s.askFirst(waiting.Question{
		Kind: waiting.AskCreate, Subject: string(p.role), Text: fmt.Sprintf("Create %s pool %s?", p.role, p.name),
		Detail: []string{
			fmt.Sprintf("%s of %s, in %s.", nodes, spec.GetConfig().GetMachineType(), strings.Join(zones, ", ")),
			"They cost money from now on. This step moves no pod.",
		},
	}, act(&cluster.CreatePool{Spec: spec}))
}

// isHalfMade reports whether the pool is what a failed create, first resize or delete left. Its instance groups keep
// trying after a stockout, so a pool that has recovered by itself is kept.
func (s step) isHalfMade(p poolInRole) bool {
	last := s.Lane.Last(func(c *history.Call) bool {
		firstResize := c.Is(cluster.VerbResizePool, p.name) && c.Step == s.stage.ID && c.Direction == s.direction
		return c.State >= history.Succeeded && (firstResize || c.Is(cluster.VerbCreatePool, p.name) || c.Is(cluster.VerbDeletePool, p.name))
	})
	if last == nil || last.State != history.Failed {
		return false
	}
	hasItsNodes := len(s.State.NodesOf(p.name)) >= last.Size*len(s.State.Zones(p.live.Spec))
	return p.live.Spec.GetStatus() != containerpb.NodePool_RUNNING || !hasItsNodes
}

// emptyNewPool moves the pods that have found the new pool too early. With no other pool, they go back to Pending.
func (s step) emptyNewPool(p poolInRole) (decision Decision, empty bool) {
	request := drain.Request{Nodes: cluster.NodeSet{Pool: p.name}, RollingBack: true, AllowPending: true}
	if source := s.find(s.stage.From); source.live != nil {
		request.Target.Pool, request.AllowPending = source.name, false
	}
	decision = s.evacuate(request)
	return decision, decision.Drain.Empty && decision.Actions == nil
}

// deleteHalfMade frees the pool's name for another attempt.
func (s step) deleteHalfMade(p poolInRole) Decision {
	decision, empty := s.emptyNewPool(p)
	if !empty {
		return decision
	}
	decision.Actions = []cluster.Action{deletionOf(p.live, decision.Drain)}
	return s.askFirst(waiting.Question{
		Kind: waiting.AskDelete, Subject: "half-made " + p.name, Text: fmt.Sprintf("Delete the half-made pool %s and try again?", p.name),
		Detail: []string{"An earlier attempt failed and left it behind. Its pods have been moved."},
	}, decision)
}

// lastSizing is the call that last set the size of a pool that the run made.
func (s step) lastSizing(p poolInRole) *history.Call {
	return s.Lane.Last(func(c *history.Call) bool {
		return c == p.made || c.State == history.Succeeded && c.Is(cluster.VerbResizePool, p.name)
	})
}

// resizeNewPool takes a pool from its initialNodeCount to the size that it needs.
func (s step) resizeNewPool(p poolInRole) (Decision, bool) {
	if !s.madeThisWay(p) || p.role == plan.Temporary || s.lastSizing(p) != p.made {
		return Decision{}, false
	}
	size, fullest := s.neededSize(p.role), s.State.FullestZone(p.name)
	switch {
	case size > p.made.Size && smallestZone(s.State, p.live) < size:
		// The autoscaler may have passed the size in some zone, which a resize must not undo.
		return act(resizeOf(p.live, max(size, fullest))), true
	case size >= p.made.Size, fullest <= size:
		return Decision{}, false
	}
	// GKE picks the nodes that a shrink removes, so none may have a pod on it.
	decision, empty := s.emptyNewPool(p)
	if empty {
		shrink := resizeOf(p.live, size)
		shrink.Vacated = decision.Drain.Vacated()
		decision.Actions = []cluster.Action{shrink}
	}
	return decision, true
}

// awaitNodes goes by the nodes and not by GKE's word: a best-effort create succeeds with only some of them.
func (s step) awaitNodes(p poolInRole) []waiting.Wait {
	waits := oneWaitPerObject(s.Drainer.Joining(p.name, s.pool.NameOf(s.stage.From)))
	joined := s.State.NodeCounts(p.name)
	for _, zone := range s.State.Zones(p.live.Spec) {
		wanted := min(s.lastSizing(p).Size, s.neededSize(p.role))
		if target, known := p.live.Sizes[zone]; known && p.live.Spec.GetAutoscaling().GetTotalMaxNodeCount() > 0 {
			// With limits for the pool as a whole, the autoscaler may move nodes between zones.
			wanted = min(wanted, target)
		}
		if joined[zone] < wanted {
			reason := fmt.Sprintf("%d of %s have joined in %s", joined[zone], display.Count(wanted, "node"), zone)
			waits = append(waits, waiting.New(waiting.ForNodes, waiting.Untimed, p.object(), reason))
		}
	}
	return waits
}

func oneWaitPerObject(joining map[*cluster.Node]waiting.Wait) []waiting.Wait {
	var waits []waiting.Wait
	seen := map[string]bool{}
	for _, node := range slices.SortedFunc(maps.Keys(joining), func(a, b *cluster.Node) int { return strings.Compare(a.Name, b.Name) }) {
		if wait := joining[node]; !seen[wait.Object] {
			seen[wait.Object], waits = true, append(waits, wait)
		}
	}
	return waits
}
