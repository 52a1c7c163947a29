package app

import (
	"context"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/history"
	"poolmigrate/internal/price"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runs"
)

// Backend is where a task takes place: a real cluster, or the demo's twin.
type Backend interface {
	Ref() cluster.Ref
	// operator is who is recorded as giving consent.
	operator() string
	// Observe returns a snapshot. survey returns one with the facts that a plan needs.
	Observe(context.Context) (*cluster.State, error)
	survey(context.Context, cluster.Survey) (*cluster.State, error)
	// asker returns the Ask of a rehearse.Request.
	asker(context.Context) func([]cluster.Action) []cluster.Result
	// pricer starts reading the list prices, and returns the Prices of a rehearse.Request.
	pricer(context.Context) func() (*price.List, error)
	// begin records a new run, and resume takes up one that exists. Either is refused while someone else holds the cluster.
	begin(context.Context, *history.Planned, runs.Local) (*runLock, error)
	resume(ctx context.Context, id string, takeOver bool, local runs.Local) (*runLock, error)
	// Find reads a run afresh.
	Find(ctx context.Context, id string) (*runs.Run, error)
}

// runLock is the sole right to work on a run. Its config has what only the backend knows.
type runLock struct {
	config engine.Config
	// publish keeps a status in the cluster. It is nil if there is nobody else to read it.
	publish func(*progress.Published)
	// release gives the lock up. The result is zero if the engine never ran.
	release func(progress.Result)
}
