package cluster

import (
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
)

// Pool is a GKE node pool. A change replaces the Pool and its Spec; neither is written in place.
type Pool struct {
	Spec *containerpb.NodePool
	// Sizes is the target size of the pool's instance groups, by zone. It is nil if Compute could not be read.
	Sizes map[string]int
	// Groups are those that Sizes is the sum of.
	Groups []InstanceGroup
	// GroupsUnavailable is set if they could not be read, for a reason that may pass.
	GroupsUnavailable bool
}

// IsSpot reports whether a pool of this spec has Spot VMs, or the preemptible ones that came before them.
func IsSpot(spec *containerpb.NodePool) bool {
	return spec.GetConfig().GetSpot() || spec.GetConfig().GetPreemptible()
}

// Identity tells a pool from an earlier or later one of the same name. A pool has no UID, but the URLs of its
// instance groups are new with every create.
type Identity []string

// Identity is empty until GKE has made the pool's instance groups.
func (p *Pool) Identity() Identity {
	urls := p.Spec.GetInstanceGroupUrls()
	if slices.IsSorted(urls) {
		return slices.Clip(urls)
	}
	return slices.Sorted(slices.Values(urls))
}

// InError reports whether GKE says that something is wrong with the pool.
func (p *Pool) InError() bool {
	return p.Spec.GetStatus() == containerpb.NodePool_ERROR || p.Spec.GetStatus() == containerpb.NodePool_RUNNING_WITH_ERROR
}

// Same reports whether both are the one pool. Sharing one group is enough, since zones can be added and removed.
func (id Identity) Same(other Identity) bool {
	if len(id) == 0 && len(other) == 0 {
		return true
	}
	return slices.ContainsFunc(id, func(url string) bool { return slices.Contains(other, url) })
}

// Operation is a GKE or Compute operation.
type Operation struct {
	ID string
	// Type is unspecified for a Compute operation.
	Type containerpb.Operation_Type
	// Pool is empty for an operation on the cluster as a whole, and for a Compute operation.
	Pool    string
	Started time.Time
	// Done is set only together with a reading of pools and node groups that began after the operation ended.
	// An operation that the cloud no longer knows is Done with no Error.
	Done bool
	// Error is every account of the failure that the cloud gave. It is empty on success.
	Error string
	// Detail is the cloud's own progress text.
	Detail string
	// NodesDone and NodesTotal are the progress of a roll.
	NodesDone, NodesTotal int
}

// The modes of a node group's autoscaler.
const (
	GroupAutoscalingOff          = "OFF"
	GroupAutoscalingOn           = "ON"
	GroupAutoscalingOnlyScaleOut = "ONLY_SCALE_OUT"
)

// GroupAutoscaling is the autoscaling policy of a node group.
type GroupAutoscaling struct {
	Mode     string `json:"mode"`
	MinNodes int    `json:"minNodes,omitempty"`
	MaxNodes int    `json:"maxNodes,omitempty"`
}

// Enabled reports whether the group's autoscaler decides its size.
func (a GroupAutoscaling) Enabled() bool { return a.Mode != "" && a.Mode != GroupAutoscalingOff }

// GroupSpec is the settable part of a node group.
type GroupSpec struct {
	// Template is the node template's bare name.
	Template          string           `json:"nodeTemplate"`
	Description       string           `json:"description,omitempty"`
	MaintenancePolicy string           `json:"maintenancePolicy,omitempty"`
	Autoscaling       GroupAutoscaling `json:"autoscalingPolicy"`
	Size              int              `json:"size"`
}

// Group is a sole-tenant node group. A change replaces it.
type Group struct {
	GroupSpec
	Ready bool
	Hosts []Host
}

// Host is a sole-tenant server.
type Host struct {
	Name  string
	Ready bool
	// VMs are the bare names of the instances on the host.
	VMs                     []string
	CPUs, MemoryMiB         int
	UsedCPUs, UsedMemoryMiB int
}

// Progress is a clause that follows a description of the operation. It is empty for any but a roll.
func (o Operation) Progress() string {
	if o.NodesTotal == 0 {
		return ""
	}
	return fmt.Sprintf(", %d of %d nodes done", o.NodesDone, o.NodesTotal)
}

// IsFlexStart reports whether a pool of this spec gets its nodes only from GKE's queue, by flex-start or queued
// provisioning. Such a pool has to start empty and keep its autoscaler.
func IsFlexStart(spec *containerpb.NodePool) bool {
	return spec.GetConfig().GetFlexStart() || spec.GetQueuedProvisioning().GetEnabled()
}
