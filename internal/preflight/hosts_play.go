package preflight

import (
	"math/rand/v2"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// interleavings is how many orders of events are tried when pools move side by side. VMs of different sizes leave gaps
// that depend on the order in which they come.
const interleavings = 64

// wayBack is how a rollback comes by its temporary pools.
type wayBack bool

const (
	reusingTemporary wayBack = false
	withNewTemporary wayBack = true
)

// playOnHosts plays a plan on the hosts. Each group ends with as many as the worst order of events needed.
func playOnHosts(state *cluster.State, p *plan.Plan, way wayBack) *seating {
	s := playOnce(state, p, way, 0)
	if p.MaxConcurrent == 1 || len(p.Pools) < 2 || len(s.groups) == 0 {
		return s
	}
	for seed := range uint64(interleavings) {
		for i, other := range playOnce(state, p, way, seed+1).groups {
			if group := s.groups[i]; len(other.hosts) > len(group.hosts) {
				group.hosts, group.grownFor = other.hosts, other.grownFor
			}
		}
	}
	return s
}

// playOnce plays a plan and then its rollback.
func playOnce(state *cluster.State, p *plan.Plan, way wayBack, seed uint64) *seating {
	s := newSeating(state, p)
	var forth, back []hostMove
	for _, pool := range p.Pools {
		if !machine.OnHosts(pool.Original.NodePool) && !machine.OnHosts(pool.Target.NodePool) || !replacesNodes(pool) {
			continue
		}
		original, final := tenant{pool.Original.NodePool, pool.OriginalSize.PerZone}, tenant{pool.Target.NodePool, pool.Size.PerZone}
		temporary := tenant{final.spec, pool.TemporarySize.PerZone}
		var finalSeats []seat
		forth = append(forth, hostMove{pool, original, temporary, final, func() {
			s.vacateOriginal(pool)
		}, func() {
			finalSeats = s.add(pool.Name, final.spec, final.perZone)
		}})
		if way == withNewTemporary {
			temporary.spec = original.spec
			if !pool.TemporarySize.Fixed {
				temporary.perZone = max(original.perZone, 1)
			}
		}
		back = append(back, hostMove{pool, final, temporary, original, func() {
			vacate(finalSeats)
		}, func() {
			s.add(pool.Name, original.spec, original.perZone)
		}})
	}
	s.play(forth, p.MaxConcurrent, seed)
	for _, group := range s.groups {
		for _, host := range group.hosts {
			if host.used.vms > 0 {
				group.occupied = append(group.occupied, seatedHost{host.used, slices.Clone(host.vms)})
			}
		}
	}
	s.play(back, p.MaxConcurrent, seed)
	return s
}

// tenant is a pool's shape and size.
type tenant struct {
	spec    *containerpb.NodePool
	perZone int
}

// hostMove is a pool's migration in one direction.
type hostMove struct {
	pool          *plan.Pool
	from, via, to tenant
	leave, arrive func()
}

func replacesNodes(pool *plan.Pool) bool {
	rolls, _ := plan.ClassifyInPlace(pool.Changes)
	return pool.Strategy != plan.InPlace || len(rolls) > 0 || slices.ContainsFunc(pool.Changes, func(c plan.Change) bool { return resizes(c.Field) })
}

func resizes(field string) bool { return field == plan.FieldNodeCount || field == "locations" }

// play advances the moves that the limit lets run, in an order drawn from the seed. With an even seed, none goes past
// its peak until all are at theirs.
func (s *seating) play(moves []hostMove, limit int, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	var running []*hostStages
	for len(moves)+len(running) > 0 {
		for len(moves) > 0 && (limit == 0 || len(running) < limit) {
			running, moves = append(running, s.stages(moves[0])), moves[1:]
		}
		candidates := slices.DeleteFunc(slices.Clone(running), func(m *hostStages) bool { return m.toPeak <= 0 })
		if len(candidates) == 0 || seed%2 == 1 {
			candidates = running
		}
		next := candidates[random.IntN(len(candidates))]
		next.left[0]()
		next.left, next.toPeak = next.left[1:], next.toPeak-1
		running = slices.DeleteFunc(running, func(m *hostStages) bool { return len(m.left) == 0 })
	}
}

// hostStages is what a move has yet to do, and how much of that comes before it holds the most.
type hostStages struct {
	left   []func()
	toPeak int
}

func (s *seating) stages(move hostMove) *hostStages {
	pool, arrive := move.pool, move.arrive
	surplus := int(move.to.spec.GetInitialNodeCount()) - move.to.perZone
	if pool.Strategy != plan.InPlace && surplus > 0 {
		// A pool is created with its initialNodeCount, and only then resized.
		move.arrive = func() { arrive(); vacate(s.add(pool.Name, move.to.spec, surplus)) }
	}
	if pool.Strategy == plan.Replace {
		return &hostStages{[]func(){move.arrive, move.leave}, 1}
	}
	extra := move.via
	if pool.Strategy == plan.InPlace {
		extra = tenant{move.to.spec, surgeNodes(pool)}
	}
	var temporary []seat
	stages := &hostStages{toPeak: 1, left: []func(){
		func() {
			if pool.Disruption(false).Replaces && move.to.perZone > move.from.perZone {
				// The pool grows before it is rolled.
				temporary = s.add(pool.Name, move.from.spec, move.to.perZone-move.from.perZone)
			}
			temporary = append(temporary, s.add(pool.Name, extra.spec, extra.perZone)...)
		},
		move.leave, move.arrive, func() { vacate(temporary) },
	}}
	if s.grows(move) {
		stages.toPeak = 3
	}
	return stages
}

// surgeNodes is how many nodes GKE adds to each zone while it rolls a pool.
func surgeNodes(pool *plan.Pool) int {
	switch settings, size := pool.Target.GetUpgradeSettings(), max(pool.OriginalSize.PerZone, pool.Size.PerZone); {
	case !pool.Disruption(false).Replaces:
		return 0
	case settings.GetStrategy() == containerpb.NodePoolUpdateStrategy_BLUE_GREEN:
		return size
	case settings == nil:
		return min(1, size)
	default:
		return min(int(settings.GetMaxSurge()), size)
	}
}

// load is what a pool takes in one zone.
func (s *seating) load(t tenant) hostLoad {
	vm, _ := vmLoad(s.state, t.spec, plan.Zones(s.state, t.spec)[0])
	return hostLoad{}.plus(vm, t.perZone)
}

// grows reports whether a move takes more of its hosts than it gives back to them.
func (s *seating) grows(move hostMove) bool {
	zone := plan.Zones(s.state, move.to.spec)[0]
	return !slices.Equal(s.selected(move.from.spec, zone), s.selected(move.to.spec, zone)) || !s.load(move.to).within(s.load(move.from))
}
