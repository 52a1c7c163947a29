package drain

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// workloadDrain is one workload that has, or had, pods on the nodes of a drain.
type workloadDrain struct {
	drain    *nodeDrain
	drainer  *Drainer
	workload *cluster.Workload
	// misfit is why its next pod had nowhere to go when that was last tried.
	misfit        *misfit
	stale, putOff bool
	queued        [Outage + 1]bool

	// status, view and rules are those of the latest refresh, which was in this round.
	round    int
	status   workloadStatus
	view     workload.View
	rules    Rules
	timerAt  time.Time
	lastWait *waiting.Wait

	// seen are its pods that have been on the nodes, in the order of eviction. Of those, stopping are on their way out,
	// and leftBehind may be deleted with the nodes.
	seen, stopping, leftBehind []*cluster.Pod
	// returns is how many of its pods in a row came to the nodes after an eviction.
	returns    int
	anyEvicted bool
	// unreplaced has the node of each pod that has been moved since the workload was last whole.
	unreplaced []string
	// leastWork and fewestPods are the best that it has been.
	leastWork, fewestPods int

	// epoch rises with each request and each change in its available pods, after which an earlier answer is void.
	epoch    int
	settling settling
	health   health
	// peerWait is nil unless it waits for a workload that it takes turns with.
	peerWait *waiting.Wait
	// stoppedIn is the wave of its latest move, until it is whole again.
	stoppedIn Wave
	// pulls are those that its outage waits for. cannotPull is set once a pull pod has been refused.
	pulls      []*pull
	failedPull *pull
	cannotPull bool
	admission  *inquiry
	// personsTurn is set once a workload that is moved by hand has reached the head of the queue.
	personsTurn bool
	// checkedAfterLast is set once its health checks have passed with nothing left to move.
	checkedAfterLast bool
}

// workloadStatus is what the drain needs to know of a workload between two refreshes.
type workloadStatus struct {
	// unmoved is set until every replacement is available, and unfinished until the old pods are gone as well.
	unmoved, unfinished bool
	// holdsDisruptive is set while the Disruptive wave has to wait for this workload.
	holdsDisruptive bool
	// onTrial is set while a pod of it may be showing whether anything starts on the target.
	onTrial bool
	// inFlight is set while pods of it are being replaced, and nothing is wrong with that.
	inFlight bool
	// wantsOutage is set if its next move is in the Outage wave, and nothing is wrong. inOutage is set until it is back from one.
	wantsOutage, inOutage bool
	// move is what it could do once its wave's turn has come. It can have a wait as well, for its earlier moves.
	move      *Verdict
	wait      *waiting.Wait
	recheckAt time.Time
	// crowdedOut are its Pending pods that only more nodes of the target would take.
	crowdedOut []*cluster.Pod
	// mustHave is how many available pods it must have when the nodes are removed.
	mustHave int
	// awaited is how many it lacks, apart from those that have failedOnOpenNodes. failing is set if a replacement that
	// has a node does not start or stay up.
	awaited, failedOnOpenNodes int
	failing                    bool
}

// refresh brings the workload's baseline, movement, view and status up to date.
func (w *workloadDrain) refresh() {
	d, view := w.drainer, &w.view
	refused := d.requests.backingOff(w.workload, d.state.Now)
	if d.requests.failures > 0 {
		// A back-off that has just ended changes how its pod counts.
		d.forgetView(w.workload)
	}
	d.updateBaseline(w.workload)
	availableBefore := view.Available
	*view = *d.describe(w.workload)
	d.updateMovement(w.workload, &view.Counts)
	toMove, furtherOn, goWithNodes := w.classifyPods()
	if view.Available -= goWithNodes; view.Available != availableBefore {
		w.epoch++
	}
	w.noteProgress(len(toMove) + furtherOn)
	if w.drain.leavesPending(w.workload, view) {
		view.Required = min(view.Required, view.Available)
	}
	failed := w.excuseFailedOnOpenNodes()
	awaited := view.Required - view.Available - w.excusedPods(len(toMove))
	if awaited <= 0 {
		w.unreplaced = nil
	}
	w.status = workloadStatus{recheckAt: view.ChangesAt, mustHave: min(view.Required, view.Available+awaited), awaited: awaited, failedOnOpenNodes: failed}
	status, replacing := &w.status, awaited > 0 || len(view.Detached) > 0
	status.unmoved, status.inOutage, w.pulls = len(toMove) > 0 || replacing, w.isInOutage(awaited), nil
	if status.unmoved {
		w.checkedAfterLast = false
	} else if w.awaitsLastCheck() {
		status.unmoved, status.unfinished, status.wait = true, true, w.health.wait
		return
	}
	if status.unfinished = status.unmoved || len(w.stopping) > 0; status.unfinished {
		d.describer.AddPods(view, w.workload, toMove, d.settings.Began, d.requestOf)
		w.setNext(refused, replacing)
	}
}

