package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/iac"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runs"
	"poolmigrate/tui"
)

// job is a run, a resume or a rollback, from its review to its start. The screen and the plain output share it.
type job struct {
	site site
	// change is set for a new run. Otherwise run is, and options are the flags.
	change  *change
	run     *runs.Run
	options plan.Options

	rollback, takeOver, noHealthCheck bool
	// writes is set unless the job only reads. yes skips the questions.
	writes, yes bool

	// These are of the latest review.
	runbook *plan.Runbook
	request rehearse.Request
	latest  *rehearse.Review
	gates   plan.Gates

	// id is the run's, once there is one. result is how an unattended run ended.
	id     string
	result *engine.Result
}

// review reads the cluster and rehearses the job. It changes nothing.
func (j *job) review(ctx context.Context, choices tui.Choices) (*rehearse.Review, error) {
	prepare := j.requestForRun
	if j.change != nil {
		prepare = j.requestForChange
	}
	request, err := prepare(ctx, choices)
	if err != nil {
		return nil, err
	}
	request.Accept = slices.Concat(request.Accept, choices.Accept)
	request.Real, request.CloudShell = j.writes, os.Getenv("CLOUD_SHELL") == "true"
	review, err := rehearse.Rehearse(ctx, request)
	if err != nil && !j.gated() && ctx.Err() == nil {
		review, err = unrehearsed(j.run.Summary, request, err), nil
	}
	if err != nil {
		return nil, err
	}
	// A deadline such as 05:30 is read once: at a later review it might mean tomorrow.
	if j.latest == nil {
		if err := j.setGates(); err != nil {
			return nil, err
		}
	}
	j.request, j.latest = request, review
	if review.Plan.Empty() {
		return review, nil
	}
	return review, cmp.Or(j.checkOwnPod(request.State, review), checkUntil(j.gates.Until, engine.StepIDs(review.Plan, review.Rollback)))
}

func (j *job) setGates() (err error) {
	switch j.gates, err = j.options.Gates(time.Now()); {
	case j.noHealthCheck:
		j.gates.HealthCheck = ""
	case j.run != nil && j.gates.HealthCheck == "" && !j.turnsBack():
		j.gates.HealthCheck = j.run.Local.HealthCheck
	}
	return err
}

// turnsBack reports whether the job begins a rollback. That inherits no gate: a failing check is often the reason for it.
func (j *job) turnsBack() bool { return j.rollback && !j.run.Summary.RollingBack }

// play readies the latest review to be played on a twin. As in start, it is attended if there is no watcher.
func (j *job) play(speed float64, watcher func(engine.Event)) (*engine.Engine, error) {
	config, err := rehearse.DryRun(j.request, j.latest, plan.NewRunID(j.latest.Plan, j.request.State.Now), speed)
	if err != nil {
		return nil, err
	}
	config.Gates = plan.Gates{Until: j.gates.Until, Deadline: j.gates.Deadline}
	config.Attended, config.Yes = watcher == nil, j.yes || watcher != nil
	config.StepSeconds = stepSeconds(j.latest.Forecast)
	if watcher != nil {
		config.OnEvent = func(event engine.Event) error {
			watcher(event)
			return nil
		}
	}
	return engine.New(config)
}

// stepSeconds is nil for a forecast that lacks some of the steps.
func stepSeconds(forecast rehearse.Forecast) map[string]map[string]float64 {
	if forecast.Incomplete != "" {
		return nil
	}
	lanes := map[string]map[string]float64{}
	for _, lane := range forecast.Lanes {
		lanes[lane.Pool] = map[string]float64{}
		for _, step := range lane.Steps {
			lanes[lane.Pool][step.ID] = step.Takes.Expected.Round(time.Second).Seconds()
		}
	}
	return lanes
}

// gated reports whether a blocker keeps the job from starting. Nothing may stand between an operator and the way out
// of a half-done migration, and the drain keeps its promises whatever the review said.
func (j *job) gated() bool { return j.run == nil || j.run.Over() }

