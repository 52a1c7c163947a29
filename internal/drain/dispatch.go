package drain

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// If this many canaries have all started on other pools, the scheduler prefers those, and the target cannot be tried.
const mostCanaries = 5

// dispatch starts the moves whose turn has come.
func (e *emptying) dispatch() {
	if e.Hold || e.state.Now.Before(e.quietUntil) || e.anyClosedNodeOpen() {
		return
	}
	e.sweep(free)
	if !e.proven() {
		e.sendCanary()
		return
	}
	e.sweep(spare)
	if e.tally.holdingGaps == 0 {
		e.sweep(last)
	}
}

// sweep makes every move of a wave that the limits on pods in flight allow.
func (e *emptying) sweep(wave wave) {
	var deferred []*entry
	for len(e.ready[wave]) > 0 && e.alone == "" && !e.awaitsTaints && (wave == free || e.roomInFlight() > 0) {
		en := e.ready[wave][0]
		e.ready[wave] = e.ready[wave][1:]
		// Another move of this pass may have spent a budget that this one shares.
		if en.lookedIn != e.round {
			e.update(en)
		}
		if en.next != nil && en.next.alone && e.moving > 0 {
			deferred = append(deferred, en)
			continue
		}
		en.inWave[wave] = false
		if en.next != nil && en.next.wave == wave {
			e.try(en, e.share(en.next))
		}
	}
	e.ready[wave] = append(e.ready[wave], deferred...)
}

// share is how many pods a move may take in one turn. Under a limit that others are waiting for, that is one.
func (e *emptying) share(next *move) int {
	if e.policy.MaxMoving > 0 && len(e.ready[next.wave]) > 0 {
		return 1
	}
	return min(1+next.more, max(e.roomInFlight(), 1))
}

func (e *emptying) roomInFlight() int {
	if e.policy.MaxMoving == 0 {
		return math.MaxInt
	}
	return max(e.policy.MaxMoving-e.moving, 0)
}

// queued reports whether a move is held back by nothing but what other pools have in flight.
func (e *emptying) queued() bool { return e.tally.unfinished > 0 && e.tally.waiting == 0 }

// proven reports whether a pod has been seen to start on the target.
func (e *emptying) proven() bool {
	if e.Proven || e.Target == "" {
		return true
	}
	e.Proven = e.canaries >= mostCanaries && e.tally.onTrial == 0
	for _, node := range e.state.NodesOf(e.Target) {
		e.Proven = e.Proven || slices.ContainsFunc(e.state.PodsOn(node.Name), func(pod *cluster.Pod) bool {
			return pod.Movable() && Available(e.state, pod)
		})
	}
	return e.Proven
}

// sendCanary moves one pod, of the workload that can best spare one and starts soonest.
func (e *emptying) sendCanary() {
	for _, wave := range []wave{spare, last} {
		if e.tally.onTrial > 0 || e.alone != "" || e.roomInFlight() == 0 || wave == last && e.tally.holdingGaps > 0 {
			return
		}
		for _, en := range e.rankCanaries(wave) {
			e.update(en)
			if en.next == nil || en.next.wave != wave || en.next.alone && e.moving > 0 {
				continue
			}
			// A pod that nothing replaces shows nothing, so it neither counts as a canary nor waits for one.
			replaced := e.goal(en.workload, e.census(en.workload)) > 0
			e.canary = en
			if e.try(en, 1) && replaced {
				e.canaries++
				return
			}
			if e.awaitsTaints {
				return
			}
		}
	}
}

func (e *emptying) rankCanaries(wave wave) []*entry {
	type candidate struct {
		*entry
		starts time.Duration
	}
	var candidates []candidate
	for _, en := range e.ready[wave] {
		if en.next != nil {
			candidates = append(candidates, candidate{en, en.workload.StartTime()})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.next.risk, b.next.risk), cmp.Compare(a.starts, b.starts), cmp.Compare(b.wanted, a.wanted))
	})
	ranked := make([]*entry, len(candidates))
	for i, c := range candidates {
		ranked[i] = c.entry
	}
	return ranked
}

