package history

import (
	"time"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
)

// Header is what a run is frozen with.
type Header struct {
	ID       string
	Plan     *plan.Plan
	Settings plan.Settings
	Expected Expected
	// Findings are those of the plan. The ones marked Accepted, and Accept, are consents given by Operator for Reason.
	Findings []finding.Finding
	// Accept are exact IDs of findings that may only come up during the run.
	Accept           []string
	Operator, Reason string
	// Reasons replace Reason for single findings, by ID.
	Reasons map[string]string
}

// Begin writes a journal's first record.
func Begin(to Appender, at time.Time, h Header) error {
	return newRun().Append(to, at, &Planned{
		ID: h.ID, Plan: h.Plan, Settings: h.Settings, Findings: h.Findings, Expected: h.Expected,
		Consent: NewAccepted(finding.ConsentsOf(h.Findings, h.Accept), h.Operator, h.Reason, h.Reasons),
	})
}

// NewAccepted leaves out the reasons for other findings, since the journal is copied to the cluster and has to stay small.
func NewAccepted(findings []finding.Consent, operator, reason string, reasons map[string]string) Accepted {
	consent := Accepted{Operator: operator, Reason: reason, Reasons: map[string]string{}, Covers: map[string][]string{}}
	for _, f := range findings {
		consent.Findings = append(consent.Findings, f.ID)
		if own := reasons[f.ID]; own != "" && own != reason {
			consent.Reasons[f.ID] = own
		}
		if f.Covers != nil {
			consent.Covers[f.ID] = append(consent.Covers[f.ID], f.Covers...)
		}
	}
	return consent
}
