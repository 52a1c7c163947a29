package drain

import (
	"cmp"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// wave orders moves by what they cost.
type wave int

const (
	// free moves take no available pod away: the pod is not ready, or its replacement already is.
	free wave = iota
	// spare moves leave the workload serving.
	spare
	// last moves leave a gap, lose something for good, or are likely to be in vain.
	last
	waves
)

// A pod that has come back this many times in a row is not evicted again.
const mostReturns = 3

// move is what a workload could do now, if its wave's turn has come and a pod fits elsewhere.
type move struct {
	wave wave
	// pods could each go, and are in the order in which they are tried.
	pods   []*cluster.Pod
	detach bool
	// unplaced is set when no replacement has to be found room for.
	unplaced bool
	// alone is set when no pod can be created while this one is away.
	alone bool
	// more is how many of the pods may go along with the first, before the workload is looked at again.
	more int
	// risk ranks the workload as a canary, lowest first.
	risk int
}

// verdict is all that one look at a workload finds.
type verdict struct {
	// unmoved is set until every replacement is available, and unfinished until the pods are gone as well.
	unmoved, unfinished bool
	// holdsGaps is set while the last wave has to wait for this workload.
	holdsGaps bool
	// onTrial is set while a pod of it may be showing whether anything starts on the target.
	onTrial bool
	// inFlight is set while pods of it are being replaced, and nothing is wrong with that.
	inFlight bool
	next     *move
	// wait is nil if it is whole and only its turn is awaited. lastWait is the one before a move that is being tried again.
	wait, lastWait *Wait
	lookAt         time.Time
	// crowdedOut are its Pending pods that only more nodes of the target would take.
	crowdedOut []*cluster.Pod
	// left are its pods that may be deleted with the pool, and keep how many available pods it must have by then.
	left []*cluster.Pod
	keep int
}

// sight is a workload as one look finds it.
type sight struct {
	*emptying
	entry *entry
	w     *cluster.Workload
	census
	Approach
	goal     int
	hasParts bool
	// staying are its pods on the source that have yet to be moved, and going those that are on their way out.
	staying, going []*cluster.Pod
	// left may be deleted with the pool.
	left []*cluster.Pod
}

func (e *emptying) look(en *entry) verdict {
	w := en.workload
	failed := e.failedRequest(w)
	e.revise(w)
	s := sight{emptying: e, entry: en, w: w, census: e.census(w)}
	s.Approach = e.assessor.assess(w, e.policy, s.wanted, e.baselines[w.UID].Missing)
	s.goal, s.hasParts = e.goal(w, s.census), e.state.Parts(w) != nil
	e.updateFlight(w, s.census)

	v := verdict{lookAt: s.changesAt}
	s.left = s.sortPods()
	v.left = s.left
	short := s.goal - s.available
	s.noteProgress(max(short, 0))
	if s.stranded && e.MayStrand && e.accepted(Downtime, w) {
		s.goal, short = min(s.goal, s.available), min(short, 0)
	}
	short -= s.excused()
	v.keep = min(s.goal, s.available+short)
	v.unmoved = len(s.staying)+len(s.detached) > 0 || short > 0
	v.unfinished = v.unmoved || len(s.going) > 0
	if !v.unfinished {
		return v
	}
	v.onTrial = !e.Proven && (short > 0 || len(s.detached) > 0) && (e.canary == en || s.underWayHere())

	crowdedOut, lookAgain := s.findCrowdedOut()
	v.crowdedOut, v.lookAt = crowdedOut, earlier(v.lookAt, lookAgain)
	if s.available < len(w.Pods) {
		_, fails := s.firstToFail()
		v.lookAt = earlier(v.lookAt, fails)
	}

	if until := s.startingUntil(); until.After(s.state.Now) {
		v.lookAt = earlier(v.lookAt, until)
	}
	if failed != nil {
		v.wait, v.lookAt = refusal(failed), earlier(v.lookAt, failed.retryAt)
	} else {
		v.next, v.wait = s.decide()
	}
	if v.next != nil && en.misfit != nil {
		v.next, v.wait = s.withoutRoom(v.next)
	}
	if v.wait == nil && short > 0 {
		// Its next move may not get a turn until this one has ended.
		v.wait = s.awaitArrival()
	}
	v.inFlight = (short > 0 || len(s.detached) > 0) && (v.wait == nil || !v.wait.Trouble)
	v.holdsGaps = s.holdsGaps(v.next, short)
	return v
}

// excused is how many missing pods need not hold up the end of the drain. They still count against further moves.
func (s *sight) excused() int {
	failing := len(s.staying) == 0 && s.available < s.goal && s.troubledReplacement() != nil
	if failing && (s.SameShape || s.accepted(Unready, s.w)) {
		return s.goal - s.available
	}
	stopping := 0
	for _, pod := range s.left {
		if pod.Terminating() {
			stopping++
		}
	}
	// Some controllers replace a pod only once it is gone, which one that is left behind will be with its pool.
	blocked := 0
	if s.w.Kind != cluster.KindDeployment {
		blocked = min(stopping, max(s.wanted-s.live, 0))
	}
	return len(s.left) - stopping + blocked
}

// sortPods fills staying and going, and returns the pods that are left behind.
func (s *sight) sortPods() (left []*cluster.Pod) {
	en := s.entry
	s.noteArrivals()
	s.staying = make([]*cluster.Pod, 0, len(en.seen))
	tried := 0
	for _, pod := range en.seen {
		switch r := s.requests[pod]; {
		case !s.onSource(pod):
		case s.overdue(pod) && s.accepted(Terminating, s.w):
			left = append(left, pod)
		case pod.Terminating() || r.evicts():
			s.going = append(s.going, pod)
		case pod.Detached() || r.detaches():
		case r != nil:
			// A pod that was tried before goes first, so that a lost reply is settled before anything else.
			s.staying = slices.Insert(s.staying, tried, pod)
			tried++
		default:
			s.staying = append(s.staying, pod)
		}
	}
	if s.keepsReturning() && s.accepted(Returns, s.w) && s.awaitLossConsent(s.staying) == nil {
		left, s.staying = append(left, s.staying...), nil
		for _, pod := range left {
			if Available(s.state, pod) {
				s.available--
			}
		}
	}
	slices.SortFunc(s.going, cluster.ComparePods)
	return left
}

// noteArrivals brings the entry's list of pods up to date. It seldom gains one, so it is seldom sorted.
func (s *sight) noteArrivals() {
	en := s.entry
	en.seen = slices.DeleteFunc(en.seen, func(pod *cluster.Pod) bool { return pod.Gone() || pod.Workload() != s.w })
	if s.countOnSource(en.seen) == s.countOnSource(s.w.Pods) {
		return
	}
	known := make(map[*cluster.Pod]bool, len(en.seen))
	for _, pod := range en.seen {
		known[pod] = true
	}
	for _, pod := range s.w.Pods {
		if !s.onSource(pod) || known[pod] {
			continue
		}
		if en.seen = append(en.seen, pod); en.evicted && pod.Host().Unschedulable {
			en.returns++
		}
	}
	slices.SortFunc(en.seen, compareToEvict)
}

func (e *emptying) countOnSource(pods []*cluster.Pod) int {
	count := 0
	for _, pod := range pods {
		if e.onSource(pod) {
			count++
		}
	}
	return count
}

// compareToEvict has a StatefulSet go from its highest ordinal down, as in its own rollout, and others node by node.
func compareToEvict(a, b *cluster.Pod) int {
	if a.Controller.Kind == cluster.KindStatefulSet && b.Controller.Kind == cluster.KindStatefulSet {
		return cmp.Or(cmp.Compare(ordinal(b), ordinal(a)), cmp.Compare(a.Name, b.Name))
	}
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
}

func (s *sight) overdue(pod *cluster.Pod) bool {
	return pod.Terminating() && (!s.state.Now.Before(pod.GraceEnds.Add(stopAllowance)) || !pod.Host().Ready)
}

func (s *sight) keepsReturning() bool { return s.Bound || s.entry.returns >= mostReturns }

// noteProgress counts a new low in the work that is left. A pod that flaps or comes back reaches none, and nor does scaling.
func (s *sight) noteProgress(short int) {
	en := s.entry
	pods := len(s.staying) + len(s.going) + len(s.detached)
	work := 2*pods + short
	en.wanted = s.wanted
	if en.leastWork < 0 {
		en.leastWork, en.fewestPods = work, pods
	}
	if work < en.leastWork {
		en.leastWork = work
		s.progress++
		s.report.Progressed = true
	}
	if short == 0 && len(s.going) == 0 && pods < en.fewestPods {
		en.fewestPods, en.returns = pods, 0
	}
}

// underWayHere tells, after a crash, this pool's canary from a pod that another pool's drain is moving.
func (s *sight) underWayHere() bool {
	return len(s.going) > 0 || slices.ContainsFunc(s.w.Pods, func(pod *cluster.Pod) bool {
		arriving := pod.Node == "" || pod.Host() != nil && pod.Pool() == s.Target
		return pod.Live() && arriving && !Available(s.state, pod) || pod.Detached() && s.onSource(pod)
	})
}

func (s *sight) holdsGaps(next *move, short int) bool {
	misfit := s.entry.misfit
	switch {
	case s.Method != Evict && s.Method != Surge, s.Returns != "", next != nil && next.wave == last:
		return false
	case misfit != nil && misfit.Cause == fit.PodAffinity:
		// It may have to follow a pod of the last wave.
		return false
	}
	return len(s.staying)+len(s.detached) > 0 || short > 0
}
