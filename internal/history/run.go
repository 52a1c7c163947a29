package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
	"poolmigrate/journal"
)

// Run is a journal, folded.
type Run struct {
	Planned
	Started, Updated time.Time
	Invocations      []Invocation
	Consents         []Consent
	Accepted         finding.Consents
	RollingBack      bool
	Finished         bool
	// Baselines is nil until they have been taken.
	Baselines      drain.Baselines
	BaselinesTaken time.Time
	LeftBehind     []string
	// Differs is set if a pool is not as was asked for, and the operator accepted that.
	Differs bool
	// Forecast is by lane. It is nil for a run that began without one.
	Forecast map[string]LaneForecast

	lanes map[string]*Lane
}

// Invocation is one process's turn.
type Invocation struct {
	Invoked
	Time time.Time
}

// Consent is one accepted finding.
type Consent struct {
	Finding, Operator, Reason string
	Time                      time.Time
}

// Lane is the story of one pool, or of the node groups.
type Lane struct {
	// Steps are those entered on the way to the present goal, and Forward those from before the run turned back.
	Steps, Forward map[string]*Step
	// Calls are all cloud actions ever intended, in order.
	Calls []*Call
	// Moved are the fingerprints of the workloads that have to be whole before a pool is deleted.
	Moved drain.Moved
	Edits map[types.UID]*Edit
	// DrainingSince is zero between drains, and starts anew with each invocation. DrainTime is all the draining before it.
	DrainingSince time.Time
	DrainTime     time.Duration
}

// Step is a step that has been entered.
type Step struct {
	Started, Ended time.Time
	Skipped        bool
}

// Role is the part that a pool plays. A pool that a rollback makes from the saved spec is the Original again.
type Role string

// The roles.
const (
	Original  Role = "original"
	Temporary Role = "temporary"
	Final     Role = "final"
)

// Call is one cloud action.
type Call struct {
	Intended
	Time time.Time
	// Back is set if it was intended during a rollback.
	Back      bool
	State     CallState
	Operation string
	Error     string
	// Made is the identity of the pool that a create left, unless it MadeNone.
	Made     cluster.Identity
	MadeNone bool
}

// CallState is how far a call has come.
type CallState int

// The states of a call.
const (
	// Open: it may or may not have reached the cloud.
	Open CallState = iota
	// Dropped: it was found never to have been accepted, and the lane went on.
	Dropped
	Running
	Succeeded
	Failed
)

// Edit is a workload that may bear an edit of ours.
type Edit struct {
	Editing
	// WidenedIn is the number of the invocation that saw the selector widened, counted from 1. It is 0 while the
	// selector is not expected to be wide.
	WidenedIn int
}

// NewRun returns the run of a journal that has no record yet.
func NewRun() *Run { return &Run{Accepted: finding.Consents{}, lanes: map[string]*Lane{}} }

// Replay folds a journal.
func Replay(records []journal.Record) (*Run, error) {
	if len(records) == 0 {
		return nil, errors.New("the journal is empty: the run never began")
	}
	run := NewRun()
	for _, record := range records {
		entry, err := run.decode(record.Kind, record.Data)
		if err != nil {
			return nil, fmt.Errorf("journal record %d: %w", record.Seq, err)
		}
		run.fold(record.Time, entry)
	}
	return run, nil
}

// Appender is where entries are written.
type Appender interface {
	Append(at time.Time, kind string, data json.RawMessage) error
}

// Append journals an entry and folds it in. It writes only what Replay will accept, since one record that Replay
// refuses would end every later resume and rollback.
func (r *Run) Append(to Appender, at time.Time, entry Entry) error {
	data, err := json.Marshal(entry)
	if err == nil {
		entry, err = r.decode(entry.kind(), data)
	}
	if err != nil {
		return fmt.Errorf("a faulty record was kept out of the journal: %w", err)
	}
	if err := to.Append(at, entry.kind(), data); err != nil {
		return fmt.Errorf("the journal cannot be written: %w", err)
	}
	r.fold(at, entry)
	return nil
}

// decode returns the entry of a record that may follow those that the run has.
func (r *Run) decode(kind string, data json.RawMessage) (Entry, error) {
	entry := blankEntry(kind)
	if entry == nil {
		return nil, fmt.Errorf("the kind %q is unknown: use the release of poolmigrate that wrote it, or a later one", kind)
	}
	err := json.Unmarshal(data, entry)
	if err == nil {
		err = r.check(entry)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kind, err)
	}
	return entry, nil
}

func (r *Run) fold(at time.Time, entry Entry) {
	entry.apply(r, at)
	r.Updated = at
}

// Lane returns the lane of this name, which is empty if nothing has happened in it.
func (r *Run) Lane(name string) *Lane {
	lane := r.lanes[name]
	if lane == nil {
		lane = &Lane{Steps: map[string]*Step{}, Moved: drain.Moved{}, Edits: map[types.UID]*Edit{}}
		r.lanes[name] = lane
	}
	return lane
}

// DrainTimeAt sums the drains on the way to the present goal, counting one that is under way until now.
func (r *Run) DrainTimeAt(now time.Time) time.Duration {
	var sum time.Duration
	for _, lane := range r.lanes {
		if sum += lane.DrainTime; !lane.DrainingSince.IsZero() {
			sum += now.Sub(lane.DrainingSince)
		}
	}
	return sum
}

// Done reports whether the lane has left the step.
func (l *Lane) Done(step string) bool { return l.Steps[step] != nil && !l.Steps[step].Ended.IsZero() }

// Pending returns the call that is open or running, or nil. A lane has at most one.
func (l *Lane) Pending() *Call {
	if n := len(l.Calls); n > 0 && (l.Calls[n-1].State == Open || l.Calls[n-1].State == Running) {
		return l.Calls[n-1]
	}
	return nil
}

// Last returns the latest call that matches, or nil.
func (l *Lane) Last(matches func(*Call) bool) *Call {
	for i := len(l.Calls) - 1; i >= 0; i-- {
		if matches(l.Calls[i]) {
			return l.Calls[i]
		}
	}
	return nil
}
