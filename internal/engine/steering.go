package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
)

// steering keeps the SteeringTaint on exactly the pools that the drains want it on. It belongs to no lane, since a taint
// has to be lifted whatever its lane is doing by then.
type steering struct {
	// pools and nodeEdits are what the nodes were last found to agree with.
	pools     []string
	nodeEdits int
	// patches are the latest, by node.
	patches map[string]*taintPatch
	// told are the pools whose tainting has been announced.
	told map[string]bool
}

type taintPatch struct {
	action *cluster.SetTaints
	pool   string
	adds   bool
	// repeatAt is zero while it is in flight.
	repeatAt time.Time
	failures int
}

// A node's version changes with every report of its kubelet, so a few conflicts are to be expected.
const mostTaintFailures = 10

// steer queues the patches that the nodes need, and reports whether none is left to make. With lift set, no pool is to
// have the taint.
func (e *Engine) steer(lift bool) bool {
	var pools []string
	if !lift {
		var until time.Time
		pools, until = e.drain.Steered()
		e.wakeAt(until)
	}
	s := &e.steering
	if s.nodeEdits == e.state.NodeEdits() && slices.Equal(s.pools, pools) {
		return true
	}
	agreed := true
	for _, node := range e.state.Nodes() {
		wanted := slices.Contains(pools, node.Pool())
		if last := s.patches[node.Name]; wanted != node.Steered() || last != nil && last.adds != wanted {
			agreed = e.patchTaints(node, wanted) && agreed
		}
	}
	if s.nodeEdits = -1; agreed {
		s.pools, s.nodeEdits = pools, e.state.NodeEdits()
	}
	return agreed
}

// patchTaints reports whether nothing more is to be done about the node.
func (e *Engine) patchTaints(node *cluster.Node, wanted bool) bool {
	s := &e.steering
	last := s.patches[node.Name]
	if last == nil {
		last = &taintPatch{action: &cluster.SetTaints{}, adds: wanted, repeatAt: e.state.Now}
	}
	// Until the node has a new version, the watch has not shown what came of the last patch.
	unseen := last.action.ResourceVersion == node.ResourceVersion && e.state.Now.Before(last.repeatAt)
	switch {
	case last.repeatAt.IsZero() || unseen:
		e.wakeAt(last.repeatAt)
		return false
	case wanted == node.Steered():
		delete(s.patches, node.Name)
		return true
	case last.adds == wanted && last.failures >= mostTaintFailures:
		return true
	case e.state.KubernetesOutage != "" || wanted && e.paused:
		return false
	}
	patch := &taintPatch{action: node.Steering(""), pool: node.Pool(), adds: wanted}
	if wanted {
		patch.action = node.Steering(e.run.ID)
	}
	if last.adds == wanted {
		patch.failures = last.failures
	}
	s.patches[node.Name] = patch
	if wanted {
		e.queue(nil, patch.action)
	} else {
		e.ungated = append(e.ungated, patch.action)
	}
	return false
}

func (e *Engine) settleTaints(result cluster.Result) {
	action := result.Action.(*cluster.SetTaints)
	delete(e.inFlight, action)
	s := &e.steering
	patch := s.patches[action.Node]
	if patch == nil || patch.action != action {
		return
	}
	patch.repeatAt = e.state.Now.Add(retryPause)
	switch result.Fault {
	case "":
		patch.repeatAt, patch.failures = e.state.Now.Add(watchLag), 0
		if patch.adds && !s.told[patch.pool] {
			s.told[patch.pool] = true
			e.emit(Event{Type: EventAction, Object: "pool " + patch.pool, Message: fmt.Sprintf(
				"Taint the nodes of pool %s with %s:PreferNoSchedule while pods are moving", patch.pool, cluster.SteeringTaint)})
		}
	case cluster.NotSent, cluster.Unauthenticated, cluster.Gone:
	case cluster.Conflict, cluster.Unknown, cluster.Throttled:
		patch.failures++
	default:
		patch.failures = mostTaintFailures
	}
	if patch.failures >= mostTaintFailures {
		e.giveUpTaints(patch, result.Message)
	}
}

func (e *Engine) giveUpTaints(patch *taintPatch, cause string) {
	if e.drain.CannotSteer(patch.pool) {
		warning := fmt.Sprintf("The nodes of pool %s cannot be tainted, so moved pods may land there: %s", patch.pool, cause)
		if !patch.adds {
			warning = fmt.Sprintf("The taint on the nodes of pool %s cannot be removed: %s", patch.pool, cause)
		}
		e.emit(Event{Type: EventWarning, Object: "pool " + patch.pool, Message: warning})
	}
	remove := cluster.ShellCommand("kubectl", "taint", "nodes", "-l", cluster.PoolLabel+"="+patch.pool, cluster.SteeringTaint+"-")
	note := fmt.Sprintf("Nodes of pool %s still have a taint of the run's. Remove it with: %s", patch.pool, remove)
	if !patch.adds && !slices.Contains(e.run.LeftBehind, note) {
		e.record(&history.LeftBehind{What: note})
	}
}

// liftTaints takes the taints off at a stop. It first gives the scheduler a moment to place what has been evicted.
func (e *Engine) liftTaints(ctx context.Context) {
	awaitWhile := func(busy func() bool) {
		for until := e.state.Now.Add(stopPatience); busy() && e.state.Now.Before(until) && !e.ending.noWrites; {
			e.take()
			e.await(ctx, e.state.Now.Add(min(retryPause, until.Sub(e.state.Now))))
		}
	}
	awaitWhile(func() bool {
		changes := e.state.TakeChanges()
		e.drain.Observe(changes)
		e.track(changes)
		return e.drain.Landing() && slices.ContainsFunc(e.state.Nodes(), (*cluster.Node).Steered)
	})
	awaitWhile(func() bool {
		lifted := e.ending.noWrites || e.steer(true)
		e.flush(ctx)
		return !lifted
	})
}
