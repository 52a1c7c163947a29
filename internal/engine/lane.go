package engine

import (
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/steps"
)

// lane is one list of steps, and what this invocation knows of it beyond the journal.
type lane struct {
	name string
	// pool is nil for the lane of the node groups.
	pool  *plan.Pool
	steps []steps.Step
	// commands are those of each step. They are spelt once, for the first picture.
	commands [][]string
	back     bool
	// sharesPins says, for each other lane once it has been asked, whether some workload selects both pools by name.
	sharesPins map[*lane]bool
	story      *history.Lane
	// at is the index of the first step that is not done.
	at    int
	state LaneState
	call  callState

	// waits and report are what the latest pass found. report is nil unless a pool is being emptied.
	waits  []drain.Wait
	report *drain.Report
	// emptying is the pool that the step has been draining, even if a cloud call has interrupted that.
	emptying   string
	waitsSince time.Time
	told       string
	question   *Question
	// healthSince is when the lane began to need a health check in order to enter its step.
	healthSince time.Time

	// stalled is how long it has waited, with no known end, since it last made progress.
	stalled  time.Duration
	stalling bool
	lookedAt time.Time
}

func newLanes(run *history.Run, back bool) []*lane {
	var lanes []*lane
	add := func(name string, pool *plan.Pool, list []steps.Step) {
		l := &lane{name: name, pool: pool, steps: list, back: back, sharesPins: map[*lane]bool{}, story: run.Lane(name), state: LaneQueued}
		for l.at < len(list) && l.story.Done(list[l.at].ID()) {
			l.at++
		}
		switch {
		case l.at == len(list):
			l.state = LaneDone
		case len(l.story.Steps) > 0:
			l.state = LaneRunning
		}
		lanes = append(lanes, l)
	}
	if len(run.Plan.Groups) > 0 {
		add(HostsLane, nil, steps.ForHosts(run.Plan, back))
	}
	for _, pool := range run.Plan.Pools {
		add(pool.Name, pool, steps.ForPool(pool, back))
	}
	return lanes
}

func (l *lane) stepID() string {
	if l.at == len(l.steps) {
		return ""
	}
	return l.steps[l.at].ID()
}

func (l *lane) object() string {
	if l.pool == nil {
		return "the node groups"
	}
	return "pool " + l.name
}

