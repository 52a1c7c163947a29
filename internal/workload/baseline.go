package workload

import (
	"encoding/hex"
	"hash/fnv"
	"math"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
)

// Baseline is what was wrong with a workload before the run, and so is not waited for. It is journaled, because after a
// crash nothing else tells a pod that we moved from one that was never healthy.
type Baseline struct {
	// Unavailable is how many of its pods were not available.
	Unavailable int `json:"missing,omitempty"`
	// Crashing is set when a pod was restarting. Such a pod is Ready now and then, which is no recovery.
	Crashing bool `json:"flaps,omitempty"`
	// Changing is set when it had more pods than it wanted, or was part-way through a rollout.
	Changing bool `json:"unsettled,omitempty"`
	// UnreadyAccepted is set once an accepted unready finding has been added to Unavailable.
	UnreadyAccepted bool `json:"waived,omitempty"`
	// GatesTimedOut is set if its load balancer's readiness gate says nothing, since it passed for none of its pods.
	GatesTimedOut bool `json:"gatesTimedOut,omitempty"`
	// Size is how many pods a workload of unknown scale had when it was first to be moved.
	Size int `json:"size,omitempty"`
}

// Baselines has an entry for each workload of which there is something to say.
type Baselines map[types.UID]Baseline

// allUnavailable stands for every pod, however the workload is scaled later.
const allUnavailable = math.MaxInt32

// TakeBaselines records what is wrong now.
func TakeBaselines(state *cluster.State) Baselines {
	describer, baselines := NewDescriber(state, plan.Settings{}), Baselines{}
	for _, w := range state.Workloads() {
		if baseline := describer.baselineOf(w); baseline != (Baseline{}) {
			baselines[w.UID] = baseline
		}
	}
	return baselines
}

func (d *Describer) baselineOf(w *cluster.Workload) Baseline {
	v := d.Describe(w, Baseline{GatesTimedOut: allGatesTimedOut(w)}, NoRequests)
	switch {
	case v.Lifecycle != Replicated:
		return Baseline{}
	// One failing pod of a DaemonSet may be its node's fault, and says nothing about new nodes.
	case w.Kind == cluster.KindDaemonSet && (v.Live > 0 && v.Available*2 <= v.Live || w.Owner.Problem.Code != ""):
		return Baseline{Unavailable: allUnavailable}
	case w.Kind == cluster.KindDaemonSet:
		return Baseline{}
	}
	baseline := Baseline{Unavailable: v.Missing(), Changing: v.Changing(), GatesTimedOut: v.Baseline.GatesTimedOut}
	for _, pod := range w.Pods {
		if onlyTooYoung := pod.Serving() && !Available(d.state, pod); onlyTooYoung {
			baseline.Unavailable = max(baseline.Unavailable-1, 0)
		}
		baseline.Crashing = baseline.Crashing || pod.Live() && !pod.Ready() && pod.Restarts > 0
	}
	if baseline.Unavailable > 0 && baseline.Unavailable == v.Replicas {
		baseline.Unavailable = allUnavailable
	}
	return baseline
}

func allGatesTimedOut(w *cluster.Workload) bool {
	some := false
	for _, pod := range w.Pods {
		if pod.Serving() && !pod.GateTimedOut {
			return false
		}
		some = some || pod.Serving()
	}
	return some
}

// Broken reports whether the workload was not whole before the run, or the operator has given up on pods of it.
func (b Baseline) Broken() bool { return b.Unavailable > 0 || b.Crashing || b.UnreadyAccepted }

// Changing reports whether the workload's own controller may be about to stop pods. After a scale-down the extra pods
// look spare, but the controller and the drain would each take them.
func (v *View) Changing() bool { return v.Live > v.Replicas || v.RollingOut }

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
	return hex.EncodeToString(hash.Sum(nil))
}
