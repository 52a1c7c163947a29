package rehearse

import (
	"context"
	"fmt"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/price"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/journal"
)

// Request says what to rehearse: a fresh Plan, or what is left of a Journal.
type Request struct {
	// State is the surveyed cluster. It is copied and left as it was, and nothing may change it during the call.
	State *cluster.State
	// Plan comes straight from plan.Resolve. Rehearse sizes it, in place.
	Plan *plan.Plan
	// Journal is the bytes of a run's journal, in place of a Plan. Rollback turns that run back.
	Journal  []byte
	Rollback bool
	// Settings are all of them, so for a Journal they are its own with any overrides applied.
	Settings plan.Settings
	// Accept are the IDs and patterns that the operator gave.
	Accept []string
	// Real is set when a run will follow: a missing write permission then blocks, where it would only warn.
	Real bool
	// HealthChecks and Ask are as in preflight.Input.
	HealthChecks map[string]string
	Ask          func([]cluster.Action) []cluster.Result
	// Prices waits for the region's list prices, or says why there are none. If it is nil, the review has no Cost.
	Prices func() (*price.List, error)
	// CloudShell is set in Cloud Shell, which ends idle sessions.
	CloudShell bool

	// ofFallback is set for the review of a fallback machine type, of which only the blockers count.
	ofFallback bool
}

// Rehearse makes every check, simulates the run on a twin, and returns all that the operator should see first.
//
// What stalls an unfinished run is only a warning: that run holds at the stall as it would have anyway, and its way
// back must never be refused on a simulation's word.
func Rehearse(ctx context.Context, request Request) (*Review, error) {
	review, summary, err := check(request)
	if err != nil {
		return nil, err
	}
	if !review.Plan.Empty() {
		accepted, _ := finding.Accept(review.Findings, request.Accept)
		if unknown := unknownMachineTypes(request.State, review.Plan, accepted); len(unknown) > 0 && summary == nil {
			review.Findings, review.Forecast.Incomplete = unknown, "Nothing else is checked until the machine type is right."
			return review, nil
		}
		found, forecast, err := newAssumedCluster(request, review, accepted).explore(ctx)
		if err != nil {
			return nil, err
		}
		if summary != nil && summary.Outcome == "" {
			found = asWarnings(found)
		}
		// A check words a cause better than a stall does, so it is first in line for an ID that both have.
		review.Findings, review.Forecast = finding.Sorted(append(review.Findings, found...)), forecast
		// The findings of a run that has begun are from its journal, and the forecast is only of what is left.
		if request.Journal == nil && forecast.Incomplete == "" {
			addDowntimes(review.Findings, forecast.Workloads)
		}
		if request.Journal == nil {
			if found, err = checkFallbacks(ctx, request, review); err != nil {
				return nil, err
			}
			review.Findings = finding.Sorted(append(review.Findings, found...))
		}
		if request.Journal == nil && request.Prices != nil {
			if err := addCost(ctx, request, review); err != nil {
				return nil, err
			}
		}
	}
	if expected := review.Forecast.Total.Expected; request.CloudShell && expected >= longForCloudShell {
		review.Findings = append(review.Findings, outlastsCloudShell(expected))
	}
	review.Findings, review.AcceptLater = finding.Accept(review.Findings, request.Accept)
	if review.Plan.Empty() {
		// A runbook that has been carried out still has its acceptances.
		review.Findings = slices.DeleteFunc(review.Findings, func(f finding.Finding) bool { return f.Kind() == finding.UnmatchedAccept })
	}
	if request.Journal == nil && !review.Plan.Empty() {
		if err := checkJournalFits(request, review); err != nil {
			return nil, err
		}
	}
	return review, nil
}

// check returns no summary for a fresh plan.
func check(request Request) (*Review, *progress.Summary, error) {
	in := preflight.Input{State: request.State, Plan: request.Plan, Settings: request.Settings, Real: request.Real, HealthChecks: request.HealthChecks, Ask: request.Ask}
	if request.Journal == nil {
		preflight.Size(in.State, in.Plan)
		return &Review{Plan: in.Plan, Settings: in.Settings, Findings: preflight.Check(in)}, nil, nil
	}
	return checkBegun(request, in)
}

// DryRun sets the reviewed run up on a twin of the cluster as it is, whose clock runs speed times faster than the real
// one, or at once for 0. The caller adds how the run is attended and watched. Nothing of it is stored.
func DryRun(request Request, review *Review, runID string, speed float64) (engine.Config, error) {
	simulated := twin.New(request.State, twin.Options{Speed: speed})
	config := engine.Config{
		World: simulated.Connect(), MoveByHand: simulated.MoveByHand,
		Holder: rehearser, Operator: rehearser, Rehearsal: true, Rollback: request.Rollback, StepSeconds: review.Forecast.StepSeconds(),
	}
	if request.Journal != nil {
		config.Settings, config.Accept = &review.Settings, review.Accepted()
	}
	var err error
	config.Journal, err = scratchJournal(request, review.FirstRecord(runID, rehearser, "", nil))
	return config, err
}

// rehearser stands for the operator and the holder of a run on a twin.
const rehearser = "rehearsal"

// scratchJournal is a copy of the request's journal or, for a fresh plan, one that has only the first record.
func scratchJournal(request Request, first *history.Planned) (*journal.Journal, error) {
	scratch, err := journal.InMemory(request.Journal)
	if err == nil && request.Journal == nil {
		err = history.Begin(scratch, request.State.Now, first)
	}
	if err != nil {
		return nil, fmt.Errorf("start a rehearsal's journal: %w", err)
	}
	return scratch, nil
}
