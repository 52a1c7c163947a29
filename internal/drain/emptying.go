package drain

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

// Request asks for a pool to be emptied.
type Request struct {
	Source string
	// Target is the pool that was made to receive the pods. It is empty when the plan has none.
	Target string
	// Proven is set when pods are known to start on the target's shape, so that no canary is needed.
	Proven bool
	// Hold keeps new moves from starting.
	Hold bool
	// MayStrand lets the pods of a workload whose Downtime is accepted go with no node to take them.
	MayStrand bool
	// SameShape is set when the target is only a stop on the way back, with the machines that are being backed away from.
	// A workload that fails on them is waited for at the next stop.
	SameShape bool
	// Abandoned is set when the source is being given up, so that a pod which has never been Ready on it is not waited for.
	Abandoned bool
	// MayGrow is set while the target will be grown for pods that more of its nodes would take.
	MayGrow bool
	// Outdated are StatefulSets whose pods move too, wherever they are, if they name other pools than their template does.
	Outdated []types.UID
}

// Report is where the emptying of a pool stands. It is good until the next pass.
type Report struct {
	Actions []cluster.Action
	// Empty is set when no pod has to leave any more, every workload that left is whole, and its volumes are detached.
	Empty bool
	// Moved is set a little sooner: when the last replacement is available, though pods may still be stopping.
	Moved bool
	// Progressed is set if the drain has got closer to its end since the last report.
	Progressed bool
	// Stalling is set while something is awaited that has no known end. Halted is set when going on is pointless.
	Stalling, Halted bool
	// Joined are the workloads that the drain has begun to look after in this pass, and Whole those that it is done with.
	Joined, Whole []*cluster.Workload
	// Noticed are the waits that have become worth telling in this pass.
	Noticed []Wait
	// MoreNodes is how many nodes the target lacks for pods that would fit on more of the same.
	MoreNodes int
	// Wake is when time alone calls for another pass. It is zero if it never does.
	Wake time.Time

	of *emptying
}

// emptying is the work on one source pool. A pass looks only at the entries that may have changed, so that its cost does
// not grow with the cluster.
type emptying struct {
	*Drain
	Request
	moved   Moved
	asked   bool
	entries []*entry
	entryOf cluster.Table[*entry]
	stale   []*entry
	timers  timers
	// ready holds the entries that could make a move, by wave, in the order in which they became able to.
	ready [waves][]*entry

	roomless    map[*entry]bool
	roomChanged bool
	roomLooked  time.Time

	canary   *entry
	canaries int
	// steerUntil is how long other pools are to stay tainted for this drain. awaitsTaints is set if a move waits for that.
	steerUntil   time.Time
	awaitsTaints bool

	// round rises with every pass and every request, either of which can change any verdict.
	round int
	tally tally
	// progressSeen is the progress of all pools as of the last report.
	progressSeen int
	volumeWaits  []Wait
	report       Report
}

// entry is one workload that has, or had, pods on the source.
type entry struct {
	workload *cluster.Workload
	id       string
	verdict
	isStale bool
	// lookedIn is the round of its verdict.
	lookedIn int
	inWave   [waves]bool
	timerAt  time.Time
	// misfit is why its next pod had nowhere to go when that was last tried.
	misfit *misfit
	// seen are its pods that have been on the source, in the order of compareToEvict. returns is how many in a row came
	// there after an eviction.
	seen    []*cluster.Pod
	returns int
	evicted bool
	// drawnTo are the other pools that its pods could land on, as of the steering's edition drawnIn.
	drawnTo []string
	drawnIn int
	// leastWork and fewestPods are the best that it has been.
	leastWork, fewestPods int
	wanted                int
}

// tally sums the verdicts of the entries.
type tally struct{ unfinished, unmoved, holdingGaps, onTrial, inFlight, waiting, stalling, troubled, halted int }

