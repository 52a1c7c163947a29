package main

import (
	"context"
	"errors"
	"io"

	"poolmigrate/internal/app"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/runs"
	"poolmigrate/tui"
)

// wizard opens the screen on the questions that lead to a change, and answers them from real clusters.
func (a *cli) wizard(ctx context.Context, keyboard io.Reader) (ending, error) {
	s, offered := &screen{cli: a}, map[string]*runs.Run{}
	return a.show(ctx, keyboard, s, nil, tui.Options{Wizard: &tui.Wizard{
		Clusters: a.app.Clusters, Observe: a.app.Observe, Advise: a.app.Advise,
		Unfinished: func(ctx context.Context, ref cluster.Ref) ([]*progress.Summary, error) {
			unfinished, err := a.app.UnfinishedRuns(ctx, ref)
			var summaries []*progress.Summary
			for _, run := range unfinished {
				run.Summary.Alive = run.Alive
				offered[run.ID], summaries = run, append(summaries, run.Summary)
			}
			return summaries, err
		},
		Watch: func(ctx context.Context, summary *progress.Summary) (*tui.Watch, error) {
			watcher, err := a.app.Watch(ctx, offered[summary.ID], nil)
			if err != nil {
				return nil, err
			}
			return s.watch(watcher), nil
		},
		Reopen: func(ctx context.Context, summary *progress.Summary, rollback bool) (*tui.Task, error) {
			task, err := a.app.TaskForLatest(ctx, offered[summary.ID], rollback)
			if refused, ok := errors.AsType[*display.RefusedError](err); ok && len(refused.Next) > 0 {
				// The screen shows an error's text alone.
				refused.Message += " " + refused.Next[0].Text + " " + refused.Next[0].Lines[0]
			}
			if err != nil {
				return nil, err
			}
			return s.offer(task), nil
		},
		Open: func(ctx context.Context, ref cluster.Ref, form runbook.ChangeFlags, options runbook.Options) (*tui.Task, error) {
			asked, err := app.ChangeFromFlags(form, options)
			if err != nil {
				return nil, err
			}
			task, err := a.app.TaskForChange(ctx, ref, asked, true)
			if err != nil {
				return nil, err
			}
			return s.offer(task), nil
		},
	}})
}
