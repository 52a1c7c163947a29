package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
	"poolmigrate/journal"
)

// Run is all that a journal says.
type Run struct {
	Planned
	Started, Updated time.Time
	Invocations      []Invocation
	Consents         []Consent
	Accepted         finding.Consents
	RollingBack      bool
	Finished         bool
	// Baselines is nil until they have been taken.
	Baselines      workload.Baselines
	BaselinesTaken time.Time
	LeftBehind     []string
	// Differs is set if a pool is not as was asked for, and the operator accepted that.
	Differs bool
	// Kept are the finished pools that a rollback of others has left as they are. The Plan no longer has them.
	Kept []*plan.Pool
	// EarlierDrainTime is that of the migration, once it is being rolled back.
	EarlierDrainTime time.Duration
	// Forecast is by lane. It is nil for a run that began without one.
	Forecast map[string]LaneForecast

	// AllLanes has the HostsLane first, if there is one, and then the pools in the order of the plan.
	AllLanes []*Lane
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

// newRun returns the run of a journal that has no record yet.
func newRun() *Run { return &Run{Accepted: finding.Consents{}} }

// Replay folds a journal.
func Replay(records []journal.Record) (*Run, error) {
	if len(records) == 0 {
		return nil, errors.New("the journal is empty: the run never began")
	}
	run := newRun()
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
	var of struct{ Lane string }
	err := cmp.Or(json.Unmarshal(data, entry), json.Unmarshal(data, &of))
	if err == nil {
		err = r.check(entry, of.Lane)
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

// Lane returns the lane of this name, or nil.
func (r *Run) Lane(name string) *Lane {
	if i := slices.IndexFunc(r.AllLanes, func(l *Lane) bool { return l.Name == name }); i >= 0 {
		return r.AllLanes[i]
	}
	return nil
}

// Direction is where the run is heading.
func (r *Run) Direction() plan.Direction { return plan.DirectionOf(r.RollingBack) }

// ToEmpty names the pools that the run has yet to drain and delete on its way in a direction.
func (r *Run) ToEmpty(state *cluster.State, d plan.Direction) map[string]bool {
	names := map[string]bool{}
	for _, lane := range r.AllLanes {
		for _, name := range lane.PoolNames() {
			if pool := state.Pools[name]; pool != nil {
				role, _ := lane.RoleOf(pool)
				names[name] = lane.StagesFor(d).FindFor(plan.Delete, role).ID != ""
			}
		}
	}
	return names
}

// Edited are the IDs of the workloads whose edit is still in place.
func (r *Run) Edited() []string {
	var ids []string
	for _, lane := range r.AllLanes {
		for _, edit := range lane.Edits {
			ids = append(ids, edit.Object())
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// DrainTimeAt sums the drains on the way to the present goal, counting one that is under way until now.
func (r *Run) DrainTimeAt(now time.Time) time.Duration {
	var sum time.Duration
	for _, lane := range r.AllLanes {
		if sum += lane.DrainTime; !lane.DrainingSince.IsZero() {
			sum += now.Sub(lane.DrainingSince)
		}
	}
	return sum
}

// Begin writes a journal's first record.
func Begin(to Appender, at time.Time, first *Planned) error { return newRun().Append(to, at, first) }
