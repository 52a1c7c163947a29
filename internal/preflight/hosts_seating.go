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

type seatedHost struct {
	used hostLoad
	// vms are the names of the VMs that it had when the plan was made and still has.
	vms []string
}

// seatedGroup is a node group while a plan is played on it.
type seatedGroup struct {
	plan     *plan.Group
	template cluster.HostTemplate
	// capacity is that of one host. It is zero if nothing tells.
	capacity hostLoad
	hosts    []*seatedHost
	// grownFor are the pools that needed a host to be added.
	grownFor []string
}

func (g *seatedGroup) occupied() []*seatedHost {
	return slices.DeleteFunc(slices.Clone(g.hosts), func(host *seatedHost) bool { return host.used.vms <= 0 })
}

// selectedBy reports whether a pool's settings send its VMs to the group.
func (g *seatedGroup) selectedBy(config *containerpb.NodeConfig) bool {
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

func (g *seatedGroup) runs(config *containerpb.NodeConfig, vm hostLoad) bool {
	return machine.HostRuns(g.template.NodeType, machine.TypeOf(config)) != machine.No && vm.within(g.capacity)
}

// seating plays a plan on the hosts. It fills them in order, as Compute prefers hosts that are in use.
type seating struct {
	state  *cluster.State
	groups []*seatedGroup
}

// seat is where one VM was put.
type seat struct {
	host *seatedHost
	vm   hostLoad
}

func newSeating(state *cluster.State, p *plan.Plan) *seating {
	planned := map[cluster.Zonal]*plan.Group{}
	for name, live := range state.Groups {
		planned[name] = plan.Untouched(name, live)
	}
	for _, group := range p.Groups {
		planned[group.Name] = group
	}
	s := &seating{state: state}
	for _, name := range slices.SortedFunc(maps.Keys(planned), func(a, b cluster.Zonal) int { return cmp.Compare(a.String(), b.String()) }) {
		s.groups = append(s.groups, s.newGroup(planned[name]))
	}
	return s
}

func (s *seating) newGroup(planned *plan.Group) *seatedGroup {
	group := &seatedGroup{plan: planned}
	if template := s.state.Facts.Templates[cmp.Or(planned.Before, planned.After).Template]; template != nil {
		group.template = *template
	}
	cpus, memoryMiB, _ := machine.HostSize(group.template.NodeType)
	group.capacity = hostLoad{cmp.Or(group.template.CPUs, cpus), cmp.Or(group.template.MemoryMiB, memoryMiB), group.template.MaxVMs}
	if live := s.state.Groups[planned.Name]; live != nil {
		for _, host := range live.Hosts {
			// A host's own figures allow for CPU overcommit, which those of its type do not.
			group.capacity.cpus, group.capacity.memoryMiB = cmp.Or(host.CPUs, group.capacity.cpus), cmp.Or(host.MemoryMiB, group.capacity.memoryMiB)
			group.hosts = append(group.hosts, &seatedHost{used: s.usedOf(host, planned.Name.Zone), vms: slices.Clone(host.VMs)})
		}
	}
	group.template.CPUs = cmp.Or(group.template.CPUs, cpus, group.capacity.cpus)
	for len(group.hosts) < askedSize(planned) {
		group.hosts = append(group.hosts, &seatedHost{})
	}
	return group
}

// usedOf is what Compute says of a host, but no less than the cluster's own nodes on it take.
func (s *seating) usedOf(host cluster.Host, zone string) hostLoad {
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
func (s *seating) selected(spec *containerpb.NodePool, zone string) []*seatedGroup {
	return slices.DeleteFunc(slices.Clone(s.groups), func(g *seatedGroup) bool {
		return g.plan.Name.Zone != zone || !g.selectedBy(spec.GetConfig())
	})
}

// add seats this many nodes of the pool's target shape in each of its zones, and adds hosts where they do not fit.
func (s *seating) add(pool *plan.Pool, perZone int) []seat {
	var seats []seat
	for _, zone := range plan.Zones(s.state, pool.Target.NodePool) {
		vm, known := vmLoad(s.state, pool.Target.NodePool, zone)
		groups := slices.DeleteFunc(s.selected(pool.Target.NodePool, zone), func(g *seatedGroup) bool { return !g.runs(pool.Target.GetConfig(), vm) })
		if !known || len(groups) == 0 {
			continue
		}
		for range perZone {
			host := hostWithRoom(groups, vm, pool.Name)
			host.used = host.used.plus(vm, 1)
			seats = append(seats, seat{host, vm})
		}
	}
	return seats
}

func hostWithRoom(groups []*seatedGroup, vm hostLoad, pool string) *seatedHost {
	for _, group := range groups {
		if i := slices.IndexFunc(group.hosts, func(h *seatedHost) bool { return h.used.plus(vm, 1).within(group.capacity) }); i >= 0 {
			return group.hosts[i]
		}
	}
	group, host := groups[0], &seatedHost{}
	group.hosts = append(group.hosts, host)
	if !slices.Contains(group.grownFor, pool) {
		group.grownFor = append(group.grownFor, pool)
	}
	return host
}

func vacate(seats []seat) {
	for _, taken := range seats {
		taken.host.used = taken.host.used.plus(taken.vm, -1)
	}
}

// vacateOriginal takes a pool's present nodes off their hosts.
func (s *seating) vacateOriginal(pool *plan.Pool) {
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

// begin takes a pool's migration to where it holds the most, and returns the rest of it.
func (s *seating) begin(pool *plan.Pool) (finish func()) {
	if pool.Strategy == plan.Replace {
		s.add(pool, pool.Size.PerZone)
		return func() { s.vacateOriginal(pool) }
	}
	extra := pool.TemporarySize.PerZone
	if pool.Strategy == plan.InPlace {
		rolls, _ := plan.ClassifyInPlace(pool.Changes)
		if len(rolls) == 0 && !slices.ContainsFunc(pool.Changes, func(c plan.Change) bool { return c.Field == plan.FieldNodeCount || c.Field == "locations" }) {
			return func() {}
		}
		extra = surgeNodes(pool, rolls)
	}
	temporary := s.add(pool, extra)
	swap := func() {
		s.vacateOriginal(pool)
		s.add(pool, pool.Size.PerZone)
	}
	if s.grows(pool) {
		swap()
		return func() { vacate(temporary) }
	}
	return func() {
		swap()
		vacate(temporary)
	}
}

// surgeNodes is how many nodes GKE adds to each zone while it rolls a pool.
func surgeNodes(pool *plan.Pool, rolls []string) int {
	settings := pool.Target.GetUpgradeSettings()
	switch {
	case !slices.ContainsFunc(rolls, func(field string) bool { return field != plan.FieldNodeCount && field != "locations" }):
		return 0
	case settings.GetStrategy() == containerpb.NodePoolUpdateStrategy_BLUE_GREEN:
		return pool.OriginalSize.PerZone
	case settings == nil:
		return min(1, pool.OriginalSize.PerZone)
	}
	return min(int(settings.GetMaxSurge()), pool.OriginalSize.PerZone)
}

// grows reports whether the final pool takes more of its hosts than the original gives back to them.
func (s *seating) grows(pool *plan.Pool) bool {
	zone := plan.Zones(s.state, pool.Target.NodePool)[0]
	before, _ := vmLoad(s.state, pool.Original.NodePool, zone)
	after, _ := vmLoad(s.state, pool.Target.NodePool, zone)
	sameHosts := slices.Equal(s.selected(pool.Original.NodePool, zone), s.selected(pool.Target.NodePool, zone))
	return !sameHosts || !hostLoad{}.plus(after, pool.Size.PerZone).within(hostLoad{}.plus(before, pool.OriginalSize.PerZone))
}

// playOnHosts plays the pools of a plan in order, with as many at their peak at once as the plan allows.
func playOnHosts(state *cluster.State, p *plan.Plan) *seating {
	s := newSeating(state, p)
	pools := slices.DeleteFunc(slices.Clone(p.Pools), func(pool *plan.Pool) bool {
		return !machine.OnHosts(pool.Original.NodePool) && !machine.OnHosts(pool.Target.NodePool)
	})
	type underWay struct {
		extraCPUs int
		finish    func()
	}
	var running []underWay
	for _, pool := range pools {
		if len(running) == p.MaxConcurrent && p.MaxConcurrent > 0 {
			// The worst case is that the one which holds least ends first.
			slices.SortStableFunc(running, func(a, b underWay) int { return cmp.Compare(a.extraCPUs, b.extraCPUs) })
			running[0].finish()
			running = running[1:]
		}
		vm, _ := vmLoad(state, pool.Target.NodePool, plan.Zones(state, pool.Target.NodePool)[0])
		running = append(running, underWay{vm.cpus * pool.Size.PerZone, s.begin(pool)})
	}
	for _, pool := range running {
		pool.finish()
	}
	return s
}
