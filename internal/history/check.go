package history

import (
	"errors"
	"fmt"
	"slices"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// check says why an entry cannot follow those that the run has. It changes nothing.
func (r *Run) check(entry Entry, laneName string) error {
	if _, first := entry.(*Planned); first != (r.Plan == nil) {
		return errors.New("a journal has one plan, as its first record")
	}
	switch e := entry.(type) {
	case *Planned:
		if e.Plan == nil || slices.ContainsFunc(e.Plan.Pools, func(p *plan.Pool) bool { return p == nil || plan.Strategies[p.Strategy] == nil }) {
			return errors.New("it holds no plan that this release can carry out")
		}
		return nil
	case *Narrowed:
		return r.CheckNarrowing(e.Pools)
	case *Invoked, *Accepted, *TurnedBack, *Finished, *Baselined, *LeftBehind, *Found:
		return nil
	}
	if lane := r.Lane(laneName); lane != nil {
		return lane.check(entry)
	}
	return fmt.Errorf("the plan has no pool %q", laneName)
}

// CheckNarrowing says why a rollback cannot be of these pools alone.
func (r *Run) CheckNarrowing(pools []string) error {
	names := display.Each(r.Plan.Pools, func(pool *plan.Pool) string { return pool.Name })
	for _, name := range pools {
		if !slices.Contains(names, name) {
			return display.BadInput("run %s has no pool %q. %s", r.ID, name, display.Suggest(name, names))
		}
	}
	for _, lane := range r.AllLanes {
		switch {
		case slices.Contains(pools, lane.Name):
		case lane.Pool == nil:
			return display.BadInput("run %s changes node groups, which its pools share, so it can only be rolled back as a whole: leave out --pool", r.ID)
		case r.RollingBack:
			return display.BadInput("run %s is already rolling back pool %s too: leave out --pool", r.ID, lane.Name)
		case !lane.Finished() && len(lane.Steps) > 0:
			return display.BadInput("pool %s is part-way, and cannot be left so. Add --pool %[1]s, or resume the run until it is done", lane.Name)
		}
	}
	return nil
}

func (l *Lane) check(entry Entry) error {
	call := l.Pending()
	switch e := entry.(type) {
	case *StepDone:
		if l.Steps[e.Step] == nil || l.Current().ID != e.Step {
			return errors.New("the lane is not in that step")
		}
	case *Sent, *Settled:
		if call == nil {
			return errors.New("no call is open or running")
		}
		return nil
	case *Edited:
		if l.Edits[e.UID] == nil {
			return errors.New("the workload's earlier settings are not recorded")
		}
		return nil
	case *FellBack:
		if l.Pool == nil || len(l.Pool.Fallbacks) == 0 || l.Pool.Fallbacks[0].MachineType != e.To {
			return errors.New("that machine type is not the pool's next fallback")
		}
	case *Intended:
	default:
		return nil
	}
	if call != nil && call.State == Running {
		return errors.New("a call is still running")
	}
	return nil
}
