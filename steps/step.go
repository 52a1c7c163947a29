// Package steps has one step for each kind of stage, which decides that stage's next action.
//
// A step does no I/O and reads no clock. It decides from what is observed and what is journaled, so asking it again
// after a crash is the same as asking it a moment later. Only the drain.Drainer that it calls remembers anything. A step
// is never asked while its lane has an unsettled cloud call, and what it sees is never older than the end of the last.
package steps

import (
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// Input is all that a step may look at.
type Input struct {
	State   *cluster.State
	Run     *history.Run
	Lane    *history.Lane
	Drainer *drain.Drainer
	// Hold is set while no action would be started, and HoldEvictions while none that stops a pod may be asked for.
	Hold, HoldEvictions bool
	// Downtime is the forecast for the workload with this ID, or zero.
	Downtime func(id string) time.Duration
	// Confirmed reports whether the operator has said yes to the lane's question of this kind and subject.
	Confirmed func(kind waiting.QuestionKind, subject string) bool
}

// Outcome says whether a step is over.
type Outcome int

// The outcomes. Skipped is Done with nothing having been done.
const (
	Unfinished Outcome = iota
	Done
	Skipped
)

// Decision is what a step wants now. One that has only a Record is asked again at once.
type Decision struct {
	Outcome Outcome
	// Record is journaled first. The fields below it count only while the step is Unfinished.
	Record []history.Entry
	// Actions has at most one cloud action. That does not come with a Question.
	Actions  []cluster.Action
	Question *waiting.Question
	Waits    []waiting.Wait
	// Drain is set while nodes are being emptied, and has waits of its own.
	Drain *drain.Report
	// Evicts is set if the step has pods left to stop, now or once they are no longer held.
	Evicts bool
	// Wake is when time alone would change the decision.
	Wake time.Time
}

// step is one call of Next.
type step struct {
	Input
	// pool is nil in the lane of the node groups.
	pool      *plan.Pool
	stage     plan.Stage
	direction plan.Direction
}

// Next decides about the lane's current stage, which has been entered.
func Next(in Input) Decision {
	s := step{Input: in, pool: in.Lane.Pool, stage: in.Lane.Current(), direction: in.Run.Direction()}
	if entries := s.followUpgrades(); entries != nil {
		return record(entries...)
	}
	if entry := s.fallBack(); entry != nil {
		return record(entry)
	}
	return stepOfKind[s.stage.Kind](s)
}

var stepOfKind = map[plan.StageKind]func(step) Decision{
	plan.Check: step.check, plan.Provide: step.provide, plan.Cordon: step.cordon, plan.Drain: step.drain, plan.Delete: step.delete,
	plan.Update: step.update, plan.Verify: step.verify,
	plan.WidenSelectors: step.widenSelectors, plan.RestoreSelectors: step.restoreSelectors,
	plan.GrowHosts: step.growHosts, plan.ShrinkHosts: step.shrinkHosts,
}

var (
	done    = Decision{Outcome: Done}
	skipped = Decision{Outcome: Skipped}
)

func act(actions ...cluster.Action) Decision   { return Decision{Actions: actions} }
func wait(waits ...waiting.Wait) Decision      { return Decision{Waits: waits} }
func record(entries ...history.Entry) Decision { return Decision{Record: entries} }

// halt is a wait that only a person can end.
func halt(object, reason string) waiting.Wait {
	return waiting.New(waiting.ForPool, waiting.Fatal, object, reason)
}

func (s step) rollingBack() bool { return s.direction == plan.Back }

// askFirst returns the decision if the operator has agreed to it, and otherwise the question.
func (s step) askFirst(question waiting.Question, decision Decision) Decision {
	if s.Confirmed(question.Kind, question.Subject) {
		return decision
	}
	return Decision{Question: &question, Drain: decision.Drain}
}

// finished is Done if the step has made a cloud call, and otherwise Skipped.
func (s step) finished() Decision {
	if s.Lane.Last(func(c *history.Call) bool { return c.Step == s.stage.ID && c.Direction == s.direction }) == nil {
		return skipped
	}
	return done
}
