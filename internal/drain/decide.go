package drain

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

// decide finds the workload's next move, or else what it waits for.
func (s *sight) decide() (*move, *Wait) {
	if len(s.detached) > 0 {
		return s.finishSurge()
	}
	if len(s.staying) == 0 {
		return nil, s.awaitArrival()
	}
	if wait := s.awaitConsent(); wait != nil {
		return nil, wait
	}
	if s.Method == Bare || s.Method == AwaitJob {
		return s.within(&move{wave: last, unplaced: true}, s.staying)
	}
	if s.wanted == 0 {
		return nil, s.awaitController()
	}
	if unready := without(s.staying, s.worthKeeping); len(unready) > 0 {
		next, wait := s.within(&move{wave: free}, unready)
		if next != nil && s.entry.misfit == nil || len(unready) == len(s.staying) {
			return next, wait
		}
	}
	return s.moveReady()
}

// without leaves its argument as it is. It makes no copy in the usual cases, where all pods or none are dropped.
func without(pods []*cluster.Pod, drop func(*cluster.Pod) bool) []*cluster.Pod {
	for len(pods) > 0 && drop(pods[0]) {
		pods = pods[1:]
	}
	if !slices.ContainsFunc(pods, drop) {
		return pods
	}
	return slices.DeleteFunc(slices.Clone(pods), drop)
}

// A pod that has not served for this long has failed, and is not just waiting for its peers or for a dependency.
const unreadyPatience = 2 * time.Minute

// worthKeeping reports whether evicting the pod would cost the workload something. One that has only just turned
// unready would: the members of a quorum do so together when one of them moves.
func (s *sight) worthKeeping(pod *cluster.Pod) bool {
	if pod.Serving() || !s.hasFailed(pod) {
		return true
	}
	if pod.Problem.Reason != "" || s.baselines[s.w.UID].Missing > 0 {
		return false
	}
	// It may be about to be Ready: as the only pod, sooner than a replacement, and after a return, in the same place.
	return s.entry.returns > 0 || s.available == 0 && s.Method == Surge
}

// hasFailed reports whether a pod that is not serving should not be expected to serve again where it is.
func (s *sight) hasFailed(pod *cluster.Pod) bool {
	baseline, since := s.baselines[s.w.UID], pod.NotServingSince()
	noWorseThanBefore := s.available >= s.goal
	switch {
	case s.state.Now.Sub(since) >= unreadyPatience:
		return true
	case !since.After(s.policy.Began):
		return baseline.Missing > 0 || noWorseThanBefore
	case pod.NeverReady():
		// It is on machines that are being given up, or else it replaces a pod that had failed before the run.
		return s.Abandoned || noWorseThanBefore
	}
	return noWorseThanBefore && (baseline.Flaps || baseline.Waived)
}

// firstToFail is the pod on the source whose unreadiness will soonest count as a failure, or nil if there is none.
func (s *sight) firstToFail() (first *cluster.Pod, at time.Time) {
	for _, pod := range s.staying {
		if pod.Serving() || s.hasFailed(pod) {
			continue
		}
		if fails := pod.NotServingSince().Add(unreadyPatience); first == nil || fails.Before(at) {
			first, at = pod, fails
		}
	}
	return first, at
}

func (s *sight) moveReady() (*move, *Wait) {
	if unsettled(s.state, s.w, s.census) && (!s.baselines[s.w.UID].Unsettled || s.state.Now.Before(s.startingUntil())) {
		return nil, s.awaitController()
	}
	// Our own rule goes by what the workload wants, so that a stuck rollout's extra pods are never counted as spare.
	down := s.goal - min(s.available, s.wanted)
	lastPod := s.available <= 1
	if down >= s.Limit || down > 0 && (lastPod || s.Method == Surge || s.troubledReplacement() != nil) {
		return nil, s.awaitArrival()
	}
	ready := without(s.staying, func(pod *cluster.Pod) bool { return !Available(s.state, pod) })
	if len(ready) == 0 {
		return nil, s.awaitArrival()
	}
	if ready = without(ready, s.outOfOrder); len(ready) == 0 {
		return nil, s.awaitOrder()
	}
	next := &move{wave: spare, risk: s.canaryRisk()}
	if s.Returns != "" {
		next.wave = last
	}
	if s.Method == Surge && s.entry.misfit.allowsSurge() {
		next.pods, next.detach = ready, true
		return next, nil
	}
	if spare := without(ready, s.lastOfItsPart); !lastPod && len(spare) > 0 {
		next.more = s.moreAtOnce(down)
		return s.within(next, spare)
	}
	if down > 0 {
		return nil, s.awaitArrival()
	}
	mayStop := without(ready, func(pod *cluster.Pod) bool { return !s.downtimeAccepted(pod) })
	if len(mayStop) == 0 {
		return nil, s.awaitDowntimeConsent(ready[0])
	}
	next.wave, next.alone = last, s.Webhook != nil
	return s.within(next, mayStop)
}

// startingUntil is when a rollout from before the run will count as stuck. Until then it may go on at any moment, and
// stop the same spare pod as we would.
func (s *sight) startingUntil() (until time.Time) {
	pod := s.unavailable
	switch {
	case !s.baselines[s.w.UID].Unsettled || pod != nil && pod.Problem.Reason != "":
		return until
	case pod != nil:
		return pod.Created.Add(unreadyPatience)
	}
	const controllersTurn = 5 * time.Second
	for _, pod := range s.w.Pods {
		if next := cmp.Or(availableAt(pod), pod.ReadySince).Add(controllersTurn); next.After(until) {
			until = next
		}
	}
	return until
}

