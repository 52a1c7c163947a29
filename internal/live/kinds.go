package live

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"poolmigrate/internal/cluster"
)

// kind is a Kubernetes resource that is watched.
type kind struct {
	client   rest.Interface
	resource string
	// topic is what goes unread if the kind is forbidden. It is empty for a kind that a run cannot do without.
	topic   cluster.Topic
	convert func(metav1.Object) *entry
	// held are the entries that the State has. Only the goroutine that owns the State uses them.
	held map[cluster.Key]*entry
}

const required cluster.Topic = ""

func kindOf[T metav1.Object](client rest.Interface, resource string, topic cluster.Topic, convert func(T) entry) *kind {
	return &kind{client: client, resource: resource, topic: topic, held: map[cluster.Key]*entry{}, convert: func(object metav1.Object) *entry {
		e := convert(object.(T))
		e.uid, e.version = object.GetUID(), object.GetResourceVersion()
		return &e
	}}
}

// watchedKinds are in the order in which their changes are applied: owners before their pods, so that a pod is filed once.
func watchedKinds(kube kubernetes.Interface) []*kind {
	core, apps, batch := kube.CoreV1().RESTClient(), kube.AppsV1().RESTClient(), kube.BatchV1().RESTClient()
	storage, admission := kube.StorageV1().RESTClient(), kube.AdmissionregistrationV1().RESTClient()
	specs := newSpecTable()
	return []*kind{
		kindOf(core, "nodes", required, nodeEntry),
		kindOf(apps, "deployments", required, ownerEntry(specs.deployment)),
		kindOf(apps, "replicasets", required, ownerEntry(specs.replicaSet)),
		kindOf(apps, "statefulsets", required, ownerEntry(specs.statefulSet)),
		kindOf(apps, "daemonsets", required, ownerEntry(specs.daemonSet)),
		kindOf(core, "replicationcontrollers", required, ownerEntry(specs.replicationController)),
		kindOf(batch, "cronjobs", required, ownerEntry(specs.cronJob)),
		kindOf(batch, "jobs", required, ownerEntry(specs.job)),
		kindOf(core, "pods", required, specs.podEntry),
		kindOf(kube.PolicyV1().RESTClient(), "poddisruptionbudgets", required, pdbEntry),
		kindOf(core, "persistentvolumeclaims", cluster.TopicVolumes, claimEntry),
		kindOf(core, "persistentvolumes", cluster.TopicVolumes, volumeEntry),
		kindOf(storage, "volumeattachments", cluster.TopicVolumes, attachmentEntry),
		kindOf(storage, "csinodes", cluster.TopicVolumes, driversEntry),
		kindOf(kube.ResourceV1().RESTClient(), "resourceclaims", cluster.TopicDevices, deviceClaimEntry),
		kindOf(kube.ResourceV1().RESTClient(), "resourceslices", cluster.TopicDevices, deviceSliceEntry),
		kindOf(core, "services", cluster.TopicServices, serviceEntry),
		kindOf(core, "namespaces", cluster.TopicNamespaces, namespaceEntry),
		kindOf(kube.AutoscalingV1().RESTClient(), "horizontalpodautoscalers", cluster.TopicAutoscalers, autoscalerEntry),
		kindOf(admission, "validatingwebhookconfigurations", cluster.TopicWebhooks, validatingEntry),
		kindOf(admission, "mutatingwebhookconfigurations", cluster.TopicWebhooks, mutatingEntry),
	}
}

// The closures of an entry hold converted values alone, so that the object they came from can be collected.

func mapEntry[K comparable, V any](of func(*cluster.State) map[K]V, key K, value V, wanted bool) entry {
	remove := func(s *cluster.State) { delete(of(s), key) }
	if !wanted {
		return entry{set: remove, remove: remove}
	}
	return entry{set: func(s *cluster.State) { of(s)[key] = value }, remove: remove}
}

func nodeEntry(object *corev1.Node) entry {
	node := nodeOf(object)
	return entry{set: func(s *cluster.State) { s.SetNode(node) }, remove: func(s *cluster.State) { s.RemoveNode(node.Name) }}
}

func (t *specTable) podEntry(object *corev1.Pod) entry {
	if isPullPod(object) {
		return mapEntry(func(s *cluster.State) map[cluster.Key]cluster.PullPod { return s.PullPods }, keyOf(object), pullStatusOf(object), true)
	}
	pod := t.pod(object)
	return entry{set: func(s *cluster.State) { s.SetPod(pod) }, remove: func(s *cluster.State) { s.RemovePod(pod.UID) }}
}

func ownerEntry[T metav1.Object](convert func(T) cluster.Owner) func(T) entry {
	return func(object T) entry {
		owner := convert(object)
		return entry{set: func(s *cluster.State) { s.SetOwner(owner) }, remove: func(s *cluster.State) { s.RemoveOwner(owner.UID) }}
	}
}

