package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/uuid"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
	"poolmigrate/steps"
)

// GKE has no idempotency token, so a call is made safe by this order: journal the intent, send, journal the operation,
// wait for it, journal its end. An intent with no operation is in doubt, and is sent again only after a fresh reading
// has shown neither its operation nor its effect.

// callState is what this process knows of a lane's latest call.
type callState int

const (
	// callInDoubt may have been accepted. A new process starts here, since it knows nothing.
	callInDoubt callState = iota
	// callAwaitsReading is settled by a reading of the cloud that begins after readAfter. callReading has asked for one.
	callAwaitsReading
	callReading
	callNotAccepted
	callInFlight
	// callFollowed has an operation, which the world is polling.
	callFollowed
	// callSucceeded must not be needed again, and callFailed halts the lane, until the operator says to try again.
	callSucceeded
	callFailed
)

type callProgress struct {
	state     callState
	readAfter time.Time
	// mayArriveLate is set once a request may have been accepted unseen, so that it is adopted however late it shows.
	mayArriveLate bool
	// endedUnseen is set for an operation that was over before this process looked.
	endedUnseen bool
	// refusal is the last answer to the open intent. It is not sent again before retryAt, unless fewer than busyWith
	// operations are running.
	refusal            *cluster.Result
	refusals, busyWith int
	retryAt            time.Time
}

// tryAgain is the operator's word that what failed may be tried again, and the waiting begun anew.
func (l *lane) tryAgain() {
	l.stall.elapsed, l.call.refusal = 0, nil
	if l.call.state == callSucceeded || l.call.state == callFailed {
		l.call = callProgress{}
	}
}

// callWait has the service for its object, since the call's summary names the pool or the group already.
func callWait(call *history.Call, cause waiting.Cause, level waiting.Level, reason string) waiting.Wait {
	if call.Target.Group.Zone == "" {
		return waiting.New(cause, level, "GKE", reason)
	}
	return waiting.New(cause, level, "Compute", reason)
}

func callObject(call *history.Call) string {
	if call.Target.Pool != "" {
		return "pool " + call.Target.Pool
	}
	return "node group " + call.Target.Group.String()
}

// followCall follows the lane's pending call, and reports whether its step may be asked.
func (e *Engine) followCall(l *lane) bool {
	call := l.Pending()
	if call != nil && call.State == history.Open && !e.resolveIntent(l, call) {
		return false
	}
	if call != nil && call.State == history.Running && !e.awaitOperation(l, call) {
		return false
	}
	if l.call.state != callFailed {
		return true
	}
	failed, fix := l.Calls[len(l.Calls)-1], "Resuming tries again."
	if failed.Target.Verb == cluster.VerbCreatePool && !failed.MadeNone {
		fix = "No pod has been moved to it. Resuming deletes the half-made pool and tries again."
	}
	l.waits = []waiting.Wait{callWait(failed, waiting.ForCloud, waiting.Fatal, "could not "+failed.Summary+": "+failed.Error).WithFix(fix)}
	return false
}

// awaitOperation reports whether a running call has ended, and journals how.
func (e *Engine) awaitOperation(l *lane, call *history.Call) bool {
	if call.Operation != "" && l.call.state != callFollowed {
		l.call.state, l.call.endedUnseen = callFollowed, e.state.Operations[call.Operation].Done
		e.outbox.ungated = append(e.outbox.ungated, &cluster.FollowOperation{ID: call.Operation, Zone: call.Target.Group.Zone})
	}
	op, known := e.state.Operations[call.Operation]
	pool, verb := e.state.Pools[call.Target.Pool], call.Target.Verb
	if verb == cluster.VerbCreatePool && pool != nil {
		if !e.madeBy(call, op, pool) {
			pool = nil
		} else if len(call.Made) == 0 && len(pool.Identity()) > 0 && known && !op.Done {
			// From here on, no crash can leave a doubt about which pool is ours.
			e.record(&history.Sent{Lane: l.Name, Operation: call.Operation, Identity: pool.Identity()})
		}
	}
	busyStatus, hasOne := statusDuring[verb]
	stillChanging := hasOne && pool != nil && pool.Spec.GetStatus() == busyStatus && op.Error == ""
	if call.Operation != "" && !op.Done || stillChanging {
		l.waits = append(e.shortagesOf(l, call, pool), operationWait(call, op))
		return false
	}
	return e.recordEnd(l, call, op, pool)
}

