package cluster

import (
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/display"
)

// InstanceGroup is the managed instance group that has a pool's VMs in one zone.
type InstanceGroup struct {
	Zonal
	// BaseName starts the name of each VM.
	BaseName string
	// Size is the group's target size.
	Size int
	// Instances leaves out those that are being deleted. It is read only for the pools of a plan.
	Instances []Instance
	// Deleting names those, which no longer count towards Size.
	Deleting []string
	// Bulk is set if the group gets its VMs all at once or not at all.
	Bulk bool
}

// Instance is a VM that a group has, or is trying to create.
type Instance struct {
	Name string
	// Problem is why the last attempt to create it failed.
	Problem Problem
}

// Has reports whether the VM is a member of the group.
func (g InstanceGroup) Has(name string) bool {
	return slices.ContainsFunc(g.Instances, func(instance Instance) bool { return instance.Name == name })
}

// GroupIn is the pool's instance group in a zone. It is nil unless exactly one is known: a blue-green upgrade has two.
func (p *Pool) GroupIn(zone string) *InstanceGroup {
	inZone := slices.DeleteFunc(slices.Clone(p.Groups), func(group InstanceGroup) bool { return group.Zone != zone })
	if len(inZone) != 1 {
		return nil
	}
	return &inZone[0]
}

// Shortage is why a pool does not get its VMs in one zone.
type Shortage struct {
	Zone string
	Problem
}

// Shortages has one entry for each zone in which a VM of the pool cannot be created.
func (p *Pool) Shortages() []Shortage {
	var shortages []Shortage
	for _, group := range p.Groups {
		if i := slices.IndexFunc(group.Instances, func(instance Instance) bool { return instance.Problem.Code != "" }); i >= 0 {
			shortages = append(shortages, Shortage{group.Zone, group.Instances[i].Problem})
		}
	}
	return shortages
}

// ShortageKind is what Compute lacks.
type ShortageKind int

// The kinds of shortage.
const (
	OtherShortage ShortageKind = iota
	Stockout
	QuotaExceeded
	RangeExhausted
)

// Kind goes by Compute's error code.
func (s Shortage) Kind() ShortageKind {
	switch {
	case strings.Contains(s.Code, "RESOURCE_POOL_EXHAUSTED"), s.Code == "INSUFFICIENT_CAPACITY":
		return Stockout
	case strings.Contains(s.Code, "QUOTA"):
		return QuotaExceeded
	case strings.Contains(s.Code, "IP_SPACE_EXHAUSTED"):
		return RangeExhausted
	}
	return OtherShortage
}

func (s Shortage) String() string {
	cause := map[ShortageKind]string{
		Stockout: "a stockout", QuotaExceeded: "an exceeded quota", RangeExhausted: "an exhausted IP range", OtherShortage: "an error",
	}[s.Kind()]
	return fmt.Sprintf("VMs cannot be created in %s because of %s (%s)", s.Zone, cause, s.Problem)
}

// ChangeInstances adds named VMs to one of a pool's instance groups, or deletes them. Unlike a ResizePool, it leaves the
// pool's initialNodeCount alone. The world sends it only if uncached reads, made just before, show that the pool has
// this Identity and that the nodes of the VMs to be deleted are Vacated. Otherwise the result is NotSent.
type ChangeInstances struct {
	// Verb is VerbCreateInstances, VerbDeleteInstances or VerbProbeGroup.
	Verb     Verb
	Pool     string
	Identity Identity
	Group    Zonal
	Names    []string
	// Size is the group's size afterwards.
	Size int
	Vacated
	// RequestID makes Compute carry out a repeated request once. The engine sets it.
	RequestID string
}

// ProbeOf asks a group to delete a VM that it does not have. No read shows whether the operator may change a group.
func ProbeOf(pool *Pool, group InstanceGroup) *ChangeInstances {
	return &ChangeInstances{
		Verb: VerbProbeGroup, Pool: pool.Spec.GetName(), Identity: pool.Identity(), Group: group.Zonal, Names: []string{"poolmigrate-no-such-vm"},
	}
}

// ChangesInstances reports whether the verb is one of ChangeInstances.
func (v Verb) ChangesInstances() bool {
	return v == VerbCreateInstances || v == VerbDeleteInstances || v == VerbProbeGroup
}

// Target implements CloudAction.
func (a *ChangeInstances) Target() Target { return Target{Verb: a.Verb, Pool: a.Pool, Group: a.Group} }

func (a *ChangeInstances) String() string {
	switch vms := display.Count(len(a.Names), "VM"); a.Verb {
	case VerbCreateInstances:
		return fmt.Sprintf("add %s to pool %s in %s", vms, a.Pool, a.Group.Zone)
	case VerbDeleteInstances:
		return fmt.Sprintf("delete %s of pool %s in %s", vms, a.Pool, a.Group.Zone)
	default:
		return "test access to the instance groups of pool " + a.Pool
	}
}

// NodesOfVMs are those nodes of a pool that run on these VMs.
func (s *State) NodesOfVMs(pool string, vms []string) NodeSet {
	set := NodeSet{Pool: pool, Only: []string{}}
	for _, node := range s.NodesOf(pool) {
		if slices.Contains(vms, node.VM()) {
			set.Only = append(set.Only, node.Name)
		}
	}
	return set
}

// VMsWithoutNode are the members of a pool's group that have not joined the cluster.
func (s *State) VMsWithoutNode(pool string, group InstanceGroup) []string {
	joined := map[string]bool{}
	for _, node := range s.NodesOf(pool) {
		joined[node.VM()] = true
	}
	var names []string
	for _, instance := range group.Instances {
		if !joined[instance.Name] {
			names = append(names, instance.Name)
		}
	}
	return names
}
