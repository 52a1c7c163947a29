package app

import (
	"context"
	"fmt"
	"maps"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/live"
	"poolmigrate/internal/rehearse"
)

// checkGates sets the deadline against the forecast, and has a plan try the health check once.
func (t *Task) checkGates(ctx context.Context, review *rehearse.Review, now time.Time) {
	var found []finding.Finding
	total := review.Forecast.Total
	if left := t.gates.Deadline.Sub(now); !t.gates.Deadline.IsZero() && left < total.AtMost {
		found = append(found, finding.Deadline.New("run",
			fmt.Sprintf("The deadline is in %s, and the run needs at least %s and may need %s. At the deadline it stops part-way.",
				display.Duration(max(left, 0).Round(time.Second)), display.Duration(total.Expected), display.Duration(total.AtMost)),
			"Give a later --deadline, or plan to resume the run in the next window."))
	}
	// A real run holds on a failing check by itself.
	if check := t.gates.HealthCheck; check != "" && t.Change != nil && !t.Writes {
		if fromFlag := t.Change.Options.HealthCheck != ""; !fromFlag && !live.IsURL(check) {
			found = append(found, finding.NotChecked.New("health-check", "The health check: not checked (a plan runs no command that comes from a file).",
				"To have it tried, give it with --health-check.").As(finding.Note))
		} else if result := live.Probe(ctx, check); result.Fault != "" {
			found = append(found, finding.HealthCheck.New("run", "The health check fails now: "+result.Message+". The run would take no step until it passes.",
				"Correct the check, or fix what it reports."))
		}
	}
	review.Findings = finding.Sorted(append(review.Findings, found...))
}

func (t *Task) setGates() (err error) {
	switch t.gates, err = t.Options.Gates(time.Now()); {
	case t.noHealthCheck:
		t.gates.HealthCheck = ""
	case t.Run != nil && t.gates.HealthCheck == "" && !t.beginsRollback():
		t.gates.HealthCheck = t.Run.Local.HealthCheck
	}
	t.gates.WorkloadChecks = t.workloadChecks()
	return err
}

// workloadChecks are those of the runbook that was given or, for a run that has begun, those that it had on this machine.
func (t *Task) workloadChecks() map[string]string {
	if t.Run != nil && t.Options.Workloads == nil {
		return t.Run.Local.WorkloadChecks
	}
	return t.Options.WorkloadChecks()
}

// workloadURLs are the checks that a review may try.
func (t *Task) workloadURLs() map[string]string {
	urls := maps.Clone(t.workloadChecks())
	maps.DeleteFunc(urls, func(_, check string) bool { return !live.IsURL(check) })
	return urls
}
