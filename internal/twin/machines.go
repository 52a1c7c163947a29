package twin

import (
	"maps"
	"slices"
	"strconv"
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
	// A node of the snapshot that is younger than joinPatience may still be joining, which takes joinTime more.
	joinPatience = 5 * time.Minute
	joinTime     = 10 * time.Second
	// GKE's own drain tries again this often, and stops honouring PDBs after an hour.
	gkeDrainRetry    = 5 * time.Second
	gkeDrainPatience = time.Hour
)

// machines is what comes with a node.
type machines struct {
	daemonSets []*cluster.Owner
	// manualSettings are by the name of a pool of the snapshot, and outlast it.
	manualSettings map[string]manualNodeSettings
	// overridden has, by pool, the workloads that were still on a node under a PDB when GKE's drain gave up.
	overridden map[string][]*cluster.Workload
}

// manualNodeSettings is what one node of a pool had that no controller gave it.
type manualNodeSettings struct {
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
	t.manualSettings, t.overridden = map[string]manualNodeSettings{}, map[string][]*cluster.Workload{}
	for _, node := range t.state.Nodes() {
		if t.state.Now.Sub(node.Created) < joinPatience {
			t.After(joinTime, func() { t.finishJoining(node) })
		}
		unregistered := len(t.state.Drivers) > 0 && len(t.state.Drivers[node.Name]) == 0
		if _, known := t.manualSettings[node.Pool()]; known || !node.Ready || unregistered {
			continue
		}
		t.manualSettings[node.Pool()] = manualNodeSettings{
			node: node.Name, machineType: node.Labels[corev1.LabelInstanceTypeStable], drivers: t.state.Drivers[node.Name],
			mirrors: slices.DeleteFunc(slices.Clone(t.state.PodsOn(node.Name)), func(pod *cluster.Pod) bool { return !pod.Mirror() }),
		}
	}
}

// finishJoining gives a node that the snapshot caught half-way all that it was still to get.
func (t *Twin) finishJoining(node *cluster.Node) {
	pods := slices.Clone(t.state.PodsOn(node.Name))
	if t.state.Node(node.Name) != node || !node.Ready && slices.ContainsFunc(pods, (*cluster.Pod).Movable) {
		return
	}
	isNotReady := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady }
	if wasReady := node.Ready; !wasReady || slices.ContainsFunc(node.Taints, isNotReady) {
		ready := *node
		ready.Ready, ready.Taints = true, slices.DeleteFunc(slices.Clone(node.Taints), isNotReady)
		t.setNode(ready)
		for _, pod := range pods {
			if !wasReady {
				t.launch(pod)
			}
		}
	}
	if len(t.state.Drivers[node.Name]) == 0 {
		t.registerDrivers(node)
	}
	for _, set := range t.daemonSets {
		t.reconcileDaemon(set, node)
	}
}

// manualSettingsFor goes by the name, since a temporary pool's starts like its original's.
func (t *Twin) manualSettingsFor(pool string) manualNodeSettings {
	var closest manualNodeSettings
	longest := -1
	for _, name := range slices.Sorted(maps.Keys(t.manualSettings)) {
		shared := 0
		for shared < min(len(name), len(pool)) && name[shared] == pool[shared] {
			shared++
		}
		if shared > longest {
			closest, longest = t.manualSettings[name], shared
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
	t.registerDrivers(node)
	settings := t.manualSettingsFor(node.Pool())
	for _, mirror := range settings.mirrors {
		t.create(cluster.Pod{
			Namespace: mirror.Namespace, Name: strings.TrimSuffix(mirror.Name, settings.node) + node.Name, Node: node.Name,
			Labels: mirror.Labels, Annotations: mirror.Annotations, Spec: mirror.Spec, Requests: mirror.Requests,
		})
	}
	for _, set := range t.daemonSets {
		if t.wants(set, node) {
			t.startDaemon(set, node)
		}
	}
}

func (t *Twin) registerDrivers(node *cluster.Node) {
	if settings := t.manualSettingsFor(node.Pool()); settings.drivers != nil {
		t.state.Drivers[node.Name], t.changed = t.driversFor(node, settings), true
	}
}

func (t *Twin) driversFor(node *cluster.Node, settings manualNodeSettings) cluster.Drivers {
	machineType := node.Labels[corev1.LabelInstanceTypeStable]
	m, known := machine.Lookup(t.state.Facts, node.Zone(), machineType)
	if _, has := settings.drivers[machine.DiskDriver]; !has || !known || machineType == settings.machineType {
		return settings.drivers
	}
	drivers := maps.Clone(settings.drivers)
	drivers[machine.DiskDriver] = machine.AttachLimit(m)
	return drivers
}

func (t *Twin) nodeUpdated(in cloud.Instance, before *containerpb.NodePool) {
	if node := t.state.Node(in.Name); node != nil {
		taintsBefore := node.Taints
		node = t.setNode(cloud.Relabel(t.state, *node, before, in.Spec))
		for _, taint := range node.Taints {
			if taint.Effect == corev1.TaintEffectNoExecute && !slices.Contains(taintsBefore, taint) {
				t.evictByTaint(node, &taint)
			}
		}
		for _, set := range t.daemonSets {
			t.reconcileDaemon(set, node)
		}
	}
}

// evictByTaint is Kubernetes' own, which asks no PDB.
func (t *Twin) evictByTaint(node *cluster.Node, taint *corev1.Taint) {
	for _, pod := range slices.Clone(t.state.PodsOn(node.Name)) {
		if !pod.Mirror() && !fit.Tolerates(pod.Spec, *taint) {
			t.witnessStop(pod)
			t.terminate(pod)
		}
	}
}

// setNode is the one way in which a node is added or changed.
func (t *Twin) setNode(node cluster.Node) *cluster.Node {
	var held *cluster.Node
	node.ResourceVersion = "twin-" + strconv.Itoa(t.state.NodeEdits())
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
		t.noteServing(pod.Workload())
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
			for _, pod := range pods {
				if pod.Live() && len(pod.PDBs()) > 0 {
					t.overridden[pod.Pool()] = append(t.overridden[pod.Pool()], pod.Workload())
				}
			}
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

// Overridden are the workloads whose PDBs GKE has overridden on a pool, once for each pod.
func (t *Twin) Overridden(pool string) []*cluster.Workload { return t.overridden[pool] }
