package cluster

import (
	"time"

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
}

// Pool is the name of the node's pool.
func (n *Node) Pool() string { return n.Labels[PoolLabel] }

// Zone is the node's zone.
func (n *Node) Zone() string { return n.Labels[corev1.LabelTopologyZone] }
