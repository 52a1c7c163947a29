package cluster

import (
	"fmt"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/display"
)

// Action is one request to the world. Each gets exactly one Result, which carries the same pointer.
type Action interface {
	// String says what the action does, in the imperative.
	String() string
}

// CloudAction is an action that starts a cloud operation. It is journaled before it is sent.
type CloudAction interface {
	Action
	Target() Target
}

// Target says what a cloud action does to what, so that its operation can be found again when the reply is lost.
type Target struct {
	Verb Verb `json:"verb"`
	// Pool is set for the verbs of a pool. Group is set for Compute's, and is a node group or the pool's instance group.
	Pool  string `json:"pool,omitempty"`
	Group Zonal  `json:"group,omitzero"`
}

// Verb is a kind of cloud action. The values are stored in journals.
type Verb string

// The verbs.
const (
	VerbCreatePool          Verb = "create-pool"
	VerbDeletePool          Verb = "delete-pool"
	VerbResizePool          Verb = "resize-pool"
	VerbSetAutoscaling      Verb = "set-autoscaling"
	VerbSetManagement       Verb = "set-management"
	VerbUpdatePool          Verb = "update-pool"
	VerbCreateInstances     Verb = "create-instances"
	VerbDeleteInstances     Verb = "delete-instances"
	VerbProbeGroup          Verb = "probe-group"
	VerbCreateGroup         Verb = "create-group"
	VerbDeleteGroup         Verb = "delete-group"
	VerbAddHosts            Verb = "add-hosts"
	VerbRemoveHosts         Verb = "remove-hosts"
	VerbSetGroupAutoscaling Verb = "set-group-autoscaling"
)

// CreatePool creates a pool.
type CreatePool struct{ Spec *containerpb.NodePool }

// DeletePool deletes a pool. The world sends it only if uncached reads, made just before, show that the pool has this
// Identity and is Vacated. Otherwise the result is NotSent.
type DeletePool struct {
	Name     string
	Identity Identity
	Vacated
}

// ResizePool sets the number of nodes in every zone of a pool, and with it the pool's initialNodeCount. The world sends
// it only if uncached reads, made just before, show that the pool has this Identity and, if any zone would lose a node,
// that it is Vacated: GKE chooses which nodes go. Otherwise the result is NotSent.
type ResizePool struct {
	Name     string
	Identity Identity
	PerZone  int
	Vacated
	// DrainedByGKE is set for a shrink in place, where the operator has agreed that GKE moves the pods.
	DrainedByGKE bool
}

// SetAutoscaling replaces a pool's autoscaler settings.
type SetAutoscaling struct {
	Name        string
	Autoscaling *containerpb.NodePoolAutoscaling
}

// SetManagement replaces a pool's auto-repair and auto-upgrade settings.
type SetManagement struct {
	Name       string
	Management *containerpb.NodeManagement
}

// UpdatePool is GKE's in-place update. The world fills in the request's name.
type UpdatePool struct {
	Name    string
	Request *containerpb.UpdateNodePoolRequest
	// Fields are the paths of the NodePool fields that the request changes.
	Fields []string
}

// ChangeGroup is any change to a sole-tenant node group. The world sends VerbRemoveHosts and VerbDeleteGroup only if a
// fresh read shows no VM on the hosts that would go. Otherwise the result is NotSent.
type ChangeGroup struct {
	Verb  Verb
	Group Zonal
	// Spec is the group for VerbCreateGroup. VerbSetGroupAutoscaling uses its Autoscaling alone.
	Spec GroupSpec
	// Add is for VerbAddHosts, Remove for VerbRemoveHosts.
	Add    int
	Remove []string
	// RequestID makes Compute carry out a repeated request once. The engine sets it.
	RequestID string
}

// Cordon closes a node to new pods and marks it with CordonAnnotation, if it still has this UID.
type Cordon struct {
	Node string
	UID  types.UID
	Run  string
}

// Uncordon opens a node and removes CordonAnnotation, if it still has this UID.
type Uncordon struct {
	Node string
	UID  types.UID
}

// SetTaints replaces all of a node's taints, if it still has this ResourceVersion. Otherwise the result is Conflict.
type SetTaints struct {
	Node, ResourceVersion string
	Taints                []corev1.Taint
}

// Evict asks the Eviction API, once, to stop the pod with this UID.
type Evict struct {
	Pod Key
	UID types.UID
	// PDB is the one that the eviction counts against, if any.
	PDB Key
}

// Detach makes a pod's ReplicaSet start a replacement while the pod goes on serving. In one request it removes
// TemplateHashLabel, sets DetachedFromAnnotation and DetachedHashAnnotation, and makes the Deployment the pod's
// controller. So the pod is still deleted with the Deployment, and its PDB has no unmanaged pod to warn of.
type Detach struct {
	Pod             Key
	UID, ReplicaSet types.UID
	Deployment      OwnerRef
	Hash            string
}

