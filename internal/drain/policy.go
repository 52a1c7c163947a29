package drain

import (
	"slices"
	"time"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/workload"
)

// Rules are what Decide is told besides the workload.
type Rules struct {
	Surge bool
	// SurgeWidth is how many extra pods it may have at once for speed. QuotaRefusesSurge is set if one of them cannot be
	// created, and a full quota may be why.
	SurgeWidth        int
	QuotaRefusesSurge bool
	// AwaitsQuota is set if its stopping pods hold the quota for the next extra pod.
	AwaitsQuota bool
	Accepted    finding.Consents
	// RollingBack is set when the drained nodes are those that the run made, as in a rollback. A pod that was never Ready
	// on them is then not waited for.
	RollingBack bool
	// Returns is how many of its pods in a row have come back to the cordoned nodes.
	Returns int
	// ReplacementFailing is set when a replacement cannot be created, scheduled or started.
	ReplacementFailing bool
	// RolloutMayGoOn is set until a rollout from before the run counts as stuck.
	RolloutMayGoOn bool
	// LacksRoom is set if its next pod fitted nowhere. NoRoomToSurge adds that it would fit once the old pod is gone.
	LacksRoom, NoRoomToSurge bool
	// Unsettled is how many of its available members have yet to settle.
	Unsettled int
	// Relapsed is set while a pod that restarted or lost its readiness before it had settled has not settled since.
	Relapsed bool
	// OldPodsToKeep is 1 until a pod has settled on machines that are new to it. OldPods are its available pods on all
	// the nodes that are being emptied.
	OldPodsToKeep, OldPods int
	// Settling is set while the first of its new pods is on its way to having settled.
	Settling bool
	// PeerIsDown is set while a workload that it takes turns with lacks a pod.
	PeerIsDown bool
	// HealthUnproven is set until its operator's signal and its health checks have passed since its last move.
	HealthUnproven bool
	// ExtraCopyStuck is set once a surge's replacement has run for long without turning Ready.
	ExtraCopyStuck bool
}

// Wave orders moves by what they cost.
type Wave int

// The waves.
const (
	// Harmless moves take no available pod away: the pod has failed, or its replacement is available.
	Harmless Wave = iota
	// KeepsServing moves leave the workload with available pods.
	KeepsServing
	// Disruptive moves lose something for good, are likely to be in vain, or cause downtime that cannot wait its turn.
	Disruptive
	// Outage moves cause accepted downtime, or are made by a person. They are taken one at a time.
	Outage
)

// Await is what keeps a workload from moving a pod.
type Await int

// What can be awaited.
const (
	// Nothing means that Verdict.Pods may move.
	Nothing Await = iota
	AwaitReplacement
	AwaitController
	AwaitEarlierOrdinal
	AwaitPDB
	AwaitJob
	AwaitNamespaceDeletion
	AwaitLossConsent
	AwaitReturnsConsent
	AwaitDowntimeConsent
	AwaitSettling
	AwaitPeer
	AwaitHealth
	AwaitPerson
)

// Verdict is a workload's next move, or else what it waits for.
type Verdict struct {
	Await Await
	// Pods could each go, and are in the order in which to try them. For a wait, the first is the pod at issue.
	Pods []workload.Pod
	// Surge is set if a replacement is to be started first. Otherwise the pod is evicted.
	Surge bool
	// More is how many more of the Pods may go together with the first.
	More int
	Wave Wave
	// Alone is set if nothing else may move meanwhile, because no pod can be created without this one.
	Alone bool
	// NeedsNoRoom is set if no replacement has to be found a node.
	NeedsNoRoom bool
}

const (
	// A pod that has not served for this long has failed, and is not just waiting for its peers or for a dependency.
	unreadyLimit = 2 * time.Minute
	// A pod that has come back this many times in a row is not evicted again.
	maxReturns = 3
	// Workloads take turns, a pod at a time. Each turn goes through all of a workload's pods, so for one with more
	// replicas than this it would be quadratic.
	maxReplicasByTurns = 32
)

