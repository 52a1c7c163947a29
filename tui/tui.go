// Package tui is the full-screen interface: the wizard, the review of a plan and the live view of a run. It reaches a
// cluster only through the functions that it is given, installs no signal handler, and lets no control character from
// the cluster or the user through to the terminal.
package tui

import (
	"context"
	"io"

	"poolmigrate/internal/advise"
	"poolmigrate/internal/app"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
)

// Options say what to show, and where. Exactly one of Wizard, Task and Watch is set.
//
// The functions in them are called off the drawing goroutine, one at a time, and none is running once Show has
// returned. They may be slow, must give up when their context ends, and must not write to the terminal. A context ends
// when its call returns, so nothing that has to outlive the call may depend on it.
type Options struct {
	// Input and Output are the terminal.
	Input  io.Reader
	Output io.Writer
	Wizard *Wizard
	Task   *Task
	Watch  *Watch
	// Yes starts a task that has no blocker without asking, and closes the screen when its run ends.
	Yes bool
	// Demo names the scenario when the cluster is a built-in twin. Lesson says what there is to see in it.
	Demo, Lesson string
}

// Wizard is how the screen finds out what the operator wants to do.
type Wizard struct {
	// Unfinished lists the runs that a cluster knows of or, for the zero Ref, those of this machine.
	Unfinished func(context.Context, cluster.Ref) ([]*progress.Summary, error)
	// Reopen returns the task that resumes an unfinished run, or rolls it back.
	Reopen func(ctx context.Context, run *progress.Summary, rollback bool) (*Task, error)
	// Watch returns what follows a run that is Alive.
	Watch func(context.Context, *progress.Summary) (*Watch, error)
	// Clusters lists those to choose from, the likeliest first.
	Clusters func(context.Context) ([]cluster.Ref, error)
	// Observe reads a cluster's pools, nodes and pods. The screen is done with the State before its next call.
	Observe func(context.Context, cluster.Ref) (*cluster.State, error)
	// Advise lists and ranks the machine types for a pool. If it fails, the built-in catalog is offered.
	Advise func(context.Context, cluster.Ref, advise.Question) (*advise.Advice, error)
	// Open returns the task that makes a change. Its error, or that of the task's first Review, is shown on the form.
	Open func(context.Context, cluster.Ref, runbook.ChangeFlags, runbook.Options) (*Task, error)
}

// Task is a run, a resume or a rollback that has not started.
type Task struct {
	Cluster cluster.Ref
	// Run is the ID of the run that the task resumes or rolls back. It is empty for a new run.
	Run string
	// TakesOverFrom is the other machine that holds the run, if starting the task takes it from there.
	TakesOverFrom string
	// Reviewed is what Review gives for no choices, if the caller has that already.
	Reviewed *rehearse.Review
	// Reasons and, for any other finding, Reason are what the flags and the runbook give for an acceptance.
	Reason  string
	Reasons map[string]string

	// Review reads the cluster and says what the task would do. It changes nothing.
	Review func(context.Context, app.Choices) (*rehearse.Review, error)
	// Rehearse prepares a paced run of the latest review on a twin.
	Rehearse func(context.Context, app.Choices) (Engine, error)
	// Start prepares the real, attended run of the latest review. A review can be hours old by then, so Start checks
	// again and fails if a blocker is not accepted. It is nil for a dry run.
	Start func(context.Context, app.Choices) (Engine, error)
	// Save writes the change as a runbook, and does not overwrite a file. It is nil where there is no change to save.
	Save func(path string, choices app.Choices) error
	// Reopen returns the task that resumes, or rolls back, the run that Start prepared, once that has ended.
	Reopen func(ctx context.Context, rollback bool) (*Task, error)
	// Advice says what to do once a real run has ended. It may be nil.
	Advice func(progress.Result) []display.Advice
	// FollowUp is for a demo with --yes. If it returns a line about a stop, the screen shows that for a moment and
	// then resumes the run. It may be nil, and is called on the drawing goroutine once the run has ended.
	FollowUp func(progress.Result) string
}

// Watch is a run that another process works on. Its Engine only reads, and a Stop ends nothing but the watching.
type Watch struct {
	Plan   *plan.Plan
	Engine Engine
}

// Engine is a run that is ready to go, such as an *engine.Engine. The screen calls Run exactly once on each that it is
// given, and waits for it to return. Status may be nil until the run has something to show.
type Engine interface {
	Run(context.Context) progress.Result
	Send(engine.Command)
	Status() *progress.Status
}

// Ending is how far things had come when the screen closed.
type Ending struct {
	// Review is the latest, with the findings that the operator accepted marked so. It is nil if there was none.
	Review *rehearse.Review
	// Result is that of the latest real run, and Rehearsal that of the latest rehearsal. Each is nil if there was none.
	Result, Rehearsal *progress.Result
	// Watched is that of a run that was watched, or nil.
	Watched *progress.Result
}
