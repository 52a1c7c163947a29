package cluster

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

type pdbIndex struct {
	pdbs     map[Key]*PDB
	byAnchor map[anchor][]*PDB
	// restated have had a new status since the changes were taken. Every eviction gives one, and going through a large
	// PDB's pods each time would be quadratic.
	restated []*PDB
}

// anchor is one label that every pod of a PDB has, so that a pod is tried only against PDBs that could select
// it. A PDB that pins no label has the anchor of its namespace alone.
type anchor struct{ namespace, key, value string }

// PDB returns the PDB of this name, or nil.
func (s *State) PDB(key Key) *PDB { return s.pdbs[key] }

// PDBs returns all PDBs by namespace and name. It sorts them each time.
func (s *State) PDBs() []*PDB { return slices.SortedFunc(maps.Values(s.pdbs), comparePDBs) }

func comparePDBs(a, b *PDB) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// SetPDB adds a PDB, or replaces the one of the same name.
func (s *State) SetPDB(pdb PDB) *PDB {
	held := s.pdbs[pdb.Key()]
	if held != nil && sameSelector(held.Selector, pdb.Selector) {
		pdb.pods, pdb.groups, pdb.restated = held.pods, held.groups, held.restated
		*held = pdb
		s.touchPodsOf(held)
		return held
	}
	s.RemovePDB(pdb.Key())
	held = new(pdb)
	held.pods, held.groups, held.restated = podSet{}, nil, false
	s.pdbs[held.Key()] = held
	at := s.leastUsedAnchor(held)
	s.byAnchor[at] = append(s.byAnchor[at], held)
	for _, pod := range s.PodsMatching(held.Namespace, held.Selector) {
		ungroup(pod)
		enter(held, pod)
	}
	s.touchPodsOf(held)
	return held
}

// SetPDBStatus changes the status of one of the State's own PDBs.
func (s *State) SetPDBStatus(held *PDB, status PDBStatus) {
	if held.Status = status; !held.restated {
		held.restated, s.restated = true, append(s.restated, held)
	}
}

// RemovePDB forgets a PDB.
func (s *State) RemovePDB(key Key) {
	pdb := s.pdbs[key]
	if pdb == nil {
		return
	}
	delete(s.pdbs, key)
	isIt := func(b *PDB) bool { return b == pdb }
	for _, at := range anchorsOf(pdb) {
		s.byAnchor[at] = slices.DeleteFunc(s.byAnchor[at], isIt)
	}
	for _, pod := range slices.Collect(pdb.Pods()) {
		ungroup(pod)
		pod.links.pdbs = slices.DeleteFunc(pod.links.pdbs, isIt)
	}
	s.touchPodsOf(pdb)
}

// sameSelector also tells "everything" from "nothing", which print alike.
func sameSelector(a, b labels.Selector) bool {
	return a.Empty() == b.Empty() && a.String() == b.String()
}

func anchorsOf(pdb *PDB) []anchor {
	var anchors []anchor
	for key, value := range exactLabels(pdb.Selector) {
		anchors = append(anchors, anchor{pdb.Namespace, key, value})
	}
	if anchors == nil {
		return []anchor{{namespace: pdb.Namespace}}
	}
	return anchors
}

func (s *State) leastUsedAnchor(pdb *PDB) anchor {
	return slices.MinFunc(anchorsOf(pdb), func(a, b anchor) int { return cmp.Compare(len(s.byAnchor[a]), len(s.byAnchor[b])) })
}

func (s *State) enterPDBs(pod *Pod) {
	if len(s.pdbs) == 0 {
		return
	}
	try := func(at anchor) {
		for _, pdb := range s.byAnchor[at] {
			if pdb.Selector.Matches(labels.Set(pod.Labels)) {
				enter(pdb, pod)
			}
		}
	}
	try(anchor{namespace: pod.Namespace})
	for key, value := range pod.Labels {
		try(anchor{pod.Namespace, key, value})
	}
}

func enter(pdb *PDB, pod *Pod) {
	pdb.pods.add(pod)
	pod.links.pdbs = append(pod.links.pdbs, pdb)
	slices.SortFunc(pod.links.pdbs, comparePDBs)
}

func leavePDBs(pod *Pod) {
	for _, pdb := range pod.links.pdbs {
		pdb.pods.remove(pod)
	}
	pod.links.pdbs = nil
}

func (s *State) touchPodsOf(pdb *PDB) {
	first := len(s.changes.Workloads)
	for pod := range pdb.Distinct() {
		s.touch(pod.Workload())
	}
	slices.SortFunc(s.changes.Workloads[first:], CompareWorkloads)
}
