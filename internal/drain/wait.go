package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// Wait is one thing that is waited for, and why.
type Wait struct {
	// Object is a workload's ID, or such as "pool web". Pod names the pod at issue, if one is.
	Object, Pod string
	// Reason is a clause that can follow the object and a colon.
	Reason, Fix string
	Since       time.Time
	// Patient is set when the wait has a known end, such as a grace period's or an operation's, and so is no stall.
	Patient bool
	// Trouble is set when something is wrong, Hopeless when waiting cannot mend it, and Halt when the run should not
	// even wait out the stall timeout.
	Trouble, Hopeless, Halt bool
	// Finding would end the wait if it were accepted, and Covers are the items that the wait shows with it.
	Finding string
	Covers  []string
	// Obstacle is set if the wait is for a node to take a pod that has yet to be evicted.
	Obstacle fit.Cause
}

// OrRollBack ends a Fix for which turning back is the other way out.
const OrRollBack = ", or roll back."

// FixGoingBack is the Fix for a run that has turned back already.
func (w *Wait) FixGoingBack() string {
	if fix, offers := strings.CutSuffix(w.Fix, OrRollBack); offers {
		return fix + "."
	}
	return w.Fix
}

// Worth reports whether the wait is more than a pod on its way, and so worth an event.
func (w *Wait) Worth() bool { return w.Trouble || w.Patient && w.Finding != "" }

// CompareWaits puts the most pressing wait first.
func CompareWaits(a, b Wait) int { return cmp.Compare(b.urgency(), a.urgency()) }

func (w *Wait) urgency() int {
	return 4 - slices.Index([]bool{w.Halt, w.Hopeless, w.Trouble, !w.Patient, true}, true)
}

// Waits lists all that the drain waits for, the most pressing first.
func (r *Report) Waits() []Wait {
	e := r.of
	waits := slices.Clone(e.volumeWaits)
	for _, en := range sortedEntries(slices.Values(e.entries)) {
		if en.wait != nil {
			waits = append(waits, *en.wait)
		}
	}
	if waits == nil && !e.Hold && e.queued() {
		waits = []Wait{{Object: "pool " + e.Source, Reason: "its pods wait their turn behind others that are moving"}}
	}
	slices.SortStableFunc(waits, CompareWaits)
	return waits
}

// hopeless is a wait for a person.
func hopeless(pod *cluster.Pod, reason, fix, finding string) *Wait {
	return &Wait{Pod: pod.Name, Reason: reason, Fix: fix, Trouble: true, Hopeless: true, Finding: finding}
}

// offer is the ID of a finding, unless it is accepted already and so has nothing more to give.
func (s *sight) offer(kind Kind) string {
	if s.accepted(kind, s.w) {
		return ""
	}
	return kind.Of(s.w)
}

// awaitConsent returns the wait of a workload whose pods may not be evicted at all.
func (s *sight) awaitConsent() *Wait {
	pod := s.staying[0]
	if s.state.Namespaces[s.w.Namespace].Terminating {
		return &Wait{Pod: pod.Name, Reason: "its namespace is being deleted, which will take pod " + pod.Name}
	}
	if wait := s.awaitLossConsent(s.staying); wait != nil {
		return wait
	}
	switch {
	case s.Method == AwaitJob && !s.accepted(Job, s.w):
		return s.awaitJob(pod)
	case s.keepsReturning():
		reason := "its pods keep coming back to pool " + s.Source
		if s.Returns != "" {
			reason += ", because " + s.Returns
		}
		return hopeless(pod, reason, "Change its template, or accept that these pods are deleted with the pool.", Returns.Of(s.w))
	}
	return nil
}

// awaitLossConsent returns a wait if stopping these pods would lose something that the operator has not given up.
func (s *sight) awaitLossConsent(pods []*cluster.Pod) *Wait {
	for _, loss := range Losses(s.state, s.w, pods) {
		// A pod that a surge detached has been replaced, or else its Deployment was deleted and it was meant to go too.
		unwanted := loss.Kind == BarePod && loss.Pod.Detached()
		if !unwanted && !s.policy.Accepted.Cover(loss.Consent.ID, loss.Consent.Covers...) {
			wait := hopeless(loss.Pod, "it "+loss.Cause, loss.Fix, loss.Consent.ID)
			wait.Covers = loss.Consent.Covers
			return wait
		}
	}
	return nil
}

