package main

import (
	"context"
	"io"

	"poolmigrate/internal/app"
	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/report"
	"poolmigrate/tui"
)

// screen hands tasks to the full-screen interface, and remembers which of them it went on with.
type screen struct {
	cli *cli
	// reviewed is the task of the latest review, and started that of the latest real run.
	reviewed, started *app.Task
	// watcher is set once a run is watched.
	watcher *app.Watcher
}

// show opens the screen on a reviewed task or, without one, on the wizard in options.
func (a *cli) show(ctx context.Context, keyboard io.Reader, s *screen, task *app.Task, options tui.Options) (ending, error) {
	options.Input, options.Output, options.Yes = keyboard, a.stdout, a.flags.yes
	if task != nil {
		s.reviewed, options.Task = task, s.offer(task)
	}
	a.mustFinish.Store(true)
	a.holdNotices(true)
	closed, err := tui.Show(ctx, options)
	a.holdNotices(false)
	for _, message := range a.held {
		a.notice(message)
	}
	switch {
	case closed.Watched != nil:
		return a.watched(s.watcher, *closed.Watched)
	case closed.Result != nil:
		// The result of the run is reported even if the terminal has failed.
		if err != nil {
			a.notice("Warning: " + err.Error())
		}
		return a.ended(s.started, *closed.Result), nil
	case err != nil:
		return ending{}, err
	case ctx.Err() != nil:
		return ending{}, ctx.Err()
	case closed.Review == nil:
		return endingOf(report.Result{Outcome: progress.Unchanged, Message: "Nothing was changed."}), nil
	}
	result := verdict(s.reviewed, closed.Review, closed.Rehearsal)
	switch browsing := task == nil || options.Demo != ""; {
	case browsing && (result.Outcome == progress.Refused || result.Outcome == progress.Stopped):
		result.Outcome, result.Next = progress.Planned, nil
	case !browsing && task.Writes && result.Outcome != progress.Refused:
		// `poolmigrate run && terraform apply` must not go on after the operator has said no.
		result.Outcome, result.Message = progress.Refused, "Nothing was changed: you left before starting."
	}
	return endingOf(result), nil
}

func (s *screen) offer(task *app.Task) *tui.Task {
	seen := task.Latest
	offered := &tui.Task{
		Cluster: task.Backend.Ref(), Run: task.RunID, Reviewed: task.Latest, Reason: task.Options.Reason, Reasons: task.Options.Reasons,
		Review: func(ctx context.Context, choices app.Choices) (*rehearse.Review, error) {
			review, err := task.Review(ctx, choices)
			if err == nil {
				s.reviewed, seen = task, review
			}
			return review, err
		},
		Rehearse: func(ctx context.Context, choices app.Choices) (tui.Engine, error) {
			review, err := task.Review(ctx, choices)
			if err != nil {
				return nil, err
			}
			return task.DryRun(paceFor(review.Forecast), nil)
		},
		Reopen: func(ctx context.Context, rollback bool) (*tui.Task, error) {
			next, err := task.Reopen(ctx, rollback)
			if err != nil {
				return nil, err
			}
			return s.offer(next), nil
		},
		Advice: func(result progress.Result) []display.Advice { return s.cli.app.AdviceAfter(task, result, true) },
	}
	if task.TakeOver && task.Run.Holder != s.cli.app.Store.Holder() {
		offered.TakesOverFrom = task.Run.Holder
	}
	if demo, is := task.Backend.(*app.DemoBackend); is {
		offered.FollowUp = func(result progress.Result) string {
			if followUp := demo.Simulation.FollowUp(result); followUp != nil && !followUp.Rollback {
				return followUp.Narration
			}
			return ""
		}
	}
	if task.Writes {
		offered.Start = func(ctx context.Context, choices app.Choices) (tui.Engine, error) {
			if err := task.Recheck(ctx, seen, choices); err != nil {
				return nil, err
			}
			started, err := task.Start(ctx, choices.Reasons, nil)
			if err != nil {
				return nil, err
			}
			s.started = task
			return started, nil
		}
	}
	if task.Change != nil {
		offered.Save = task.SaveRunbook
	}
	return offered
}

// paceFor makes a rehearsal take about half a minute to watch.
func paceFor(forecast rehearse.Forecast) float64 { return max(forecast.Total.Expected.Seconds()/30, 1) }

func (a *cli) holdNotices(hold bool) {
	a.noticing.Lock()
	defer a.noticing.Unlock()
	a.screenOpen = hold
}

// notice prints a remark, or keeps it until the screen has closed.
func (a *cli) notice(message string) {
	a.noticing.Lock()
	defer a.noticing.Unlock()
	if a.screenOpen {
		a.held = append(a.held, message)
		return
	}
	a.print().Notice(message)
}