// shortagesOf names what keeps a running operation from getting its VMs, long before the operation does.
func (e *Engine) shortagesOf(l *lane, call *history.Call, pool *cluster.Pool) []waiting.Wait {
	if !slices.Contains([]cluster.Verb{cluster.VerbCreatePool, cluster.VerbResizePool, cluster.VerbUpdatePool}, call.Target.Verb) {
		return nil
	}
	waits := waiting.ForShortages(pool)
	for i := range waits {
		waits[i].Reason += ". GKE's operation holds the pool until it gives up, which can take 35 minutes, and a rollback has to wait for that too"
		if call.Direction != e.run.Direction() {
			// The rollback needs none of these VMs, so all that it waits for has a known end.
			waits[i].Level, waits[i].Fix = waiting.Timed, ""
		} else if steps.FallsBack(e.state, e.run, l.Lane) {
			waits[i].Level, waits[i].Fix = waiting.Timed, "The run then goes on with "+l.Pool.Fallbacks[0].MachineType+"."
		}
	}
	return waits
}

var statusDuring = map[cluster.Verb]containerpb.NodePool_Status{
	cluster.VerbCreatePool: containerpb.NodePool_PROVISIONING, cluster.VerbDeletePool: containerpb.NodePool_STOPPING,
}

func operationWait(call *history.Call, op cluster.Operation) waiting.Wait {
	wait := callWait(call, waiting.ForCall, waiting.Timed, "working to "+call.Summary+op.Progress())
	if wait.Since = call.Time; op.NodesTotal == 0 && op.Detail != "" {
		wait.Reason += ": " + op.Detail
	}
	if op.NodesTotal > 0 && op.Type == containerpb.Operation_UPGRADE_NODES {
		// Replacing a node takes minutes, so each one is news.
		wait.Cause, wait.Code = waiting.ForCloud, strconv.Itoa(op.NodesDone)
	}
	return wait
}

// recordEnd journals how a call has ended. The pool is nil if a create left none of ours.
func (e *Engine) recordEnd(l *lane, call *history.Call, op cluster.Operation, pool *cluster.Pool) bool {
	settled, creates := &history.Settled{Lane: l.Name, Error: op.Error}, call.Target.Verb == cluster.VerbCreatePool
	if settled.NoPool = creates && pool == nil; creates && pool != nil {
		settled.Identity = pool.Identity()
	}
	// A pool can be in an error state after an operation that reported none.
	addsNodes := creates || call.Target.Verb == cluster.VerbResizePool
	if addsNodes && pool != nil && pool.InError() && op.Error == "" {
		settled.Error = "its status is " + pool.Spec.GetStatus().String()
		for _, condition := range pool.Spec.GetConditions() {
			settled.Error += ": " + condition.GetMessage()
		}
	}
	if !e.record(settled) {
		return false
	}
	endedUnseen := l.call.endedUnseen
	switch l.call, l.stall.elapsed = (callProgress{}), 0; {
	case settled.Error == "" && !settled.NoPool:
		l.call.state = callSucceeded
	case settled.Error == "" || call.Direction != e.run.Direction() || call.Target.Verb == cluster.VerbProbeGroup:
	case addsNodes && steps.FallsBack(e.state, e.run, l.Lane):
	case addsNodes && endedUnseen:
		// A run stops at a stockout long before GKE gives up, so the resume is already the word to try again.
		e.monitor.EmitFor(l.Lane, progress.EventWarning, callObject(call), "The request to "+call.Summary+" has failed meanwhile: "+settled.Error)
	default:
		l.call.state = callFailed
	}
	return true
}

// postCall journals a cloud action and puts it in the outbox, unless the same one is backing off.
func (e *Engine) postCall(l *lane, action cluster.CloudAction) {
	intent := e.intentOf(l, action)
	if l.call.state == callSucceeded && intent.SameRequest(&l.Calls[len(l.Calls)-1].Intended) {
		wait := waiting.New(waiting.ForCloud, waiting.Untimed, l.Object(), "the cloud says that it did "+intent.Summary+", but that does not show yet")
		l.waits = append(l.waits, wait.WithFix("If this lasts, look at it in the console. Resuming sends the request again."))
		return
	}
	if ahead := e.givesWayTo(l, intent.Target.Verb); ahead != nil && !intent.Target.Verb.ChangesInstances() {
		l.waitFor(waiting.ForTurn, waiting.Timed, "it lets pool "+ahead.Name+" change its autoscaler first, which needs the cluster to itself")
		e.wakeAt(e.state.Now.Add(longestRetry))
		return
	}
	if open := l.Pending(); open == nil || !intent.SameRequest(&open.Intended) || open.Direction != e.run.Direction() {
		if l.call = (callProgress{}); !e.record(intent) {
			return
		}
	}
	if c := &l.call; c.refusal != nil {
		l.waits = append(l.waits, e.refusalWait(l.Pending(), *c.refusal))
		if e.state.Now.Before(c.retryAt) && e.runningOperations() >= c.busyWith {
			e.wakeAt(c.retryAt)
			return
		}
	}
	switch change := action.(type) {
	case *cluster.ChangeGroup:
		change.RequestID = l.Pending().RequestID
	case *cluster.ChangeInstances:
		change.RequestID = l.Pending().RequestID
	}
	// Even a repeat is preceded by a commit, which is what shuts out a holder whose run has been taken over.
	l.call.state, e.outbox.uncommitted = callInFlight, true
	e.outbox.queue(l, action)
}

