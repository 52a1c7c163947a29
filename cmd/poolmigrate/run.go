package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/live"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runs"
	"poolmigrate/tui"
)

func (a *app) plan(ctx context.Context, _ []string) (ending, error) {
	if path := a.flags.save; path == "-" || exists(path) {
		return ending{}, badInput("--save %s would overwrite something: give the path of a new file", path)
	}
	j, err := a.openChange(ctx, false, nil)
	if err != nil {
		return ending{}, err
	}
	review, err := j.review(ctx, tui.Choices{})
	if err != nil {
		return ending{}, err
	}
	if a.flags.save != "" {
		if err := saveRunbook(a.flags.save, j.runbook); err != nil {
			return ending{}, err
		}
		a.notice("Saved the runbook to " + a.flags.save)
	}
	a.print().Review(review, a.flags.commands)
	return endingOf(j.verdict(review, nil)), nil
}

func (a *app) run(ctx context.Context, _ []string) (ending, error) {
	keyboard := a.keyboard()
	j, err := a.openChange(ctx, !a.flags.dryRun, func() error { return a.answerable(keyboard) })
	if err != nil {
		return ending{}, err
	}
	return a.carryOut(ctx, j, keyboard)
}

// answerable refuses to start what would wait for an answer that cannot come.
func (a *app) answerable(keyboard io.Reader) error {
	if keyboard != nil || a.flags.yes || a.flags.dryRun {
		return nil
	}
	return badInput("there is no screen to ask on (no terminal, or -o was given). Add --yes to go ahead unasked, or --dry-run to rehearse.")
}

// openChange reads the change, makes one more check if there is one, and only then connects.
func (a *app) openChange(ctx context.Context, writes bool, check func() error) (*job, error) {
	asked, err := a.readChange(ctx)
	if err == nil && check != nil {
		err = check()
	}
	if err != nil {
		return nil, err
	}
	connection := a.flags.connection
	if connection.Ref, err = asked.cluster(connection.Ref); err != nil {
		return nil, err
	}
	return a.newJob(ctx, connection, asked, writes)
}

func (a *app) newJob(ctx context.Context, connection runs.Connection, asked *change, writes bool) (*job, error) {
	connection, err := pin(connection)
	if err != nil {
		return nil, err
	}
	site, err := a.connect(ctx, connection)
	if err != nil {
		return nil, err
	}
	if err := a.askAhead(ctx, site, "", false); writes && err != nil {
		return nil, err
	} else if err != nil {
		a.notice("Warning: a run would be refused now: " + err.Error())
	}
	return &job{site: site, change: asked, writes: writes, yes: a.flags.yes, noHealthCheck: a.flags.noHealthCheck}, nil
}

// askAhead returns the cluster's refusal because of another run, with the commands that lead past it. It spares the
// operator a review that leads nowhere; the locks and the Lease decide.
func (a *app) askAhead(ctx context.Context, site *liveSite, id string, takeOver bool) error {
	known, err := a.store.List()
	if err != nil {
		slog.Warn("look for other runs", "error", err)
	}
	claim := site.claim(id, takeOver)
	for _, run := range known {
		if run.Err == nil && !run.Over() && run.Cluster() == site.ref() && (run.Alive || run.ID == id || site.isClusterOf(ctx, run)) {
			claim.Local = append(claim.Local, live.Run{ID: run.ID, Holder: claim.Holder, Alive: run.Alive, Journal: run.Journal})
		}
	}
	refused, is := errors.AsType[*live.RefusedError](site.client.Vacant(ctx, claim))
	if !is || refused.Run == "" {
		return nil // Any other error comes up again in the review, as a missing permission, or on taking the Lease.
	}
	known, _ = site.merge(ctx, known) // The refusal stands without its advice.
	explained := &refusal{run: refused.Run, message: refused.Message}
	switch run := byID(known, refused.Run); {
	case run == nil || run.Err != nil || refused.Advised:
	case run.Alive:
		explained.next = []report.Advice{{Text: "To follow it:", Lines: []string{a.commandFor("status", run)}}}
	default:
		explained.next = a.waysOn(run, nil)
	}
	return explained
}

// goOn is both resume and rollback.
func (a *app) goOn(ctx context.Context, id string, rollback bool) (ending, error) {
	keyboard := a.keyboard()
	if err := a.answerable(keyboard); err != nil {
		return ending{}, err
	}
	found, err := a.gather(ctx, id, false)
	if err != nil {
		return ending{}, err
	}
	run, err := found.pick(id)
	if err != nil {
		return ending{}, err
	}
	named := ending{Result: report.Result{Run: run.ID}}
	if err := found.unread[run.Cluster()]; err != nil {
		return named, err
	}
	if run.Over() && (!rollback || run.Summary.Outcome == engine.RolledBack) {
		return a.alreadyOver(run)
	}
	if run.Over() && id == "" && a.flags.yes && !a.flags.dryRun {
		// `run || rollback --yes` must not undo last month's migration because tonight's was refused.
		return ending{}, badInput("no run is unfinished. To undo the latest, which is done, name it:\n%s", a.commandFor("rollback", run, "--yes"))
	}
	j, err := a.jobFor(ctx, run, rollback, a.flags.takeOver)
	if err != nil {
		return named, err
	}
	return a.carryOut(ctx, j, keyboard)
}

func (a *app) alreadyOver(run *runs.Run) (ending, error) {
	history, err := a.historyOf(run)
	result := report.NewRecord(history).Result()
	result.Message = fmt.Sprintf("Run %s is already %s, so there is nothing to do.", run.ID, run.Summary.Outcome)
	return endingOf(result), err
}

func (a *app) jobFor(ctx context.Context, run *runs.Run, rollback, takeOver bool) (*job, error) {
	if err := checkUntil(a.flags.options.Until, engine.StepIDs(run.Summary.Plan, rollback || run.Summary.RollingBack)); err != nil {
		return nil, err
	}
	if err := a.checkCopyFits(run); err != nil {
		return nil, err
	}
	connection, err := a.connectionTo(run)
	if err != nil {
		return nil, err
	}
	site, err := a.connect(ctx, connection)
	if err == nil && !a.flags.dryRun {
		err = a.askAhead(ctx, site, run.ID, takeOver)
	}
	if err != nil {
		return nil, err
	}
	if run.LocalErr != nil {
		a.notice("Warning: " + run.LocalErr.Error())
	}
	invocations := run.Summary.Invocations
	turnsBack := rollback && !run.Summary.RollingBack
	if len(invocations) > 0 && invocations[len(invocations)-1].HealthChecked && !turnsBack &&
		run.Local.HealthCheck+a.flags.options.HealthCheck == "" && !a.flags.noHealthCheck {
		a.notice("Warning: the run had a health check, which is known only where it was given. Give --health-check to have one here.")
	}
	return &job{
		site: site, run: run, id: run.ID, options: a.flags.options, rollback: rollback, takeOver: takeOver,
		writes: !a.flags.dryRun, yes: a.flags.yes, noHealthCheck: a.flags.noHealthCheck,
	}, nil
}
