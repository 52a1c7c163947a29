package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

const computeDecides = " If you accept this, Compute refuses the request and the run stops there."

// sizeHosts sets the Peak of each node group, and adds the groups that change only to make room. The hosts that it adds
// come out of the plan's Headroom, since they are there before the first pool starts.
func sizeHosts(state *cluster.State, p *plan.Plan) {
	p.Groups = slices.DeleteFunc(p.Groups, func(group *plan.Group) bool { return len(group.Changes) == 0 })
	s, undone := simulateHosts(state, p, reusingTemporary), simulateHosts(state, p, withNewTemporary)
	for i, group := range s.groups {
		group.plan.Peak, group.plan.RollbackPeak = len(group.hosts), 0
		if hosts := len(undone.groups[i].hosts); hosts > group.plan.Peak {
			group.plan.RollbackPeak = hosts
		}
		if (len(group.grownFor) > 0 || group.plan.RollbackPeak > 0) && !slices.Contains(p.Groups, group.plan) {
			p.Groups = append(p.Groups, group.plan)
		}
	}
	for metric, amount := range s.quota() {
		if free, limited := p.Headroom[metric+" quota"]; limited {
			p.Headroom[metric+" quota"] = max(free-amount, 0)
		}
	}
}

// quota is what all the hosts that are added take.
func (s *hostSimulation) quota() machine.Usage {
	usage := machine.Usage{}
	for _, group := range s.groups {
		if added := len(group.hosts) - hostsOf(group.plan.Before); added > 0 {
			usage.Add(machine.HostQuota(group.template, added), 1)
		}
	}
	return usage
}

// checkHosts returns the findings about sole-tenant hosts.
func checkHosts(state *cluster.State, p *plan.Plan) []finding.Finding {
	s := simulateHosts(state, p, reusingTemporary)
	var findings []finding.Finding
	for _, pool := range p.Pools {
		if machine.OnHosts(pool.Target.NodePool) {
			findings = append(findings, s.checkPool(pool)...)
		}
	}
	for _, group := range s.groups {
		findings = slices.Concat(findings, group.checkGrowth(), s.checkRemoval(group, p))
	}
	return append(findings, s.checkQuota()...)
}

// checkPool finds the zones in which a pool's target shape has no host to go to.
func (s *hostSimulation) checkPool(pool *plan.Pool) []finding.Finding {
	if _, unread := s.state.Facts.Unread[cluster.TopicHosts]; unread {
		return nil // Reported with the other topics that could not be read.
	}
	config := pool.Target.GetConfig()
	unchecked := func(why string) []finding.Finding {
		return []finding.Finding{finding.NotChecked.New(string(cluster.TopicHosts)+"/"+pool.Name,
			fmt.Sprintf("Whether pool %s fits its sole-tenant hosts was not checked: %s.", pool.Name, why),
			"See that the hosts have room for the pool twice over.")}
	}
	if slices.ContainsFunc(config.GetSoleTenantConfig().GetNodeAffinities(), func(a *containerpb.SoleTenantConfig_NodeAffinity) bool {
		return a.GetKey() == projectAffinity || a.GetKey() == hostNameAffinity
	}) {
		return unchecked("its affinities name a project or single hosts")
	}
	var findings []finding.Finding
	for _, zone := range s.state.Zones(pool.Target.NodePool) {
		groups := s.selected(pool.Target.NodePool, zone)
		vm, known := vmLoad(s.state, pool.Target.NodePool, zone)
		switch {
		case len(groups) == 0:
			findings = append(findings, missingGroup(pool, zone))
		case !known:
			return append(findings, unchecked("the size of "+machine.TypeOf(config)+" is not known")...)
		case slices.ContainsFunc(groups, func(g *simulatedGroup) bool { return g.runs(config, vm) }):
		case groups[0].capacity.cpus == 0:
			return append(findings, unchecked("the size of the hosts of "+groups[0].plan.Name.String()+" is not known")...)
		default:
			findings = append(findings, groups[0].wrongType(pool, vm))
		}
	}
	return findings
}

func missingGroup(pool *plan.Pool, zone string) finding.Finding {
	problem := fmt.Sprintf("no node group there matches the affinities of pool %s", pool.Name)
	if name := pool.Target.GetConfig().GetNodeGroup(); name != "" {
		problem = fmt.Sprintf("there is no node group %s, which pool %s needs in each of its zones", name, pool.Name)
	}
	return finding.HostGroup.New(pool.Name+"/"+zone,
		fmt.Sprintf("In zone %s %s.", zone, problem),
		"List the group for that zone under nodeGroups in a runbook, or take the zone out of the pool's locations."+computeDecides)
}

func (g *simulatedGroup) wrongType(pool *plan.Pool, vm hostLoad) finding.Finding {
	machineType := machine.TypeOf(pool.Target.GetConfig())
	why := fmt.Sprintf("it takes %d CPUs and %d GB, and a host has %d and %d", vm.cpus, vm.memoryMiB/1024, g.capacity.cpus, g.capacity.memoryMiB/1024)
	if machine.HostRuns(g.template.NodeType, machineType) == machine.No {
		why = fmt.Sprintf("its %s hosts run only the %s family", g.template.NodeType, machine.Family(g.template.NodeType))
	}
	return finding.HostType.New(pool.Name+"/"+g.plan.Name.Zone,
		fmt.Sprintf("Node group %s cannot run %s for pool %s: %s.", g.plan.Name, machineType, pool.Name, why),
		"Choose a machine type that these hosts run, or list a group with another nodeTemplate under nodeGroups and set config.nodeGroup to it."+
			computeDecides)
}

