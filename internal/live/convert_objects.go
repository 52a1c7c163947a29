package live

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

func countOr(count *int32, fallback int32) int { return int(ptr.Deref(count, fallback)) }

func nodeOf(node *corev1.Node) cluster.Node {
	converted := cluster.Node{
		UID: node.UID, Name: node.Name, Labels: node.Labels, Taints: node.Spec.Taints, ResourceVersion: node.ResourceVersion,
		Allocatable: cluster.ResourcesOf(node.Status.Allocatable), Created: node.CreationTimestamp.Time,
		Unschedulable: node.Spec.Unschedulable, CordonedBy: node.Annotations[cluster.CordonAnnotation], ProviderID: node.Spec.ProviderID,
	}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeExternalIP {
			converted.ExternalIP = cmp.Or(converted.ExternalIP, address.Address)
		}
	}
	for _, condition := range node.Status.Conditions {
		switch {
		case condition.Type != corev1.NodeReady:
		case condition.Status == corev1.ConditionTrue:
			converted.Ready = true
		default:
			converted.NotReadySince = condition.LastTransitionTime.Time
		}
	}
	return converted
}

func pdbOf(pdb *policyv1.PodDisruptionBudget) cluster.PDB {
	converted := cluster.PDB{
		Namespace: pdb.Namespace, Name: pdb.Name, Selector: selectorOf(pdb.Spec.Selector, labels.Nothing()),
		MinAvailable: pdb.Spec.MinAvailable, MaxUnavailable: pdb.Spec.MaxUnavailable,
		AlwaysAllowUnready: ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow,
		Status: cluster.PDBStatus{
			Allowed: int(pdb.Status.DisruptionsAllowed), Healthy: int(pdb.Status.CurrentHealthy),
			DesiredHealthy: int(pdb.Status.DesiredHealthy), Expected: int(pdb.Status.ExpectedPods),
			Stale: pdb.Status.ObservedGeneration < pdb.Generation,
		},
	}
	converted.Disrupted = make(map[string]time.Time, len(pdb.Status.DisruptedPods))
	for pod, evicted := range pdb.Status.DisruptedPods {
		converted.Disrupted[pod] = evicted.Time
	}
	if c := meta.FindStatusCondition(pdb.Status.Conditions, policyv1.DisruptionAllowedCondition); c != nil && c.Reason == policyv1.SyncFailedReason {
		converted.Status.SyncFailed = cmp.Or(c.Message, c.Reason)
	}
	return converted
}

// selectorOf takes a selector that cannot be parsed as matching nothing, as the API server does.
func selectorOf(selector *metav1.LabelSelector, ifAbsent labels.Selector) labels.Selector {
	if selector == nil {
		return ifAbsent
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func volumeOf(pv *corev1.PersistentVolume) cluster.Volume {
	var volume cluster.Volume
	if claim := pv.Spec.ClaimRef; claim != nil && pv.Status.Phase != corev1.VolumeReleased {
		volume.Claim = cluster.Key{Namespace: claim.Namespace, Name: claim.Name}
	}
	if pv.Spec.NodeAffinity != nil {
		volume.NodeAffinity = pv.Spec.NodeAffinity.Required
	}
	switch {
	case pv.Spec.Local != nil:
		volume.Local, volume.Path = true, pv.Spec.Local.Path
	case pv.Spec.HostPath != nil:
		volume.Local, volume.Path = true, pv.Spec.HostPath.Path
	case pv.Spec.CSI != nil:
		volume.Driver, volume.Handle = pv.Spec.CSI.Driver, pv.Spec.CSI.VolumeHandle
	case pv.Spec.GCEPersistentDisk != nil:
		// Kubernetes hands these to the CSI driver too. The label of a regional disk joins its zones with "__".
		zone, _, regional := strings.Cut(cmp.Or(pv.Labels[corev1.LabelTopologyZone], pv.Labels[corev1.LabelFailureDomainBetaZone], "UNSPECIFIED"), "__")
		place := "zones/" + zone
		if regional {
			place = "regions/" + cluster.Region(zone)
		}
		volume.Driver, volume.Handle = machine.DiskDriver, fmt.Sprintf("projects/UNSPECIFIED/%s/disks/%s", place, pv.Spec.GCEPersistentDisk.PDName)
	}
	return volume
}

func attachmentOf(attachment *storagev1.VolumeAttachment) cluster.Attachment {
	return cluster.Attachment{Volume: ptr.Deref(attachment.Spec.Source.PersistentVolumeName, ""), Node: attachment.Spec.NodeName}
}

func driversOf(node *storagev1.CSINode) cluster.Drivers {
	drivers := cluster.Drivers{}
	for _, driver := range node.Spec.Drivers {
		drivers[driver.Name] = cluster.NoAttachLimit
		if driver.Allocatable != nil {
			drivers[driver.Name] = countOr(driver.Allocatable.Count, cluster.NoAttachLimit)
		}
	}
	return drivers
}

// podGuardsOf picks the webhooks whose backend must be up for a pod to be created.
func podGuardsOf(hooks []admissionv1.ValidatingWebhook) []cluster.Webhook {
	var guards []cluster.Webhook
	for _, hook := range hooks {
		service := hook.ClientConfig.Service
		if service != nil && ptr.Deref(hook.FailurePolicy, admissionv1.Fail) == admissionv1.Fail && slices.ContainsFunc(hook.Rules, coversPodCreation) {
			guards = append(guards, cluster.Webhook{
				Name: hook.Name, Service: cluster.Key{Namespace: service.Namespace, Name: service.Name},
				NamespaceSelector: selectorOf(hook.NamespaceSelector, labels.Everything()),
				ObjectSelector:    selectorOf(hook.ObjectSelector, labels.Everything()),
			})
		}
	}
	return guards
}

func coversPodCreation(rule admissionv1.RuleWithOperations) bool {
	return hasAny(rule.Operations, admissionv1.Create, admissionv1.OperationAll) && hasAny(rule.APIGroups, "", "*") &&
		hasAny(rule.Resources, "pods", "pods/*", "*", "*/*") && ptr.Deref(rule.Scope, admissionv1.AllScopes) != admissionv1.ClusterScope
}

func hasAny[T comparable](values []T, wanted ...T) bool {
	return slices.ContainsFunc(values, func(value T) bool { return slices.Contains(wanted, value) })
}
