package steps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// capacity is the arithmetic of one drain in batches: how far its target may grow, and its source shrink.
type capacity struct {
	step
	source, target poolInRole
	// from is the source as it was when the drain began, and to the target as it should end.
	from, to plan.Layout
	spare    int
	// byZone is false if the source has a zone that the target lacks, so that the pools can only be compared in all.
	byZone bool
}

func (s step) capacity(source, target poolInRole) *capacity {
	c := &capacity{step: s, source: source, target: target, from: s.layoutOf(source), to: s.layoutOf(target), spare: *s.limited().SpareNodes, byZone: true}
	// The source's autoscaler may have grown it since the plan.
	began := c.sizes(source)
	for _, call := range s.Lane.Calls {
		if call.Target.Pool == source.name && call.Step == s.stage.ID && call.Direction == s.direction && call.State >= history.Running {
			began[call.Target.Group.Zone] += len(call.Instances) * map[cluster.Verb]int{cluster.VerbDeleteInstances: 1, cluster.VerbCreateInstances: -1}[call.Target.Verb]
		}
	}
	for zone, planned := range c.from.Sizes {
		if began[zone] > planned {
			inProportion := c.to.Sizes[zone] * began[zone] / max(planned, 1)
			c.from.Sizes[zone] = began[zone]
			if c.to.Sizes[zone] > 0 {
				c.to.Sizes[zone] = max(c.to.Sizes[zone], min(inProportion, c.autoscalerMaximum()))
			}
		}
		c.byZone = c.byZone && (c.from.Sizes[zone] == 0 || c.to.Sizes[zone] > 0)
	}
	return c
}

// limited is the pool's plan with any limit on spare nodes that a resume or a rollback has given.
func (s step) limited() *plan.Pool {
	pool := *s.pool
	if pool.InBatches() {
		pool.SpareNodes = cmp.Or(s.Run.Settings.SpareNodes, pool.SpareNodes)
	}
	return &pool
}

// autoscalerMaximum is zero for a target that may not pass its planned size.
func (c *capacity) autoscalerMaximum() int {
	if c.pool.SizeOf(c.target.role, c.direction).Fixed {
		return 0
	}
	return plan.AutoscalerMaximum(c.State, c.target.live.Spec)
}

// sizes counts the VMs that a pool has or has asked for, by zone.
func (c *capacity) sizes(p poolInRole) map[string]int {
	sizes := map[string]int{}
	if p.live != nil {
		maps.Copy(sizes, c.State.PoolSizes(p.name))
	}
	return sizes
}

func (c *capacity) total(p poolInRole) int { return cluster.SumSizes(c.sizes(p)) }

// held adds the VMs that are being deleted, since they keep their quota and addresses until they are gone.
func (c *capacity) held(p poolInRole) map[string]int {
	held := c.sizes(p)
	if p.live != nil {
		for _, group := range p.live.Groups {
			held[group.Zone] += len(group.Deleting)
		}
	}
	return held
}

// allows reports whether the target may have these VMs more, in nodes and in each resource's own unit.
func (c *capacity) allows(more map[string]int) bool {
	source, target := c.held(c.source), c.held(c.target)
	for zone, nodes := range more {
		target[zone] += nodes
	}
	size := max(c.from.Nodes(), c.to.Nodes(), c.pool.NodeLimit()-*c.pool.SpareNodes)
	if cluster.SumSizes(source)+cluster.SumSizes(target) > size+c.spare {
		return false
	}
	for zone := range more {
		for resource := range c.to.PerNode[zone] {
			planned := c.pool.Footprint.Original[resource] + c.pool.Peak(plan.Forward, resource)
			if c.from.Takes(source, resource)+c.to.Takes(target, resource) > max(planned, plan.BatchPeak(c.from, c.to, c.spare, resource)) {
				return false
			}
		}
	}
	return true
}

// isComplete reports whether the target has asked for all its VMs.
func (c *capacity) isComplete() bool {
	sizes := c.sizes(c.target)
	return !slices.ContainsFunc(c.to.Zones(), func(zone string) bool { return sizes[zone] < c.to.Sizes[zone] })
}

