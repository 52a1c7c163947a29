package app

import (
	"context"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/demo"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/history"
	"poolmigrate/internal/price"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runs"
	"poolmigrate/journal"
)

// NewDemoTask returns a task that makes a change on a scenario's twin.
func NewDemoTask(backend *DemoBackend, asked *Change, yes bool) *Task {
	return &Task{Backend: backend, Change: asked, Writes: true, yes: yes}
}

// DemoBackend is a scenario's twin, with the journal and the events in memory.
type DemoBackend struct {
	Simulation *demo.Simulation
	journal    *journal.Journal
	Events     []progress.Event
}

// Ref implements Backend.
func (s *DemoBackend) Ref() cluster.Ref { return s.Simulation.Runbook.Cluster }

func (*DemoBackend) operator() string { return "you" }

// Observe implements Backend.
func (s *DemoBackend) Observe(context.Context) (*cluster.State, error) {
	return s.Simulation.Twin.Snapshot(), nil
}

func (s *DemoBackend) survey(ctx context.Context, _ cluster.Survey) (*cluster.State, error) {
	return s.Observe(ctx)
}

func (*DemoBackend) asker(context.Context) func([]cluster.Action) []cluster.Result { return nil }

func (s *DemoBackend) pricer(context.Context) func() (*price.List, error) {
	return func() (*price.List, error) { return demo.Prices(s.Ref()), nil }
}

func (s *DemoBackend) begin(ctx context.Context, first *history.Planned, local runs.Local) (_ *runLock, err error) {
	if s.journal, err = journal.InMemory(nil); err == nil {
		err = history.Begin(s.journal, s.Simulation.Twin.State().Now, first)
	}
	if err != nil {
		return nil, err
	}
	return s.resume(ctx, first.ID, false, local)
}

func (s *DemoBackend) resume(context.Context, string, bool, runs.Local) (*runLock, error) {
	config := engine.Config{World: s.Simulation.Connect(), Journal: s.journal, Holder: "demo", Past: s.Events}
	config.OnEvent = func(event progress.Event) error {
		s.Events = append(s.Events, event)
		return s.Simulation.OnEvent(event)
	}
	return &runLock{config: config, release: func(progress.Result) {}}, nil
}

// Find implements Backend.
func (s *DemoBackend) Find(_ context.Context, id string) (*runs.Run, error) {
	run := runs.Merge(nil, s.Ref(), []runs.Copy{{ID: id, Journal: s.journal.Bytes()}})[0]
	return run, run.Err
}
