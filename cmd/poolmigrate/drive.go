package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"poolmigrate/internal/app"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/report"
	"poolmigrate/tui"
)

// carryOut reviews a task and takes it to its end, on the screen if there is a keyboard.
func (a *cli) carryOut(ctx context.Context, task *app.Task, keyboard io.Reader) (ending, error) {
	if keyboard != nil {
		a.notice("Reading cluster " + task.Backend.Ref().String() + " and rehearsing...")
	}
	review, err := task.Review(ctx, app.Choices{})
	if err != nil {
		return ending{Result: report.Result{Run: task.RunID}}, err
	}
	if keyboard != nil && !review.Plan.Empty() {
		return a.show(ctx, keyboard, &screen{cli: a}, task, tui.Options{})
	}
	a.print().Review(review, a.flags.commands)
	if review.Plan.Empty() || task.Blocked(review) != "" {
		return endingOf(verdict(task, review, nil)), nil
	}
	if !task.Writes {
		return a.dryRunUnattended(ctx, task)
	}
	a.mustFinish.Store(true)
	started, err := task.Start(ctx, nil, a.print().Event)
	if err != nil {
		return ending{Result: report.Result{Run: task.RunID}}, err
	}
	result := started.Run(ctx)
	ended := a.ended(task, result)
	ended.observed = &result
	return ended, nil
}

func (a *cli) dryRunUnattended(ctx context.Context, task *app.Task) (ending, error) {
	dryRun, err := task.DryRun(0, a.print().Event)
	if err != nil {
		return ending{}, err
	}
	result := dryRun.Run(ctx)
	if ctx.Err() != nil {
		return ending{}, ctx.Err()
	}
	return endingOf(verdict(task, task.Latest, &result)), nil
}

// verdict is the result of a task that went no further than its review or, if there is one, a rehearsal.
func verdict(task *app.Task, review *rehearse.Review, rehearsal *progress.Result) report.Result {
	outcome := progress.Planned
	blockers := "no blocker"
	if slices.ContainsFunc(review.Findings, func(f finding.Finding) bool { return f.Severity == finding.Blocker }) {
		blockers = "no blocker but those that are accepted"
	}
	message := fmt.Sprintf("Nothing was changed. The forecast is %s, with %s.", report.Span(review.Forecast.Total), blockers)
	if open := len(review.Blockers()); open > 0 {
		message = fmt.Sprintf("Nothing was changed. The run can go on, but expect it to wait at %s.", display.Count(open, "blocker"))
	}
	if stall := review.Stall(); stall != "" {
		message = stall + ". Nothing was changed."
	}
	switch {
	case rehearsal == nil:
	case len(rehearsal.Stalls) > 0:
		outcome = progress.Refused
		message = cmp.Or(review.Stall(), "Will stall") + ". This was a rehearsal, and nothing was changed. " + rehearsal.Message
	case rehearsal.Outcome == progress.Stopped:
		outcome, message = progress.Rehearsed, "This was a rehearsal, and nothing was changed. "+rehearsal.Message
	default:
		outcome, message = progress.Rehearsed, "This was a rehearsal. "+message
	}
	result := report.Forecast(review, outcome, message)
	switch result.Run = task.RunID; {
	case task.Blocked(review) != "":
		result.Outcome, result.Message, result.Next = progress.Refused, task.Blocked(review), app.AdviceOnBlockers(review)
	case rehearsal != nil && rehearsal.Interrupted:
		result.Outcome, result.Message = progress.Stopped, "The rehearsal did not reach its end, and nothing was changed. "+rehearsal.Message
	case len(review.Plan.Unchanged) > 0 && review.Plan.Empty():
		result.Outcome, result.Message = progress.Unchanged, "Nothing to change. Already as asked: "+strings.Join(review.Plan.Unchanged, ", ")+"."
	case review.Plan.Empty():
		result.Outcome, result.Message = progress.Unchanged, "Nothing to change: no pool or node group differs from what is asked."
	}
	return result
}

// ended is the ending of a real run.
func (a *cli) ended(task *app.Task, ended progress.Result) ending {
	result := report.Observed(task.RunID, task.Latest, ended).WithCost(task.CostAfter(ended))
	if task.Run != nil {
		// A finding whose workload has moved does not come up again, but it is still part of what the run did.
		accepted := slices.DeleteFunc(slices.Clone(task.Run.Summary.Findings), func(f finding.Finding) bool { return !f.Accepted })
		result.Findings = finding.Sorted(append(accepted, result.Findings...))
	}
	result.Next = a.app.AdviceAfter(task, ended, a.flags.output != outputJSON)
	return endingOf(result)
}
