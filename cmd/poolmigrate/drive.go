package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/report"
	"poolmigrate/tui"
)

// carryOut reviews a job and takes it to its end, on the screen if there is a keyboard.
func (a *app) carryOut(ctx context.Context, j *job, keyboard io.Reader) (ending, error) {
	if keyboard != nil {
		a.notice("Reading cluster " + j.site.ref().String() + " and rehearsing...")
	}
	review, err := j.review(ctx, tui.Choices{})
	if err != nil {
		return ending{Result: report.Result{Run: j.id}}, err
	}
	if keyboard != nil && !review.Plan.Empty() {
		return a.show(ctx, keyboard, &screen{app: a}, j, tui.Options{})
	}
	a.print().Review(review, a.flags.commands)
	if review.Plan.Empty() || j.blocked(review) != "" {
		return endingOf(j.verdict(review, nil)), nil
	}
	if !j.writes {
		return a.playUnattended(ctx, j)
	}
	a.mustFinish.Store(true)
	started, err := j.start(ctx, nil, a.print().Event)
	if err != nil {
		return ending{Result: report.Result{Run: j.id}}, err
	}
	j.result = new(started.Run(ctx))
	return a.ended(j, *j.result), nil
}

func (a *app) playUnattended(ctx context.Context, j *job) (ending, error) {
	play, err := j.play(0, a.print().Event)
	if err != nil {
		return ending{}, err
	}
	played := play.Run(ctx)
	if ctx.Err() != nil {
		return ending{}, ctx.Err()
	}
	return endingOf(j.verdict(j.latest, &played)), nil
}

// verdict is the result of a job that went no further than its review or, if there is one, a rehearsal.
func (j *job) verdict(review *rehearse.Review, rehearsal *engine.Result) report.Result {
	outcome := engine.Planned
	message := fmt.Sprintf("Nothing was changed. The forecast is %s, with no blocker.", report.Span(review.Forecast.Total))
	if review.Forecast.Incomplete != "" {
		message = "Nothing was changed. There is no blocker, but the rehearsal did not reach the end: see the warnings."
	}
	if blockers := len(review.Blockers()); blockers > 0 {
		message = fmt.Sprintf("Nothing was changed. The run can go on, but expect it to wait at %s.", cluster.Count(blockers, "blocker"))
	}
	if rehearsal != nil {
		outcome, message = engine.Rehearsed, "This was a rehearsal. "+message
		if rehearsal.Outcome == engine.Stopped {
			message += " The rehearsal did not reach the end. " + rehearsal.Message
		}
	}
	result := report.Forecast(review, outcome, message)
	switch result.Run = j.id; {
	case j.blocked(review) != "":
		result.Outcome, result.Message, result.Next = engine.Refused, j.blocked(review), pastBlockers(review)
	case rehearsal != nil && rehearsal.Interrupted:
		result.Outcome, result.Message = engine.Stopped, "The rehearsal did not reach its end, and nothing was changed. "+rehearsal.Message
	case len(review.Plan.Unchanged) > 0 && review.Plan.Empty():
		result.Outcome, result.Message = engine.Unchanged, "Nothing to change. Already as asked: "+strings.Join(review.Plan.Unchanged, ", ")+"."
	case review.Plan.Empty():
		result.Outcome, result.Message = engine.Unchanged, "Nothing to change: no pool or node group differs from what is asked."
	}
	return result
}

// ended is the ending of a real run.
func (a *app) ended(j *job, ended engine.Result) ending {
	result := report.Observed(j.id, j.latest, ended)
	if j.run != nil {
		// A finding whose workload has moved does not come up again, but it is still part of what the run did.
		accepted := slices.DeleteFunc(slices.Clone(j.run.Summary.Findings), func(f preflight.Finding) bool { return !f.Accepted })
		result.Findings = preflight.Sorted(append(accepted, result.Findings...))
	}
	result.Next = a.afterword(j, ended)
	return endingOf(result)
}
