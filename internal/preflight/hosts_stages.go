package preflight

import (
	"maps"
	"math/rand/v2"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// interleavings is how many orders of events are tried when pools move side by side. VMs of different sizes leave unused room
// that depends on the order in which they come.
const interleavings = 64

// rollbackTemporary says whether a rollback finds its temporary pools or has to make them.
type rollbackTemporary bool

const (
	reusingTemporary rollbackTemporary = false
	withNewTemporary rollbackTemporary = true
)

// simulateHosts simulates a plan on the hosts. Each group ends with as many as the worst order of events needed.
func simulateHosts(state *cluster.State, p *plan.Plan, temporary rollbackTemporary) *hostSimulation {
	s := simulateOnce(state, p, temporary, 0)
	if p.MaxConcurrent == 1 || len(p.Pools) < 2 || len(s.groups) == 0 {
		return s
	}
	for seed := range uint64(interleavings) {
		for i, other := range simulateOnce(state, p, temporary, seed+1).groups {
			if group := s.groups[i]; len(other.hosts) > len(group.hosts) {
				group.hosts, group.grownFor = other.hosts, other.grownFor
			}
		}
	}
	return s
}

// simulateOnce simulates a plan and then its rollback.
func simulateOnce(state *cluster.State, p *plan.Plan, temporary rollbackTemporary, seed uint64) *hostSimulation {
	s := newHostSimulation(state, p)
	var forward, back []*hostChanges
	for _, pool := range p.Pools {
		onHosts := machine.OnHosts(pool.Original.NodePool) || machine.OnHosts(pool.Target.NodePool)
		if changesVMs := makesNodes(pool) || plan.Changed(pool.Changes, plan.FieldNodeCount, "locations"); !onHosts || !changesVMs {
			continue
		}
		shapes := map[plan.Role]poolShape{
			plan.Original:  {pool.Original.NodePool, pool.OriginalSize.PerZone},
			plan.Temporary: {pool.Target.NodePool, pool.TemporarySize.PerZone},
			plan.Final:     {pool.Target.NodePool, pool.Size.PerZone},
		}
		placed := map[plan.Role][]placedVM{}
		forward = append(forward, s.changesOf(pool, plan.Forward, maps.Clone(shapes), placed))
		if temporary == withNewTemporary {
			shapes[plan.Temporary] = poolShape{pool.Original.NodePool, pool.SizeOf(plan.Temporary, plan.Back).PerZone}
		}
		back = append(back, s.changesOf(pool, plan.Back, shapes, placed))
	}
	interleave(forward, p.MaxConcurrent, seed)
	for _, group := range s.groups {
		for _, host := range group.hosts {
			if host.used.vms > 0 {
				group.occupied = append(group.occupied, simulatedHost{host.used, slices.Clone(host.vms)})
			}
		}
	}
	interleave(back, p.MaxConcurrent, seed)
	return s
}

// poolShape is a pool's shape and size.
type poolShape struct {
	spec    *containerpb.NodePool
	perZone int
}

// interleave makes the changes of as many pools at once as the limit allows, in an order drawn from the seed. With an
// even seed, no pool goes past its peak until all are at theirs.
func interleave(queued []*hostChanges, limit int, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	var running []*hostChanges
	for len(queued)+len(running) > 0 {
		for len(queued) > 0 && (limit == 0 || len(running) < limit) {
			running, queued = append(running, queued[0]), queued[1:]
		}
		candidates := slices.DeleteFunc(slices.Clone(running), func(c *hostChanges) bool { return c.toPeak <= 0 })
		if len(candidates) == 0 || seed%2 == 1 {
			candidates = running
		}
		next := candidates[random.IntN(len(candidates))]
		next.left[0]()
		next.left, next.toPeak = next.left[1:], next.toPeak-1
		running = slices.DeleteFunc(running, func(c *hostChanges) bool { return len(c.left) == 0 })
	}
}

// hostChanges are the additions and removals of VMs that a pool has yet to make. toPeak is how many of them it makes
// before it holds the most.
type hostChanges struct {
	left   []func()
	toPeak int
}

// changesOf turns a pool's stages into changes to the hosts. They keep the VMs that they add in placed.
func (s *hostSimulation) changesOf(pool *plan.Pool, d plan.Direction, shapes map[plan.Role]poolShape, placed map[plan.Role][]placedVM) *hostChanges {
	from, to := d.Ends()
	changes, grows := &hostChanges{}, s.grows(shapes[from], shapes[to])
	add := func(role plan.Role, shapes ...poolShape) {
		changes.left = append(changes.left, func() {
			for _, shape := range shapes {
				placed[role] = append(placed[role], s.add(pool.Name, shape.spec, shape.perZone)...)
			}
			if role == to && !pool.Strategy.UpdatesInPlace() {
				// A pool is created with its initialNodeCount, and only then resized.
				removeVMs(s.add(pool.Name, shapes[0].spec, int(shapes[0].spec.GetInitialNodeCount())-shapes[0].perZone))
			}
		})
		if changes.toPeak == 0 || grows {
			changes.toPeak = len(changes.left)
		}
	}
	remove := func(role plan.Role) {
		changes.left = append(changes.left, func() {
			if role == plan.Original {
				s.removePresentNodes(pool)
			}
			removeVMs(placed[role])
			delete(placed, role)
		})
	}
	for _, stage := range plan.Stages(pool, d) {
		switch stage.Kind {
		case plan.Provide:
			add(stage.To, shapes[stage.To])
		case plan.Delete:
			remove(stage.From)
		case plan.Update:
			// A pool grows before its nodes are replaced, and GKE adds surge nodes meanwhile.
			growth := poolShape{shapes[stage.From].spec, 0}
			if pool.Disruption(plan.Forward).Replaces {
				growth.perZone = shapes[stage.To].perZone - shapes[stage.From].perZone
			}
			add(plan.Temporary, growth, poolShape{shapes[stage.To].spec, pool.SurgeNodes()})
			remove(stage.From)
			add(stage.To, shapes[stage.To])
			remove(plan.Temporary)
		default:
		}
	}
	return changes
}

// load is what a pool takes in one zone.
func (s *hostSimulation) load(t poolShape) hostLoad {
	vm, _ := vmLoad(s.state, t.spec, s.state.Zones(t.spec)[0])
	return hostLoad{}.plus(vm, t.perZone)
}

// grows reports whether the pool that is made takes more of its hosts than the one that is left gives back to them.
func (s *hostSimulation) grows(from, to poolShape) bool {
	zone := s.state.Zones(to.spec)[0]
	return !slices.Equal(s.selected(from.spec, zone), s.selected(to.spec, zone)) || !s.load(to).within(s.load(from))
}