// setNext completes the status with the workload's next move or its wait. refused is nil unless a request is backing off.
func (w *workloadDrain) setNext(refused *request, replacing bool) {
	view, status, awaited := &w.view, &w.status, w.status.awaited
	w.setRules()
	status.failing = w.rules.Relapsed || awaited > 0 && w.rules.ReplacementFailing && !view.Unschedulable
	if refused != nil {
		status.wait = new(explainRefusal(refused))
		w.recheckAt(refused.retryAt)
	} else {
		status.move, status.wait = w.decide()
	}
	if status.move != nil && status.move.Wave == Outage {
		w.prepareOutage()
	}
	if status.wait == nil && awaited > 0 {
		status.wait = new(w.explainReplacement())
	}
	if wait := status.wait; w.rules.Relapsed && wait != nil && !wait.IsProblem() {
		status.wait = new(w.explainSettling())
	}
	if status.wait != nil {
		status.wait.Object = view.ID
	}
	if _, failsAt := w.firstToFail(); !failsAt.IsZero() {
		w.recheckAt(failsAt)
	}
	status.crowdedOut = w.findCrowdedOut()
	status.onTrial = replacing && w.drain.needsCanary() && (w.drain.canary == w || w.hasPodUnderWay())
	status.inFlight = replacing && (status.wait == nil || !status.wait.IsProblem())
	status.holdsDisruptive = status.unmoved && w.goesBeforeDisruptive()
}

// awaitsLastCheck reports whether the workload's health checks have yet to pass, now that all of its pods have moved.
func (w *workloadDrain) awaitsLastCheck() bool {
	request := &w.drain.request
	// A rollback must get past machines on which the check fails, and what is left Pending cannot pass it.
	if len(w.view.HealthChecks) == 0 || w.checkedAfterLast || request.Target.GivenUp || w.view.Available == 0 {
		return false
	}
	w.judgeHealth(true)
	if w.checkedAfterLast = w.health.wait == nil; !w.checkedAfterLast {
		w.pollHealth(true)
	}
	return !w.checkedAfterLast
}

func (w *workloadDrain) recheckAt(at time.Time) {
	w.status.recheckAt = cluster.Earlier(w.status.recheckAt, at)
}

func (w *workloadDrain) accepted(kind finding.Kind) bool { return w.drainer.accepted(kind, w.workload) }

func (w *workloadDrain) setRules() {
	settings := &w.drainer.settings
	w.rules = Rules{
		Surge: settings.Surge, Accepted: settings.Accepted, RollingBack: w.drain.request.RollingBack, Returns: w.returns,
		ReplacementFailing: w.view.Missing() > 0 && w.explainFailure() != nil,
		LacksRoom:          w.misfit != nil, NoRoomToSurge: w.misfit != nil && w.misfit.onlyWithoutSurge,
	}
	w.setSurgeWidth()
	w.followSettling()
	w.judgeHealth(false)
	w.peerWait = w.awaitPeers()
	w.rules.HealthUnproven, w.rules.PeerIsDown = w.health.wait != nil, w.peerWait != nil
	if extra, stuckAt := w.unreadyExtraCopy(); extra != nil {
		if w.rules.ExtraCopyStuck = !w.drain.state.Now.Before(stuckAt); !w.rules.ExtraCopyStuck {
			w.recheckAt(stuckAt)
		}
	}
	if !w.view.Baseline.Changing {
		return
	}
	if stuckAt := w.rolloutStuckAt(); w.drain.state.Now.Before(stuckAt) {
		w.rules.RolloutMayGoOn = true
		w.recheckAt(stuckAt)
	}
}

