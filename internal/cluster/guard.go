package cluster

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/display"
)

// Vacated describes nodes that may be removed. Each is cordoned, so that no pod can land on it between the
// check and its removal, and all below holds.
type Vacated struct {
	// Leave are the only pods that may be on them, besides finished, mirror and DaemonSet pods.
	Leave []types.UID
	// Attached are the only PersistentVolumes that may be attached to them.
	Attached []string
	// Serving are pods that must still be Ready and not terminating, on a node that exists and is Ready.
	Serving []types.UID
}

// Objection says what, in a fresh reading of the cluster, speaks against removing these nodes.
func (v Vacated) Objection(now *State, nodes NodeSet) error {
	pool := nodes.Pool
	for _, node := range now.NodesIn(nodes) {
		for _, pod := range now.PodsOn(node.Name) {
			if pod.Movable() && !slices.Contains(v.Leave, pod.UID) {
				return fmt.Errorf("pod %s is still on node %s of pool %s", pod.Key(), node.Name, pool)
			}
		}
		for _, volume := range slices.Sorted(maps.Values(now.AttachedTo(node.Name))) {
			if !slices.Contains(v.Attached, volume) {
				return fmt.Errorf("volume %s is still attached to node %s of pool %s", volume, node.Name, pool)
			}
		}
		if !node.Unschedulable {
			return fmt.Errorf("node %s of pool %s is not cordoned", node.Name, pool)
		}
	}
	for _, uid := range v.Serving {
		switch pod := now.Pod(uid); {
		case pod == nil:
			return fmt.Errorf("a pod that took over from pool %s has gone", pool)
		case !pod.Serving():
			return fmt.Errorf("pod %s, which took over from pool %s, is no longer serving", pod.Key(), pool)
		}
	}
	return nil
}

// NeedsVacating reports whether the resize would take nodes, which GKE must not drain, from zones of these sizes.
func (a *ResizePool) NeedsVacating(sizes map[string]int) bool {
	return !a.DrainedByGKE && slices.ContainsFunc(slices.Collect(maps.Values(sizes)), func(size int) bool { return size > a.PerZone })
}

// Objection names a host that the change would remove with a VM on it.
func (a *ChangeGroup) Objection(group *Group) error {
	for _, host := range group.Hosts {
		goes := a.Verb == VerbDeleteGroup || a.Verb == VerbRemoveHosts && slices.Contains(a.Remove, host.Name)
		if goes && len(host.VMs) > 0 {
			return fmt.Errorf("host %s of node group %s still runs %s", host.Name, a.Group, display.Some(host.VMs, 3))
		}
	}
	return nil
}
