package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
)

// State is where a run stands: one of these, or the outcome of a run that is over.
type State string

// The states of a run that is not known to be over.
const (
	Running    State = "running"
	Stopped    State = "stopped"
	Unreadable State = "unreadable"
)

// RunInfo is a run as `list` and `status` show it.
type RunInfo struct {
	ID      string      `json:"run"`
	Cluster cluster.Ref `json:"cluster"`
	Pools   []string    `json:"pools"`
	// KeptPools were left out of the rollback, and keep their change.
	KeptPools   []string `json:"keptPools,omitempty"`
	State       State    `json:"state"`
	RollingBack bool     `json:"rollingBack"`
	// Step is the step that each pool under way has reached.
	Step     string    `json:"step"`
	Holder   string    `json:"holder"`
	Operator string    `json:"operator"`
	Started  time.Time `json:"started,omitzero"`
	Updated  time.Time `json:"updated,omitzero"`
	// Next is what resuming would do first.
	Next string `json:"next"`
	// RollbackEstimate is what a rollback would do, for a migration that is not over.
	RollbackEstimate *progress.RollbackEstimate `json:"rollback,omitempty"`
	// Problem is why the run is Unreadable or, in a watch, why this may be out of date.
	Problem    string   `json:"problem,omitempty"`
	LeftBehind []string `json:"leftBehind,omitempty"`
	// PodsLeft and Waits are what the holder last published, at SeenAt. Whatever is down comes first.
	PodsLeft int                      `json:"podsLeft,omitempty"`
	Waits    []progress.PublishedWait `json:"waits,omitempty"`
	SeenAt   time.Time                `json:"seenAt,omitzero"`
	Paused   bool                     `json:"paused,omitempty"`

	lanes []progress.Lane
}

// With returns an unfinished run with what its holder last published, which may be nil.
func (r RunInfo) With(published *progress.Published) RunInfo {
	if published != nil && (r.State == Running || r.State == Stopped) {
		r.PodsLeft, r.Waits, r.SeenAt, r.Paused = published.PodsLeft, published.Waits, published.Time, published.Paused && r.State == Running
	}
	return r
}

// Describe sums up a run. A run is alive while a process works on it.
func Describe(summary *progress.Summary, alive bool) RunInfo {
	run := RunInfo{
		ID: summary.ID, Cluster: summary.Plan.Cluster, Pools: poolNames(summary.Plan), State: Stopped,
		RollingBack: summary.RollingBack, Started: summary.Started.UTC(), Updated: summary.Updated.UTC(),
		LeftBehind: leftBehind(summary), lanes: summary.Lanes,
	}
	run.KeptPools = display.Each(summary.Kept, func(pool *plan.Pool) string { return pool.FinalName })
	if len(summary.Invocations) > 0 {
		last := summary.Invocations[len(summary.Invocations)-1]
		run.Holder, run.Operator = last.Holder, last.Operator
	}
	if summary.Outcome != "" {
		run.State = State(summary.Outcome)
		return run
	}
	if alive {
		run.State = Running
	}
	run.Step, run.Next, run.RollbackEstimate = currentSteps(summary.Lanes), summary.Next, summary.RollbackEstimate
	return run
}

func leftBehind(summary *progress.Summary) []string {
	left := slices.Clone(summary.LeftBehind)
	for _, workload := range summary.Edited() {
		left = append(left, "The run's edit of "+workload+" is still in place.")
	}
	return left
}

func currentSteps(lanes []progress.Lane) string {
	var begun, queued []string
	for _, lane := range lanes {
		at := slices.IndexFunc(lane.Steps, func(step progress.StepStatus) bool {
			return step.State == progress.StepPending || step.State == progress.StepRunning
		})
		if at < 0 {
			continue
		}
		step := lane.Steps[at].ID
		if len(lanes) > 1 {
			step = lane.Pool + ": " + step
		}
		if lane.Steps[0].State == progress.StepPending {
			queued = append(queued, step)
		} else {
			begun = append(begun, step)
		}
	}
	if len(begun) == 0 && len(queued) > 0 {
		return queued[0]
	}
	return strings.Join(begun, ", ")
}

func (r RunInfo) stateText() string {
	if r.Paused {
		return "paused"
	}
	if r.RollingBack && (r.State == Running || r.State == Stopped) {
		return string(r.State) + " (rolling back)"
	}
	if r.KeptPools != nil {
		return string(r.State) + ", except " + display.Some(r.KeptPools, 3)
	}
	return string(r.State)
}