// awaitJob is patient only with a pod that can be expected to finish.
func (s *sight) awaitJob(pod *cluster.Pod) *Wait {
	wait := &Wait{Pod: pod.Name, Reason: s.jobReason(pod), Fix: "Let it finish, or accept the finding to evict it.", Finding: Job.Of(s.w)}
	switch {
	case !pod.Host().Ready:
		wait.Reason, wait.Trouble = fmt.Sprintf("%s, but node %s is not Ready", wait.Reason, pod.Node), true
	case pod.Problem.Reason != "":
		wait.Reason, wait.Trouble = fmt.Sprintf("%s, but is not running: %s", wait.Reason, pod.Problem), true
	default:
		wait.Patient = pod.Phase != corev1.PodPending
	}
	return wait
}

func (s *sight) jobReason(pod *cluster.Pod) string {
	reason := "pod " + pod.Name + " is left to finish"
	job := pod.Owner()
	if job == nil || job.Kind != cluster.KindJob {
		return reason
	}
	reason += fmt.Sprintf(" (retries left: %d", job.RetriesLeft)
	if !job.Deadline.IsZero() {
		reason += ", deadline " + job.Deadline.UTC().Format("15:04 MST")
	}
	return reason + ")"
}

func (s *sight) awaitDowntimeConsent(pod *cluster.Pod) *Wait {
	reason, fix := fmt.Sprintf("pod %s is its only ready pod", pod.Name), "Add a replica, or accept the gap."
	switch {
	case s.downtimeFinding(pod) != Downtime.Of(s.w):
		reason = fmt.Sprintf("pod %s is the only ready pod of its %s %s", pod.Name, pod.Owner().Kind, pod.Owner().Name)
	case !s.entry.misfit.allowsSurge():
		reason += ", and a second cannot start beside it: " + s.entry.misfit.Message
	case s.NeedsSurge && s.NoSurge == "":
		fix = "Use --surge to start its replacement first, add a replica, or accept the gap."
	}
	return hopeless(pod, reason, fix, s.downtimeFinding(pod))
}

func (s *sight) awaitController() *Wait {
	if s.available < s.goal || len(s.going) > 0 {
		return s.awaitArrival()
	}
	if s.live > s.wanted && !rolling(s.state, s.w) {
		return &Wait{Reason: fmt.Sprintf("it has %s and wants %d, so its controller is about to stop some", cluster.Count(s.live, "pod"), s.wanted)}
	}
	wait := &Wait{Reason: "it is in the middle of a rollout", Fix: "Let the rollout finish, or undo it."}
	if pod := s.unavailable; pod != nil && pod.Problem.Reason != "" {
		wait.Pod, wait.Trouble = pod.Name, true
		wait.Reason += fmt.Sprintf(", held up by pod %s: %s", pod.Name, pod.Problem)
	}
	return wait
}

