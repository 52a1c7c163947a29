package drain

import (
	"cmp"
	"math"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/workload"
)

// If this many canaries have all started on other pools, the scheduler prefers those, and the target cannot be tried.
const maxCanaries = 5

// dispatch starts the moves whose turn has come.
func (n *nodeDrain) dispatch() {
	if n.request.Hold || n.state.Now.Before(n.drainer.requests.pausedUntil) || n.drainer.anyNotYetCordoned() {
		return
	}
	n.startWave(Harmless)
	if n.checkCanary(); n.needsCanary() {
		n.startCanary()
	} else if n.startWave(KeepsServing); n.totals.holdingDisruptive == 0 {
		n.startWave(Disruptive)
		for n.startOutage() {
		}
	}
	n.startPulls()
	n.askAll()
}

// startWave makes every move of a wave that the limits on pods in flight allow.
func (n *nodeDrain) startWave(wave Wave) {
	d := n.drainer
	var deferred []*workloadDrain
	for len(n.queues[wave]) > 0 && d.movingAlone == "" && !n.awaitsTaints && (wave == Harmless || d.freeSlots() > 0) {
		w := n.queues[wave][0]
		n.queues[wave] = n.queues[wave][1:]
		n.updateIfOutdated(w)
		move := w.status.move
		if move != nil && move.Alone && d.podsInFlight > 0 {
			deferred = append(deferred, w)
			continue
		}
		w.queued[wave] = false
		if move == nil || move.Wave != wave {
			continue
		}
		atOnce := min(1+move.More, max(d.freeSlots(), 1))
		if othersWaitForSlots := d.settings.MaxMoving > 0 && len(n.queues[wave]) > 0; othersWaitForSlots {
			atOnce = 1
		}
		n.startMove(w, atOnce)
	}
	n.queues[wave] = append(n.queues[wave], deferred...)
}

// freeSlots is how many more pods --max-moving lets be in flight.
func (d *Drainer) freeSlots() int {
	if d.settings.MaxMoving == 0 {
		return math.MaxInt
	}
	return max(d.settings.MaxMoving-d.podsInFlight, 0)
}

func (n *nodeDrain) needsCanary() bool { return n.request.Target.Untried && !n.canaryPassed }

// checkCanary looks for a pod that has started on the target.
func (n *nodeDrain) checkCanary() {
	if !n.needsCanary() {
		return
	}
	n.canaryPassed = n.canaries >= maxCanaries && n.totals.onTrial == 0
	started := func(pod *cluster.Pod) bool {
		return pod.Movable() && workload.Available(n.state, pod) && !pod.Placeholder() && !pod.GateTimedOut
	}
	for _, node := range n.state.NodesOf(n.request.Target.Pool) {
		n.canaryPassed = n.canaryPassed || slices.ContainsFunc(n.state.PodsOn(node.Name), started)
	}
}

// startCanary moves one pod, of the workload that can best spare one and starts soonest.
func (n *nodeDrain) startCanary() {
	d := n.drainer
	// What is on trial may be an outage that ends only once another is taken.
	if n.totals.onTrial > 0 && len(n.inOutage) > 0 {
		n.startOutage()
	}
	for _, wave := range []Wave{KeepsServing, Disruptive} {
		if n.totals.onTrial > 0 || d.movingAlone != "" || d.freeSlots() == 0 || wave == Disruptive && n.totals.holdingDisruptive > 0 {
			return
		}
		for _, w := range n.rankCanaries(wave) {
			n.update(w)
			if move := w.status.move; move == nil || move.Wave != wave || move.Alone && d.podsInFlight > 0 {
				continue
			}
			// A pod that nothing replaces shows nothing, so it neither counts as a canary nor waits for one.
			replaced := w.view.Required > 0
			n.canary = w
			if n.startMove(w, 1) && replaced {
				n.canaries++
				return
			}
			if n.awaitsTaints {
				return
			}
		}
	}
	n.startOutage()
}

