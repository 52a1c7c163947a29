package drain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// The scheduler puts a replacement on the emptiest node that it may use, in whatever pool. So while pods are moving, the
// other pools that they could use get a PreferNoSchedule taint. That steers everyone's new pods, so it is kept brief.

// The taints outlast a move by this long, so that they are not lifted and put back between one move and the next.
const steeringLinger = 10 * time.Second

// What a finding of the kind Spot says.
const (
	SpotRisk = "whose Spot VMs can be taken away at any time"
	SpotFix  = "Give the new pool room for it, keep it off Spot VMs with a taint or a node affinity, or accept this."
)

type steering struct {
	// pools are those that would draw the moving pods.
	pools map[string]bool
	// refused are the pools whose nodes could not be tainted.
	refused map[string]bool
	// landing counts the workloads with a replacement that the scheduler has yet to place.
	landing int
	// inheritedUntil keeps the taints that a killed process left, until the drains have seen what is still moving.
	inheritedUntil time.Time

	// samples has one node of each kind in each pool, and untainted the pools with a node that lacks our taint. A change
	// to any node discards both. edition rises when the kinds have changed.
	samples   []*cluster.Node
	untainted map[string]bool
	kinds     []nodeKind
	edition   int
}

// nodeKind tells apart, well enough, the nodes of a pool that a pod could tell apart.
type nodeKind struct {
	pool, zone     string
	taints, labels int
}

func resumeSteering(state *cluster.State) steering {
	s := steering{pools: map[string]bool{}, refused: map[string]bool{}, edition: 1}
	for _, node := range state.Nodes() {
		if node.Steered() {
			s.pools[node.Pool()], s.inheritedUntil = true, state.Now.Add(steeringLinger)
		}
	}
	return s
}

func (s *steering) noteLanding(f *flight, landing bool) {
	switch {
	case landing && !f.landing:
		s.landing++
	case f.landing && !landing:
		s.landing--
	}
	f.landing = landing
}

func (s *steering) survey(state *cluster.State) {
	if s.samples != nil {
		return
	}
	var kinds []nodeKind
	seen := map[nodeKind]bool{}
	s.untainted = map[string]bool{}
	for _, node := range state.Nodes() {
		kind := nodeKind{pool: node.Pool(), zone: node.Zone(), labels: len(node.Labels)}
		for _, taint := range node.Taints {
			if taint.Key != cluster.SteeringTaint && taint.Key != corev1.TaintNodeUnschedulable {
				kind.taints++
			}
		}
		if !seen[kind] {
			seen[kind], kinds, s.samples = true, append(kinds, kind), append(s.samples, node)
		}
		if !node.Steered() {
			s.untainted[kind.pool] = true
		}
	}
	if !slices.Equal(kinds, s.kinds) {
		s.kinds = kinds
		s.edition++
	}
}

// steerFor asks for the taints that keep a pod's replacement on the target, and reports whether they are in place.
func (e *emptying) steerFor(en *entry, pod *cluster.Pod) bool {
	if e.Target == "" {
		return true
	}
	s := &e.steering
	if s.survey(e.state); en.drawnIn != s.edition {
		en.drawnTo, en.drawnIn = nil, s.edition
		candidate := fit.Replacement(e.state, pod)
		// Its siblings have their volumes in other zones.
		candidate.Claims = nil
		for _, node := range s.samples {
			pool := node.Pool()
			if pool != e.Source && pool != e.Target && !slices.Contains(en.drawnTo, pool) && e.placer.Suits(candidate, node) == nil {
				en.drawnTo = append(en.drawnTo, pool)
			}
		}
	}
	e.steerUntil = e.state.Now.Add(steeringLinger)
	// Another pool's drain may have tainted the target before this one began.
	inPlace := s.refused[e.Target] || !s.pools[e.Target] || !slices.ContainsFunc(e.state.NodesOf(e.Target), (*cluster.Node).Steered)
	for _, pool := range en.drawnTo {
		if !e.closed[pool] && !e.receives(pool) {
			s.pools[pool] = true
			inPlace = inPlace && (!s.untainted[pool] || s.refused[pool])
		}
	}
	return inPlace
}

