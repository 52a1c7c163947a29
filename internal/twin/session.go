package twin

import (
	"bytes"
	"context"
	"errors"
	"time"

	"poolmigrate/internal/cluster"
)

// Session is one process's hold on a twin, and the world that its engine runs in. If it is dropped, as in a crash, its
// results are lost, but what it started still lands.
type Session struct {
	twin    *Twin
	results []cluster.Result
}

// Connect returns a new session, which takes the run over from any earlier one.
func (t *Twin) Connect() *Session {
	t.survey()
	t.holder = &Session{twin: t}
	return t.holder
}

// Observe returns the twin's State.
func (s *Session) Observe() *cluster.State { return s.twin.state }

// The check that comes before nodes are removed lists every pod, so it takes longer than a request does.
const guardTime = 10 * tick

// Start sends an action. It takes effect a moment later, inside a Wait.
func (s *Session) Start(ctx context.Context, action cluster.Action) {
	switch action.(type) {
	case *cluster.DeletePool, *cluster.ResizePool, *cluster.ChangeInstances:
		s.twin.After(guardTime, func() { s.send(ctx, action) })
	default:
		s.send(ctx, action)
	}
}

func (s *Session) send(ctx context.Context, action cluster.Action) {
	t := s.twin
	held := context.Cause(ctx)
	if t.holder != s {
		held = cluster.ErrNotOurs
	}
	if held != nil {
		s.results = append(s.results, cluster.Result{Action: action, Fault: cluster.NotSent, Message: held.Error()})
		return
	}
	t.witnessSending(action)
	t.After(tick, func() {
		result := t.answer(action)
		result.Action = action
		s.results = append(s.results, result)
	})
}

// Wait runs the twin until something changes, an action has its result, the time is until or ctx ends.
func (s *Session) Wait(ctx context.Context, until time.Time) ([]cluster.Result, error) {
	t := s.twin
	for t.holder == s && ctx.Err() == nil && len(s.results) == 0 {
		next := t.nextInstant(until)
		if t.changed {
			next = t.state.Now
		}
		reached := next
		if t.pacer.speed > 0 && next.After(t.state.Now) {
			reached = t.state.Now.Add(t.pacer.sleep(ctx, next.Sub(t.state.Now)))
		}
		t.runTo(reached)
		if t.changed || reached.Before(next) || !t.state.Now.Before(until) {
			break
		}
	}
	if gathering := t.gatheringTime(); t.options.MergeChanges && gathering > 0 {
		t.Advance(gathering)
	}
	results := s.results
	s.results = make([]cluster.Result, 0, len(results))
	if t.holder != s {
		return results, cluster.ErrNotOurs
	}
	t.changed = false
	return results, nil
}

// Commit stores the journal in the cluster.
func (s *Session) Commit(_ context.Context, journal []byte) error {
	switch t := s.twin; {
	case t.holder != s:
		return cluster.ErrNotOurs
	case t.state.KubernetesOutage != "":
		return errors.New(t.state.KubernetesOutage)
	default:
		t.copy = bytes.Clone(journal)
		return nil
	}
}
