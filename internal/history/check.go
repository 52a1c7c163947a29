package history

import "errors"

// check says why an entry cannot follow those that the run has. It changes nothing.
func (r *Run) check(entry Entry) error {
	if _, first := entry.(*Planned); first != (r.Plan == nil) {
		return errors.New("a journal has one plan, as its first record")
	}
	switch e := entry.(type) {
	case *Planned:
		if e.Plan == nil {
			return errors.New("it holds no plan")
		}
	case *StepDone:
		if r.Lane(e.Lane).Steps[e.Step] == nil {
			return errors.New("the step never started")
		}
		return r.Lane(e.Lane).checkNoCallRuns()
	case *Intended:
		return r.Lane(e.Lane).checkNoCallRuns()
	case *Sent:
		return r.Lane(e.Lane).checkCallPending()
	case *Settled:
		return r.Lane(e.Lane).checkCallPending()
	case *Edited:
		if r.Lane(e.Lane).Edits[e.UID] == nil {
			return errors.New("the workload's earlier settings are not recorded")
		}
	}
	return nil
}

func (l *Lane) checkNoCallRuns() error {
	if call := l.Pending(); call != nil && call.State == Running {
		return errors.New("a call is still running")
	}
	return nil
}

func (l *Lane) checkCallPending() error {
	if l.Pending() == nil {
		return errors.New("no call is open or running")
	}
	return nil
}
