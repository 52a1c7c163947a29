package twin

import (
	"maps"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/twin/cloud"
)

const (
	// The pods of a node that has gone still look as they did until they are collected.
	collectionTime = 50 * time.Second
	// GKE's own drain tries again this often, and stops honouring budgets after an hour.
	gkeDrainRetry    = 5 * time.Second
	gkeDrainPatience = time.Hour
)

// machines is what comes with a node.
type machines struct {
	daemonSets []*cluster.Owner
	// outfits are by the name of a pool of the snapshot, and outlast it.
	outfits map[string]outfit
}

// outfit is what one node of a pool had that no controller gave it.
type outfit struct {
	node, machineType string
	mirrors           []*cluster.Pod
	drivers           cluster.Drivers
}

func (t *Twin) startMachines(workloads []*cluster.Workload) {
	for _, workload := range workloads {
		if workload.Kind == cluster.KindDaemonSet && workload.Owner != nil {
			t.daemonSets = append(t.daemonSets, workload.Owner)
		}
		for _, pod := range workload.Pods {
			if pod.Node != "" && t.state.Node(pod.Node) == nil {
				t.After(collectionTime, func() { t.collect(pod) })
			}
		}
	}
	t.outfits = map[string]outfit{}
	for _, node := range t.state.Nodes() {
		if _, known := t.outfits[node.Pool()]; known || !node.Ready {
			continue
		}
		t.outfits[node.Pool()] = outfit{
			node: node.Name, machineType: node.Labels[corev1.LabelInstanceTypeStable], drivers: t.state.Drivers[node.Name],
			mirrors: slices.DeleteFunc(slices.Clone(t.state.PodsOn(node.Name)), func(pod *cluster.Pod) bool { return !pod.Mirror() }),
		}
	}
}

// outfitFor goes by the name, since a temporary pool's starts like its original's.
func (t *Twin) outfitFor(pool string) outfit {
	var closest outfit
	longest := -1
	for _, name := range slices.Sorted(maps.Keys(t.outfits)) {
		shared := 0
		for shared < min(len(name), len(pool)) && name[shared] == pool[shared] {
			shared++
		}
		if shared > longest {
			closest, longest = t.outfits[name], shared
		}
	}
	return closest
}

func (t *Twin) nodeAdded(in cloud.Instance) {
	t.addNode(machine.Node(t.state, in.Spec, in.Zone, in.Name))
}

func (t *Twin) addNode(fresh cluster.Node) {
	fresh.UID, fresh.Created = t.newUID(), t.state.Now
	node := t.setNode(fresh)
	outfit := t.outfitFor(node.Pool())
	if outfit.drivers != nil {
		t.state.Drivers[node.Name] = t.driversFor(node, outfit)
	}
	for _, mirror := range outfit.mirrors {
		t.create(cluster.Pod{
			Namespace: mirror.Namespace, Name: strings.TrimSuffix(mirror.Name, outfit.node) + node.Name, Node: node.Name,
			Labels: mirror.Labels, Annotations: mirror.Annotations, Spec: mirror.Spec, Requests: mirror.Requests,
		})
	}
	for _, set := range t.daemonSets {
		if t.wants(set, node) {
			t.startDaemon(set, node)
		}
	}
}

func (t *Twin) driversFor(node *cluster.Node, outfit outfit) cluster.Drivers {
	machineType := node.Labels[corev1.LabelInstanceTypeStable]
	m, known := machine.Lookup(t.state.Facts, node.Zone(), machineType)
	if _, has := outfit.drivers[machine.DiskDriver]; !has || !known || machineType == outfit.machineType {
		return outfit.drivers
	}
	drivers := maps.Clone(outfit.drivers)
	drivers[machine.DiskDriver] = machine.AttachLimit(m)
	return drivers
}

func (t *Twin) nodeUpdated(in cloud.Instance, before *containerpb.NodePool) {
	if node := t.state.Node(in.Name); node != nil {
		node = t.setNode(cloud.Relabel(t.state, *node, before, in.Spec))
		for _, set := range t.daemonSets {
			t.reconcileDaemon(set, node)
		}
	}
}

