package cluster

import "slices"

// podSet is a set of pods in no meaningful order. Most are small, and for those a list is quicker than a map.
type podSet struct {
	pods []*Pod
	// slots is nil until the set has grown too large to search.
	slots map[*Pod]int
}

const longestSearch = 64

// add takes a pod that is not in the set.
func (s *podSet) add(pod *Pod) {
	s.pods = append(s.pods, pod)
	switch {
	case s.slots != nil:
		s.slots[pod] = len(s.pods) - 1
	case len(s.pods) > longestSearch:
		s.slots = make(map[*Pod]int, len(s.pods))
		for i, member := range s.pods {
			s.slots[member] = i
		}
	}
}

func (s *podSet) remove(pod *Pod) {
	i, member := s.slots[pod]
	if s.slots == nil {
		i = slices.Index(s.pods, pod)
		member = i >= 0
	}
	if !member {
		return
	}
	last := len(s.pods) - 1
	if s.pods[i] = s.pods[last]; s.slots != nil {
		s.slots[s.pods[i]] = i
		delete(s.slots, pod)
	}
	s.pods = slices.Delete(s.pods, last, last+1)
}

// podSets has no entry for an empty set.
type podSets[K comparable] map[K]*podSet

func (sets podSets[K]) at(key K) []*Pod {
	if set := sets[key]; set != nil {
		return set.pods
	}
	return nil
}

func (sets podSets[K]) add(key K, pod *Pod) {
	set := sets[key]
	if set == nil {
		set = &podSet{}
		sets[key] = set
	}
	set.add(pod)
}

func (sets podSets[K]) remove(key K, pod *Pod) {
	if set := sets[key]; set != nil {
		if set.remove(pod); len(set.pods) == 0 {
			delete(sets, key)
		}
	}
}

// vacate takes a pod out of a list in which each knows its slot, by moving the last one there.
func vacate(pods []*Pod, pod *Pod, slot func(*Pod) *int32) []*Pod {
	last := len(pods) - 1
	pods[*slot(pod)], *slot(pods[last]) = pods[last], *slot(pod)
	return slices.Delete(pods, last, last+1)
}
