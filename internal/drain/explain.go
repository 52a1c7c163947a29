package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// The functions in this file turn what a workload waits for into sentences. They decide nothing.

func podWait(cause waiting.Cause, level waiting.Level, pod *cluster.Pod, reason string) waiting.Wait {
	return waiting.Wait{Cause: cause, Level: level, Pod: pod.Name, Code: pod.Problem.Code, Reason: reason}
}

// offer is the ID of a finding, unless it is accepted already and so has nothing more to give.
func (w *workloadDrain) offer(kind finding.Kind) string {
	if w.accepted(kind) {
		return ""
	}
	return kind.ID(w.view.ID)
}

func (w *workloadDrain) explain(verdict Verdict) waiting.Wait {
	switch verdict.Await {
	case AwaitController:
		return w.explainController()
	case AwaitSettling:
		return w.explainSettling()
	case AwaitPeer:
		return *w.peerWait
	case AwaitHealth:
		return *w.health.wait
	case AwaitPDB:
		return w.explainPDB(verdict.Pods[0].Object)
	case AwaitJob:
		return w.explainJob(verdict.Pods[0].Object)
	case AwaitNamespaceDeletion:
		return explainNamespaceDeletion(verdict.Pods[0].Object)
	case AwaitLossConsent:
		return explainLoss(unacceptedLoss(w.view.Losses, w.rules.Accepted))
	case AwaitDowntimeConsent:
		return w.explainDowntime(verdict.Pods[0])
	case AwaitReturnsConsent:
		reason := "its pods keep coming back to pool " + w.drain.request.Nodes.Pool
		if w.view.MayReturn() {
			reason += ", because " + w.view.WhyItReturns()
		}
		return podWait(waiting.ForConsent, waiting.Blocked, verdict.Pods[0].Object, reason).
			WithFix("Change its template, or accept that these pods are deleted with the pool.").WithFinding(finding.Returns.ID(w.view.ID))
	case AwaitEarlierOrdinal:
		if pod := w.view.LeastHealthy; pod != nil && pod.Problem.Code != "" {
			reason := fmt.Sprintf("its pods start in order, so one that is moved would not come back while pod %s is not Ready: %s", pod.Name, pod.Problem)
			return podWait(waiting.ForPods, waiting.Failing, pod, reason).WithFixOrRollback("Fix that pod.")
		}
	default:
	}
	return w.explainReplacement()
}

func explainNamespaceDeletion(pod *cluster.Pod) waiting.Wait {
	return podWait(waiting.ForPods, waiting.Untimed, pod, "pod "+pod.Name+" will be deleted with its namespace, which is being deleted")
}

func explainLoss(loss *workload.Loss) waiting.Wait {
	wait := podWait(waiting.ForConsent, waiting.Blocked, loss.Pod, "it "+loss.Description).WithFix(loss.Fix)
	wait.Object, wait.Code = loss.Pod.Workload().ID(), string(loss.Kind)
	return wait.WithFinding(loss.Consent.ID, loss.Consent.Covers...)
}

// explainJob gives a known end only to a pod that can be expected to finish.
func (w *workloadDrain) explainJob(pod *cluster.Pod) waiting.Wait {
	level, reason := waiting.Timed, "pod "+pod.Name+" is left to finish"
	if job := pod.Owner(); job != nil && job.Kind == cluster.KindJob {
		reason += fmt.Sprintf(" (retries left: %d", job.RetriesLeft)
		if !job.Deadline.IsZero() {
			reason += ", deadline " + job.Deadline.UTC().Format("15:04 MST")
		}
		reason += ")"
	}
	switch {
	case !pod.Host().Ready:
		level, reason = waiting.Failing, reason+", but node "+pod.Node+" is not Ready"
	case pod.Problem.Code != "":
		level, reason = waiting.Failing, reason+", but is not running: "+pod.Problem.String()
	case pod.Phase == corev1.PodPending:
		level = waiting.Untimed
	}
	fix := "Let it finish, or accept the finding to evict it." + workload.JobEvictionCost(pod)
	return podWait(waiting.ForJob, level, pod, reason).WithFix(fix).WithFinding(finding.Job.ID(w.view.ID))
}

