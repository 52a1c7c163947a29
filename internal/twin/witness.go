package twin

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

// witness keeps the twin's own account of harm done, which owes nothing to what a run reports.
type witness struct {
	serving cluster.Table[served]
	// blipping are the pods that Blip has made unready. They count as serving, since they will be again if left alone.
	blipping map[*cluster.Pod]bool
	violations
}

// served is how many pods of a workload are serving, and the least that this has been.
type served struct {
	now, fewest int
	// downSince is when it lost its last serving pod, and down the time that it had none before that.
	downSince time.Time
	down      time.Duration
}

func (t *Twin) startWitness(workloads []*cluster.Workload) {
	t.blipping, t.created, t.permitted = map[*cluster.Pod]bool{}, map[string]*creation{}, map[types.UID]bool{}
	t.requested = map[cluster.Zonal][]string{}
	for _, workload := range workloads {
		for _, pod := range workload.Pods {
			t.countServing(pod, +1)
		}
		count := t.serving.Of(workload)
		count.fewest = count.now
	}
}

func (t *Twin) countServing(pod *cluster.Pod, change int) {
	if pod.Serving() || len(t.blipping) > 0 && t.blipping[pod] && pod.Live() && onLiveNode(pod) {
		t.serving.Of(pod.Workload()).now += change
	}
}

func (t *Twin) noteServing(w *cluster.Workload) {
	count := t.serving.Of(w)
	count.fewest = min(count.fewest, count.now)
	switch isDown := !count.downSince.IsZero(); {
	case count.now == 0 && !isDown:
		count.downSince = t.state.Now
	case count.now > 0 && isDown:
		count.down, count.downSince = count.down+t.state.Now.Sub(count.downSince), time.Time{}
	}
}

// servedOf takes a workload of the snapshot too.
func (t *Twin) servedOf(w *cluster.Workload) served {
	if own := t.state.Workload(w.UID); own != nil {
		return *t.serving.Of(own)
	}
	return served{}
}

// Ready is how many of the workload's pods are serving now. The workload may be the snapshot's or the twin's.
func (t *Twin) Ready(w *cluster.Workload) int { return t.servedOf(w).now }

// FewestReady is the least that Ready has been, at any moment.
func (t *Twin) FewestReady(w *cluster.Workload) int { return t.servedOf(w).fewest }

// Downtime is how long Ready has been zero, in all.
func (t *Twin) Downtime(w *cluster.Workload) time.Duration {
	count := t.servedOf(w)
	if count.downSince.IsZero() {
		return count.down
	}
	return count.down + t.state.Now.Sub(count.downSince)
}
