package workload

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
)

// Pod is a pod that is to be stopped.
type Pod struct {
	// Object is the pod itself, which the policy only hands back.
	Object *cluster.Pod
	// Serving is Ready on a Ready node. Available adds that it has been so for its minReadySeconds.
	Serving, Available bool
	// Leader is set if it has to move after the others.
	Leader bool
	// Unsettled is set if it has not been available for the settling time. It is the drain that knows.
	Unsettled bool
	// Detached is set if a surge has taken it out of its ReplicaSet.
	Detached bool
	// PDBAllows is set if the Eviction API would accept its eviction.
	PDBAllows bool
	// WaitsForEarlierOrdinal is set if its StatefulSet would not create it again, because a pod before it is not available.
	WaitsForEarlierOrdinal bool
	// NeverReady is set until it is Ready for the first time, and Failing if Kubernetes says what is wrong with it.
	NeverReady, Failing bool
	// UnreadyBeforeRun and UnreadyFor are of a pod that is not Serving.
	UnreadyBeforeRun bool
	UnreadyFor       time.Duration
	// Part is set if its owner is one of several below a custom resource.
	Part *Part
}

// Part is a StatefulSet or a ReplicaSet below a custom resource.
type Part struct {
	ID        string
	Available int
}

// AddPods completes a view with the pods that have to move, in their order. The run began at the given time.
func (d *Describer) AddPods(v *View, w *cluster.Workload, toMove []*cluster.Pod, began time.Time, requests Requests) {
	pdbs, parts := newAllowances(d.state, requests), d.parts(w, requests)
	var firstMissing map[*cluster.Owner]int
	if !v.Interchangeable && v.Available < v.Replicas {
		firstMissing = d.firstUnavailableOrdinals(w, requests)
	}
	describe := func(pods []*cluster.Pod, detached bool) []Pod {
		described := make([]Pod, len(pods))
		for i, pod := range pods {
			p := &described[i]
			p.Object, p.Detached, p.PDBAllows, p.Part = pod, detached, pdbs.allow(pod), parts[pod.Owner()]
			p.Leader = v.leader != nil && v.IsLeader(pod)
			// A pod that its load balancer never found healthy has failed, unless it is all that the workload has.
			timedOut := pod.GateTimedOut && !v.Baseline.GatesTimedOut && v.Available > 0
			if p.Serving = pod.Serving() && !timedOut; p.Serving {
				p.Available = Available(d.state, pod)
			} else if pod.Host() != nil {
				since := pod.NotServingSince()
				p.NeverReady, p.Failing = pod.NeverReady(), pod.Problem.Code != ""
				p.UnreadyBeforeRun, p.UnreadyFor = !since.After(began), d.state.Now.Sub(since)
			}
			if missing, ordered := firstMissing[pod.Owner()]; ordered {
				p.WaitsForEarlierOrdinal = missing < Ordinal(pod)
			}
		}
		return described
	}
	slices.SortFunc(v.Detached, cluster.ComparePods)
	v.ToMove, v.Surged = describe(toMove, false), describe(v.Detached, true)
	v.PDB.AllowedForItAlone, v.PDB.Shared = pdbs.least(), pdbs.shared
	if len(v.Detached) > 0 {
		toMove = slices.Concat(v.Detached, toMove)
	}
	v.Losses = Losses(d.state, w, toMove)
}

// Parts describes the Parts of a custom resource that has several, by their owners.
func (d *Describer) Parts(w *cluster.Workload) map[*cluster.Owner]*Part {
	return d.parts(w, NoRequests)
}

func (d *Describer) parts(w *cluster.Workload, requests Requests) map[*cluster.Owner]*Part {
	owners := d.state.Parts(w)
	if owners == nil {
		return nil
	}
	// Pods that the custom resource makes directly are a part too.
	parts := map[*cluster.Owner]*Part{nil: {ID: w.ID()}}
	for _, owner := range owners {
		parts[owner] = &Part{ID: owner.ID()}
	}
	for _, pod := range w.Pods {
		if part := parts[pod.Owner()]; part != nil && Available(d.state, pod) && !requests(pod).Evicts() {
			part.Available++
		}
	}
	return parts
}

// firstUnavailableOrdinals has an entry for each StatefulSet with OrderedReady, whose controller creates no pod beyond
// the first that is not available. See processReplica in the StatefulSet controller.
func (d *Describer) firstUnavailableOrdinals(w *cluster.Workload, requests Requests) map[*cluster.Owner]int {
	first := map[*cluster.Owner]int{}
	for _, set := range d.state.Scalers(w) {
		if set.Kind != cluster.KindStatefulSet || set.ParallelPods {
			continue
		}
		available, highest := map[int]bool{}, 0
		for _, pod := range w.Pods {
			if pod.Owner() == set {
				highest = max(highest, Ordinal(pod))
				available[Ordinal(pod)] = Available(d.state, pod) && !requests(pod).Evicts()
			}
		}
		// Ordinals may be set to start above zero.
		for first[set] = max(highest+1-set.Replicas, 0); available[first[set]]; {
			first[set]++
		}
	}
	return first
}

// Ordinal is the number that a StatefulSet's pod ends with.
func Ordinal(pod *cluster.Pod) int {
	n, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
	return n
}
