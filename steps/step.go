// Package steps lists what each strategy does, forwards and back, and decides each step's next action.
//
// A step does no I/O, reads no clock and remembers nothing: it decides from what is observed and what is journaled, so
// asking it again after a crash is the same as asking it a moment later. It is never asked while its lane has a cloud
// call that is unsettled, and what it sees is never older than the end of the last one.
package steps

import (
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
)

// Step is one stage of a migration.
type Step interface {
	// ID is stored in journals and typed after --until, so it is never renamed.
	ID() string
	// Title says what the step does.
	Title() string
	// Commands would do the same by hand.
	Commands(cluster.Ref) []string
	Next(Input) Decision
}

// Input is all that a step may look at.
type Input struct {
	State *cluster.State
	Run   *history.Run
	Lane  *history.Lane
	Drain *drain.Drain
	// Hold is set while no action would be started, and HoldEvictions while none that stops a pod may be asked for.
	Hold, HoldEvictions bool
	// Confirmed reports whether the operator has said yes to the question with this text.
	Confirmed func(question string) bool
}

// Decision is what a step wants now.
type Decision struct {
	// Done ends the step. Skipped adds that it had nothing to do.
	Done, Skipped bool
	// Record is journaled before any of the Actions starts.
	Record []history.Entry
	// Actions has at most one cloud action. Role is what a pool is created as.
	Actions []cluster.Action
	Role    history.Role
	// Ask has to be confirmed first. Until it is, there are no Actions.
	Ask   *Ask
	Waits []drain.Wait
	// Drain is set while a pool is being emptied, and has waits of its own.
	Drain *drain.Report
	// Evicts is set if the step has pods left to stop, now or once they are no longer held.
	Evicts bool
	// Wake is when time alone would change the decision.
	Wake time.Time
}

// Ask is a question about something that costs money, disrupts or destroys.
type Ask struct {
	// Kind is create, drain, edit or delete.
	Kind   string
	Text   string
	Detail []string
	// Typed has to be typed to say yes, if it is set.
	Typed string
}

var (
	done    = Decision{Done: true}
	skipped = Decision{Done: true, Skipped: true}
)

func act(actions ...cluster.Action) Decision { return Decision{Actions: actions} }

func wait(waits ...drain.Wait) Decision { return Decision{Waits: waits} }

func record(entries ...history.Entry) Decision { return Decision{Record: entries} }

// halt is a wait that only a person can end.
func halt(object, reason, fix, finding string) Decision {
	return wait(drain.Wait{Object: object, Reason: reason, Fix: fix, Finding: finding, Trouble: true, Hopeless: true, Halt: true})
}

// askFirst returns the decision if the operator has agreed to it, and otherwise the question.
func (in Input) askFirst(ask Ask, decision Decision) Decision {
	if in.Confirmed(ask.Text) {
		return decision
	}
	return Decision{Ask: &ask, Drain: decision.Drain}
}
