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

type podSet map[*Pod]struct{}

type podIndex struct {
	pods map[types.UID]*Pod
	// loads is keyed by node name, and by "" for pods that are not scheduled.
	loads        map[string]*load
	unbound      int
	byController map[types.UID]podSet
	byNamespace  map[string]*namespacePods
	repellers    map[anchor]podSet
}

type load struct {
	pods      []*Pod
	requested Resources
	// A drain asks where a pod is so often that looking it up by name and label would take a fifth of its time.
	node       *Node
	pool, zone string
}

func (l *load) locate(node *Node) {
	if l.node, l.pool, l.zone = node, "", ""; node != nil {
		l.pool, l.zone = node.Pool(), node.Zone()
	}
}

type namespacePods struct {
	all podSet
	// byLabel has a key only once a selector has asked for it.
	byLabel map[string]map[string]podSet
}

// Pod returns the pod with this UID, or nil.
func (s *State) Pod(uid types.UID) *Pod { return s.pods[uid] }

// Pods returns all pods in the order of ComparePods. It sorts them each time, so it is not for a loop.
func (s *State) Pods() []*Pod { return slices.SortedFunc(maps.Values(s.pods), ComparePods) }

// ComparePods orders pods by namespace and name.
func ComparePods(a, b *Pod) int {
	if a.Namespace != b.Namespace {
		return cmp.Compare(a.Namespace, b.Namespace)
	}
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

// PodsOn are the pods bound to a node or, for "", those not scheduled. The slice is good until the next change.
func (s *State) PodsOn(node string) []*Pod {
	if load := s.loads[node]; load != nil {
		return load.pods
	}
	return nil
}

// RoomEdits rises whenever what a node has free may have grown.
func (s *State) RoomEdits() int { return s.unbound }

// Requested is the sum of the requests of a node's unfinished pods.
func (s *State) Requested(node string) Resources {
	if load := s.loads[node]; load != nil {
		return load.requested
	}
	return Resources{}
}

// PodsMatching yields the pods of a namespace that the selector matches, in no fixed order.
func (s *State) PodsMatching(namespace string, selector labels.Selector) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		pods := s.byNamespace[namespace]
		if pods == nil {
			return
		}
		for pod := range pods.candidates(selector) {
			if selector.Matches(labels.Set(pod.Labels)) && !yield(pod) {
				return
			}
		}
	}
}

// PodNamespaces yields the namespaces that have had pods, in no fixed order. It works where Namespaces is unreadable.
func (s *State) PodNamespaces() iter.Seq[string] { return maps.Keys(s.byNamespace) }

// candidates is the smallest indexed set that holds every match.
func (n *namespacePods) candidates(selector labels.Selector) podSet {
	smallest := n.all
	for key, value := range exactLabels(selector) {
		if n.byLabel[key] == nil {
			n.byLabel[key] = map[string]podSet{}
			for pod := range n.all {
				if value, has := pod.Labels[key]; has {
					addTo(n.byLabel[key], value, pod)
				}
			}
		}
		if set := n.byLabel[key][value]; len(set) < len(smallest) {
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
	if held == nil {
		held = &pod
		held.links = podLinks{}
		s.pods[pod.UID] = held
		s.bind(held)
		s.label(held)
		s.own(held)
		return held
	}
	if held.Detached() && !pod.Detached() && pod.Controller.UID == "" {
		// It has been given back, and is its Deployment's all the same until the ReplicaSet has adopted it.
		pod.Controller = controllerOf(held)
	}
	relabelled := !maps.Equal(held.Labels, pod.Labels)
	reowned := controllerOf(held) != controllerOf(&pod)
	s.changes.RoomFreed = s.changes.RoomFreed || pod.Finished() && !held.Finished()
	s.unbind(held)
	if relabelled {
		s.unlabel(held)
	}
	if reowned {
		s.disown(held)
	}
	pod.links = held.links
	*held = pod
	s.bind(held)
	if relabelled {
		s.label(held)
	}
	if reowned {
		s.own(held)
	}
	s.touch(held.Workload())
	return held
}

// RemovePod forgets a pod.
func (s *State) RemovePod(uid types.UID) {
	pod := s.pods[uid]
	if pod == nil {
		return
	}
	s.changes.RoomFreed = true
	delete(s.pods, uid)
	pod.links.gone = true
	s.unbind(pod)
	s.unlabel(pod)
	s.disown(pod)
}

func (s *State) bind(pod *Pod) {
	on := s.loads[pod.Node]
	if on == nil {
		on = &load{}
		on.locate(s.nodes[pod.Node])
		s.loads[pod.Node] = on
	}
	pod.links.load, pod.links.nodeSlot = on, len(on.pods)
	on.pods = append(on.pods, pod)
	if !pod.Finished() {
		on.requested = on.requested.Plus(pod.Requests)
	}
}

func (s *State) unbind(pod *Pod) {
	s.unbound++
	on := pod.links.load
	last := on.pods[len(on.pods)-1]
	last.links.nodeSlot = pod.links.nodeSlot
	on.pods[pod.links.nodeSlot] = last
	on.pods = slices.Delete(on.pods, len(on.pods)-1, len(on.pods))
	if !pod.Finished() {
		on.requested = on.requested.Minus(pod.Requests)
	}
	if len(on.pods) == 0 {
		delete(s.loads, pod.Node)
	}
}

func (s *State) label(pod *Pod) {
	pods := s.byNamespace[pod.Namespace]
	if pods == nil {
		pods = &namespacePods{all: podSet{}, byLabel: map[string]map[string]podSet{}}
		s.byNamespace[pod.Namespace] = pods
	}
	pods.all[pod] = struct{}{}
	for key, byValue := range pods.byLabel {
		if value, has := pod.Labels[key]; has {
			addTo(byValue, value, pod)
		}
	}
	for _, at := range repelledAnchors(pod) {
		addTo(s.repellers, at, pod)
	}
	s.enterBudgets(pod)
}

func (s *State) unlabel(pod *Pod) {
	pods := s.byNamespace[pod.Namespace]
	delete(pods.all, pod)
	for key, byValue := range pods.byLabel {
		removeFrom(byValue, pod.Labels[key], pod)
	}
	for _, at := range repelledAnchors(pod) {
		removeFrom(s.repellers, at, pod)
	}
	for _, budget := range pod.links.budgets {
		delete(budget.pods, pod)
	}
	pod.links.budgets = nil
}

func addTo[K comparable](sets map[K]podSet, key K, pod *Pod) {
	if sets[key] == nil {
		sets[key] = podSet{}
	}
	sets[key][pod] = struct{}{}
}

func removeFrom[K comparable](sets map[K]podSet, key K, pod *Pod) {
	delete(sets[key], pod)
	if len(sets[key]) == 0 {
		delete(sets, key)
	}
}