func (p *textPrinter) Runs(runs []RunInfo) {
	if len(runs) == 0 {
		return
	}
	p.begun = true
	rows := []row{styled(p.faint, "RUN", "CLUSTER", "POOLS", "STATE", "STEP", "UPDATED (UTC)", "OPERATOR")}
	for _, run := range runs {
		line := styled(p.plain, run.ID, run.Cluster.Name, display.Some(run.Pools, 3), run.stateText(), cmp.Or(run.Step, "-"),
			timestamp(run.Updated), run.Operator)
		switch run.State {
		case Stopped:
			line.style = p.caution
		case Unreadable:
			line.style, line.below = p.bad, []string{run.Problem}
		}
		rows = append(rows, line)
	}
	p.table(0, rows)
}

// Status lists the steps only for a file or a pipe. On a terminal it counts them, so that it fits 80x24.
func (p *textPrinter) Status(run RunInfo) {
	p.begun = true
	rollbackEstimate := ""
	if run.RollbackEstimate != nil {
		rollbackEstimate = run.RollbackEstimate.Sentences("It")
	}
	down, waits := run.waitFields()
	p.fields(down)
	p.fields([][2]string{{"Run", run.ID}, {"Cluster", run.Cluster.String()}, {"State", run.stateText()}, {"Step", run.progress()}})
	p.fields(waits)
	p.fields([][2]string{
		{"Holder", run.Holder},
		{"Operator", run.Operator}, {"Started", timestamp(run.Started) + " UTC"}, {"Updated", timestamp(run.Updated) + " UTC"},
		{"Next", run.Next}, {"Rollback", rollbackEstimate},
	})
	if p.width == 0 {
		p.stepTables(run)
	}
	if len(run.LeftBehind) > 0 {
		p.heading("Left behind")
		for _, sentence := range run.LeftBehind {
			p.paragraph(p.caution, 2, sentence)
		}
	}
}

func (r RunInfo) progress() string {
	if r.Step == "" {
		return ""
	}
	done, all := CountSteps(r.lanes)
	text := fmt.Sprintf("%s (%d of %d steps done)", r.Step, done, all)
	if r.PodsLeft > 0 {
		text += ", " + display.Count(r.PodsLeft, "pod") + " left to move"
	}
	return text
}

// waitFields has all that is down, and the first few other waits.
func (r RunInfo) waitFields() (down, waits [][2]string) {
	const waitsShown = 2
	lastSeen := ""
	if r.State != Running {
		lastSeen = " (as last seen, at " + display.Clock(r.SeenAt) + ")"
	}
	for _, wait := range r.Waits {
		switch {
		case wait.Down:
			down = append(down, [2]string{"DOWN", wait.String() + lastSeen})
		case len(waits) < waitsShown && (wait.Problem || r.State == Running):
			waits = append(waits, [2]string{"Waiting", wait.String() + lastSeen})
		}
	}
	return down, waits
}

// Watched prints one line about a run that is being watched.
func (p *textPrinter) Watched(run RunInfo, now time.Time) {
	p.begun = true
	down, waits := run.waitFields()
	var parts []string
	for _, field := range down {
		parts = append(parts, "DOWN: "+field[1])
	}
	parts = append(parts, strings.TrimSuffix(run.stateText()+": "+run.progress(), ": "))
	if run.Problem != "" {
		parts = append(parts, run.Problem)
	} else if len(waits) > 0 {
		parts = append(parts, "waiting for "+waits[0][1])
	}
	if line := strings.Join(parts, "; "); line != p.watched {
		p.watched = line
		p.line(p.plain, 0, now.UTC().Format(time.TimeOnly+"Z ")+line)
	}
}

// CountSteps counts a skipped step as done.
func CountSteps(lanes []progress.Lane) (done, all int) {
	for _, lane := range lanes {
		for _, step := range lane.Steps {
			if all++; step.State == progress.StepDone || step.State == progress.StepSkipped {
				done++
			}
		}
	}
	return done, all
}

func (p *page) stepTables(run RunInfo) {
	for _, lane := range run.lanes {
		p.heading(LaneName(lane.Pool))
		steps := make([]row, len(lane.Steps))
		for i, step := range lane.Steps {
			steps[i] = p.stepRow(step, run.State == Running)
		}
		p.table(2, steps)
	}
}

func (p *page) stepRow(step progress.StepStatus, alive bool) row {
	switch {
	case step.State == progress.StepDone && !step.Started.IsZero():
		return styled(p.plain, step.ID, "done in "+display.Duration(step.Ended.Sub(step.Started)), step.Title)
	case step.State == progress.StepRunning && alive:
		return styled(p.strong, step.ID, "running", step.Title)
	case step.State == progress.StepRunning:
		return styled(p.caution, step.ID, "unfinished", step.Title)
	}
	return styled(p.faint, step.ID, string(step.State), step.Title)
}
