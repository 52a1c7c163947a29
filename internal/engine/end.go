package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
)

// ending is why an invocation ends.
type ending struct {
	// interrupted is set for a signal and for the operator's Stop.
	finished, interrupted bool
	message               string
	stalls                []waiting.Wait
	// noWrites is set when the journal can no longer be trusted to be ours or to be written, and so nothing may be done.
	noWrites, takenOver bool
}

// stop ends the invocation. The first reason stands.
func (e *Engine) stop(why ending) {
	if e.ending == nil {
		e.ending = &why
	}
}

// fail ends the invocation with no further write.
func (e *Engine) fail(err error) {
	if errors.Is(err, cluster.ErrNotOurs) {
		e.ending = &ending{message: "Stopped, because " + err.Error() + ". This process has changed nothing since.", takenOver: true}
	}
	e.stop(ending{message: "Stopped before the next action, because " + err.Error() + "."})
	e.ending.noWrites = true
}

// stopIfIdle ends the invocation when no lane can do any more.
func (e *Engine) stopIfIdle(finished bool) {
	mayGoOn := func(l *lane) bool {
		return l.state == progress.LaneRunning || l.state == progress.LaneStuck && e.config.Attended
	}
	// The end is held back until the cluster knows of it, or the record there would block the next run.
	switch {
	case finished && !e.outbox.uncommitted:
		e.stop(ending{finished: true})
	case finished && e.outbox.commitError != nil && e.state.Now.Sub(e.outbox.commitSince) >= e.stallTimeout():
		e.stop(ending{message: "Every step is done, but the journal cannot be copied to the cluster: " + e.outbox.commitError.Error() + "."})
	}
	if finished || e.ending != nil || slices.ContainsFunc(e.lanes, mayGoOn) {
		return
	}
	var stalls []waiting.Wait
	var messages []string
	for _, l := range e.lanes {
		if l.state == progress.LaneStuck {
			stalls, messages = append(stalls, e.problemsOf(l)...), append(messages, e.stallMessage(l))
		}
	}
	switch {
	case messages != nil && e.config.OnStall != nil && e.config.OnStall(stalls):
		for _, l := range e.lanes {
			l.stall.elapsed, l.stall.running = 0, false
		}
		e.wakeAt(e.state.Now)
	case messages != nil:
		e.stop(ending{message: strings.Join(messages, " "), stalls: stalls})
	case e.pastDeadline():
		e.stop(ending{message: "Stopped at the deadline, " + e.config.Gates.Deadline.UTC().Format("2006-01-02 15:04:05 MST") + "."})
	default:
		e.stop(ending{message: "Stopped after step " + e.config.Gates.Until + ", as --until asked."})
	}
}

func (e *Engine) end(ctx context.Context) progress.Result {
	e.mailbox.send(Stop{})
	if !e.ending.finished && !e.ending.noWrites {
		e.cleanUp(ctx)
	}
	e.monitor.Observe(e.state.TakeChanges())
	result := progress.Result{
		Plan: e.run.Plan, Message: e.ending.message, Stalls: e.ending.stalls, TakenOver: e.ending.takenOver, Interrupted: e.ending.interrupted,
		Steered: slices.Sorted(maps.Keys(e.steering.announced)),
	}
	if !e.ending.finished {
		result.Outcome = progress.Stopped
	}
	inDoubt := map[string]bool{}
	for _, l := range e.lanes {
		l.question, inDoubt[l.Name] = nil, l.call.state != callNotAccepted
	}
	status := e.status()
	result = e.monitor.End(result, status, inDoubt)
	e.mailbox.publish(status)
	return result
}

// cleanUp journals the replies that are on their way, and leaves no pod without an owner, no pull pod and no taint on another pool.
// A resume would cope without it.
func (e *Engine) cleanUp(ctx context.Context) {
	// A health check may take long, and its answer is of no use now.
	anyInFlight := func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(e.outbox.inFlight)), func(action cluster.Action) bool {
			_, isProbe := action.(*cluster.Probe)
			return !isProbe
		})
	}
	e.awaitWhile(ctx, anyInFlight)
	for _, l := range e.lanes {
		// Left open, a refused create would make the next process adopt whatever pool it found under that name.
		refused := l.call.state == callNotAccepted && l.call.refusal != nil && !l.call.mayArriveLate
		if call := l.Pending(); call != nil && call.State == history.Open && refused {
			e.record(&history.Settled{Lane: l.Name, Error: l.call.refusal.Message})
		}
	}
	if e.state.KubernetesOutage != "" || e.ending.noWrites {
		return
	}
	if e.outbox.uncommitted {
		e.outbox.commitAfter = time.Time{}
		e.commit(ctx)
	}
	for _, l := range e.lanes {
		for _, action := range e.drainer.Reattachments(l.PoolNames()) {
			if !e.ending.noWrites {
				e.outbox.inFlight[action] = l
				e.config.World.Start(ctx, action)
			}
		}
	}
	e.awaitWhile(ctx, anyInFlight)
	// The scheduler gets a moment to place what has been evicted before the taints go.
	e.awaitWhile(ctx, func() bool {
		changes := e.state.TakeChanges()
		e.drainer.Observe(changes)
		e.monitor.Observe(changes)
		return e.drainer.Scheduling() && slices.ContainsFunc(e.state.Nodes(), (*cluster.Node).Steered)
	})
	e.awaitWhile(ctx, func() bool {
		defer e.flush(ctx)
		if e.ending.noWrites {
			return false
		}
		unseen, untainted, removed := e.drainer.UnseenPullPods(), e.steer(true), e.removePullPods(true)
		return unseen > 0 || !untainted || !removed
	})
}

// awaitWhile gives each part of the clean-up a few seconds at most.
func (e *Engine) awaitWhile(ctx context.Context, busy func() bool) {
	for until := e.state.Now.Add(5 * time.Second); busy() && e.state.Now.Before(until) && !e.ending.noWrites; {
		e.mailbox.take()
		e.await(ctx, cluster.Earlier(until, e.state.Now.Add(retryPause)))
	}
}
