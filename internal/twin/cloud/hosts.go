package cloud

import (
	"cmp"
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

// AddTemplate adds a sole-tenant node template. The size of its hosts is read from the node type, such as n2-node-80-640.
func (c *Cloud) AddTemplate(name, nodeType string, affinityLabels map[string]string) {
	cpus, memoryMiB, _ := machine.HostSize(nodeType)
	c.known.Facts.Templates[name] = &cluster.HostTemplate{
		NodeType: nodeType, CPUs: cpus, MemoryMiB: memoryMiB, MaxVMs: cpus, AffinityLabels: affinityLabels,
	}
}

// template is zero for one that is not known.
func (c *Cloud) template(name string) cluster.HostTemplate {
	return *cmp.Or(c.known.Facts.Templates[name], &cluster.HostTemplate{})
}

// AddGroup makes a node group and its hosts at once.
func (c *Cloud) AddGroup(at cluster.Zonal, spec cluster.GroupSpec) error {
	if err := c.checkNewGroup(at, spec); err != nil {
		return err
	}
	c.newGroup(at, spec)
	c.addHosts(at, spec.Size)
	c.readyGroup(at)
	c.changed()
	return nil
}

// AddStranger puts a VM that is none of the cluster's on a host, as someone else might.
func (c *Cloud) AddStranger(at cluster.Zonal, hostName, vmName, machineType string) {
	m, _ := machine.Lookup(c.known.Facts, at.Zone, machineType)
	c.editHost(at, func(h cluster.Host) bool { return h.Name == hostName }, occupy(vmName, m))
	c.changed()
}

// Group returns a node group, or nil.
func (c *Cloud) Group(at cluster.Zonal) *cluster.Group { return c.groups[at] }

// Groups names the node groups, by zone and name.
func (c *Cloud) Groups() []cluster.Zonal { return sortedGroups(c.groups) }

func sortedGroups(groups map[cluster.Zonal]*cluster.Group) []cluster.Zonal {
	return slices.SortedFunc(maps.Keys(groups), func(a, b cluster.Zonal) int { return cmp.Compare(a.String(), b.String()) })
}

// editGroup replaces a group with an edited copy, since readers keep the one that they were given.
func (c *Cloud) editGroup(at cluster.Zonal, edit func(*cluster.Group)) {
	if c.groups[at] == nil {
		return
	}
	group := *c.groups[at]
	before := len(group.Hosts)
	group.Hosts = slices.Clone(group.Hosts)
	edit(&group)
	group.Size = len(group.Hosts)
	c.used.Add(machine.HostQuota(c.template(group.Template), group.Size-before), 1)
	c.groups[at] = &group
}

// editHost edits the first host that matches, and reports whether there was one.
func (c *Cloud) editHost(at cluster.Zonal, match func(cluster.Host) bool, edit func(*cluster.Host)) bool {
	if c.groups[at] == nil {
		return false
	}
	i := slices.IndexFunc(c.groups[at].Hosts, match)
	if i >= 0 {
		c.editGroup(at, func(group *cluster.Group) { edit(&group.Hosts[i]) })
	}
	return i >= 0
}

func (c *Cloud) newGroup(at cluster.Zonal, spec cluster.GroupSpec) {
	spec.Size, spec.MaintenancePolicy = 0, cmp.Or(spec.MaintenancePolicy, "DEFAULT")
	spec.Autoscaling.Mode = cmp.Or(spec.Autoscaling.Mode, cluster.GroupAutoscalingOff)
	c.groups[at] = &cluster.Group{GroupSpec: spec}
}

// addHosts adds hosts that are not ready yet.
func (c *Cloud) addHosts(at cluster.Zonal, count int) {
	c.editGroup(at, func(group *cluster.Group) {
		template := c.template(group.Template)
		for range count {
			group.Hosts = append(group.Hosts, cluster.Host{Name: at.Name + "-" + c.hex(6), CPUs: template.CPUs, MemoryMiB: template.MemoryMiB})
		}
	})
}

func (c *Cloud) readyGroup(at cluster.Zonal) {
	c.editGroup(at, func(group *cluster.Group) {
		group.Ready = true
		for i := range group.Hosts {
			group.Hosts[i].Ready = true
		}
	})
}

func (c *Cloud) readyGroups() {
	for _, at := range c.Groups() {
		c.readyGroup(at)
	}
}

// hostsKnown is false for a snapshot whose node groups could not be read. Any VM is then taken to fit.
func (c *Cloud) hostsKnown() bool { return c.known.Facts.Unread[cluster.TopicHosts] == "" }

func (c *Cloud) checkGroups(spec *containerpb.NodePool) error {
	name := spec.GetConfig().GetNodeGroup()
	for _, zone := range spec.GetLocations() {
		if at := (cluster.Zonal{Zone: zone, Name: name}); name != "" && c.hostsKnown() && c.groups[at] == nil {
			return invalid("Node group %q does not exist in zone %s.", name, zone)
		}
	}
	return nil
}

// admits reports whether a pool's VMs may run on a group's hosts.
func (c *Cloud) admits(at cluster.Zonal, config *containerpb.NodeConfig) bool {
	template := c.template(c.groups[at].Template)
	if cmp.Or(config.GetNodeGroup(), at.Name) != at.Name || machine.HostRuns(template.NodeType, config.GetMachineType()) == machine.No {
		return false
	}
	labels := copyMap(template.AffinityLabels)
	labels["compute.googleapis.com/node-group-name"], labels["compute.googleapis.com/project"] = at.Name, c.known.Ref.Project
	return !slices.ContainsFunc(config.GetSoleTenantConfig().GetNodeAffinities(), func(a *containerpb.SoleTenantConfig_NodeAffinity) bool {
		return slices.Contains(a.GetValues(), labels[a.GetKey()]) == (a.GetOperator() == containerpb.SoleTenantConfig_NodeAffinity_NOT_IN)
	})
}

// placeOnHost puts a sole-tenant VM on the first host with room or, in an autoscaled group, on a new one.
func (c *Cloud) placeOnHost(vm *vm) bool {
	if !machine.OnHosts(vm.Spec) || !c.hostsKnown() {
		return true
	}
	m := c.footprint(vm)
	groups := slices.DeleteFunc(c.Groups(), func(at cluster.Zonal) bool { return at.Zone != vm.Zone || !c.admits(at, vm.Spec.GetConfig()) })
	for _, mayGrow := range []bool{false, true} {
		for _, at := range groups {
			most := c.template(c.groups[at].Template).MaxVMs
			if mayGrow {
				c.scaleOut(at, m)
			}
			if c.editHost(at, func(h cluster.Host) bool {
				return h.Ready && h.UsedCPUs+m.CPUs <= h.CPUs && h.UsedMemoryMiB+m.MemoryMiB <= h.MemoryMiB && (most == 0 || len(h.VMs) < most)
			}, occupy(vm.Name, m)) {
				vm.group = at
				return true
			}
		}
	}
	return false
}

// footprint is what a VM takes from its host, which with CPU overcommit is less than its machine type has.
func (c *Cloud) footprint(vm *vm) cluster.Machine {
	m, _ := machine.Lookup(c.known.Facts, vm.Zone, vm.Spec.GetConfig().GetMachineType())
	m.CPUs = cmp.Or(int(vm.Spec.GetConfig().GetSoleTenantConfig().GetMinNodeCpus()), m.CPUs)
	return m
}

func occupy(vmName string, m cluster.Machine) func(*cluster.Host) {
	return func(h *cluster.Host) {
		h.VMs = append(slices.Clone(h.VMs), vmName)
		h.UsedCPUs, h.UsedMemoryMiB = h.UsedCPUs+m.CPUs, h.UsedMemoryMiB+m.MemoryMiB
	}
}

func (c *Cloud) scaleOut(at cluster.Zonal, m cluster.Machine) {
	group := c.groups[at]
	template := c.template(group.Template)
	helps := m.CPUs <= template.CPUs && m.MemoryMiB <= template.MemoryMiB
	if helps && group.Autoscaling.Enabled() && len(group.Hosts) < group.Autoscaling.MaxNodes && c.shortOf(machine.HostQuota(template, 1)) == "" {
		c.addHosts(at, 1)
		c.readyGroup(at)
	}
}

func (c *Cloud) removeFromHost(vm *vm) {
	m, at := c.footprint(vm), vm.group
	c.editHost(at, func(h cluster.Host) bool { return slices.Contains(h.VMs, vm.Name) }, func(h *cluster.Host) {
		h.VMs = slices.DeleteFunc(slices.Clone(h.VMs), func(name string) bool { return name == vm.Name })
		h.UsedCPUs, h.UsedMemoryMiB = max(h.UsedCPUs-m.CPUs, 0), max(h.UsedMemoryMiB-m.MemoryMiB, 0)
	})
	c.scaleInLater(at)
}

// scaleInLater lets the group's autoscaler remove the hosts that are empty by then, down to its minimum.
func (c *Cloud) scaleInLater(at cluster.Zonal) {
	scalesIn := func() bool { return c.groups[at] != nil && c.groups[at].Autoscaling.Mode == cluster.GroupAutoscalingOn }
	if !scalesIn() {
		return
	}
	c.after(c.Times.IdleHost, func() {
		if !scalesIn() {
			return
		}
		c.editGroup(at, func(group *cluster.Group) {
			spare := len(group.Hosts) - group.Autoscaling.MinNodes
			group.Hosts = slices.DeleteFunc(group.Hosts, func(h cluster.Host) bool {
				if len(h.VMs) > 0 || spare <= 0 {
					return false
				}
				spare--
				return true
			})
		})
	})
}
