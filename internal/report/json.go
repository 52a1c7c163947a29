package report

import (
	"encoding/json"
	"io"
	"math"
	"reflect"
	"time"

	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
)

// schema changes when a field of the result changes its meaning or goes away.
const schema = 1

// JSON returns the printer that writes one object per line, each with a type and a time.
func JSON(out io.Writer, now func() time.Time) Printer {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return &jsonPrinter{encoder: encoder, now: now}
}

type jsonPrinter struct {
	encoder *json.Encoder
	now     func() time.Time
	// watched is the last run of a watch, less what changes by the clock alone.
	watched RunInfo
}

type heading struct {
	Type string    `json:"type"`
	Time time.Time `json:"time"`
}

func (p *jsonPrinter) heading(kind string) heading {
	return heading{kind, p.now().UTC().Truncate(time.Second)}
}

// list makes an empty list come out as [] and not null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func (p *jsonPrinter) Notice(message string) {
	_ = p.encoder.Encode(struct {
		heading
		Message string `json:"message"`
	}{p.heading("notice"), message})
}

func (p *jsonPrinter) Narrate(message string) { p.Notice(message) }

func (p *jsonPrinter) Scenarios(scenarios []Scenario) {
	for _, scenario := range scenarios {
		_ = p.encoder.Encode(struct {
			heading
			Scenario
		}{p.heading("scenario"), scenario})
	}
}

func (p *jsonPrinter) Event(event progress.Event) {
	event.Time = event.Time.UTC()
	_ = p.encoder.Encode(event)
}

type plannedLane struct {
	Pool               string        `json:"pool"`
	Strategy           plan.Strategy `json:"strategy,omitempty"`
	TemporaryName      string        `json:"temporaryName,omitempty"`
	FinalName          string        `json:"finalName,omitempty"`
	StartsAfterSeconds float64       `json:"startsAfterSeconds"`
	QueuedBecause      string        `json:"queuedBecause,omitempty"`
	Steps              []plannedStep `json:"steps"`
}

type plannedStep struct {
	ID            string   `json:"id"`
	Title         string   `json:"title"`
	Skipped       bool     `json:"skipped,omitempty"`
	Past          bool     `json:"past,omitempty"`
	Seconds       float64  `json:"seconds"`
	AtMostSeconds float64  `json:"atMostSeconds"`
	Commands      []string `json:"commands"`
}

type surgeSaving struct {
	Width          plan.SurgeWidth `json:"width"`
	SecondsWith    float64         `json:"secondsWith"`
	SecondsWithout float64         `json:"secondsWithout"`
}

// Review prints what the result does not have: the steps, and what the forecast rests on.
func (p *jsonPrinter) Review(review *rehearse.Review, commands bool) {
	forecast := review.Forecast
	lanes := []plannedLane{}
	for _, lane := range lanesOf(review, commands) {
		lanes = append(lanes, planLane(review.Plan, lane))
	}
	var saving *surgeSaving
	if s := forecast.SurgeSaving; s != nil {
		saving = &surgeSaving{s.Width, s.With.Seconds(), s.Without.Seconds()}
	}
	_ = p.encoder.Encode(struct {
		heading
		Rollback    bool          `json:"rollback"`
		Identity    string        `json:"identity,omitempty"`
		Pools       []plannedLane `json:"pools"`
		Pacesetter  string        `json:"pacesetter,omitempty"`
		SurgeSaving *surgeSaving  `json:"surgeSaving,omitempty"`
		Assumptions []string      `json:"assumptions"`
		Incomplete  string        `json:"incomplete,omitempty"`
	}{p.heading("plan"), review.Rollback, review.Identity, lanes, forecast.Pacesetter, saving, list(forecast.Assumptions), forecast.Incomplete})
}

func planLane(p *plan.Plan, lane rehearse.LaneForecast) plannedLane {
	planned := plannedLane{
		Pool: lane.Pool, StartsAfterSeconds: lane.StartsAfter.Seconds(), QueuedBecause: lane.QueuedBecause, Steps: []plannedStep{},
	}
	if pool := p.Pool(lane.Pool); pool != nil {
		planned.Strategy, planned.TemporaryName, planned.FinalName = pool.Strategy, pool.TemporaryName, pool.FinalName
	}
	for _, step := range lane.Steps {
		planned.Steps = append(planned.Steps, plannedStep{
			step.ID, step.Title, step.Skipped, step.Past, step.Takes.Expected.Seconds(), step.Takes.AtMost.Seconds(), list(step.Commands),
		})
	}
	return planned
}

func (p *jsonPrinter) Runs(runs []RunInfo) {
	for _, run := range runs {
		p.Status(run)
	}
}

func (p *jsonPrinter) Status(run RunInfo) {
	run.Pools = list(run.Pools)
	_ = p.encoder.Encode(struct {
		heading
		RunInfo
	}{p.heading("run"), run})
}

func (p *jsonPrinter) Watched(run RunInfo, _ time.Time) {
	timeless := run
	if timeless.SeenAt = (time.Time{}); !reflect.DeepEqual(timeless, p.watched) {
		p.watched = timeless
		p.Status(run)
	}
}

func (p *jsonPrinter) Record(record *Record) {
	_ = p.encoder.Encode(struct {
		heading
		*Record
	}{p.heading("report"), record})
}

func (p *jsonPrinter) Result(result Result) {
	for _, figure := range []*float64{&result.Seconds, &result.AtMostSeconds, &result.DrainSeconds} {
		*figure = math.Round(*figure*1000) / 1000
	}
	result.Changes, result.Findings, result.Workloads = list(result.Changes), list(result.Findings), list(result.Workloads)
	_ = p.encoder.Encode(struct {
		heading
		Schema int `json:"schema"`
		Result
	}{p.heading("result"), schema, result})
}
