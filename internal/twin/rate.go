package twin

import (
	"time"

	"poolmigrate/internal/cluster"
)

// GKE's guide to large clusters gives the rate at which its controllers create pods. The burst is the default of
// kube-controller-manager.
const (
	usualPodsPerSecond = 20
	largePodsPerSecond = 100
	mostNodesOfUsual   = 500
	podBurst           = 30
)

// podRate is the controllers' rate limit. Where thousands of workloads move at once, it sets the pace and not their
// PDBs. An owner makes all the pods that it lacks at once, and the next one waits the longer for it.
type podRate struct {
	perPod time.Duration
	// paidUntil is when the pods that have been created would have been, at an even rate.
	paidUntil time.Time
	// heldUp is the time for which some owner has had to wait.
	heldUp time.Duration
}

func newPodRate(nodes int) podRate {
	if nodes > mostNodesOfUsual {
		return podRate{perPod: time.Second / largePodsPerSecond}
	}
	return podRate{perPod: time.Second / usualPodsPerSecond}
}

// PodRate is how many pods the controllers create in a second at most, and for how long they have been at that limit.
func (t *Twin) PodRate() (perSecond int, atLimit time.Duration) {
	return int(time.Second / t.rate.perPod), t.rate.heldUp
}

func (r *podRate) charge(now time.Time) {
	if r.paidUntil.Before(now) {
		r.paidUntil = now
	}
	r.paidUntil = r.paidUntil.Add(r.perPod)
}

func (r *podRate) exhausted(now time.Time) bool { return r.paidUntil.Sub(now) >= podBurst*r.perPod }

// backlog is about how long the replacement of a pod that is evicted now has to wait for the rate limit.
func (t *Twin) backlog() time.Duration {
	unpaid := max(t.rate.paidUntil.Sub(t.state.Now), 0)
	return max(unpaid+time.Duration(t.dirtyOwners.length()-podBurst)*t.rate.perPod, 0)
}

// gatheringTime is for Options.MergeChanges. It is far shorter than the backlog, so that an evicted pod is seen to be missing.
func (t *Twin) gatheringTime() time.Duration {
	// The longest lets one pass meet an eviction and the end of its pod.
	const share, longest = 16, exitTime + 5*tick
	if !t.rate.exhausted(t.state.Now) {
		return 0
	}
	return min(t.backlog()/share, longest).Truncate(tick)
}

// startTime is zero where MergeChanges lets one pass meet a new pod and its readiness. The run gains nothing by that:
// the next pod joins the backlog that much sooner, and finds it that much longer. A downtime would be cut short.
func (t *Twin) startTime(pod *cluster.Pod) time.Duration {
	const share = 4
	w := pod.Workload()
	if start := t.profileOf(w).start; !t.options.MergeChanges || start > t.backlog()/share || t.serving.Of(w).now == 0 {
		return start
	}
	return 0
}