// unrehearsed is the review of a half-done run whose rehearsal failed.
func unrehearsed(summary *engine.Summary, request rehearse.Request, cause error) *rehearse.Review {
	review := &rehearse.Review{Plan: summary.Plan, Settings: request.Settings, Rollback: request.Rollback}
	review.Forecast.Incomplete = cause.Error()
	review.Findings, review.AcceptLater = preflight.Accept(append(slices.Clone(summary.Findings), preflight.Finding{
		ID: "not-checked:rehearsal", Severity: preflight.Warning, Message: "The rest of the run could not be rehearsed: " + cause.Error(),
	}), request.Accept)
	return review
}

func (j *job) requestForChange(ctx context.Context, choices tui.Choices) (rehearse.Request, error) {
	state, err := j.site.observe(ctx)
	if err != nil {
		return rehearse.Request{}, err
	}
	runbook, err := j.change.over(state)
	if err != nil {
		return rehearse.Request{}, err
	}
	runbook.Cluster = j.site.ref()
	if err := runbook.Override(chosen(choices)); err != nil {
		return rehearse.Request{}, err
	}
	survey, err := runbook.Survey(state)
	if err != nil {
		return rehearse.Request{}, err
	}
	if state, err = j.site.survey(ctx, survey); err != nil {
		return rehearse.Request{}, err
	}
	resolved, err := plan.Resolve(runbook, state)
	if err != nil {
		return rehearse.Request{}, err
	}
	iac.Guard(resolved, state, j.change.source)
	j.runbook, j.options = runbook, runbook.Options
	return rehearse.Request{State: state, Plan: resolved, Settings: runbook.Settings(), Accept: runbook.Accept}, nil
}

// chosen is what was switched on from the screen.
func chosen(choices tui.Choices) plan.Options {
	var options plan.Options
	if choices.Surge {
		options.Surge = new(true)
	}
	if choices.InPlace {
		options.Strategy = plan.InPlace
	}
	return options
}

func (j *job) requestForRun(ctx context.Context, choices tui.Choices) (rehearse.Request, error) {
	summary := j.run.Summary
	inherited := summary.Settings
	if j.turnsBack() && !j.run.Over() {
		inherited.Soak = 0
	}
	settings := chosen(choices).Over(j.options.Over(inherited))
	state, err := j.site.survey(ctx, surveyOf(summary.Plan, settings))
	if err != nil {
		return rehearse.Request{}, err
	}
	if was, now := summary.Plan.ClusterID, state.Cluster.GetId(); was != now {
		return rehearse.Request{}, &refusal{run: j.id, message: fmt.Sprintf(
			"run %s belongs to an earlier cluster named %s (ID %s; this one has ID %s). To forget it, remove runs/%[1]s from the state directory.",
			j.id, summary.Plan.Cluster, was, now)}
	}
	return rehearse.Request{
		State: state, Journal: j.run.Journal, Rollback: j.rollback || summary.RollingBack, Settings: settings, Accept: j.options.Accept,
	}, nil
}

func surveyOf(p *plan.Plan, settings plan.Settings) cluster.Survey {
	survey := cluster.Survey{EditsPods: settings.Surge}
	for _, pool := range p.Pools {
		survey.Pools = append(survey.Pools, pool.Original.NodePool, pool.Target.NodePool)
		survey.EditsWorkloads = survey.EditsWorkloads || pool.Retarget
	}
	for _, group := range p.Groups {
		survey.Groups = append(survey.Groups, group.Name)
		for _, spec := range []*cluster.GroupSpec{group.Before, group.After} {
			if spec != nil && !slices.Contains(survey.Templates, spec.Template) {
				survey.Templates = append(survey.Templates, spec.Template)
			}
		}
	}
	return survey
}

// blocked returns why the latest review keeps the job from starting, or "".
func (j *job) blocked(review *rehearse.Review) string {
	blockers := review.Blockers()
	if len(blockers) == 0 || !j.gated() {
		return ""
	}
	ids := make([]string, len(blockers))
	for i, blocker := range blockers {
		ids[i] = blocker.ID
	}
	return fmt.Sprintf("Nothing was changed, because of %s: %s.", cluster.Count(len(ids), "blocker"), cluster.Some(ids, 5))
}

