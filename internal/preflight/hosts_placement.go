package preflight

import (
	"cmp"
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// The affinity labels that Compute puts on every host.
const (
	groupNameAffinity = "compute.googleapis.com/node-group-name"
	projectAffinity   = "compute.googleapis.com/project"
	hostNameAffinity  = "compute.googleapis.com/node-name"
)

// hostLoad is what VMs take of a host, or what a host has.
type hostLoad struct{ cpus, memoryMiB, vms int }

func (l hostLoad) plus(other hostLoad, times int) hostLoad {
	return hostLoad{l.cpus + other.cpus*times, l.memoryMiB + other.memoryMiB*times, l.vms + other.vms*times}
}

// within takes a capacity with no count of VMs to have no such limit.
func (l hostLoad) within(capacity hostLoad) bool {
	return l.cpus <= capacity.cpus && l.memoryMiB <= capacity.memoryMiB && (capacity.vms == 0 || l.vms <= capacity.vms)
}

// vmLoad is what one node of a pool takes. With CPU overcommit that is less than its machine type has.
func vmLoad(state *cluster.State, spec *containerpb.NodePool, zone string) (hostLoad, bool) {
	m, known := machine.Lookup(state.Facts, zone, machine.TypeOf(spec.GetConfig()))
	return hostLoad{cmp.Or(int(spec.GetConfig().GetSoleTenantConfig().GetMinNodeCpus()), m.CPUs), m.MemoryMiB, 1}, known
}

type simulatedHost struct {
	used hostLoad
	// vms are the names of the VMs that it had when the plan was made and still has.
	vms []string
}

// simulatedGroup is a node group while a plan is simulated on it.
type simulatedGroup struct {
	plan     *plan.Group
	template cluster.HostTemplate
	// capacity is that of one host. It is zero if nothing tells.
	capacity hostLoad
	hosts    []*simulatedHost
	// grownFor are the pools that needed a host to be added.
	grownFor []string
	// occupied are the hosts that have VMs once every pool has moved.
	occupied []simulatedHost
}

// selectedBy reports whether a pool's settings send its VMs to the group.
func (g *simulatedGroup) selectedBy(config *containerpb.NodeConfig) bool {
	if name := config.GetNodeGroup(); name != "" {
		return name == g.plan.Name.Name
	}
	affinities := config.GetSoleTenantConfig().GetNodeAffinities()
	return len(affinities) > 0 && !slices.ContainsFunc(affinities, func(affinity *containerpb.SoleTenantConfig_NodeAffinity) bool {
		value, has := g.template.AffinityLabels[affinity.GetKey()]
		if affinity.GetKey() == groupNameAffinity {
			value, has = g.plan.Name.Name, true
		}
		listed := has && slices.Contains(affinity.GetValues(), value)
		return listed == (affinity.GetOperator() == containerpb.SoleTenantConfig_NodeAffinity_NOT_IN)
	})
}

func (g *simulatedGroup) runs(config *containerpb.NodeConfig, vm hostLoad) bool {
	return machine.HostRuns(g.template.NodeType, machine.TypeOf(config)) != machine.No && vm.within(g.capacity)
}

// hostSimulation simulates a plan on the hosts. It fills them in order, as Compute prefers hosts that are in use.
type hostSimulation struct {
	state  *cluster.State
	groups []*simulatedGroup
}

// placedVM is where one VM was put.
type placedVM struct {
	host *simulatedHost
	vm   hostLoad
}

func newHostSimulation(state *cluster.State, p *plan.Plan) *hostSimulation {
	planned := map[cluster.Zonal]*plan.Group{}
	for name, live := range state.Groups {
		planned[name] = plan.Untouched(name, live)
	}
	for _, group := range p.Groups {
		planned[group.Name] = group
	}
	s := &hostSimulation{state: state}
	for _, name := range slices.SortedFunc(maps.Keys(planned), func(a, b cluster.Zonal) int { return cmp.Compare(a.String(), b.String()) }) {
		s.groups = append(s.groups, s.newGroup(planned[name]))
	}
	return s
}

func (s *hostSimulation) newGroup(planned *plan.Group) *simulatedGroup {
	group := &simulatedGroup{plan: planned}
	if template := s.state.Facts.Templates[cmp.Or(planned.Before, planned.After).Template]; template != nil {
		group.template = *template
	}
	cpus, memoryMiB, _ := machine.HostSize(group.template.NodeType)
	group.capacity = hostLoad{cmp.Or(group.template.CPUs, cpus), cmp.Or(group.template.MemoryMiB, memoryMiB), group.template.MaxVMs}
	if live := s.state.Groups[planned.Name]; live != nil {
		for _, host := range live.Hosts {
			// A host's own figures allow for CPU overcommit, which those of its type do not.
			group.capacity.cpus, group.capacity.memoryMiB = cmp.Or(host.CPUs, group.capacity.cpus), cmp.Or(host.MemoryMiB, group.capacity.memoryMiB)
			group.hosts = append(group.hosts, &simulatedHost{used: s.usedOf(host, planned.Name.Zone), vms: slices.Clone(host.VMs)})
		}
	}
	group.template.CPUs = cmp.Or(group.template.CPUs, cpus, group.capacity.cpus)
	for len(group.hosts) < askedSize(planned) {
		group.hosts = append(group.hosts, &simulatedHost{})
	}
	return group
}

// usedOf is what Compute says of a host, but no less than the cluster's own nodes on it take.
func (s *hostSimulation) usedOf(host cluster.Host, zone string) hostLoad {
	var nodes hostLoad
	for _, name := range host.VMs {
		if node := s.state.Node(name); node != nil && s.state.Pools[node.Pool()] != nil {
			vm, _ := vmLoad(s.state, s.state.Pools[node.Pool()].Spec, zone)
			nodes = nodes.plus(vm, 1)
		}
	}
	return hostLoad{max(host.UsedCPUs, nodes.cpus), max(host.UsedMemoryMiB, nodes.memoryMiB), len(host.VMs)}
}

// askedSize is the most hosts that a group has for its own sake, before or after the run.
func askedSize(group *plan.Group) int {
	return max(hostsOf(group.Before), hostsOf(group.After))
}

func hostsOf(spec *cluster.GroupSpec) int {
	if spec == nil {
		return 0
	}
	return spec.Size
}

// selected are the groups in a zone that a pool's settings send its VMs to.
func (s *hostSimulation) selected(spec *containerpb.NodePool, zone string) []*simulatedGroup {
	return slices.DeleteFunc(slices.Clone(s.groups), func(g *simulatedGroup) bool {
		return g.plan.Name.Zone != zone || !g.selectedBy(spec.GetConfig())
	})
}

// add places this many nodes of a spec in each of its zones, and adds hosts for the pool where they do not fit.
func (s *hostSimulation) add(pool string, spec *containerpb.NodePool, perZone int) []placedVM {
	var placed []placedVM
	for _, zone := range s.state.Zones(spec) {
		vm, known := vmLoad(s.state, spec, zone)
		groups := slices.DeleteFunc(s.selected(spec, zone), func(g *simulatedGroup) bool { return !g.runs(spec.GetConfig(), vm) })
		if !known || len(groups) == 0 {
			continue
		}
		for range perZone {
			host := hostWithRoom(groups, vm, pool)
			host.used = host.used.plus(vm, 1)
			placed = append(placed, placedVM{host, vm})
		}
	}
	return placed
}

func hostWithRoom(groups []*simulatedGroup, vm hostLoad, pool string) *simulatedHost {
	for _, group := range groups {
		if i := slices.IndexFunc(group.hosts, func(h *simulatedHost) bool { return h.used.plus(vm, 1).within(group.capacity) }); i >= 0 {
			return group.hosts[i]
		}
	}
	group, host := groups[0], &simulatedHost{}
	group.hosts = append(group.hosts, host)
	if !slices.Contains(group.grownFor, pool) {
		group.grownFor = append(group.grownFor, pool)
	}
	return host
}

func removeVMs(placed []placedVM) {
	for _, taken := range placed {
		taken.host.used = taken.host.used.plus(taken.vm, -1)
	}
}

// removePresentNodes takes a pool's present nodes off their hosts.
func (s *hostSimulation) removePresentNodes(pool *plan.Pool) {
	for _, group := range s.groups {
		vm, _ := vmLoad(s.state, pool.Original.NodePool, group.plan.Name.Zone)
		for _, host := range group.hosts {
			before := len(host.vms)
			host.vms = slices.DeleteFunc(host.vms, func(name string) bool {
				return s.state.Node(name) != nil && s.state.Node(name).Pool() == pool.Name
			})
			host.used = host.used.plus(vm, len(host.vms)-before)
		}
	}
}