// unreadyExtraCopy is a surge's replacement that runs with no error and is not Ready, while the old pod is all that
// serves. It may be waiting for a Lease that the old pod holds, which is taken to be so from stuckAt.
func (w *workloadDrain) unreadyExtraCopy() (pod *cluster.Pod, stuckAt time.Time) {
	pod = w.view.LeastHealthy
	if len(w.view.Detached) == 0 || w.view.Available > 0 || pod == nil || !pod.NeverReady() || pod.Phase != corev1.PodRunning || pod.Problem.Code != "" {
		return nil, time.Time{}
	}
	const margin = 30 * time.Second
	return pod, cmp.Or(pod.Scheduled, pod.Created).Add(2*w.workload.StartTime() + margin)
}

// rolloutStuckAt is when a rollout from before the run will count as stuck. It is zero if a pod is failing already.
func (w *workloadDrain) rolloutStuckAt() (at time.Time) {
	if pod := w.view.LeastHealthy; pod != nil && pod.Problem.Code != "" {
		return time.Time{}
	} else if pod != nil {
		return pod.Created.Add(unreadyLimit)
	}
	// The controller gets a moment to act on the pod that has last become available.
	for _, pod := range w.workload.Pods {
		if next := cmp.Or(pod.AvailableAt(), pod.ReadySince).Add(5 * time.Second); next.After(at) {
			at = next
		}
	}
	return at
}

// decide applies the policy, and then what is known of room. It returns a move or a wait.
func (w *workloadDrain) decide() (*Verdict, *waiting.Wait) {
	verdict, request := Decide(&w.view, w.rules), &w.drain.request
	if len(w.view.ToMove)+len(w.view.Surged) > 0 && !w.view.Manual {
		w.pollHealth(false)
	}
	switch misfit := w.misfit; {
	case verdict.Await == AwaitPerson:
		w.status.wantsOutage = true
		return nil, w.explainPerson(verdict.Pods[0].Object)
	case verdict.Await != Nothing:
		// An outage keeps its place in the queue while its health is being read.
		w.status.wantsOutage = verdict.Wave == Outage && w.health.wait.Finding == ""
		return nil, new(w.explain(verdict))
	case misfit == nil, verdict.NeedsNoRoom, misfit.onlyWithoutSurge && !verdict.Surge:
		return new(verdict), nil
	case misfit.spotPool != "", misfit.contested != nil:
		return nil, new(w.explainMisfit())
	case request.AllowPending && w.accepted(finding.Downtime):
		verdict.Wave = Disruptive
	case misfit.growthHelps && request.Target.MayGrow, !w.drainer.leavesToScheduler(w.workload):
		return nil, new(w.explainMisfit())
	}
	// The operator lets the scheduler try, which it does for one pod at a time.
	if w.view.Missing() > 0 && verdict.Wave != Harmless || w.view.Stopping > 0 {
		return nil, new(w.explainReplacement())
	}
	// It may have to go along with others, or stay down until there is a pool for it, so it takes no turn.
	verdict.NeedsNoRoom, verdict.More, verdict.Wave = true, 0, min(verdict.Wave, Disruptive)
	return new(verdict), nil
}

// excusedPods is how many missing pods need not hold up the end of the drain. They still count against further moves.
func (w *workloadDrain) excusedPods(toMove int) int {
	view := &w.view
	failing := toMove == 0 && view.Missing() > 0 && w.explainFailure() != nil
	if failing && (w.drain.request.Target.GivenUp || w.accepted(finding.Unready)) {
		return view.Missing()
	}
	terminating := 0
	for _, pod := range w.leftBehind {
		if pod.Terminating() {
			terminating++
		}
	}
	excused := len(w.leftBehind) - terminating
	if !view.Interchangeable {
		// Other controllers than a Deployment's replace a pod only once it is gone, which will be with its node.
		excused += min(terminating, max(view.Replicas-view.Live, 0))
	}
	return excused
}

