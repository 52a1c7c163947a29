package engine

import (
	"cmp"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
)

// health is the state of the operator's own check, which runs for as long as some lane could act.
type health struct {
	// probeWanted is set by a pass in which a lane depended on the check, and probeUrgent if it waits for a fresh one.
	probeWanted, probeUrgent bool
	// probeStarted is zero unless a probe is running.
	probeStarted time.Time
	// lastProbe is the latest that has ended.
	lastProbe struct {
		started, ended time.Time
		failure        string
	}
}

const (
	probePause = time.Second
	// A pass that is older than this says nothing about now.
	probeLife = 10 * time.Second
)

// healthWait is nil if the check does not hold the lane: it has passed, in a run of it that began no sooner than since.
func (e *Engine) healthWait(l *lane, since time.Time) *drain.Wait {
	if e.config.Gates.HealthCheck == "" {
		return nil
	}
	e.probeWanted = true
	last := e.lastProbe
	fresh := !last.ended.IsZero() && !last.started.Before(since) && e.state.Now.Sub(last.ended) <= probeLife
	switch {
	case last.failure == "" && fresh, e.closingDowntime(l):
		return nil
	case last.failure != "":
		return &drain.Wait{
			Object: "health check", Reason: "it fails: " + last.failure, Trouble: true,
			Fix: "The run goes on once it passes. To go on regardless, resume with --health-check ''" + drain.OrRollBack,
		}
	}
	e.probeUrgent = true
	return &drain.Wait{Object: "health check", Reason: "it is running"}
}

func (e *Engine) probeIfDue() {
	wanted, urgent := e.probeWanted, e.probeUrgent
	e.probeWanted, e.probeUrgent = false, false
	if !wanted || !e.probeStarted.IsZero() {
		return
	}
	if due := e.lastProbe.ended.Add(probePause); !urgent && e.state.Now.Before(due) {
		e.wakeAt(due)
		return
	}
	e.probeStarted = e.state.Now
	e.ungated = append(e.ungated, &cluster.Probe{Check: e.config.Gates.HealthCheck})
}

func (e *Engine) settleProbe(result cluster.Result) {
	if e.probeStarted.IsZero() {
		return
	}
	last := &e.lastProbe
	if result.Fault == "" && last.failure != "" {
		e.emit(Event{Type: EventWaiting, Object: "health check", Message: "The health check passes again"})
	}
	last.started, last.ended, last.failure = e.probeStarted, e.state.Now, ""
	if result.Fault != "" {
		last.failure = cmp.Or(result.Message, string(result.Fault))
	}
	e.probeStarted = time.Time{}
}