func (w *workloadDrain) explainDowntime(last workload.Pod) waiting.Wait {
	pod, id := last.Object, downtimeFinding(&w.view, last)
	reason, fix := "pod "+pod.Name+" is its only ready pod", "Add a replica, or accept the downtime."
	switch {
	case id != finding.Downtime.ID(w.view.ID):
		reason = fmt.Sprintf("pod %s is the only ready pod of its %s %s", pod.Name, pod.Owner().Kind, pod.Owner().Name)
	case w.rules.NoRoomToSurge:
		reason += ", and a second cannot start beside it: " + w.misfit.Message
	case NeedsSurge(&w.view) && w.view.CanSurge:
		fix = "Use --surge to start its replacement first, add a replica, or accept the downtime."
	}
	return podWait(waiting.ForConsent, waiting.Blocked, pod, reason).WithFix(fix).WithFinding(id)
}

func (w *workloadDrain) explainController() waiting.Wait {
	view := &w.view
	wait := waiting.Wait{Cause: waiting.ForRollout, Reason: "it is in the middle of a rollout"}
	switch pod := view.LeastHealthy; {
	case view.Missing() > 0 || len(w.stopping) > 0:
		return w.explainReplacement()
	case view.Live > view.Replicas && !view.RollingOut:
		wait.Reason = fmt.Sprintf("it has %s and wants %d, so its controller is about to stop some", display.Count(view.Live, "pod"), view.Replicas)
		return wait
	case pod != nil && pod.Problem.Code != "":
		wait = podWait(waiting.ForRollout, waiting.Failing, pod, fmt.Sprintf("%s, held up by pod %s: %s", wait.Reason, pod.Name, pod.Problem))
	}
	return wait.WithFix("Let the rollout finish, or undo it.")
}

// explainReplacement explains a workload that has pods on their way, out or in.
func (w *workloadDrain) explainReplacement() waiting.Wait {
	view, worst := &w.view, w.view.LeastHealthy
	if i := slices.IndexFunc(w.stopping, w.cannotStop); i >= 0 {
		wait := explainCannotStop(w.stopping[i]).WithFinding(finding.Terminating.ID(view.ID))
		wait.Fix += " Accepting the finding deletes the pool with the pod still on it."
		return wait
	}
	if i := slices.IndexFunc(w.leftBehind, (*cluster.Pod).Terminating); i >= 0 && view.Live < view.Replicas && !view.Interchangeable {
		wait := explainCannotStop(w.leftBehind[i])
		wait.Reason += ". It is not replaced until it is gone, and no other pod can be spared meanwhile"
		wait.Cause = waiting.ForNodes
		return wait
	}
	if pod, failsAt := w.firstToFail(); pod != nil && (worst == nil || w.drain.mustMove(worst)) {
		return w.explainUnready(pod, failsAt)
	}
	lacksPods := view.Missing() > 0 || view.Available == 0 && len(view.Detached) > 0
	if failure := w.explainFailure(); lacksPods && failure != nil {
		// With only the detached pod serving, accepting unready would not help: that pod is the last, and is not evicted.
		if view.Available > 0 || len(view.Detached) == 0 {
			failure.Finding = cmp.Or(failure.Finding, w.offer(finding.Unready))
		}
		return *failure
	}
	if extra, stuckAt := w.unreadyExtraCopy(); extra != nil && extra.Phase == corev1.PodRunning {
		return w.explainExtraCopy(extra, stuckAt)
	}
	return w.explainPodsOnTheirWay(lacksPods)
}

func (w *workloadDrain) explainExtraCopy(pod *cluster.Pod, stuckAt time.Time) waiting.Wait {
	wait := podWait(waiting.ForPods, waiting.Untimed, pod, "pod "+pod.Name+" is running beside the old pod, and is not Ready yet")
	if w.accepted(finding.Downtime) {
		wait.Level, wait.Until, wait.Reason = waiting.Timed, stuckAt, wait.Reason+". Unless it turns Ready, the old pod is stopped first"
		return wait
	}
	return wait.WithFix("If only its leader is ever Ready, accept its downtime, and the old pod is stopped first.").WithFinding(finding.Downtime.ID(w.view.ID))
}