// describeHosts gives a count of the group's hosts with what each is, since that is what they cost.
func (g *simulatedGroup) describeHosts(count int) string {
	if g.template.NodeType == "" {
		return display.Count(count, "host")
	}
	return fmt.Sprintf("%s (%s)", display.Count(count, "host"), g.template.NodeType)
}

func (g *simulatedGroup) checkGrowth() []finding.Finding {
	name, peak, asked := g.plan.Name, len(g.hosts), askedSize(g.plan)
	var findings []finding.Finding
	add := func(kind finding.Kind, message, fix string) {
		findings = append(findings, kind.New(name.String(), message, fix))
	}
	if added := hostsOf(g.plan.After) - hostsOf(g.plan.Before); added > 0 {
		add(finding.HostCost, fmt.Sprintf("Node group %s gains %s for good, as asked. A host is billed whole, whatever runs on it.", name, g.describeHosts(added)),
			"Check the size under nodeGroups.")
	}
	if len(g.grownFor) > 0 {
		message := fmt.Sprintf("Node group %s must grow from %d to %s to carry %s at the peak. A host is billed whole, and those added are removed once they are empty.",
			name, asked, g.describeHosts(peak), "pool "+strings.Join(g.grownFor, " and "))
		if before := g.plan.Before; before != nil && before.Autoscaling.Enabled() {
			message += " Its autoscaler's limits are raised for the run, and then restored."
		}
		add(finding.HostGrowth, message, "Accept this to add them, or need less room with a smaller --temporary-nodes.")
	}
	if peak > plan.MaxHosts {
		add(finding.HostLimit, fmt.Sprintf("Node group %s would need %d hosts, and Compute allows %d in a group.", name, peak, plan.MaxHosts),
			"Use a second group, or a smaller --temporary-nodes."+computeDecides)
	}
	return findings
}

// checkRemoval looks at the hosts that still have VMs once every pool has moved.
func (s *hostSimulation) checkRemoval(g *simulatedGroup, p *plan.Plan) []finding.Finding {
	name, occupied, left := g.plan.Name, g.occupied, hostsOf(g.plan.After)
	found := finding.HostsInUse.New(name.String(), "",
		"Move the VMs off first, or keep the hosts. If you accept this, only empty hosts are removed, and the rest are reported.")
	users := s.poolsLeftOn(g, p)
	switch {
	case g.plan.After == nil && len(occupied) > 0:
		found.Message = fmt.Sprintf("Node group %s cannot be deleted: %s would still have VMs (%s).", name, display.Count(len(occupied), "host"), vmsOn(occupied))
	case g.plan.After == nil && len(users) > 0:
		found.Message = fmt.Sprintf("Node group %s is to be deleted, but pool %s would still make its nodes there.", name, strings.Join(users, " and "))
		found.Fix = "Set config.nodeGroup of the pool to another group or to null, or keep the group. If you accept this, the pool cannot add nodes."
	case len(occupied) <= left:
		return nil
	case left < hostsOf(g.plan.Before):
		found.Message = fmt.Sprintf("Node group %s cannot shrink to %s: %d would still have VMs (%s).", name, display.Count(left, "host"), len(occupied), vmsOn(occupied))
	default:
		found.ID, found.Severity = finding.HostsKept.ID(name.String()), finding.Warning
		found.Message = fmt.Sprintf("Node group %s is likely to keep %s, not %d, since the final nodes will be on them.", name, g.describeHosts(len(occupied)), left)
		found.Fix = fmt.Sprintf("Give it size: %d under nodeGroups if that is as meant, or make the pool smaller.", len(occupied))
	}
	return []finding.Finding{found}
}

// poolsLeftOn are the cluster's pools that name a group once the plan is carried out.
func (s *hostSimulation) poolsLeftOn(g *simulatedGroup, p *plan.Plan) []string {
	specs := map[string]*containerpb.NodePool{}
	for name, pool := range s.state.Pools {
		specs[name] = pool.Spec
	}
	for _, pool := range p.Pools {
		specs[pool.Name] = pool.Target.NodePool
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(specs)), func(name string) bool {
		return specs[name].GetConfig().GetNodeGroup() != g.plan.Name.Name || !slices.Contains(s.state.Zones(specs[name]), g.plan.Name.Zone)
	})
}

func vmsOn(hosts []simulatedHost) string {
	var names []string
	for _, host := range hosts {
		names = append(names, host.vms...)
	}
	if len(names) == 0 {
		return "the nodes of the final pools"
	}
	return display.Some(names, 3)
}

func (s *hostSimulation) checkQuota() []finding.Finding {
	if _, unread := s.state.Facts.Unread[cluster.TopicQuotas]; unread {
		return nil
	}
	var findings []finding.Finding
	needs := s.quota()
	for _, metric := range needs.Metrics() {
		switch quota, listed := s.state.Facts.Quotas[metric]; {
		case !listed && metric != machine.GlobalCPUs:
			findings = append(findings, finding.NotChecked.New(string(cluster.TopicHosts)+"/"+metric,
				fmt.Sprintf("The %s quota for the new hosts was not checked: Compute does not list it for the region. They take %.0f.", metric, needs[metric]),
				"Look it up on the console's Quotas page."))
		case listed && quota.Limit >= 0 && needs[metric] > quota.Limit-quota.Usage:
			findings = append(findings, finding.HostQuota.New(metric,
				fmt.Sprintf("The new hosts need %.0f of the %s quota, which has %.0f free. A host counts with all its CPUs, whatever runs on it.",
					needs[metric], metric, max(quota.Limit-quota.Usage, 0)),
				"Ask Google for more of that quota, or need fewer hosts with a smaller --temporary-nodes."+computeDecides))
		}
	}
	return findings
}