// noteMoving keeps the taints on while replacements are under way, and lets them go when the last is available.
func (e *emptying) noteMoving() {
	e.steering.inheritedUntil = time.Time{}
	switch {
	case e.Target == "" || e.tally.unmoved == 0:
		e.steerUntil = time.Time{}
	case e.tally.inFlight > 0:
		e.steerUntil = e.state.Now.Add(steeringLinger)
	}
}

// receives reports whether some drain is moving pods to the pool just now.
func (d *Drain) receives(pool string) bool {
	for _, e := range d.emptying {
		if e.Target == pool && d.state.Now.Before(e.steerUntil) {
			return true
		}
	}
	return false
}

// Steered returns the pools that should have the SteeringTaint, and when time alone would change that.
func (d *Drain) Steered() (pools []string, until time.Time) {
	s := &d.steering
	until = s.inheritedUntil
	for _, e := range d.emptying {
		if e.steerUntil.After(until) {
			until = e.steerUntil
		}
	}
	if !d.state.Now.Before(until) {
		if until = (time.Time{}); s.landing == 0 {
			clear(s.pools)
		}
	}
	for pool := range s.pools {
		if !d.receives(pool) && !s.refused[pool] {
			pools = append(pools, pool)
		}
	}
	slices.Sort(pools)
	return pools, until
}

// Landing reports whether the scheduler has yet to place the replacement of a pod that has been moved.
func (d *Drain) Landing() bool { return d.steering.landing > 0 }

// CannotSteer lets the drains go on although the taints of a pool's nodes cannot be set. It reports whether that is news.
func (d *Drain) CannotSteer(pool string) bool {
	known := d.steering.refused[pool]
	d.steering.refused[pool] = true
	return !known
}

// objectToDetour says why a pod should not be moved yet although the scheduler would find it this node, or returns nil.
func (e *emptying) objectToDetour(pod *cluster.Pod, candidate fit.Candidate, node *cluster.Node) *misfit {
	if node.Pool() != e.Target && e.MayGrow {
		onTarget, why := e.placer.Place(candidate, func(n *cluster.Node) bool { return n.Pool() == e.Target })
		if onTarget == nil && e.placer.FitsAnotherNodeOf(candidate, e.Target) {
			return &misfit{Misfit: *why, pod: pod, growthHelps: true}
		}
	}
	if spot := e.spotLanding(pod, candidate, node); spot != nil {
		return &misfit{pod: pod, spotPool: spot.Pool()}
	}
	return nil
}

// spotLanding is a Spot node that the pod's replacement may land on without the operator's consent, or nil. Where no
// taint keeps it away, any such node counts: which one the scheduler picks is chance.
func (e *emptying) spotLanding(pod *cluster.Pod, candidate fit.Candidate, likeliest *cluster.Node) *cluster.Node {
	w := pod.Workload()
	if e.state.Spot(pod.Pool()) || e.state.Spot(e.Target) || w.ManagedByGKE() || e.accepted(Spot, w) {
		return nil
	}
	isSpot := func(n *cluster.Node) bool { return e.state.Spot(n.Pool()) }
	if isSpot(likeliest) {
		// The operator has been warned of taints that were refused, and the run goes on if there is room elsewhere.
		elsewhere, _ := e.placer.Place(candidate, func(n *cluster.Node) bool { return e.open(n) && !isSpot(n) })
		if elsewhere == nil || !e.steering.refused[likeliest.Pool()] {
			return likeliest
		}
	}
	heedsTaint := !fit.Tolerates(candidate.Spec, corev1.Taint{Key: cluster.SteeringTaint, Effect: corev1.TaintEffectPreferNoSchedule})
	steered := func(pool string) bool { return heedsTaint && e.Target != "" && !e.receives(pool) }
	for name := range e.state.Pools {
		if e.state.Spot(name) && !e.closed[name] && !steered(name) {
			node, _ := e.placer.Place(candidate, func(n *cluster.Node) bool { return e.open(n) && isSpot(n) && !steered(n.Pool()) })
			return node
		}
	}
	return nil
}
