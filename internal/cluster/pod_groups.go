package cluster

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"
)

// A drain looks at a workload after each of its moves. To go through all pods each time would be quadratic, so the
// available pods of a large workload are kept in groups, and one pod stands for its group.

// Up to this many pods, grouping them costs more than it saves.
const mostUngrouped = 32

// podGroup is available pods that have the same owner, spec, labels, annotations, pool and zone.
type podGroup = podSet

func alike(a, b *Pod) bool {
	return a.Spec == b.Spec && a.links.site == b.links.site && a.links.owner == b.links.owner &&
		sameLabels(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
}

// AvailableAt is when a Ready pod has been so for its minReadySeconds. It is zero if there are none.
func (p *Pod) AvailableAt() time.Time {
	owner := cmp.Or(p.Workload().Owner, p.Owner())
	if owner == nil || owner.MinReady == 0 {
		return time.Time{}
	}
	// The cluster's timestamps are cut to whole seconds, so the pod may be up to a second younger than it says.
	return p.ReadySince.Add(owner.MinReady + time.Second)
}

// Distinct yields the workload's pods, each with how many it stands for. Those that it stands for are available, and
// differ from it only in name, node and age.
func (w *Workload) Distinct() iter.Seq2[*Pod, int] { return distinct(w.Pods[w.grouped:], w.groups) }

// Distinct is as for a Workload.
func (b *PDB) Distinct() iter.Seq2[*Pod, int] { return distinct(b.pods.pods, b.groups) }

// Ungrouped is how many of the workload's pods stand only for themselves.
func (w *Workload) Ungrouped() int { return len(w.Pods) - w.grouped }

func distinct(single []*Pod, groups []*podGroup) iter.Seq2[*Pod, int] {
	return func(yield func(*Pod, int) bool) {
		for i := range len(single) + len(groups) {
			var pod *Pod
			count := 1
			if i < len(single) {
				pod = single[i]
			} else {
				members := groups[i-len(single)].pods
				pod, count = members[0], len(members)
			}
			if !yield(pod, count) {
				return
			}
		}
	}
}

// SetApart makes a pod stand only for itself from now on, for a caller who knows more of it than the State does.
func (s *State) SetApart(pod *Pod) {
	ungroup(pod)
	pod.links.apart = true
}

// IsApart reports whether SetApart has been called for the pod.
func (p *Pod) IsApart() bool { return p.links.apart }

func (s *State) group(w *Workload) {
	if len(w.Pods) <= mostUngrouped {
		return
	}
	for slot := w.grouped; slot < len(w.Pods); slot++ {
		pod := w.Pods[slot]
		if pod.Controller.Kind != KindReplicaSet || pod.links.apart || !pod.Serving() || pod.Detached() || pod.GateTimedOut || s.Now.Before(pod.AvailableAt()) {
			continue
		}
		i := slices.IndexFunc(w.groups, func(group *podGroup) bool { return alike(group.pods[0], pod) })
		if i < 0 {
			i, w.groups = len(w.groups), append(w.groups, &podGroup{})
		}
		group := w.groups[i]
		for _, pdb := range pod.links.pdbs {
			if pdb.pods.remove(pod); len(group.pods) == 0 {
				pdb.groups = append(pdb.groups, group)
			}
		}
		group.add(pod)
		pod.links.group = group
		w.swap(pod, w.grouped)
		w.grouped++
	}
}

// ungroup comes before every change to a pod, its node or its PDBs.
func ungroup(pod *Pod) {
	group, w := pod.links.group, pod.links.workload
	if group == nil {
		return
	}
	group.remove(pod)
	pod.links.group = nil
	w.grouped--
	w.swap(pod, w.grouped)
	isEmptied := func(other *podGroup) bool { return other == group && len(group.pods) == 0 }
	w.groups = slices.DeleteFunc(w.groups, isEmptied)
	for _, pdb := range pod.links.pdbs {
		pdb.pods.add(pod)
		pdb.groups = slices.DeleteFunc(pdb.groups, isEmptied)
	}
}

func (w *Workload) ungroupAll() {
	for w.grouped > 0 {
		ungroup(w.Pods[w.grouped-1])
	}
}

func (w *Workload) swap(pod *Pod, slot int) {
	other := w.Pods[slot]
	w.Pods[slot], w.Pods[pod.links.workloadSlot] = pod, other
	other.links.workloadSlot, pod.links.workloadSlot = pod.links.workloadSlot, int32(slot)
}
