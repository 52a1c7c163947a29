package report

import (
	"slices"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
)

// Record is the change record of a run, for the ticket.
type Record struct {
	RunInfo
	ClusterID string `json:"clusterId,omitempty"`
	// Reason is the --reason with which the run began.
	Reason  string        `json:"reason,omitempty"`
	Changes []plan.Change `json:"changes"`
	// Kept are the changes of the pools that a rollback left out.
	Kept     []plan.Change `json:"kept,omitempty"`
	Forecast Figures       `json:"forecast"`
	// Observed.Seconds leaves out the time during which the run was stopped.
	Observed  Figures           `json:"observed"`
	Workloads []WorkloadOutcome `json:"workloads"`
	// Incomplete is set if a workload may have been down and not be among the Workloads.
	Incomplete bool         `json:"incomplete,omitempty"`
	Accepted   []Acceptance `json:"accepted"`
	// Findings are those of the plan.
	Findings   []finding.Finding `json:"findings"`
	Unobserved []Period          `json:"unobserved"`
	Timeline   []TimelineEntry   `json:"timeline"`
	Advice     []display.Advice  `json:"advice"`
}

// Figures are the times of a run.
type Figures struct {
	Seconds       float64 `json:"seconds"`
	AtMostSeconds float64 `json:"atMostSeconds,omitempty"`
	DrainSeconds  float64 `json:"drainSeconds"`
}

// WorkloadOutcome is what a workload went through, beside what was forecast for it.
type WorkloadOutcome struct {
	progress.WorkloadRecord
	Forecast *progress.WorkloadRecord `json:"forecast,omitempty"`
}

// Acceptance is who accepted a finding, and why.
type Acceptance struct {
	Finding  string    `json:"finding"`
	Operator string    `json:"operator"`
	Reason   string    `json:"reason"`
	Time     time.Time `json:"time"`
}

// Period is a time in which the workloads were not watched, so that downtime would have gone unseen.
type Period struct {
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	Reason string    `json:"reason"`

	outage bool
}

// TimelineEntry is one line of the timeline.
type TimelineEntry struct {
	Time    time.Time `json:"time"`
	Pool    string    `json:"pool,omitempty"`
	Message string    `json:"message"`
}

// History is what is known of a run. Only the Summary is certain to be there: most of the rest stays on the machine that ran it.
type History struct {
	Summary *progress.Summary
	Alive   bool
	progress.Earlier
	// Forecast are the records that the rehearsal gave.
	Forecast []progress.WorkloadRecord
	Advice   []display.Advice
}

// RollbackEstimate is the one that was counted when the run stopped, if nothing has happened since, and otherwise the journal's.
func (h History) RollbackEstimate() *progress.RollbackEstimate {
	if n := len(h.Events); n > 0 && h.Summary.RollbackEstimate != nil {
		if last := h.Events[n-1]; last.Type == progress.EventEnded && last.RollbackEstimate != nil && !last.Time.Before(h.Summary.Updated) {
			return last.RollbackEstimate
		}
	}
	return h.Summary.RollbackEstimate
}

// NewRecord puts a change record together.
func NewRecord(h History) *Record {
	summary := h.Summary
	record := &Record{
		RunInfo: Describe(summary, h.Alive), ClusterID: summary.Plan.ClusterID, Changes: list(changes(summary.Plan, false)),
		Forecast: Figures(summary.Expected), Findings: list(summary.Findings), Advice: list(h.Advice),
		Workloads: []WorkloadOutcome{}, Accepted: []Acceptance{}, Incomplete: h.Incomplete,
		Unobserved: list(unobserved(summary, h.Events)), Timeline: list(timeline(summary, h.Earlier)), Reason: summary.Consent.Reason,
	}
	for _, pool := range summary.Kept {
		record.Kept = append(record.Kept, pool.Changes...)
	}
	for _, event := range h.Notable {
		if event.LeftBehind {
			record.LeftBehind = append(record.LeftBehind, event.Message)
		}
	}
	record.Observed = Figures{Seconds: workingTime(summary, record.Timeline).Seconds(), DrainSeconds: (summary.EarlierDrainTime + summary.DrainTimeAt(summary.Updated)).Seconds()}
	forecasts := map[string]*progress.WorkloadRecord{}
	for _, forecast := range h.Forecast {
		forecasts[forecast.ID()] = &forecast
	}
	for _, observed := range WorstFirst(h.Workloads) {
		record.Workloads = append(record.Workloads, WorkloadOutcome{observed, forecasts[observed.ID()]})
	}
	for _, consent := range summary.Consents {
		record.Accepted = append(record.Accepted, Acceptance{consent.Finding, consent.Operator, consent.Reason, consent.Time.UTC()})
	}
	return record
}