// awaitArrival explains a workload that has pods on their way, out or in.
func (s *sight) awaitArrival() *Wait {
	if i := slices.IndexFunc(s.going, s.overdue); i >= 0 {
		return s.awaitOverdue(s.going[i])
	}
	if i := slices.IndexFunc(s.left, (*cluster.Pod).Terminating); i >= 0 && s.live < s.wanted && s.w.Kind != cluster.KindDeployment {
		wait := s.awaitOverdue(s.left[i])
		wait.Reason += ". It is not replaced until it is gone, and no other pod can be spared meanwhile"
		wait.Fix, wait.Finding = strings.TrimSuffix(wait.Fix, leaveIt), ""
		return wait
	}
	if pod, fails := s.firstToFail(); pod != nil && (pod == s.unavailable || s.unavailable == nil || s.onSource(s.unavailable)) {
		return s.awaitRecovery(pod, fails)
	}
	short := s.available < max(s.goal, min(len(s.detached), 1))
	if wait := s.troubledReplacement(); short && wait != nil {
		// Giving up on the replacement of the only pod is no way on, since that pod would be the last.
		wait.Trouble, wait.Finding = true, s.offerIf(s.available > 0 || len(s.detached) == 0, Unready)
		return wait
	}
	switch pod := s.unavailable; {
	case len(s.going) > 0 && s.requests[s.going[0]] != nil && s.requests[s.going[0]].fault == cluster.NamespaceTerminating:
		return &Wait{Pod: s.going[0].Name, Reason: "its namespace is being deleted, which will take pod " + s.going[0].Name}
	case pod != nil && pod.Ready() && (short || s.leaving == 0):
		return &Wait{Pod: pod.Name, Reason: fmt.Sprintf("pod %s is Ready and waiting out minReadySeconds", pod.Name), Patient: true}
	case pod != nil && (short || s.leaving == 0):
		return &Wait{Pod: pod.Name, Reason: fmt.Sprintf("pod %s is starting and not Ready yet", pod.Name), Patient: s.leaving > 0, Finding: s.offerIf(s.leaving == 0, Unready)}
	case len(s.going) > 0:
		return &Wait{Pod: s.going[0].Name, Reason: fmt.Sprintf("pod %s is stopping", s.going[0].Name), Patient: true}
	case s.leaving > 0:
		return &Wait{Reason: "one of its pods is stopping", Patient: true}
	}
	return &Wait{Reason: fmt.Sprintf("it has %d of %s, and no replacement has been created", s.live, cluster.Count(s.wanted, "pod")), Finding: s.offer(Unready)}
}

// awaitRecovery has a known end, unless the pod keeps turning Ready for too short a time to be moved.
func (s *sight) awaitRecovery(pod *cluster.Pod, fails time.Time) *Wait {
	cause := "is not Ready"
	if pod.Problem.Reason != "" {
		cause += " (" + pod.Problem.String() + ")"
	}
	before := s.entry.wait
	return &Wait{
		Pod: pod.Name, Patient: before == nil || s.state.Now.Sub(before.Since) <= 2*unreadyPatience, Finding: s.offer(Unready),
		Reason: fmt.Sprintf("pod %s %s, and is given until %s to recover before it is moved", pod.Name, cause, fails.UTC().Format("15:04:05 MST")),
	}
}

func (s *sight) offerIf(applies bool, kind Kind) string {
	if !applies {
		return ""
	}
	return s.offer(kind)
}

// The kubelet retries after these too, but with the same result until someone changes something.
var lastingProblems = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError"}

func (s *sight) troubledReplacement() *Wait {
	pod := s.unavailable
	switch {
	case pod != nil && pod.Node == "" && pod.Problem.Reason != "" && s.leaving > 0:
		// The pod that it replaces may be what is in its way.
		return nil
	case pod != nil && pod.Node == "" && pod.Problem.Reason != "":
		return &Wait{Pod: pod.Name, Reason: fmt.Sprintf("pod %s cannot be scheduled: %s", pod.Name, pod.Problem.Message), Fix: "Make room for it" + OrRollBack}
	case pod != nil && pod.Problem.Reason != "":
		return &Wait{
			Pod: pod.Name, Reason: fmt.Sprintf("pod %s on node %s is not Ready: %s", pod.Name, pod.Node, pod.Problem),
			Fix: "Fix the workload and the run goes on" + OrRollBack, Hopeless: slices.Contains(lastingProblems, pod.Problem.Reason),
		}
	case pod != nil && pod.Ready() && !pod.Serving():
		return &Wait{Pod: pod.Name, Reason: fmt.Sprintf("node %s of pod %s is gone or not Ready", pod.Node, pod.Name)}
	case s.live >= s.wanted:
		return nil
	}
	for _, owner := range append([]*cluster.Owner{s.w.Owner}, s.state.Children(s.w.UID)...) {
		if owner != nil && owner.Problem.Reason != "" {
			return &Wait{Reason: "its replacement cannot be created: " + owner.Problem.String(), Fix: "Look at the quota or the webhook that the message names."}
		}
	}
	return nil
}

