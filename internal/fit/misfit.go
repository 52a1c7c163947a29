package fit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"poolmigrate/internal/cluster"
)

// Misfit is why a pod has no node: what turned down the node that came closest.
type Misfit struct {
	Cause Cause
	// Message is a clause for people, in which "it" is the pod.
	Message string
}

// Cause is a kind of Misfit.
type Cause string

// The causes.
const (
	NoNodes         Cause = "no-nodes"
	Selector        Cause = "selector"
	Taint           Cause = "taint"
	Resources       Cause = "resources"
	HostPort        Cause = "host-port"
	PodAffinity     Cause = "pod-affinity"
	PodAntiAffinity Cause = "pod-anti-affinity"
	Spread          Cause = "spread"
	VolumeZone      Cause = "volume-zone"
	AttachLimit     Cause = "attach-limit"
	LocalVolume     Cause = "local-volume"
	DiskType        Cause = "disk-type"
	// CordonedSpread is a Spread that counts a cordoned node as a place to put pods.
	CordonedSpread Cause = "cordoned-spread"
	// Devices is for a caller that looks at ResourceSlices, which this package does not.
	Devices Cause = "devices"
)

type rejection struct {
	stage stage
	node  *cluster.Node
}

// consider prefers the first name among equals, so that the same cluster always gives the same message.
func (r *rejection) consider(at stage, n *cluster.Node) {
	if at > r.stage || at == r.stage && n.Name < r.node.Name {
		*r = rejection{at, n}
	}
}

func (q *query) explain(r rejection) *Misfit {
	because := func(cause Cause, message string) *Misfit { return &Misfit{cause, message} }
	n := r.node
	switch r.stage {
	case atNoNode:
		return because(NoNodes, "there is no node to run it on")
	case atClosed:
		return because(NoNodes, "every node is cordoned or not ready")
	case atSelector:
		return because(Selector, q.unmetSelector(n))
	case atTaint:
		return because(Taint, "it does not tolerate the taint "+q.untolerated(n).ToString())
	case atLocalVolume, atVolumeZone, atDiskType:
		return q.explainVolume(n)
	case atSize:
		return because(Resources, "it needs "+q.need(lacking(q.Requests, n.Allocatable))+", more than a whole node has")
	case atRoom:
		need := q.need(lacking(q.Requests, n.Allocatable.Minus(q.requested(n))))
		return because(Resources, "no node"+q.nearVolumes()+" has "+need+" free")
	case atHostPort:
		return because(HostPort, fmt.Sprintf("host port %d is taken on every node with room", q.takenPort(n)))
	case atAttachLimit:
		return because(AttachLimit, "no node"+q.nearVolumes()+" can attach any more volumes")
	case atAffinity:
		return because(PodAffinity, "its pod affinity needs a pod in the same "+unit(q.neighbours.unmetAffinityAt(n))+", and no node with room has one")
	case atAntiAffinity:
		at := q.neighbours.barredAt(n)
		return because(PodAntiAffinity, "pod anti-affinity rules out every "+unit(at.key)+" with room"+heldBy(q.neighbours.barred[at]))
	default:
		return explainSpread(q.neighbours.skewedAt(n), n)
	}
}

func heldBy(pod *cluster.Pod) string {
	if pod.Name == "" {
		return ""
	}
	return " (one has pod " + pod.Key().String() + ")"
}

func explainSpread(s *spread, n *cluster.Node) *Misfit {
	if _, labelled := n.Labels[s.key]; !labelled {
		return &Misfit{Spread, "it is spread over the label " + s.key + ", which the nodes lack"}
	}
	message := fmt.Sprintf("its topology spread allows a skew of %d per %s", s.maxSkew, unit(s.key))
	if s.vacant != nil && s.vacant.Unschedulable {
		return &Misfit{CordonedSpread, message + ", and cordoned node " + s.vacant.Name + " counts as a place with no pods"}
	}
	return &Misfit{Spread, message + ", which every node with room would exceed"}
}

func unit(topologyKey string) string {
	switch topologyKey {
	case corev1.LabelHostname:
		return "node"
	case corev1.LabelTopologyZone:
		return "zone"
	}
	return topologyKey
}

func (q *query) explainVolume(n *cluster.Node) *Misfit {
	at, volume := q.unreachableVolume(n)
	name := "its volume " + volume.Claim.Name
	switch at {
	case atLocalVolume:
		return &Misfit{LocalVolume, name + " is local to " + describeTerms(volume.NodeAffinity.NodeSelectorTerms)}
	case atVolumeZone:
		return &Misfit{VolumeZone, name + " needs a node with " + describeTerms(volume.NodeAffinity.NodeSelectorTerms)}
	default:
		disk, machineType := q.state.Facts.DiskTypes[volume.name], n.Labels[corev1.LabelInstanceTypeStable]
		return &Misfit{DiskType, name + " is a " + disk + " disk, which " + machineType + " cannot attach"}
	}
}

func (q *query) nearVolumes() string {
	for _, volume := range q.volumes {
		if volume.NodeAffinity != nil {
			return " that can reach its volume " + volume.Claim.Name + " (" + describeTerms(volume.NodeAffinity.NodeSelectorTerms) + ")"
		}
	}
	return ""
}

func (q *query) unmetSelector(n *cluster.Node) string {
	if q.Spec.NodeName != "" && q.Spec.NodeName != n.Name {
		return "it is tied to node " + q.Spec.NodeName + " by nodeName"
	}
	for _, key := range slices.Sorted(maps.Keys(q.Spec.NodeSelector)) {
		if value, has := n.Labels[key]; !has || value != q.Spec.NodeSelector[key] {
			return "it selects nodes with " + key + "=" + q.Spec.NodeSelector[key]
		}
	}
	return "its node affinity needs " + describeTerms(cluster.RequiredNodeTerms(q.Spec.Affinity))
}

func describeTerms(terms []corev1.NodeSelectorTerm) string {
	var alternatives []string
	for _, t := range terms {
		var all []string
		for _, r := range slices.Concat(t.MatchExpressions, t.MatchFields) {
			switch {
			case r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1:
				all = append(all, r.Key+"="+r.Values[0])
			case len(r.Values) == 0:
				all = append(all, r.Key+" "+string(r.Operator))
			default:
				all = append(all, fmt.Sprintf("%s %s (%s)", r.Key, r.Operator, strings.Join(r.Values, ", ")))
			}
		}
		alternatives = append(alternatives, strings.Join(all, " and "))
	}
	return strings.Join(alternatives, ", or ")
}

func (q *query) need(name corev1.ResourceName) string {
	switch name {
	case corev1.ResourcePods:
		return "a pod slot"
	case corev1.ResourceCPU:
		return resource.NewMilliQuantity(q.Requests.MilliCPU, resource.DecimalSI).String() + " CPU"
	case corev1.ResourceMemory:
		return resource.NewQuantity(q.Requests.Memory, resource.BinarySI).String() + " of memory"
	case corev1.ResourceEphemeralStorage:
		return resource.NewQuantity(q.Requests.Storage, resource.BinarySI).String() + " of ephemeral storage"
	}
	return fmt.Sprintf("%d of %s", q.Requests.Extended[name], name)
}
