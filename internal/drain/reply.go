package drain

import (
	"time"

	"poolmigrate/internal/cluster"
)

// request is our latest attempt to evict or detach one pod.
type request struct {
	action cluster.Action
	pod    *cluster.Pod
	detach bool
	// answered is set once the reply has come, and fault is then what it said.
	answered bool
	fault    cluster.Fault
	message  string
	// retryAt is when a failed request stops counting and the pod is looked at afresh.
	retryAt  time.Time
	failures int
	// budget is the status under which the request was made, so that a change in it can end the wait early.
	budget cluster.BudgetStatus
}

// requests go by the pod's address, which lasts as long as its UID does and is far cheaper to look up.
type requests map[*cluster.Pod]*request

// mayHaveWorked is true until the request is known to have had no effect. A 404 or a 409 only says that the pod that we
// meant is not as we saw it, so those count until the watch has had time to show what became of it.
func (r *request) mayHaveWorked() bool {
	switch r.fault {
	case "", cluster.NamespaceTerminating:
		return true
	case cluster.Unknown, cluster.Gone, cluster.Conflict:
		return !r.retryAt.IsZero()
	default:
		return false
	}
}

// evicts and detaches are false of a pod that has no request.
func (r *request) evicts() bool   { return r != nil && !r.detach && r.mayHaveWorked() }
func (r *request) detaches() bool { return r != nil && r.detach && r.mayHaveWorked() }

func (rs requests) evicted(pod *cluster.Pod) bool  { return rs[pod].evicts() }
func (rs requests) detached(pod *cluster.Pod) bool { return pod.Detached() || rs[pod].detaches() }

const (
	longestBackoff = time.Minute
	// A webhook may deny an eviction as a signal to its operator, which then needs time to move the pod itself.
	deniedBackoff = 5 * time.Second
	doubtBackoff  = 3 * time.Second
)

func backoff(fault cluster.Fault, failures int) time.Duration {
	first := time.Second
	switch fault {
	case cluster.WebhookDenied, cluster.WebhookUnreachable, cluster.Forbidden, cluster.BudgetsOverlap, cluster.Invalid:
		first = deniedBackoff
	case cluster.Unknown, cluster.Gone, cluster.Conflict:
		return doubtBackoff
	case cluster.NotSent, cluster.Unauthenticated:
		return first
	default:
	}
	return min(first<<min(failures-1, 6), longestBackoff)
}

// Settle takes in the result of an action that a Report asked for. It returns the pod's workload, or nil if the
// action is not one of the drain's.
func (d *Drain) Settle(result cluster.Result) *cluster.Workload {
	r := d.unanswered[result.Action]
	delete(d.unanswered, result.Action)
	if r == nil || d.requests[r.pod] != r {
		return nil
	}
	r.answered, r.fault, r.message = true, result.Fault, result.Message
	if r.fault != "" && r.fault != cluster.NamespaceTerminating {
		r.failures++
		r.retryAt = d.state.Now.Add(backoff(r.fault, r.failures))
	}
	if r.fault == cluster.Throttled || r.fault == cluster.WebhookUnreachable {
		d.quietUntil = r.retryAt
	}
	if !r.mayHaveWorked() {
		d.release(d.flights.Of(r.pod.Workload()), r.pod.UID)
	}
	d.answered = append(d.answered, r.pod)
	return r.pod.Workload()
}

// withAnswered adds, to the workloads that have changed, those that the latest replies bear on. Each comes once.
func (d *Drain) withAnswered(changed []*cluster.Workload) []*cluster.Workload {
	if len(d.answered) == 0 {
		return changed
	}
	var all []*cluster.Workload
	budgets, listed := map[*cluster.Budget]bool{}, map[*cluster.Workload]bool{}
	add := func(workloads ...*cluster.Workload) {
		for _, w := range workloads {
			if !listed[w] {
				listed[w], all = true, append(all, w)
			}
		}
	}
	for _, pod := range d.answered {
		add(pod.Workload())
		for _, budget := range pod.Budgets() {
			if !budgets[budget] {
				budgets[budget] = true
				add(workloadsUnder(budget)...)
			}
		}
	}
	d.answered = nil
	add(changed...)
	return all
}

// failedRequest returns the workload's failed request that is still backing off, if there is one. It holds the whole
// workload: going on to another pod would turn one denial into many. Requests whose time is up stop counting.
func (d *Drain) failedRequest(w *cluster.Workload) *request {
	var failed *request
	for _, pod := range d.flights.Of(w).asked {
		r := d.requests[pod]
		if r == nil || pod.Gone() || r.retryAt.IsZero() {
			continue
		}
		budgetMoved := r.fault == cluster.BudgetSpent && budgetStatus(pod) != r.budget
		switch {
		case !pod.Live(), budgetMoved, !d.state.Now.Before(r.retryAt):
			r.retryAt = time.Time{}
		case failed == nil || r.retryAt.After(failed.retryAt):
			failed = r
		}
	}
	return failed
}

func budgetStatus(pod *cluster.Pod) cluster.BudgetStatus {
	if budgets := pod.Budgets(); len(budgets) > 0 {
		return budgets[0].Status
	}
	return cluster.BudgetStatus{}
}
