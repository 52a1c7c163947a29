package engine

import (
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
)

// Header is what a run is frozen with.
type Header struct {
	ID       string
	Plan     *plan.Plan
	Settings plan.Settings
	// Findings are those of the plan. The ones marked Accepted, and Accept, are consents given by Operator for Reason.
	Findings []preflight.Finding
	// Accept are exact IDs of findings that may only come up during the run.
	Accept           []string
	Operator, Reason string
	// Reasons replace Reason for single findings, by ID.
	Reasons  map[string]string
	Expected Expected
}

// Expected is the part of the forecast that is kept with a run, to be set against the outcome.
type Expected struct{ Seconds, AtMostSeconds, DrainSeconds float64 }

// Consent is one accepted finding.
type Consent struct {
	Finding, Operator, Reason string
	Time                      time.Time
}

// Invocation is one process's turn at a run.
type Invocation struct {
	// PreviousEnd is the last that is known of the invocation before.
	Time, PreviousEnd time.Time
	Holder, Operator  string
	HealthChecked     bool
}

// Summary is what a journal says of a run, with no look at the cluster.
type Summary struct {
	ID   string
	Plan *plan.Plan
	// Settings are the latest. Findings are the plan's, marked Accepted as of now.
	Settings         plan.Settings
	Findings         []preflight.Finding
	Expected         Expected
	Started, Updated time.Time
	Consents         []Consent
	// Invocations are in order. The last one's Holder holds the run.
	Invocations []Invocation
	RollingBack bool
	// Outcome is Done or RolledBack once the run is over, and empty until then.
	Outcome Outcome
	// Lanes are the steps towards the present goal, and Forward those of the migration once it is being rolled back.
	// They have no Waits.
	Lanes, Forward []Lane
	// Next says what resuming would do first.
	Next string
	// WayBack is set for a migration that is not over.
	WayBack *WayBack
	// DrainSeconds sums the drains on the way to the present goal, without the time for which the run was stopped.
	DrainSeconds float64
	// LeftBehind is what the run could not clean up, a sentence each.
	LeftBehind []string
	// Edited are the IDs of the workloads whose edit is still in place.
	Edited []string

	run *history.Run
}

// Accepted are the consents so far.
func (s *Summary) Accepted() finding.Consents { return s.run.Accepted }

// ToEmpty names the pools that a resume, or else a rollback, would drain and delete.
func (s *Summary) ToEmpty(state *cluster.State, rollback bool) map[string]bool {
	return s.run.ToEmpty(state, rollback || s.RollingBack)
}
