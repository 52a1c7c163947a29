package drain

import (
	"fmt"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// settling follows the pods of one workload from the moment when they are available until they have stayed so.
type settling struct {
	pods map[*cluster.Pod]*readiness
	// oneHasSettled is set once a pod that is new since the run began has settled, off the nodes that are being emptied.
	oneHasSettled bool
	// next is the pod that will be the first to settle, and relapsed one that failed to. Either may be nil.
	next, relapsed *readiness
}

// readiness is what has been seen of a pod that turned Ready during the run.
type readiness struct {
	pod        *cluster.Pod
	readySince time.Time
	restarts   int32
	settlesAt  time.Time
	// relapse says what it did before it had settled, if it has not settled since.
	relapse string
}

// settlesAt is when a pod that is Ready will have settled. It is zero for one that has been Ready since before the run.
func (d *Drainer) settlesAt(pod *cluster.Pod, settle time.Duration) time.Time {
	if settle == 0 || !pod.ReadySince.After(d.settings.Began) {
		return time.Time{}
	}
	// The cluster's timestamps are cut to whole seconds, so the pod may be up to a second younger than it says.
	available := pod.ReadySince.Add(time.Second)
	if at := pod.AvailableAt(); !at.IsZero() {
		available = at
	}
	return available.Add(settle)
}

// followSettling sets the rules about settling. It applies to every member of a store, and to any other workload until
// its first pod has settled on new machines.
func (w *workloadDrain) followSettling() {
	d, view, s, request := w.drainer, &w.view, &w.settling, &w.drain.request
	onNewMachines := !request.RollingBack && (request.Target.Untried || request.Target.Pool == "") && !s.oneHasSettled
	s.next, s.relapsed = nil, nil
	if view.Settle == 0 || view.Baseline.Broken() || view.Lifecycle != workload.Replicated || !view.Members && !onNewMachines {
		s.pods = nil
		return
	}
	anySettled := w.surveySettling()
	for i := range view.ToMove {
		seen := s.pods[view.ToMove[i].Object]
		view.ToMove[i].Unsettled = seen != nil && d.state.Now.Before(seen.settlesAt)
	}
	if onNewMachines && !anySettled {
		w.rules.OldPodsToKeep, w.rules.Settling = 1, s.next != nil
	}
	if !view.Members && anySettled {
		return
	}
	if w.rules.Relapsed = s.relapsed != nil; s.next != nil {
		w.recheckAt(s.next.settlesAt)
	}
}

// surveySettling counts the old pods, and reports whether any other has settled.
func (w *workloadDrain) surveySettling() bool {
	d, view, s, request := w.drainer, &w.view, &w.settling, &w.drain.request
	// An earlier pod on another pool counts only for now, since that pool may be the next to be drained.
	anySettled := s.oneHasSettled
	for _, pod := range w.workload.Pods {
		if !pod.Live() || d.requests.of(pod).Evicts() {
			continue
		}
		old := d.isOnEmptyingNode(pod) || request.InBatches && pod.Pool() == request.Nodes.Pool
		if old && pod.Serving() {
			w.rules.OldPods++
		}
		if (view.Members || !old) && w.hasSettled(pod) && !old {
			anySettled, s.oneHasSettled = true, s.oneHasSettled || pod.Created.After(d.settings.Began)
		}
	}
	return anySettled
}

// hasSettled also takes note of a pod that has not.
func (w *workloadDrain) hasSettled(pod *cluster.Pod) bool {
	s, now := &w.settling, w.drain.state.Now
	seen := s.pods[pod]
	if seen == nil {
		if !pod.Serving() {
			return false
		}
		seen = &readiness{pod: pod, readySince: pod.ReadySince, restarts: pod.Restarts, settlesAt: w.drainer.settlesAt(pod, w.view.Settle)}
		if s.pods == nil {
			s.pods = map[*cluster.Pod]*readiness{}
		}
		s.pods[pod] = seen
	}
	restarted, changed := pod.Restarts > seen.restarts, !pod.ReadySince.Equal(seen.readySince)
	switch unsettled := now.Before(seen.settlesAt); {
	case unsettled && restarted:
		seen.relapse = "restarted"
	case unsettled && changed && !seen.readySince.IsZero():
		seen.relapse = "lost its readiness"
	}
	if restarted || changed {
		seen.readySince, seen.restarts, seen.settlesAt = pod.ReadySince, pod.Restarts, now.Add(w.view.Settle)
	}
	if pod.Serving() && !now.Before(seen.settlesAt) {
		seen.relapse = ""
		return !pod.GateTimedOut || w.view.Baseline.GatesTimedOut
	}
	if seen.relapse != "" && (s.relapsed == nil || pod.Name < s.relapsed.pod.Name) {
		s.relapsed = seen
	}
	if pod.Serving() && (s.next == nil || seen.settlesAt.Before(s.next.settlesAt)) {
		s.next = seen
	}
	if w.view.Members && workload.Available(w.drain.state, pod) {
		w.rules.Unsettled++
	}
	return false
}

func (w *workloadDrain) explainSettling() waiting.Wait {
	s, settle := &w.settling, display.Duration(w.view.Settle)
	if s.relapsed != nil {
		pod := s.relapsed.pod
		reason := fmt.Sprintf("pod %s %s less than %s after it turned Ready, so no other pod moves until it has stayed Ready that long", pod.Name, s.relapsed.relapse, settle)
		if pod.Problem.Code != "" {
			reason += " (" + pod.Problem.String() + ")"
		}
		return podWait(waiting.ForSettling, waiting.Failing, pod, reason).WithFixOrRollback("Look at its logs and events.").WithFinding(w.offer(finding.Unready))
	}
	if s.next == nil {
		return w.explainReplacement()
	}
	next := "its last pod on the old nodes"
	if w.rules.Unsettled > 0 {
		next = "the next member"
	} else if len(w.view.Surged) > 0 {
		next = "an old pod"
	}
	wait := podWait(waiting.ForSettling, waiting.Timed, s.next.pod, fmt.Sprintf("pod %s has to stay Ready for %s before %s goes", s.next.pod.Name, settle, next))
	wait.Code, wait.Until = "settling", s.next.settlesAt
	if values := w.health.signalValues; values != "" {
		wait.Reason += "; " + values
	}
	return wait
}
