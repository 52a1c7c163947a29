package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
)

// outbox holds a pass's actions until all that the pass journaled is in the cluster.
type outbox struct {
	queued []posted
	// ungated are reads, and the removal of our own taints. Neither needs a commit, nor waits for a pause to end.
	ungated []cluster.Action
	// inFlight gives the lane of each action whose result has not come.
	inFlight map[cluster.Action]*lane
	// attempts are the recent Kubernetes actions other than the drain's, which keeps its own.
	attempts map[string]*attempt

	uncommitted bool
	commitError error
	commitSince time.Time
	commitAfter time.Time
}

type posted struct {
	lane   *lane
	action cluster.Action
}

// attempt keeps a step, which asks for an action until it sees the effect, from having it sent over and over.
type attempt struct {
	// repeatAt is zero while the action is in flight.
	repeatAt time.Time
	result   cluster.Result
}

const (
	// watchLag is how long the effect of an accepted action may take to show.
	watchLag    = 3 * time.Second
	retryPause  = time.Second
	commitPause = 2 * time.Second
)

func attemptKey(action cluster.Action) string {
	switch action := action.(type) {
	case *cluster.EditOwner:
		return fmt.Sprint(action, action.Generation)
	case *cluster.Cordon:
		return fmt.Sprint(action, action.UID)
	}
	return action.String()
}

func (e *Engine) queue(l *lane, action cluster.Action) {
	e.queued = append(e.queued, posted{l, action})
}

func (e *Engine) postOnce(l *lane, action cluster.Action) {
	key := attemptKey(action)
	last := e.attempts[key]
	if last == nil {
		last = &attempt{repeatAt: e.state.Now}
		e.attempts[key] = last
	}
	switch fault := last.result.Fault; fault {
	case "", cluster.Gone, cluster.Conflict:
	default:
		lasting := fault == cluster.Forbidden || fault == cluster.Invalid
		l.waits = append(l.waits, drain.Wait{
			Object: l.object(), Reason: fmt.Sprintf("could not %s: %s", action, last.result.Message), Trouble: true, Hopeless: lasting, Halt: lasting,
		})
	}
	if last.repeatAt.IsZero() || e.state.Now.Before(last.repeatAt) {
		e.wakeAt(last.repeatAt)
		return
	}
	last.repeatAt = time.Time{}
	e.queue(l, action)
}

// flush commits the journal and then starts what is queued. If the commit fails, nothing is started.
func (e *Engine) flush(ctx context.Context) {
	if e.ending == nil && e.uncommitted {
		e.commit(ctx)
	}
	queued, ungated := e.queued, e.ungated
	e.queued, e.ungated = nil, nil
	for _, action := range ungated {
		e.config.World.Start(ctx, action)
	}
	for _, p := range queued {
		e.inFlight[p.action] = p.lane
		if e.ending == nil && !e.uncommitted {
			e.config.World.Start(e.currentPermit(), p.action)
		} else {
			e.settle(cluster.Result{Action: p.action, Fault: cluster.NotSent, Message: "the journal is not safely stored"})
		}
	}
}

func (e *Engine) commit(ctx context.Context) {
	if e.state.Now.Before(e.commitAfter) {
		e.wakeAt(e.commitAfter)
		return
	}
	err := e.config.World.Commit(ctx, e.config.Journal.Bytes())
	switch {
	case errors.Is(err, cluster.ErrNotOurs):
		e.fail(err)
	case err != nil:
		if e.commitError == nil {
			e.commitSince = e.state.Now
			e.emit(Event{Type: EventWarning, Message: "Nothing new starts until the journal can be copied to the cluster: " + err.Error()})
		}
		e.commitError, e.commitAfter = err, e.state.Now.Add(commitPause)
		e.wakeAt(e.commitAfter)
	default:
		if e.commitError != nil {
			// This pass held its actions back.
			e.wakeAt(e.state.Now)
		}
		e.uncommitted, e.commitError = false, nil
	}
}

// settle takes in one result.
func (e *Engine) settle(result cluster.Result) {
	switch result.Action.(type) {
	case *cluster.Probe:
		e.settleProbe(result)
		return
	case *cluster.SetTaints:
		e.settleTaints(result)
		return
	case *cluster.ReadEvents:
		if id, asked := e.inspecting[result.Action]; asked {
			delete(e.inspecting, result.Action)
			e.inspection = &Inspection{Workload: id, Events: result.Events, Error: result.Message}
		}
		return
	}
	l, ours := e.inFlight[result.Action]
	if !ours {
		return
	}
	delete(e.inFlight, result.Action)
	switch action := result.Action.(type) {
	case cluster.CloudAction:
		e.settleCall(l, result)
	case *cluster.Evict:
		if w := e.drain.Settle(result); w != nil && result.Fault == "" {
			e.countMove(w)
			e.emitFor(l, EventEvicted, w.ID(), "Evicted pod "+action.Pod.String())
		}
	case *cluster.Detach:
		if w := e.drain.Settle(result); w != nil && result.Fault == "" {
			e.emitFor(l, EventAction, w.ID(), sentence(action.String()))
		}
	default:
		pause := retryPause
		if result.Fault == "" {
			pause = watchLag
			e.emitFor(l, EventAction, "", sentence(action.String()))
		}
		e.attempts[attemptKey(action)] = &attempt{repeatAt: e.state.Now.Add(pause), result: result}
	}
}
