package drain

import (
	"cmp"
	"container/heap"
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// Request asks for a set of nodes to be emptied.
type Request struct {
	// Lane has one drain at a time.
	Lane string
	// Nodes may be empty. The drain then only waits for the Moved workloads.
	Nodes cluster.NodeSet
	// InBatches is set if the Nodes are some of a pool whose others will follow.
	InBatches bool
	// Moved are the workloads that an earlier process or an earlier drain moved, which must be available too.
	Moved workload.Moved
	// Outdated are StatefulSets whose pods move too, wherever they are, if they name other pools than their template does.
	Outdated []types.UID
	Target   Target
	// Hold keeps new moves from starting.
	Hold bool
	// HoldOutages keeps accepted downtime from starting, until the operator has seen the list.
	HoldOutages bool
	// RollingBack is as in Rules.
	RollingBack bool
	// AllowPending lets the pods of a workload whose downtime is accepted go with no node to take them.
	AllowPending bool
}

// Target is the pool that was made to receive the pods. It is zero when there is none.
type Target struct {
	Pool string
	// Untried is set if no pod is known to start on its machines, so that a canary goes first.
	Untried bool
	// MayGrow is set while it will be grown for pods that more of its nodes would take.
	MayGrow bool
	// GivenUp is set if it is a stop on the rollback, with the machines that are being left. A workload that fails on
	// them is waited for at the next stop.
	GivenUp bool
}

// Report is where a drain stands. It is good until the next pass.
type Report struct {
	Actions []cluster.Action
	// Moved is set when the last replacement is available. Empty adds that the old pods are gone, and their volumes detached.
	Moved, Empty bool
	// Progressed is set if the drain has got closer to its end since the last report.
	Progressed bool
	// Level is that of its most serious wait, or waiting.Timed if it has none.
	Level waiting.Level
	// Joined are the workloads that the drain has begun to look after in this pass, and Available those that it has moved.
	Joined, Available []*cluster.Workload
	// News are the waits that have become worth telling in this pass.
	News []waiting.Wait
	// Outages are the workloads that HoldOutages keeps waiting, in their order. It is nil until their turn has come.
	Outages []*cluster.Workload
	// MoreNodes is how many nodes the target lacks for pods that would fit on more of the same.
	MoreNodes int
	// Wake is when time alone calls for another pass. It is zero if it never does.
	Wake time.Time

	drain *nodeDrain
}

// nodeDrain is the work on one set of nodes. A pass looks only at the workloads that may have changed, so that its cost
// does not grow with the cluster.
type nodeDrain struct {
	drainer *Drainer
	state   *cluster.State
	request Request
	report  Report

	workloads  []*workloadDrain
	byWorkload cluster.Table[*workloadDrain]
	// stale are looked at in the next pass, and putOff when nothing holds the Disruptive wave any longer.
	stale, putOff []*workloadDrain
	timers        timers
	totals        totals
	// queues hold the workloads that could move a pod, by wave, in the order in which they became able to.
	queues [Outage + 1][]*workloadDrain
	// inOutage are those that are down and expected back, and failingPulls those whose images a node cannot pull.
	inOutage, failingPulls map[*workloadDrain]bool
	toAsk                  []*inquiry
	// round rises with every pass and every request, either of which can change a verdict. passBegan is the pass's first.
	round, passBegan int
	// progressSeen is the progress of all drains as of the last report.
	progressSeen int

	// lackingRoom are tried again when roomChanged is set, at most once a second.
	lackingRoom map[*workloadDrain]bool
	roomChanged bool
	roomChecked time.Time

	canary       *workloadDrain
	canaries     int
	canaryPassed bool
	// steerUntil is how long other pools are to stay tainted for this drain. awaitsTaints is set if a move waits for that.
	steerUntil   time.Time
	awaitsTaints bool
	nodeWaits    []waiting.Wait

	// movedOff has the workloads that have had pods on each node of a batch, and choseAt is when more nodes were last sought.
	movedOff                   map[string]map[*workloadDrain]bool
	choseAt, firstReleasableAt time.Time
}

// totals count the workloads that have each flag of a workloadStatus, or a wait of each level.
type totals struct {
	unfinished, unmoved, holdingDisruptive, onTrial, inFlight, failing int
	// waits are by how far their level is above the lowest.
	waits [waiting.Fatal - waiting.Timed + 1]int
}

func (t *totals) add(status workloadStatus, sign int) {
	count := func(n *int, applies bool) {
		if applies {
			*n += sign
		}
	}
	count(&t.unfinished, status.unfinished)
	count(&t.unmoved, status.unmoved)
	count(&t.holdingDisruptive, status.holdsDisruptive)
	count(&t.onTrial, status.onTrial)
	count(&t.inFlight, status.inFlight)
	count(&t.failing, status.failing)
	if status.wait != nil {
		t.waits[status.wait.Level-waiting.Timed] += sign
	}
}

// worstWait reports false if no workload has a wait.
func (t *totals) worstWait() (waiting.Level, bool) {
	for level := waiting.Fatal; level >= waiting.Timed; level-- {
		if t.waits[level-waiting.Timed] > 0 {
			return level, true
		}
	}
	return waiting.Timed, false
}

// Next says what to do now to empty the nodes.
func (d *Drainer) Next(request Request) *Report {
	d.MarkEmptying(request.Nodes)
	n := d.drainOf(request.Lane)
	switch {
	case n == nil || n.request.Nodes.Pool != request.Nodes.Pool || n.request.InBatches != request.InBatches:
		n = d.begin(request)
	case slices.Equal(n.request.Nodes.Only, request.Nodes.Only):
	case request.InBatches:
		n.takeNodes(request.Nodes)
	default:
		n = d.begin(request)
	}
	if request.Target != n.request.Target || request.AllowPending != n.request.AllowPending {
		n.markAllStale()
	}
	n.request, n.awaitsTaints = request, false
	n.round++
	n.passBegan = n.round
	n.updateStale()
	n.dispatch()
	n.noteMoving()
	return n.finishReport()
}

func (d *Drainer) begin(request Request) *nodeDrain {
	d.End(request.Lane)
	n := &nodeDrain{
		drainer: d, state: d.state, request: request, progressSeen: d.progress,
		lackingRoom: map[*workloadDrain]bool{}, inOutage: map[*workloadDrain]bool{}, failingPulls: map[*workloadDrain]bool{},
		movedOff: map[string]map[*workloadDrain]bool{},
	}
	for _, name := range request.Nodes.Only {
		if node := d.state.Node(name); node != nil && node.CordonedBy == "" {
			n.movedOff[name] = map[*workloadDrain]bool{}
		}
	}
	d.drains = append(d.drains, n)
	for _, w := range d.state.Workloads() {
		if w.Kind != cluster.KindDaemonSet {
			n.noteChange(w)
		}
	}
	return n
}

// noteChange has the drain look at a workload in its next pass, if the workload is any concern of this drain's.
func (n *nodeDrain) noteChange(changed *cluster.Workload) {
	w := *n.byWorkload.Of(changed)
	if w == nil {
		lostItsDeployment := changed.Kind == cluster.KindPod && slices.ContainsFunc(changed.Pods, (*cluster.Pod).Detached)
		if n.countToLeave(changed) == 0 && !n.request.Moved.Has(changed) && !lostItsDeployment {
			return
		}
		w = &workloadDrain{drain: n, drainer: n.drainer, leastWork: -1}
		n.workloads, *n.byWorkload.Of(changed) = append(n.workloads, w), w
		n.report.Joined = append(n.report.Joined, changed)
	}
	if w.workload = changed; changed.Gone() {
		w.workload = cmp.Or(n.state.Workload(changed.UID), changed)
	}
	w.misfit = nil
	n.markStale(w)
}

func (n *nodeDrain) mustMove(pod *cluster.Pod) bool {
	return (n.request.Nodes.HasPod(pod) || n.request.Outdated != nil && n.isOutdated(pod)) && pod.Movable()
}

func (n *nodeDrain) isOutdated(pod *cluster.Pod) bool {
	set := pod.Owner()
	if set == nil || pod.Host() == nil || !slices.Contains(n.request.Outdated, set.UID) {
		return false
	}
	return !slices.Equal(cluster.PoolsNamed(pod.Spec), cluster.PoolsNamed(set.Template.Spec))
}

func (n *nodeDrain) markAllStale() {
	for _, w := range sortedWorkloads(slices.Values(n.workloads)) {
		w.misfit = nil
		n.markStale(w)
	}
}

func (n *nodeDrain) markStale(w *workloadDrain) {
	if !w.stale {
		w.stale, n.stale = true, append(n.stale, w)
	}
}

// Finding that a pod fits nowhere means trying every node, so it is tried again no more often than this.
const roomRecheck = time.Second

func (n *nodeDrain) noteRoom(changes cluster.Changes) {
	// No change of a ResourceSlice is reported, so a wait for a device is looked at all the time.
	n.roomChanged = n.roomChanged || len(n.state.DeviceClaims) > 0 || changes.Nodes || changes.RoomFreed || len(changes.Workloads) > 0
	if changes.Nodes {
		n.roomChecked = time.Time{}
	}
}

func (n *nodeDrain) updateStale() {
	now := n.state.Now
	for len(n.timers) > 0 && !now.Before(n.timers[0].at) {
		if due := heap.Pop(&n.timers).(timer); due.workload.timerAt.Equal(due.at) {
			due.workload.timerAt = time.Time{}
			n.markStale(due.workload)
		}
	}
	if n.roomChanged && !now.Before(n.roomChecked.Add(roomRecheck)) {
		n.roomChanged, n.roomChecked = false, now
		for _, w := range sortedWorkloads(maps.Keys(n.lackingRoom)) {
			w.misfit = nil
			n.markStale(w)
		}
	}
	for _, w := range n.stale {
		if w.stale = false; !n.mayPutOff(w) {
			n.update(w)
		} else if !w.putOff {
			w.putOff, n.putOff = true, append(n.putOff, w)
		}
	}
	n.stale = n.stale[:0]
}

// mayPutOff reports whether this drain has finished with a workload that another is still moving. That one reports its
// troubles, so this one need not follow each of its moves while it has other pods to move first.
func (n *nodeDrain) mayPutOff(w *workloadDrain) bool {
	if w.status.unfinished || w.round == 0 || n.totals.holdingDisruptive == 0 || n.request.InBatches || n.needsCanary() {
		return false
	}
	for _, other := range n.drainer.drains {
		if there := *other.byWorkload.Of(w.workload); there != nil && there.status.unmoved {
			return true
		}
	}
	return false
}

// leavesPending reports whether the workload has a pod that may stay without a node until there is a pool for it.
func (n *nodeDrain) leavesPending(w *cluster.Workload, view *workload.View) bool {
	return view.Unschedulable && n.request.AllowPending && n.drainer.accepted(finding.Downtime, w)
}

// updateIfOutdated comes before a move. Another move of this pass may have used up a PDB or a quota that this workload
// shares, or have taken its group's turn.
func (n *nodeDrain) updateIfOutdated(w *workloadDrain) {
	dependsOnOthers := w.view.PDB.Shared || w.view.SurgeWidth > 0 || len(w.view.Groups) > 0
	if w.round < n.passBegan || w.round != n.round && dependsOnOthers {
		n.update(w)
	}
}

// update decides afresh about a workload, and files it under the result.
func (n *nodeDrain) update(w *workloadDrain) {
	before := w.status
	w.refresh()
	status := w.status
	w.round, w.putOff = n.round, false
	n.totals.add(before, -1)
	n.totals.add(status, +1)
	if before.unmoved && !status.unmoved {
		n.report.Available = append(n.report.Available, w.workload)
	}
	file(n.lackingRoom, w, w.misfit != nil || status.crowdedOut != nil)
	file(n.inOutage, w, status.inOutage)
	file(n.failingPulls, w, len(w.pulls) > 0 && !status.wantsOutage)
	if status.wantsOutage && !w.queued[Outage] {
		n.queueOutage(w)
	} else if move := status.move; move != nil && !w.queued[move.Wave] {
		w.queued[move.Wave], n.queues[move.Wave] = true, append(n.queues[move.Wave], w)
	}
	if !status.recheckAt.IsZero() && !status.recheckAt.Equal(w.timerAt) {
		heap.Push(&n.timers, timer{status.recheckAt, w})
	}
	w.timerAt = status.recheckAt
	if wait := status.wait; wait != nil {
		n.dateWait(wait, w.lastWait)
	}
	// A move that is only tried again does not end the wait that came before it.
	if status.wait != nil || status.move == nil {
		w.lastWait = status.wait
	}
	if putOff := n.putOff; n.totals.holdingDisruptive == 0 {
		n.putOff = nil
		for _, other := range putOff {
			n.update(other)
		}
	}
}

func file(set map[*workloadDrain]bool, w *workloadDrain, belongs bool) {
	if belongs {
		set[w] = true
	} else if len(set) > 0 {
		delete(set, w)
	}
}

// dateWait keeps the start of a wait that goes on, and reports one that is new and more than a pod on its way.
func (n *nodeDrain) dateWait(wait, before *waiting.Wait) {
	wait.Since = n.state.Now
	if before != nil && before.Pod == wait.Pod && before.IsProblem() == wait.IsProblem() {
		wait.Since = before.Since
	}
	notable := wait.IsProblem() || wait.Level == waiting.Timed && (wait.Finding != "" || wait.Code != "") ||
		wait.Code != "" && (wait.Cause == waiting.ForSignal || wait.Cause == waiting.ForImage)
	if notable && (before == nil || !wait.Repeats(*before)) {
		n.report.News = append(n.report.News, *wait)
	}
}

func (n *nodeDrain) finishReport() *Report {
	report := n.report
	n.report, n.nodeWaits = Report{}, nil
	report.drain, report.Moved, report.MoreNodes = n, n.totals.unmoved == 0, n.moreNodes()
	report.Level, _ = n.totals.worstWait()
	if n.totals.unfinished == 0 {
		n.nodeWaits = n.awaitStorage(n.request.Nodes)
		report.Empty = n.nodeWaits == nil
	}
	if n.nodeWaits != nil || n.onlyQueued() {
		report.Level = max(report.Level, waiting.Untimed)
	}
	// A drain that only waits its turn, behind a PDB or a limit that it shares with another, is not stalled.
	report.Progressed = report.Progressed || report.Level < waiting.Failing && n.drainer.progress != n.progressSeen
	n.progressSeen = n.drainer.progress
	if len(n.timers) > 0 {
		report.Wake = cluster.Earlier(report.Wake, n.timers[0].at)
	}
	if (n.roomChanged || len(n.state.DeviceClaims) > 0) && len(n.lackingRoom) > 0 {
		report.Wake = cluster.Earlier(report.Wake, n.roomChecked.Add(roomRecheck))
	}
	if until := n.drainer.requests.pausedUntil; until.After(n.state.Now) {
		report.Wake = cluster.Earlier(report.Wake, until)
	}
	return &report
}

// onlyQueued reports whether nothing holds the drain back but what other drains have in flight.
func (n *nodeDrain) onlyQueued() bool {
	_, anyWaits := n.totals.worstWait()
	return n.totals.unfinished > 0 && !anyWaits
}

// Waits lists all that the drain waits for.
func (r *Report) Waits() []waiting.Wait {
	n := r.drain
	waits := slices.Clone(n.nodeWaits)
	var queued []waiting.Wait
	for _, w := range sortedWorkloads(slices.Values(n.workloads)) {
		if w.status.wait != nil {
			waits = append(waits, *w.status.wait)
		} else if w.status.wantsOutage && !n.request.Hold {
			queued = append(queued, waiting.New(waiting.ForTurn, waiting.Timed, w.view.ID, "its downtime starts once all that can move without any has moved, and the outages before it are over"))
		}
	}
	if !n.request.Hold && n.onlyQueued() {
		waits = append(waits, waiting.New(waiting.ForTurn, waiting.Untimed, "pool "+n.request.Lane, "its pods wait their turn behind others that are moving"))
	}
	return append(waits, queued...)
}

func sortedWorkloads(all iter.Seq[*workloadDrain]) []*workloadDrain {
	return slices.SortedFunc(all, func(a, b *workloadDrain) int { return cluster.CompareWorkloads(a.workload, b.workload) })
}

type timer struct {
	at       time.Time
	workload *workloadDrain
}

// timers is a heap.
type timers []timer

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].at.Before(t[j].at) }
func (t timers) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }
func (t *timers) Push(x any)        { *t = append(*t, x.(timer)) }
func (t *timers) Pop() any {
	last := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return last
}
