package cluster

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The kinds of owner that are watched, and KindPod for a pod that is its own workload.
const (
	KindDeployment            = "Deployment"
	KindReplicaSet            = "ReplicaSet"
	KindReplicationController = "ReplicationController"
	KindStatefulSet           = "StatefulSet"
	KindDaemonSet             = "DaemonSet"
	KindJob                   = "Job"
	KindCronJob               = "CronJob"
	KindPod                   = "Pod"
)

// OwnerRef is a controller reference.
type OwnerRef struct {
	UID        types.UID
	Kind, Name string
	// Custom is set when the kind is not one that is watched, even if it shares a watched kind's name.
	// Such an owner is never in a State, so its absence says nothing.
	Custom bool
}

// Owner is a controller of one of the watched kinds.
type Owner struct {
	UID                   types.UID
	Kind, Namespace, Name string
	Labels, Annotations   map[string]string
	Controller            OwnerRef
	Generation            int64
	Deleting              bool
	// Rolling is set while the controller has not seen the latest spec, or is replacing pods to match it.
	Rolling  bool
	Replicas int
	// Template is nil for a Deployment's ReplicaSet that wants no pods, unless it selects a pool by name.
	Template *Template
	// TemplateDigest is the same for a Deployment and those of its ReplicaSets that differ from it only in placement. It
	// is set only where the template selects a pool by name.
	TemplateDigest uint64
	MinReady       time.Duration
	// Problem is why the controller cannot create pods.
	Problem Problem

	// Of a Deployment.
	Recreate bool
	MaxSurge intstr.IntOrString
	Paused   bool
	// Of a Deployment or a StatefulSet.
	MaxUnavailable intstr.IntOrString

	// Of a StatefulSet or a DaemonSet, as JSON.
	UpdateStrategy json.RawMessage
	// Of a StatefulSet.
	ClaimTemplates []string
	ParallelPods   bool
	// Partitioned is set when a rolling update leaves some of its pods on their earlier revision.
	Partitioned bool

	// Of a CronJob.
	Suspended bool

	// Of a Job. Deadline is zero if it has none.
	RetriesLeft int
	Deadline    time.Time
}

// Template is a pod template, trimmed as a Pod is, except that its Spec keeps a NodeName.
type Template struct {
	Labels, Annotations map[string]string
	Spec                *corev1.PodSpec
	Requests            Resources
}

// Editable is all of an owner that a run may edit in order to let its pods run on another pool.
type Editable struct {
	NodeSelector   map[string]string `json:"nodeSelector,omitempty"`
	Affinity       *corev1.Affinity  `json:"affinity,omitempty"`
	Paused         bool              `json:"paused,omitempty"`
	UpdateStrategy json.RawMessage   `json:"updateStrategy,omitempty"`
}

// ID is the form in which findings name the owner.
func (o *Owner) ID() string { return ObjectID(o.Namespace, o.Kind, o.Name) }

// Editable returns the owner's present values. The owner must have a Template.
func (o *Owner) Editable() Editable {
	return Editable{o.Template.Spec.NodeSelector, o.Template.Spec.Affinity, o.Paused, o.UpdateStrategy}
}

// SelectsPoolByName reports whether the spec requires something of a pool's name.
func SelectsPoolByName(spec *corev1.PodSpec) bool { return len(PoolsNamed(spec)) > 0 }

// PoolsNamed are the pools that the spec's selector and required affinity speak of.
func PoolsNamed(spec *corev1.PodSpec) []string {
	var names []string
	if name, selects := spec.NodeSelector[PoolLabel]; selects {
		names = append(names, name)
	}
	for _, term := range RequiredNodeTerms(spec.Affinity) {
		for _, expression := range term.MatchExpressions {
			if expression.Key == PoolLabel {
				names = append(names, expression.Values...)
			}
		}
	}
	return names
}

// RequiredNodeTerms returns the terms of a required node affinity, of which a node must match one.
func RequiredNodeTerms(affinity *corev1.Affinity) []corev1.NodeSelectorTerm {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}
