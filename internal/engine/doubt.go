package engine

import (
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
)

// A request that timed out, or whose sender was killed, may still be on its way in.
const arrivalTime = time.Second

// resolveIntent reports whether an open intent is now known either to be running or not to have been accepted.
func (e *Engine) resolveIntent(l *lane, call *history.Call) bool {
	c := &l.call
	waitFor := func(reason string) bool {
		if l.waits = []waiting.Wait{callWait(call, waiting.ForCall, waiting.Timed, reason)}; c.refusal != nil {
			l.waits[0] = e.refusalWait(call, *c.refusal)
		}
		return false
	}
	if c.state == callInDoubt {
		c.state, c.mayArriveLate, c.readAfter = callAwaitsReading, true, e.state.Now.Add(arrivalTime)
		if c.refusal == nil && !e.quietUntil.IsZero() {
			c.readAfter = e.quietUntil
		}
	}
	switch {
	case c.state == callInFlight:
		return waitFor("being asked to " + call.Summary)
	case c.state == callNotAccepted || !e.state.CloudRead.Before(c.readAfter):
		c.state = callNotAccepted
	case e.state.Now.Before(c.readAfter):
		e.wakeAt(c.readAfter)
	case c.state == callAwaitsReading:
		c.state, e.outbox.ungated = callReading, append(e.outbox.ungated, &cluster.RefreshCloud{})
	}
	if c.state != callNotAccepted {
		return waitFor("finding out whether the request to " + call.Summary + " arrived")
	}
	if !c.mayArriveLate {
		return true
	}
	if operation, arrived := e.findArrival(l, call); arrived {
		e.monitor.EmitFor(l.Lane, progress.EventAction, callObject(call), "The request to "+call.Summary+" had arrived, and is not sent again")
		return e.record(&history.Sent{Lane: l.Name, Operation: operation})
	}
	if op, running := e.findOperation(l, call); running && !op.Done {
		return waitFor("waiting for " + op.ID + ", which may be the request to " + call.Summary)
	}
	return true
}

// findArrival looks for proof that a call which must not be repeated was accepted. The other calls set a value that
// only we change, so their step can tell from the pool whether they are still needed.
func (e *Engine) findArrival(l *lane, call *history.Call) (operation string, arrived bool) {
	pool, group := e.state.Pools[call.Target.Pool], e.state.Groups[call.Target.Group]
	op, started := e.findOperation(l, call)
	switch call.Target.Verb {
	case cluster.VerbCreatePool:
		if pool == nil {
			return op.ID, started
		}
		return op.ID, e.madeBy(call, op, pool)
	case cluster.VerbResizePool:
		// Its operation comes first, since the autoscaler may have changed the size again.
		sizes := slices.Collect(maps.Values(e.state.PoolSizes(call.Target.Pool)))
		return op.ID, started || pool != nil && len(sizes) > 0 && slices.Min(sizes) == call.Size && slices.Max(sizes) == call.Size
	case cluster.VerbDeletePool:
		return op.ID, started || pool == nil || pool.Spec.GetStatus() == containerpb.NodePool_STOPPING || !pool.Identity().Same(call.Identity)
	case cluster.VerbCreateInstances, cluster.VerbDeleteInstances:
		// If this does not show yet, the step asks for the same VMs again, and the request ID keeps that from counting twice.
		if pool == nil || pool.GroupIn(call.Target.Group.Zone) == nil {
			return "", false
		}
		members := pool.GroupIn(call.Target.Group.Zone)
		if call.Target.Verb == cluster.VerbCreateInstances {
			return "", slices.ContainsFunc(call.Instances, members.Has)
		}
		return "", members.Size <= call.Size && !slices.ContainsFunc(call.Instances, members.Has)
	case cluster.VerbCreateGroup:
		return "", group != nil
	case cluster.VerbDeleteGroup:
		return "", group == nil
	case cluster.VerbAddHosts, cluster.VerbRemoveHosts:
		// If the size has not moved yet, the step asks for the same again, and the request ID keeps it from counting twice.
		return "", group != nil && group.Size != call.Size
	default:
		return "", false
	}
}

// madeBy reports whether a pool is the one that a create made. Someone may have deleted that one, and made another of
// its name, while no process was watching. The operation is zero if the create's is not known.
func (e *Engine) madeBy(call *history.Call, op cluster.Operation, pool *cluster.Pool) bool {
	switch {
	case len(call.Made) > 0:
		return pool.Identity().Same(call.Made)
	case call.Role == plan.Temporary:
		return pool.Spec.GetConfig().GetResourceLabels()[cluster.RunLabel] == e.run.ID
	}
	// The pool that stays bears no mark of ours, so nothing about it may speak against it.
	for _, other := range e.state.Operations {
		remakes := other.Type == containerpb.Operation_CREATE_NODE_POOL || other.Type == containerpb.Operation_DELETE_NODE_POOL
		if remakes && other.Pool == call.Target.Pool && other.ID != op.ID && !op.Started.IsZero() && other.Started.After(op.Started) {
			return false
		}
	}
	wellAfterFailure := op.Error != "" && pool.Spec.GetStatus() == containerpb.NodePool_RUNNING
	return call.AskedFor(pool) && !wellAfterFailure
}

var operationTypes = map[cluster.Verb][]containerpb.Operation_Type{
	cluster.VerbCreatePool:     {containerpb.Operation_CREATE_NODE_POOL},
	cluster.VerbDeletePool:     {containerpb.Operation_DELETE_NODE_POOL},
	cluster.VerbResizePool:     {containerpb.Operation_SET_NODE_POOL_SIZE},
	cluster.VerbSetAutoscaling: {containerpb.Operation_UPDATE_CLUSTER},
	cluster.VerbSetManagement:  {containerpb.Operation_SET_NODE_POOL_MANAGEMENT},
	cluster.VerbUpdatePool:     {containerpb.Operation_UPGRADE_NODES},
}

// similarOperations are the operations that a call to this target could have started. An operation names no caller.
func (e *Engine) similarOperations(target cluster.Target) []string {
	var ids []string
	for _, id := range slices.Sorted(maps.Keys(e.state.Operations)) {
		op := e.state.Operations[id]
		aimed := op.Pool == target.Pool || op.Pool == "" && target.Verb == cluster.VerbSetAutoscaling
		if aimed && slices.Contains(operationTypes[target.Verb], op.Type) {
			ids = append(ids, id)
		}
	}
	return ids
}

// An operation that began this long before an intent is not its operation, however far apart the clocks are.
const clockAllowance = 10 * time.Minute

func (e *Engine) findOperation(l *lane, call *history.Call) (cluster.Operation, bool) {
	var found cluster.Operation
	for _, id := range e.similarOperations(call.Target) {
		op := e.state.Operations[id]
		claimed := l.Last(func(earlier *history.Call) bool { return earlier.Operation == id }) != nil
		old := !op.Started.IsZero() && op.Started.Before(call.Time.Add(-clockAllowance))
		// Of several creates, the first is ours: the name was taken from then on, until someone deleted that pool.
		better := !op.Done
		if call.Target.Verb == cluster.VerbCreatePool {
			better = op.Started.Before(found.Started)
		}
		if !claimed && !old && !slices.Contains(call.Known, id) && (found.ID == "" || better) {
			found = op
		}
	}
	return found, found.ID != ""
}
