package app

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/runs"
)

// Execution is an engine that holds the lock of its run.
type Execution struct {
	*engine.Engine
	release func(progress.Result)
}

// Run gives up the Lease and the locks when the engine stops.
func (s *Execution) Run(ctx context.Context) progress.Result {
	result := s.Engine.Run(ctx)
	s.release(result)
	return result
}

// Start takes the run's lock and readies an engine for the latest review. Without a watcher the run is attended.
// typed are the reasons that were given on the screen, by finding.
func (t *Task) Start(ctx context.Context, typed map[string]string, watcher func(progress.Event)) (*Execution, error) {
	reasons := map[string]string{}
	maps.Copy(reasons, t.Options.Reasons)
	maps.Copy(reasons, typed)
	held, err := t.lock(ctx, reasons)
	if err != nil {
		return nil, err
	}
	config := held.config
	config.Operator, config.Gates, config.Attended, config.Yes = t.Backend.operator(), t.gates, watcher == nil, t.yes
	config.StepSeconds = t.Latest.Forecast.StepSeconds()
	config.OnEvent = func(event progress.Event) error {
		slog.Info(event.Message, "event", event.Type, "pool", event.Pool, "step", event.Step)
		if watcher != nil {
			watcher(event)
		}
		return held.config.OnEvent(event)
	}
	if t.Run != nil {
		config.Accept, config.Rollback, config.Reason, config.Reasons = t.Latest.Accepted(), t.rollback, t.Options.Reason, reasons
		if t.Latest.Settings != t.Run.Summary.Settings {
			config.Settings = &t.Latest.Settings
		}
	}
	ready, err := engine.New(config)
	if err != nil {
		held.release(progress.Result{})
		return nil, err
	}
	return &Execution{ready, held.release}, nil
}

func (t *Task) lock(ctx context.Context, reasons map[string]string) (*runLock, error) {
	if t.Run != nil {
		local := t.Run.Local
		local.HealthCheck = t.gates.HealthCheck
		return t.Backend.resume(ctx, t.RunID, t.TakeOver, local)
	}
	if t.RunID != "" {
		return nil, errors.New("run " + t.RunID + " has been started already: resume it or roll it back")
	}
	first := t.Latest.FirstRecord(plan.NewRunID(t.Latest.Plan, t.request.State.Now), t.Backend.operator(), t.Options.Reason, reasons)
	held, err := t.Backend.begin(ctx, first, runs.Local{HealthCheck: t.gates.HealthCheck, Forecast: t.Latest.Forecast.Workloads})
	if err == nil {
		t.RunID = first.ID
	}
	return held, err
}

// DryRun readies the latest review to be run on a twin. As in Start, it is attended if there is no watcher.
func (t *Task) DryRun(speed float64, watcher func(progress.Event)) (*engine.Engine, error) {
	config, err := rehearse.DryRun(t.request, t.Latest, plan.NewRunID(t.Latest.Plan, t.request.State.Now), speed)
	if err != nil {
		return nil, err
	}
	config.Gates = plan.Gates{Until: t.gates.Until, Deadline: t.gates.Deadline}
	config.Attended, config.Yes = watcher == nil, t.yes || watcher != nil
	if watcher != nil {
		config.OnEvent = func(event progress.Event) error {
			watcher(event)
			return nil
		}
	}
	return engine.New(config)
}

// Reopen returns the task that goes on with this task's run. --until is spent by then, and so is a deadline that has passed.
func (t *Task) Reopen(ctx context.Context, rollback bool) (*Task, error) {
	run, err := t.Backend.Find(ctx, t.RunID)
	if err != nil {
		return nil, err
	}
	next := &Task{Backend: t.Backend, Run: run, RunID: t.RunID, rollback: rollback, Writes: true, yes: t.yes, Options: runbook.Options{Reason: t.Options.Reason}}
	if t.gates.Deadline.After(time.Now()) && !next.beginsRollback() {
		next.Options.Deadline = t.gates.Deadline.Format(time.RFC3339)
	}
	return next, nil
}
