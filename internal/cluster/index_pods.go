package cluster

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

type podIndex struct {
	pods         map[types.UID]*Pod
	byController podSets[types.UID]
	byNamespace  map[string]*namespacePods
	// repellers are by the namespace and the label of their anchors.
	repellers map[string]podSets[label]
}

type namespacePods struct {
	all []*Pod
	// byLabel has a key only once a selector has asked for it.
	byLabel map[string]podSets[string]
}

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

// PodsMatching yields the pods of a namespace that the selector matches, in no fixed order.
func (s *State) PodsMatching(namespace string, selector labels.Selector) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		pods := s.byNamespace[namespace]
		if pods == nil {
			return
		}
		for _, pod := range pods.candidates(selector) {
			if selector.Matches(labels.Set(pod.Labels)) && !yield(pod) {
				return
			}
		}
	}
}

// PodNamespaces yields the namespaces that have had pods, in no fixed order. It works where Namespaces is unreadable.
func (s *State) PodNamespaces() iter.Seq[string] { return maps.Keys(s.byNamespace) }

// candidates is the smallest indexed set that holds every match.
func (n *namespacePods) candidates(selector labels.Selector) []*Pod {
	smallest := n.all
	for key, value := range exactLabels(selector) {
		if n.byLabel[key] == nil {
			n.byLabel[key] = podSets[string]{}
			for _, pod := range n.all {
				if value, has := pod.Labels[key]; has {
					n.byLabel[key].add(value, pod)
				}
			}
		}
		if set := n.byLabel[key].at(value); len(set) < len(smallest) {
			smallest = set
		}
	}
	return smallest
}

// exactLabels yields the labels that a selector pins to a single value.
func exactLabels(selector labels.Selector) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		requirements, _ := selector.Requirements()
		for _, r := range requirements {
			op, values := r.Operator(), r.ValuesUnsorted()
			exact := op == selection.Equals || op == selection.DoubleEquals || op == selection.In
			if exact && len(values) == 1 && !yield(r.Key(), values[0]) {
				return
			}
		}
	}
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
	s.own(held)
	return held
}

// ReplacePod is SetPod for one who has the State's own pod at hand.
func (s *State) ReplacePod(held, pod *Pod) {
	ungroup(held)
	if held.Detached() && !pod.Detached() && pod.Controller.UID == "" {
		// It has been given back, and is its Deployment's anyway until the ReplicaSet has adopted it.
		pod.Controller = controllerOf(held)
	}
	relabelled := !maps.Equal(held.Labels, pod.Labels)
	reowned := controllerOf(held) != controllerOf(pod)
	s.changes.RoomFreed = s.changes.RoomFreed || pod.Finished() && !held.Finished()
	moved := !sameLoad(held, pod)
	if moved {
		s.unbind(held)
	}
	if relabelled {
		s.unlabel(held)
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
	}
	if reowned {
		s.own(held)
	}
	s.touch(held.Workload())
}

// RemovePod forgets a pod.
func (s *State) RemovePod(uid types.UID) {
	pod := s.pods[uid]
	if pod == nil {
		return
	}
	ungroup(pod)
	s.changes.RoomFreed = true
	delete(s.pods, uid)
	pod.links.gone = true
	s.unbind(pod)
	s.unlabel(pod)
	s.disown(pod)
}

func (s *State) label(pod *Pod) {
	pods := s.byNamespace[pod.Namespace]
	if pods == nil {
		pods = &namespacePods{byLabel: map[string]podSets[string]{}}
		s.byNamespace[pod.Namespace] = pods
	}
	pod.links.namespaceSlot, pods.all = int32(len(pods.all)), append(pods.all, pod)
	for key, byValue := range pods.byLabel {
		if value, has := pod.Labels[key]; has {
			byValue.add(value, pod)
		}
	}
	for _, at := range repelledAnchors(pod) {
		if s.repellers[at.namespace] == nil {
			s.repellers[at.namespace] = podSets[label]{}
		}
		s.repellers[at.namespace].add(label{at.key, at.value}, pod)
	}
	s.enterPDBs(pod)
}

func (s *State) unlabel(pod *Pod) {
	pods := s.byNamespace[pod.Namespace]
	pods.all = vacate(pods.all, pod, func(p *Pod) *int32 { return &p.links.namespaceSlot })
	for key, byValue := range pods.byLabel {
		byValue.remove(pod.Labels[key], pod)
	}
	for _, at := range repelledAnchors(pod) {
		s.repellers[at.namespace].remove(label{at.key, at.value}, pod)
	}
	for _, pdb := range pod.links.pdbs {
		pdb.pods.remove(pod)
	}
	pod.links.pdbs = nil
}
