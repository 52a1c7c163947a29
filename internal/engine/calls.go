package engine

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/uuid"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
)

// GKE has no idempotency token, so a call is made safe by this order: journal the intent, send, journal the operation,
// wait for it, journal its end. An intent with no operation is in doubt, and is sent again only after a fresh reading
// has shown neither its operation nor its effect.

// callState is what this process knows of a lane's pending call.
type callState struct {
	inFlight bool
	// unsent is set while the open intent is known not to have been accepted.
	unsent bool
	// doubted is set once a sending may have been accepted unseen, so that it is adopted however late it shows.
	doubted bool
	// lookAfter is the time after which a reading of the cloud settles the doubt, and refreshed whether one was asked for.
	lookAfter time.Time
	refreshed bool
	followed  bool

	// refusal is the last answer to the open intent, which is not sent again before retryAt or the end of an operation.
	refusal     *cluster.Result
	refusals    int
	retryAt     time.Time
	busyWithOps int

	// failed is a call that failed in front of this process. The lane halts until the operator says to try again.
	failed *history.Call
	// succeeded is the summary of the last call, if it succeeded, which must not be needed again.
	succeeded string
}

// callSettled follows the lane's pending call, and reports whether its step may be asked.
func (e *Engine) callSettled(l *lane) bool {
	call := l.story.Pending()
	if call != nil && call.State == history.Open {
		if !e.resolveIntent(l, call) {
			return false
		}
	}
	if call != nil && call.State == history.Running && !e.awaitCall(l, call) {
		return false
	}
	if failed := l.call.failed; failed != nil {
		l.waits = []drain.Wait{{
			Object: serviceOf(failed), Reason: fmt.Sprintf("could not %s: %s", failed.Summary, failed.Error), Fix: failureFix(failed),
			Trouble: true, Hopeless: true, Halt: true,
		}}
		return false
	}
	return true
}

func failureFix(call *history.Call) string {
	if call.Target.Verb == cluster.VerbCreatePool && !call.MadeNone {
		return "No pod has been moved to it. Resuming clears the half-made pool away and tries again."
	}
	return "Resuming tries again."
}

// serviceOf is the object of a wait for a call, whose summary names the pool or the group already.
func serviceOf(call *history.Call) string {
	if call.Target.Pool != "" {
		return "GKE"
	}
	return "Compute"
}

func callObject(call *history.Call) string {
	if call.Target.Pool != "" {
		return "pool " + call.Target.Pool
	}
	return "node group " + call.Target.Group.String()
}

// awaitCall reports whether a running call has ended, and journals how.
func (e *Engine) awaitCall(l *lane, call *history.Call) bool {
	op, known := e.state.Operations[call.Operation]
	if call.Operation != "" && !l.call.followed {
		l.call.followed = true
		e.ungated = append(e.ungated, &cluster.FollowOperation{ID: call.Operation, Zone: call.Target.Group.Zone})
	}
	pool := e.state.Pools[call.Target.Pool]
	creates := call.Target.Verb == cluster.VerbCreatePool
	if creates && pool != nil && !e.madeBy(call, op, pool) {
		pool = nil
	}
	// From here on, no crash can leave a doubt about which pool is ours.
	if creates && pool != nil && len(call.Made) == 0 && len(pool.Identity()) > 0 && known && !op.Done {
		e.record(&history.Sent{Lane: l.name, Operation: call.Operation, Identity: pool.Identity()})
	}
	inFlux := pool != nil && (creates && pool.Spec.GetStatus() == containerpb.NodePool_PROVISIONING ||
		call.Target.Verb == cluster.VerbDeletePool && pool.Spec.GetStatus() == containerpb.NodePool_STOPPING)
	if call.Operation != "" && (!known || !op.Done) || inFlux && op.Error == "" {
		l.waits = []drain.Wait{{Object: serviceOf(call), Reason: runningReason(call, op), Since: call.Time, Patient: true}}
		return false
	}
	return e.recordEnd(l, call, op, pool)
}

// recordEnd journals how a call has ended. The pool is nil if a create left none of ours.
func (e *Engine) recordEnd(l *lane, call *history.Call, op cluster.Operation, pool *cluster.Pool) bool {
	settled, creates := &history.Settled{Lane: l.name, Error: op.Error}, call.Target.Verb == cluster.VerbCreatePool
	if creates {
		if settled.NoPool = pool == nil; pool != nil {
			settled.Identity = pool.Identity()
		}
	}
	if addsNodes := creates || call.Target.Verb == cluster.VerbResizePool; addsNodes && pool != nil {
		settled.Error = cmp.Or(op.Error, poolError(pool.Spec))
	}
	if !e.record(settled) {
		return false
	}
	l.call, l.stalled = callState{}, 0
	switch {
	case settled.Error == "" && settled.NoPool:
	case settled.Error == "":
		l.call.succeeded = call.Summary
	case call.Back == e.run.RollingBack:
		l.call.failed = call
	}
	return true
}

func runningReason(call *history.Call, op cluster.Operation) string {
	reason := "working to " + call.Summary
	switch {
	case op.NodesTotal > 0:
		reason += fmt.Sprintf(", %d of %d nodes done", op.NodesDone, op.NodesTotal)
	case op.Detail != "":
		reason += ": " + op.Detail
	}
	return reason
}