// try makes an entry's next move with the first of its pods that fit elsewhere, up to most, and reports whether any did.
func (e *emptying) try(en *entry, most int) bool {
	defer e.update(en)
	next := en.next
	if next.unplaced {
		e.send(en, next.pods[0])
		return true
	}
	if e.awaitsTaints = !e.steerFor(en, next.pods[0]); e.awaitsTaints {
		return false
	}
	var first *misfit
	var zonesInVain []string
	sent := 0
	for _, pod := range next.pods {
		candidate := fit.Replacement(e.state, pod)
		// Pods with no volume differ only in the zone that they leave.
		alike := len(candidate.Claims) == 0
		if alike && slices.Contains(zonesInVain, pod.Zone()) {
			continue
		}
		node, why := e.place(pod, candidate, next.detach)
		if node == nil {
			if first = cmp.Or(first, why); alike {
				zonesInVain = append(zonesInVain, pod.Zone())
			}
			continue
		}
		e.send(en, pod)
		if sent++; sent == most {
			break
		}
	}
	if sent == 0 {
		en.misfit = first
	}
	return sent > 0
}

// misfit is why a pod has nowhere to go.
type misfit struct {
	fit.Misfit
	pod *cluster.Pod
	// growthHelps is set when one more node of the target would take it.
	growthHelps bool
	// onlyBesideItself is set when a surge finds no node but an eviction would.
	onlyBesideItself bool
	// spotPool is set if the pod has somewhere to go, but may land on this pool of Spot VMs.
	spotPool string
}

func (m *misfit) allowsSurge() bool { return m == nil || !m.onlyBesideItself }

// place finds a node for a pod's replacement and sets its room aside.
func (e *emptying) place(pod *cluster.Pod, candidate fit.Candidate, beside bool) (*cluster.Node, *misfit) {
	afterwards := candidate
	if beside {
		candidate.Without = nil
	}
	node, why := e.placer.Place(candidate, e.open)
	if node != nil {
		if detour := e.objectToDetour(pod, candidate, node); detour != nil {
			return nil, detour
		}
		e.placer.Hold(pod.UID, candidate, node)
		f := e.flights.Of(pod.Workload())
		if !slices.Contains(f.holds, pod.UID) {
			f.holds = append(f.holds, pod.UID)
		}
		return node, nil
	}
	m := &misfit{Misfit: *why, pod: pod, growthHelps: e.Target != "" && e.placer.FitsAnotherNodeOf(candidate, e.Target)}
	if beside && !m.growthHelps {
		node, _ = e.placer.Place(afterwards, e.open)
		m.onlyBesideItself = node != nil
	}
	return nil, m
}

func (d *Drain) open(node *cluster.Node) bool { return !d.closed[node.Pool()] }

func (e *emptying) send(en *entry, pod *cluster.Pod) {
	w, next := en.workload, en.next
	r := &request{pod: pod, detach: next.detach, budget: budgetStatus(pod), action: &cluster.Evict{Pod: pod.Key(), UID: pod.UID}}
	if next.detach {
		r.action = &cluster.Detach{Pod: pod.Key(), UID: pod.UID, Deployment: cluster.OwnerRef{UID: w.UID, Name: w.Name}, Hash: pod.Labels[cluster.TemplateHashLabel]}
	}
	if before := e.requests[pod]; before != nil {
		r.failures = before.failures
	} else {
		f := e.flights.Of(w)
		f.asked = append(f.asked, pod)
	}
	e.requests[pod], e.unanswered[r.action] = r, r
	e.report.Actions = append(e.report.Actions, r.action)
	en.evicted, en.misfit = true, nil
	e.round++
	if next.alone {
		e.alone = w.UID
	}
}

func sortedEntries(entries iter.Seq[*entry]) []*entry {
	return slices.SortedFunc(entries, func(a, b *entry) int { return cluster.CompareWorkloads(a.workload, b.workload) })
}
