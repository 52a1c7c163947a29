package cluster

import (
	"fmt"
	"maps"
	"slices"
)

// Objection says what, in a fresh reading of the cluster, speaks against the deletion. It leaves the Identity to the caller.
func (a *DeletePool) Objection(now *State) error {
	for _, node := range now.NodesOf(a.Name) {
		for _, pod := range now.PodsOn(node.Name) {
			if pod.Movable() && !slices.Contains(a.Leave, pod.UID) {
				return fmt.Errorf("pod %s is still on node %s of pool %s", pod.Key(), node.Name, a.Name)
			}
		}
		for _, volume := range slices.Sorted(maps.Values(now.AttachedTo(node.Name))) {
			if !slices.Contains(a.Attached, volume) {
				return fmt.Errorf("volume %s is still attached to node %s of pool %s", volume, node.Name, a.Name)
			}
		}
	}
	for _, uid := range a.Serving {
		switch pod := now.Pod(uid); {
		case pod == nil:
			return fmt.Errorf("a pod that took over from pool %s has gone", a.Name)
		case !pod.Serving():
			return fmt.Errorf("pod %s, which took over from pool %s, is no longer serving", pod.Key(), a.Name)
		}
	}
	return nil
}

// Objection names a host that the change would remove with a VM on it.
func (a *ChangeGroup) Objection(group *Group) error {
	for _, host := range group.Hosts {
		goes := a.Verb == VerbDeleteGroup || a.Verb == VerbRemoveHosts && slices.Contains(a.Remove, host.Name)
		if goes && len(host.VMs) > 0 {
			return fmt.Errorf("host %s of node group %s still runs %s", host.Name, a.Group, Some(host.VMs, 3))
		}
	}
	return nil
}
