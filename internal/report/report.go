// Package report writes what poolmigrate has to say without the screen: events, plans, runs and results as text or as
// JSON lines, and the change record. Text from the cluster or the user stays text in every one of them.
package report

import (
	"cmp"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/selftest"
)

// Printer is one of the output formats. It returns no write error, since none may stop a run: a Stream keeps them.
type Printer interface {
	// Notice says what the program itself is doing or has noticed, outside any run's events.
	Notice(message string)
	// Narrate tells the story of a demo.
	Narrate(message string)
	Scenarios([]Scenario)
	Event(progress.Event)
	// Review prints a plan. Where the commands that would do each step by hand are asked for, they hold metadata values.
	Review(review *rehearse.Review, commands bool)
	// Check prints one verdict of a selftest.
	Check(selftest.Check)
	Runs([]RunInfo)
	Status(RunInfo)
	// Watched prints a run if it reads differently from the last time.
	Watched(run RunInfo, now time.Time)
	Record(*Record)
	// Result is the last thing that is printed.
	Result(Result)
}

// Scenario is an entry in the list of demos.
type Scenario struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
}

// Result is how a command ended.
type Result struct {
	Run          string                    `json:"run"`
	Outcome      progress.Outcome          `json:"outcome"`
	Message      string                    `json:"message"`
	Seconds      float64                   `json:"seconds"`
	DrainSeconds float64                   `json:"drainSeconds"`
	Changes      []plan.Change             `json:"changes"`
	Findings     []finding.Finding         `json:"findings"`
	Workloads    []progress.WorkloadRecord `json:"workloads"`

	Cluster cluster.Ref `json:"cluster,omitzero"`
	// AtMostSeconds is the upper end of a forecast.
	AtMostSeconds float64 `json:"atMostSeconds,omitempty"`
	PeakNodes     int     `json:"peakNodes,omitempty"`
	PeakCPUs      int     `json:"peakCpus,omitempty"`
	// Situation says what is true now, and Next what to do about it.
	Situation []string         `json:"situation,omitempty"`
	Next      []display.Advice `json:"next,omitempty"`
	// RollbackEstimate is set when a migration has stopped.
	RollbackEstimate *progress.RollbackEstimate `json:"rollback,omitempty"`
	// Cost and Capacity are those of the review of a new run.
	Cost     *rehearse.Total     `json:"cost,omitempty"`
	Capacity []rehearse.PoolCost `json:"capacity,omitempty"`
	*adviceResult
	// Observed is set when the figures were seen in a run, and are no forecast.
	Observed bool `json:"-"`
	// Implied is set when what was printed before says it all, so that text needs no closing line.
	Implied bool `json:"-"`
}

// Forecast is the result of a review, with the forecast for its figures.
func Forecast(review *rehearse.Review, outcome progress.Outcome, message string) Result {
	forecast := review.Forecast
	if review.Stall() != "" {
		forecast.Total, forecast.Drain = rehearse.Span{}, rehearse.Span{}
	}
	return Result{
		Outcome: outcome, Message: message, Cluster: review.Plan.Cluster,
		Seconds: forecast.Total.Expected.Seconds(), AtMostSeconds: forecast.Total.AtMost.Seconds(),
		DrainSeconds: forecast.Drain.Expected.Seconds(), PeakNodes: forecast.PeakNodes, PeakCPUs: forecast.PeakCPUs,
		Changes: changes(review.Plan, review.Rollback), Findings: review.Findings, Workloads: forecast.Workloads,
	}.WithCost(review.Cost)
}

// WithCost adds a cost, which may be nil.
func (r Result) WithCost(cost *rehearse.Cost) Result {
	if cost != nil {
		r.Cost, r.Capacity = cost.Total, cost.Pools
	}
	return r
}

// Observed is the result of a run that started from a review.
func Observed(run string, review *rehearse.Review, ended progress.Result) Result {
	return Result{
		Run: run, Outcome: ended.Outcome, Message: ended.Message, Cluster: review.Plan.Cluster, Observed: true,
		Seconds: ended.Seconds, DrainSeconds: ended.DrainSeconds, PeakNodes: ended.PeakNodes, PeakCPUs: ended.PeakCPUs,
		Changes: changes(cmp.Or(ended.Plan, review.Plan), review.Rollback), Findings: review.Findings, Workloads: ended.Workloads,
		Situation: ended.Situation, RollbackEstimate: ended.RollbackEstimate,
	}
}

// changes are those of the pools and then the node groups, reversed for a rollback.
func changes(p *plan.Plan, rollback bool) []plan.Change {
	var all []plan.Change
	for _, pool := range p.Pools {
		all = append(all, plan.Directed(pool.Changes, rollback)...)
	}
	for _, group := range p.Groups {
		all = append(all, plan.Directed(group.Changes, rollback)...)
	}
	return all
}

// Span writes a forecast's range.
func Span(span rehearse.Span) string {
	expected, atMost := display.Duration(span.Expected), display.Duration(span.AtMost)
	if span.AtMost <= span.Expected || expected == atMost {
		return expected
	}
	return expected + " to " + atMost
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.DateTime)
}
