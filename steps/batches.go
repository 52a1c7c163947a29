package steps

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// In batches, a drain repeats from what it observes: it grows the target as far as the limit allows, empties as many of
// the source's nodes as the target can stand in for, and releases each as soon as it is empty.

// inBatches is false for a rollback to a pool that still has all the nodes which the pods came from.
func (s step) inBatches() bool {
	if !s.pool.InBatches() {
		return false
	}
	target := s.find(s.stage.To)
	return !s.rollingBack() || target.live == nil || s.madeThisWay(target) || len(s.releasedVMs(target)) > 0
}

// releasedVMs are those that Compute has accepted to delete from the pool, since it was made.
func (s step) releasedVMs(p poolInRole) map[string]bool {
	names := map[string]bool{}
	for _, call := range slices.Backward(s.Lane.Calls) {
		if call == p.made {
			break
		}
		if call.Is(cluster.VerbDeleteInstances, p.name) && call.State >= history.Running {
			for _, name := range call.Instances {
				names[name] = true
			}
		}
	}
	return names
}

// hasReleasedSince reports whether the pool has had a VM deleted in this step, after a call that may be nil.
func (s step) hasReleasedSince(p poolInRole, call *history.Call) bool {
	last := s.Lane.Last(func(c *history.Call) bool {
		return c == call || c.Is(cluster.VerbDeleteInstances, p.name) && c.Step == s.stage.ID && c.Direction == s.direction
	})
	return last != nil && last != call
}

// remainingNodes leaves out those whose VMs are being deleted. A node outlasts its VM by a while.
func (s step) remainingNodes(p poolInRole) []*cluster.Node {
	if p.live == nil {
		return nil
	}
	released := s.releasedVMs(p)
	if len(released) == 0 {
		return s.State.NodesOf(p.name)
	}
	return slices.DeleteFunc(slices.Clone(s.State.NodesOf(p.name)), func(node *cluster.Node) bool {
		return released[node.VM()] && !slices.ContainsFunc(p.live.Groups, func(group cluster.InstanceGroup) bool { return group.Has(node.VM()) })
	})
}

// checkBatchAccess stops a run that could not add or release VMs, before it moves a pod. Whoever resumes a run may have
// other permissions.
func (s step) checkBatchAccess(source, target poolInRole) (Decision, bool) {
	why := s.whyNoGroups(target)
	if source.live != nil {
		why = cmp.Or(why, s.whyNoGroups(source))
	}
	switch proof := s.lastGroupChange(); {
	case why != "" && s.groupsAreAway():
		return wait(groupsAway), true
	case why != "":
		return wait(halt(s.Lane.Object(), "batches add and delete single VMs, which takes its instance groups. "+why).
			WithFixOrRollback("Get compute.instanceGroupManagers.get and .update, and resume.")), true
	case proof == nil || proof.SettledIn != len(s.Run.Invocations):
		return act(cluster.ProbeOf(target.live, target.live.Groups[0])), true
	}
	return Decision{}, false
}

// provideFirstBatch gives the target the nodes that the limit has room for.
func (s step) provideFirstBatch(target poolInRole) (Decision, bool) {
	source := s.find(s.stage.From)
	if decision, comesFirst := s.checkBatchAccess(source, target); comesFirst {
		return decision, true
	}
	request := drain.Request{Lane: s.Lane.Name, Nodes: cluster.NodeSet{Pool: source.name}, Target: drain.Target{Pool: target.name, Untried: true}, RollingBack: s.rollingBack()}
	c := s.capacity(source, target)
	if growth := c.growth(s.Drainer.Batch(request, s.remainingNodes(source))); growth != nil {
		return act(growth), true
	}
	waits := c.awaitNewNodes()
	return wait(waits...), waits != nil && (s.madeThisWay(target) || source.live == nil)
}

