package rehearse

import (
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// assumedCluster is the cluster and the plan as they would be with every blocker accepted or fixed. Simulating that, and not the
// cluster as it is, keeps one blocker from hiding the next and gives the times of the run that will really be made.
type assumedCluster struct {
	request  Request
	rollback bool
	// state is the request's own until something has to be fixed.
	state    *cluster.State
	plan     *plan.Plan
	accepted []finding.Consent
	// assumesFixes is set once the assumed cluster differs from the request in more than consents.
	assumesFixes bool
	// explainsStrays has each simulation find out whether pods left for lack of room.
	explainsStrays bool

	// pods is how many the cluster has, and mostPods how many the largest workload that can move has.
	pods, mostPods int
	// largest is the most that any pod asks for of each resource.
	largest cluster.Resources
	// constrained is set if where one pod lands can matter to another for more than CPU and memory.
	constrained bool
}

func newAssumedCluster(request Request, review *Review, findings []finding.Finding) *assumedCluster {
	s := &assumedCluster{request: request, rollback: review.Rollback, state: request.State, plan: review.Plan}
	byID := map[string]*cluster.Workload{}
	for _, w := range s.state.Workloads() {
		byID[w.ID()] = w
		s.survey(w)
	}
	for _, f := range findings {
		kind, subject := finding.ParseID(f.ID)
		switch {
		case request.Journal != nil:
			// Most of these were true when the run began. What is in the way now is for the simulations to find, unless a
			// check has listed its items already: a simulation would meet those one at a time.
			if f.Accepted || f.Covers != nil {
				s.accepted = append(s.accepted, f.Consent())
			}
		case f.Severity == finding.Blocker, f.Accepted, kind == finding.Operator:
			s.assumeFixed(f.Consent(), kind, byID[subject])
		}
	}
	return s
}

func (s *assumedCluster) assumeStallFixed(found stall) {
	kind := finding.KindOf(found.ID())
	var w *cluster.Workload
	if found.workload != nil {
		w = s.state.Workload(found.workload.UID)
	}
	// Accepting is no cure for a pod that does not start, nor for what has stalled though accepted.
	consent := finding.Consent{ID: found.ID(), Covers: found.Covers}
	given := slices.ContainsFunc(s.accepted, func(c finding.Consent) bool { return c.ID == consent.ID && slices.Equal(c.Covers, consent.Covers) })
	if w != nil && w.Kind != cluster.KindDaemonSet && (kind == finding.Unready || given) {
		kind = finding.Stall
	}
	s.assumeFixed(consent, kind, w)
}

// assumeFixed does to the assumed cluster what the operator would do about a finding. The workload is nil if it is not about one.
func (s *assumedCluster) assumeFixed(consent finding.Consent, kind finding.Kind, w *cluster.Workload) {
	switch kind {
	case finding.Quota, finding.IPSpace, finding.Reservation, finding.MachineType:
		s.liftLimits()
	case finding.Version:
		s.liftLimits()
		s.accepted = append(s.accepted, consent)
	case finding.BootDisk:
		s.useBootableDisks()
	case finding.Pinned, finding.Untolerated:
		s.editPods(w, s.unpin)
	case finding.LocalVolume, finding.DiskType, finding.SharedVolume:
		s.editPods(w, dropClaims)
	case finding.NoRoom:
		s.editPods(w, s.fitAnywhere)
	case finding.PDB, finding.PDBOverlap, finding.Operator:
		s.dropPDBs(w)
	case finding.Webhook:
		s.mutableState().Webhooks = map[string][]cluster.Webhook{}
	case finding.Stall:
		s.dropPDBs(w)
		s.makeReady(w)
		s.editPods(w, s.fitAnywhere)
	default:
		s.accepted = append(s.accepted, consent)
	}
}

// mutableState returns the state, once it is the assumed cluster's to change.
func (s *assumedCluster) mutableState() *cluster.State {
	if s.state == s.request.State {
		s.state = s.state.Clone()
	}
	s.assumesFixes = true
	return s.state
}

func (s *assumedCluster) liftLimits() {
	facts := &s.mutableState().Facts
	clear(facts.Quotas)
	clear(facts.Ranges)
	clear(facts.Reservations)
	maps.DeleteFunc(facts.Machines, func(_ cluster.Zonal, m *cluster.Machine) bool { return m == nil })
	facts.Versions = nil
	unlimited := *s.plan
	unlimited.Headroom = nil
	s.plan = &unlimited
}

func (s *assumedCluster) useBootableDisks() {
	changed := *s.plan
	changed.Pools = slices.Clone(changed.Pools)
	for i, pool := range changed.Pools {
		machineType := machine.TypeOf(pool.Target.GetConfig())
		if diskType, _ := machine.BootDisk(pool.Target.GetConfig()); machine.Boots(machineType, diskType) == machine.No {
			bootable := *pool
			bootable.Target.NodePool = proto.CloneOf[*containerpb.NodePool](pool.Target.NodePool)
			bootable.Target.Config.DiskType, bootable.Target.Config.BootDisk = machine.BootDiskTypes(machineType)[0], nil
			changed.Pools[i] = &bootable
		}
	}
	s.plan, s.assumesFixes = &changed, true
}

// editPods changes a shallow copy of the spec of each of the workload's pods and templates.
func (s *assumedCluster) editPods(w *cluster.Workload, edit func(*corev1.PodSpec, *cluster.Resources)) {
	// A DaemonSet that the new nodes do not suit holds nothing up.
	if w == nil || w.Kind == cluster.KindDaemonSet {
		return
	}
	state := s.mutableState()
	edited := func(spec *corev1.PodSpec, requests *cluster.Resources) *corev1.PodSpec {
		copied := *spec
		edit(&copied, requests)
		return &copied
	}
	w = state.Workload(w.UID)
	for _, held := range slices.Clone(w.Pods) {
		pod := *held
		pod.Spec = edited(pod.Spec, &pod.Requests)
		// Setting it afresh has its anti-affinity indexed anew.
		state.RemovePod(pod.UID)
		state.SetPod(pod)
	}
	for _, held := range append([]*cluster.Owner{w.Owner}, state.Children(w.UID)...) {
		if held != nil && held.Template != nil {
			owner, template := *held, *held.Template
			template.Spec = edited(template.Spec, &template.Requests)
			owner.Template = &template
			state.SetOwner(owner)
		}
	}
}

// unpin lets a pod run on the new nodes, whatever their labels and taints.
func (s *assumedCluster) unpin(spec *corev1.PodSpec, _ *cluster.Resources) {
	spec.NodeName, spec.NodeSelector = "", nil
	if spec.Affinity != nil {
		spec.Affinity = &corev1.Affinity{PodAffinity: spec.Affinity.PodAffinity, PodAntiAffinity: spec.Affinity.PodAntiAffinity}
	}
	spec.Tolerations = slices.Clone(spec.Tolerations)
	for _, pool := range s.plan.Pools {
		for _, taint := range slices.Concat(machine.Taints(pool.Target.NodePool), machine.Taints(pool.Original.NodePool)) {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists})
		}
	}
}

