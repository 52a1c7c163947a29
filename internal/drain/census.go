package drain

import (
	"cmp"
	"time"

	"poolmigrate/internal/cluster"
)

// census counts a workload's pods. A pod whose eviction may have been accepted counts as gone: caches lag.
type census struct {
	wanted int
	// live, placed (on a node) and available leave out detached pods, which a ReplicaSet no longer counts.
	live, placed, available int
	detached                []*cluster.Pod
	// leaving counts the pods that are within their grace period, or are about to be.
	leaving int
	// unavailable is the live pod that best explains a shortfall.
	unavailable *cluster.Pod
	// stranded is set when the scheduler has found no node for a pod.
	stranded bool
	// changesAt is when time alone would make this census out of date.
	changesAt time.Time
}

// The kubelet needs a moment after the grace period to report a pod gone.
const stopAllowance = 5 * time.Second

// takeCensus counts. For a workload of unknown scale, wanted is the number of pods that it has, or else had.
func takeCensus(state *cluster.State, w *cluster.Workload, requests requests, had int) census {
	var c census
	for _, pod := range w.Pods {
		switch r := requests[pod]; {
		case pod.Finished():
		case pod.Terminating():
			if overdue := pod.GraceEnds.Add(stopAllowance); state.Now.Before(overdue) {
				c.leaving++
				c.changesAt = earlier(c.changesAt, overdue)
			}
		case r.evicts():
			c.leaving++
		case pod.Detached() || r.detaches():
			c.detached = append(c.detached, pod)
		default:
			c.countLive(state, pod)
		}
	}
	replicas, scaled := state.Replicas(w)
	c.wanted = replicas
	if !scaled {
		c.wanted = cmp.Or(had, c.live+c.leaving)
		c.wanted = max(c.wanted, c.live)
	}
	if state.Namespaces[w.Namespace].Terminating {
		c.wanted = 0
	}
	return c
}

func (c *census) countLive(state *cluster.State, pod *cluster.Pod) {
	c.live++
	if pod.Node != "" {
		c.placed++
	} else if pod.Problem.Reason != "" {
		c.stranded = true
	}
	if Available(state, pod) {
		c.available++
		return
	}
	if matures := availableAt(pod); pod.Ready() && matures.After(state.Now) {
		c.changesAt = earlier(c.changesAt, matures)
	}
	if c.unavailable == nil || cmp.Or(cmp.Compare(gravity(c.unavailable), gravity(pod)), cmp.Compare(pod.Name, c.unavailable.Name)) < 0 {
		c.unavailable = pod
	}
}

// gravity ranks the pods that are not available by how badly off they are.
func gravity(pod *cluster.Pod) int {
	switch {
	case pod.Problem.Reason != "":
		return 2
	case !pod.Ready():
		return 1
	}
	return 0
}

// Available reports whether a pod has been Serving for its workload's minReadySeconds.
func Available(state *cluster.State, pod *cluster.Pod) bool {
	return pod.Serving() && !state.Now.Before(availableAt(pod))
}

func availableAt(pod *cluster.Pod) time.Time {
	owner := cmp.Or(pod.Workload().Owner, pod.Owner())
	if owner == nil || owner.MinReady == 0 {
		return time.Time{}
	}
	// The cluster's timestamps are cut to whole seconds, so the pod may be up to a second younger than it says.
	return pod.ReadySince.Add(owner.MinReady + time.Second)
}

// earlier returns the earlier of two times, where zero is never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
