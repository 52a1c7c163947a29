package fit

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"poolmigrate/internal/cluster"
)

// The scale, weights and defaults of the scheduler's default profile.
const (
	topScore = 100

	taintWeight        = 3
	nodeAffinityWeight = 2
	podAffinityWeight  = 2
	spreadWeight       = 2

	assumedMilliCPU = 100
	assumedMemory   = 200 << 20
	defaultHostSkew = 3
	defaultZoneSkew = 5
)

// A workload larger than this is spread well enough by load alone, and counting its pods each time would be quadratic.
const mostSiblingsCounted = 200

func (q *query) best(nodes []*cluster.Node) *cluster.Node {
	if len(nodes) == 1 {
		return nodes[0]
	}
	totals := make([]int64, len(nodes))
	for i, n := range nodes {
		totals[i] = q.roomScore(n)
	}
	add := func(weight int64, scores []int64) {
		for i, score := range scores {
			totals[i] += weight * score
		}
	}
	add(-taintWeight, shareOfHighest(each(nodes, q.softTaintCount)))
	add(nodeAffinityWeight, q.nodePreferences(nodes))
	add(podAffinityWeight, q.podPreferences(nodes))
	add(-spreadWeight, shareOfHighest(q.crowding(nodes)))

	top := slices.Max(totals)
	var winners []*cluster.Node
	for i, n := range nodes {
		if totals[i] == top {
			winners = append(winners, n)
		}
	}
	return winners[q.random.IntN(len(winners))]
}

func each(nodes []*cluster.Node, score func(*cluster.Node) int64) []int64 {
	scores := make([]int64, len(nodes))
	for i, n := range nodes {
		scores[i] = score(n)
	}
	return scores
}

func shareOfHighest(scores []int64) []int64 {
	if len(scores) == 0 {
		return nil
	}
	if highest := slices.Max(scores); highest > 0 {
		for i := range scores {
			scores[i] = scores[i] * topScore / highest
		}
	}
	return scores
}

// roomScore favours the node that is left emptiest, and whose CPU and memory are used most alike.
func (q *query) roomScore(n *cluster.Node) int64 {
	used := q.requested(n)
	cpu := share(used.MilliCPU+cmp.Or(q.Requests.MilliCPU, assumedMilliCPU), n.Allocatable.MilliCPU)
	memory := share(used.Memory+cmp.Or(q.Requests.Memory, assumedMemory), n.Allocatable.Memory)
	return int64(topScore*(1-(cpu+memory)/2)) + int64(topScore*(1-math.Abs(cpu-memory)/2))
}

func share(used, capacity int64) float64 { return min(float64(used)/float64(max(capacity, 1)), 1) }

func (q *query) softTaintCount(n *cluster.Node) int64 {
	var count int64
	for i := range n.Taints {
		if taint := &n.Taints[i]; taint.Effect == corev1.TaintEffectPreferNoSchedule && !q.tolerates(taint) {
			count++
		}
	}
	return count
}

func (q *query) nodePreferences(nodes []*cluster.Node) []int64 {
	if q.Spec.Affinity == nil || q.Spec.Affinity.NodeAffinity == nil {
		return nil
	}
	preferred, err := nodeaffinity.NewPreferredSchedulingTerms(q.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	if err != nil {
		return nil
	}
	return shareOfHighest(each(nodes, func(n *cluster.Node) int64 { return preferred.Score(q.asAPINode(n)) }))
}

func (q *query) podPreferences(nodes []*cluster.Node) []int64 {
	affinity := q.Spec.Affinity
	if affinity == nil {
		return nil
	}
	scores := make([]int64, len(nodes))
	weigh := func(terms []corev1.WeightedPodAffinityTerm, sign int64) {
		for i := range terms {
			t := q.term(&terms[i].PodAffinityTerm, q.Namespace, q.Labels)
			counts := map[domain]int64{}
			for _, pod := range q.podsMatching(t) {
				if at, in := domainOf(q.hostOf(pod), t.key); in {
					counts[at]++
				}
			}
			for j, n := range nodes {
				if at, in := domainOf(n, t.key); in {
					scores[j] += sign * int64(terms[i].Weight) * counts[at]
				}
			}
		}
	}
	if affinity.PodAffinity != nil {
		weigh(affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution, 1)
	}
	if affinity.PodAntiAffinity != nil {
		weigh(affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution, -1)
	}
	lowest := slices.Min(scores)
	for i := range scores {
		scores[i] -= lowest
	}
	return shareOfHighest(scores)
}

// crowding is how many of the candidate's kind are near each node. A key with more domains weighs more.
func (q *query) crowding(nodes []*cluster.Node) []int64 {
	sums := make([]float64, len(nodes))
	add := func(near []int, domains, maxSkew int) {
		weight := math.Log(float64(2 + domains))
		for i, count := range near {
			sums[i] += float64(count)*weight + float64(maxSkew-1)
		}
	}
	for i := range q.Spec.TopologySpreadConstraints {
		if constraint := &q.Spec.TopologySpreadConstraints[i]; constraint.WhenUnsatisfiable == corev1.ScheduleAnyway {
			s, near := q.count(constraint), make([]int, len(nodes))
			for j, n := range nodes {
				near[j] = s.counts[labelOf(n, s.key)]
			}
			add(near, len(valuesOf(nodes, s.key)), s.maxSkew)
		}
	}
	// The scheduler gives a replica that has no constraint of its own two soft ones.
	if len(q.Spec.TopologySpreadConstraints) == 0 && q.Workload != nil && len(q.Workload.Pods) <= mostSiblingsCounted {
		zones := valuesOf(nodes, corev1.LabelTopologyZone)
		onNode, inZone := q.siblings(nodes, zones)
		add(onNode, len(nodes), defaultHostSkew)
		add(inZone, len(zones), defaultZoneSkew)
	}
	scores := make([]int64, len(nodes))
	for i, sum := range sums {
		scores[i] = int64(math.Round(sum))
	}
	return scores
}

// valuesOf are the different values that the nodes have for a label.
func valuesOf(nodes []*cluster.Node, key string) []string {
	var values []string
	for _, n := range nodes {
		if value := labelOf(n, key); !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// siblings counts the workload's pods on each of the nodes, and in the zone of each.
func (q *query) siblings(nodes []*cluster.Node, zones []string) (onNode, inZone []int) {
	onNode, inZone = make([]int, len(nodes)), make([]int, len(nodes))
	byZone := make([]int, len(zones))
	var placed []*cluster.Pod
	if own := q.state.Workload(q.Workload.UID); own != nil {
		placed = own.Pods
	}
	for _, pods := range [...][]*cluster.Pod{placed, q.byWorkload.Of(q.Workload).pods} {
		for _, pod := range pods {
			if !q.counts(pod) || !q.staying(pod) {
				continue
			}
			if i := slices.Index(nodes, q.hostOf(pod)); i >= 0 {
				onNode[i]++
			}
			if i := slices.Index(zones, q.zoneOfPod(pod)); i >= 0 {
				byZone[i]++
			}
		}
	}
	for i, n := range nodes {
		inZone[i] = byZone[slices.Index(zones, n.Zone())]
	}
	return onNode, inZone
}

// zoneOfPod also knows the zone of a hold, which has no Host.
func (q *query) zoneOfPod(pod *cluster.Pod) string {
	if pod.Host() != nil {
		return pod.Zone()
	}
	if host := q.state.Node(pod.Node); host != nil {
		return host.Zone()
	}
	return ""
}
