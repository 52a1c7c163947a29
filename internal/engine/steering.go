package engine

import (
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/history"
	"poolmigrate/internal/progress"
)

// steering keeps the SteeringTaint on exactly the pools that the drains want it on. It belongs to no lane, since a taint
// has to be lifted whatever its lane is doing by then.
type steering struct {
	// pools and nodeEdits are what the nodes were last found to agree with.
	pools     []string
	nodeEdits int
	// patches are the latest, by node.
	patches map[string]*taintPatch
	// announced are the pools whose tainting has been announced.
	announced map[string]bool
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
		pools, until = e.drainer.Steered()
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
		e.outbox.queue(nil, patch.action)
	} else {
		e.outbox.ungated = append(e.outbox.ungated, patch.action)
	}
	return false
}

func (e *Engine) settleTaints(result cluster.Result) {
	action := result.Action.(*cluster.SetTaints)
	delete(e.outbox.inFlight, action)
	s := &e.steering
	patch := s.patches[action.Node]
	if patch == nil || patch.action != action {
		return
	}
	patch.repeatAt = e.state.Now.Add(retryPause)
	switch result.Fault {
	case "":
		patch.repeatAt, patch.failures = e.state.Now.Add(watchLag), 0
		if patch.adds && !s.announced[patch.pool] {
			s.announced[patch.pool] = true
			e.monitor.Emit(progress.Event{Type: progress.EventAction, Object: "pool " + patch.pool, Message: fmt.Sprintf(
				"Taint the nodes of pool %s with %s:PreferNoSchedule while pods are moving", patch.pool, cluster.SteeringTaint)})
		}
	case cluster.NotSent, cluster.Unauthenticated, cluster.Gone:
	case cluster.Conflict:
		// Another try can only succeed with the node's new version, which the watch has yet to bring.
		patch.repeatAt = e.state.Now.Add(watchLag)
		patch.failures++
	case cluster.Unknown, cluster.Throttled:
		patch.failures++
	default:
		patch.failures = mostTaintFailures
	}
	if patch.failures >= mostTaintFailures {
		e.giveUpTaints(patch, result.Message)
	}
}

func (e *Engine) giveUpTaints(patch *taintPatch, cause string) {
	if e.drainer.CannotSteer(patch.pool) {
		warning := fmt.Sprintf("The nodes of pool %s cannot be tainted, so moved pods may land there: %s", patch.pool, cause)
		if !patch.adds {
			warning = fmt.Sprintf("The taint on the nodes of pool %s cannot be removed: %s", patch.pool, cause)
		}
		e.monitor.Emit(progress.Event{Type: progress.EventWarning, Object: "pool " + patch.pool, Message: warning})
	}
	remove := display.ShellCommand("kubectl", "taint", "nodes", "-l", cluster.PoolLabel+"="+patch.pool, cluster.SteeringTaint+"-")
	note := fmt.Sprintf("Nodes of pool %s still have the run's taint. Remove it with: %s", patch.pool, remove)
	if !patch.adds {
		e.record(&history.LeftBehind{What: note})
	}
}
