package drain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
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
	// scheduling counts the workloads with a replacement that the scheduler has yet to place.
	scheduling int
	// inheritedUntil keeps the taints that a killed process left, until the drains have seen what is still moving.
	inheritedUntil time.Time

	// samples has one node of each kind in each pool, untainted the pools with a node that lacks our taint, and tainted
	// those with one that has it. A change to any node discards them. version rises when the kinds have changed.
	samples            []*cluster.Node
	untainted, tainted map[string]bool
	kinds              []nodeKind
	version            int
	suitable           cluster.Table[suitablePools]
}

// suitablePools are those that a workload's pods could land on, as of a version of the samples and of its template.
type suitablePools struct {
	pools   []string
	version int
	spec    *corev1.PodSpec
}

// nodeKind tells apart, well enough, the nodes of a pool that a pod could tell apart.
type nodeKind struct {
	pool, zone     string
	taints, labels int
}

func resumeSteering(state *cluster.State) steering {
	s := steering{pools: map[string]bool{}, refused: map[string]bool{}, version: 1}
	for _, node := range state.Nodes() {
		if node.Steered() {
			s.pools[node.Pool()], s.inheritedUntil = true, state.Now.Add(steeringLinger)
		}
	}
	return s
}

func (s *steering) noteScheduling(m *movement, scheduling bool) {
	switch {
	case scheduling && !m.scheduling:
		s.scheduling++
	case m.scheduling && !scheduling:
		s.scheduling--
	}
	m.scheduling = scheduling
}

func (s *steering) survey(state *cluster.State) {
	if s.samples != nil {
		return
	}
	var kinds []nodeKind
	seen := map[nodeKind]bool{}
	s.untainted, s.tainted = map[string]bool{}, map[string]bool{}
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
		if node.Steered() {
			s.tainted[kind.pool] = true
		} else {
			s.untainted[kind.pool] = true
		}
	}
	if !slices.Equal(kinds, s.kinds) {
		s.kinds = kinds
		s.version++
	}
}

// steerFor asks for the taints that keep a pod's replacement on the target, and reports whether they are in place.
func (n *nodeDrain) steerFor(pod *cluster.Pod) bool {
	d, s, target := n.drainer, &n.drainer.steering, n.request.Target.Pool
	if target == "" {
		return true
	}
	suitable := d.poolsThatSuit(pod)
	n.steerUntil = n.state.Now.Add(steeringLinger)
	// Another drain may have tainted the target before this one began.
	inPlace := s.refused[target] || !s.pools[target] || !s.tainted[target]
	for _, pool := range suitable {
		if pool != target && !d.isEmptyingAll(pool) && !d.isReceiving(pool) {
			s.pools[pool] = true
			inPlace = inPlace && (!s.untainted[pool] || s.refused[pool])
		}
	}
	return inPlace
}

func (d *Drainer) poolsThatSuit(pod *cluster.Pod) []string {
	s := &d.steering
	s.survey(d.state)
	known, spec := s.suitable.Of(pod.Workload()), pod.Spec
	if owner := pod.Owner(); owner != nil && owner.Template != nil {
		spec = owner.Template.Spec
	}
	if known.version == s.version && known.spec == spec {
		return known.pools
	}
	*known = suitablePools{version: s.version, spec: spec}
	candidate := fit.Replacement(d.state, pod)
	// Its siblings have their volumes in other zones.
	candidate.Claims = nil
	for _, node := range s.samples {
		if pool := node.Pool(); !slices.Contains(known.pools, pool) && d.placer.Suits(candidate, node) == nil {
			known.pools = append(known.pools, pool)
		}
	}
	return known.pools
}

func (d *Drainer) isEmptyingAll(pool string) bool {
	set := d.emptying.of(pool)
	return set.Pool != "" && set.Only == nil
}

// noteMoving keeps the taints on while replacements are under way, and lets them go when the last is available.
func (n *nodeDrain) noteMoving() {
	n.drainer.steering.inheritedUntil = time.Time{}
	switch {
	case n.request.Target.Pool == "" || n.totals.unmoved == 0:
		n.steerUntil = time.Time{}
	case n.totals.inFlight > 0:
		n.steerUntil = n.state.Now.Add(steeringLinger)
	}
}

// isReceiving reports whether some drain is moving pods to the pool just now.
func (d *Drainer) isReceiving(pool string) bool {
	for _, n := range d.drains {
		if n.request.Target.Pool == pool && d.state.Now.Before(n.steerUntil) {
			return true
		}
	}
	return false
}

// Steered returns the pools that should have the SteeringTaint, and when time alone would change that.
func (d *Drainer) Steered() (pools []string, until time.Time) {
	s := &d.steering
	until = s.inheritedUntil
	for _, n := range d.drains {
		if n.steerUntil.After(until) {
			until = n.steerUntil
		}
	}
	if !d.state.Now.Before(until) {
		if until = (time.Time{}); s.scheduling == 0 {
			clear(s.pools)
		}
	}
	for _, n := range d.drains {
		// The open nodes of a pool that goes in batches would otherwise be patched twice for each batch.
		if source := n.request.Nodes.Pool; n.request.InBatches && n.request.Target.Pool != source {
			s.pools[source] = true
		} else if n.request.InBatches {
			delete(s.pools, source)
		}
	}
	for pool := range s.pools {
		if !d.isReceiving(pool) && !s.refused[pool] {
			pools = append(pools, pool)
		}
	}
	slices.Sort(pools)
	return pools, until
}

// Scheduling reports whether the scheduler has yet to place the replacement of a pod that has been moved.
func (d *Drainer) Scheduling() bool { return d.steering.scheduling > 0 }

// CannotSteer lets the drains go on although the taints of a pool's nodes cannot be set. It reports whether that is news.
func (d *Drainer) CannotSteer(pool string) bool {
	known := d.steering.refused[pool]
	d.steering.refused[pool] = true
	return !known
}

// spotRisk is a Spot node that the pod's replacement may land on without the operator's consent, or nil. Where no
// taint keeps it away, any such node counts: which one the scheduler picks is chance.
func (n *nodeDrain) spotRisk(pod *cluster.Pod, candidate fit.Candidate, likeliest *cluster.Node) *cluster.Node {
	d, w, target := n.drainer, pod.Workload(), n.request.Target.Pool
	if n.state.Spot(pod.Pool()) || n.state.Spot(target) || w.ManagedByGKE() || d.accepted(finding.Spot, w) {
		return nil
	}
	placeAmong := func(pools func(string) bool) *cluster.Node {
		node, _ := d.placer.Place(candidate, func(node *cluster.Node) bool { return d.isOpen(node) && pools(node.Pool()) })
		return node
	}
	if n.state.Spot(likeliest.Pool()) {
		// The operator has been warned of taints that were refused, and the run goes on if there is room elsewhere.
		if !d.steering.refused[likeliest.Pool()] || placeAmong(func(pool string) bool { return !n.state.Spot(pool) }) == nil {
			return likeliest
		}
	}
	heedsTaint := !fit.Tolerates(candidate.Spec, corev1.Taint{Key: cluster.SteeringTaint, Effect: corev1.TaintEffectPreferNoSchedule})
	unguardedSpot := func(pool string) bool {
		// A taint keeps the pod off the pool, unless another drain needs that open.
		return n.state.Spot(pool) && !d.isEmptyingAll(pool) && (!heedsTaint || target == "" || d.isReceiving(pool))
	}
	for pool := range n.state.Pools {
		if unguardedSpot(pool) {
			return placeAmong(unguardedSpot)
		}
	}
	return nil
}