// Decide is the drain's whole policy for one workload. docs/drain.md describes it for users.
func Decide(w *workload.View, r Rules) Verdict {
	verdict := decideIfHealthy(w, r)
	if verdict.Await != Nothing || !r.HealthUnproven {
		return verdict
	}
	// The pod may be the very reason why the signal is bad.
	if r.RollingBack && (!verdict.Pods[0].Serving || verdict.Pods[0].Unsettled) {
		return verdict
	}
	return Verdict{Await: AwaitHealth, Wave: verdict.Wave, Pods: verdict.Pods}
}

func decideIfHealthy(w *workload.View, r Rules) Verdict {
	if len(w.Surged) == 0 {
		return nextMove(w, r)
	}
	finish := finishSurge(w, r)
	if finish.Await == Nothing || r.SurgeWidth == 0 {
		return finish
	}
	if next := nextMove(w, r); next.Await == Nothing && (next.Surge || next.Wave == Harmless) && !r.LacksRoom {
		return next
	}
	return finish
}

func nextMove(w *workload.View, r Rules) Verdict {
	switch {
	case len(w.ToMove) == 0:
		return Verdict{Await: AwaitReplacement}
	case w.NamespaceTerminating:
		return Verdict{Await: AwaitNamespaceDeletion, Pods: w.ToMove}
	case unacceptedLoss(w.Losses, r.Accepted) != nil:
		return Verdict{Await: AwaitLossConsent}
	case w.Manual:
		return Verdict{Await: AwaitPerson, Wave: Outage, Pods: leaderLast(w.ToMove)}
	case w.Lifecycle == workload.RunsToCompletion && !r.accepts(finding.Job, w):
		return Verdict{Await: AwaitJob, Pods: w.ToMove}
	case cannotLeave(w, r.Returns):
		return Verdict{Await: AwaitReturnsConsent, Pods: w.ToMove}
	case w.Lifecycle == workload.Placeholder && replacementIsUnderWay(w):
		return Verdict{Await: AwaitReplacement}
	case w.Lifecycle != workload.Replicated:
		return evictWithinPDB(Verdict{Pods: w.ToMove, Wave: Disruptive, NeedsNoRoom: true})
	case w.Replicas == 0:
		return Verdict{Await: AwaitController}
	}
	if failed := keep(w.ToMove, func(pod workload.Pod) bool { return costsNothing(w, r, pod) }); len(failed) > 0 {
		verdict := evictWithinPDB(Verdict{Pods: failed, Wave: Harmless})
		if canGo := verdict.Await == Nothing && !r.LacksRoom; canGo || len(failed) == len(w.ToMove) {
			return verdict
		}
	}
	return moveAvailablePod(w, r)
}

// replacementIsUnderWay is for placeholders, which may be real work after all. One that finds a node has to start there
// before the next goes.
func replacementIsUnderWay(w *workload.View) bool {
	unavailableToMove := keep(w.ToMove, func(pod workload.Pod) bool { return !pod.Available })
	return w.Stopping > 0 || w.Scheduled-w.Available > len(unavailableToMove)
}

