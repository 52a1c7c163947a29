package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"poolmigrate/internal/display"
	"poolmigrate/internal/live"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runs"
	"poolmigrate/journal"
)

// merge adds what the cluster knows to the known runs. A run whose copy cannot be used says how to go on in its Err.
func (s *liveBackend) merge(ctx context.Context, known []*runs.Run) ([]*runs.Run, error) {
	stored, err := s.client.Runs(ctx)
	if err != nil {
		return known, err
	}
	copies := make([]runs.Copy, len(stored))
	for i, run := range stored {
		copies[i] = copyOf(run, s.claim(run.ID, false))
	}
	known = runs.Merge(known, s.Ref(), copies)
	for _, copied := range stored {
		switch run := byID(known, copied.ID); {
		case run == nil:
		case errors.Is(run.Err, journal.ErrCopyDamaged):
			run.Err = fmt.Errorf("%w\n%s", run.Err, s.client.LostCopyAdvice(copied))
		case errors.Is(run.Err, journal.ErrCopyShorter):
			run.Err = fmt.Errorf("%w\n%s", run.Err, s.client.ShorterCopyAdvice(copied, s.store.JournalPath(run.ID)))
		}
	}
	return known, nil
}

// copyOf is a run in the cluster as the claimant sees it.
func copyOf(run live.StoredRun, claim live.Claim) runs.Copy {
	copied := runs.Copy{ID: run.ID, Holder: run.Holder, Alive: claim.AliveElsewhere(run), Journal: run.Journal, Published: progress.LatestPublished(run.Statuses...)}
	if claim.IsHolder(run.Holder) {
		copied.Holder = claim.Holder
	}
	if run.Damage != nil && !claim.CanRepair(run) {
		copied.Damage = run.Damage.Cause
	}
	return copied
}

// checkCopyFits refuses to go on with a run whose journal cannot be stored, since it would only wait for ever.
func (a *App) checkCopyFits(run *runs.Run) error {
	_, err := journal.Pack(run.Journal)
	if err == nil {
		return nil
	}
	advice := `Finish it by hand, as "Finish by hand" in docs/recovery.md describes. Then remove it from the cluster and from the state directory.`
	// Nothing is sent before the plan is in the cluster.
	planRecord, _, _ := bytes.Cut(run.Journal, []byte("\n"))
	if !run.Copied && journal.PackedSize(planRecord) > journal.MaxPacked {
		advice = "The run has changed nothing in the cluster, so there is nothing to roll back. Remove it with this command, and plan again:\n" +
			display.ShellCommand("rm", "-r", filepath.Dir(a.Store.JournalPath(run.ID)))
	}
	return display.Refuse("run %s cannot go on: %v. %s", run.ID, err, advice)
}
