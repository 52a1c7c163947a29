package fit

import (
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"poolmigrate/internal/cluster"
)

// stage is the filter that turned a node down. A later stage says more about what is really in the way.
type stage int

const (
	atNoNode stage = iota
	atClosed
	atSelector
	atTaint
	atLocalVolume
	atVolumeZone
	atDiskType
	atSize
	atRoom
	atHostPort
	atAttachLimit
	atAffinity
	atAntiAffinity
	atSpread
	passed
)

// query is one candidate, with all that can be worked out before looking at any node.
type query struct {
	*Placer
	Candidate
	required nodeaffinity.RequiredNodeAffinity
	ports    []corev1.ContainerPort
	volumes  []boundVolume
	// gone are Without and its hold, as far as they exist.
	gone [2]*cluster.Pod
	// neighbours is worked out when the first node gets that far.
	neighbours *neighbours
	// agents stand for the pods of a node that does not exist yet.
	agents []*cluster.Pod
	// preempts is set if the room of placeholders counts as free.
	preempts bool
}

func (q *query) mayPreempt() bool {
	never := q.Spec.PreemptionPolicy != nil && *q.Spec.PreemptionPolicy == corev1.PreemptNever
	return q.state.MayHavePlaceholders() && !never
}

func (q *query) outranks(pod *cluster.Pod) bool {
	return pod.Placeholder() && q.counts(pod) && cluster.Priority(pod.Spec) < cluster.Priority(q.Spec)
}

func (p *Placer) newQuery(c Candidate) *query {
	var gone [2]*cluster.Pod
	if c.Without != nil {
		gone = [2]*cluster.Pod{p.state.Pod(c.Without.UID), p.heldPod(c.Without.UID)}
	} else if c.OwnHold != "" {
		gone[1] = p.heldPod(c.OwnHold)
	}
	p.latest = query{
		Placer: p, Candidate: c, gone: gone,
		required: nodeaffinity.NewRequiredNodeAffinity(c.Spec.NodeSelector, c.Spec.Affinity),
		ports:    hostPorts(c.Spec),
		volumes:  p.boundVolumes(c.Claims),
	}
	return &p.latest
}

func (q *query) filter(n *cluster.Node) stage {
	if q.closed(n) {
		return atClosed
	}
	if stage := q.filterByKind(n); stage != passed {
		return stage
	}
	if stage := q.filterByLoad(n); stage != passed {
		return stage
	}
	if q.neighbours == nil {
		q.neighbours = q.findNeighbours()
	}
	return q.neighbours.filter(n)
}

// filterByKind applies the filters that depend on the node alone.
func (q *query) filterByKind(n *cluster.Node) stage {
	switch {
	case !q.selects(n):
		return atSelector
	case q.untolerated(n) != nil:
		return atTaint
	}
	stage, _ := q.unreachableVolume(n)
	return stage
}

// filterByLoad applies the filters that depend on what else runs on the node.
func (q *query) filterByLoad(n *cluster.Node) stage {
	switch {
	case lacking(q.Requests, n.Allocatable.Minus(q.requested(n))) != "":
		return atRoom
	case q.takenPort(n) != 0:
		return atHostPort
	case q.overAttachLimit(n):
		return atAttachLimit
	}
	return passed
}

// placeByName is for a pod that names its node. It bypasses the scheduler, so only the kubelet's checks apply.
func (q *query) placeByName(open func(*cluster.Node) bool) (*cluster.Node, *Misfit) {
	n := q.state.Node(q.Spec.NodeName)
	if n == nil || open != nil && !open(n) {
		return nil, &Misfit{Selector, "it is tied to node " + q.Spec.NodeName + " by nodeName"}
	}
	stage := q.filterByKind(n)
	if stage == passed {
		stage = q.filterByLoad(n)
	}
	if stage != passed {
		return nil, q.explain(rejection{stage, n})
	}
	return n, nil
}

func (q *query) selects(n *cluster.Node) bool {
	if q.Spec.NodeName != "" && q.Spec.NodeName != n.Name {
		return false
	}
	if len(q.Spec.NodeSelector) == 0 && (q.Spec.Affinity == nil || q.Spec.Affinity.NodeAffinity == nil) {
		return true
	}
	// A term that cannot be parsed matches nothing, for the scheduler too.
	matches, _ := q.required.Match(q.asAPINode(n))
	return matches
}