// lastOfItsPart reports whether the pod is the only available one of one of a custom kind's Parts.
func (s *sight) lastOfItsPart(pod *cluster.Pod) bool {
	return s.hasParts && !slices.ContainsFunc(s.w.Pods, func(other *cluster.Pod) bool {
		return other != pod && other.Owner() == pod.Owner() && Available(s.state, other) && !s.requests.evicted(other)
	})
}

// downtimeFinding is the ID of the finding for stopping a pod that is the last of its workload or of its part.
func (s *sight) downtimeFinding(pod *cluster.Pod) string {
	if s.hasParts && s.available > 1 && pod.Owner() != nil {
		return Downtime.About(pod.Owner().ID())
	}
	return Downtime.Of(s.w)
}

func (s *sight) downtimeAccepted(pod *cluster.Pod) bool {
	return s.Exempt || s.accepted(Downtime, s.w) || s.policy.Accepted.Cover(s.downtimeFinding(pod))
}

// Workloads take turns, a pod at a time, with a look before each. A look goes through all of a workload's pods, so for
// one that has more than this it would be quadratic.
const mostPodsByTurns = 32

// moreAtOnce is how many more pods moveReady would let go, one by one, if it were asked again after each. It is sure of
// that only once a pod is missing, since some of its checks apply from then on, and only where order does not matter.
func (s *sight) moreAtOnce(down int) int {
	if len(s.w.Pods) <= mostPodsByTurns || down <= 0 || s.live >= s.wanted || s.w.Kind != cluster.KindDeployment || s.Returns != "" {
		return 0
	}
	return max(min(s.Limit-down-1, s.available-2), 0)
}

func (s *sight) canaryRisk() int {
	switch {
	case s.Webhook != nil || s.DNS:
		return 4
	case s.w.Kind != cluster.KindDeployment:
		return 3
	case s.Method == Surge:
		return 1
	case s.available < 3:
		return 2
	}
	return 0
}

// finishSurge evicts a detached pod once the workload is whole without it.
func (s *sight) finishSurge() (*move, *Wait) {
	if s.available < s.goal {
		return nil, s.awaitArrival()
	}
	slices.SortFunc(s.detached, cluster.ComparePods)
	if wait := s.awaitLossConsent(s.detached); wait != nil {
		return nil, wait
	}
	if s.available == 0 && s.wanted > 0 && s.detached[0].Serving() && !s.accepted(Downtime, s.w) {
		return nil, s.awaitArrival()
	}
	return s.within(&move{wave: free, unplaced: true}, s.detached)
}

// within narrows a move to the pods that their budgets let go.
func (s *sight) within(next *move, pods []*cluster.Pod) (*move, *Wait) {
	allowances := map[*cluster.Budget]int{}
	next.pods = without(pods, func(pod *cluster.Pod) bool { return !s.budgetAllows(pod, allowances) })
	if len(next.pods) == 0 {
		return nil, s.awaitBudget(pods[0])
	}
	for budget, allowed := range allowances {
		// Only turns spread a shared budget over its workloads. One that took it all could fall to its last pod.
		if next.more > 0 && len(workloadsUnder(budget)) > 1 {
			next.more = 0
		}
		next.more = max(min(next.more, allowed-1), 0)
	}
	return next, nil
}

// budgetAllows foresees the Eviction API's answer, so that no request is spent on asking.
func (s *sight) budgetAllows(pod *cluster.Pod, allowances map[*cluster.Budget]int) bool {
	budgets := pod.Budgets()
	if len(budgets) == 0 || pod.Phase == corev1.PodPending {
		return true
	}
	if len(budgets) > 1 {
		return false
	}
	budget := budgets[0]
	if status := budget.Status; !pod.Ready() {
		healthy := status.Healthy >= status.DesiredHealthy && status.DesiredHealthy > 0
		return budget.AlwaysAllowUnready || healthy || status.Allowed > 0
	}
	if _, known := allowances[budget]; !known {
		allowances[budget] = s.allowance(budget)
	}
	// A pod on a lost node has been left out of the allowance already.
	return allowances[budget] > 0 || !pod.Serving() && budget.Status.Allowed > 0
}

// withoutRoom decides what becomes of a move for which no node was found.
func (s *sight) withoutRoom(next *move) (*move, *Wait) {
	misfit := s.entry.misfit
	switch {
	case misfit.spotPool != "":
		return nil, s.awaitSpotConsent(misfit)
	case misfit.onlyBesideItself && !next.detach:
		return next, nil
	case s.MayStrand && s.accepted(Downtime, s.w):
		next.wave = last
	case misfit.growthHelps && s.MayGrow, !s.placementAccepted():
		return nil, s.awaitRoom(misfit)
	}
	if s.available < s.goal && next.wave != free || s.leaving > 0 {
		return nil, s.awaitArrival()
	}
	next.unplaced, next.more = true, 0
	return next, nil
}

func (s *sight) placementAccepted() bool {
	return slices.ContainsFunc([]Kind{Pinned, Untolerated, NoRoom, LocalVolume, DiskType}, func(kind Kind) bool { return s.accepted(kind, s.w) })
}
