package cluster

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

// PodQuota is what the ResourceQuotas of a namespace let its pods have in all, in thousandths. The keys are pods,
// requests.NAME and limits.NAME.
type PodQuota map[corev1.ResourceName]int64

// Add takes in a ResourceQuota. One with scopes is taken to count every pod, which errs towards less room.
func (q PodQuota) Add(quota *corev1.ResourceQuota) {
	scoped := len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil
	for name, hard := range quota.Spec.Hard {
		switch name {
		case "count/pods":
			name = corev1.ResourcePods
		case corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
			name = "requests." + name
		default:
		}
		// A scope that allows nothing is not that of any running pod.
		if least, known := q[name]; (!known || hard.MilliValue() < least) && (!scoped || !hard.IsZero()) {
			q[name] = hard.MilliValue()
		}
	}
}

// QuotaUsageOf is what one pod counts for, as PodUsageFunc in the quota evaluator has it.
func QuotaUsageOf(spec *corev1.PodSpec) PodQuota {
	pod, usage := &corev1.Pod{Spec: *spec}, PodQuota{corev1.ResourcePods: 1000}
	for prefix, amounts := range map[corev1.ResourceName]corev1.ResourceList{
		"requests.": resource.PodRequests(pod, resource.PodResourcesOptions{}), "limits.": resource.PodLimits(pod, resource.PodResourcesOptions{}),
	} {
		for name, amount := range amounts {
			if usage[prefix+name] = amount.MilliValue(); prefix == "requests." && strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
				usage[name] = amount.MilliValue()
			}
		}
	}
	return usage
}
