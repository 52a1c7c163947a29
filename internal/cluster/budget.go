package cluster

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Budget is a PodDisruptionBudget.
type Budget struct {
	Namespace, Name string
	// Selector is labels.Nothing() for a budget that has none.
	Selector                     labels.Selector
	MinAvailable, MaxUnavailable *intstr.IntOrString
	// AlwaysAllowUnready is unhealthyPodEvictionPolicy: AlwaysAllow.
	AlwaysAllowUnready bool
	Status             BudgetStatus

	pods     podSet
	restated bool
}

// BudgetStatus is what the disruption controller last worked out.
type BudgetStatus struct {
	Allowed, Healthy, DesiredHealthy, Expected int
	// Stale is set while the status describes an earlier spec.
	Stale bool
	// SyncFailed is the controller's message when it cannot work the status out. The counters then mean nothing.
	SyncFailed string
}

// Key is the budget's namespace and name.
func (b *Budget) Key() Key { return Key{b.Namespace, b.Name} }

// Pods yields the pods that the budget selects, in no fixed order.
func (b *Budget) Pods() iter.Seq[*Pod] { return slices.Values(b.pods.pods) }

// DesiredHealthy is how many pods the budget keeps healthy when their owners want expected pods in all.
func (b *Budget) DesiredHealthy(expected int) int {
	// The API server admits only numbers and percentages, so scaling cannot fail.
	switch {
	case b.MaxUnavailable != nil:
		spare, _ := intstr.GetScaledValueFromIntOrPercent(b.MaxUnavailable, expected, true)
		return max(expected-spare, 0)
	case b.MinAvailable != nil:
		needed, _ := intstr.GetScaledValueFromIntOrPercent(b.MinAvailable, expected, true)
		return needed
	}
	return 0
}
