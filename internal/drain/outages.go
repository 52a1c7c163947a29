package drain

import (
	"cmp"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// queueOutage keeps the Outage queue in the order of the runbook, and then by name.
func (n *nodeDrain) queueOutage(w *workloadDrain) {
	at, _ := slices.BinarySearchFunc(n.queues[Outage], w, func(a, b *workloadDrain) int {
		return cmp.Or(cmp.Compare(a.view.Order, b.view.Order), cluster.CompareWorkloads(a.workload, b.workload))
	})
	w.queued[Outage], n.queues[Outage] = true, slices.Insert(n.queues[Outage], at, w)
}

// startOutage takes the next outage, if none is under way in any drain. It reports whether it stopped a pod.
func (n *nodeDrain) startOutage() bool {
	d := n.drainer
	for len(n.queues[Outage]) > 0 && d.movingAlone == "" && !n.awaitsTaints {
		at := n.nextOutage()
		if at < 0 {
			return false
		}
		w := n.queues[Outage][at]
		if w.round != n.round {
			n.update(w)
		}
		switch move := w.status.move; {
		case !w.status.wantsOutage:
			w.queued[Outage], n.queues[Outage] = false, slices.Delete(n.queues[Outage], at, at+1)
			continue
		case w.view.Manual:
			if !w.personsTurn {
				w.personsTurn = true
				n.update(w)
			}
		case n.request.HoldOutages:
			n.report.Outages = n.pendingOutages()
		case move == nil, move.Alone && d.podsInFlight > 0, d.freeSlots() == 0 && !d.anyOutage(), !n.confirmAdmission(w):
		default:
			// With no room it may turn into a move that takes no turn.
			if n.startMove(w, 1) || w.status.move != nil && w.status.move.NeedsNoRoom && n.startMove(w, 1) {
				n.canary, n.canaries = w, n.canaries+1
				return true
			}
			continue
		}
		break
	}
	return false
}

// nextOutage is the place in the queue of the workload whose turn it is, or -1.
func (n *nodeDrain) nextOutage() int {
	if !n.drainer.anyOutage() {
		return 0
	}
	// A workload that is down cannot come back while another holds its volume on the old node.
	for down := range n.inOutage {
		held := singleNodeVolumes(down)
		if held == nil {
			continue
		}
		shares := func(w *workloadDrain) bool {
			return w != down && slices.ContainsFunc(singleNodeVolumes(w), func(volume workload.SingleNodeVolume) bool { return slices.Contains(held, volume) })
		}
		if at := slices.IndexFunc(n.queues[Outage], shares); at >= 0 {
			return at
		}
	}
	return -1
}

func singleNodeVolumes(w *workloadDrain) (volumes []workload.SingleNodeVolume) {
	for _, pod := range w.workload.Pods {
		for _, volume := range workload.SingleNodeVolumes(w.drain.state, pod) {
			volume.Attaches = false // It depends on where the pod is.
			volumes = append(volumes, volume)
		}
	}
	return volumes
}
func (d *Drainer) anyOutage() bool {
	for _, n := range d.drains {
		if len(n.inOutage) > 0 {
			return true
		}
	}
	return false
}

// isInOutage reports whether the workload is down and is expected back. awaited is how many pods it lacks.
func (w *workloadDrain) isInOutage(awaited int) bool {
	if awaited <= 0 {
		w.stoppedIn = Harmless
		return false
	}
	// After a crash, what has no pod is taken to have been stopped in its turn.
	hasNoPod := w.view.Available == 0 && len(w.view.Detached) == 0 && !RestartsInAnyUpgrade(&w.view)
	return w.stoppedIn == Outage || hasNoPod && w.stoppedIn != Disruptive
}

func (n *nodeDrain) pendingOutages() []*cluster.Workload {
	var pending []*cluster.Workload
	for _, w := range n.queues[Outage] {
		if w.status.wantsOutage && !w.view.Manual {
			pending = append(pending, w.workload)
		}
	}
	return pending
}

// prepareOutage holds a move back until the workload's replacement is known to start.
func (w *workloadDrain) prepareOutage() {
	status := &w.status
	pod := status.move.Pods[0].Object
	wait := cmp.Or(w.awaitImages(pod), w.awaitAdmission())
	if wait != nil {
		status.move, status.wait = nil, wait
	}
	// An outage that cannot be taken does not hold up those after it.
	status.wantsOutage = wait == nil || !wait.IsProblem()
}

// confirmAdmission reports whether the API server has just said that it would create the replacement. If not, it asks.
func (n *nodeDrain) confirmAdmission(w *workloadDrain) bool {
	if w.view.AddOn || w.accepted(finding.Admission) || w.admission != nil && w.admission.isCurrent() {
		return true
	}
	if w.admission == nil || !w.admission.pending {
		w.admission = &inquiry{asker: w, action: cluster.DryRunOf(w.status.move.Pods[0].Object)}
	}
	n.ask(w.admission)
	return false
}

// awaitAdmission is nil unless the latest dry run failed. It repeats that one until it passes.
func (w *workloadDrain) awaitAdmission() *waiting.Wait {
	i := w.admission
	if i == nil || i.answer == nil || !Refuses(*i.answer) && !i.answer.Fault.Passing() || w.accepted(finding.Admission) {
		return nil
	}
	w.drain.poll(i)
	wait := waiting.New(waiting.ForAdmission, waiting.Blocked, w.view.ID, "its pod is left running, because the API server would refuse its replacement: "+i.answer.Message)
	if i.answer.Fault.Passing() {
		wait.Level, wait.Reason = waiting.Failing, "its pod is left running until its replacement can be dry-run: "+i.answer.Message
	}
	return new(wait.WithFix(AdmissionFix).WithFinding(finding.Admission.ID(w.view.ID)))
}

// AdmissionFix is the fix of an admission finding.
const AdmissionFix = "Change its template, or whatever refuses it. If the refusal is meant for you and not for its controller, accept this."

// Refuses reports whether the result of a DryRunPod means that a replacement would not be created.
func Refuses(result cluster.Result) bool {
	return slices.Contains([]cluster.Fault{cluster.Forbidden, cluster.Invalid, cluster.WebhookDenied, cluster.WebhookUnreachable}, result.Fault)
}

func (w *workloadDrain) explainPerson(pod *cluster.Pod) *waiting.Wait {
	switch {
	case w.view.Missing() > 0 || w.view.Stopping > 0:
		return new(w.explainReplacement())
	case !w.personsTurn:
		return nil
	}
	wait := podWait(waiting.ForPerson, waiting.Blocked, pod, "it is moved by hand, and it is its turn: pod "+pod.Name+" is still on node "+pod.Node)
	return new(wait.WithFix("Move its pods off the cordoned nodes, and the run goes on."))
}
