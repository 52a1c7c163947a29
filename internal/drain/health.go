package drain

import (
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/waiting"
)

// health is what a workload's operator and its own health checks say of it.
type health struct {
	// signal is nil for a workload that no known operator runs.
	signal *inquiry
	checks []*inquiry
	// signalValues are the latest that were read, as a clause.
	signalValues string
	// wasBad is set from a bad signal until a good one, and heldAt is when that will have lasted for the settling time.
	wasBad bool
	heldAt time.Time
	// wait is nil if all of them let a pod move.
	wait *waiting.Wait
}

const dropCheck = " Accepting the finding drops its signal and its health checks."

// hasHealth reports whether anything but readiness is asked about the workload.
func (w *workloadDrain) hasHealth() bool {
	// A pod that waits for a pool which does not exist yet keeps every signal bad.
	return (w.view.Database != nil || len(w.view.HealthChecks) > 0) && !w.accepted(finding.Unhealthy) && !w.drain.leavesPending(w.workload, &w.view)
}

// judgeHealth sets health.wait. After the last pod has moved, only the health checks count.
func (w *workloadDrain) judgeHealth(afterLast bool) {
	h := &w.health
	if h.wait = nil; !w.hasHealth() {
		return
	}
	if w.view.Database != nil && !afterLast {
		h.wait = w.judgeSignal()
	}
	for i, name := range w.view.HealthChecks {
		if len(h.checks) == i {
			h.checks = append(h.checks, &inquiry{asker: w, action: &cluster.Probe{Check: w.drainer.settings.HealthChecks[name]}})
		}
		if wait := w.judgeCheck(h.checks[i], name); wait != nil && (h.wait == nil || wait.Level > h.wait.Level) {
			h.wait = wait
		}
	}
}

func (w *workloadDrain) judgeSignal() *waiting.Wait {
	h, database, now := &w.health, w.view.Database, w.drain.state.Now
	if h.signal == nil {
		h.signal = &inquiry{asker: w, action: database.Read()}
	}
	wait, answer := waiting.New(waiting.ForSignal, waiting.Untimed, w.view.ID, "the status of "+database.String()+" is being read"), h.signal.answer
	switch {
	case answer == nil:
		return &wait
	case answer.Fault == cluster.Unchecked:
		return nil
	case answer.Fault != "":
		wait.Level, wait.Reason = waiting.Failing, "the status of "+database.String()+" cannot be read: "+answer.Message
		return new(wait.WithFix("The run goes on once it can." + dropCheck).WithFinding(w.offer(finding.Unhealthy)))
	}
	values, healthy := database.Judge(answer.Fields)
	if h.signalValues = values; healthy && h.wasBad {
		h.heldAt = now.Add(w.view.Settle)
	}
	switch h.wasBad = !healthy; {
	case !healthy:
		// This is usual for a while after each member, so only the stall timeout makes it a problem.
		wait.Code, wait.Reason = values, database.String()+" is not healthy yet: "+values
		return new(wait.WithFixOrRollback("The run goes on once it is." + dropCheck).WithFinding(w.offer(finding.Unhealthy)))
	case now.Before(h.heldAt):
		wait.Level, wait.Code, wait.Until = waiting.Timed, "settling", h.heldAt
		wait.Reason = fmt.Sprintf("%s has to stay healthy for %s; %s", database, display.Duration(w.view.Settle), values)
		w.recheckAt(h.heldAt)
	case h.signal.isCurrent():
		return nil
	}
	return &wait
}

func (w *workloadDrain) judgeCheck(check *inquiry, name string) *waiting.Wait {
	wait := waiting.New(waiting.ForHealthCheck, waiting.Untimed, w.view.ID, "its health check is running")
	switch {
	case w.drainer.settings.HealthChecks[name] == "":
		wait.Level, wait.Reason = waiting.Blocked, "its health check, from the runbook's entry for "+name+", is known only on the machine where it was given"
		wait.Fix = "Resume with -f RUNBOOK to give it again."
	case check.answer != nil && check.answer.Fault != "":
		wait.Level, wait.Reason = waiting.Failing, "its health check fails: "+check.answer.Message
		wait = wait.WithFixOrRollback("The run goes on once it passes.")
	case check.isCurrent():
		return nil
	default:
		return &wait
	}
	wait.Fix += dropCheck
	return new(wait.WithFinding(w.offer(finding.Unhealthy)))
}

// pollHealth keeps the answers current for as long as a move may depend on them.
func (w *workloadDrain) pollHealth(afterLast bool) {
	if !w.hasHealth() {
		return
	}
	h := &w.health
	polled := slices.DeleteFunc(slices.Clone(h.checks), func(check *inquiry) bool { return check.action.(*cluster.Probe).Check == "" })
	if h.signal != nil && !afterLast && (h.signal.answer == nil || h.signal.answer.Fault != cluster.Unchecked) {
		polled = append(polled, h.signal)
	}
	for _, i := range polled {
		w.drain.poll(i)
	}
}