func moveAvailablePod(w *workload.View, r Rules) Verdict {
	if stuckSinceBeforeRun := w.Baseline.Changing && !r.RolloutMayGoOn; w.Changing() && !stuckSinceBeforeRun {
		return Verdict{Await: AwaitController}
	}
	// The extra pods of a stuck rollout are not spare, so no more count as available than are wanted.
	down := w.Required - min(w.Available, w.Replicas)
	surges := Surges(w, r.Surge)
	available := keep(leaderLast(w.ToMove), func(pod workload.Pod) bool { return pod.Available })
	if (r.SurgeWidth > 0 || r.AwaitsQuota) && !r.NoRoomToSurge {
		return widenSurge(w, r, available, down)
	}
	atLimit := down >= maxUnavailable(w)
	oneAtATime := surges || r.ReplacementFailing
	if atLimit || oneAtATime && down > 0 || len(available) == 0 {
		return Verdict{Await: AwaitReplacement}
	}
	if r.Relapsed || r.Unsettled > 0 && max(down, 0)+r.Unsettled >= maxUnavailable(w) {
		// A rollback takes back the very pod that has not settled, which may never do so where it is.
		available = keep(w.ToMove, func(pod workload.Pod) bool { return pod.Available && pod.Unsettled })
		if !r.RollingBack || len(available) == 0 {
			return Verdict{Await: AwaitSettling}
		}
	}
	if r.PeerIsDown {
		return Verdict{Await: AwaitPeer}
	}
	return chooseMove(w, r, available, down)
}

// chooseMove is for a workload that may have one more pod in flight.
func chooseMove(w *workload.View, r Rules, available []workload.Pod, down int) Verdict {
	verdict := Verdict{Wave: KeepsServing, Pods: keep(available, func(pod workload.Pod) bool { return !pod.WaitsForEarlierOrdinal })}
	if w.MayReturn() {
		verdict.Wave = Disruptive
	}
	spare := keep(verdict.Pods, func(pod workload.Pod) bool { return downtimeFinding(w, pod) == "" })
	switch {
	case len(verdict.Pods) == 0:
		return Verdict{Await: AwaitEarlierOrdinal}
	case Surges(w, r.Surge) && !r.NoRoomToSurge:
		verdict.Surge = true
		return verdict
	case len(spare) > 0 && r.keepsLastOldPod():
		return Verdict{Await: AwaitSettling}
	case len(spare) > 0:
		verdict.Pods, verdict.More = spare, moreAtOnce(w, r, down)
		return evictWithinPDB(verdict)
	case down > 0:
		return Verdict{Await: AwaitReplacement}
	}
	return stopLastPod(w, r, verdict.Pods)
}

// widenSurge starts more replacements. That takes no pod away, so neither the PDB nor the limit on unavailable pods applies.
func widenSurge(w *workload.View, r Rules, available []workload.Pod, down int) Verdict {
	room := r.SurgeWidth - max(len(w.Surged), down)
	switch {
	case room <= 0 || r.ReplacementFailing || len(available) == 0:
		return Verdict{Await: AwaitReplacement}
	case r.Relapsed:
		return Verdict{Await: AwaitSettling}
	case r.PeerIsDown:
		return Verdict{Await: AwaitPeer}
	}
	return Verdict{Wave: KeepsServing, Surge: true, Pods: available, More: room - 1}
}

func stopLastPod(w *workload.View, r Rules, pods []workload.Pod) Verdict {
	permitted := keep(pods, func(pod workload.Pod) bool { return mayStop(w, r, pod) })
	if len(permitted) == 0 {
		return Verdict{Await: AwaitDowntimeConsent, Pods: pods}
	}
	verdict := Verdict{Pods: permitted, Wave: Outage, Alone: w.Webhook != nil}
	if RestartsInAnyUpgrade(w) {
		verdict.Wave = Disruptive
	}
	return evictWithinPDB(verdict)
}

// leaderLast leaves the leader out for as long as another pod has to move.
func leaderLast(pods []workload.Pod) []workload.Pod {
	if followers := keep(pods, func(pod workload.Pod) bool { return !pod.Leader }); len(followers) > 0 {
		return followers
	}
	return pods
}

func (r Rules) keepsLastOldPod() bool { return r.OldPodsToKeep > 0 && r.OldPods <= r.OldPodsToKeep }

