package app

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/iac"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
	"poolmigrate/journal"
)

// Review reads the cluster and rehearses the task. It changes nothing.
func (t *Task) Review(ctx context.Context, choices Choices) (*rehearse.Review, error) {
	prepare := t.requestForRun
	if t.Change != nil {
		prepare = t.requestForChange
	}
	request, err := prepare(ctx, choices)
	if err != nil {
		return nil, err
	}
	request.Accept = slices.Concat(request.Accept, choices.Accept)
	request.Real, request.CloudShell = t.Writes, os.Getenv("CLOUD_SHELL") == "true"
	request.HealthChecks, request.Ask = t.workloadURLs(), t.Backend.asker(ctx)
	review, err := rehearse.Rehearse(ctx, request)
	if err != nil && !t.gated() && ctx.Err() == nil {
		review, err = unrehearsed(t.Run.Summary, request, err), nil
	}
	if err != nil {
		return nil, err
	}
	review.Identity, review.Reason = request.State.Facts.Identity, t.Options.Reason
	// A deadline such as 05:30 is read once: at a later review it might mean tomorrow.
	if t.Latest == nil {
		if err := t.setGates(); err != nil {
			return nil, err
		}
	}
	t.request, t.Latest = request, review
	if review.Plan.Empty() {
		return review, nil
	}
	t.checkGates(ctx, review, time.Now())
	return review, cmp.Or(t.checkOwnPod(request.State, review), CheckUntil(t.gates.Until, review.Plan.StepIDs(plan.DirectionOf(review.Rollback))))
}

// beginsRollback is false for a rollback that is resumed. A new one inherits no gate: a failing check is often the reason for it.
func (t *Task) beginsRollback() bool { return t.rollback && !t.Run.Summary.RollingBack }

// gated reports whether a blocker keeps the task from starting. A half-done migration must always be
// possible to finish or roll back, and the drain checks each eviction itself, whatever the review said.
func (t *Task) gated() bool { return t.Run == nil || t.Run.Over() }

// unrehearsed is the review of a half-done run whose rehearsal failed.
func unrehearsed(summary *progress.Summary, request rehearse.Request, cause error) *rehearse.Review {
	review := &rehearse.Review{Plan: summary.Plan, Settings: request.Settings, Rollback: request.Rollback}
	review.Forecast.Incomplete = cause.Error()
	warning := finding.NotChecked.New("rehearsal", "The rest of the run could not be rehearsed: "+cause.Error(), "")
	review.Findings, review.AcceptLater = finding.Accept(append(slices.Clone(summary.Findings), warning), request.Accept)
	return review
}

func (t *Task) requestForChange(ctx context.Context, choices Choices) (rehearse.Request, error) {
	prices := t.Backend.pricer(ctx)
	state, err := t.Backend.Observe(ctx)
	if err != nil {
		return rehearse.Request{}, err
	}
	book, err := t.Change.Apply(state)
	if err != nil {
		return rehearse.Request{}, err
	}
	book.Cluster = t.Backend.Ref()
	if err := book.Override(chosen(choices)); err != nil {
		return rehearse.Request{}, err
	}
	if choices.Recreate {
		book.Strategy = cmp.Or(book.Strategy, plan.Recreate)
	}
	survey, err := book.Survey(state)
	if err != nil {
		return rehearse.Request{}, err
	}
	if state, err = t.Backend.survey(ctx, survey); err != nil {
		return rehearse.Request{}, err
	}
	resolved, err := runbook.Resolve(book, state)
	if err != nil {
		return rehearse.Request{}, err
	}
	iac.Guard(resolved, state, t.Change.Source)
	t.runbook, t.Options = book, book.Options
	return rehearse.Request{State: state, Plan: resolved, Settings: book.Settings(), Accept: book.Accept, Prices: prices}, nil
}

// chosen is what was switched on from the screen.
func chosen(choices Choices) runbook.Options {
	var options runbook.Options
	options.SpareNodes = choices.SpareNodes
	if choices.Surge {
		options.Surge = new(true)
	}
	if choices.FullWidth {
		options.SurgeWidth = new(plan.FullWidth)
	}
	if choices.Retarget {
		options.Retarget = new(true)
	}
	return options
}

