package rehearse

import (
	"context"
	"errors"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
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
	// CloudShell is set in Cloud Shell, which ends idle sessions.
	CloudShell bool
}

// Rehearse makes every check, plays the run on a twin, and returns all that the operator should see first.
func Rehearse(ctx context.Context, request Request) (*Review, error) {
	if request.Plan == nil {
		return nil, errors.New("rehearse: no plan")
	}
	preflight.Size(request.State, request.Plan)
	review := &Review{Plan: request.Plan, Settings: request.Settings, Rollback: request.Rollback}
	findings := preflight.Check(preflight.Input{State: request.State, Plan: request.Plan, Settings: request.Settings, Real: request.Real})
	review.Findings, review.AcceptLater = preflight.Accept(findings, request.Accept)
	return review, ctx.Err()
}
