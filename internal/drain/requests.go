package drain

import (
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/workload"
)

// request is the latest attempt to evict or detach one pod.
type request struct {
	action cluster.Action
	pod    *cluster.Pod
	// result is nil until the reply has come.
	result *cluster.Result
	// retryAt is when a failed request stops counting, and the pod is looked at afresh.
	retryAt  time.Time
	failures int
	// pdbStatus is the one under which the request was made, so that a change in it can end the back-off early.
	pdbStatus cluster.PDBStatus
}

// requestLog remembers the requests until their pods are gone.
type requestLog struct {
	// byPod goes by the pod's address, which lasts as long as its UID does and is far cheaper to look up.
	byPod      map[*cluster.Pod]*request
	byWorkload cluster.Table[[]*cluster.Pod]
	unanswered map[cluster.Action]*request
	// answered are the pods whose requests have had a reply since the last pass.
	answered []*cluster.Pod
	// failures counts the replies that were no success.
	failures int
	// pausedUntil holds all requests, after a reply that was about the API server and not about one pod.
	pausedUntil time.Time
}

func (l *requestLog) add(pod *cluster.Pod, action cluster.Action) {
	r := &request{action: action, pod: pod, pdbStatus: pdbStatusOf(pod)}
	if before := l.byPod[pod]; before != nil {
		r.failures = before.failures
	} else {
		pods := l.byWorkload.Of(pod.Workload())
		*pods = append(*pods, pod)
	}
	l.byPod[pod], l.unanswered[action] = r, r
}

func (l *requestLog) forgetGone(w *cluster.Workload) {
	pods := l.byWorkload.Of(w)
	*pods = slices.DeleteFunc(*pods, func(pod *cluster.Pod) bool {
		over := pod.Gone() && l.byPod[pod].result != nil
		if over {
			delete(l.byPod, pod)
		}
		return over
	})
}

// find spares most pods a look into the map, since each that has a request has been set apart.
func (l *requestLog) find(pod *cluster.Pod) *request {
	if !pod.IsApart() {
		return nil
	}
	return l.byPod[pod]
}

// of is a workload.Requests.
func (l *requestLog) of(pod *cluster.Pod) workload.Request {
	r := l.find(pod)
	if r == nil || !r.mayHaveWorked() {
		return workload.NoRequest
	}
	switch _, detaches := r.action.(*cluster.Detach); {
	case detaches:
		return workload.DetachRequested
	case r.result == nil:
		return workload.EvictionSent
	}
	return workload.EvictionAccepted
}

func (l *requestLog) faultOf(pod *cluster.Pod) cluster.Fault {
	if r := l.byPod[pod]; r != nil && r.result != nil {
		return r.result.Fault
	}
	return ""
}

// mayHaveWorked is true until the request is known to have had no effect. A 404 or a 409 only says that the pod is not
// as we saw it, so those count until the watch has had time to show what became of it.
func (r *request) mayHaveWorked() bool {
	if r.result == nil {
		return true
	}
	switch r.result.Fault {
	case "", cluster.NamespaceTerminating:
		return true
	case cluster.Unknown, cluster.Gone, cluster.Conflict:
		return !r.retryAt.IsZero()
	default:
		return false
	}
}

func backoff(fault cluster.Fault, failures int) time.Duration {
	first := time.Second
	switch fault {
	case cluster.WebhookDenied, cluster.WebhookUnreachable, cluster.Forbidden, cluster.PDBsOverlap, cluster.Invalid:
		// A webhook may deny an eviction as a signal to its operator, which then needs time to move the pod itself.
		first = 5 * time.Second
	case cluster.Unknown, cluster.Gone, cluster.Conflict:
		return 3 * time.Second
	case cluster.NotSent, cluster.Unauthenticated:
		return first
	default:
	}
	return min(first<<min(failures-1, 6), time.Minute)
}

// Settle takes in the result of an action that a Report asked for. It returns the pod's workload, or nil if the
// action is not one of a drain's.
func (d *Drainer) Settle(result cluster.Result) *cluster.Workload {
	l := &d.requests
	r := l.unanswered[result.Action]
	delete(l.unanswered, result.Action)
	if r == nil || l.byPod[r.pod] != r {
		return nil
	}
	r.result, l.answered = &result, append(l.answered, r.pod)
	if result.Fault != "" && result.Fault != cluster.NamespaceTerminating {
		r.failures++
		l.failures++
		r.retryAt = d.state.Now.Add(backoff(result.Fault, r.failures))
	}
	if result.Fault == cluster.Throttled || result.Fault == cluster.WebhookUnreachable {
		l.pausedUntil = r.retryAt
	}
	if !r.mayHaveWorked() {
		d.releaseRoom(d.movements.Of(r.pod.Workload()), r.pod.UID)
	}
	return r.pod.Workload()
}

// withAnswered adds, to the workloads that have changed, those that the latest replies bear on. Each comes once.
func (l *requestLog) withAnswered(changed []*cluster.Workload) []*cluster.Workload {
	if len(l.answered) == 0 {
		return changed
	}
	var all []*cluster.Workload
	pdbs, listed := map[*cluster.PDB]bool{}, map[*cluster.Workload]bool{}
	add := func(w *cluster.Workload) {
		if !listed[w] {
			listed[w], all = true, append(all, w)
		}
	}
	for _, pod := range l.answered {
		add(pod.Workload())
		for _, pdb := range pod.PDBs() {
			if from := len(all); !pdbs[pdb] {
				pdbs[pdb] = true
				for other := range pdb.Distinct() {
					add(other.Workload())
				}
				slices.SortFunc(all[from:], cluster.CompareWorkloads)
			}
		}
	}
	l.answered = nil
	for _, w := range changed {
		add(w)
	}
	return all
}

// backingOff returns a failed request of the workload's whose back-off is not over, if there is one. It holds the whole
// workload, since going on to another pod would turn one denial into many.
func (l *requestLog) backingOff(w *cluster.Workload, now time.Time) *request {
	if l.failures == 0 {
		return nil
	}
	var longest *request
	for _, pod := range *l.byWorkload.Of(w) {
		r := l.byPod[pod]
		if r == nil || pod.Gone() || r.retryAt.IsZero() {
			continue
		}
		pdbChanged := r.result.Fault == cluster.PDBSpent && pdbStatusOf(pod) != r.pdbStatus
		switch {
		case !pod.Live(), pdbChanged, !now.Before(r.retryAt):
			r.retryAt = time.Time{}
		case longest == nil || r.retryAt.After(longest.retryAt):
			longest = r
		}
	}
	return longest
}

func pdbStatusOf(pod *cluster.Pod) cluster.PDBStatus {
	if pdbs := pod.PDBs(); len(pdbs) > 0 {
		return pdbs[0].Status
	}
	return cluster.PDBStatus{}
}
