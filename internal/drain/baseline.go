package drain

import (
	"fmt"
	"hash/fnv"
	"math"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

// Baseline is what was wrong with a workload before the run, and so is not waited for. It is journaled, because after a
// crash nothing else tells a pod that we moved from one that was never well.
type Baseline struct {
	// Missing is how many of its pods were not available.
	Missing int `json:"missing,omitempty"`
	// Flaps is set when a pod was crashing. Such a pod is Ready now and then, which is no recovery.
	Flaps bool `json:"flaps,omitempty"`
	// Unsettled is set when it had more pods than it wanted, or was part-way through a rollout.
	Unsettled bool `json:"unsettled,omitempty"`
}

// Baselines has an entry for each workload that was not well.
type Baselines map[types.UID]Baseline

// allMissing stands for every pod, however the workload is scaled later.
const allMissing = math.MaxInt32

// TakeBaselines records what is wrong now.
func TakeBaselines(state *cluster.State) Baselines {
	baselines := Baselines{}
	for _, w := range state.Workloads() {
		if baseline := baselineOf(state, w); baseline != (Baseline{}) {
			baselines[w.UID] = baseline
		}
	}
	return baselines
}

func baselineOf(state *cluster.State, w *cluster.Workload) Baseline {
	if w.Kind == cluster.KindPod || RunsToCompletion(state, w) {
		return Baseline{}
	}
	c := takeCensus(state, w, nil, 0)
	if w.Kind == cluster.KindDaemonSet {
		// One sick pod on one sick node says nothing about new nodes.
		if c.live > 0 && c.available*2 <= c.live || w.Owner.Problem.Reason != "" {
			return Baseline{Missing: allMissing}
		}
		return Baseline{}
	}
	baseline := Baseline{Missing: max(c.wanted-c.available, 0), Unsettled: unsettled(w, c)}
	for _, pod := range w.Pods {
		if pod.Ready() && Serving(pod) && !Available(state, pod) {
			baseline.Missing = max(baseline.Missing-1, 0)
		}
		baseline.Flaps = baseline.Flaps || pod.Live() && !pod.Ready() && pod.Restarts > 0
	}
	if baseline.Missing > 0 && baseline.Missing == c.wanted {
		baseline.Missing = allMissing
	}
	return baseline
}

// unsettled reports whether the workload's own controller may be about to stop pods. After a scale-down the surplus
// looks spare, but the controller and we would each take it.
func unsettled(w *cluster.Workload, c census) bool {
	return c.live > c.wanted || w.Owner != nil && w.Owner.Rolling
}

// heal tightens a baseline once the workload has been seen better off, so that a pod that was only starting when the
// run began does not widen the budget for good.
func (d *Drain) heal(w *cluster.Workload) {
	was, broken := d.baselines[w.UID]
	if !broken || w.Kind == cluster.KindDaemonSet {
		return
	}
	c := d.census(w)
	now := was
	now.Unsettled = was.Unsettled && unsettled(w, c)
	if !was.Flaps && c.available > 0 {
		now.Missing = min(was.Missing, max(c.wanted-c.available, 0))
	}
	if now != was {
		d.setBaseline(w.UID, now)
	}
}

func (d *Drain) setBaseline(uid types.UID, baseline Baseline) {
	d.baselines[uid] = baseline
	d.news.Baselines[uid] = baseline
}

// Fingerprint is a short stand-in for a workload's UID, so that a journal can list thousands. Two that collide only
// make a drain wait for one workload more.
func Fingerprint(uid types.UID) string {
	hash := fnv.New32a()
	hash.Write([]byte(uid))
	return fmt.Sprintf("%08x", hash.Sum32())
}