// recheck reviews again, for a review that has been on the screen for who knows how long.
func (j *job) recheck(ctx context.Context, seen *rehearse.Review, choices tui.Choices) error {
	if j.run != nil {
		run, err := j.site.find(ctx, j.id)
		if err != nil {
			return err
		}
		j.run = run
	}
	review, err := j.review(ctx, choices)
	switch {
	case err != nil:
		return err
	case j.blocked(review) != "":
		return &refusal{run: j.id, message: j.blocked(review)}
	case !slices.EqualFunc(seen.Plan.Pools, review.Plan.Pools, sameChange):
		return &refusal{message: "Nothing was changed: someone has changed a pool since the review. Review it again."}
	}
	shown := finding.Consents{}
	for _, f := range seen.Findings {
		shown.Add(f.Consent())
	}
	for _, consent := range review.Accepted() {
		if consent.Covers != nil && !shown.Cover(consent.ID, consent.Covers...) {
			return &refusal{run: j.id, message: "Nothing was changed: " + consent.ID + " lists more than it did in the review. Review it again."}
		}
	}
	return nil
}

func sameChange(a, b *plan.Pool) bool {
	return a.Name == b.Name && a.Identity.Same(b.Identity) && reflect.DeepEqual(a.Changes, b.Changes) &&
		len(plan.Diff(a.Name, a.Original.NodePool, b.Original.NodePool)) == 0
}

// sitting is one process's turn at a run.
type sitting struct {
	*engine.Engine
	leave func(engine.Result)
}

// Run gives up the Lease and the locks when the engine stops.
func (s *sitting) Run(ctx context.Context) engine.Result {
	result := s.Engine.Run(ctx)
	s.leave(result)
	return result
}

// start takes the run's seat and readies an engine for the latest review. Without a watcher the run is attended.
// The typed reasons are those from the screen, by finding.
func (j *job) start(ctx context.Context, typed map[string]string, watcher func(engine.Event)) (*sitting, error) {
	reasons := map[string]string{}
	maps.Copy(reasons, j.options.Reasons)
	maps.Copy(reasons, typed)
	taken, err := j.takeSeat(ctx, reasons)
	if err != nil {
		return nil, err
	}
	config := taken.config
	config.Operator, config.Gates, config.Attended, config.Yes = j.site.operator(), j.gates, watcher == nil, j.yes
	config.StepSeconds = stepSeconds(j.latest.Forecast)
	config.OnEvent = func(event engine.Event) error {
		slog.Info(event.Message, "event", event.Type, "pool", event.Pool, "step", event.Step)
		if watcher != nil {
			watcher(event)
		}
		return taken.config.OnEvent(event)
	}
	if j.run != nil {
		config.Accept, config.Rollback, config.Reason, config.Reasons = j.latest.Accepted(), j.rollback, j.options.Reason, reasons
		if j.latest.Settings != j.run.Summary.Settings {
			config.Settings = &j.latest.Settings
		}
	}
	ready, err := engine.New(config)
	if err != nil {
		taken.leave(engine.Result{})
		return nil, err
	}
	return &sitting{ready, taken.leave}, nil
}

func (j *job) takeSeat(ctx context.Context, reasons map[string]string) (*seat, error) {
	if j.run != nil {
		local := j.run.Local
		local.HealthCheck = j.gates.HealthCheck
		return j.site.resume(ctx, j.id, j.takeOver, local)
	}
	if j.id != "" {
		return nil, errors.New("run " + j.id + " has been started already: resume it or roll it back")
	}
	header := j.latest.Header(plan.NewRunID(j.latest.Plan, j.request.State.Now), j.site.operator(), j.options.Reason)
	header.Reasons = reasons
	taken, err := j.site.begin(ctx, header, runs.Local{HealthCheck: j.gates.HealthCheck, Forecast: j.latest.Forecast.Workloads})
	if err == nil {
		j.id = header.ID
	}
	return taken, err
}

// reopen returns the job that goes on with this job's run. --until is spent by then, and so is a deadline that has passed.
func (j *job) reopen(ctx context.Context, rollback bool) (*job, error) {
	run, err := j.site.find(ctx, j.id)
	if err != nil {
		return nil, err
	}
	next := &job{site: j.site, run: run, id: j.id, rollback: rollback, writes: true, yes: j.yes, options: plan.Options{Reason: j.options.Reason}}
	if j.gates.Deadline.After(time.Now()) && !next.turnsBack() {
		next.options.Deadline = j.gates.Deadline.Format(time.RFC3339)
	}
	return next, nil
}