func (w *workloadDrain) explainPodsOnTheirWay(lacksPods bool) waiting.Wait {
	view, pod := &w.view, w.view.LeastHealthy
	starting := pod != nil && (lacksPods || view.Stopping == 0)
	switch {
	case len(w.stopping) > 0 && w.drainer.requests.faultOf(w.stopping[0]) == cluster.NamespaceTerminating:
		return explainNamespaceDeletion(w.stopping[0])
	case starting && pod.Ready():
		return podWait(waiting.ForPods, waiting.Timed, pod, "pod "+pod.Name+" is Ready and waiting out minReadySeconds")
	case starting && view.Stopping > 0:
		return podWait(waiting.ForPods, waiting.Timed, pod, "pod "+pod.Name+" is starting and not Ready yet")
	case starting:
		return podWait(waiting.ForPods, waiting.Untimed, pod, "pod "+pod.Name+" is starting and not Ready yet").WithFinding(w.offer(finding.Unready))
	case len(w.stopping) > 0:
		return podWait(waiting.ForPods, waiting.Timed, w.stopping[0], "pod "+w.stopping[0].Name+" is stopping")
	case view.Stopping > 0:
		return waiting.Wait{Level: waiting.Timed, Reason: "one of its pods is stopping"}
	}
	reason := "it has " + strconv.Itoa(view.Live) + " of " + display.Count(view.Replicas, "pod") + ", and no replacement has been created"
	return waiting.Wait{Reason: reason, Finding: w.offer(finding.Unready)}
}

// explainUnready gives the wait a known end, unless the pod keeps turning Ready for too short a time to be moved.
func (w *workloadDrain) explainUnready(pod *cluster.Pod, failsAt time.Time) waiting.Wait {
	level, problem := waiting.Timed, ""
	if w.lastWait != nil && w.drain.state.Now.Sub(w.lastWait.Since) > 2*unreadyLimit {
		level = waiting.Untimed
	}
	if pod.Problem.Code != "" {
		problem = " (" + pod.Problem.String() + ")"
	}
	reason := fmt.Sprintf("pod %s is not Ready%s, and is given until %s to recover before it is moved", pod.Name, problem, display.Clock(failsAt))
	return podWait(waiting.ForPods, level, pod, reason).WithFinding(w.offer(finding.Unready))
}

// The kubelet retries after these too, but with the same result until someone changes something.
var lastingProblems = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError"}

// explainFailure is nil unless a replacement cannot be created, scheduled or started.
func (w *workloadDrain) explainFailure() *waiting.Wait {
	pod := w.view.LeastHealthy
	failing := pod != nil && pod.Problem.Code != ""
	switch {
	case failing && pod.Node == "" && w.view.Stopping > 0:
		// The pod that it replaces may be what is in its way.
		return nil
	case failing && pod.Node == "":
		reason := fmt.Sprintf("pod %s cannot be scheduled: %s", pod.Name, pod.Problem.Message)
		return new(podWait(waiting.ForRoom, waiting.Failing, pod, reason).WithFixOrRollback("Make room for it."))
	case failing:
		wait := podWait(waiting.ForPods, waiting.Failing, pod, fmt.Sprintf("pod %s on node %s is not Ready: %s", pod.Name, pod.Node, pod.Problem))
		if slices.Contains(lastingProblems, pod.Problem.Code) {
			wait.Level = waiting.Blocked
		}
		return new(wait.WithFixOrRollback("Fix the workload, and the run goes on."))
	case pod != nil && pod.Ready() && pod.GateTimedOut && !w.view.Baseline.GatesTimedOut:
		reason := "the load balancer has not found pod " + pod.Name + " healthy: its readiness gate passed only by timing out"
		wait := podWait(waiting.ForPods, waiting.Blocked, pod, reason).WithFinding(finding.Unhealthy.ID(w.view.ID))
		return new(wait.WithFixOrRollback("Let the load balancer's health check reach the new nodes, then delete the pod. Or accept the finding to count such pods."))
	case pod != nil && pod.Ready() && !pod.Serving():
		return new(podWait(waiting.ForNodes, waiting.Failing, pod, fmt.Sprintf("node %s of pod %s is gone or not Ready", pod.Node, pod.Name)))
	}
	if problem := w.view.CannotCreate; problem.Code != "" {
		return &waiting.Wait{
			Level: waiting.Failing, Code: problem.Code, Reason: "its replacement cannot be created: " + problem.String(),
			Fix: "Look at the quota or the webhook that the message names.",
		}
	}
	return nil
}