func pdbEntry(object *policyv1.PodDisruptionBudget) entry {
	pdb := pdbOf(object)
	return entry{set: func(s *cluster.State) { s.SetPDB(pdb) }, remove: func(s *cluster.State) { s.RemovePDB(pdb.Key()) }}
}

func attachmentEntry(object *storagev1.VolumeAttachment) entry {
	name, attachment := object.Name, attachmentOf(object)
	return entry{set: func(s *cluster.State) { s.SetAttachment(name, attachment) }, remove: func(s *cluster.State) { s.RemoveAttachment(name) }}
}

func claimEntry(object *corev1.PersistentVolumeClaim) entry {
	claim := cluster.Claim{Volume: object.Spec.VolumeName, AccessModes: object.Spec.AccessModes, Deleting: object.DeletionTimestamp != nil}
	return mapEntry(func(s *cluster.State) map[cluster.Key]cluster.Claim { return s.Claims }, keyOf(object), claim, true)
}

func volumeEntry(object *corev1.PersistentVolume) entry {
	return mapEntry(func(s *cluster.State) map[string]cluster.Volume { return s.Volumes }, object.Name, volumeOf(object), true)
}

func driversEntry(object *storagev1.CSINode) entry {
	return mapEntry(func(s *cluster.State) map[string]cluster.Drivers { return s.Drivers }, object.Name, driversOf(object), true)
}

func deviceClaimEntry(object *resourcev1.ResourceClaim) entry {
	var claim cluster.DeviceClaim
	if allocation := object.Status.Allocation; allocation != nil {
		for _, device := range allocation.Devices.Results {
			claim.Devices = append(claim.Devices, cluster.Device{Driver: device.Driver, Pool: device.Pool, Name: device.Device})
		}
	}
	for _, consumer := range object.Status.ReservedFor {
		claim.ReservedFor = append(claim.ReservedFor, consumer.UID)
	}
	return mapEntry(func(s *cluster.State) map[cluster.Key]cluster.DeviceClaim { return s.DeviceClaims }, keyOf(object), claim, claim.Devices != nil)
}

func deviceSliceEntry(object *resourcev1.ResourceSlice) entry {
	slice := cluster.DeviceSlice{Node: ptr.Deref(object.Spec.NodeName, "")}
	for _, device := range object.Spec.Devices {
		slice.Devices = append(slice.Devices, cluster.Device{Driver: object.Spec.Driver, Pool: object.Spec.Pool.Name, Name: device.Name})
	}
	return mapEntry(func(s *cluster.State) map[string]cluster.DeviceSlice { return s.DeviceSlices }, object.Name, slice, true)
}

func serviceEntry(object *corev1.Service) entry {
	service := cluster.Service{Selector: object.Spec.Selector, LocalTraffic: object.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal}
	return mapEntry(func(s *cluster.State) map[cluster.Key]cluster.Service { return s.Services }, keyOf(object), service, len(service.Selector) > 0)
}

func namespaceEntry(object *corev1.Namespace) entry {
	namespace := cluster.Namespace{Labels: object.Labels, Terminating: object.DeletionTimestamp != nil}
	return mapEntry(func(s *cluster.State) map[string]cluster.Namespace { return s.Namespaces }, object.Name, namespace, true)
}

func autoscalerEntry(object *autoscalingv1.HorizontalPodAutoscaler) entry {
	autoscaler := cluster.Autoscaler{
		TargetKind: object.Spec.ScaleTargetRef.Kind, TargetName: object.Spec.ScaleTargetRef.Name,
		MinReplicas: countOr(object.Spec.MinReplicas, 1), MaxReplicas: int(object.Spec.MaxReplicas),
	}
	return mapEntry(func(s *cluster.State) map[cluster.Key]cluster.Autoscaler { return s.Autoscalers }, keyOf(object), autoscaler, true)
}

func validatingEntry(object *admissionv1.ValidatingWebhookConfiguration) entry {
	return webhooksEntry("ValidatingWebhookConfiguration/"+object.Name, object.Webhooks)
}

func mutatingEntry(object *admissionv1.MutatingWebhookConfiguration) entry {
	var hooks []admissionv1.ValidatingWebhook
	for _, hook := range object.Webhooks {
		hooks = append(hooks, admissionv1.ValidatingWebhook{
			Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules, FailurePolicy: hook.FailurePolicy,
			NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector,
		})
	}
	return webhooksEntry("MutatingWebhookConfiguration/"+object.Name, hooks)
}

func webhooksEntry(key string, hooks []admissionv1.ValidatingWebhook) entry {
	guards := podGuardsOf(hooks)
	return mapEntry(func(s *cluster.State) map[string][]cluster.Webhook { return s.Webhooks }, key, guards, len(guards) > 0)
}