func dropClaims(spec *corev1.PodSpec, _ *cluster.Resources) {
	spec.Volumes = slices.Clone(spec.Volumes)
	for i, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			// A claim with no volume yet ties the pod to no node, and still rules out a surge.
			spec.Volumes[i].PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: volume.Name + " made anew"}
		}
	}
}

// fitAnywhere stands for the room that the operator would add: the pod fits anywhere and is in no other's way.
func (s *assumedCluster) fitAnywhere(spec *corev1.PodSpec, requests *cluster.Resources) {
	s.unpin(spec, requests)
	dropClaims(spec, requests)
	*requests = cluster.Resources{}
	spec.Affinity, spec.TopologySpreadConstraints = nil, nil
	spec.Containers = slices.Clone(spec.Containers)
	for i := range spec.Containers {
		spec.Containers[i].Ports, spec.Containers[i].Resources = nil, corev1.ResourceRequirements{}
	}
}

func (s *assumedCluster) dropPDBs(w *cluster.Workload) {
	if w == nil {
		return
	}
	state := s.mutableState()
	for _, pod := range state.Workload(w.UID).Pods {
		for _, pdb := range slices.Clone(pod.PDBs()) {
			state.RemovePDB(pdb.Key())
		}
	}
}

// makeReady makes the workload's failing pods Ready, so that their replacements start.
func (s *assumedCluster) makeReady(w *cluster.Workload) {
	if w == nil {
		return
	}
	state, took := s.mutableState(), w.StartTime()
	for _, held := range slices.Clone(state.Workload(w.UID).Pods) {
		if pod := *held; pod.Live() && !pod.Ready() && pod.Node != "" {
			pod.Phase, pod.Problem, pod.Restarts = corev1.PodRunning, cluster.Problem{}, 0
			pod.Scheduled, pod.ReadySince = state.Now.Add(-took), state.Now
			state.SetPod(pod)
		}
	}
}
