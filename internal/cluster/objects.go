package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Claim is a PersistentVolumeClaim. Volume is empty until it is bound.
type Claim struct {
	Volume      string
	AccessModes []corev1.PersistentVolumeAccessMode
}

// Volume is a PersistentVolume.
type Volume struct {
	// Claim is zero for a volume that is not bound.
	Claim        Key
	NodeAffinity *corev1.NodeSelector
	// Driver and Handle are those of a CSI volume.
	Driver, Handle string
	// Local is set for a volume that is a disk or a path of one node.
	Local bool
}

// Attachment is a VolumeAttachment.
type Attachment struct{ Volume, Node string }

// NoAttachLimit is the limit of a CSI driver that states none.
const NoAttachLimit = -1

// Drivers is a CSINode: the drivers registered on a node, each with the number of volumes that it can attach.
type Drivers map[string]int

// Service is a Service that selects pods.
type Service struct {
	Selector map[string]string
	// LocalTraffic is externalTrafficPolicy: Local.
	LocalTraffic bool
}

// Webhook is an admission webhook that fails closed on the creation of pods and is served from inside the cluster.
type Webhook struct {
	Name    string
	Service Key
	// The namespaces and the pods that it is called for.
	NamespaceSelector, ObjectSelector labels.Selector
}

// Autoscaler is a HorizontalPodAutoscaler.
type Autoscaler struct {
	TargetKind, TargetName   string
	MinReplicas, MaxReplicas int
}

// Namespace is a Kubernetes namespace.
type Namespace struct {
	Labels      map[string]string
	Terminating bool
}