func (l *lane) poolNames() []string {
	if l.pool == nil {
		return nil
	}
	names := []string{l.pool.Name}
	for _, name := range []string{l.pool.TemporaryName, l.pool.FinalName} {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// underWay reports whether the lane holds one of the slots that limit concurrent pools.
func (l *lane) underWay() bool { return l.state != LaneQueued && l.state != LaneDone }

// tryAgain is the operator's word that what failed may be tried again, and the waiting begun anew.
func (l *lane) tryAgain() {
	l.stalled = 0
	l.call.failed, l.call.succeeded, l.call.refusal = nil, "", nil
}

func (e *Engine) emitFor(l *lane, kind EventType, object, message string) {
	e.emit(Event{Type: kind, Pool: l.name, Step: l.stepID(), Object: object, Message: message})
}

func (e *Engine) advanceLanes() {
	advanced := map[*lane]bool{}
	// A lane that ends can make room for one that comes earlier in the list.
	for again := true; again; {
		again = false
		for _, l := range e.lanes {
			if !advanced[l] && l.state != LaneDone && e.ending == nil && e.admit(l) {
				e.advance(l)
				advanced[l], again = l.state != LaneQueued, true
				e.watchForStall(l)
			}
		}
	}
	for _, l := range e.lanes {
		e.drain.Keep(l.emptying)
	}
}

// advance takes a lane as far as it can go in this pass.
func (e *Engine) advance(l *lane) {
	l.waits, l.report, l.state = nil, nil, LaneRunning
	var ask *steps.Ask
	defer func() { e.raise(l, ask) }()
	if e.outage != "" {
		l.waits = []drain.Wait{{Object: "cluster " + e.state.Ref.Name, Reason: e.outage, Since: e.outageSince, Trouble: true,
			Fix: "Check the network and your login. The run goes on by itself once it can."}}
		return
	}
	if e.state.Now.Before(e.quietUntil) {
		l.waits = []drain.Wait{{Object: l.object(), Reason: "anything that the last process sent is given a moment to land", Patient: true}}
		e.wakeAt(e.quietUntil)
		return
	}
	for e.ending == nil && e.callSettled(l) && e.enterStep(l) {
		unhealthy := e.healthWait(l, time.Time{})
		hold := e.paused || e.commitError != nil || unhealthy != nil && !l.back
		decision := l.steps[l.at].Next(steps.Input{
			State: e.state, Run: e.run, Lane: l.story, Drain: e.drain, Hold: hold, HoldEvictions: unhealthy != nil,
			Confirmed: func(question string) bool { return e.config.Yes || e.confirmed[question] },
		})
		if unhealthy != nil && (!l.back || decision.Evicts) {
			l.waits = append(l.waits, *unhealthy)
		}
		e.noteDrain(l, decision.Drain)
		for _, entry := range decision.Record {
			e.record(entry)
		}
		switch {
		case decision.Done:
			e.leaveStep(l, decision.Skipped)
		case decision.Record == nil || decision.Actions != nil || decision.Drain != nil:
			ask, l.report, l.waits = decision.Ask, decision.Drain, append(l.waits, decision.Waits...)
			e.wakeAt(decision.Wake)
			if !hold {
				e.post(l, decision)
			}
			return
		}
	}
}

// enterStep reports whether the lane is in a step that may be asked, and starts the next one if the gates let it.
func (e *Engine) enterStep(l *lane) bool {
	gates := e.config.Gates
	l.waits = nil
	if !e.pastDeadline() {
		e.wakeAt(gates.Deadline)
	}
	switch {
	case l.at == len(l.steps):
		l.state = LaneDone
		return false
	case gates.Until != "" && l.story.Done(gates.Until), e.pastDeadline() && !e.closingDowntime(l):
		l.state = LaneParked
		return false
	case l.story.Steps[l.stepID()] != nil:
		return true
	case e.paused:
		return false
	case e.hostsAwaitPools(l):
		l.state = LaneQueued
		return false
	}
	if l.healthSince.IsZero() {
		l.healthSince = e.state.Now
	}
	if unhealthy := e.healthWait(l, l.healthSince); unhealthy != nil && !l.back {
		l.waits = append(l.waits, *unhealthy)
		return false
	}
	if !e.record(&history.StepStarted{Lane: l.name, Step: l.stepID()}) {
		return false
	}
	l.healthSince = time.Time{}
	e.emitFor(l, EventStepStarted, "", l.steps[l.at].Title())
	return true
}

func (e *Engine) pastDeadline() bool {
	deadline := e.config.Gates.Deadline
	return !deadline.IsZero() && !e.state.Now.Before(deadline)
}

// closingDowntime reports whether workloads are down until the lane has a pool again. A gate that held it then would
// prolong the outage, and a health check may be failing for that very reason.
func (e *Engine) closingDowntime(l *lane) bool {
	if l.pool == nil {
		return l.at == 0 && slices.ContainsFunc(e.lanes[1:], e.closingDowntime)
	}
	provided := l.story.Done("create-final") || l.story.Done("restore-original")
	return l.pool.Strategy == plan.Recreate && !l.pool.HasTemporary() && !provided && e.drain.AnyStranded(l.story.Moved)
}

func (e *Engine) leaveStep(l *lane, skipped bool) {
	if !e.record(&history.StepDone{Lane: l.name, Step: l.stepID(), Skipped: skipped}) {
		return
	}
	outcome := "nothing to do"
	if step := l.story.Steps[l.stepID()]; !skipped {
		outcome = "done in " + step.Ended.Sub(step.Started).Round(time.Second).String()
	}
	e.emitFor(l, EventStepDone, "", fmt.Sprintf("%s: %s", l.steps[l.at].Title(), outcome))
	e.tellStrays(l)
	e.tellWayBack(l)
	l.at++
	l.call, l.stalled, l.told, l.waitsSince, l.emptying = callState{}, 0, "", time.Time{}, ""
}

// post puts a decision's actions in the outbox.
func (e *Engine) post(l *lane, decision steps.Decision) {
	for _, action := range decision.Actions {
		switch action := action.(type) {
		case cluster.CloudAction:
			e.postCall(l, action, decision.Role)
		case *cluster.Evict, *cluster.Detach:
			e.queue(l, action)
		default:
			e.postOnce(l, action)
		}
	}
}

// raise puts a step's question to the operator, and withdraws one that the step no longer has.
func (e *Engine) raise(l *lane, ask *steps.Ask) {
	switch {
	case ask == nil && l.question != nil && l.question.Kind != AskStalled:
		l.question = nil
	case ask != nil && (l.question == nil || l.question.Text != ask.Text):
		e.questions++
		l.question = &Question{ID: e.questions, Kind: QuestionKind(ask.Kind), Lane: l.name, Step: l.stepID(), Text: ask.Text, Detail: ask.Detail, Typed: ask.Typed}
	}
}

func (e *Engine) noteDrain(l *lane, report *drain.Report) {
	if report == nil {
		return
	}
	l.emptying = report.Source()
	e.follow(report.Joined)
	e.noteWhole(l, report.Whole)
	for _, wait := range report.Noticed {
		e.emitFor(l, EventWaiting, wait.Object, wait.Object+": "+wait.Reason)
	}
	if report.Progressed {
		l.stalled = 0
	}
}
