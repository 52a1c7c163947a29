package drain

import (
	"fmt"
	"maps"
	"slices"

	"poolmigrate/internal/cluster"
)

// Vacated is all that the world must confirm before it removes nodes of the emptied pool.
func (r *Report) Vacated() cluster.Vacated {
	e := r.of
	vacated := cluster.Vacated{Attached: slices.Sorted(maps.Keys(e.volumesThatStay()))}
	for _, en := range sortedEntries(slices.Values(e.entries)) {
		for _, pod := range en.left {
			vacated.Leave = append(vacated.Leave, pod.UID)
		}
		needed := en.keep
		for _, pod := range en.workload.Pods {
			if needed > 0 && Available(e.state, pod) && !e.onSource(pod) && !e.requests.evicted(pod) {
				vacated.Serving = append(vacated.Serving, pod.UID)
				needed--
			}
		}
	}
	return vacated
}

// volumesThatStay are those of the pods that go with the pool, and those that the operator has given up on.
func (e *emptying) volumesThatStay() map[string]bool {
	stay := map[string]bool{}
	for _, node := range e.state.NodesOf(e.Source) {
		attached := e.state.AttachedTo(node.Name)
		if len(attached) == 0 {
			continue
		}
		for _, pod := range e.state.PodsOn(node.Name) {
			for _, claim := range pod.Claims() {
				if !pod.Finished() {
					stay[e.state.Claims[claim].Volume] = true
				}
			}
		}
		for _, volume := range attached {
			if e.policy.Accepted.Cover(Attached.About(volume)) {
				stay[volume] = true
			}
		}
	}
	return stay
}

// awaitVolumes lists the volumes that moved pods have left attached. Deleting a node under one costs the pod that needs
// it minutes, until the detach is forced.
func (e *emptying) awaitVolumes() []Wait {
	var waits []Wait
	stay := e.volumesThatStay()
	for _, node := range e.state.NodesOf(e.Source) {
		for _, volume := range slices.Sorted(maps.Values(e.state.AttachedTo(node.Name))) {
			if !stay[volume] {
				waits = append(waits, Wait{
					Object: "volume " + volume, Reason: "it is still attached to node " + node.Name, Finding: Attached.About(volume),
					Fix: "Look at its VolumeAttachment and at the node's CSI driver.",
				})
			}
		}
	}
	return append(waits, e.awaitLocalVolumes()...)
}

// awaitLocalVolumes lists the data that is still on the pool's nodes. It may be newer than the plan, and have no pod.
func (e *emptying) awaitLocalVolumes() []Wait {
	var waits []Wait
	accepted := func(id string) bool { return e.policy.Accepted.Cover(id) }
	for _, loss := range LocalVolumeLosses(e.state, func(node *cluster.Node) bool { return node.Pool() == e.Source }) {
		if loss.Claim != (cluster.Key{}) && !loss.NamedBy(e.state, accepted) {
			waits = append(waits, Wait{
				Object: "volume " + loss.Name, Finding: loss.Finding(), Trouble: true, Hopeless: true,
				Reason: fmt.Sprintf("it holds the data of claim %s on node %s, and is deleted with the pool", loss.Claim, loss.Node.Name),
				Fix:    "Copy the data first, then delete the claim or accept the finding.",
			})
		}
	}
	for _, loss := range DaemonSetLosses(e.state, e.state.NodesOf(e.Source)) {
		if !accepted(loss.Consent.ID) {
			wait := hopeless(loss.Pod, "it "+loss.Cause, loss.Fix, loss.Consent.ID)
			wait.Object = loss.Pod.Workload().ID()
			waits = append(waits, *wait)
		}
	}
	return waits
}
