package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"time"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/notify"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/runs"
)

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
	config.StepSeconds, config.Forecast = t.Latest.Forecast.StepSeconds(), t.Latest.Forecast.Workloads
	config.OnEvent = func(event progress.Event) error {
		slog.Info(event.Message, "event", event.Type, "pool", event.Pool, "step", event.Step)
		if watcher != nil {
			watcher(event)
		}
		return held.config.OnEvent(event)
	}
	if t.Run != nil {
		config.Published, config.OnlyPools = t.Run.Published, t.onlyPools
		config.Accept, config.Rollback, config.Reason, config.Reasons = t.Latest.Accepted(), t.rollback, t.Options.Reason, reasons
		if !reflect.DeepEqual(t.Latest.Settings, t.Run.Summary.Settings) {
			config.Settings = &t.Latest.Settings
		}
	}
	ready, err := engine.New(config)
	if err != nil {
		held.release(progress.Result{})
		return nil, err
	}
	verb := "started"
	if t.Latest.Rollback {
		verb = "is rolling back"
	} else if t.Run != nil {
		verb = "resumed"
	}
	run := fmt.Sprintf("run %s on cluster %s", t.RunID, t.Backend.Ref())
	return &Execution{ready, held, notify.New(t.webhook(), run, config.Operator+" "+verb+" "+run+".", t.notice)}, nil
}

// webhook is the one that was given or, for a run that has begun, the one that it had on this machine.
func (t *Task) webhook() string {
	switch {
	case t.Options.Notify != nil:
		return *t.Options.Notify
	case t.Run != nil:
		return t.Run.Local.Notify
	}
	return ""
}

func (t *Task) lock(ctx context.Context, reasons map[string]string) (*runLock, error) {
	if t.Run != nil {
		local := t.Run.Local
		local.HealthCheck, local.WorkloadChecks, local.Notify = t.gates.HealthCheck, t.gates.WorkloadChecks, t.webhook()
		return t.Backend.resume(ctx, t.RunID, t.TakeOver, local)
	}
	if t.RunID != "" {
		return nil, errors.New("run " + t.RunID + " has been started already: resume it or roll it back")
	}
	first := t.Latest.FirstRecord(plan.NewRunID(t.Latest.Plan, t.request.State.Now), t.Backend.operator(), t.Options.Reason, reasons)
	held, err := t.Backend.begin(ctx, first, runs.Local{
		HealthCheck: t.gates.HealthCheck, WorkloadChecks: t.gates.WorkloadChecks, Notify: t.webhook(), Forecast: t.Latest.Forecast.Workloads,
	})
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
	next := &Task{Backend: t.Backend, Run: run, RunID: t.RunID, rollback: rollback, Writes: true, yes: t.yes, notice: t.notice, Options: runbook.Options{Reason: t.Options.Reason}}
	if t.gates.Deadline.After(time.Now()) && !next.beginsRollback() {
		next.Options.Deadline = t.gates.Deadline.Format(time.RFC3339)
	}
	return next, nil
}
