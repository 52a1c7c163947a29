package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"poolmigrate/internal/app"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runs"
	"poolmigrate/tui"
)

func (a *cli) watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch [ID]",
		Short: "Follow a run that someone else is making",
		Long: `Follow a run on the screen, or as a line for each change, until it ends or its holder stops it. It only
reads, takes no lock, and exits as the run does. With no ID it takes the unfinished run, or else the latest.
On a terminal it waits for the first run, if there is none.`,
		Example: `  poolmigrate watch
  poolmigrate watch web-20261225-k3f9 -o json`,
		Args: cobra.MaximumNArgs(1), Run: a.action(a.watch),
	}
}

func (a *cli) watch(ctx context.Context, args []string) (ending, error) {
	keyboard := a.keyboard()
	if keyboard != nil && len(args) == 0 {
		a.app.AwaitRun(ctx)
	}
	run, _, err := a.history(ctx, cmp.Or(args...))
	if err != nil {
		return ending{}, err
	}
	var printLine func(*runs.Run, *progress.Status)
	if keyboard == nil {
		printLine = func(run *runs.Run, status *progress.Status) {
			described := describe(run)
			described.Problem = status.Outage
			a.print().Watched(described, status.Time)
		}
	}
	watcher, err := a.app.Watch(ctx, run, printLine)
	if err != nil {
		return ending{}, err
	}
	if keyboard == nil || run.Over() {
		return a.watched(watcher, watcher.Run(ctx))
	}
	s := &screen{cli: a}
	return a.show(ctx, keyboard, s, nil, tui.Options{Watch: s.watch(watcher)})
}

func (s *screen) watch(watcher *app.Watcher) *tui.Watch {
	s.watcher = watcher
	return &tui.Watch{Plan: watcher.Latest().Summary.Plan, Engine: watcher}
}

// watched is the ending of a watch.
func (a *cli) watched(watcher *app.Watcher, ended progress.Result) (ending, error) {
	history, err := a.historyOf(watcher.Latest())
	result := report.NewRecord(history).Result()
	result.Outcome, result.Message, result.Situation, result.Observed = ended.Outcome, ended.Message, ended.Situation, !ended.Interrupted
	return endingOf(result), err
}
