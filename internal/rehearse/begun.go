package rehearse

import (
	"fmt"
	"slices"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/journal"
)

// checkBegun makes the checks for the rest of a journal's run, or for its rollback.
func checkBegun(request Request, in preflight.Input) (*Review, *engine.Summary, error) {
	records, err := journal.Parse(request.Journal)
	if err != nil {
		return nil, nil, fmt.Errorf("read the journal to rehearse: %w", err)
	}
	summary, err := engine.Summarize(records)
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
		losses := preflight.CheckStillToMove(in, summary.ToEmpty(in.State, rollback))
		accepted := func(f preflight.Finding) bool { return summary.Accepted().Cover(f.ID, f.Covers...) }
		// These come first, since they cover the pods of every pool that is left, and one finding is kept of each ID.
		current = append(asWarnings(slices.DeleteFunc(losses, accepted)), current...)
	}
	return &Review{Plan: in.Plan, Settings: in.Settings, Rollback: rollback, Findings: withConsents(current, summary, rollback)}, summary, nil
}

// changed reports whether a pool is in its final form, or on GKE's way there.
func changed(summary *engine.Summary, pool *plan.Pool) bool {
	updating := func(step engine.StepStatus) bool { return step.ID == "update" && step.State != engine.StepPending }
	return slices.ContainsFunc(summary.Lanes, func(lane engine.Lane) bool {
		return lane.Pool == pool.Name && (lane.State == engine.LaneDone || slices.ContainsFunc(lane.Steps, updating))
	})
}

func asWarnings(findings []preflight.Finding) []preflight.Finding {
	for i := range findings {
		if findings[i].Severity == preflight.Blocker {
			findings[i].Severity = preflight.Warning
		}
	}
	return findings
}

// withConsents marks the findings that the run has accepted, and adds its accepted ones that were not found again.
func withConsents(findings []preflight.Finding, summary *engine.Summary, rollback bool) []preflight.Finding {
	found := map[string]bool{}
	for i, finding := range findings {
		findings[i].Accepted, found[finding.ID] = summary.Accepted().Cover(finding.ID, finding.Covers...), true
	}
	for _, finding := range summary.Findings {
		if !finding.Accepted || found[finding.ID] {
			continue
		}
		if rollback {
			finding.Message = "Accepted for the way out: " + finding.Message
		}
		findings = append(findings, finding)
	}
	return preflight.Sorted(findings)
}