// setNode is the one way in which a node is added or changed.
func (t *Twin) setNode(node cluster.Node) *cluster.Node {
	var held *cluster.Node
	t.recountAround(node.Name, func() { held = t.state.SetNode(node) })
	t.retryUnschedulable()
	return held
}

func (t *Twin) recountAround(node string, change func()) {
	for _, pod := range t.state.PodsOn(node) {
		t.countServing(pod, -1)
	}
	change()
	for _, pod := range t.state.PodsOn(node) {
		t.countServing(pod, +1)
	}
	for _, pod := range t.state.PodsOn(node) {
		t.noteFewest(pod.Workload())
	}
	t.changed = true
}

func (t *Twin) removeNode(name string) {
	t.recountAround(name, func() { t.state.RemoveNode(name) })
	delete(t.state.Drivers, name)
	for _, volume := range slices.Sorted(maps.Values(t.state.AttachedTo(name))) {
		t.detachVolume(volume, name)
	}
	for _, pod := range slices.Clone(t.state.PodsOn(name)) {
		if pod.Movable() {
			t.After(collectionTime, func() { t.collect(pod) })
		} else {
			t.removePod(pod)
		}
	}
	t.retryUnschedulable()
}

// collect is the pod garbage collector, which needs no word from a kubelet.
func (t *Twin) collect(pod *cluster.Pod) {
	t.terminate(pod)
	if !t.heldByFinalizer(pod) {
		t.removePod(pod)
	} else {
		t.lingering = append(t.lingering, pod)
	}
}

// drainForGKE is the drain that GKE does itself before it rolls or removes a node.
func (t *Twin) drainForGKE(in cloud.Instance, done func()) {
	if node := t.state.Node(in.Name); node != nil {
		t.setCordon(node.Name, node.UID, true, node.CordonedBy)
	}
	giveUp := t.state.Now.Add(gkeDrainPatience)
	var pass func()
	pass = func() {
		pods := slices.DeleteFunc(slices.Clone(t.state.PodsOn(in.Name)), func(pod *cluster.Pod) bool { return !pod.Movable() })
		if len(pods) == 0 || t.state.Now.After(giveUp) {
			done()
			return
		}
		for _, pod := range pods {
			t.evict(&cluster.Evict{Pod: pod.Key(), UID: pod.UID})
		}
		t.After(gkeDrainRetry, pass)
	}
	pass()
}

// wants reports whether a DaemonSet makes a pod for the node, which it does even if the node is too small.
func (t *Twin) wants(set *cluster.Owner, node *cluster.Node) bool {
	if t.state.Owner(set.UID) != set || set.Template == nil || set.Deleting {
		return false
	}
	misfit := t.placer.Suits(fit.FromTemplate(set), node)
	return misfit == nil || misfit.Cause == fit.Resources
}

func (t *Twin) startDaemon(set *cluster.Owner, node *cluster.Node) {
	pod := t.mouldOf(set).pod(set, t.generatedName(set))
	pod.Node = node.Name
	t.createFor(set, pod)
}

func (t *Twin) reconcileDaemonSet(set *cluster.Owner) {
	for _, node := range t.state.Nodes() {
		t.reconcileDaemon(set, node)
	}
	t.setRolling(set, false)
}

// reconcileDaemon leaves a pod that only a taint is against, since NoSchedule removes nothing.
func (t *Twin) reconcileDaemon(set *cluster.Owner, node *cluster.Node) {
	pods := t.state.PodsOn(node.Name)
	i := slices.IndexFunc(pods, func(pod *cluster.Pod) bool { return pod.Controller.UID == set.UID && pod.Live() })
	switch {
	case i < 0 && t.wants(set, node):
		t.startDaemon(set, node)
	case i >= 0 && set.Template != nil:
		if misfit := t.placer.Suits(fit.FromTemplate(set), node); misfit != nil && misfit.Cause == fit.Selector {
			t.terminate(pods[i])
		}
	}
}
