package drain

import (
	"maps"
	"slices"

	"poolmigrate/internal/cluster"
)

// Deletion returns the action that deletes the emptied pool, with all that the world must confirm first.
func (r *Report) Deletion(identity cluster.Identity) *cluster.DeletePool {
	e := r.of
	deletion := &cluster.DeletePool{Name: e.Source, Identity: identity, Attached: slices.Sorted(maps.Keys(e.volumesThatStay()))}
	for _, en := range sortedEntries(slices.Values(e.entries)) {
		for _, pod := range en.left {
			deletion.Leave = append(deletion.Leave, pod.UID)
		}
		needed := en.keep
		for _, pod := range en.workload.Pods {
			if needed > 0 && Available(e.state, pod) && !e.onSource(pod) && !e.requests.evicted(pod) {
				deletion.Serving = append(deletion.Serving, pod.UID)
				needed--
			}
		}
	}
	return deletion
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
			if e.policy.Accepted[Attached.About(volume)] {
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
	return waits
}
