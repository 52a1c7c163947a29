package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// ending is why an invocation ends.
type ending struct {
	// interrupted is set for a signal and for the operator's Stop.
	finished, interrupted bool
	message               string
	stalls                []Wait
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

// A stop waits this long for replies, and as long again for its own tidying.
const stopPatience = 5 * time.Second

func (e *Engine) end(ctx context.Context) Result {
	e.withdrawPermit()
	if !e.ending.finished {
		e.leaveTidy(ctx)
	}
	e.track(e.state.TakeChanges())
	result := Result{
		Outcome: Stopped, Message: e.ending.message, Stalls: e.ending.stalls, TakenOver: e.ending.takenOver, Interrupted: e.ending.interrupted,
		Seconds: e.state.Now.Sub(e.started).Seconds(), DrainSeconds: (e.run.DrainTimeAt(e.state.Now) - e.drainedBefore).Seconds(),
		Workloads: e.closeRecords(), PeakNodes: e.peakNodes, PeakCPUs: e.peakCPUs, InitialNodeCounts: map[string]int{},
	}
	if e.ending.finished {
		result.Outcome, result.Message = outcomeOf(e.run), finishedMessage(e.run)
	}
	if !result.TakenOver {
		result.Situation = e.situation()
	}
	result.Strays, result.Steered = e.strayed, slices.Sorted(maps.Keys(e.steering.told))
	for _, l := range e.lanes {
		for _, name := range l.poolNames() {
			if pool := e.state.Pools[name]; pool != nil && l.state == LaneDone {
				result.InitialNodeCounts[name] = int(pool.Spec.GetInitialNodeCount())
			}
		}
		l.question = nil
	}
	status := e.picture()
	if result.Outcome == Stopped && !result.TakenOver {
		result.WayBack = status.WayBack
	}
	e.emit(Event{Type: EventEnded, Message: result.Message, WayBack: result.WayBack})
	status.Events = append(status.Events, e.events[len(e.events)-1])
	result.Lanes, status.Result = status.Lanes, &result
	e.publish(status)
	return result
}

// leaveTidy journals the replies that are on their way, and leaves no pod without an owner and no taint on another
// pool. All of it is a courtesy: a resume copes without.
func (e *Engine) leaveTidy(ctx context.Context) {
	if e.ending.noWrites {
		return
	}
	e.awaitReplies(ctx)
	for _, l := range e.lanes {
		// Left open, a refused create would make the next process adopt whatever pool it found under that name.
		if call := l.story.Pending(); call != nil && call.State == history.Open && l.call.refusal != nil && l.call.unsent && !l.call.doubted {
			e.record(&history.Settled{Lane: l.name, Error: l.call.refusal.Message})
		}
	}
	if e.state.KubernetesOutage != "" || e.ending.noWrites {
		return
	}
	if e.uncommitted {
		e.commitAfter = time.Time{}
		e.commit(ctx)
	}
	for _, l := range e.lanes {
		for _, action := range e.drain.Reattachments(l.poolNames()...) {
			if !e.ending.noWrites {
				e.inFlight[action] = l
				e.config.World.Start(ctx, action)
			}
		}
	}
	e.awaitReplies(ctx)
	e.liftTaints(ctx)
}

func (e *Engine) awaitReplies(ctx context.Context) {
	for until := e.state.Now.Add(stopPatience); len(e.inFlight) > 0 && e.state.Now.Before(until) && !e.ending.noWrites; {
		e.take()
		e.await(ctx, until)
	}
}

func outcomeOf(run *history.Run) Outcome {
	switch {
	case !run.Finished:
		return ""
	case run.RollingBack:
		return RolledBack
	}
	return Done
}

func finishedMessage(run *history.Run) string {
	var names []string
	for _, pool := range run.Plan.Pools {
		names = append(names, pool.Name)
	}
	subject := "Pool"
	if names == nil {
		subject = "Node group"
		for _, group := range run.Plan.Groups {
			names = append(names, group.Name.String())
		}
	}
	if len(names) > 1 {
		subject += "s"
	}
	switch {
	case run.Differs && run.RollingBack:
		return fmt.Sprintf("%s %s rolled back, with differences that were accepted.", subject, areOrIs(names))
	case run.Differs:
		return fmt.Sprintf("%s %s changed, with differences from the plan that were accepted.", subject, areOrIs(names))
	case run.RollingBack:
		return fmt.Sprintf("%s %s back as before the run.", subject, areOrIs(names))
	case len(run.Plan.Pools) == 1 && run.Plan.Pools[0].Strategy == plan.Replace:
		return fmt.Sprintf("Pool %s is replaced by %s.", names[0], run.Plan.Pools[0].FinalName)
	}
	return fmt.Sprintf("%s %s changed as planned.", subject, areOrIs(names))
}

// situation says what is true now.
func (e *Engine) situation() []string {
	var lines []string
	if e.outage != "" {
		lines = append(lines, "This is as last seen, at "+e.outageSince.UTC().Format("15:04:05 MST")+".")
	}
	for _, l := range e.lanes {
		for _, pool := range e.poolsOf(l) {
			lines = append(lines, e.describePool(l, pool))
		}
		first := cmp.Or(l.story.Forward["cordon-original"], l.story.Steps["cordon-original"], l.story.Forward["update"], l.story.Steps["update"])
		lines = append(lines, describeStrays(e.strays(l, first))...)
		if call := l.story.Pending(); call != nil && call.State == history.Running {
			lines = append(lines, fmt.Sprintf("The cloud is still working to %s.", call.Summary))
		} else if call != nil && !l.call.unsent {
			lines = append(lines, fmt.Sprintf("The request to %s may or may not have arrived. Resuming finds out.", call.Summary))
		}
		if l.pool != nil && e.state.Pools[l.name] == nil && l.state != LaneDone {
			lines = append(lines, fmt.Sprintf("Pool %s does not exist. Its settings are in the journal, here and in the cluster.", l.name))
		}
	}
	if edited := editedWorkloads(e.run); edited != nil {
		lines = append(lines, fmt.Sprintf("The run's edit is still on %s.", cluster.Some(edited, 8)))
	}
	if !e.ending.finished {
		lines = append(lines, cluster.MarksOf(e.state).Sentences()...)
	}
	return append(lines, e.run.LeftBehind...)
}

func (e *Engine) describePool(l *lane, pool PoolStatus) string {
	cordoned, pods := 0, 0
	for _, node := range pool.Nodes {
		pods += node.Pods
		if node.Cordoned {
			cordoned++
		}
	}
	nodes := cluster.Count(len(pool.Nodes), "node")
	if cordoned > 0 {
		nodes += fmt.Sprintf(" (%d cordoned)", cordoned)
	}
	kind := pool.MachineType
	if l.state != LaneDone {
		kind = fmt.Sprintf("%s, %s", pool.Role, kind)
	}
	line := fmt.Sprintf("Pool %s (%s) is %s, with %s and %s", pool.Name, kind, pool.State, nodes, cluster.Count(pods, "pod"))
	held := l.story.Last(func(c *history.Call) bool {
		return c.Target == cluster.Target{Verb: cluster.VerbSetAutoscaling, Pool: pool.Name}
	})
	if held != nil && l.state != LaneDone && !e.state.Pools[pool.Name].Spec.GetAutoscaling().GetEnabled() {
		line += "; its autoscaler is off"
	}
	return line + "."
}

func editedWorkloads(run *history.Run) []string {
	edited := map[string]bool{}
	for _, pool := range run.Plan.Pools {
		for _, edit := range run.Lane(pool.Name).Edits {
			edited[cluster.ObjectID(edit.Namespace, edit.Kind, edit.Name)] = true
		}
	}
	return slices.Sorted(maps.Keys(edited))
}
