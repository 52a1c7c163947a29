package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// No real chain of owners is this long; the bound only stops a cycle.
const longestOwnerChain = 8

type ownerIndex struct {
	owners       map[types.UID]*Owner
	children     map[types.UID][]*Owner
	workloads    map[types.UID]*Workload
	byController podSets[types.UID]
	// rows numbers every workload that there has been, for a Table. byRow has nil for those that are gone.
	rows  map[types.UID]int
	byRow []*Workload
}

// Owner returns the owner with this UID, or nil.
func (s *State) Owner(uid types.UID) *Owner { return s.owners[uid] }

// Owners returns all owners by namespace, name and kind. It sorts them each time.
func (s *State) Owners() []*Owner {
	return slices.SortedFunc(maps.Values(s.owners), func(a, b *Owner) int {
		if a.Namespace != b.Namespace {
			return strings.Compare(a.Namespace, b.Namespace)
		}
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Kind, b.Kind))
	})
}

// Children are the owners that this one controls, such as a Deployment's ReplicaSets.
func (s *State) Children(uid types.UID) []*Owner { return s.children[uid] }

// Workload returns the workload with this UID, or nil. A top owner of a watched kind is a workload even with no pods.
func (s *State) Workload(uid types.UID) *Workload { return s.workloads[uid] }

// Workloads returns a new list of all workloads, in the order of CompareWorkloads.
func (s *State) Workloads() []*Workload {
	// A Clone numbers them in nearly that order, which leaves the sorting little to do.
	workloads := slices.DeleteFunc(slices.Clone(s.byRow), func(w *Workload) bool { return w == nil })
	slices.SortFunc(workloads, CompareWorkloads)
	return workloads
}

// WorkloadsOn returns the workloads that have a movable pod on the pool, in the order of CompareWorkloads.
func (s *State) WorkloadsOn(pool string) []*Workload {
	return slices.DeleteFunc(s.Workloads(), func(w *Workload) bool { return w.MovableOn(pool) == 0 })
}

// Replicas is how many pods the workload wants. It is not known for bare pods, Jobs, DaemonSets and custom kinds that
// make their pods directly.
func (s *State) Replicas(w *Workload) (replicas int, known bool) {
	if w.Owner != nil {
		return replicasOf(w.Owner)
	}
	for _, child := range s.children[w.UID] {
		if n, scaled := replicasOf(child); scaled && joinsCustomOwner(child) {
			replicas, known = replicas+n, true
		}
	}
	return replicas, known
}

// Parts are the ReplicaSets and StatefulSets of a custom kind that want pods, if there are several. One cannot stand in
// for another, as a database's master cannot for its data node, so each has a last ready pod of its own.
func (s *State) Parts(w *Workload) []*Owner {
	if w.Owner != nil {
		return nil
	}
	var parts []*Owner
	for _, child := range s.children[w.UID] {
		if replicas, _ := replicasOf(child); replicas > 0 && joinsCustomOwner(child) {
			parts = append(parts, child)
		}
	}
	if len(parts) < 2 {
		return nil
	}
	return parts
}

// Scalers are the owners that decide how many pods the workload has: its own or, for a custom kind, those below it.
func (s *State) Scalers(w *Workload) []*Owner {
	if w.Owner != nil {
		return []*Owner{w.Owner}
	}
	return slices.DeleteFunc(slices.Clone(s.children[w.UID]), func(child *Owner) bool { return !joinsCustomOwner(child) })
}

// An operator's ReplicaSets and StatefulSets are usually parts of one service, and must not all lose a pod at once. Its
// Deployments are usually services of their own.
func joinsCustomOwner(o *Owner) bool {
	return o.Controller.Custom && (o.Kind == KindReplicaSet || o.Kind == KindStatefulSet)
}

func replicasOf(o *Owner) (int, bool) {
	switch {
	case o.Kind == KindJob, o.Kind == KindCronJob, o.Kind == KindDaemonSet:
		return 0, false
	case o.Deleting:
		return 0, true
	}
	return o.Replicas, true
}

// ReplacementSpec is the spec that a pod's replacement will have. It starts from the pod, which has what webhooks
// added, and takes from the template what ties the pod to a node or to a pool's name, since a run may have edited that.
func (s *State) ReplacementSpec(pod *Pod) *corev1.PodSpec {
	owner := pod.links.owner
	if owner == nil || owner.Template == nil {
		return pod.Spec
	}
	template := owner.Template.Spec
	if template.NodeName == "" && !SelectsPoolByName(template) {
		return pod.Spec
	}
	spec := *pod.Spec
	spec.NodeName, spec.NodeSelector, spec.Affinity = template.NodeName, template.NodeSelector, template.Affinity
	return &spec
}

