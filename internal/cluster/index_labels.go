package cluster

import (
	"iter"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// PodIndex finds pods by their node, their labels and their anti-affinity: all that scheduling another pod asks of them.
type PodIndex struct {
	loadIndex
	byNamespace map[string]*namespacePods
	// repellers are by the namespace and the label of their anchors.
	repellers map[string]podSets[label]
}

func newPodIndex() PodIndex {
	return PodIndex{loadIndex: loadIndex{loads: map[string]*load{}}, byNamespace: map[string]*namespacePods{}, repellers: map[string]podSets[label]{}}
}

// ExpectedPods indexes pods that do not exist yet. They have no Host and no Workload.
type ExpectedPods struct{ PodIndex }

// NewExpectedPods returns an empty index.
func NewExpectedPods() *ExpectedPods { return &ExpectedPods{newPodIndex()} }

// Add takes a pod that is in no index, and that does not change until it is removed.
func (e *ExpectedPods) Add(pod *Pod) {
	e.bind(pod)
	e.label(pod)
}

// Remove takes a pod that was added.
func (e *ExpectedPods) Remove(pod *Pod) {
	e.unbind(pod)
	e.unlabel(pod)
}

type namespacePods struct {
	all []*Pod
	// byLabel has a key only once a selector has asked for it.
	byLabel []labelIndex
}

// PodsMatching returns the pods of a namespace that the selector matches, in no fixed order. The slice is good until the
// next change.
func (s *PodIndex) PodsMatching(namespace string, selector labels.Selector) []*Pod {
	pods := s.byNamespace[namespace]
	if pods == nil {
		return nil
	}
	// Start from the smallest indexed set that holds every match.
	smallest, pinned := pods.all, 0
	for key, value := range exactLabels(selector) {
		if set := pods.withLabel(key, value); len(set) < len(smallest) {
			smallest = set
		}
		pinned++
	}
	if requirements, _ := selector.Requirements(); pinned == 1 && len(requirements) == 1 {
		return smallest
	}
	differs := func(pod *Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) }
	if !slices.ContainsFunc(smallest, differs) {
		return smallest
	}
	return slices.DeleteFunc(slices.Clone(smallest), differs)
}

// PodNamespaces yields the namespaces that have had pods, in no fixed order. It works where Namespaces is unreadable.
func (s *PodIndex) PodNamespaces() iter.Seq[string] { return maps.Keys(s.byNamespace) }

func (n *namespacePods) withLabel(key, value string) []*Pod {
	for _, index := range n.byLabel {
		if index.key == key {
			return index.byValue.at(value)
		}
	}
	index := labelIndex{key, podSets[string]{}}
	for _, pod := range n.all {
		index.add(pod)
	}
	n.byLabel = append(n.byLabel, index)
	return index.byValue.at(value)
}

// labelIndex has pods by their value of one label.
type labelIndex struct {
	key     string
	byValue podSets[string]
}

func (index labelIndex) add(pod *Pod) {
	if value, has := pod.Labels[index.key]; has {
		index.byValue.add(value, pod)
	}
}

// exactLabels yields the labels that a selector pins to a single value.
func exactLabels(selector labels.Selector) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		requirements, _ := selector.Requirements()
		for i := range requirements {
			key := requirements[i].Key()
			if value, exact := selector.RequiresExactMatch(key); exact && !yield(key, value) {
				return
			}
		}
	}
}

func (s *PodIndex) label(pod *Pod) {
	pods := s.byNamespace[pod.Namespace]
	if pods == nil {
		pods = &namespacePods{}
		s.byNamespace[pod.Namespace] = pods
	}
	pod.links.namespaceSlot, pods.all = int32(len(pods.all)), append(pods.all, pod)
	for _, index := range pods.byLabel {
		index.add(pod)
	}
	for _, at := range repelledAnchors(pod) {
		if s.repellers[at.namespace] == nil {
			s.repellers[at.namespace] = podSets[label]{}
		}
		s.repellers[at.namespace].add(label{at.key, at.value}, pod)
	}
}

func (s *PodIndex) unlabel(pod *Pod) {
	pods := s.byNamespace[pod.Namespace]
	pods.all = vacate(pods.all, pod, func(p *Pod) *int32 { return &p.links.namespaceSlot })
	for _, index := range pods.byLabel {
		index.byValue.remove(pod.Labels[index.key], pod)
	}
	for _, at := range repelledAnchors(pod) {
		s.repellers[at.namespace].remove(label{at.key, at.value}, pod)
	}
}