const leaveIt = " Accepting the finding deletes the pool with the pod still on it."

func (s *sight) awaitOverdue(pod *cluster.Pod) *Wait {
	finding := Terminating.Of(s.w)
	containers := "its containers have stopped"
	if pod.ContainersRunning {
		containers = "its containers are still reported running"
	}
	switch {
	case !pod.Host().Ready:
		wait := hopeless(pod, fmt.Sprintf("pod %s cannot finish stopping, because node %s is not Ready", pod.Name, pod.Node),
			"Repair the node or delete its VM."+leaveIt, finding)
		wait.Hopeless = false
		return wait
	case len(pod.Finalizers) > 0:
		return hopeless(pod, fmt.Sprintf("pod %s is held by the finalizer %s; %s", pod.Name, strings.Join(pod.Finalizers, ", "), containers),
			"Find the controller that should remove it."+leaveIt, finding)
	}
	return &Wait{Pod: pod.Name, Reason: fmt.Sprintf("pod %s has outlived its grace period; %s", pod.Name, containers), Fix: "Look at the node's kubelet." + leaveIt, Trouble: true, Finding: finding}
}

func (s *sight) awaitBudget(pod *cluster.Pod) *Wait {
	budgets := pod.Budgets()
	if len(budgets) > 1 {
		names := make([]string, len(budgets))
		for i, budget := range budgets {
			names[i] = budget.Key().String()
		}
		return hopeless(pod, fmt.Sprintf("pod %s is under more than one budget (%s), so it cannot be evicted", pod.Name, strings.Join(names, ", ")),
			"Narrow the selectors until one budget is left.", "")
	}
	budget := budgets[0]
	status := budget.Status
	shut := fmt.Sprintf("budget %s allows no disruption (%d of %s healthy, %d required)", budget.Key(), status.Healthy, cluster.Count(status.Expected, "pod"), status.DesiredHealthy)
	switch {
	case status.SyncFailed != "":
		return hopeless(pod, fmt.Sprintf("budget %s cannot be worked out (SyncFailed): %s", budget.Key(), status.SyncFailed), "Give it an integer minAvailable.", "")
	case !pod.Ready():
		remove := cluster.ShellCommand("kubectl", "delete", "pod", "-n", pod.Namespace, pod.Name)
		return hopeless(pod, fmt.Sprintf("%s, not even of pod %s, which is not Ready", shut, pod.Name),
			"Set unhealthyPodEvictionPolicy: AlwaysAllow on the budget, or run: "+remove, "")
	case s.available < s.goal || s.leaving > 0:
		return s.awaitArrival()
	case s.pendingBudget(budget):
		return &Wait{Pod: pod.Name, Reason: fmt.Sprintf("budget %s is waiting for another pod", budget.Key()), Patient: s.budgetPodStopping(budget)}
	case s.Shut == budget && s.NoSurge == "" && s.Method != Surge:
		return hopeless(pod, shut+", and never will", "Use --surge, add a replica, or loosen the budget.", "")
	case s.Shut == budget:
		return hopeless(pod, shut+", and never will", "Add a replica, or loosen the budget.", "")
	}
	if culprit := firstUnready(budget); culprit != nil {
		shut += fmt.Sprintf(", because pod %s is not Ready", culprit.Name)
		if pod = culprit; pod.Problem.Reason != "" {
			shut += ": " + pod.Problem.String()
		}
	}
	return &Wait{Pod: pod.Name, Reason: shut, Fix: "Make the budget's pods Ready, or loosen it.", Trouble: true}
}

func firstUnready(budget *cluster.Budget) *cluster.Pod {
	var first *cluster.Pod
	for pod := range budget.Pods() {
		if pod.Live() && !pod.Ready() && (first == nil || pod.Name < first.Name) {
			first = pod
		}
	}
	return first
}

