package app

import (
	"context"
	"errors"
	"log/slog"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/live"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/runs"
)

// Task is a run, a resume or a rollback, from its review to its start.
type Task struct {
	Backend Backend
	// Change is set for a new run, and Run otherwise. RunID is set once there is a run.
	Change *Change
	Run    *runs.Run
	RunID  string
	// Options are the operator's, and for a new run include the runbook's.
	Options runbook.Options
	// TakeOver lets it take the run from another machine. Writes is set unless it only reads.
	TakeOver, Writes bool
	// Latest is the latest review.
	Latest *rehearse.Review

	rollback, noHealthCheck, yes bool
	onlyPools                    []string
	notice                       func(string)
	// These are of the latest review.
	runbook *runbook.Runbook
	request rehearse.Request
	gates   plan.Gates
}

// Choices are what the operator decided on the screen, on top of the flags and the runbook.
type Choices struct {
	// Surge and Retarget turn those settings on.
	Surge, Retarget bool
	// FullWidth starts all of each Deployment's replacements first.
	FullWidth bool
	// SpareNodes, if set, has the pools move in batches.
	SpareNodes *int
	// Recreate makes recreate the strategy of every pool that names none.
	Recreate bool
	// Accept are the exact IDs of the findings that were accepted. Reasons say why, by ID, where the operator did.
	Accept  []string
	Reasons map[string]string
}

// TaskForChange connects to a cluster, whose name may be partly left to the kubeconfig, and returns the task of a new run.
func (a *App) TaskForChange(ctx context.Context, ref cluster.Ref, asked *Change, writes bool) (*Task, error) {
	backend, err := a.connectToCluster(ctx, ref)
	if err != nil {
		return nil, err
	}
	if err := a.checkNoOtherRun(ctx, backend, "", false); writes && err != nil {
		return nil, err
	} else if err != nil {
		a.Notice("Warning: a run would be refused now: " + err.Error())
	}
	return &Task{Backend: backend, Change: asked, Writes: writes, yes: a.Yes, noHealthCheck: a.NoHealthCheck, notice: a.Notice}, nil
}

// TaskForRun returns the task that resumes a run or rolls it back.
func (a *App) TaskForRun(ctx context.Context, run *runs.Run, rollback, takeOver bool) (*Task, error) {
	if err := CheckUntil(a.Options.Until, run.Summary.Plan.StepIDs(plan.DirectionOf(rollback || run.Summary.RollingBack))); err != nil {
		return nil, err
	}
	if len(a.OnlyPools) > 0 {
		if err := run.Summary.CheckNarrowing(a.OnlyPools); err != nil {
			return nil, err
		}
	}
	if err := a.checkCopyFits(run); err != nil {
		return nil, err
	}
	backend, err := a.connectToRun(ctx, run)
	if err == nil && !a.DryRun {
		err = a.checkNoOtherRun(ctx, backend, run.ID, takeOver)
	}
	if err != nil {
		return nil, err
	}
	if run.LocalErr != nil {
		a.Notice("Warning: " + run.LocalErr.Error())
	}
	task := &Task{
		Backend: backend, Run: run, RunID: run.ID, Options: a.Options, rollback: rollback, TakeOver: takeOver, onlyPools: a.OnlyPools,
		Writes: !a.DryRun, yes: a.Yes, noHealthCheck: a.NoHealthCheck, notice: a.Notice,
	}
	if past := run.Summary.Invocations; len(past) > 0 && past[len(past)-1].HealthChecked && !task.beginsRollback() &&
		run.Local.HealthCheck+a.Options.HealthCheck == "" && !a.NoHealthCheck {
		a.Notice("Warning: the run had a health check, which is known only where it was given. Give --health-check to have one here.")
	}
	for _, rule := range run.Summary.Settings.Workloads {
		if rule.HealthChecked && a.Options.Workloads == nil && run.Local.WorkloadChecks[rule.Name()] == "" {
			a.Notice("Warning: the health check of " + rule.Name() + " is known only where it was given, so those workloads will wait. Give it again with -f RUNBOOK.")
		}
	}
	return task, nil
}

// checkNoOtherRun returns the cluster's refusal because of another run, with the commands that lead past it. It spares the
// operator a review that leads nowhere; the locks and the Lease decide.
func (a *App) checkNoOtherRun(ctx context.Context, backend *liveBackend, id string, takeOver bool) error {
	known, err := a.Store.List()
	if err != nil {
		slog.Warn("look for other runs", "error", err)
	}
	claim := backend.claim(id, takeOver)
	for _, run := range known {
		if run.Err == nil && !run.Over() && run.Cluster() == backend.Ref() && (run.Alive || run.ID == id || backend.isClusterOf(ctx, run)) {
			claim.Local = append(claim.Local, live.StoredRun{ID: run.ID, Holder: claim.Holder, Alive: run.Alive, Journal: run.Journal})
		}
	}
	refused, is := errors.AsType[*display.RefusedError](backend.client.CheckClaim(ctx, claim))
	if !is || refused.Run == "" {
		return nil // Any other error comes up again in the review, as a missing permission, or on taking the Lease.
	}
	known, _ = backend.merge(ctx, known) // If this fails, the refusal only lacks its advice.
	switch run := byID(known, refused.Run); {
	case run == nil || run.Err != nil || refused.Advised:
	case run.Alive:
		refused.Next = a.WatchAdvice(run)
	default:
		refused.Next = a.ResumeAdvice(run, nil)
	}
	return refused
}

// TaskForLatest is TaskForRun for a run that was listed a while ago, and that another machine may hold. The run is
// taken over only when the task is started.
func (a *App) TaskForLatest(ctx context.Context, listed *runs.Run, rollback bool) (*Task, error) {
	backend, err := a.connectToRun(ctx, listed)
	if err != nil {
		return nil, err
	}
	run, err := backend.Find(ctx, listed.ID)
	if err != nil {
		return nil, err
	}
	if run.Over() {
		if err := a.Store.CatchUp(run); err != nil {
			return nil, err
		}
		return nil, display.Refuse("run %s is already %s, by %s.", run.ID, run.Summary.Outcome, run.Holder)
	}
	return a.TaskForRun(ctx, run, rollback, run.Copied && run.Holder != a.Store.Holder())
}
