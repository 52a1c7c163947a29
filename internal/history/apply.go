package history

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"poolmigrate/internal/drain"
)

func (e *Planned) apply(r *Run, at time.Time) error {
	if e.Plan == nil {
		return errors.New("it holds no plan")
	}
	r.Planned, r.Started = *e, at
	return e.Consent.apply(r, at)
}

func (e *Invoked) apply(r *Run, at time.Time) error {
	turn := Invocation{*e, at}
	if turn.PreviousEnd.Before(r.Updated) {
		turn.PreviousEnd = r.Updated
	}
	r.Invocations = append(r.Invocations, turn)
	// A drain's clock stands still while no process works on the run.
	for _, lane := range r.lanes {
		if !lane.DrainingSince.IsZero() {
			lane.DrainTime += turn.PreviousEnd.Sub(lane.DrainingSince)
			lane.DrainingSince = at
		}
	}
	if e.Settings != nil {
		r.Settings = *e.Settings
	}
	if e.Forecast != nil {
		r.Forecast = e.Forecast
	}
	return nil
}

func (e *Accepted) apply(r *Run, at time.Time) error {
	for _, id := range e.Findings {
		if !r.Accepted[id] {
			r.Accepted[id] = true
			r.Consents = append(r.Consents, Consent{id, e.Operator, cmp.Or(e.Reasons[id], e.Reason), at})
		}
	}
	return nil
}

func (*TurnedBack) apply(r *Run, _ time.Time) error {
	if r.Finished {
		// Days may have passed, so this is a new migration. Before then, what has broken since the start is our doing.
		r.Baselines = nil
		for _, lane := range r.lanes {
			clear(lane.Moved)
		}
	}
	r.RollingBack, r.Finished, r.LeftBehind = true, false, nil
	for _, lane := range r.lanes {
		lane.Forward, lane.Steps = lane.Steps, map[string]*Step{}
		lane.DrainingSince, lane.DrainTime = time.Time{}, 0
	}
	return nil
}

func (*Finished) apply(r *Run, _ time.Time) error {
	r.Finished = true
	return nil
}

func (e *Baselined) apply(r *Run, _ time.Time) error {
	if r.Baselines == nil {
		r.Baselines = drain.Baselines{}
	}
	maps.Copy(r.Baselines, e.Workloads)
	return nil
}

func (e *StepStarted) apply(r *Run, at time.Time) error {
	r.Lane(e.Lane).Steps[e.Step] = &Step{Started: at}
	return nil
}

func (e *StepDone) apply(r *Run, at time.Time) error {
	lane := r.Lane(e.Lane)
	step := lane.Steps[e.Step]
	if step == nil {
		return errors.New("the step never started")
	}
	step.Ended, step.Skipped = at, e.Skipped
	return lane.dropOpenCall()
}

func (l *Lane) dropOpenCall() error {
	switch call := l.Pending(); {
	case call == nil:
	case call.State == Running:
		return errors.New("a call is still running")
	default:
		call.State = Dropped
	}
	return nil
}

func (e *Intended) apply(r *Run, at time.Time) error {
	lane := r.Lane(e.Lane)
	if err := lane.dropOpenCall(); err != nil {
		return err
	}
	lane.Calls = append(lane.Calls, &Call{Intended: *e, Time: at, Back: r.RollingBack})
	return nil
}

func (e *Sent) apply(r *Run, _ time.Time) error {
	call := r.Lane(e.Lane).Pending()
	if call == nil {
		return errors.New("no intent is open")
	}
	call.State, call.Operation = Running, e.Operation
	return nil
}

func (e *Settled) apply(r *Run, _ time.Time) error {
	call := r.Lane(e.Lane).Pending()
	if call == nil {
		return errors.New("no call is running")
	}
	call.Error, call.Made, call.MadeNone = e.Error, e.Identity, e.NoPool
	switch {
	case call.State == Open:
		call.State = Dropped
	case e.Error != "":
		call.State = Failed
	default:
		call.State = Succeeded
	}
	return nil
}

func (e *Draining) apply(r *Run, at time.Time) error {
	r.Lane(e.Lane).DrainingSince = at
	return nil
}

func (e *Drained) apply(r *Run, at time.Time) error {
	lane := r.Lane(e.Lane)
	if !lane.DrainingSince.IsZero() {
		lane.DrainTime += at.Sub(lane.DrainingSince)
		lane.DrainingSince = time.Time{}
	}
	return nil
}

func (e *Moving) apply(r *Run, _ time.Time) error {
	for _, fingerprint := range e.Workloads {
		r.Lane(e.Lane).Moved[fingerprint] = true
	}
	return nil
}

func (e *Editing) apply(r *Run, _ time.Time) error {
	r.Lane(e.Lane).Edits[e.UID] = &Edit{Editing: *e}
	return nil
}

func (e *Edited) apply(r *Run, _ time.Time) error {
	edit := r.Lane(e.Lane).Edits[e.UID]
	if edit == nil {
		return errors.New("the workload's earlier settings are not recorded")
	}
	edit.WidenedIn = len(r.Invocations)
	if e.Narrowed {
		edit.WidenedIn, edit.Before.Paused = 0, e.Paused
	}
	return nil
}

func (e *Unedited) apply(r *Run, _ time.Time) error {
	delete(r.Lane(e.Lane).Edits, e.UID)
	return nil
}

func (e *LeftBehind) apply(r *Run, _ time.Time) error {
	if !slices.Contains(r.LeftBehind, e.What) {
		r.LeftBehind = append(r.LeftBehind, e.What)
	}
	return nil
}