// workingTime sums the invocations, each up to the last thing that is known to have happened in it.
func workingTime(summary *progress.Summary, moments []TimelineEntry) time.Duration {
	var total time.Duration
	for i, invocation := range summary.Invocations {
		end := summary.Updated
		if i+1 < len(summary.Invocations) {
			end = summary.Invocations[i+1].PreviousEnd
		}
		if end.Before(invocation.Time) {
			end = invocation.Time
		}
		for _, moment := range moments {
			if moment.Time.After(end) && (i+1 == len(summary.Invocations) || moment.Time.Before(summary.Invocations[i+1].Time)) {
				end = moment.Time
			}
		}
		total += end.Sub(invocation.Time)
	}
	return total
}

// timeline is the event log, filled in from the cluster for the times that another machine held the run.
func timeline(summary *progress.Summary, earlier progress.Earlier) []TimelineEntry {
	var moments []TimelineEntry
	events := earlier.Events
	for _, event := range events {
		if event.Type != progress.EventEvicted && event.Type != progress.EventWorkload && event.Type != progress.EventRollbackEstimate {
			moments = append(moments, TimelineEntry{event.Time.UTC(), event.Pool, event.Message})
		}
	}
	logged := invocationPeriods(events)
	fromJournal := func(at time.Time, pool, message string) {
		// The journal and the log note the same thing a moment apart.
		covered := func(p Period) bool { return !at.Before(p.From.Add(-time.Second)) && !at.After(p.To.Add(time.Second)) }
		if !at.IsZero() && !slices.ContainsFunc(logged, covered) {
			moments = append(moments, TimelineEntry{at.UTC(), pool, message})
		}
	}
	for _, event := range earlier.Notable {
		fromJournal(event.Time, event.Pool, event.Message)
	}
	for _, invocation := range summary.Invocations {
		fromJournal(invocation.Time, "", invocation.Operator+" began to work on the run, on "+invocation.Holder)
	}
	for _, lane := range slices.Concat(summary.Forward, summary.Lanes) {
		for _, step := range lane.Steps {
			if step.State != progress.StepSkipped {
				fromJournal(step.Started, lane.Pool, step.Title)
				fromJournal(step.Ended, lane.Pool, "Done: "+step.Title)
			}
		}
	}
	slices.SortStableFunc(moments, func(a, b TimelineEntry) int { return a.Time.Compare(b.Time) })
	return moments
}

// invocationPeriods are the periods that the event log covers, one for each invocation.
func invocationPeriods(events []progress.Event) []Period {
	var periods []Period
	for _, event := range events {
		if event.Type == progress.EventStarted || len(periods) == 0 {
			periods = append(periods, Period{From: event.Time})
		}
		periods[len(periods)-1].To = event.Time
	}
	return periods
}

func unobserved(summary *progress.Summary, events []progress.Event) []Period {
	const absent = "the run was stopped, or held on another machine"
	var periods []Period
	unwatched := &Period{From: summary.Started, Reason: absent}
	see := func(at time.Time) {
		if unwatched != nil && (at.Sub(unwatched.From) >= time.Second || unwatched.outage) {
			periods = append(periods, Period{From: unwatched.From.UTC(), To: at.UTC(), Reason: unwatched.Reason})
		}
		unwatched = nil
	}
	last := summary.Started
	for i, event := range events {
		switch {
		case event.Type == progress.EventStarted && i == 0 && !heldBefore(summary, event.Time):
			unwatched = nil // Until the first invocation began, nothing had been done.
		case event.Type == progress.EventStarted && unwatched == nil:
			unwatched = &Period{From: last, Reason: absent}
			see(event.Time)
		case event.Type == progress.EventStarted, event.Type == progress.EventRecovered:
			see(event.Time)
		case event.Type == progress.EventOutage && unwatched == nil:
			unwatched = &Period{From: event.Time, Reason: event.Message, outage: true}
		}
		last = event.Time
	}
	if unwatched == nil {
		unwatched = &Period{From: last, Reason: absent}
	}
	if summary.Updated.After(last) {
		last = summary.Updated
	}
	see(last)
	return periods
}

// heldBefore reports whether the invocation that began at this time was not the first.
func heldBefore(summary *progress.Summary, began time.Time) bool {
	return len(summary.Invocations) > 1 && !summary.Invocations[1].Time.After(began.Add(time.Second))
}

// Result sums up the record. Its outcome is the run's, and Unchanged while the run is under way, so that a script that
// polls never takes the success of the command for that of the run.
func (r *Record) Result() Result {
	result := Result{
		Run: r.ID, Cluster: r.Cluster, Outcome: progress.Outcome(r.State), Message: "Run " + r.ID + " is " + r.stateText() + ".",
		Seconds: r.Observed.Seconds, DrainSeconds: r.Observed.DrainSeconds, Changes: r.Changes, Findings: r.Findings,
	}
	if r.State == Running {
		result.Outcome = progress.Unchanged
	}
	for _, workload := range r.Workloads {
		result.Workloads = append(result.Workloads, workload.WorkloadRecord)
	}
	return result
}