func (t *tally) add(v verdict, sign int) {
	count := func(n *int, applies bool) {
		if applies {
			*n += sign
		}
	}
	count(&t.unfinished, v.unfinished)
	count(&t.unmoved, v.unmoved)
	count(&t.holdingGaps, v.holdsGaps)
	count(&t.onTrial, v.onTrial)
	count(&t.inFlight, v.inFlight)
	count(&t.waiting, v.wait != nil)
	count(&t.stalling, v.wait != nil && !v.wait.Patient)
	count(&t.troubled, v.wait != nil && v.wait.Trouble)
	count(&t.halted, v.wait != nil && v.wait.Halt)
}

// Next says what to do now to empty a pool. The workloads that an earlier process or an earlier drain moved must be
// whole too.
func (d *Drain) Next(request Request, moved Moved) *Report {
	d.Close(request.Source)
	e := d.emptying[request.Source]
	if e == nil {
		e = &emptying{Drain: d, Request: request, moved: moved, progressSeen: d.progress, roomless: map[*entry]bool{}}
		d.emptying[request.Source] = e
		for _, w := range d.state.Workloads() {
			if w.Kind != cluster.KindDaemonSet && (moved.Has(w) || e.hasPodOnSource(w) || orphanedBySurge(w)) {
				e.join(w)
			}
		}
	}
	if request.Target != e.Target || request.MayStrand != e.MayStrand || request.MayGrow != e.MayGrow {
		e.revisitAll()
	}
	request.Proven = request.Proven || e.Proven
	e.Request, e.asked = request, true
	e.round++

	e.lookAtStale()
	e.awaitsTaints = false
	e.dispatch()
	e.noteMoving()
	return e.finishReport()
}

// orphanedBySurge reports whether the workload is a detached pod whose Deployment has been deleted.
func orphanedBySurge(w *cluster.Workload) bool {
	return w.Kind == cluster.KindPod && slices.ContainsFunc(w.Pods, (*cluster.Pod).Detached)
}

// Source is the pool that is being emptied.
func (r *Report) Source() string { return r.of.Source }

func (e *emptying) join(w *cluster.Workload) {
	en := &entry{workload: w, id: w.ID(), leastWork: -1}
	e.entries, *e.entryOf.Of(w) = append(e.entries, en), en
	e.report.Joined = append(e.report.Joined, w)
	e.markStale(en)
}

func (e *emptying) onSource(pod *cluster.Pod) bool {
	return pod.Pool() == e.Source && pod.Movable() || e.Outdated != nil && e.isOutdated(pod)
}

func (e *emptying) isOutdated(pod *cluster.Pod) bool {
	set := pod.Owner()
	return set != nil && slices.Contains(e.Outdated, set.UID) && pod.Host() != nil && pod.Movable() &&
		!slices.Equal(cluster.PoolsNamed(pod.Spec), cluster.PoolsNamed(set.Template.Spec))
}

func (e *emptying) hasPodOnSource(w *cluster.Workload) bool {
	return slices.ContainsFunc(w.Pods, e.onSource)
}

func (e *emptying) revisit(w *cluster.Workload) {
	if en := *e.entryOf.Of(w); en != nil {
		if en.workload = w; w.Gone() {
			en.workload = cmp.Or(e.state.Workload(w.UID), w)
		}
		en.misfit = nil
		e.markStale(en)
	} else if e.hasPodOnSource(w) || e.moved.Has(w) {
		e.join(w)
	}
}

func (e *emptying) revisitAll() {
	for _, en := range sortedEntries(slices.Values(e.entries)) {
		en.misfit = nil
		e.markStale(en)
	}
}

func (e *emptying) markStale(en *entry) {
	if !en.isStale {
		en.isStale = true
		e.stale = append(e.stale, en)
	}
}

// Finding that a pod fits nowhere means trying every node, so it is tried again no more often than this.
const roomRecheck = time.Second