// poolError is why a pool is in an error state, which it can be after an operation that reported none.
func poolError(spec *containerpb.NodePool) string {
	if status := spec.GetStatus(); status != containerpb.NodePool_ERROR && status != containerpb.NodePool_RUNNING_WITH_ERROR {
		return ""
	}
	parts := []string{"its status is " + spec.GetStatus().String()}
	for _, condition := range spec.GetConditions() {
		parts = append(parts, condition.GetMessage())
	}
	return strings.Join(parts, ": ")
}

// postCall journals a cloud action and puts it in the outbox, unless the same one is backing off.
func (e *Engine) postCall(l *lane, action cluster.CloudAction, role history.Role) {
	c, summary := &l.call, action.String()
	if c.succeeded == summary {
		l.waits = append(l.waits, drain.Wait{
			Object: l.object(), Reason: "the cloud says that it did " + summary + ", but that does not show yet",
			Fix: "If this lasts, look at it in the console. Resuming sends the request again.",
		})
		return
	}
	if ahead := e.givesWayTo(l, action.Target().Verb); ahead != nil {
		l.waits = append(l.waits, drain.Wait{Object: l.object(), Reason: "it lets pool " + ahead.name + " change its autoscaler first, which needs the cluster to itself", Patient: true})
		e.wakeAt(e.state.Now.Add(longestRetry))
		return
	}
	call := l.story.Pending()
	if call == nil || call.Summary != summary || call.Back != e.run.RollingBack {
		*c = callState{}
		if !e.record(e.intent(l, action, role)) {
			return
		}
		call = l.story.Pending()
	}
	if c.refusal != nil {
		l.waits = append(l.waits, e.refusalWait(call, *c.refusal))
		if e.state.Now.Before(c.retryAt) && e.runningOperations() >= c.busyWithOps {
			e.wakeAt(c.retryAt)
			return
		}
	}
	if change, compute := action.(*cluster.ChangeGroup); compute {
		change.RequestID = call.RequestID
	}
	c.inFlight, c.unsent = true, false
	// Even a repeat is preceded by a commit, which is what shuts out a holder whose run has been taken over.
	e.uncommitted = true
	e.queue(l, action)
}

func (e *Engine) intent(l *lane, action cluster.CloudAction, role history.Role) *history.Intended {
	intent := &history.Intended{Lane: l.name, Step: l.stepID(), Target: action.Target(), Summary: action.String(), Role: role}
	switch action := action.(type) {
	case *cluster.CreatePool:
		intent.Size, intent.MachineType = int(action.Spec.GetInitialNodeCount()), action.Spec.GetConfig().GetMachineType()
		intent.Known = e.lookalikes(intent.Target)
	case *cluster.DeletePool:
		intent.Identity, intent.Known = action.Identity, e.lookalikes(intent.Target)
	case *cluster.ResizePool:
		intent.Size, intent.Known = action.PerZone, e.lookalikes(intent.Target)
	case *cluster.ChangeGroup:
		if group := e.state.Groups[action.Group]; group != nil {
			intent.Size = group.Size
		}
		intent.RequestID = uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendf(nil, "%s/%s/%d", e.state.Ref, e.run.ID, len(l.story.Calls))).String()
	}
	return intent
}

func (e *Engine) runningOperations() int {
	running := 0
	for _, op := range e.state.Operations {
		if !op.Done {
			running++
		}
	}
	return running
}

const (
	firstRetry   = 500 * time.Millisecond
	longestRetry = 10 * time.Second
)

// settleCall takes in the reply to a cloud action.
func (e *Engine) settleCall(l *lane, result cluster.Result) {
	c := &l.call
	c.inFlight = false
	if result.Fault == "" {
		if e.record(&history.Sent{Lane: l.name, Operation: result.Operation}) {
			*c, l.stalled = callState{followed: true}, 0
			e.emitFor(l, EventAction, callObject(l.story.Pending()), sentence(result.Action.String())+": "+result.Operation)
		}
		return
	}
	c.refusal, c.retryAt, c.busyWithOps = &result, e.state.Now.Add(min(firstRetry<<min(c.refusals, 8), longestRetry)), 0
	c.refusals++
	switch result.Fault {
	case cluster.Unknown:
	case cluster.Exists, cluster.Gone:
		// What we saw is out of date, so the step is not asked again before the next reading.
		c.lookAfter, c.refreshed = e.state.Now, false
	case cluster.Busy:
		c.unsent, c.busyWithOps = true, e.runningOperations()
	default:
		c.unsent = true
	}
}

func (e *Engine) refusalWait(call *history.Call, result cluster.Result) drain.Wait {
	wait := drain.Wait{Object: serviceOf(call), Reason: fmt.Sprintf("could not %s: %s", call.Summary, result.Message), Trouble: true}
	switch result.Fault {
	case cluster.Busy:
		wait.Reason, wait.Patient = fmt.Sprintf("too busy to %s: %s", call.Summary, result.Message), e.runningOperations() > 0
		wait.Trouble = !wait.Patient
	case cluster.NotSent:
		wait.Reason = fmt.Sprintf("not asked yet to %s: %s", call.Summary, result.Message)
	case cluster.NoQuota:
		wait.Fix = "Raise the quota or free some of it, and the run goes on."
	case cluster.Unauthenticated:
		wait.Fix = "Log in again in another terminal, and the run goes on."
	case cluster.Forbidden:
		wait.Fix, wait.Hopeless, wait.Halt = "Grant the permission.", true, true
	case cluster.Invalid:
		wait.Fix, wait.Hopeless, wait.Halt = "Remove the cause"+drain.OrRollBack, true, true
	default:
	}
	return wait
}

func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] }
