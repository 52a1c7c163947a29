package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"poolmigrate/internal/app"
	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runs"
)

func (a *cli) plan(ctx context.Context, _ []string) (ending, error) {
	if path := a.flags.save; path == "-" || app.Exists(path) {
		return ending{}, display.BadInput("--save %s would overwrite something: give the path of a new file", path)
	}
	if a.flags.output == outputMarkdown {
		a.printer = report.MarkdownPlan(a.outputs.stdout, a.outputs.stderr)
	}
	task, err := a.openChange(ctx, false, nil)
	if err != nil {
		return ending{}, err
	}
	review, err := task.Review(ctx, app.Choices{})
	if err != nil {
		return ending{}, err
	}
	if a.flags.save != "" {
		if err := task.SaveRunbook(a.flags.save, app.Choices{}); err != nil {
			return ending{}, err
		}
		a.notice("Saved the runbook to " + a.flags.save)
	}
	a.print().Review(review, a.flags.commands)
	return endingOf(verdict(task, review, nil)), nil
}

func (a *cli) run(ctx context.Context, _ []string) (ending, error) {
	keyboard := a.keyboard()
	task, err := a.openChange(ctx, !a.flags.dryRun, func() error { return a.answerable(keyboard) })
	if err != nil {
		return ending{}, err
	}
	return a.carryOut(ctx, task, keyboard)
}

// answerable refuses to start what would wait for an answer that cannot come.
func (a *cli) answerable(keyboard io.Reader) error {
	if keyboard != nil || a.flags.yes || a.flags.dryRun {
		return nil
	}
	return display.BadInput("there is no terminal for confirmation, or -o was given. Add --yes to go ahead without questions, or --dry-run to rehearse.")
}

// openChange reads the change, makes one more check if there is one, and only then connects.
func (a *cli) openChange(ctx context.Context, writes bool, check func() error) (*app.Task, error) {
	asked, err := a.readChange(ctx)
	if err == nil && check != nil {
		err = check()
	}
	if err != nil {
		return nil, err
	}
	ref, err := asked.Cluster(a.flags.connection.Ref)
	if err != nil {
		return nil, err
	}
	return a.app.TaskForChange(ctx, ref, asked, writes)
}

func (a *cli) resumeOrRollBack(ctx context.Context, id string, rollback bool) (ending, error) {
	keyboard := a.keyboard()
	if err := cmp.Or(a.answerable(keyboard), a.readWorkloads(ctx)); err != nil {
		return ending{}, err
	}
	found, err := a.app.FindRuns(ctx, id, false)
	if err != nil {
		return ending{}, err
	}
	run, err := found.Pick(id)
	if err != nil {
		return ending{}, err
	}
	named := ending{Result: report.Result{Run: run.ID}}
	if err := found.Unread[run.Cluster()]; err != nil {
		return named, err
	}
	if run.Over() && (!rollback || run.Summary.Outcome == progress.RolledBack) {
		return a.alreadyOver(run)
	}
	if run.Over() && id == "" && a.flags.yes && !a.flags.dryRun {
		// `run || rollback --yes` must not undo last month's migration because tonight's was refused.
		return ending{}, display.BadInput("no run is unfinished. To undo the latest, which is done, name it:\n%s", a.app.CommandFor("rollback", run, "--yes"))
	}
	task, err := a.app.TaskForRun(ctx, run, rollback, a.flags.takeOver)
	if err != nil {
		return named, err
	}
	return a.carryOut(ctx, task, keyboard)
}

func (a *cli) alreadyOver(run *runs.Run) (ending, error) {
	history, err := a.historyOf(run)
	result := report.NewRecord(history).Result()
	result.Message = fmt.Sprintf("Run %s is already %s, so there is nothing to do.", run.ID, run.Summary.Outcome)
	return endingOf(result), err
}
