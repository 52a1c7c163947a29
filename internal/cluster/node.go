package cluster

import (
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Node is a Kubernetes node. Auto-repair reuses names, so only the UID tells one machine from the next.
type Node struct {
	UID           types.UID
	Name          string
	Labels        map[string]string
	Taints        []corev1.Taint
	Allocatable   Resources
	Created       time.Time
	Ready         bool
	Unschedulable bool
	// CordonedBy is the value of CordonAnnotation.
	CordonedBy string

	held heldNode
}

// heldNode saves a State's own nodes the look into their labels, which in a large cluster is seldom in the CPU's cache.
// A copy of such a node is told from it by its address.
type heldNode struct {
	of                   *Node
	pool, zone, hostname string
}

func (n *Node) hold() {
	n.held = heldNode{n, unique.Make(n.Labels[PoolLabel]).Value(), unique.Make(n.Labels[corev1.LabelTopologyZone]).Value(), n.Labels[corev1.LabelHostname]}
}

// Label is the value of one of the node's labels.
func (n *Node) Label(key string) (value string, has bool) {
	if n.held.of == n {
		switch key {
		case PoolLabel:
			value = n.held.pool
		case corev1.LabelTopologyZone:
			value = n.held.zone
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
