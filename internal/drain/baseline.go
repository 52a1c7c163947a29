package drain

import (
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"time"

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
	// Waived is set once an accepted Unready finding has been folded into Missing.
	Waived bool `json:"waived,omitempty"`
	// Size is how many pods a workload of unknown scale had when it was first to be moved.
	Size int `json:"size,omitempty"`
}

// Baselines has an entry for each workload of which there is something to say.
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
	baseline := Baseline{Missing: max(c.wanted-c.available, 0), Unsettled: unsettled(state, w, c)}
	for _, pod := range w.Pods {
		if pod.Ready() && pod.Serving() && !Available(state, pod) {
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
func unsettled(state *cluster.State, w *cluster.Workload, c census) bool {
	return c.live > c.wanted || rolling(state, w)
}

// rolling is also true of a custom kind that is shifting pods from one of its ReplicaSets to another.
func rolling(state *cluster.State, w *cluster.Workload) bool {
	if w.Owner != nil {
		return w.Owner.Rolling
	}
	return slices.ContainsFunc(state.Scalers(w), func(child *cluster.Owner) bool {
		live := 0
		for _, pod := range w.Pods {
			if pod.Owner() == child && pod.Live() {
				live++
			}
		}
		return child.Rolling || live > child.Replicas
	})
}

// A pod that has restarted is taken to have recovered once it has been Ready for this long.
const recoveryTime = 5 * time.Minute

// heal tightens a baseline once the workload has been seen better off, so that a pod that was only starting when the
// run began, or has been mended since, does not widen the budget for good. Of a workload that flaps, a pod that has not
// restarted yet counts only if it is about to be moved: a new one may just not have crashed so far.
func (d *Drain) heal(w *cluster.Workload) {
	was := d.baselines[w.UID]
	if was.Missing == 0 && !was.Unsettled || w.Kind == cluster.KindDaemonSet {
		return
	}
	c := d.census(w)
	well := c.available
	for _, pod := range w.Pods {
		steady := d.state.Now.Sub(pod.ReadySince) >= recoveryTime || pod.Restarts == 0 && d.closed[pod.Pool()]
		if was.Flaps && !steady && Available(d.state, pod) && !d.requests.evicted(pod) && !d.requests.detached(pod) {
			well--
		}
	}
	now := was
	now.Unsettled = was.Unsettled && unsettled(d.state, w, c)
	if well > 0 {
		now.Missing = min(was.Missing, max(c.wanted-well, 0))
	}
	if now != was {
		d.setBaseline(w.UID, now)
	}
}

// revise brings a baseline up to date before a workload is looked at.
func (d *Drain) revise(w *cluster.Workload) {
	d.heal(w)
	was := d.baselines[w.UID]
	now := was
	if _, scaled := d.state.Replicas(w); !scaled && was.Size == 0 && w.Owner == nil && w.Kind != cluster.KindPod && !RunsToCompletion(d.state, w) {
		// Beside a pod that is stopping there may or may not be a replacement, so the size is not plain then.
		if c := d.census(w); c.leaving == 0 {
			now.Size = c.live
		}
	}
	// Only what is missing at the moment of acceptance is waived, or a workload whose replacements all fail would be
	// evicted pod by pod.
	if !was.Waived && d.accepted(Unready, w) {
		c := d.census(w)
		now.Waived, now.Missing = true, max(was.Missing, c.wanted-c.available-c.leaving-len(c.detached))
	}
	if now != was {
		d.setBaseline(w.UID, now)
	}
}

func (d *Drain) setBaseline(uid types.UID, baseline Baseline) {
	d.baselines[uid] = baseline
	d.news.Baselines[uid] = baseline
}

// Moved are the Fingerprints of the workloads that a lane has moved.
type Moved map[string]bool

// Has also knows the fingerprints of UIDs, which the journals of the first release hold.
func (m Moved) Has(w *cluster.Workload) bool {
	return len(m) > 0 && (m[Fingerprint(w)] || m[shortHash(string(w.UID))])
}

// Fingerprint is a short stand-in for a workload's ID, so that a journal can list thousands. Two that collide only make a
// drain wait for one workload more. A workload that is deleted and applied again keeps it.
func Fingerprint(w *cluster.Workload) string { return shortHash(w.ID()) }

func shortHash(text string) string {
	hash := fnv.New32a()
	hash.Write([]byte(text))
	return fmt.Sprintf("%08x", hash.Sum32())
}
