package engine

import (
	"cmp"
	"slices"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
	"poolmigrate/steps"
)

// lane is what this invocation knows of a lane beyond its journal.
type lane struct {
	*history.Lane
	state progress.LaneState
	call  callProgress
	// waits and report are what the latest pass found. report is nil unless nodes are being emptied.
	waits  []waiting.Wait
	report *drain.Report
	stall  stallClock

	question  *waiting.Question
	confirmed map[confirmation]bool
	// healthSince is when the lane began to need a health check in order to enter its step.
	healthSince time.Time
	// sharesPins says, for each other lane once it has been asked, whether some workload selects both pools by name.
	sharesPins map[*lane]bool
}

// confirmation is a question that has been answered with yes.
type confirmation struct {
	kind    waiting.QuestionKind
	subject string
}

func (l *lane) isStalled() bool { return l.question != nil && l.question.Kind == waiting.AskStalled }

func (l *lane) waitFor(cause waiting.Cause, level waiting.Level, reason string) {
	l.waits = append(l.waits, waiting.New(cause, level, l.Object(), reason))
}

func (e *Engine) advanceLanes() {
	advanced := map[*lane]bool{}
	// A lane that ends can make room for one that comes earlier in the list.
	for again := true; again; {
		again = false
		for _, l := range e.lanes {
			if !advanced[l] && l.state != progress.LaneDone && e.ending == nil && e.admit(l) {
				e.setQuestion(l, e.advance(l))
				advanced[l], again = l.state != progress.LaneQueued, true
				e.watchForStall(l)
			}
		}
	}
}

// advance takes a lane as far as it can go in this pass, and returns the question that its step has, if any.
func (e *Engine) advance(l *lane) *waiting.Question {
	l.waits, l.report, l.state = nil, nil, progress.LaneRunning
	if e.outage.cause != "" {
		l.waits = append(l.waits, e.outageWait())
		return nil
	}
	if e.state.Now.Before(e.quietUntil) {
		l.waitFor(waiting.ForCall, waiting.Timed, "waiting "+display.Duration(arrivalTime)+" for requests from the previous process")
		e.wakeAt(e.quietUntil)
		return nil
	}
	for e.ending == nil && e.followCall(l) && e.enterStep(l) {
		unhealthy := e.healthWait(l, time.Time{})
		// The health check holds all of a migration, but only the evictions of a rollback.
		hold := e.paused || e.outbox.commitError != nil || unhealthy != nil && !e.run.RollingBack
		decision := steps.Next(steps.Input{
			State: e.state, Run: e.run, Lane: l.Lane, Drainer: e.drainer, Hold: hold, HoldEvictions: unhealthy != nil,
			Downtime: e.monitor.ForecastDowntime,
			Confirmed: func(kind waiting.QuestionKind, subject string) bool {
				return e.config.Yes || l.confirmed[confirmation{kind, subject}]
			},
		})
		if unhealthy != nil && (!e.run.RollingBack || decision.Evicts) {
			l.waits = append(l.waits, *unhealthy)
		}
		e.noteDrain(l, decision.Drain)
		for _, entry := range decision.Record {
			if warning, warns := entry.(history.Warning); e.record(entry) && warns {
				e.monitor.EmitFor(l.Lane, progress.EventWarning, l.Object(), warning.Warning())
			}
		}
		if decision.Outcome != steps.Unfinished {
			e.leaveStep(l, decision.Outcome == steps.Skipped)
			continue
		}
		if onlyRecords := decision.Record != nil && decision.Actions == nil && decision.Drain == nil; onlyRecords {
			continue
		}
		l.report, l.waits = decision.Drain, append(l.waits, decision.Waits...)
		e.wakeAt(decision.Wake)
		if !hold {
			e.post(l, decision.Actions)
		}
		return decision.Question
	}
	return nil
}

// enterStep reports whether the lane is in a step that may be asked, and starts the next one if the gates let it.
func (e *Engine) enterStep(l *lane) bool {
	gates := e.config.Gates
	l.waits = nil
	if !e.pastDeadline() {
		e.wakeAt(gates.Deadline)
	}
	switch {
	case l.Finished():
		l.state = progress.LaneDone
		return false
	case l.Steps[gates.Until].Done(), e.pastDeadline() && !e.isEndingDowntime(l):
		l.state = progress.LaneParked
		return false
	case l.Steps[l.Current().ID] != nil:
		return true
	case e.paused:
		return false
	case e.hostsAwaitPools(l):
		l.state = progress.LaneQueued
		return false
	}
	l.healthSince = cmp.Or(l.healthSince, e.state.Now)
	if unhealthy := e.healthWait(l, l.healthSince); unhealthy != nil && !e.run.RollingBack {
		l.waits = append(l.waits, *unhealthy)
		return false
	}
	if !e.record(&history.StepStarted{Lane: l.Name, Step: l.Current().ID}) {
		return false
	}
	l.healthSince = time.Time{}
	e.monitor.StepStarted(l.Lane)
	return true
}

func (e *Engine) pastDeadline() bool {
	deadline := e.config.Gates.Deadline
	return !deadline.IsZero() && !e.state.Now.Before(deadline)
}

// isEndingDowntime reports whether workloads are down until the lane has a pool again. A gate that held it then would
// prolong the outage, and a health check may be failing for that very reason.
func (e *Engine) isEndingDowntime(l *lane) bool {
	if l.Pool == nil {
		return l.Current().Kind == plan.GrowHosts && slices.ContainsFunc(e.lanes[1:], e.isEndingDowntime)
	}
	_, goal := e.run.Direction().Ends()
	lacksPool := l.Pool.Strategy.UsesTemporary() && !l.Pool.HasTemporaryNodes() && !l.Steps[l.Stages.FindFor(plan.Provide, goal).ID].Done()
	return lacksPool && e.drainer.AnyLeftPending(l.Moved)
}

func (e *Engine) leaveStep(l *lane, skipped bool) {
	if stage := l.Current(); e.record(&history.StepDone{Lane: l.Name, Step: stage.ID, Skipped: skipped}) {
		e.monitor.StepDone(l.Lane, stage, e.config.StepSeconds != nil)
		l.call, l.stall = callProgress{}, stallClock{}
		// A deletion goes on with the drain before it.
		if l.Current().Kind != plan.Delete {
			e.drainer.End(l.Name)
		}
	}
}

// setQuestion puts a step's question to the operator, and withdraws one that the step no longer has.
func (e *Engine) setQuestion(l *lane, question *waiting.Question) {
	switch {
	case question == nil && !l.isStalled():
		l.question = nil
	case question != nil && (l.question == nil || l.question.Kind != question.Kind || l.question.Subject != question.Subject):
		e.questions++
		l.question = question
		question.ID, question.Lane, question.Step = e.questions, l.Name, l.Current().ID
	}
}

func (e *Engine) noteDrain(l *lane, report *drain.Report) {
	if report == nil {
		return
	}
	e.monitor.Follow(report.Joined)
	e.monitor.NoteAvailable(l.Lane, report.Available)
	for _, wait := range report.News {
		e.monitor.EmitFor(l.Lane, progress.EventWaiting, wait.Object, wait.String())
		if wait.Cause == waiting.ForPerson && e.config.MoveByHand != nil {
			e.config.MoveByHand(wait.Object, wait.Pod)
		}
	}
	if report.Progressed {
		l.stall.elapsed = 0
	}
}