func (t *Task) requestForRun(ctx context.Context, choices Choices) (rehearse.Request, error) {
	summary := t.Run.Summary
	inherited := summary.Settings
	if t.beginsRollback() && !t.Run.Over() {
		inherited.Soak = 0
	}
	settings := chosen(choices).Over(t.Options.Over(inherited))
	if spare := t.Options.SpareNodes; spare != nil {
		switch {
		case !slices.ContainsFunc(summary.Plan.Pools, (*plan.Pool).InBatches):
			return rehearse.Request{}, display.BadInput("run %s does not move in batches, and cannot begin to: leave out --spare-nodes", t.RunID)
		case *spare == plan.SpareAuto:
			return rehearse.Request{}, display.BadInput("--spare-nodes auto is worked out when a run is planned: give a number, or leave it out to keep the run's limit")
		}
		settings.SpareNodes = spare
	}
	state, err := t.Backend.survey(ctx, summary.Plan.Survey(settings))
	if err != nil {
		return rehearse.Request{}, err
	}
	if was, now := summary.Plan.ClusterID, state.Cluster.GetId(); was != now {
		return rehearse.Request{}, display.Refuse(
			"run %s belongs to an earlier cluster named %s (ID %s; this one has ID %s). To forget it, remove runs/%[1]s from the state directory.",
			t.RunID, summary.Plan.Cluster, was, now)
	}
	request := rehearse.Request{
		State: state, Journal: t.Run.Journal, Rollback: t.rollback || summary.RollingBack, Settings: settings, Accept: t.Options.Accept,
	}
	if len(t.onlyPools) > 0 && t.beginsRollback() {
		request.Journal, err = narrowed(request.Journal, t.onlyPools, state.Now)
	}
	return request, err
}

// narrowed returns a journal as it will be once the run has only these pools.
func narrowed(data []byte, pools []string, now time.Time) ([]byte, error) {
	scratch, err := journal.InMemory(data)
	if err != nil {
		return nil, err
	}
	run, err := history.Replay(scratch.Records())
	if err == nil {
		err = run.Append(scratch, now, &history.Narrowed{Pools: pools})
	}
	return scratch.Bytes(), err
}

// Blocked returns why the latest review keeps the task from starting, or "".
func (t *Task) Blocked(review *rehearse.Review) string {
	blockers := review.Blockers()
	if len(blockers) == 0 || !t.gated() {
		return ""
	}
	ids := display.Each(blockers, func(blocker finding.Finding) string { return blocker.ID })
	return fmt.Sprintf("Nothing was changed, because of %s: %s.", display.Count(len(ids), "blocker"), display.Some(ids, 5))
}

// CostAfter is that of the latest review, for the machines that the run ended with.
func (t *Task) CostAfter(ended progress.Result) *rehearse.Cost {
	return t.Latest.CostWith(t.request.State, ended.Plan)
}

// Recheck reviews again, since a review may have been on the screen for hours.
func (t *Task) Recheck(ctx context.Context, seen *rehearse.Review, choices Choices) error {
	if t.Run != nil {
		run, err := t.Backend.Find(ctx, t.RunID)
		if err != nil {
			return err
		}
		t.Run = run
	}
	review, err := t.Review(ctx, choices)
	switch {
	case err != nil:
		return err
	case t.Blocked(review) != "":
		return &display.RefusedError{Message: t.Blocked(review)}
	case !slices.EqualFunc(seen.Plan.Pools, review.Plan.Pools, sameChange):
		return display.Refuse("Nothing was changed: someone has changed a pool since the review. Review it again.")
	}
	shown := finding.Consents{}
	for _, f := range seen.Findings {
		shown.Add(f.Consent())
	}
	for _, consent := range review.Accepted() {
		if consent.Covers != nil && !shown.Cover(consent.ID, consent.Covers...) {
			return display.Refuse("Nothing was changed: %s lists more than it did in the review. Review it again.", consent.ID)
		}
	}
	return nil
}

func sameChange(a, b *plan.Pool) bool {
	return a.Name == b.Name && a.Identity.Same(b.Identity) && slices.Equal(a.Changes, b.Changes) &&
		len(plan.Diff(a.Name, a.Original.NodePool, b.Original.NodePool)) == 0
}

// CheckUntil refuses an --until that is none of the steps.
func CheckUntil(until string, steps []string) error {
	if until == "" || slices.Contains(steps, until) {
		return nil
	}
	return display.BadInput("--until %q is not a step of this run. %s", until, display.Suggest(until, steps))
}
