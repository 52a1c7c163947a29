package drain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// A workload that waits for another is not told when that one changes, so it looks again this often.
const peerRecheck = time.Second

// membersOf lists the workloads of a group. The cluster is indexed when the first is asked for, as few have any.
func (d *Drainer) membersOf(group workload.Group) []*cluster.Workload {
	if d.groups == nil {
		d.groups = map[workload.Group][]*cluster.Workload{}
		for _, w := range d.state.Workloads() {
			d.noteGroups(w)
		}
	}
	return d.groups[group]
}

// noteGroups never forgets a workload, since one of a custom kind is gone for as long as it has no pod.
func (d *Drainer) noteGroups(w *cluster.Workload) {
	if d.groups == nil || workload.LifecycleOf(d.state, w) != workload.Replicated || w.Kind == cluster.KindDaemonSet {
		return
	}
	for _, group := range d.describer.Pacing(w).Groups {
		if !slices.ContainsFunc(d.groups[group], func(known *cluster.Workload) bool { return known.UID == w.UID }) {
			d.groups[group] = append(d.groups[group], w)
		}
	}
}

// awaitPeers is nil unless a workload that this one takes turns with lacks a pod, or has a member that has not settled.
func (w *workloadDrain) awaitPeers() *waiting.Wait {
	if follower := w.followerOnOtherPool(); follower != nil {
		w.recheckAt(w.drain.state.Now.Add(peerRecheck))
		return new(waiting.New(waiting.ForTurn, waiting.Untimed, w.view.ID, "its leader goes last, after pod "+follower.Name+" has left pool "+follower.Pool()))
	}
	for _, group := range w.view.Groups {
		for _, peer := range w.drainer.membersOf(group) {
			if peer.UID == w.workload.UID {
				continue
			}
			if wait := w.awaitPeer(cmp.Or(w.drain.state.Workload(peer.UID), peer), group); wait != nil {
				w.recheckAt(w.drain.state.Now.Add(peerRecheck))
				return wait
			}
		}
	}
	return nil
}

// followerOnOtherPool is a pod that another drain has to move before this one moves the leader, or nil.
func (w *workloadDrain) followerOnOtherPool() *cluster.Pod {
	if len(w.view.ToMove) == 0 || !leaderLast(w.view.ToMove)[0].Leader {
		return nil
	}
	for _, pod := range w.workload.Pods {
		if pod.Live() && w.drainer.isOnEmptyingNode(pod) && !w.drain.mustMove(pod) && !w.view.IsLeader(pod) {
			return pod
		}
	}
	return nil
}

func (w *workloadDrain) awaitPeer(peer *cluster.Workload, group workload.Group) *waiting.Wait {
	d, view := w.drainer, w.drainer.describe(peer)
	wait := waiting.New(waiting.ForTurn, waiting.Untimed, w.view.ID, fmt.Sprintf("it takes turns with %s, in %s, which ", view.ID, group.Name))
	switch {
	case w.drain.leavesPending(peer, view):
		return nil
	case view.Stopping == 0 && view.Missing() > 0 && view.LeastHealthy != nil && view.LeastHealthy.Problem.Code != "":
		// The way back may be what cures it.
		if w.drain.request.RollingBack || w.accepted(finding.Unhealthy) {
			return nil
		}
		wait.Reason += "has a pod down: " + view.LeastHealthy.Problem.String()
		return new(wait.WithFixOrRollback("Fix that pod, or accept the finding to have pods of both down at once.").WithFinding(finding.Unhealthy.ID(w.view.ID)))
	case view.Missing() > 0 || view.Stopping > 0 || len(view.Detached) > 0:
		wait.Reason += "has a pod down"
		return &wait
	case group.ByZone && view.Available < view.Replicas && !w.accepted(finding.Unhealthy):
		wait.Level, wait.Reason = waiting.Failing, wait.Reason+fmt.Sprintf("has only %d of its %d pods available", view.Available, view.Replicas)
		return new(wait.WithFix("Fix those pods, or accept the finding to have pods of two zones down at once.").WithFinding(finding.Unhealthy.ID(w.view.ID)))
	case !view.Members || view.Baseline.Broken():
		return nil
	}
	for _, pod := range peer.Pods {
		if at := d.settlesAt(pod, view.Settle); pod.Ready() && d.state.Now.Before(at) {
			wait.Until, wait.Reason = at, wait.Reason+"has a pod that is settling"
			// A pod that keeps restarting never settles, and its own workload may have nothing left to move.
			if pod.Restarts == 0 && (w.lastWait == nil || d.state.Now.Sub(w.lastWait.Since) <= time.Duration(view.Replicas+1)*view.Settle) {
				wait.Level = waiting.Timed
			}
			return &wait
		}
	}
	return nil
}
