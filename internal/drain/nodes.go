package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/waiting"
)

// nodeCache keeps what only a change to a node, or a new DaemonSet, can alter.
type nodeCache struct {
	// uncordoned and joining are by pool.
	uncordoned, joining map[string][]*cluster.Node
	daemonSets          []*cluster.Workload
	// wereReady are the nodes that have been seen ready for pods. A DaemonSet pod that fails later holds no drain up.
	wereReady map[types.UID]bool
}

func (c *nodeCache) forget() {
	c.uncordoned, c.joining = map[string][]*cluster.Node{}, map[string][]*cluster.Node{}
}

// nodeSets has at most one set for each pool. A run has few pools, so a list is quicker than a map.
type nodeSets []cluster.NodeSet

func (sets nodeSets) of(pool string) cluster.NodeSet {
	for _, set := range sets {
		if set.Pool == pool {
			return set
		}
	}
	return cluster.NodeSet{}
}

func (sets nodeSets) with(nodes cluster.NodeSet) nodeSets {
	return append(slices.DeleteFunc(sets, func(set cluster.NodeSet) bool { return set.Pool == nodes.Pool }), nodes)
}

// MarkEmptying keeps pods from being moved to these nodes during this pass and the next, and returns those that are not cordoned.
func (d *Drainer) MarkEmptying(nodes cluster.NodeSet) []*cluster.Node {
	d.emptying, d.emptyingInPass = d.emptying.with(nodes), d.emptyingInPass.with(nodes)
	return d.uncordoned(nodes)
}

// IsEmptying reports whether a node, which may be nil, is being emptied.
func (d *Drainer) IsEmptying(node *cluster.Node) bool {
	return node != nil && d.emptying.of(node.Pool()).Has(node)
}

// isOnEmptyingNode spares a look at the pod's node.
func (d *Drainer) isOnEmptyingNode(pod *cluster.Pod) bool {
	return d.emptying.of(pod.Pool()).HasPod(pod)
}

// IsToBeEmptied adds the nodes that await their turn in a drain in batches.
func (d *Drainer) IsToBeEmptied(node *cluster.Node) bool {
	for _, n := range d.drains {
		if n.request.InBatches && node != nil && node.Pool() == n.request.Nodes.Pool {
			return true
		}
	}
	return d.IsEmptying(node)
}

func (d *Drainer) isOpen(node *cluster.Node) bool { return !d.IsEmptying(node) }

func (d *Drainer) uncordoned(set cluster.NodeSet) []*cluster.Node {
	nodes, known := d.nodes.uncordoned[set.Pool]
	if !known {
		nodes = slices.DeleteFunc(d.state.NodesIn(cluster.NodeSet{Pool: set.Pool}), func(node *cluster.Node) bool { return node.Unschedulable })
		d.nodes.uncordoned[set.Pool] = nodes
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node *cluster.Node) bool { return !set.Has(node) })
}

// anyNotYetCordoned reports whether a replacement could still land on a node that is being emptied.
func (d *Drainer) anyNotYetCordoned() bool {
	for _, set := range d.emptying {
		if len(d.uncordoned(set)) > 0 {
			return true
		}
	}
	return false
}

// Joining returns a wait for each node of a pool that has not yet been ready for pods. A node is Ready before its
// DaemonSet pods are, and an application that starts ahead of them fails. The nodes of the pool named like show which
// CSI drivers to expect, and which taints will be taken off.
func (d *Drainer) Joining(pool, like string) map[*cluster.Node]waiting.Wait {
	nodes, known := d.nodes.joining[pool]
	if !known {
		nodes = slices.Clone(d.state.NodesOf(pool))
	}
	nodes = slices.DeleteFunc(nodes, func(node *cluster.Node) bool { return d.nodes.wereReady[node.UID] })
	if d.nodes.joining[pool] = nodes; len(nodes) == 0 {
		return nil
	}
	waits, drivers, startup := map[*cluster.Node]waiting.Wait{}, d.commonDrivers(like), machine.StartupTaints(d.state, like)
	for _, node := range nodes {
		if wait := cmp.Or(d.awaitNode(node, drivers), d.awaitStartupTaints(node, startup)); wait != nil {
			waits[node] = *wait
		} else {
			d.nodes.wereReady[node.UID] = true
		}
	}
	return waits
}

func (d *Drainer) awaitNode(node *cluster.Node, drivers []string) *waiting.Wait {
	wait := waiting.New(waiting.ForNodes, waiting.Untimed, "node "+node.Name, "it is not Ready yet")
	if !node.Ready || slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
		return &wait
	}
	if d.nodes.daemonSets == nil {
		d.nodes.daemonSets = slices.DeleteFunc(d.state.Workloads(), func(w *cluster.Workload) bool { return w.Kind != cluster.KindDaemonSet || w.Owner == nil })
	}
	for _, w := range d.nodes.daemonSets {
		if wait := d.awaitDaemonSet(node, w); wait != nil {
			return wait
		}
	}
	for _, driver := range drivers {
		wait.Finding = finding.Unready.ID("csi-driver/" + driver)
		if _, registered := d.state.Drivers[node.Name][driver]; !registered && !d.settings.Accepted.Cover(wait.Finding) {
			wait.Reason = "CSI driver " + driver + " has not registered on it yet"
			return &wait
		}
	}
	return nil
}

func (d *Drainer) awaitStartupTaints(node *cluster.Node, taints []corev1.Taint) *waiting.Wait {
	for _, taint := range taints {
		if id := finding.Unready.ID("taint/" + taint.Key); node.HasTaint(taint) && !d.settings.Accepted.Cover(id) {
			wait := waiting.New(waiting.ForNodes, waiting.Untimed, "node "+node.Name, "it still has the startup taint "+taint.ToString())
			return new(wait.WithFixOrRollback("Look at the agent that should take it off.").WithFinding(id))
		}
	}
	return nil
}

func (d *Drainer) awaitDaemonSet(node *cluster.Node, w *cluster.Workload) *waiting.Wait {
	if w.Gone() || w.Owner.Deleting || d.baselines[w.UID].Unavailable > 0 || d.accepted(finding.Unready, w) {
		return nil
	}
	wait := waiting.New(waiting.ForNodes, waiting.Untimed, w.ID(), "it has no pod on node "+node.Name+" yet").WithFinding(finding.Unready.ID(w.ID()))
	pods := d.state.PodsOn(node.Name)
	i := slices.IndexFunc(pods, func(pod *cluster.Pod) bool { return pod.Workload() == w && pod.Live() })
	switch {
	case i < 0:
		if why := d.placer.Suits(fit.FromTemplate(w.Owner), node); why != nil && (why.Cause == fit.Selector || why.Cause == fit.Taint) {
			return nil
		}
	case pods[i].Ready():
		return nil
	case pods[i].Problem.Code == "":
		wait.Pod, wait.Reason = pods[i].Name, fmt.Sprintf("pod %s on node %s is not Ready yet", pods[i].Name, node.Name)
	default:
		wait.Pod, wait.Reason = pods[i].Name, fmt.Sprintf("pod %s on node %s is not Ready: %s", pods[i].Name, node.Name, pods[i].Problem)
		wait = wait.WithFixOrRollback("Fix the DaemonSet.")
		wait.Level = waiting.Failing
	}
	return &wait
}

// commonDrivers are the CSI drivers that every node of the pool has.
func (d *Drainer) commonDrivers(pool string) []string {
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