// surplus is how many open nodes the source can lose from a zone while the target has these. The two pools then still
// offer the room that one of them does at its full size, so that an HPA's pods have as much as before.
func (c *capacity) surplus(batch *drain.Batch, target map[string]int, zone string) int {
	open, from, has, to := len(batch.Open), c.from.Nodes(), cluster.SumSizes(target), c.to.Nodes()
	if c.byZone {
		open, from, has, to = 0, c.from.Sizes[zone], target[zone], c.to.Sizes[zone]
		for _, node := range batch.Open {
			if node.Zone() == zone {
				open++
			}
		}
	}
	if has >= to {
		return open
	}
	return open - (from - has*from/to)
}

func (c *capacity) mayEmpty(batch *drain.Batch, zone string) bool {
	ready := c.State.NodeCounts(c.target.name)
	for node := range c.joiningSinceStepBegan(c.target, c.source) {
		ready[node.Zone()]--
	}
	return c.surplus(batch, ready, zone) > 0
}

func (c *capacity) mayEmptyAny(batch *drain.Batch) bool {
	return slices.ContainsFunc(c.from.Zones(), func(zone string) bool { return c.mayEmpty(batch, zone) })
}

// growth is the next request for VMs, or nil. They go to the zones where pods lack room, then to those of the nodes that
// are emptied next, and then wherever the target is short.
func (c *capacity) growth(batch *drain.Batch) cluster.CloudAction {
	// With no spare node, the last VM of a temporary pool would only take the room of the next pool's first.
	staysShort := c.spare == 0 && c.target.role == plan.Temporary && len(batch.Open)+len(batch.Leaving) == 0
	sizes, more := c.sizes(c.target), map[string]int{}
	var first string
	add := func(zone string, most int) bool {
		if more[zone]++; sizes[zone] >= most || !c.allows(more) || staysShort && cluster.SumSizes(sizes)+1 >= c.to.Nodes() {
			more[zone]--
			return false
		}
		if sizes[zone]++; first == "" {
			first = zone
		}
		return true
	}
	addToEmptiest := func() bool {
		zones := c.to.Zones()
		slices.SortStableFunc(zones, func(a, b string) int { return sizes[a] - sizes[b] })
		return slices.ContainsFunc(zones, func(zone string) bool { return add(zone, c.to.Sizes[zone]) })
	}
	if !slices.ContainsFunc(c.to.Zones(), func(zone string) bool { return c.allows(map[string]int{zone: 1}) }) {
		return nil
	}
	if c.awaitNewNodes() == nil {
		for _, zone := range batch.ZonesLackingRoom() {
			if add(zone, max(c.to.Sizes[zone], c.autoscalerMaximum())) {
				break
			}
		}
	}
	if c.byZone && !c.isComplete() {
		needed := map[string]int{}
		for _, zone := range batch.NextZones() {
			needed[zone]++
			for added := true; added && c.surplus(batch, sizes, zone) < needed[zone]; {
				added = add(zone, c.to.Sizes[zone])
			}
		}
	}
	for added := true; added; {
		added = addToEmptiest()
	}
	if first == "" {
		return nil
	}
	group := *c.target.live.GroupIn(first)
	return changeOf(c.target, cluster.VerbCreateInstances, group, c.newVMNames(group, more[first]), sizes[first])
}

// awaitNewNodes waits for the target's VMs to become nodes that are ready for pods.
func (c *capacity) awaitNewNodes() []waiting.Wait {
	waits, joined := oneWaitPerObject(c.joiningSinceStepBegan(c.target, c.source)), map[string]int{}
	for _, node := range c.remainingNodes(c.target) {
		joined[node.Zone()]++
	}
	sizes := c.sizes(c.target)
	for _, zone := range slices.Sorted(maps.Keys(sizes)) {
		if joined[zone] < sizes[zone] {
			waits = append(waits, nodesJoined(c.target, joined[zone], sizes[zone], zone))
		}
	}
	if waits == nil {
		return nil
	}
	return append(waiting.ForShortages(c.target.live), waits...)
}

func (c *capacity) awaitDeletions() []waiting.Wait {
	for _, p := range []poolInRole{c.source, c.target} {
		if deleting := cluster.SumSizes(c.held(p)) - c.total(p); deleting > 0 {
			return []waiting.Wait{waiting.New(waiting.ForNodes, waiting.Untimed, p.object(), fmt.Sprintf("Compute is deleting %d of its VMs", deleting))}
		}
	}
	return nil
}
