package workload

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
)

// PDBs is what a workload's PodDisruptionBudgets mean for a drain.
type PDBs struct {
	// KeepsAPod is set if they cover every pod and never let all go. SetsThePace adds that there is only one, since PDBs
	// for single roles, such as an operator makes, do not say how many pods may go at once.
	KeepsAPod, SetsThePace bool
	// Blocking allows no eviction even with every replica healthy. BlockingWhileDegraded allows none without the pods
	// that were unavailable before the run, and BlockingAtMinimum none at the autoscaler's minimum. At most one is set.
	Blocking, BlockingWhileDegraded, BlockingAtMinimum *cluster.PDB
	// Overlapping are the PDBs of a pod that has more than one, which makes it impossible to evict.
	Overlapping []*cluster.PDB
	// AllowedForItAlone is how many pods may go now. It is 1 under a PDB that covers another workload too.
	AllowedForItAlone int
	// Shared is set if that is so.
	Shared bool
}

func describePDBs(state *cluster.State, w *cluster.Workload, unavailable int) PDBs {
	var p PDBs
	uncovered := false
	for pod := range w.Distinct() {
		uncovered = uncovered || pod.Live() && len(pod.PDBs()) == 0
		if pod.Live() && len(pod.PDBs()) > 1 {
			p.Overlapping = slices.Clone(pod.PDBs())
		}
	}
	pdbs, keepsSome := pdbsOf(w), false
	for _, pdb := range pdbs {
		expected := expectedPods(state, pdb)
		switch desired := pdb.DesiredHealthy(expected); {
		case desired >= expected:
			p.Blocking, p.BlockingWhileDegraded = pdb, nil
		case unavailable > 0 && desired >= expected-unavailable && p.Blocking == nil:
			p.BlockingWhileDegraded = pdb
		case desired > 0:
			keepsSome = true
		}
	}
	p.KeepsAPod = keepsSome && !uncovered || p.Blocking != nil || p.BlockingWhileDegraded != nil
	p.SetsThePace = keepsSome && !uncovered && len(pdbs) == 1
	return p
}

// blockingAt returns a PDB that would allow no eviction if the workload had this many replicas fewer, or nil.
func blockingAt(state *cluster.State, w *cluster.Workload, fewer int) *cluster.PDB {
	for _, pdb := range pdbsOf(w) {
		if expected := expectedPods(state, pdb) - fewer; fewer > 0 && pdb.DesiredHealthy(expected) >= expected {
			return pdb
		}
	}
	return nil
}

// allowances are how many more healthy pods each PDB lets go, worked out when first needed.
type allowances struct {
	state    *cluster.State
	requests Requests
	allowed  []allowance
	shared   bool
}

type allowance struct {
	pdb  *cluster.PDB
	pods int
}

func newAllowances(state *cluster.State, requests Requests) *allowances {
	return &allowances{state: state, requests: requests}
}

// allow foresees the answer of EvictionREST.Create in the API server, so that no request is spent on asking.
func (a *allowances) allow(pod *cluster.Pod) bool {
	pdbs := pod.PDBs()
	if len(pdbs) == 0 || pod.Phase == corev1.PodPending {
		return true
	}
	if len(pdbs) > 1 {
		return false
	}
	pdb, status := pdbs[0], &pdbs[0].Status
	if !pod.Ready() {
		satisfied := status.Healthy >= status.DesiredHealthy && status.DesiredHealthy > 0
		return pdb.AlwaysAllowUnready || satisfied || status.Allowed > 0
	}
	i := slices.IndexFunc(a.allowed, func(known allowance) bool { return known.pdb == pdb })
	if i < 0 {
		i, a.allowed = len(a.allowed), append(a.allowed, allowance{pdb, a.count(pdb, pod.Workload())})
	}
	// A pod on a lost node has been left out of the count already.
	return a.allowed[i].pods > 0 || !pod.Serving() && status.Allowed > 0
}

// count goes by the pods as well as the status, which lags behind them and ignores minReadySeconds and lost nodes.
func (a *allowances) count(pdb *cluster.PDB, w *cluster.Workload) int {
	if pdb.Status.Stale || pdb.Status.SyncFailed != "" {
		return 0
	}
	healthy, unanswered := 0, 0
	for pod, count := range pdb.Distinct() {
		a.shared = a.shared || pod.Workload() != w
		if request := a.requests(pod); request == EvictionSent {
			unanswered++
		} else if !request.Evicts() && Available(a.state, pod) {
			healthy += count
		}
	}
	return min(pdb.Status.Allowed-unanswered, healthy-pdb.Status.DesiredHealthy)
}

func (a *allowances) least() int {
	least := math.MaxInt
	if a.shared {
		// Workloads take turns under a shared PDB. One that took all of it could fall to its last pod.
		least = 1
	}
	for _, allowed := range a.allowed {
		least = min(least, allowed.pods)
	}
	return least
}

func pdbsOf(w *cluster.Workload) []*cluster.PDB {
	var pdbs []*cluster.PDB
	for pod := range w.Distinct() {
		if pdbs == nil && pod.Live() {
			pdbs = slices.Clip(pod.PDBs())
		}
		for _, pdb := range pod.PDBs() {
			if pod.Live() && !slices.Contains(pdbs, pdb) {
				pdbs = append(pdbs, pdb)
			}
		}
	}
	return pdbs
}

// expectedPods is how many pods a PDB covers when all is well, as getExpectedPodCount in the disruption controller has it.
func expectedPods(state *cluster.State, pdb *cluster.PDB) int {
	var counted []*cluster.Workload
	expected := 0
	for pod, count := range pdb.Distinct() {
		w := pod.Workload()
		replicas, scaled := state.Replicas(w)
		switch {
		case !scaled && !pod.Finished():
			expected += count
		case scaled && !slices.Contains(counted, w):
			counted = append(counted, w)
			expected += replicas - podsOutside(w, pdb)
		}
	}
	return expected
}

func podsOutside(w *cluster.Workload, pdb *cluster.PDB) int {
	// With a percentage or a maximum, the controller goes by the owner's scale whichever pods the PDB selects.
	if pdb.MinAvailable == nil || pdb.MinAvailable.Type != intstr.Int {
		return 0
	}
	n := 0
	for pod, count := range w.Distinct() {
		if pod.Live() && !slices.Contains(pod.PDBs(), pdb) {
			n += count
		}
	}
	return n
}
