package cluster

import (
	"cmp"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Node is a Kubernetes node. Auto-repair reuses names, so only the UID tells one machine from the next.
type Node struct {
	// What placing a pod reads of every node comes first, so that it shares a few cache lines.
	Ready         bool
	Unschedulable bool
	Taints        []corev1.Taint
	held          heldNode
	Allocatable   Resources

	Name    string
	Labels  map[string]string
	UID     types.UID
	Created time.Time
	// NotReadySince is zero while the node is Ready, and if it does not say.
	NotReadySince   time.Time
	ResourceVersion string
	// CordonedBy is the value of CordonAnnotation.
	CordonedBy string
	ProviderID string
	// ExternalIP is empty for a private node.
	ExternalIP string
}

// heldNode saves a State's own nodes the look into their labels, which in a large cluster is seldom in the CPU's cache.
// A copy of such a node is told from it by its address.
type heldNode struct {
	of   *Node
	site *nodeSummary
	load *load
	// isHostname is set if its name is its hostname label, as it is on GKE.
	isHostname bool
}

// Label is the value of one of the node's labels.
func (n *Node) Label(key string) (value string, has bool) {
	if n.held.of == n {
		switch key {
		case PoolLabel:
			value = n.held.site.pool
		case corev1.LabelTopologyZone:
			value = n.held.site.zone
		case corev1.LabelHostname:
			if n.held.isHostname {
				value = n.Name
			}
		}
	}
	if value != "" {
		return value, true
	}
	value, has = n.Labels[key]
	return value, has
}

// HasTaint reports whether the node has a taint of this key and effect.
func (n *Node) HasTaint(taint corev1.Taint) bool {
	return slices.ContainsFunc(n.Taints, func(own corev1.Taint) bool { return own.MatchTaint(&taint) })
}

// VM is the name of the node's VM, which on Windows is not the node's own.
func (n *Node) VM() string { return path.Base(cmp.Or(n.ProviderID, n.Name)) }

// Pool is the name of the node's pool.
func (n *Node) Pool() string {
	pool, _ := n.Label(PoolLabel)
	return pool
}

// Zone is the node's zone.
func (n *Node) Zone() string {
	zone, _ := n.Label(corev1.LabelTopologyZone)
	return zone
}

// NodeSet is some or all of the nodes of one pool. The zero value is empty.
type NodeSet struct {
	Pool string
	// Only names the nodes. If it is nil, the set is the whole pool, with any node that joins it later.
	Only []string
}

// Has reports whether the node, which may be nil, is in the set.
func (s NodeSet) Has(node *Node) bool {
	return node != nil && s.Pool != "" && node.Pool() == s.Pool && (s.Only == nil || slices.Contains(s.Only, node.Name))
}

// HasPod reports whether the pod is on a node of the set.
func (s NodeSet) HasPod(pod *Pod) bool {
	return s.Pool != "" && pod.Pool() == s.Pool && (s.Only == nil || slices.Contains(s.Only, pod.Node))
}

// NodesIn returns a new list of the nodes of the set that exist.
func (s *State) NodesIn(set NodeSet) []*Node {
	return slices.DeleteFunc(slices.Clone(s.NodesOf(set.Pool)), func(node *Node) bool { return !set.Has(node) })
}