// moveInBatches reports the drain as over once the source has no VM left and the target has its size.
func (s step) moveInBatches(request drain.Request, source, target poolInRole) Decision {
	if decision, comesFirst := s.checkBatchAccess(source, target); comesFirst {
		return decision
	}
	c := s.capacity(source, target)
	joining, deleting := c.awaitNewNodes(), c.awaitDeletions()
	request.Lane, request.InBatches, request.Target = s.Lane.Name, true, s.targetOf(source, target)
	request.Target.Untried = request.Target.Untried && len(s.State.NodesOf(target.name)) > 0
	batch := s.Drainer.Batch(request, s.remainingNodes(source))
	growth := c.growth(batch)
	nodesAreComing := growth != nil || joining != nil || deleting != nil

	var choice Decision
	if len(batch.Open) > 0 && !request.Hold && !s.Hold {
		choice = c.chooseNodes(batch, nodesAreComing)
	}
	request.Nodes, request.Target.MayGrow = batch.Nodes(), nodesAreComing
	if len(s.State.NodesOf(target.name)) == 0 && !nodesAreComing {
		// The first room is made within the pool.
		request.Target = drain.Target{Pool: source.name}
	}
	// No pod may land on a node ahead of its DaemonSet pods.
	request.Hold = request.Hold || s.awaitJoining(source, target) != nil
	decision := s.evacuate(request)
	report := decision.Drain
	decision.Wake, decision.Waits = cluster.Earlier(choice.Wake, decision.Wake), slices.Concat(decision.Waits, choice.Waits, joining, deleting)
	report.Moved = report.Moved && len(batch.Open) == 0
	decision.Evicts = !report.Moved
	if growth != nil {
		decision.Actions, decision.Question = append(decision.Actions, growth), nil
	} else {
		s.release(&decision, source, len(batch.Open)+len(batch.Leaving) == 0)
	}
	isOver := len(batch.Open)+len(batch.Leaving) == 0 && growth == nil && deleting == nil && (joining == nil || target.role == plan.Temporary)
	report.Empty = report.Empty && isOver && decision.Question == nil && c.total(source) == 0
	return decision
}

// chooseNodes adds nodes to the batch. If nothing else would bring the drain on, it packs one into the room that is left.
func (c *capacity) chooseNodes(batch *drain.Batch, nodesAreComing bool) Decision {
	if c.isComplete() && c.awaitNewNodes() == nil {
		batch.ChooseAll()
		return Decision{}
	}
	stuck, open := !nodesAreComing && !batch.IsMoving(), len(batch.Open)
	if !stuck && !c.mayEmptyAny(batch) {
		return Decision{}
	}
	if due, at := batch.Due(); !due {
		return Decision{Wake: at}
	}
	if batch.Choose(func(zone string) bool { return c.mayEmpty(batch, zone) }); stuck && len(batch.Open) == open {
		if noRoom := batch.Pack(); noRoom != nil {
			return wait(*noRoom)
		}
	}
	return Decision{}
}

// release adds the deletion of the VMs that are ready for it, in one zone, or what stands in its way.
func (s step) release(decision *Decision, source poolInRole, noNodeIsLeft bool) {
	if withdrawal := s.withdrawal(source); withdrawal != nil {
		decision.Actions, decision.Question = append(decision.Actions, withdrawal), nil
		return
	}
	nodes, waits := decision.Drain.Releasable()
	decision.Waits = append(decision.Waits, waits...)
	var soakBegan time.Time
	if !s.hasReleasedSince(source, s.find(s.stage.To).made) {
		soakBegan = decision.Drain.FirstReleasableAt()
	}
	for _, group := range source.live.Groups {
		inZone := slices.DeleteFunc(slices.Clone(nodes), func(node *cluster.Node) bool { return node.Zone() != group.Zone })
		names := display.Each(inZone, (*cluster.Node).VM)
		if noNodeIsLeft {
			names = s.State.VMsWithoutNode(source.name, group)
		}
		if len(names) == 0 {
			continue
		}
		switch hold, holds := s.holdDeletion(source, soakBegan); {
		case holds && (s.rollingBack() || source.role != s.stage.To):
			decision.Waits, decision.Wake = append(decision.Waits, hold.Waits...), cluster.Earlier(decision.Wake, hold.Wake)
		case !s.Confirmed(waiting.AskDelete, string(source.role)):
			decision.Question = s.deleteQuestion(source)
		default:
			deletion := changeOf(source, cluster.VerbDeleteInstances, group, slices.Sorted(slices.Values(names)), max(group.Size-len(names), 0))
			deletion.Vacated = decision.Drain.VacatedOf(inZone)
			decision.Actions, decision.Question = append(decision.Actions, deletion), nil
		}
		return
	}
	if left := s.State.TotalSize(source.name); noNodeIsLeft && left > 0 {
		decision.Waits = append(decision.Waits, waiting.New(waiting.ForNodes, waiting.Untimed, source.object(), "it still has "+display.Count(left, "VM")+" with no node"))
	}
}

// layoutOf is the planned layout for the machines that the pool was made of.
func (s step) layoutOf(p poolInRole) plan.Layout {
	layout := s.pool.Footprint.FinalLayout
	switch {
	case p.role == plan.Original, p.role == plan.Temporary && s.rollingBack() && (p.made == nil || s.madeThisWay(p)):
		layout = s.pool.Footprint.OriginalLayout
	case p.made != nil:
		if i := slices.IndexFunc(s.pool.OutOfStock, func(f plan.Fallback) bool { return f.MachineType == p.made.MachineType }); i >= 0 {
			layout = s.pool.OutOfStock[i].Footprint.FinalLayout
		}
	}
	layout.Sizes = maps.Clone(layout.Sizes)
	return layout
}