func (q *query) asAPINode(n *cluster.Node) *corev1.Node {
	q.scratch.Name, q.scratch.Labels = n.Name, n.Labels
	return &q.scratch
}

var (
	cordonTaint   = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	notReadyTaint = corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
)

// closed goes by the node's fields, since the taints that mirror them come and go a moment later.
func (q *query) closed(n *cluster.Node) bool {
	return n.Unschedulable && !q.tolerates(&cordonTaint) || !n.Ready && !q.tolerates(&notReadyTaint)
}

func mirrorsCondition(taint *corev1.Taint) bool {
	return taint.Key == corev1.TaintNodeUnschedulable || taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
}

func (q *query) untolerated(n *cluster.Node) *corev1.Taint {
	for i := range n.Taints {
		taint := &n.Taints[i]
		binding := taint.Effect == corev1.TaintEffectNoExecute || taint.Effect == corev1.TaintEffectNoSchedule && q.Spec.NodeName == ""
		if binding && !mirrorsCondition(taint) && !q.tolerates(taint) {
			return taint
		}
	}
	return nil
}

func (q *query) tolerates(taint *corev1.Taint) bool { return tolerates(q.Spec, taint) }

func tolerates(spec *corev1.PodSpec, taint *corev1.Taint) bool {
	return schedulinghelpers.TolerationsTolerateTaint(klog.Logger{}, spec.Tolerations, taint, true)
}

// Outlasts reports whether a pod stays under all of these NoExecute taints, and not only for some seconds.
func Outlasts(spec *corev1.PodSpec, taints ...corev1.Taint) bool {
	lasting := slices.DeleteFunc(slices.Clone(spec.Tolerations), func(t corev1.Toleration) bool { return t.TolerationSeconds != nil })
	return Tolerates(&corev1.PodSpec{Tolerations: lasting}, taints...)
}

// Tolerates reports whether a pod tolerates all of the taints.
func Tolerates(spec *corev1.PodSpec, taints ...corev1.Taint) bool {
	return !slices.ContainsFunc(taints, func(taint corev1.Taint) bool { return !tolerates(spec, &taint) })
}

// indexes have the real pods and the holds.
func (p *Placer) indexes() [2]*cluster.PodIndex {
	return [2]*cluster.PodIndex{&p.state.PodIndex, &p.held.PodIndex}
}

// counts reports whether the scheduler knows of the pod as being on a node.
func (q *query) counts(pod *cluster.Pod) bool {
	return pod.Node != "" && !pod.Finished() && pod != q.gone[0] && pod != q.gone[1]
}

func (q *query) podsOn(n *cluster.Node) iter.Seq[*cluster.Pod] {
	return func(yield func(*cluster.Pod) bool) {
		for _, pods := range [...][]*cluster.Pod{q.state.PodsOn(n.Name), q.held.PodsOn(n.Name), q.agents} {
			for _, pod := range pods {
				if q.counts(pod) && !yield(pod) {
					return
				}
			}
		}
	}
}

func (q *query) requested(n *cluster.Node) cluster.Resources {
	sum := n.Requested()
	if len(q.byID) > 0 {
		sum = sum.Plus(q.held.Requested(n.Name))
	}
	for _, gone := range q.gone {
		if gone != nil && gone.Node == n.Name && !gone.Finished() {
			sum = sum.Minus(gone.Requests)
		}
	}
	for _, agent := range q.agents {
		sum = sum.Plus(agent.Requests)
	}
	if q.preempts {
		for _, pod := range q.state.PodsOn(n.Name) {
			if q.outranks(pod) {
				sum = sum.Minus(pod.Requests)
			}
		}
	}
	return sum
}

// lacking names a resource of which there is too little. What a pod does not ask for may be overcommitted.
func lacking(want, free cluster.Resources) corev1.ResourceName {
	short := func(want, free int64) bool { return want > 0 && want > free }
	switch {
	case free.Pods < 1:
		return corev1.ResourcePods
	case short(want.MilliCPU, free.MilliCPU):
		return corev1.ResourceCPU
	case short(want.Memory, free.Memory):
		return corev1.ResourceMemory
	case short(want.Storage, free.Storage):
		return corev1.ResourceEphemeralStorage
	case len(want.Extended) == 0:
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(want.Extended)) {
		if short(want.Extended[name], free.Extended[name]) {
			return name
		}
	}
	return ""
}
