package cluster

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

// Resources is an amount of everything that the scheduler counts.
type Resources struct {
	MilliCPU, Memory, Storage, Pods int64
	// Extended is shared between copies and never written in place.
	Extended map[corev1.ResourceName]int64
}

// ResourcesOf converts a Kubernetes resource list.
func ResourcesOf(list corev1.ResourceList) Resources {
	var r Resources
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			r.MilliCPU = quantity.MilliValue()
		case corev1.ResourceMemory:
			r.Memory = quantity.Value()
		case corev1.ResourceEphemeralStorage:
			r.Storage = quantity.Value()
		case corev1.ResourcePods:
			r.Pods = quantity.Value()
		default:
			if quantity.IsZero() {
				continue
			}
			if r.Extended == nil {
				r.Extended = map[corev1.ResourceName]int64{}
			}
			r.Extended[name] = quantity.Value()
		}
	}
	return r
}

// RequestsOf is what one pod of this spec takes from a node, its pod slot included.
func RequestsOf(spec *corev1.PodSpec) Resources {
	r := ResourcesOf(resource.PodRequests(&corev1.Pod{Spec: *spec}, resource.PodResourcesOptions{}))
	r.Pods = 1
	return r
}

// Plus returns r + other.
func (r Resources) Plus(other Resources) Resources { return r.add(other, 1) }

// Minus returns r - other.
func (r Resources) Minus(other Resources) Resources { return r.add(other, -1) }

// Equal reports whether the amounts are the same.
func (r Resources) Equal(other Resources) bool {
	return r.MilliCPU == other.MilliCPU && r.Memory == other.Memory && r.Storage == other.Storage && r.Pods == other.Pods &&
		maps.Equal(r.Extended, other.Extended)
}

func (r Resources) add(other Resources, sign int64) Resources {
	r.MilliCPU += sign * other.MilliCPU
	r.Memory += sign * other.Memory
	r.Storage += sign * other.Storage
	r.Pods += sign * other.Pods
	if len(other.Extended) > 0 {
		sum := make(map[corev1.ResourceName]int64, len(other.Extended))
		maps.Copy(sum, r.Extended)
		for name, amount := range other.Extended {
			sum[name] += sign * amount
		}
		r.Extended = sum
	}
	return r
}