// classifyPods sets stopping and leftBehind, and returns the pods that have yet to be moved, apart from a number that
// are like them and come furtherOn. It also counts the available pods that will be deleted with their nodes, on which the workload cannot count.
func (w *workloadDrain) classifyPods() (toMove []*cluster.Pod, furtherOn, goWithNodes int) {
	d, givenUp := w.drainer, cannotLeave(&w.view, w.returns) && w.accepted(finding.Returns)
	w.noteArrivals()
	next := w.seen
	if !givenUp {
		next = w.nextPods()
	}
	w.stopping, w.leftBehind = nil, nil
	d.toMove = slices.Grow(d.toMove, len(next))
	toMove, tried := d.toMove, 0
	for _, pod := range next {
		switch request := d.requests.of(pod); {
		case !w.drain.mustMove(pod) || pod.Gone():
		case w.cannotStop(pod) && w.accepted(finding.Terminating):
			w.leftBehind = append(w.leftBehind, pod)
		case pod.Terminating() || request.Evicts():
			w.stopping = append(w.stopping, pod)
		case pod.Detached() || request == workload.DetachRequested:
		case d.requests.find(pod) != nil:
			// A pod that was tried before goes first, so that a lost reply is settled before anything else.
			toMove = slices.Insert(toMove, tried, pod)
			tried++
		default:
			toMove = append(toMove, pod)
		}
	}
	slices.SortFunc(w.stopping, cluster.ComparePods)
	if !givenUp || unacceptedLoss(workload.Losses(d.state, w.workload, toMove), d.settings.Accepted) != nil {
		return toMove, len(w.seen) - len(next), 0
	}
	w.leftBehind = append(w.leftBehind, toMove...)
	for _, pod := range toMove {
		if workload.Available(d.state, pod) {
			goWithNodes++
		}
	}
	return nil, 0, goWithNodes
}

func (w *workloadDrain) cannotStop(pod *cluster.Pod) bool {
	return pod.Terminating() && (workload.Overdue(w.drain.state, pod) || !pod.Host().Ready)
}

// noteProgress counts only a new low in the work that is left, so that a pod which flaps or comes back is no progress.
func (w *workloadDrain) noteProgress(toMove int) {
	pods := toMove + len(w.stopping) + len(w.view.Detached)
	// Stopping a pod makes one missing, so a pod that has yet to leave counts for more.
	work := 2*pods + w.view.Missing()
	if w.leastWork < 0 {
		w.leastWork, w.fewestPods = work, pods
	}
	if work < w.leastWork {
		w.leastWork, w.drain.report.Progressed = work, true
		w.drainer.progress++
	}
	if w.view.Missing() == 0 && len(w.stopping) == 0 && pods < w.fewestPods {
		w.fewestPods, w.returns = pods, 0
	}
}

// firstToFail is the pod to move whose unreadiness will soonest count as a failure, or nil if there is none.
func (w *workloadDrain) firstToFail() (first *cluster.Pod, at time.Time) {
	for _, pod := range w.view.ToMove {
		if pod.Serving || hasFailed(&w.view, w.rules, pod) {
			continue
		}
		if fails := w.drain.state.Now.Add(unreadyLimit - pod.UnreadyFor); first == nil || fails.Before(at) {
			first, at = pod.Object, fails
		}
	}
	return first, at
}

// hasPodUnderWay tells, after a crash, this drain's canary from a pod that another drain is moving.
func (w *workloadDrain) hasPodUnderWay() bool {
	return len(w.stopping) > 0 || slices.ContainsFunc(w.workload.Pods, func(pod *cluster.Pod) bool {
		boundForTarget := pod.Node == "" || pod.Host() != nil && pod.Pool() == w.drain.request.Target.Pool
		arriving := boundForTarget && pod.Live() && !workload.Available(w.drain.state, pod)
		return arriving || pod.Detached() && w.drain.mustMove(pod)
	})
}

// goesBeforeDisruptive reports whether the workload can move with no downtime and without following another.
func (w *workloadDrain) goesBeforeDisruptive() bool {
	view, move := &w.view, w.status.move
	hasDowntime := view.Required == 1 && !Surges(view, w.rules.Surge)
	isDisruptive := view.Lifecycle != workload.Replicated || hasDowntime || view.MayReturn() || move != nil && move.Wave >= Disruptive ||
		w.status.wantsOutage || w.status.inOutage || len(w.pulls) > 0
	mayFollowOne := w.misfit != nil && w.misfit.Cause == fit.PodAffinity
	return !isDisruptive && !mayFollowOne
}