// SetOwner adds an owner, or replaces the one with the same UID.
func (s *State) SetOwner(owner Owner) *Owner {
	held := s.owners[owner.UID]
	if held != nil && held.Controller == owner.Controller {
		workload := s.workloadOf(held)
		if held.MinReady != owner.MinReady {
			workload.ungroupAll()
		}
		*held = owner
		s.touch(workload)
		return held
	}
	s.RemoveOwner(owner.UID)
	held = &owner
	s.owners[owner.UID] = held
	if parent := owner.Controller.UID; parent != "" {
		s.children[parent] = append(s.children[parent], held)
	}
	s.reassign(owner.UID, 0)
	return held
}

// RemoveOwner forgets an owner. Pods that still name it become bare.
func (s *State) RemoveOwner(uid types.UID) {
	owner := s.owners[uid]
	if owner == nil {
		return
	}
	workload := s.workloadOf(owner)
	delete(s.owners, uid)
	parent := owner.Controller.UID
	s.children[parent] = slices.DeleteFunc(s.children[parent], func(child *Owner) bool { return child == owner })
	if len(s.children[parent]) == 0 {
		delete(s.children, parent)
	}
	s.reassign(uid, 0)
	s.touch(workload)
	s.forgetIfEmpty(workload)
}

// reassign puts everything at and below an owner that has come or gone into the workload that it now belongs to.
func (s *State) reassign(uid types.UID, depth int) {
	if depth > longestOwnerChain {
		return
	}
	if owner := s.owners[uid]; owner != nil {
		s.touch(s.workloadOf(owner))
	}
	for _, pod := range slices.SortedFunc(slices.Values(s.byController.at(uid)), ComparePods) {
		countMovable(pod, -1)
		s.disown(pod)
		s.own(pod)
		countMovable(pod, +1)
	}
	for _, child := range s.children[uid] {
		s.reassign(child.UID, depth+1)
	}
	if former := s.workloads[uid]; former != nil {
		s.forgetIfEmpty(former)
	}
}

// controllerOf counts a detached pod as its Deployment's, because it still serves as one of its replicas.
func controllerOf(pod *Pod) OwnerRef {
	if pod.Detached() {
		return OwnerRef{UID: types.UID(pod.Annotations[DetachedFromAnnotation]), Kind: KindDeployment}
	}
	return pod.Controller
}

func (s *State) workloadOf(owner *Owner) *Workload {
	for range longestOwnerChain {
		parent := s.owners[owner.Controller.UID]
		if parent == nil || !managesPods(parent, owner) {
			break
		}
		owner = parent
	}
	if ref := owner.Controller; joinsCustomOwner(owner) {
		return s.workload(ref.UID, ref.Kind, owner.Namespace, ref.Name)
	}
	workload := s.workload(owner.UID, owner.Kind, owner.Namespace, owner.Name)
	workload.Owner = owner
	return workload
}

func managesPods(parent, child *Owner) bool {
	return parent.Kind == KindDeployment && child.Kind == KindReplicaSet || parent.Kind == KindCronJob && child.Kind == KindJob
}

func (s *State) workload(uid types.UID, kind, namespace, name string) *Workload {
	workload := s.workloads[uid]
	if workload == nil {
		if _, known := s.rows[uid]; !known {
			s.rows[uid], s.byRow = len(s.byRow), append(s.byRow, nil)
		}
		workload = &Workload{UID: uid, Kind: kind, Namespace: namespace, Name: name, id: ObjectID(namespace, kind, name), row: s.rows[uid]}
		s.workloads[uid], s.byRow[workload.row] = workload, workload
	}
	return workload
}

func (s *State) own(pod *Pod) {
	ref := controllerOf(pod)
	var workload *Workload
	switch pod.links.owner = s.owners[ref.UID]; {
	case pod.links.owner != nil:
		workload = s.workloadOf(pod.links.owner)
	case ref.Custom && !pod.Mirror():
		workload = s.workload(ref.UID, ref.Kind, pod.Namespace, ref.Name)
	default:
		workload = s.workload(pod.UID, KindPod, pod.Namespace, pod.Name)
	}
	if ref.UID != "" {
		s.byController.add(ref.UID, pod)
	}
	pod.links.workload, pod.links.workloadSlot = workload, int32(len(workload.Pods))
	workload.Pods = append(workload.Pods, pod)
	s.touch(workload)
}

// disown leaves the pod pointing at its workload, so that whoever still holds a removed pod can name it.
func (s *State) disown(pod *Pod) {
	ungroup(pod)
	s.byController.remove(controllerOf(pod).UID, pod)
	workload := pod.links.workload
	workload.Pods = vacate(workload.Pods, pod, func(p *Pod) *int32 { return &p.links.workloadSlot })
	s.touch(workload)
	s.forgetIfEmpty(workload)
}

// forgetIfEmpty drops a workload that has no pods and nothing that could make some.
func (s *State) forgetIfEmpty(workload *Workload) {
	if len(workload.Pods) > 0 {
		return
	}
	if owner := s.owners[workload.UID]; owner != nil && s.workloadOf(owner) == workload {
		return
	}
	if workload.Owner == nil && len(s.children[workload.UID]) > 0 {
		return
	}
	delete(s.workloads, workload.UID)
	workload.gone, s.byRow[workload.row] = true, nil
	s.touch(workload)
}
