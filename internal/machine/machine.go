// Package machine knows what follows from a Compute machine type and a pool's spec: the size of a node, its labels and
// taints, the disks that it takes and the quota that it uses. It does no I/O, and where it does not know it says so.
package machine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"poolmigrate/internal/cluster"
)

// DefaultType is the machine type of a pool that names none.
const DefaultType = "e2-medium"

// Family is the family of a machine type or a host type, such as n2 for n2-standard-8.
func Family(name string) string {
	family, _, _ := strings.Cut(name, "-")
	if family == "custom" {
		return "n1"
	}
	return family
}

// IsArm reports whether the machine type has Arm processors.
func IsArm(name string) bool {
	return slices.Contains([]string{"t2a", "c4a", "n4a", "e4a", "a4x"}, Family(name))
}

// BuiltIn names what every machine of the type has besides CPUs and memory, or is empty.
func BuiltIn(name string) string {
	switch family := Family(name); {
	case strings.HasPrefix(family, "ct"), strings.HasPrefix(family, "tpu"):
		return "TPUs"
	case strings.HasPrefix(family, "a"), strings.HasPrefix(family, "g") && family != "g1":
		return "GPUs"
	case strings.HasPrefix(family, "z"), strings.Contains(name, "lssd"):
		return "local SSDs"
	}
	return ""
}

// SustainedCPUs is what a machine may use all the time, and is charged for. A shared core shows two CPUs, and has a
// part of one. It is zero if that part is not known.
func SustainedCPUs(m cluster.Machine) float64 {
	if m.SharedCore {
		return map[string]float64{"e2-micro": 0.25, "e2-small": 0.5, "e2-medium": 1}[m.Name]
	}
	return float64(m.CPUs)
}

// Lookup returns a machine type as Compute described it or, failing that, as its name does. It reports false if neither
// gives a size. Whether the zone offers the type is a question for Facts.Machines.
func Lookup(facts cluster.Facts, zone, name string) (cluster.Machine, bool) {
	if described := facts.Machines[cluster.Zonal{Zone: zone, Name: name}]; described != nil {
		return *described, true
	}
	return FromName(name)
}

// FromName works a machine type's size out from its name. It reports false for a name that does not tell.
func FromName(name string) (cluster.Machine, bool) {
	if m, listed := irregular[name]; listed {
		m.Name = name
		return m, true
	}
	m := cluster.Machine{Name: name, Arm: IsArm(name)}
	words := strings.Split(name, "-")
	if at := slices.Index(words, "custom"); at >= 0 && len(words) > at+2 {
		m.CPUs, m.MemoryMiB = positive(words[at+1]), positive(words[at+2])
	} else if len(words) >= 3 {
		m.CPUs = positive(words[2])
		m.MemoryMiB = int(float64(m.CPUs) * families[words[0]].gibPerCPU[words[1]] * 1024)
	}
	if m.CPUs == 0 || m.MemoryMiB == 0 {
		return cluster.Machine{Name: name, Arm: m.Arm}, false
	}
	return m, true
}

func positive(word string) int {
	n, err := strconv.ParseUint(word, 10, 24)
	if err != nil {
		return 0
	}
	return int(n)
}

// Catalog lists the common predefined machine types by family, then size. A real zone offers only some of them.
func Catalog() []cluster.Machine {
	names := slices.Collect(maps.Keys(irregular))
	for prefix, family := range families {
		for class := range family.gibPerCPU {
			for _, cpus := range family.sizes {
				names = append(names, fmt.Sprintf("%s-%s-%d", prefix, class, cpus))
			}
		}
	}
	catalog := make([]cluster.Machine, len(names))
	for i, name := range names {
		catalog[i], _ = FromName(name)
	}
	slices.SortFunc(catalog, func(a, b cluster.Machine) int {
		return cmp.Or(cmp.Compare(Family(a.Name), Family(b.Name)), cmp.Compare(a.CPUs, b.CPUs),
			cmp.Compare(a.MemoryMiB, b.MemoryMiB), cmp.Compare(a.Name, b.Name))
	})
	return catalog
}

// Answer is a yes or no that may not be known.
type Answer int

// The answers.
const (
	Unknown Answer = iota
	Yes
	No
)

func (a Answer) String() string { return [...]string{"unknown", "yes", "no"}[a] }

func answer(yes bool) Answer {
	if yes {
		return Yes
	}
	return No
}

// HostRuns reports whether a sole-tenant host type, such as n2-node-80-640, can run VMs of a machine type.
func HostRuns(hostType, machineType string) Answer {
	if !strings.Contains(hostType, "-node-") {
		return Unknown
	}
	return answer(Family(hostType) == Family(machineType))
}

// HostSize reads the CPUs and memory from the name of a host type. It reports false for a name that does not tell.
func HostSize(hostType string) (cpus, memoryMiB int, known bool) {
	words := strings.Split(hostType, "-")
	if len(words) < 4 || words[1] != "node" {
		return 0, 0, false
	}
	cpus, memoryMiB = positive(words[2]), positive(words[3])*1024
	return cpus, memoryMiB, cpus > 0 && memoryMiB > 0
}
