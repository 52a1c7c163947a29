package drain

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
)

// misfit is why a pod has nowhere to go.
type misfit struct {
	fit.Misfit
	pod *cluster.Pod
	// growthHelps is set when one more node of the target would take it.
	growthHelps bool
	// onlyWithoutSurge is set when its replacement would fit once the pod itself is gone.
	onlyWithoutSurge bool
	// spotPool is set if the pod has somewhere to go, but may land on this pool of Spot VMs.
	spotPool string
	// contested is set if it has somewhere to go, but has to wait so that a pod with only this node keeps its room there.
	contested *cluster.Node
}

// placementKinds are the findings whose acceptance lets the real scheduler decide where a workload fits.
var placementKinds = map[fit.Cause]finding.Kind{
	fit.Selector: finding.Pinned, fit.Taint: finding.Untolerated, fit.LocalVolume: finding.LocalVolume, fit.DiskType: finding.DiskType,
	fit.Resources: finding.NoRoom,
}

// PlacementKind is the kind of finding for a cause of misfit.
func PlacementKind(cause fit.Cause) finding.Kind {
	return cmp.Or(placementKinds[cause], finding.NoRoom)
}

func (d *Drainer) leavesToScheduler(w *cluster.Workload) bool {
	for _, kind := range placementKinds {
		if d.accepted(kind, w) {
			return true
		}
	}
	return false
}

// reserveRoom finds a node for a pod's replacement and sets its room aside, or else says why it cannot.
func (n *nodeDrain) reserveRoom(pod *cluster.Pod, candidate fit.Candidate, surge bool) *misfit {
	d, afterEviction := n.drainer, candidate
	if surge {
		candidate.Without = nil
	}
	devices := n.state.DevicesOf(pod)
	node, why := d.placer.Place(candidate, d.isOpen)
	if node != nil && len(devices) > 0 {
		if node, _ = d.placer.Place(candidate, d.offersDevices(devices)); node == nil {
			drivers := strings.Join(slices.Sorted(maps.Keys(devices)), " and ")
			return &misfit{Misfit: fit.Misfit{Cause: fit.Devices, Message: "no node with room publishes a free device of " + drivers}, pod: pod}
		}
	}
	if node == nil {
		m := &misfit{Misfit: *why, pod: pod, growthHelps: n.fitsNewNode(candidate)}
		if surge && !m.growthHelps {
			node, _ = d.placer.Place(afterEviction, d.isOpen)
			m.onlyWithoutSurge = node != nil
		}
		return m
	}
	if target := n.request.Target; target.MayGrow && node.Pool() != target.Pool {
		// The target is grown rather than have the pod go to another pool.
		onTarget, why := d.placer.Place(candidate, func(node *cluster.Node) bool { return node.Pool() == target.Pool })
		if onTarget == nil && n.fitsNewNode(candidate) {
			return &misfit{Misfit: *why, pod: pod, growthHelps: true}
		}
	}
	if spot := n.spotRisk(pod, candidate, node); spot != nil {
		return &misfit{pod: pod, spotPool: spot.Pool()}
	}
	d.placer.Hold(pod.UID, candidate, node)
	// Other controllers than a Deployment's may replace a pod only once it is gone, so later moves can overtake it.
	if pod.Workload().Kind != cluster.KindDeployment {
		d.placer.NoteIfConfined(pod.UID, d.isOpen)
	}
	if contested := d.placer.Contested(pod.UID); contested != nil {
		d.placer.Release(pod.UID)
		// Time alone can end this wait.
		n.roomChanged = true
		return &misfit{pod: pod, contested: contested}
	}
	if len(devices) > 0 {
		d.deviceHolds[pod.UID] = deviceHold{node.Name, devices}
	}
	if m := d.movements.Of(pod.Workload()); !slices.Contains(m.reserved, pod.UID) {
		m.reserved = append(m.reserved, pod.UID)
	}
	return nil
}

// deviceHold is a number of devices of one node, by driver.
type deviceHold struct {
	node    string
	devices map[string]int
}

// offersDevices picks the open nodes that have this many free devices of each driver.
func (d *Drainer) offersDevices(wanted map[string]int) func(*cluster.Node) bool {
	free := d.state.FreeDevices()
	for _, hold := range d.deviceHolds {
		for driver, count := range hold.devices {
			if free[hold.node] != nil {
				free[hold.node][driver] -= count
			}
		}
	}
	return func(node *cluster.Node) bool {
		for driver, count := range wanted {
			if free[node.Name][driver] < count {
				return false
			}
		}
		return d.isOpen(node)
	}
}

func (n *nodeDrain) fitsNewNode(candidate fit.Candidate) bool {
	return n.request.Target.Pool != "" && n.drainer.placer.FitsAnotherNodeOf(candidate, n.request.Target.Pool)
}

// A Pending pod is left to GKE's autoscaler for this long, since a size that we set at the same moment could undo its own.
const autoscalerDelay = 45 * time.Second

// findCrowdedOut returns the replacements that the target has to grow for. Each had a node when its pod was evicted, but
// the scheduler put the others elsewhere than foreseen and left it none.
func (w *workloadDrain) findCrowdedOut() []*cluster.Pod {
	d, target := w.drainer, w.drain.request.Target
	if !w.view.Unschedulable || !target.MayGrow || w.view.Missing() == 0 {
		return nil
	}
	if nodesAreJoining := d.state.TotalSize(target.Pool) > len(d.state.NodesOf(target.Pool)); nodesAreJoining {
		w.recheckAt(d.state.Now.Add(autoscalerDelay))
		return nil
	}
	var pods []*cluster.Pod
	reserved := d.movements.Of(w.workload).reserved
	for pod := range w.workload.Distinct() {
		if pod.Node != "" || !pod.Live() || pod.Problem.Code == "" {
			continue
		}
		candidate := fit.Pending(pod)
		if len(reserved) > 0 {
			candidate.OwnHold, reserved = reserved[0], reserved[1:]
		}
		if ourTurn := pod.Created.Add(autoscalerDelay); d.state.Now.Before(ourTurn) {
			w.recheckAt(ourTurn)
		} else if node, _ := d.placer.Place(candidate, d.isOpen); node == nil && w.drain.fitsNewNode(candidate) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// moreNodes estimates how many nodes the target lacks, from the requests of the pods that more nodes would take.
func (n *nodeDrain) moreNodes() int {
	var needed cluster.Resources
	for w := range n.lackingRoom {
		for _, pod := range w.status.crowdedOut {
			needed = needed.Plus(pod.Requests)
		}
		for _, pod := range w.seen {
			if w.misfit != nil && w.misfit.growthHelps && pod.Live() && n.mustMove(pod) {
				needed = needed.Plus(pod.Requests)
			}
		}
	}
	nodes := n.state.NodesOf(n.request.Target.Pool)
	if needed.Pods == 0 || len(nodes) == 0 {
		return int(min(needed.Pods, 1))
	}
	room := nodes[0].Allocatable
	for _, pod := range n.state.PodsOn(nodes[0].Name) {
		if pod.PerNode() {
			room = room.Minus(pod.Requests)
		}
	}
	nodesFor := func(need, each int64) int64 { return (need + each - 1) / max(each, 1) }
	return int(max(1, nodesFor(needed.MilliCPU, room.MilliCPU), nodesFor(needed.Memory, room.Memory), nodesFor(needed.Pods, room.Pods)))
}
