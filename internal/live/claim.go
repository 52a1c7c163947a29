package live

import (
	"context"
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/display"
)

// Claim is a request to hold the cluster for one run.
type Claim struct {
	// Holder identifies the state directory, and Operator is the user and the host.
	Run, Holder, Operator string
	// HolderWithoutID is the Holder as it was before the state directory had an ID.
	HolderWithoutID string
	// Lock identifies the file lock under which the claimant works. Any earlier process with the same Lock has ended.
	Lock string
	// Journal is the run's journal in the state directory, if there is a good one.
	Journal []byte
	// TakeOver allows taking an unfinished run from another holder.
	TakeOver bool
	// Over reports whether a journal is that of a finished run.
	Over func(journal []byte) bool
	// Local are the unfinished runs of the cluster that the claimant's state directory has, if it has been read. Alive is
	// set for one that a process here is working on.
	Local []StoredRun
	// OnWait, if set, is called before waiting to see whether another holder is still alive.
	OnWait func(holder string, atMost time.Duration)
}

// IsHolder reports whether a holder of the run is the claimant. A name with no ID may be another machine's too, so it
// counts only together with the run's journal.
func (c Claim) IsHolder(holder string) bool {
	return holder == c.Holder || holder == c.HolderWithoutID && len(c.Journal) > 0
}

// AliveElsewhere reports whether a run is alive in a process that the claimant's file lock knows nothing of. The Lease
// of a process that was killed outlives it, and its file lock does not.
func (c Claim) AliveElsewhere(run StoredRun) bool {
	return run.Alive && !c.hasLock(run.Holder, run.Lock)
}

func (c Claim) hasLock(holder, lock string) bool { return holder == c.Holder && lock == c.Lock }

// CanRepair reports whether the claimant's journal is sure to have all that a damaged copy had.
func (c Claim) CanRepair(run StoredRun) bool {
	if run.Damage.Digest != "" {
		return run.Damage.Digest.IsPrefixOf(c.Journal)
	}
	// A holder writes each record to its own disk before it copies it.
	return len(c.Journal) > 0 && c.IsHolder(run.Holder)
}

// CheckClaim returns the refusal that the claim would meet at once because of a run. It only reads.
func (c *Client) CheckClaim(ctx context.Context, claim Claim) error {
	runs, leased, unread := c.readRuns(ctx)
	// The Lease names its last holder even after it is released, so it shows who had the run when the copy went missing.
	if leased.ID == claim.Run && claim.Run != "" && indexOf(runs, claim.Run) < 0 && !claim.IsHolder(leased.Holder) {
		if leased.Alive {
			return underWay(leased)
		}
		return c.copyLost(leased, errCopyMissing)
	}
	for i, run := range runs {
		runs[i].Alive = claim.AliveElsewhere(run)
	}
	for _, local := range claim.Local {
		if local.Alive {
			return underWay(local)
		}
		if indexOf(runs, local.ID) < 0 {
			runs = append(runs, local)
		}
	}
	for _, run := range runs {
		if err := c.objection(run, claim); err != nil {
			return err
		}
	}
	return unread
}

// objection returns why a run is in the way of the claim.
func (c *Client) objection(run StoredRun, claim Claim) error {
	claimed := run.ID == claim.Run
	switch {
	case claimed && run.Damage != nil && !claim.CanRepair(run):
		return c.copyLost(run, run.Damage.Cause)
	case claimed && (claim.IsHolder(run.Holder) || claim.TakeOver), claim.Over(run.Journal):
		return nil
	case run.Alive:
		return underWay(run)
	case claimed:
		return run.refuse("run %s is held by %s. --take-over takes it once that holder is silent.")
	case run.Damage != nil:
		return run.refuse("the copy of run %s, held by %s, is damaged: resume the run there or, if it is over, remove the copy with ",
			"kubectl", "delete", "configmap", copyName(run.ID), "--namespace", c.lockNamespace)
	}
	return run.refuse("run %s on this cluster is unfinished, last held by %s. Finish it or roll it back first.")
}

func indexOf(runs []StoredRun, id string) int {
	return slices.IndexFunc(runs, func(run StoredRun) bool { return run.ID == id })
}

func underWay(run StoredRun) error {
	return run.refuse("run %s is under way on this cluster, held by %s. Wait for it to end, or have it stopped there.")
}

// refuse fills in the run's ID and its holder, and ends with the command if there is one.
func (r StoredRun) refuse(format string, command ...string) error {
	return &display.RefusedError{Message: fmt.Sprintf(format, r.ID, r.who()) + display.ShellCommand(command...), Run: r.ID}
}
