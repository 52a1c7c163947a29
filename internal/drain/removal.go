package drain

import (
	"fmt"
	"maps"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// Vacated is all that the world must confirm before it removes the emptied nodes.
func (r *Report) Vacated() cluster.Vacated { return r.drain.vacated(r.drain.workloads) }

// VacatedOf is Vacated for some of the Releasable nodes.
func (r *Report) VacatedOf(nodes []*cluster.Node) cluster.Vacated {
	var workloads []*workloadDrain
	for _, node := range nodes {
		workloads = append(workloads, r.drain.workloadsMovedOff(node.Name)...)
	}
	return r.drain.vacated(workloads)
}

func (n *nodeDrain) vacated(workloads []*workloadDrain) cluster.Vacated {
	vacated := cluster.Vacated{Attached: slices.Sorted(maps.Keys(n.volumesThatStay(n.request.Nodes)))}
	for _, w := range slices.Compact(sortedWorkloads(slices.Values(workloads))) {
		for _, pod := range w.leftBehind {
			vacated.Leave = append(vacated.Leave, pod.UID)
		}
		needed := w.status.mustHave
		for _, pod := range w.workload.Pods {
			if needed > 0 && workload.Available(n.state, pod) && !n.mustMove(pod) && !n.drainer.requests.of(pod).Evicts() {
				vacated.Serving = append(vacated.Serving, pod.UID)
				needed--
			}
		}
	}
	return vacated
}

// volumesThatStay are those of the pods that go with the nodes, and those that the operator has given up on.
func (n *nodeDrain) volumesThatStay(set cluster.NodeSet) map[string]bool {
	stay := map[string]bool{}
	for _, node := range n.state.NodesIn(set) {
		for _, volume := range n.state.AttachedTo(node.Name) {
			mounts := func(pod *cluster.Pod) bool {
				return !pod.Finished() && slices.ContainsFunc(pod.Claims(), func(claim cluster.Key) bool { return n.state.Claims[claim].Volume == volume })
			}
			if slices.ContainsFunc(n.state.PodsOn(node.Name), mounts) || n.drainer.settings.Accepted.Cover(finding.Attached.ID(volume)) {
				stay[volume] = true
			}
		}
	}
	return stay
}

// awaitStorage lists what keeps the nodes once the pods have left. The data may be newer than the plan, and have no pod.
func (n *nodeDrain) awaitStorage(set cluster.NodeSet) []waiting.Wait {
	var waits []waiting.Wait
	nodes, stay := n.state.NodesIn(set), n.volumesThatStay(set)
	accepted := func(id string) bool { return n.drainer.settings.Accepted.Cover(id) }
	for _, node := range nodes {
		// Deleting a node under an attached volume costs the pod that needs it minutes, until the detach is forced.
		for _, volume := range slices.Sorted(maps.Values(n.state.AttachedTo(node.Name))) {
			if !stay[volume] {
				wait := waiting.New(waiting.ForVolume, waiting.Untimed, "volume "+volume, "it is still attached to node "+node.Name)
				waits = append(waits, wait.WithFix("Look at its VolumeAttachment and at the node's CSI driver.").WithFinding(finding.Attached.ID(volume)))
			}
		}
	}
	for _, loss := range workload.LocalVolumeLosses(n.state, set.Has) {
		if loss.Claim != (cluster.Key{}) && !loss.NamedBy(n.state, accepted) {
			reason := fmt.Sprintf("it holds the data of claim %s on node %s, and is deleted with the pool", loss.Claim, loss.Node.Name)
			wait := waiting.New(waiting.ForConsent, waiting.Blocked, "volume "+loss.Name, reason)
			waits = append(waits, wait.WithFix("Copy the data first, then delete the claim or accept the finding.").WithFinding(loss.Finding()))
		}
	}
	for _, loss := range workload.DaemonSetLosses(n.state, nodes) {
		if !accepted(loss.Consent.ID) {
			waits = append(waits, explainLoss(&loss))
		}
	}
	return waits
}
