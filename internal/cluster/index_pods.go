package cluster

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Pod returns the pod with this UID, or nil.
func (s *State) Pod(uid types.UID) *Pod { return s.pods[uid] }

// Pods returns all pods in the order of ComparePods. It sorts them each time, so it is not for a loop.
func (s *State) Pods() []*Pod { return slices.SortedFunc(maps.Values(s.pods), ComparePods) }

// PodCount is how many pods there are.
func (s *State) PodCount() int { return len(s.pods) }

// ComparePods orders pods by namespace and name.
func ComparePods(a, b *Pod) int {
	if a.Namespace != b.Namespace {
		return cmp.Compare(a.Namespace, b.Namespace)
	}
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

// SetPod adds a pod, or replaces the one with the same UID. The argument may be an edited copy of a pod of any State.
func (s *State) SetPod(pod Pod) *Pod {
	held := s.pods[pod.UID]
	if held != nil {
		s.ReplacePod(held, &pod)
		return held
	}
	held = new(pod)
	held.links = podLinks{}
	s.pods[pod.UID] = held
	s.bind(held)
	s.label(held)
	s.enterPDBs(held)
	s.own(held)
	countMovable(held, +1)
	return held
}

// ReplacePod is SetPod for one who has the State's own pod at hand.
func (s *State) ReplacePod(held, pod *Pod) {
	ungroup(held)
	countMovable(held, -1)
	if held.Detached() && !pod.Detached() && pod.Controller.UID == "" {
		// It has been given back, and is its Deployment's anyway until the ReplicaSet has adopted it.
		pod.Controller = controllerOf(held)
	}
	relabelled := !sameLabels(held.Labels, pod.Labels)
	reowned := controllerOf(held) != controllerOf(pod)
	s.changes.RoomFreed = s.changes.RoomFreed || pod.Finished() && !held.Finished()
	moved := !sameLoad(held, pod)
	if moved {
		s.unbind(held)
	}
	if relabelled {
		s.unlabel(held)
		leavePDBs(held)
	}
	if reowned {
		s.disown(held)
	}
	pod.links = held.links
	*held = *pod
	if moved {
		s.bind(held)
	}
	if relabelled {
		s.label(held)
		s.enterPDBs(held)
	}
	if reowned {
		s.own(held)
	}
	countMovable(held, +1)
	s.touch(held.Workload())
}

// RemovePod forgets a pod.
func (s *State) RemovePod(uid types.UID) {
	pod := s.pods[uid]
	if pod == nil {
		return
	}
	ungroup(pod)
	countMovable(pod, -1)
	s.changes.RoomFreed = true
	delete(s.pods, uid)
	pod.links.gone = true
	s.unbind(pod)
	s.unlabel(pod)
	leavePDBs(pod)
	s.disown(pod)
}

// sameLabels first tries whether the two are one map, as they are in an edited copy of a pod.
func sameLabels(a, b map[string]string) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer() || maps.Equal(a, b)
}