// pendingBudget reports whether a budget is shut only because its status is behind, or another of our moves has spent it.
func (s *sight) pendingBudget(budget *cluster.Budget) bool {
	healthy := 0
	for pod := range budget.Pods() {
		if other := pod.Workload(); other != s.w && s.flights.Of(other).pods > 0 {
			return true
		}
		if Available(s.state, pod) {
			healthy++
		}
	}
	return budget.Status.Stale || healthy > budget.Status.DesiredHealthy && budget.Status.Expected > 0
}

func (s *sight) budgetPodStopping(budget *cluster.Budget) bool {
	for pod := range budget.Pods() {
		if s.state.Now.Before(pod.GraceEnds) {
			return true
		}
	}
	return false
}

// PlacementKind is the kind of finding for a cause of misfit.
func PlacementKind(cause fit.Cause) Kind {
	switch cause {
	case fit.Selector:
		return Pinned
	case fit.Taint:
		return Untolerated
	case fit.LocalVolume:
		return LocalVolume
	case fit.DiskType:
		return DiskType
	default:
		return NoRoom
	}
}

func (s *sight) awaitRoom(m *misfit) *Wait {
	switch {
	case m.growthHelps && s.MayGrow:
		return &Wait{Pod: m.pod.Name, Reason: fmt.Sprintf("pod %s waits for pool %s to grow", m.pod.Name, s.Target)}
	case s.available < s.goal || s.leaving > 0:
		return s.awaitArrival()
	}
	kind := PlacementKind(m.Cause)
	wait := hopeless(m.pod, fmt.Sprintf("pod %s has nowhere to go: %s", m.pod.Name, m.Message),
		"Change the workload so that it can run on the other nodes"+OrRollBack, kind.Of(s.w))
	wait.Obstacle = m.Cause
	switch {
	case s.MayStrand:
		wait.Fix, wait.Finding = "Make room on another pool, or accept that it is down until the final pool is ready.", Downtime.Of(s.w)
	case kind == NoRoom:
		wait.Fix, wait.Hopeless = "Add nodes or free some room, or accept the finding to let the scheduler try.", false
	}
	return wait
}

func (s *sight) awaitSpotConsent(m *misfit) *Wait {
	if s.available < s.goal || s.leaving > 0 {
		return s.awaitArrival()
	}
	if s.receives(m.spotPool) {
		return &Wait{Pod: m.pod.Name, Patient: true, Reason: fmt.Sprintf("pod %s waits until Spot pool %s has taken the pods of another pool", m.pod.Name, m.spotPool)}
	}
	return hopeless(m.pod, fmt.Sprintf("pod %s may land on pool %s, %s", m.pod.Name, m.spotPool, SpotRisk), SpotFix, Spot.Of(s.w))
}

// refusal explains a request that failed.
func refusal(r *request) *Wait {
	wait := &Wait{Pod: r.pod.Name, Reason: fmt.Sprintf("could not %s: %s", r.action, r.message), Trouble: true}
	switch r.fault {
	case cluster.Gone, cluster.Conflict:
		wait.Reason, wait.Trouble = fmt.Sprintf("pod %s changed as it was being moved", r.pod.Name), false
	case cluster.BudgetSpent, cluster.BudgetStale, cluster.NotSent:
		wait.Trouble = r.failures > 2
	case cluster.Throttled:
		wait.Reason = "the API server is throttling requests: " + r.message
	case cluster.WebhookDenied:
		wait.Fix = "Some operators refuse an eviction and move the pod themselves. If this one does not, ask the webhook's owner."
	case cluster.WebhookUnreachable:
		wait.Fix = "Bring the webhook's backend back."
	case cluster.BudgetsOverlap:
		wait.Hopeless, wait.Fix = true, "Narrow the selectors until one budget is left."
	case cluster.Forbidden:
		wait.Hopeless, wait.Halt, wait.Fix = true, true, "Grant the permission, or lift the policy that the message names."
	default:
	}
	return wait
}
