package rehearse

import (
	"fmt"
	"slices"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/progress"
	"poolmigrate/journal"
)

// checkBegun makes the checks for the rest of a journal's run, or for its rollback.
func checkBegun(request Request, in preflight.Input) (*Review, *progress.Summary, error) {
	records, err := journal.Parse(request.Journal)
	if err != nil {
		return nil, nil, fmt.Errorf("read the journal to rehearse: %w", err)
	}
	summary, err := progress.Summarize(records)
	if err != nil {
		return nil, nil, fmt.Errorf("read the journal to rehearse: %w", err)
	}
	in.Plan = summary.Plan
	rollback := request.Rollback || summary.RollingBack
	current := preflight.CheckUnderWay(in)
	if request.Rollback && !summary.RollingBack {
		undoing := preflight.CheckUndoing(in, func(pool *plan.Pool) bool { return changed(summary, pool) })
		if summary.Outcome == "" {
			undoing = asWarnings(undoing)
		}
		current = append(current, undoing...)
	}
	if summary.Outcome == "" {
		losses := preflight.CheckStillToMove(in, summary.ToEmpty(in.State, plan.DirectionOf(rollback)))
		accepted := func(f finding.Finding) bool { return summary.Accepted.Cover(f.ID, f.Covers...) }
		// These come first, since they cover the pods of every pool that is left, and one finding is kept of each ID.
		current = append(asWarnings(slices.DeleteFunc(losses, accepted)), current...)
	}
	return &Review{Plan: in.Plan, Settings: in.Settings, Rollback: rollback, Findings: withConsents(current, summary, rollback)}, summary, nil
}

// changed reports whether a pool is in its final form, or on GKE's way there.
func changed(summary *progress.Summary, pool *plan.Pool) bool {
	updating := func(step progress.StepStatus) bool {
		return step.Kind == plan.Update && step.State != progress.StepPending
	}
	return slices.ContainsFunc(summary.Lanes, func(lane progress.Lane) bool {
		return lane.Pool == pool.Name && (lane.State == progress.LaneDone || slices.ContainsFunc(lane.Steps, updating))
	})
}

func asWarnings(findings []finding.Finding) []finding.Finding {
	for i := range findings {
		if findings[i].Severity == finding.Blocker {
			findings[i].Severity = finding.Warning
		}
	}
	return findings
}

// withConsents marks the findings that the run has accepted, and adds its accepted ones that were not found again.
func withConsents(findings []finding.Finding, summary *progress.Summary, rollback bool) []finding.Finding {
	found := map[string]bool{}
	for i, f := range findings {
		findings[i].Accepted, found[f.ID] = summary.Accepted.Cover(f.ID, f.Covers...), true
	}
	for _, f := range summary.Findings {
		if !f.Accepted || found[f.ID] {
			continue
		}
		// Whether it is still in the way is for the simulations to say.
		f.NeedsFix, f.StallsAt = false, ""
		if rollback {
			f.Message = "Accepted for the migration: " + f.Message
		}
		findings = append(findings, f)
	}
	return finding.Sorted(findings)
}
