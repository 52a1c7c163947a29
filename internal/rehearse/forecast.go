// Package rehearse simulates a plan on a twin of the cluster, with the same engine and steps as a real run, and says what
// would happen. It never touches the real cluster.
package rehearse

import (
	"slices"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
)

// Review is everything that an operator is shown before a run, a resume or a rollback.
type Review struct {
	// Reason is the operator's, for a ticket.
	Reason   string
	Plan     *plan.Plan
	Settings plan.Settings
	// Rollback is set when the review is of the rollback.
	Rollback bool
	// Identity says whose Google credentials the run would use. It is empty if there are none.
	Identity string
	// Findings are the checks' and the rehearsal's together: blockers, then warnings, then notes.
	Findings []finding.Finding
	// AcceptLater are exact IDs that the operator accepted and that no finding has yet.
	AcceptLater []string
	Forecast    Forecast
	// Cost is nil for a run that has begun.
	Cost *Cost
}

// Accepted is everything accepted: what engine.Config.Accept takes for a resume or a rollback.
func (r *Review) Accepted() []finding.Consent { return finding.ConsentsOf(r.Findings, r.AcceptLater) }

// FirstRecord is what a fresh run of the reviewed plan is frozen with. Each consent has its entry in reasons, or else reason.
func (r *Review) FirstRecord(id, operator, reason string, reasons map[string]string) *history.Planned {
	total, drain := r.Forecast.Total, r.Forecast.Drain
	return &history.Planned{
		ID: id, Plan: r.Plan, Settings: r.Settings, Findings: r.Findings, Consent: history.NewAccepted(r.Accepted(), operator, reason, reasons),
		Expected: history.Expected{Seconds: total.Expected.Seconds(), AtMostSeconds: total.AtMost.Seconds(), DrainSeconds: drain.Expected.Seconds()},
	}
}

// Blockers are the findings that keep the run from starting.
func (r *Review) Blockers() []finding.Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f finding.Finding) bool { return !f.Blocks() })
}

// SpareNodesThatFit is the highest --spare-nodes that clears every open blocker which offers one, or nil.
func (r *Review) SpareNodesThatFit() (spare *int) {
	for _, blocker := range r.Blockers() {
		if offered := blocker.SpareNodes; offered != nil && (spare == nil || *offered < *spare) {
			spare = offered
		}
	}
	return spare
}

// Stall says where a run that started now would wait for a person. It is empty if the run should reach its end, and only
// then may anything call the run ready or give it a finishing time. An open blocker is left out, since it keeps the run
// from starting.
func (r *Review) Stall() string {
	stalling := slices.DeleteFunc(slices.Clone(r.Findings), func(f finding.Finding) bool { return f.Blocks() || !f.Stalls() })
	if len(stalling) == 0 {
		if r.Forecast.Incomplete != "" {
			return "The rehearsal does not reach the end"
		}
		return ""
	}
	where := ""
	if step := stalling[0].StallsAt; step != "" {
		where = " at step " + step
	}
	return "Will stall" + where + " on " + display.Some(display.Each(stalling, func(f finding.Finding) string { return f.ID }), 3)
}

// Forecast is how the run is expected to go if its blockers are accepted or fixed.
type Forecast struct {
	// Total is from the start to the end. Drain sums the drains.
	Total, Drain Span
	Lanes        []LaneForecast
	Workloads    []progress.WorkloadRecord
	PeakNodes    int
	PeakCPUs     int
	// Pacesetter is the ID of the workload whose drain takes longest.
	Pacesetter string
	// SurgeSaving is nil unless --surge-width saves a minute or more.
	SurgeSaving *SurgeSaving
	// Assumptions are what the times rest on, a sentence each.
	Assumptions []string
	// Incomplete says why the rehearsal could not reach the end. The times then cover only what it simulated.
	Incomplete string
}

// Drains reports whether the run drains anything itself. In place it is GKE that does, within the update's time.
func (f Forecast) Drains() bool { return f.Drain.Expected > 0 }

// Span is a range of time.
type Span struct{ Expected, AtMost time.Duration }

// LaneForecast is the forecast for one lane.
type LaneForecast struct {
	Pool string
	// StartsAfter is how long the lane is queued, and QueuedBecause why.
	StartsAfter   time.Duration
	QueuedBecause string
	Steps         []StepForecast
	// FinalNodes is how many the pool ends with, over all zones. The run grows an autoscaled one as its pods need.
	FinalNodes int
}

// StepForecast is the forecast for one step.
type StepForecast struct {
	ID, Title string
	Commands  []string
	// Skipped is set for a step that has nothing to do, and Past for one that an earlier invocation finished.
	Skipped, Past bool
	Takes         Span
}

// Remaining is how much of the forecast is left at the point that a run has reached.
func (f *Forecast) Remaining(status *progress.Status) time.Duration {
	var longest time.Duration
	for i, lane := range f.Lanes {
		if i < len(status.Lanes) && status.Lanes[i].State != progress.LaneQueued && status.Lanes[i].State != progress.LaneDone {
			left := f.Total.Expected - lane.StartsAfter - lane.elapsed(status.Lanes[i], status.Time)
			longest = max(longest, left)
		}
	}
	return longest
}

// elapsed is the forecast time of what the lane has done. A step that overruns counts for no more than its forecast.
func (l LaneForecast) elapsed(lane progress.Lane, now time.Time) time.Duration {
	var elapsed time.Duration
	for i, step := range lane.Steps[:min(len(lane.Steps), len(l.Steps))] {
		switch expected := l.Steps[i].Takes.Expected; step.State {
		case progress.StepDone, progress.StepSkipped:
			elapsed += expected
		case progress.StepRunning:
			elapsed += min(expected, now.Sub(step.Started))
		case progress.StepPending:
		}
	}
	return elapsed
}

// StepSeconds are the expected times by lane and step. It is nil for a forecast that lacks some of the steps.
func (f *Forecast) StepSeconds() map[string]map[string]float64 {
	if f.Incomplete != "" {
		return nil
	}
	lanes := map[string]map[string]float64{}
	for _, lane := range f.Lanes {
		lanes[lane.Pool] = map[string]float64{}
		for _, step := range lane.Steps {
			lanes[lane.Pool][step.ID] = step.Takes.Expected.Round(time.Second).Seconds()
		}
	}
	return lanes
}
