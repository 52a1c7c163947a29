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
	case p.role == plan.Temporary && s.rollingBack() && s.find(s.stage.From).live == nil:
		return skipped
	case s.State.Pools[p.name] == nil:
		return s.create(p)
	case p.live == nil:
		return s.haltForeign(p)
	}
	if decision, waits := s.awaitOperation(p); waits {
		return decision
	}
	if s.isOutOfStock(p) && !s.rollingBack() {
		return s.deleteOutOfStock(p)
	}
	if s.isHalfMade(p) {
		return s.deleteHalfMade(p)
	}
	if update := s.removalOfGPUTaint(p); update != nil {
		return act(update)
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
	if s.inBatches() {
		if decision, acts := s.provideFirstBatch(p); acts {
			return decision
		}
	}
	// A pool that carried pods earlier in the run is as ready as it is going to be.
	if !s.madeThisWay(p) {
		return done
	}
	if waits := s.awaitNodes(p); waits != nil && !s.inBatches() {
		return wait(waits...)
	}
	if decision, halts := s.haltOnMismatch(p, withoutAutoscaling(unmet(p, s.plannedSpec(p)))); halts {
		return decision
	}
	if decision, comesFirst := s.checkGroupAccess(); comesFirst {
		return decision
	}
	return done
}

func (s step) create(p poolInRole) Decision {
	source := s.find(s.stage.From)
	// An upgrade that is under way decides the new pool's version.
	if decision, waits := s.awaitOperation(source); waits && source.live != nil {
		return decision
	}
	if decision, halts := s.haltOnDrift(source); halts && source.role != plan.Temporary {
		return decision
	}
	spec := s.plannedSpec(p)
	spec.Version = s.creationVersion()
	zones, cost := s.State.Zones(spec), "They cost money from now on."
	nodes := display.Count(s.neededSize(p.role)*len(zones), "node")
	if s.inBatches() {
		cost = "It gets them a few at a time, as those of pool " + source.name + " are deleted."
	} else if s.neededSize(p.role) == 0 && spec.GetInitialNodeCount() == 0 {
		cost = "An empty pool is free, and shows that GKE accepts these settings."
	}
	return s.askFirst(waiting.Question{
		Kind: waiting.AskCreate, Subject: string(p.role), Text: fmt.Sprintf("Create %s pool %s?", p.role, p.name),
		Detail: []string{
			fmt.Sprintf("%s of %s, in %s.", nodes, spec.GetConfig().GetMachineType(), strings.Join(zones, ", ")),
			cost + " This step moves no pod.",
		},
	}, act(&cluster.CreatePool{Spec: spec}))
}

// removalOfGPUTaint is for a rollback to a pool that had no such taint, which GKE adds to a new one. It is tried once.
func (s step) removalOfGPUTaint(p poolInRole) *cluster.UpdatePool {
	tried := s.Lane.Last(func(c *history.Call) bool {
		return c == p.made || c.Is(cluster.VerbUpdatePool, p.name) && c.State >= history.Running
	})
	if !s.rollingBack() || !s.madeThisWay(p) || tried != p.made || !plan.LacksGPUTaint(s.pool.Original.NodePool) || plan.LacksGPUTaint(p.live.Spec) {
		return nil
	}
	taints := &containerpb.NodeTaints{Taints: s.plannedSpec(p).GetConfig().GetTaints()}
	return &cluster.UpdatePool{Name: p.name, Request: &containerpb.UpdateNodePoolRequest{Taints: taints}, Fields: []string{"config.taints"}}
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

// emptyNewNodes moves the pods that have found these nodes too early. With nowhere else to go, they are Pending again.
func (s step) emptyNewNodes(nodes cluster.NodeSet) (decision Decision, empty bool) {
	request := drain.Request{Nodes: nodes, RollingBack: true, AllowPending: true}
	if source := s.find(s.stage.From); source.takesPods() {
		request.Target.Pool, request.AllowPending = source.name, false
	}
	decision = s.evacuate(request)
	return decision, decision.Drain.Empty && decision.Actions == nil
}

// deleteHalfMade frees the pool's name for another attempt.
func (s step) deleteHalfMade(p poolInRole) Decision {
	decision, empty := s.emptyNewNodes(cluster.NodeSet{Pool: p.name})
	if !empty {
		return decision
	}
	decision.Actions = []cluster.Action{deletionOf(p.live, decision.Drain)}
	return s.askFirst(waiting.Question{
		Kind: waiting.AskDelete, Subject: "half-made " + p.name, Text: fmt.Sprintf("Delete the half-made pool %s and try again?", p.name),
		Detail: []string{"An earlier attempt failed and left it behind. Its pods have been moved."},
	}, decision)
}

// resizeNewPool takes a pool from its initialNodeCount to the size that it needs.
func (s step) resizeNewPool(p poolInRole) (Decision, bool) {
	last, size := s.lastSizing(p), s.neededSize(p.role)
	if !s.madeThisWay(p) || last == nil || s.inBatches() {
		return Decision{}, false
	}
	action := s.restOfGrowth(p, last)
	switch {
	case last == p.made && size > last.Size:
		action = s.growth(p, size, "")
	case last == p.made && size < last.Size && p.role != plan.Temporary:
		return s.shrink(p, size, "")
	case last.Is(cluster.VerbDeleteInstances, p.name):
		return s.shrink(p, size, last.Target.Group.Zone)
	}
	if decision, comesFirst := s.announceIfResize(p, action); comesFirst {
		return decision, true
	}
	return act(action), action != nil
}

// awaitNodes waits until the pool has the nodes that were asked for, and they are ready for pods.
func (s step) awaitNodes(p poolInRole) []waiting.Wait {
	wanted := s.neededSize(p.role)
	if last := s.lastSizing(p); last != nil && last != p.made {
		wanted = min(wanted, last.Size)
	}
	return append(oneWaitPerObject(s.Drainer.Joining(p.name, s.pool.NameOf(s.stage.From))), s.awaitNodeCount(p, wanted)...)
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
