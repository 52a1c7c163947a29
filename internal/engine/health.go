package engine

import (
	"cmp"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
)

// healthCheck is the state of the operator's own check, which runs for as long as some lane could act.
type healthCheck struct {
	// wanted is set by a pass in which a lane depended on the check, and urgent if it waits for a fresh result.
	wanted, urgent bool
	// runningSince is zero unless a probe is running.
	runningSince time.Time
	// These are of the latest probe that has ended. failure is empty if it passed.
	started, ended time.Time
	failure        string
}

// A pass that is older than probeLife says nothing about now.
const probePause, probeLife = time.Second, 10 * time.Second

// healthWait is nil if the check does not hold the lane: it has passed, in a probe that began no sooner than since.
func (e *Engine) healthWait(l *lane, since time.Time) *waiting.Wait {
	if e.config.Gates.HealthCheck == "" {
		return nil
	}
	h := &e.health
	h.wanted = true
	fresh := !h.ended.IsZero() && !h.started.Before(since) && e.state.Now.Sub(h.ended) <= probeLife
	switch {
	case h.failure == "" && fresh, e.isEndingDowntime(l):
		return nil
	case h.failure != "":
		return new(waiting.New(waiting.ForHealthCheck, waiting.Failing, "health check", "it fails: "+h.failure).
			WithFixOrRollback("The run goes on once it passes. To go on without it, resume with --health-check ''."))
	}
	h.urgent = true
	return new(waiting.New(waiting.ForHealthCheck, waiting.Untimed, "health check", "it is running"))
}

func (e *Engine) probeIfDue() {
	h := &e.health
	switch due := h.ended.Add(probePause); {
	case !h.wanted || !h.runningSince.IsZero():
	case !h.urgent && e.state.Now.Before(due):
		e.wakeAt(due)
	default:
		h.runningSince, e.outbox.ungated = e.state.Now, append(e.outbox.ungated, &cluster.Probe{Check: e.config.Gates.HealthCheck})
	}
	h.wanted, h.urgent = false, false
}

func (e *Engine) settleProbe(result cluster.Result) {
	h := &e.health
	if h.runningSince.IsZero() {
		return
	}
	if result.Fault == "" && h.failure != "" {
		e.monitor.Emit(progress.Event{Type: progress.EventWaiting, Object: "health check", Message: "The health check passes again"})
	}
	h.started, h.ended, h.runningSince, h.failure = h.runningSince, e.state.Now, time.Time{}, ""
	if result.Fault != "" {
		h.failure = cmp.Or(result.Message, string(result.Fault))
	}
}
