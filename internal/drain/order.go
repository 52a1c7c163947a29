package drain

import (
	"fmt"
	"strconv"
	"strings"

	"poolmigrate/internal/cluster"
)

// ordinal is the number that a StatefulSet's pod ends with.
func ordinal(pod *cluster.Pod) int {
	n, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
	return n
}

// outOfOrder reports whether a StatefulSet would not make this pod again, because one before it is not available.
func (s *sight) outOfOrder(pod *cluster.Pod) bool {
	set := pod.Owner()
	if set == nil || set.Kind != cluster.KindStatefulSet || set.ParallelPods || s.available >= s.wanted {
		return false
	}
	ahead, highest := 0, 0
	for _, other := range s.w.Pods {
		if other.Owner() != set {
			continue
		}
		highest = max(highest, ordinal(other))
		if ordinal(other) < ordinal(pod) && Available(s.state, other) && !s.requests.evicted(other) {
			ahead++
		}
	}
	// Ordinals may be set to start above zero.
	first := max(highest+1-set.Replicas, 0)
	return ahead < ordinal(pod)-first
}

func (s *sight) awaitOrder() *Wait {
	pod := s.unavailable
	if pod == nil || pod.Problem.Reason == "" {
		return s.awaitArrival()
	}
	return &Wait{
		Pod: pod.Name, Trouble: true, Fix: "Mend that pod" + OrRollBack,
		Reason: fmt.Sprintf("its pods start in order, so one that is moved would not come back while pod %s is not Ready: %s", pod.Name, pod.Problem),
	}
}