// Reattach undoes a Detach.
type Reattach struct {
	Pod        Key
	UID        types.UID
	Deployment types.UID
	Hash       string
}

// EditOwner gives an owner these values, if it still has this UID and generation. Otherwise the result is Conflict.
type EditOwner struct {
	Kind       string
	Owner      Key
	UID        types.UID
	Generation int64
	To         Editable
}

// RefreshCloud asks for pools, node groups and operations to be read now. Its result comes at once; the reading shows
// in State.CloudRead.
type RefreshCloud struct{}

// FollowOperation makes the world poll an operation that an earlier process started, as it does its own.
// Zone is set for a Compute operation.
type FollowOperation struct{ ID, Zone string }

// Probe runs the operator's health check: a URL that must answer 2xx, or a command that must exit 0.
type Probe struct{ Check string }

// ReadEvents fetches the latest Kubernetes events of these objects into Result.Events.
type ReadEvents struct {
	Namespace string
	Objects   []types.UID
}

// Target implements CloudAction.
func (a *CreatePool) Target() Target { return Target{Verb: VerbCreatePool, Pool: a.Spec.GetName()} }

// Target implements CloudAction.
func (a *DeletePool) Target() Target { return Target{Verb: VerbDeletePool, Pool: a.Name} }

// Target implements CloudAction.
func (a *ResizePool) Target() Target { return Target{Verb: VerbResizePool, Pool: a.Name} }

// Target implements CloudAction.
func (a *SetAutoscaling) Target() Target { return Target{Verb: VerbSetAutoscaling, Pool: a.Name} }

// Target implements CloudAction.
func (a *SetManagement) Target() Target { return Target{Verb: VerbSetManagement, Pool: a.Name} }

// Target implements CloudAction.
func (a *UpdatePool) Target() Target { return Target{Verb: VerbUpdatePool, Pool: a.Name} }

// Target implements CloudAction.
func (a *ChangeGroup) Target() Target { return Target{Verb: a.Verb, Group: a.Group} }

func (a *CreatePool) String() string {
	return fmt.Sprintf("create pool %s (%s)", a.Spec.GetName(), a.Spec.GetConfig().GetMachineType())
}

func (a *DeletePool) String() string { return "delete pool " + a.Name }

func (a *ResizePool) String() string {
	return fmt.Sprintf("resize pool %s to %d per zone", a.Name, a.PerZone)
}

func (a *SetAutoscaling) String() string {
	switch limits := a.Autoscaling; {
	case !limits.GetEnabled():
		return "switch off the autoscaler of pool " + a.Name
	case limits.GetTotalMaxNodeCount() > 0:
		return fmt.Sprintf("autoscale pool %s from %d to %d nodes in all", a.Name, limits.GetTotalMinNodeCount(), limits.GetTotalMaxNodeCount())
	default:
		return fmt.Sprintf("autoscale pool %s from %d to %d per zone", a.Name, limits.GetMinNodeCount(), limits.GetMaxNodeCount())
	}
}

func (a *SetManagement) String() string { return "set auto-repair and auto-upgrade of pool " + a.Name }

func (a *UpdatePool) String() string {
	return fmt.Sprintf("update %s of pool %s", strings.Join(a.Fields, ", "), a.Name)
}

func (a *ChangeGroup) String() string {
	switch a.Verb {
	case VerbCreateGroup:
		return fmt.Sprintf("create node group %s with %s", a.Group, display.Count(a.Spec.Size, "host"))
	case VerbAddHosts:
		return fmt.Sprintf("add %s to node group %s", display.Count(a.Add, "host"), a.Group)
	case VerbRemoveHosts:
		return fmt.Sprintf("remove %s from node group %s", strings.Join(a.Remove, ", "), a.Group)
	case VerbSetGroupAutoscaling:
		policy := a.Spec.Autoscaling
		return fmt.Sprintf("set autoscaling of node group %s to %s, %d to %d hosts", a.Group, policy.Mode, policy.MinNodes, policy.MaxNodes)
	default:
		return "delete node group " + a.Group.String()
	}
}

func (a *Cordon) String() string    { return "cordon node " + a.Node }
func (a *Uncordon) String() string  { return "uncordon node " + a.Node }
func (a *SetTaints) String() string { return "set the taints of node " + a.Node }
func (a *Evict) String() string     { return "evict pod " + a.Pod.String() }
func (a *Detach) String() string    { return "start a replacement for pod " + a.Pod.String() }
func (a *Reattach) String() string  { return "return pod " + a.Pod.String() + " to its ReplicaSet" }
func (a *EditOwner) String() string {
	return "edit " + ObjectID(a.Owner.Namespace, a.Kind, a.Owner.Name)
}
func (*RefreshCloud) String() string      { return "read the cloud" }
func (a *FollowOperation) String() string { return "follow operation " + a.ID }
func (*Probe) String() string             { return "run the health check" }
func (*ReadEvents) String() string        { return "read events" }
