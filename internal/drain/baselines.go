package drain

import (
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/workload"
)

// A pod that has restarted is taken to have recovered once it has been Ready for this long.
const recoveryTime = 5 * time.Minute

// tightenBaseline follows a workload's recovery. Otherwise a pod that was only starting when the run began, or has been
// fixed since, would let one more pod be down for the rest of the run.
func (d *Drainer) tightenBaseline(w *cluster.Workload) {
	baseline := d.baselines[w.UID]
	if baseline.Unavailable == 0 && !baseline.Changing {
		return
	}
	view := d.describe(w)
	healthy := view.Available
	for _, pod := range w.Pods {
		// A new pod of a crashing workload may just not have crashed yet. One that is about to be moved gets no more time.
		proven := d.state.Now.Sub(pod.ReadySince) >= recoveryTime || pod.Restarts == 0 && d.isOnEmptyingNode(pod)
		counted := workload.Available(d.state, pod) && !pod.Detached() && d.requests.of(pod) == workload.NoRequest
		if baseline.Crashing && counted && !proven {
			healthy--
		}
	}
	baseline.Changing = baseline.Changing && view.Changing()
	if healthy > 0 {
		baseline.Unavailable = min(baseline.Unavailable, max(view.Replicas-healthy, 0))
	}
	d.setBaseline(w, baseline)
}

// updateBaseline is called before each decision about a workload.
func (d *Drainer) updateBaseline(w *cluster.Workload) {
	d.tightenBaseline(w)
	baseline := d.baselines[w.UID]
	if _, scaled := d.state.Replicas(w); !scaled && baseline.Size == 0 && workload.LifecycleOf(d.state, w) == workload.Replicated {
		// A pod that is stopping may or may not have a replacement yet, so the size cannot be told then.
		if counts := d.describe(w); counts.Stopping == 0 {
			baseline.Size = counts.Live
		}
	}
	// Only what is missing at the moment of acceptance is given up. Otherwise a workload whose replacements all fail
	// would be evicted pod by pod.
	if !baseline.UnreadyAccepted && d.accepted(finding.Unready, w) {
		counts := d.describe(w)
		missing := counts.Replicas - counts.Available - counts.Stopping - len(counts.Detached)
		baseline.UnreadyAccepted, baseline.Unavailable = true, max(baseline.Unavailable, missing)
	}
	baseline.GatesTimedOut = baseline.GatesTimedOut || d.accepted(finding.Unhealthy, w)
	d.setBaseline(w, baseline)
}

func (d *Drainer) setBaseline(w *cluster.Workload, baseline workload.Baseline) {
	if baseline != d.baselines[w.UID] {
		d.baselines[w.UID], d.changedBaselines[w.UID] = baseline, baseline
		d.forgetView(w)
	}
}