// finishSurge evicts the detached pods that the workload is available without.
func finishSurge(w *workload.View, r Rules) Verdict {
	serving := keep(w.Surged, func(pod workload.Pod) bool { return pod.Available })
	verdict := Verdict{Pods: w.Surged, Wave: Harmless, NeedsNoRoom: true}
	switch spare := len(serving) - w.Missing(); {
	case w.Missing() == 0:
	case spare > 0 && (!r.ReplacementFailing || w.Unschedulable || r.QuotaRefusesSurge):
		// An old pod may be what keeps a replacement from being created or scheduled.
	case r.QuotaRefusesSurge && -spare < maxUnavailable(w) && w.Available+len(serving) > 1 && w.Stopping == 0 && len(serving) > 0:
		// Only the old pod's quota can let its replacement start, as without a surge.
		verdict.Wave = KeepsServing
	case r.ExtraCopyStuck && r.accepts(finding.Downtime, w):
		// Where only a leader is ever Ready, the replacement waits for the old pod to go.
		if len(serving) > 0 {
			verdict.Wave = Outage
		}
	default:
		return Verdict{Await: AwaitReplacement}
	}
	awaitsFirstToSettle := r.keepsLastOldPod() || r.Settling && w.SurgeWidth > 0 && verdict.Wave == Harmless
	switch {
	case unacceptedLoss(w.Losses, r.Accepted) != nil:
		return Verdict{Await: AwaitLossConsent}
	case !mayStop(w, r, w.Surged[0]) && len(serving) <= 1:
		return Verdict{Await: AwaitReplacement}
	case w.Available > 0 && (r.Relapsed || awaitsFirstToSettle):
		return Verdict{Await: AwaitSettling}
	}
	if w.Replicas > maxReplicasByTurns && len(w.HealthChecks) == 0 {
		verdict.More = max(min(len(serving)-w.Missing(), w.PDB.AllowedForItAlone)-1, 0)
	}
	return evictWithinPDB(verdict)
}

// downtimeFinding is the last-pod rule. If stopping the pod would leave its workload, or its part of a custom resource,
// with no available pod, it returns the ID of the finding that says so. Otherwise it returns "".
func downtimeFinding(w *workload.View, pod workload.Pod) string {
	others := w.Available
	if !pod.Detached {
		others--
	}
	switch {
	case !pod.Serving || w.Replicas == 0:
		return ""
	case others <= 0:
		return finding.Downtime.ID(w.ID)
	case pod.Part != nil && pod.Part.Available <= 1:
		return finding.Downtime.ID(pod.Part.ID)
	}
	return ""
}

// mayStop reports whether stopping the pod causes no downtime, or only downtime that is permitted.
func mayStop(w *workload.View, r Rules, pod workload.Pod) bool {
	id := downtimeFinding(w, pod)
	return id == "" || r.Accepted.Cover(id) || r.accepts(finding.Downtime, w) || RestartsInAnyUpgrade(w)
}

// RestartsInAnyUpgrade reports whether the workload is an add-on with one replica, whose downtime needs no consent.
func RestartsInAnyUpgrade(w *workload.View) bool { return w.AddOn && w.Replicas == 1 }

// NeedsSurge reports whether evicting a pod would cause downtime, or would be refused by a PDB for good.
func NeedsSurge(w *workload.View) bool {
	blocked := w.PDB.Blocking != nil || w.PDB.BlockingWhileDegraded != nil
	return w.Required == 1 || w.Required > 0 && blocked
}

// Surges reports whether the workload's replacements start first, given the --surge flag.
func Surges(w *workload.View, surge bool) bool { return surge && w.CanSurge && NeedsSurge(w) }

// SurgeWidth is how many of the workload's replacements may start at once, for speed alone. Those of a workload that
// may come back to the cordoned nodes would all be in vain, and among those of a broken one a new failure would not show.
func SurgeWidth(w *workload.View) int {
	if !w.CanSurge || w.MayReturn() || w.Manual || w.Baseline.Broken() {
		return 0
	}
	return w.SurgeWidth
}

