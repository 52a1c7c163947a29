package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
)

// outbox holds a pass's actions until all that the pass journaled is in the cluster.
type outbox struct {
	queued []posted
	// ungated are reads, and the removal of our own taints and pods. Neither needs a commit, nor waits for a pause to end.
	ungated []cluster.Action
	// inFlight gives the lane of each action whose result has not come.
	inFlight map[cluster.Action]*lane
	// attempts are the recent Kubernetes actions other than the drain's, which keeps its own.
	attempts map[attemptKey]*attempt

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

// attemptKey identifies a Kubernetes action by its kind and its object.
type attemptKey struct {
	kind       reflect.Type
	uid        types.UID
	generation int64
}

func keyOf(action cluster.Action) attemptKey {
	key := attemptKey{kind: reflect.TypeOf(action)}
	switch action := action.(type) {
	case *cluster.EditOwner:
		key.uid, key.generation = action.UID, action.Generation
	case *cluster.Cordon:
		key.uid = action.UID
	case *cluster.Uncordon:
		key.uid = action.UID
	case *cluster.Reattach:
		key.uid = action.UID
	}
	return key
}

func (o *outbox) queue(l *lane, action cluster.Action) {
	o.queued = append(o.queued, posted{l, action})
}

// post puts a step's actions in the outbox.
func (e *Engine) post(l *lane, actions []cluster.Action) {
	for _, action := range actions {
		switch action := action.(type) {
		case cluster.CloudAction:
			e.postCall(l, action)
		case *cluster.Evict, *cluster.Detach, *cluster.CreatePullPod, *cluster.DryRunPod, *cluster.ReadFields, *cluster.Probe:
			e.outbox.queue(l, action)
		default:
			e.postOnce(l, action)
		}
	}
}

func (e *Engine) postOnce(l *lane, action cluster.Action) {
	key := keyOf(action)
	last := e.outbox.attempts[key]
	if last == nil {
		last = &attempt{repeatAt: e.state.Now}
		e.outbox.attempts[key] = last
	}
	switch last.result.Fault {
	case "", cluster.Gone, cluster.Conflict:
	case cluster.Forbidden, cluster.Invalid:
		l.waitFor(waiting.ForEdit, waiting.Fatal, fmt.Sprintf("could not %s: %s", action, last.result.Message))
	default:
		l.waitFor(waiting.ForEdit, waiting.Failing, fmt.Sprintf("could not %s: %s", action, last.result.Message))
	}
	if last.repeatAt.IsZero() || e.state.Now.Before(last.repeatAt) {
		e.wakeAt(last.repeatAt)
		return
	}
	last.repeatAt = time.Time{}
	e.outbox.queue(l, action)
}

// flush commits the journal and then starts what is queued. If the commit fails, nothing is started.
func (e *Engine) flush(ctx context.Context) {
	if e.ending == nil && e.outbox.uncommitted {
		e.commit(ctx)
	}
	queued, ungated := e.outbox.queued, e.outbox.ungated
	e.outbox.queued, e.outbox.ungated = nil, nil
	for _, action := range ungated {
		e.config.World.Start(ctx, action)
	}
	for _, p := range queued {
		e.outbox.inFlight[p.action] = p.lane
		if e.ending == nil && !e.outbox.uncommitted {
			e.config.World.Start(e.mailbox.currentPermit(), p.action)
		} else {
			e.settle(cluster.Result{Action: p.action, Fault: cluster.NotSent, Message: "the journal is not safely stored"})
		}
	}
}

func (e *Engine) commit(ctx context.Context) {
	if e.state.Now.Before(e.outbox.commitAfter) {
		e.wakeAt(e.outbox.commitAfter)
		return
	}
	err := e.config.World.Commit(ctx, e.config.Journal.Bytes())
	switch {
	case errors.Is(err, cluster.ErrNotOurs):
		e.fail(err)
	case err != nil:
		if e.outbox.commitError == nil {
			e.outbox.commitSince = e.state.Now
			e.monitor.Emit(progress.Event{Type: progress.EventWarning, Message: "Nothing new starts until the journal can be copied to the cluster: " + err.Error()})
		}
		e.outbox.commitError, e.outbox.commitAfter = err, e.state.Now.Add(commitPause)
		e.wakeAt(e.outbox.commitAfter)
	default:
		if e.outbox.commitError != nil {
			// This pass held its actions back.
			e.wakeAt(e.state.Now)
		}
		e.outbox.uncommitted, e.outbox.commitError = false, nil
	}
}

// settle takes in one result.
func (e *Engine) settle(result cluster.Result) {
	if l := e.outbox.inFlight[result.Action]; l != nil {
		if answered, warning := e.drainer.Answer(result); answered {
			if delete(e.outbox.inFlight, result.Action); warning != "" {
				e.monitor.EmitFor(l.Lane, progress.EventWarning, "", warning)
			}
			return
		}
	}
	switch action := result.Action.(type) {
	case *cluster.RemovePullPod:
		e.settleRemoval(action, result)
		return
	case *cluster.Probe:
		e.settleProbe(result)
		return
	case *cluster.SetTaints:
		e.settleTaints(result)
		return
	case *cluster.ReadEvents:
		if id, asked := e.inspecting[result.Action]; asked {
			delete(e.inspecting, result.Action)
			e.inspection = &progress.Inspection{Workload: id, Events: result.Events, Error: result.Message}
		}
		return
	}
	l, ours := e.outbox.inFlight[result.Action]
	if !ours {
		return
	}
	delete(e.outbox.inFlight, result.Action)
	switch action := result.Action.(type) {
	case cluster.CloudAction:
		e.settleCall(l, result)
	case *cluster.Evict:
		if w := e.drainer.Settle(result); w != nil && result.Fault == "" {
			e.monitor.CountMove(w)
			e.monitor.EmitFor(l.Lane, progress.EventEvicted, w.ID(), "Evicted pod "+action.Pod.String())
		}
	case *cluster.Detach:
		if w := e.drainer.Settle(result); w != nil && result.Fault == "" {
			e.monitor.EmitFor(l.Lane, progress.EventAction, w.ID(), display.Capitalize(action.String()))
		}
	default:
		pause := retryPause
		if result.Fault == "" {
			pause = watchLag
			e.monitor.EmitFor(l.Lane, progress.EventAction, "", display.Capitalize(action.String()))
		}
		e.outbox.attempts[keyOf(action)] = &attempt{repeatAt: e.state.Now.Add(pause), result: result}
	}
}
