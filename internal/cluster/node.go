package cluster

import (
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
}

// heldNode saves a State's own nodes the look into their labels, which in a large cluster is seldom in the CPU's cache.
// A copy of such a node is told from it by its address.
type heldNode struct {
	of       *Node
	site     *site
	hostname string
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
			value = n.held.hostname
		}
	}
	if value != "" {
		return value, true
	}
	value, has = n.Labels[key]
	return value, has
}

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