func (e *emptying) noteRoom(changes cluster.Changes) {
	e.roomChanged = e.roomChanged || changes.Nodes || changes.RoomFreed || len(changes.Workloads) > 0
	if changes.Nodes {
		e.roomLooked = time.Time{}
	}
}

func (e *emptying) lookAtStale() {
	now := e.state.Now
	for len(e.timers) > 0 && !now.Before(e.timers[0].at) {
		due := heap.Pop(&e.timers).(timer)
		if due.entry.timerAt.Equal(due.at) {
			due.entry.timerAt = time.Time{}
			e.markStale(due.entry)
		}
	}
	if e.roomChanged && !now.Before(e.roomLooked.Add(roomRecheck)) {
		e.roomChanged, e.roomLooked = false, now
		for _, en := range sortedEntries(maps.Keys(e.roomless)) {
			en.misfit = nil
			e.markStale(en)
		}
	}
	for _, en := range e.stale {
		en.isStale = false
		e.update(en)
	}
	e.stale = e.stale[:0]
}

// update looks at an entry afresh and files it under what it found.
func (e *emptying) update(en *entry) {
	was := en.verdict
	en.verdict, en.lookedIn = e.look(en), e.round
	e.tally.add(was, -1)
	e.tally.add(en.verdict, +1)
	if was.unmoved && !en.unmoved {
		e.report.Whole = append(e.report.Whole, en.workload)
	}
	if en.misfit != nil || en.crowdedOut != nil {
		e.roomless[en] = true
	} else {
		delete(e.roomless, en)
	}
	if en.next != nil && !en.inWave[en.next.wave] {
		en.inWave[en.next.wave] = true
		e.ready[en.next.wave] = append(e.ready[en.next.wave], en)
	}
	if !en.lookAt.IsZero() && !en.lookAt.Equal(en.timerAt) {
		en.timerAt = en.lookAt
		heap.Push(&e.timers, timer{en.lookAt, en})
	}
	if en.wait != nil {
		e.dateWait(en, cmp.Or(was.wait, was.lastWait))
	}
	en.lastWait = nil
	if en.next != nil {
		en.lastWait = cmp.Or(was.wait, was.lastWait)
	}
}

// dateWait keeps the start of a wait that is only repeated, and reports one that is new.
func (e *emptying) dateWait(en *entry, before *Wait) {
	wait := en.wait
	wait.Object, wait.Since = en.id, e.state.Now
	if before != nil && before.Pod == wait.Pod && before.Trouble == wait.Trouble {
		wait.Since = before.Since
	}
	if wait.Worth() && (before == nil || before.Reason != wait.Reason) {
		e.report.Noticed = append(e.report.Noticed, *wait)
	}
}

func (e *emptying) finishReport() *Report {
	report := e.report
	e.report = Report{}
	report.of = e
	e.volumeWaits = nil
	if e.tally.unfinished == 0 {
		e.volumeWaits = e.awaitVolumes()
		report.Empty = e.volumeWaits == nil
	}
	// A pool that only waits its turn, behind a budget or a limit that it shares with another, is not stuck.
	report.Progressed = report.Progressed || e.tally.troubled == 0 && e.progress != e.progressSeen
	e.progressSeen = e.progress
	report.Moved = e.tally.unmoved == 0
	report.Halted = e.tally.halted > 0
	report.Stalling = e.tally.stalling > 0 || e.volumeWaits != nil || e.queued()
	report.MoreNodes = e.moreNodes()
	if len(e.timers) > 0 {
		report.Wake = e.timers[0].at
	}
	if e.roomChanged && len(e.roomless) > 0 {
		report.Wake = earlier(report.Wake, e.roomLooked.Add(roomRecheck))
	}
	if e.quietUntil.After(e.state.Now) {
		report.Wake = earlier(report.Wake, e.quietUntil)
	}
	return &report
}

type timer struct {
	at    time.Time
	entry *entry
}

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