func explainCannotStop(pod *cluster.Pod) waiting.Wait {
	containers := "its containers have stopped"
	if pod.ContainersRunning {
		containers = "its containers are still reported running"
	}
	switch {
	case !pod.Host().Ready:
		reason := fmt.Sprintf("pod %s cannot finish stopping, because node %s is not Ready", pod.Name, pod.Node)
		return podWait(waiting.ForPods, waiting.Failing, pod, reason).WithFix("Repair the node or delete its VM.")
	case len(pod.Finalizers) > 0:
		reason := fmt.Sprintf("pod %s is held by the finalizer %s; %s", pod.Name, strings.Join(pod.Finalizers, ", "), containers)
		return podWait(waiting.ForPods, waiting.Blocked, pod, reason).WithFix("Find the controller that should remove it.")
	}
	reason := fmt.Sprintf("pod %s has outlived its grace period; %s", pod.Name, containers)
	return podWait(waiting.ForPods, waiting.Failing, pod, reason).WithFix("Look at the node's kubelet.")
}

func (w *workloadDrain) explainMisfit() waiting.Wait {
	m, pod, request := w.misfit, w.misfit.pod, w.drain.request
	switch {
	case m.growthHelps && request.Target.MayGrow:
		return podWait(waiting.ForRoom, waiting.Untimed, pod, fmt.Sprintf("pod %s waits for pool %s to grow", pod.Name, request.Target.Pool))
	case w.view.Missing() > 0 || w.view.Stopping > 0:
		return w.explainReplacement()
	case m.contested != nil:
		reason := fmt.Sprintf("pod %s waits until the pods that are moving have nodes, since one may have room only on node %s", pod.Name, m.contested.Name)
		return podWait(waiting.ForTurn, waiting.Timed, pod, reason)
	case m.spotPool != "" && w.drainer.isReceiving(m.spotPool):
		reason := fmt.Sprintf("pod %s waits until Spot pool %s has taken the pods of another pool", pod.Name, m.spotPool)
		return podWait(waiting.ForTurn, waiting.Timed, pod, reason)
	case m.spotPool != "":
		reason := fmt.Sprintf("pod %s may land on pool %s, %s", pod.Name, m.spotPool, SpotRisk)
		return podWait(waiting.ForConsent, waiting.Blocked, pod, reason).WithFix(SpotFix).WithFinding(finding.Spot.ID(w.view.ID))
	}
	kind := PlacementKind(m.Cause)
	wait := podWait(waiting.ForRoom, waiting.Blocked, pod, fmt.Sprintf("pod %s has nowhere to go: %s", pod.Name, m.Message))
	wait.Obstacle, wait.Code, wait.Finding = m.Cause, string(m.Cause), kind.ID(w.view.ID)
	switch {
	case request.AllowPending:
		wait.Finding = finding.Downtime.ID(w.view.ID)
		return wait.WithFix("Make room on another pool, or accept that it is down until the final pool is ready.")
	case m.Cause == fit.Devices:
		wait.Level = waiting.Failing
		return wait.WithFixOrRollback("See that the new nodes have the devices and run their DRA driver, or accept the finding to let the scheduler try.")
	case kind == finding.NoRoom:
		wait.Level = waiting.Failing
		return wait.WithFix("Add nodes or free some room, or accept the finding to let the scheduler try.")
	}
	return wait.WithFixOrRollback("Change the workload so that it can run on the other nodes.")
}

func explainRefusal(r *request) waiting.Wait {
	wait := podWait(waiting.ForEviction, waiting.Failing, r.pod, fmt.Sprintf("could not %s: %s", r.action, r.result.Message))
	switch wait.Code = string(r.result.Fault); r.result.Fault {
	case cluster.Gone, cluster.Conflict:
		wait.Level, wait.Reason = waiting.Untimed, fmt.Sprintf("pod %s changed as it was being moved", r.pod.Name)
	case cluster.PDBSpent, cluster.PDBStale, cluster.NotSent:
		if r.failures <= 2 {
			wait.Level = waiting.Untimed
		}
	case cluster.Throttled:
		wait.Reason = "the API server is throttling requests: " + r.result.Message
	case cluster.WebhookDenied:
		wait.Fix = "Some operators refuse an eviction and move the pod themselves. If this one does not, ask the webhook's owner."
	case cluster.WebhookUnreachable:
		wait.Fix = "Bring the webhook's backend back."
	case cluster.PDBsOverlap:
		wait.Level, wait.Fix = waiting.Blocked, "Narrow the selectors until one PDB is left."
	case cluster.Forbidden:
		wait.Level, wait.Fix = waiting.Fatal, "Grant the permission, or lift the policy that the message names."
	default:
	}
	return wait
}
