package main

import (
	"context"
	"io"
	"slices"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/report"
	"poolmigrate/tui"
)

// screen hands jobs to the full-screen interface, and remembers which of them it went on with.
type screen struct {
	app *app
	// reviewed is the job of the latest review, and started that of the latest real run.
	reviewed, started *job
}

// show opens the screen on a reviewed job or, without one, on the wizard in options.
func (a *app) show(ctx context.Context, keyboard io.Reader, s *screen, j *job, options tui.Options) (ending, error) {
	options.Input, options.Output, options.Yes = keyboard, a.stdout, a.flags.yes
	if j != nil {
		s.reviewed, options.Job = j, s.offer(j)
	}
	a.mustFinish.Store(true)
	release := a.holdNotices()
	closed, err := tui.Show(ctx, options)
	release()
	switch {
	case closed.Result != nil:
		// Whatever became of the terminal, what the run did is what the operator must hear.
		if err != nil {
			a.notice("Warning: " + err.Error())
		}
		return a.ended(s.started, *closed.Result), nil
	case err != nil:
		return ending{}, err
	case ctx.Err() != nil:
		return ending{}, ctx.Err()
	case closed.Review == nil:
		return endingOf(report.Result{Outcome: engine.Unchanged, Message: "Nothing was changed."}), nil
	}
	result := s.reviewed.verdict(closed.Review, closed.Rehearsal)
	switch browsing := j == nil || options.Demo != ""; {
	case browsing && (result.Outcome == engine.Refused || result.Outcome == engine.Stopped):
		result.Outcome, result.Next = engine.Planned, nil
	case !browsing && j.writes && result.Outcome != engine.Refused:
		// `poolmigrate run && terraform apply` must not go on after the operator has said no.
		result.Outcome, result.Message = engine.Refused, "Nothing was changed: you left before starting."
	}
	return endingOf(result), nil
}

func (s *screen) offer(j *job) *tui.Job {
	seen := j.latest
	offered := &tui.Job{
		Cluster: j.site.ref(), Run: j.id, Reviewed: j.latest, Reason: j.options.Reason, Reasons: j.options.Reasons,
		Review: func(ctx context.Context, choices tui.Choices) (*rehearse.Review, error) {
			review, err := j.review(ctx, choices)
			if err == nil {
				s.reviewed, seen = j, review
			}
			return review, err
		},
		Rehearse: func(ctx context.Context, choices tui.Choices) (tui.Run, error) {
			review, err := j.review(ctx, choices)
			if err != nil {
				return nil, err
			}
			return j.play(paceFor(review.Forecast), nil)
		},
		Reopen: func(ctx context.Context, rollback bool) (*tui.Job, error) {
			next, err := j.reopen(ctx, rollback)
			if err != nil {
				return nil, err
			}
			return s.offer(next), nil
		},
		Afterword: func(result engine.Result) []string { return adviceLines(s.app.afterword(j, result)) },
	}
	if j.takeOver && j.run.Holder != s.app.store.Holder() {
		offered.TakesOverFrom = j.run.Holder
	}
	if demo, is := j.site.(*demoSite); is {
		offered.Sequel = demo.resumption
	}
	if j.writes {
		offered.Start = func(ctx context.Context, choices tui.Choices) (tui.Run, error) {
			if err := j.recheck(ctx, seen, choices); err != nil {
				return nil, err
			}
			started, err := j.start(ctx, choices.Reasons, nil)
			if err != nil {
				return nil, err
			}
			s.started = j
			return started, nil
		}
	}
	if j.change != nil {
		offered.AnyStrategy = j.change.leavesStrategyOpen()
		offered.Save = func(path string, choices tui.Choices) error {
			runbook, options := j.runbook.Clone(), chosen(choices)
			options.Accept, options.Reasons = choices.Accept, choices.Reasons
			if err := runbook.Override(options); err != nil {
				return err
			}
			return saveRunbook(path, runbook)
		}
	}
	return offered
}

// paceFor makes a rehearsal take about half a minute to watch.
func paceFor(forecast rehearse.Forecast) float64 { return max(forecast.Total.Expected.Seconds()/30, 1) }

func (c *change) leavesStrategyOpen() bool {
	return c.source == nil && c.options.Strategy == "" && c.runbook.Strategy == "" &&
		!slices.ContainsFunc(c.runbook.Pools, func(pool *plan.PoolChange) bool { return pool.Strategy != "" })
}

// notice prints a remark, or keeps it until the screen has closed.
func (a *app) notice(message string) {
	if a.held != nil {
		*a.held = append(*a.held, message)
		return
	}
	a.print().Notice(message)
}

func (a *app) holdNotices() (release func()) {
	var held []string
	a.held = &held
	return func() {
		a.held = nil
		for _, message := range held {
			a.notice(message)
		}
	}
}