func (e *Engine) intentOf(l *lane, action cluster.CloudAction) *history.Intended {
	intent := &history.Intended{Lane: l.Name, Step: l.Current().ID, Target: action.Target(), Summary: action.String()}
	switch action := action.(type) {
	case *cluster.CreatePool:
		intent.Size, intent.MachineType = int(action.Spec.GetInitialNodeCount()), action.Spec.GetConfig().GetMachineType()
		intent.Role, intent.Known = l.Current().To, e.similarOperations(intent.Target)
	case *cluster.DeletePool:
		intent.Identity, intent.Known = action.Identity, e.similarOperations(intent.Target)
	case *cluster.ResizePool:
		intent.Size, intent.Known = action.PerZone, e.similarOperations(intent.Target)
	case *cluster.UpdatePool:
		if intent.Fields = action.Fields; plan.ReplacesNodes(action.Fields) {
			intent.Nodes = display.Each(e.state.NodesOf(action.Name), history.NodeDigest)
		}
	case *cluster.ChangeInstances:
		intent.Size, intent.Instances = action.Size, action.Names
	case *cluster.ChangeGroup:
		if group := e.state.Groups[action.Group]; group != nil {
			intent.Size = group.Size
		}
	}
	if intent.Target.Group.Zone != "" {
		intent.RequestID = uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendf(nil, "%s/%s/%s/%d", e.state.Ref, e.run.ID, l.Name, len(l.Calls))).String()
	}
	return intent
}

func (e *Engine) runningOperations() (running int) {
	for _, op := range e.state.Operations {
		if !op.Done {
			running++
		}
	}
	return running
}

const firstRetry, longestRetry = 500 * time.Millisecond, 10 * time.Second

// groupRefusals are the answers of an instance group that the operator may not change, or that takes no such request.
var groupRefusals = []cluster.Fault{cluster.Forbidden, cluster.Invalid, cluster.Gone}

// settleCall takes in the reply to a cloud action.
func (e *Engine) settleCall(l *lane, result cluster.Result) {
	c := &l.call
	if c.state = callInDoubt; result.Fault == "" {
		if e.record(&history.Sent{Lane: l.Name, Operation: result.Operation}) {
			l.call, l.stall.elapsed = callProgress{state: callFollowed}, 0
			e.monitor.EmitFor(l.Lane, progress.EventAction, callObject(l.Pending()), display.Capitalize(result.Action.String())+": "+result.Operation)
		}
		return
	}
	if call := l.Pending(); call.Target.Verb.ChangesInstances() && slices.Contains(groupRefusals, result.Fault) {
		// Its step reads the refusal from the journal, and turns to GKE's resize.
		l.call = callProgress{}
		e.record(&history.Settled{Lane: l.Name, Error: cmp.Or(result.Message, string(result.Fault))})
		return
	}
	c.refusal, c.retryAt, c.busyWith = &result, e.state.Now.Add(min(firstRetry<<min(c.refusals, 8), longestRetry)), 0
	c.refusals++
	switch result.Fault {
	case cluster.Unknown:
	case cluster.Exists, cluster.Gone:
		// What we saw is out of date, so the step is not asked again before the next reading.
		c.state, c.readAfter = callAwaitsReading, e.state.Now
	case cluster.Busy:
		c.state, c.busyWith = callNotAccepted, e.runningOperations()
	default:
		c.state = callNotAccepted
	}
}

func (e *Engine) refusalWait(call *history.Call, result cluster.Result) waiting.Wait {
	wait := callWait(call, waiting.ForCloud, waiting.Failing, "could not "+call.Summary+": "+result.Message)
	switch wait.Code = string(result.Fault); result.Fault {
	case cluster.Busy:
		if wait.Reason = "too busy to " + call.Summary + ": " + result.Message; e.runningOperations() > 0 {
			wait.Level = waiting.Timed
		}
	case cluster.NotSent:
		wait.Reason = "the request to " + call.Summary + " is held back: " + result.Message
	case cluster.NoQuota:
		wait.Fix = "Raise the quota or free some of it, and the run goes on."
	case cluster.Unauthenticated:
		wait.Fix = "Log in again in another terminal, and the run goes on."
	case cluster.Forbidden:
		wait.Level, wait.Fix = waiting.Fatal, "Grant the permission."
	case cluster.Invalid:
		wait.Level, wait.Fix, wait.CanRollBack = waiting.Fatal, "Remove the cause.", true
	default:
	}
	return wait
}
