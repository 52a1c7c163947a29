package drain

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// nodeCache keeps what only a change to a node can alter.
type nodeCache struct {
	open, joining map[string][]*cluster.Node
	daemonSets    []*cluster.Owner
	// arrived are the nodes that have been seen ready for pods. An agent that fails later does not hold a drain up.
	arrived map[types.UID]bool
}

func (c *nodeCache) forget() { c.open, c.joining, c.daemonSets = nil, nil, nil }

// Close keeps pods from being moved to a pool, and returns its nodes that are not cordoned yet. It lasts for one pass.
func (d *Drain) Close(pool string) []*cluster.Node {
	d.closed[pool], d.closing[pool] = true, true
	return d.openNodes(pool)
}

func (d *Drain) openNodes(pool string) []*cluster.Node {
	open, known := d.nodes.open[pool]
	if !known {
		open = slices.DeleteFunc(slices.Clone(d.state.NodesOf(pool)), func(node *cluster.Node) bool { return node.Unschedulable })
		if d.nodes.open == nil {
			d.nodes.open = map[string][]*cluster.Node{}
		}
		d.nodes.open[pool] = open
	}
	return open
}

// anyClosedNodeOpen reports whether a replacement could still land on a pool that is being emptied.
func (d *Drain) anyClosedNodeOpen() bool {
	for pool := range d.closed {
		if len(d.openNodes(pool)) > 0 {
			return true
		}
	}
	return false
}

// Joining returns a wait for each node of a pool that has not yet been ready for pods. A node is Ready before its
// agents are, and an application that starts ahead of them fails. The nodes of the pool named like show which CSI
// drivers to expect.
func (d *Drain) Joining(pool, like string) map[*cluster.Node]Wait {
	nodes, known := d.nodes.joining[pool]
	if !known {
		nodes = slices.Clone(d.state.NodesOf(pool))
	}
	nodes = slices.DeleteFunc(nodes, func(node *cluster.Node) bool { return d.nodes.arrived[node.UID] })
	if d.nodes.joining == nil {
		d.nodes.joining = map[string][]*cluster.Node{}
	}
	d.nodes.joining[pool] = nodes
	if len(nodes) == 0 {
		return nil
	}
	waits := map[*cluster.Node]Wait{}
	drivers := d.commonDrivers(like)
	for _, node := range nodes {
		if wait := d.awaitNode(node, drivers); wait != nil {
			waits[node] = *wait
		} else {
			d.nodes.arrived[node.UID] = true
		}
	}
	return waits
}

func (d *Drain) awaitNode(node *cluster.Node, drivers []string) *Wait {
	object := "node " + node.Name
	if !node.Ready || slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
		return &Wait{Object: object, Reason: "it is not Ready yet"}
	}
	for _, owner := range d.daemonSets() {
		if wait := d.awaitAgent(node, owner); wait != nil {
			return wait
		}
	}
	for _, driver := range drivers {
		finding := Unready.About("csi-driver/" + driver)
		if _, registered := d.state.Drivers[node.Name][driver]; !registered && !d.policy.Accepted.Cover(finding) {
			return &Wait{Object: object, Reason: fmt.Sprintf("CSI driver %s has not registered on it yet", driver), Finding: finding}
		}
	}
	return nil
}

func (d *Drain) awaitAgent(node *cluster.Node, daemonSet *cluster.Owner) *Wait {
	w := d.state.Workload(daemonSet.UID)
	if w == nil || daemonSet.Deleting || d.baselines[w.UID].Missing > 0 || d.accepted(Unready, w) {
		return nil
	}
	wait := &Wait{Object: w.ID(), Reason: "it has no pod on node " + node.Name + " yet", Finding: Unready.Of(w)}
	i := slices.IndexFunc(d.state.PodsOn(node.Name), func(pod *cluster.Pod) bool { return pod.Workload() == w && pod.Live() })
	if i < 0 {
		if why := d.placer.Suits(fit.FromTemplate(daemonSet), node); why != nil && (why.Cause == fit.Selector || why.Cause == fit.Taint) {
			return nil
		}
		return wait
	}
	pod := d.state.PodsOn(node.Name)[i]
	if pod.Ready() {
		return nil
	}
	wait.Pod, wait.Reason = pod.Name, fmt.Sprintf("pod %s on node %s is not Ready yet", pod.Name, node.Name)
	if pod.Problem.Reason != "" {
		wait.Reason, wait.Trouble = fmt.Sprintf("pod %s on node %s is not Ready: %s", pod.Name, node.Name, pod.Problem), true
		wait.Fix = "Fix the DaemonSet" + OrRollBack
	}
	return wait
}

func (d *Drain) daemonSets() []*cluster.Owner {
	if d.nodes.daemonSets == nil {
		d.nodes.daemonSets = slices.DeleteFunc(d.state.Owners(), func(o *cluster.Owner) bool { return o.Kind != cluster.KindDaemonSet })
	}
	return d.nodes.daemonSets
}

// commonDrivers are the CSI drivers that every node of the pool has.
func (d *Drain) commonDrivers(pool string) []string {
	var common []string
	for i, node := range d.state.NodesOf(pool) {
		drivers := d.state.Drivers[node.Name]
		if i == 0 {
			common = slices.Sorted(maps.Keys(drivers))
		}
		common = slices.DeleteFunc(common, func(driver string) bool { _, has := drivers[driver]; return !has })
	}
	return common
}

// Closed reports whether a pool is being emptied.
func (d *Drain) Closed(pool string) bool { return d.closed[pool] }
