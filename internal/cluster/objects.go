package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Claim is a PersistentVolumeClaim. Volume is empty until it is bound.
type Claim struct {
	Volume      string
	AccessModes []corev1.PersistentVolumeAccessMode
	// Deleting is set once its deletion has been asked for. Kubernetes holds that back while a pod uses the claim.
	Deleting bool
}

// Volume is a PersistentVolume.
type Volume struct {
	// Claim is zero for a volume that is not bound.
	Claim        Key
	NodeAffinity *corev1.NodeSelector
	// Driver and Handle are those of a CSI volume.
	Driver, Handle string
	// Local is set for a volume that is a disk or a path of one node, and Path is then where it is on that node.
	Local bool
	Path  string
}

// NodeNames are the values in a volume's affinity that may name a node. Each driver of local storage has its own label.
func (v Volume) NodeNames() []string {
	if v.NodeAffinity == nil {
		return nil
	}
	var names []string
	for _, term := range v.NodeAffinity.NodeSelectorTerms {
		for _, r := range append(slices.Clip(term.MatchExpressions), term.MatchFields...) {
			if r.Operator == corev1.NodeSelectorOpIn {
				names = append(names, r.Values...)
			}
		}
	}
	return names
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