// maxUnavailable is how many pods may be unavailable at once by the drain's own rule. A PDB can only lower it.
func maxUnavailable(w *workload.View) int {
	switch {
	case w.MaxUnavailable > 0:
		return w.MaxUnavailable
	case w.Webhook != nil || w.DNS:
		return 1
	case w.PDB.SetsThePace && !w.Members:
		return max(w.Replicas, 1)
	}
	return w.RolloutUnavailable
}

// moreAtOnce saves work for a large Deployment: it is how many more pods may be evicted along with the first, without
// asking Decide again. The first eviction always goes alone, because some checks apply only once a pod is down.
func moreAtOnce(w *workload.View, r Rules, down int) int {
	if w.Replicas <= maxReplicasByTurns || down <= 0 || w.Live >= w.Replicas || !w.Interchangeable || w.MayReturn() || len(w.HealthChecks) > 0 {
		return 0
	}
	atOnce := min(maxUnavailable(w)-down, w.Available-1, w.PDB.AllowedForItAlone)
	if r.OldPodsToKeep > 0 {
		atOnce = min(atOnce, r.OldPods-r.OldPodsToKeep)
	}
	return max(atOnce-1, 0)
}

// costsNothing reports whether the pod has failed, and a replacement would be ready no later than the pod itself.
func costsNothing(w *workload.View, r Rules, pod workload.Pod) bool {
	if pod.Serving || !hasFailed(w, r, pod) {
		return false
	}
	mayBeStarting := !pod.Failing && w.Baseline.Unavailable == 0
	// A pod that has just come back would be replaced on the same node, and a workload's only pod may be Ready sooner than
	// a new one.
	worthWaitingFor := r.Returns > 0 || w.Available == 0 && Surges(w, r.Surge)
	if mayBeStarting && worthWaitingFor {
		return false
	}
	return true
}

// hasFailed reports whether a pod that is not serving should not be expected to serve again where it is. One that has
// only just turned unready has not failed: the members of a quorum do that together when one of them moves.
func hasFailed(w *workload.View, r Rules, pod workload.Pod) bool {
	noWorseThanBefore := w.Missing() == 0
	switch {
	case pod.UnreadyFor >= unreadyLimit:
		return true
	case pod.UnreadyBeforeRun:
		return w.Baseline.Unavailable > 0 || noWorseThanBefore
	case pod.NeverReady:
		// It is on machines that are being given up, or else it replaces a pod that had failed before the run.
		return r.RollingBack || noWorseThanBefore
	}
	return noWorseThanBefore && (w.Baseline.Crashing || w.Baseline.UnreadyAccepted)
}

// cannotLeave reports whether evicting its pods would only bring them back to the same nodes.
func cannotLeave(w *workload.View, returns int) bool {
	return w.NodeName != "" || returns >= maxReturns
}

func unacceptedLoss(losses []workload.Loss, accepted finding.Consents) *workload.Loss {
	for i, loss := range losses {
		if !accepted.Cover(loss.Consent.ID, loss.Consent.Covers...) {
			return &losses[i]
		}
	}
	return nil
}

func (r Rules) accepts(kind finding.Kind, w *workload.View) bool {
	return len(r.Accepted) > 0 && r.Accepted.Cover(kind.ID(w.ID))
}

func evictWithinPDB(verdict Verdict) Verdict {
	allowed := keep(verdict.Pods, func(pod workload.Pod) bool { return pod.PDBAllows })
	if len(allowed) == 0 {
		return Verdict{Await: AwaitPDB, Pods: verdict.Pods}
	}
	verdict.Pods = allowed
	return verdict
}

// keep returns the pods that match. It makes no copy in the usual cases, where all do or none does: a copy for every
// move would make a large workload quadratic.
func keep(pods []workload.Pod, matches func(workload.Pod) bool) []workload.Pod {
	fails := func(pod workload.Pod) bool { return !matches(pod) }
	for len(pods) > 0 && fails(pods[0]) {
		pods = pods[1:]
	}
	if !slices.ContainsFunc(pods, fails) {
		return pods
	}
	return slices.DeleteFunc(slices.Clone(pods), fails)
}