func (n *nodeDrain) rankCanaries(wave Wave) []*workloadDrain {
	ranked := slices.DeleteFunc(slices.Clone(n.queues[wave]), func(w *workloadDrain) bool { return w.status.move == nil })
	startTimes := make(map[*workloadDrain]time.Duration, len(ranked))
	for _, w := range ranked {
		startTimes[w] = w.workload.StartTime()
	}
	slices.SortStableFunc(ranked, func(a, b *workloadDrain) int {
		return cmp.Or(cmp.Compare(a.canaryRisk(), b.canaryRisk()), cmp.Compare(startTimes[a], startTimes[b]), cmp.Compare(b.view.Replicas, a.view.Replicas))
	})
	return ranked
}

// These rank the harm if a canary does not start, the least first.
const (
	riskLow = iota
	riskStuckSurge
	riskFewPodsLeft
	riskStateful
	riskClusterWide
)

func (w *workloadDrain) canaryRisk() int {
	switch view := &w.view; {
	case view.Lifecycle != workload.Replicated, w.rules.SurgeWidth > 0 && !NeedsSurge(view):
		return riskLow
	case view.Webhook != nil || view.DNS:
		return riskClusterWide
	case !view.Interchangeable:
		return riskStateful
	case Surges(view, w.rules.Surge):
		return riskStuckSurge
	case view.Available < 3:
		return riskFewPodsLeft
	}
	return riskLow
}

// startMove makes a workload's move with up to this many of its pods that fit elsewhere, and reports whether any did.
func (n *nodeDrain) startMove(w *workloadDrain, most int) bool {
	defer n.update(w)
	move := w.status.move
	if move.NeedsNoRoom {
		for _, pod := range move.Pods[:min(most, len(move.Pods))] {
			n.send(w, pod.Object)
		}
		return true
	}
	n.awaitsTaints = !n.steerFor(move.Pods[0].Object)
	if n.awaitsTaints {
		return false
	}
	var firstMisfit *misfit
	var fullZones []string
	sent := 0
	for _, each := range move.Pods {
		pod := each.Object
		candidate := fit.Replacement(n.state, pod)
		// Pods with no volume differ only in the zone that they leave.
		alike := len(candidate.Claims) == 0
		if alike && slices.Contains(fullZones, pod.Zone()) {
			continue
		}
		if why := n.reserveRoom(pod, candidate, move.Surge); why != nil {
			firstMisfit = cmp.Or(firstMisfit, why)
			if alike {
				fullZones = append(fullZones, pod.Zone())
			}
			continue
		}
		n.send(w, pod)
		if sent++; sent == most {
			break
		}
	}
	if sent == 0 {
		w.misfit = firstMisfit
	}
	return sent > 0
}

func (n *nodeDrain) send(w *workloadDrain, pod *cluster.Pod) {
	action := w.actionFor(pod)
	n.state.SetApart(pod)
	n.drainer.forgetView(w.workload)
	n.drainer.requests.add(pod, action)
	n.report.Actions = append(n.report.Actions, action)
	w.anyEvicted, w.misfit, w.stoppedIn = true, nil, w.status.move.Wave
	w.unreplaced = append(w.unreplaced, pod.Node)
	w.epoch++
	n.round++
	if w.status.move.Alone {
		n.drainer.movingAlone = w.workload.UID
	}
}

func (w *workloadDrain) actionFor(pod *cluster.Pod) cluster.Action {
	if w.status.move.Surge {
		deployment := cluster.OwnerRef{UID: w.workload.UID, Kind: cluster.KindDeployment, Name: w.workload.Name}
		return &cluster.Detach{Pod: pod.Key(), UID: pod.UID, ReplicaSet: pod.Controller.UID, Deployment: deployment, Hash: pod.Labels[cluster.TemplateHashLabel]}
	}
	evict := &cluster.Evict{Pod: pod.Key(), UID: pod.UID}
	if pdbs := pod.PDBs(); len(pdbs) > 0 {
		evict.PDB = pdbs[0].Key()
	}
	return evict
}
