package workload

import (
	"cmp"
	"time"

	"poolmigrate/internal/cluster"
)

// Request is what a run has asked for a pod, which the cluster's caches may not show yet.
type Request int

// The requests. One whose reply was lost counts as accepted.
const (
	NoRequest Request = iota
	DetachRequested
	// EvictionSent has had no reply yet, so no PDB's status counts it.
	EvictionSent
	EvictionAccepted
)

// Evicts reports whether the pod counts as gone.
func (r Request) Evicts() bool { return r >= EvictionSent }

// Requests gives the Request for a pod.
type Requests func(*cluster.Pod) Request

// NoRequests is the Requests of a run that has asked for nothing.
func NoRequests(*cluster.Pod) Request { return NoRequest }

// Counts are a workload's numbers of pods.
type Counts struct {
	// Replicas is how many pods it wants. Required leaves out those that were unavailable before the run.
	Replicas, Required int
	// Live, Scheduled and Available leave out the Detached pods, which a ReplicaSet no longer counts.
	Live, Scheduled, Available int
	Detached                   []*cluster.Pod
	// Stopping counts the pods that are within their grace period, or are about to be.
	Stopping int
	// LeastHealthy is the live pod that best explains why too few are available.
	LeastHealthy *cluster.Pod
	// Unschedulable is set when the scheduler has found no node for a pod.
	Unschedulable bool
	// ChangesAt is when time alone would change the counts. It is zero if it never would.
	ChangesAt time.Time
}

// Missing is how many more available pods the workload needs.
func (c *Counts) Missing() int { return max(c.Required-c.Available, 0) }

// Overdue reports whether a pod should have stopped by now.
func Overdue(state *cluster.State, pod *cluster.Pod) bool {
	return pod.Terminating() && !state.Now.Before(overdueAt(pod))
}

// overdueAt gives the kubelet a moment after the grace period to report the pod gone.
func overdueAt(pod *cluster.Pod) time.Time { return pod.GraceEnds.Add(5 * time.Second) }

// Count counts a workload's pods.
func Count(state *cluster.State, w *cluster.Workload, baseline Baseline, requests Requests) Counts {
	var c Counts
	for pod, count := range w.Distinct() {
		switch request := requests(pod); {
		case pod.Finished(), Overdue(state, pod):
		case pod.Terminating():
			c.Stopping++
			c.ChangesAt = cluster.Earlier(c.ChangesAt, overdueAt(pod))
		case request.Evicts():
			c.Stopping++
		case pod.Detached(), request == DetachRequested:
			c.Detached = append(c.Detached, pod)
		default:
			c.addLive(state, pod, count, baseline)
		}
	}
	replicas, scaled := state.Replicas(w)
	if !scaled {
		replicas = max(cmp.Or(baseline.Size, c.Live+c.Stopping), c.Live)
	}
	// A custom resource is not watched. If it had several pods and all have gone, it was deleted: a drain takes one at a time.
	deleted := w.Gone() && state.Workload(w.UID) == nil && (w.Owner != nil || replicas > 1)
	if !deleted && !state.Namespaces[w.Namespace].Terminating {
		c.Replicas = replicas
	}
	if LifecycleOf(state, w) == Replicated {
		c.Required = max(c.Replicas-baseline.Unavailable, 0)
	}
	return c
}

func (c *Counts) addLive(state *cluster.State, pod *cluster.Pod, count int, baseline Baseline) {
	c.Live += count
	if pod.Node != "" {
		c.Scheduled += count
	} else if pod.Problem.Code != "" {
		c.Unschedulable = true
	}
	if Available(state, pod) && (!pod.GateTimedOut || baseline.GatesTimedOut) {
		c.Available += count
		return
	}
	if at := pod.AvailableAt(); pod.Ready() && at.After(state.Now) {
		c.ChangesAt = cluster.Earlier(c.ChangesAt, at)
	}
	if worst := c.LeastHealthy; worst == nil || cmp.Or(cmp.Compare(health(pod), health(worst)), cmp.Compare(pod.Name, worst.Name)) < 0 {
		c.LeastHealthy = pod
	}
}

// health ranks the pods that are not available, the worst first.
func health(pod *cluster.Pod) int {
	switch {
	case pod.Problem.Code != "", pod.GateTimedOut:
		return 0
	case !pod.Ready():
		return 1
	}
	return 2
}

// Available reports whether a pod has been Serving for its workload's minReadySeconds.
func Available(state *cluster.State, pod *cluster.Pod) bool {
	return pod.Serving() && !state.Now.Before(pod.AvailableAt())
}
