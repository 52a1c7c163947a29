package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

func (e *Planned) apply(r *Run, at time.Time) {
	r.Planned, r.Started = *e, at
	e.Plan.Upgrade()
	if len(e.Plan.Groups) > 0 {
		r.AllLanes = append(r.AllLanes, newLane(e.ID, HostsLane, nil))
	}
	for _, pool := range e.Plan.Pools {
		r.AllLanes = append(r.AllLanes, newLane(e.ID, pool.Name, pool))
	}
	e.Consent.apply(r, at)
	for _, f := range e.Findings {
		// A journal from before consents had items. These two describe the frozen plan itself, so they cannot have widened.
		if f.Accepted && f.Covers == nil && (f.Kind() == finding.InPlaceRoll || f.Kind() == finding.NoExecute) {
			r.Accepted.Add(finding.Consent{ID: f.ID, Covers: []string{finding.Everything}})
		}
	}
}

func (e *Invoked) apply(r *Run, at time.Time) {
	turn := Invocation{*e, at}
	if turn.PreviousEnd.Before(r.Updated) {
		turn.PreviousEnd = r.Updated
	}
	r.Invocations = append(r.Invocations, turn)
	// A drain's clock stands still while no process works on the run.
	for _, lane := range r.AllLanes {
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
}

func (e *Accepted) apply(r *Run, at time.Time) {
	for _, id := range e.Findings {
		if !r.Accepted.Cover(id, e.Covers[id]...) {
			r.Accepted.Add(finding.Consent{ID: id, Covers: e.Covers[id]})
			r.Consents = append(r.Consents, Consent{id, e.Operator, cmp.Or(e.Reasons[id], e.Reason), at})
		}
	}
}

func (*TurnedBack) apply(r *Run, _ time.Time) {
	if r.Finished {
		// Days may have passed, so this is a new migration. Before then, what has broken since the start is our doing.
		r.Baselines = nil
		for _, lane := range r.AllLanes {
			clear(lane.Moved)
		}
	}
	r.RollingBack, r.Finished, r.LeftBehind, r.Differs = true, false, nil, false
	for _, lane := range r.AllLanes {
		lane.Forward, lane.Steps = lane.Steps, map[string]*Step{}
		lane.Stages, lane.Position = lane.StagesFor(plan.Back), 0
		r.EarlierDrainTime += lane.DrainTime
		lane.DrainingSince, lane.DrainTime = time.Time{}, 0
	}
}

func (e *Narrowed) apply(r *Run, _ time.Time) {
	narrowed := *r.Plan
	narrowed.Pools = nil
	r.AllLanes = slices.DeleteFunc(r.AllLanes, func(lane *Lane) bool {
		named := slices.Contains(e.Pools, lane.Name)
		if named {
			narrowed.Pools = append(narrowed.Pools, lane.Pool)
		} else if r.EarlierDrainTime += lane.DrainTime; lane.Finished() {
			r.Kept = append(r.Kept, lane.Pool)
		}
		return !named
	})
	r.Plan = &narrowed
}

func (*Finished) apply(r *Run, _ time.Time) {
	r.Finished = true
}

func (e *Baselined) apply(r *Run, at time.Time) {
	if r.Baselines == nil {
		r.Baselines, r.BaselinesTaken = workload.Baselines{}, at
	}
	maps.Copy(r.Baselines, e.Workloads)
}

func (e *StepStarted) apply(r *Run, at time.Time) {
	r.Lane(e.Lane).Steps[e.Step] = &Step{Started: at}
}

func (e *StepDone) apply(r *Run, at time.Time) {
	lane := r.Lane(e.Lane)
	step := lane.Steps[e.Step]
	step.Ended, step.Skipped = at, e.Skipped
	lane.Position++
	lane.dropOpenCall()
}

func (l *Lane) dropOpenCall() {
	if call := l.Pending(); call != nil {
		call.State = Dropped
	}
}

func (e *Intended) apply(r *Run, at time.Time) {
	lane := r.Lane(e.Lane)
	lane.dropOpenCall()
	lane.Calls = append(lane.Calls, &Call{Intended: *e, Time: at, Direction: r.Direction()})
}

func (e *Sent) apply(r *Run, _ time.Time) {
	call := r.Lane(e.Lane).Pending()
	call.State, call.Operation, call.Made = Running, e.Operation, e.Identity
}

func (e *Settled) apply(r *Run, _ time.Time) {
	call := r.Lane(e.Lane).Pending()
	call.Error, call.Made, call.MadeNone, call.SettledIn = e.Error, e.Identity, e.NoPool, len(r.Invocations)
	switch {
	case call.State == Open:
		call.State = Dropped
	case e.Error != "":
		call.State = Failed
	default:
		call.State = Succeeded
	}
}

func (e *Draining) apply(r *Run, at time.Time) {
	r.Lane(e.Lane).DrainingSince = at
}

func (e *Drained) apply(r *Run, at time.Time) {
	lane := r.Lane(e.Lane)
	if !lane.DrainingSince.IsZero() {
		lane.DrainTime += at.Sub(lane.DrainingSince)
		lane.DrainingSince = time.Time{}
	}
}

func (e *Moving) apply(r *Run, _ time.Time) {
	for _, fingerprint := range e.Workloads {
		r.Lane(e.Lane).Moved[fingerprint] = true
	}
}

func (e *Editing) apply(r *Run, _ time.Time) {
	r.Lane(e.Lane).Edits[e.UID] = &Edit{Editing: *e}
}

func (e *Edited) apply(r *Run, _ time.Time) {
	edit := r.Lane(e.Lane).Edits[e.UID]
	edit.WidenedIn = len(r.Invocations)
	if e.Narrowed {
		edit.WidenedIn, edit.Before.Paused = 0, e.Paused
	}
}

func (e *Unedited) apply(r *Run, _ time.Time) {
	delete(r.Lane(e.Lane).Edits, e.UID)
}

func (e *Regrouped) apply(r *Run, _ time.Time) {
	lane := r.Lane(e.Lane)
	if made := lane.CreationOf(e.Pool); made != nil {
		made.Made = e.Identity
	} else {
		lane.original = e.Identity
	}
}

func (e *Upgraded) apply(r *Run, _ time.Time) {
	lane := r.Lane(e.Lane)
	lane.upgrades = append(lane.upgrades, *e)
}

func (e *FellBack) apply(r *Run, _ time.Time) {
	r.Lane(e.Lane).Pool.FallBack()
}

func (e *Found) apply(r *Run, _ time.Time) {
	r.Findings = append(r.Findings, e.Finding)
}

func (e *LeftBehind) apply(r *Run, _ time.Time) {
	r.Differs = r.Differs || e.Differs
	if !slices.Contains(r.LeftBehind, e.What) {
		r.LeftBehind = append(r.LeftBehind, e.What)
	}
}
