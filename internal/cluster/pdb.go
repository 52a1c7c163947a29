package cluster

import (
	"iter"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/display"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// PDB is a PodDisruptionBudget.
type PDB struct {
	Namespace, Name string
	// Selector is labels.Nothing() for a PDB that has none.
	Selector                     labels.Selector
	MinAvailable, MaxUnavailable *intstr.IntOrString
	// AlwaysAllowUnready is unhealthyPodEvictionPolicy: AlwaysAllow.
	AlwaysAllowUnready bool
	Status             PDBStatus
	// Disrupted is status.disruptedPods: when each pod that may not have stopped yet was evicted.
	Disrupted map[string]time.Time

	// pods leaves out those that are in its groups.
	pods     podSet
	groups   []*podGroup
	restated bool
}

// PDBStatus is what the disruption controller last worked out.
type PDBStatus struct {
	Allowed, Healthy, DesiredHealthy, Expected int
	// Stale is set while the status describes an earlier spec.
	Stale bool
	// SyncFailed is the controller's message when it cannot work the status out. The counters then mean nothing.
	SyncFailed string
}

// Key is the PDB's namespace and name.
func (b *PDB) Key() Key { return Key{b.Namespace, b.Name} }

// Pods yields the pods that the PDB selects, in no fixed order.
func (b *PDB) Pods() iter.Seq[*Pod] {
	pods := b.pods.pods
	for _, group := range b.groups {
		pods = append(slices.Clip(pods), group.pods...)
	}
	return slices.Values(pods)
}

// DesiredHealthy is how many pods the PDB keeps healthy when their owners want expected pods in all.
func (b *PDB) DesiredHealthy(expected int) int {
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

// PDBNames lists the namespaces and names of some PDBs.
func PDBNames(pdbs []*PDB) string {
	return strings.Join(display.Each(pdbs, func(pdb *PDB) string { return pdb.Key().String() }), ", ")
}
