package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// The kinds of finding about sole-tenant hosts.
const (
	kindHostGrowth  = "host-growth"
	kindHostCost    = "host-cost"
	kindHostsKept   = "hosts-kept"
	kindHostType    = "host-type"
	kindHostGroup   = "host-group"
	kindHostLimit   = "host-limit"
	kindHostQuota   = "host-quota"
	kindHostsInUse  = "hosts-in-use"
	hostsNotChecked = "not-checked:" + string(cluster.TopicHosts) + "/"
	computeDecides  = " If you accept this, Compute refuses the request and the run stops there."
)

// sizeHosts sets the Peak of each node group, and adds the groups that change only to make room. The hosts that it adds
// come out of the plan's Headroom, since they are there before the first pool starts.
func sizeHosts(state *cluster.State, p *plan.Plan) {
	p.Groups = slices.DeleteFunc(p.Groups, func(group *plan.Group) bool { return len(group.Changes) == 0 })
	s, undone := playOnHosts(state, p, reusingTemporary), playOnHosts(state, p, withNewTemporary)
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
func (s *seating) quota() machine.Usage {
	usage := machine.Usage{}
	for _, group := range s.groups {
		if added := len(group.hosts) - hostsOf(group.plan.Before); added > 0 {
			usage.Add(machine.HostQuota(group.template, added), 1)
		}
	}
	return usage
}

// checkHosts returns the findings about sole-tenant hosts.
func checkHosts(state *cluster.State, p *plan.Plan) []Finding {
	s := playOnHosts(state, p, reusingTemporary)
	var findings []Finding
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
func (s *seating) checkPool(pool *plan.Pool) []Finding {
	if _, unread := s.state.Facts.Unread[cluster.TopicHosts]; unread {
		return nil // Reported with the other topics that could not be read.
	}
	config := pool.Target.GetConfig()
	unchecked := func(why string) []Finding {
		return []Finding{{
			ID: hostsNotChecked + pool.Name, Severity: Warning,
			Message: fmt.Sprintf("Whether pool %s fits its sole-tenant hosts was not checked: %s.", pool.Name, why),
			Fix:     "See that the hosts have room for the pool twice over.",
		}}
	}
	if slices.ContainsFunc(config.GetSoleTenantConfig().GetNodeAffinities(), func(a *containerpb.SoleTenantConfig_NodeAffinity) bool {
		return a.GetKey() == projectAffinity || a.GetKey() == hostNameAffinity
	}) {
		return unchecked("its affinities name a project or single hosts")
	}
	var findings []Finding
	for _, zone := range plan.Zones(s.state, pool.Target.NodePool) {
		groups := s.selected(pool.Target.NodePool, zone)
		vm, known := vmLoad(s.state, pool.Target.NodePool, zone)
		switch {
		case len(groups) == 0:
			findings = append(findings, missingGroup(pool, zone))
		case !known:
			return append(findings, unchecked("the size of "+machine.TypeOf(config)+" is not known")...)
		case slices.ContainsFunc(groups, func(g *seatedGroup) bool { return g.runs(config, vm) }):
		case groups[0].capacity.cpus == 0:
			return append(findings, unchecked("the size of the hosts of "+groups[0].plan.Name.String()+" is not known")...)
		default:
			findings = append(findings, groups[0].wrongType(pool, vm))
		}
	}
	return findings
}

func missingGroup(pool *plan.Pool, zone string) Finding {
	problem := fmt.Sprintf("no node group there matches the affinities of pool %s", pool.Name)
	if name := pool.Target.GetConfig().GetNodeGroup(); name != "" {
		problem = fmt.Sprintf("there is no node group %s, which pool %s needs in each of its zones", name, pool.Name)
	}
	return Finding{
		ID: kindHostGroup + ":" + pool.Name + "/" + zone, Severity: Blocker,
		Message: fmt.Sprintf("In zone %s %s.", zone, problem),
		Fix:     "List the group for that zone under nodeGroups in a runbook, or take the zone out of the pool's locations." + computeDecides,
	}
}

func (g *seatedGroup) wrongType(pool *plan.Pool, vm hostLoad) Finding {
	machineType := machine.TypeOf(pool.Target.GetConfig())
	why := fmt.Sprintf("it takes %d CPUs and %d GB, and a host has %d and %d", vm.cpus, vm.memoryMiB/1024, g.capacity.cpus, g.capacity.memoryMiB/1024)
	if machine.HostRuns(g.template.NodeType, machineType) == machine.No {
		why = fmt.Sprintf("its %s hosts run only the %s family", g.template.NodeType, machine.Family(g.template.NodeType))
	}
	return Finding{
		ID: kindHostType + ":" + pool.Name + "/" + g.plan.Name.Zone, Severity: Blocker,
		Message: fmt.Sprintf("Node group %s cannot run %s for pool %s: %s.", g.plan.Name, machineType, pool.Name, why),
		Fix: "Choose a machine type that these hosts run, or list a group with another nodeTemplate under nodeGroups and set config.nodeGroup to it." +
			computeDecides,
	}
}

// describeHosts gives a count of the group's hosts with what each is, since that is what they cost.
func (g *seatedGroup) describeHosts(count int) string {
	if g.template.NodeType == "" {
		return cluster.Count(count, "host")
	}
	return fmt.Sprintf("%s (%s)", cluster.Count(count, "host"), g.template.NodeType)
}

func (g *seatedGroup) checkGrowth() []Finding {
	name, peak, asked := g.plan.Name, len(g.hosts), askedSize(g.plan)
	var findings []Finding
	add := func(kind string, severity Severity, message, fix string) {
		findings = append(findings, Finding{ID: kind + ":" + name.String(), Severity: severity, Message: message, Fix: fix})
	}
	if added := hostsOf(g.plan.After) - hostsOf(g.plan.Before); added > 0 {
		add(kindHostCost, Warning, fmt.Sprintf("Node group %s gains %s for good, as asked. A host is billed whole, whatever runs on it.", name, g.describeHosts(added)),
			"Check the size under nodeGroups.")
	}
	if len(g.grownFor) > 0 {
		message := fmt.Sprintf("Node group %s must grow from %d to %s to carry %s at the peak. A host is billed whole, and those added are removed once they are empty.",
			name, asked, g.describeHosts(peak), "pool "+strings.Join(g.grownFor, " and "))
		if before := g.plan.Before; before != nil && before.Autoscaling.Enabled() {
			message += " Its autoscaler's limits are raised for the run, and then restored."
		}
		add(kindHostGrowth, Blocker, message, "Accept this to add them, or need less room with a smaller --temporary-nodes.")
	}
	if peak > plan.MaxHosts {
		add(kindHostLimit, Blocker, fmt.Sprintf("Node group %s would need %d hosts, and Compute allows %d in a group.", name, peak, plan.MaxHosts),
			"Use a second group, or a smaller --temporary-nodes."+computeDecides)
	}
	return findings
}

// checkRemoval looks at the hosts that still have VMs once every pool has moved.
func (s *seating) checkRemoval(g *seatedGroup, p *plan.Plan) []Finding {
	name, occupied, left := g.plan.Name, g.occupied, hostsOf(g.plan.After)
	finding := Finding{
		ID: kindHostsInUse + ":" + name.String(), Severity: Blocker,
		Fix: "Move the VMs off first, or keep the hosts. If you accept this, only empty hosts are removed, and the rest are reported.",
	}
	users := s.poolsLeftOn(g, p)
	switch {
	case g.plan.After == nil && len(occupied) > 0:
		finding.Message = fmt.Sprintf("Node group %s cannot be deleted: %s would still have VMs (%s).", name, cluster.Count(len(occupied), "host"), vmsOn(occupied))
	case g.plan.After == nil && len(users) > 0:
		finding.Message = fmt.Sprintf("Node group %s is to be deleted, but pool %s would still make its nodes there.", name, strings.Join(users, " and "))
		finding.Fix = "Set config.nodeGroup of the pool to another group or to null, or keep the group. If you accept this, the pool cannot add nodes."
	case len(occupied) <= left:
		return nil
	case left < hostsOf(g.plan.Before):
		finding.Message = fmt.Sprintf("Node group %s cannot shrink to %s: %d would still have VMs (%s).", name, cluster.Count(left, "host"), len(occupied), vmsOn(occupied))
	default:
		finding.ID, finding.Severity = kindHostsKept+":"+name.String(), Warning
		finding.Message = fmt.Sprintf("Node group %s is likely to keep %s, not %d, since the final nodes will be on them.", name, g.describeHosts(len(occupied)), left)
		finding.Fix = fmt.Sprintf("Give it size: %d under nodeGroups if that is as meant, or make the pool smaller.", len(occupied))
	}
	return []Finding{finding}
}

// poolsLeftOn are the cluster's pools that name a group once the plan is carried out.
func (s *seating) poolsLeftOn(g *seatedGroup, p *plan.Plan) []string {
	specs := map[string]*containerpb.NodePool{}
	for name, pool := range s.state.Pools {
		specs[name] = pool.Spec
	}
	for _, pool := range p.Pools {
		specs[pool.Name] = pool.Target.NodePool
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(specs)), func(name string) bool {
		return specs[name].GetConfig().GetNodeGroup() != g.plan.Name.Name || !slices.Contains(plan.Zones(s.state, specs[name]), g.plan.Name.Zone)
	})
}

func vmsOn(hosts []seatedHost) string {
	var names []string
	for _, host := range hosts {
		names = append(names, host.vms...)
	}
	if len(names) == 0 {
		return "the nodes of the final pools"
	}
	return cluster.Some(names, 3)
}

func (s *seating) checkQuota() []Finding {
	if _, unread := s.state.Facts.Unread[cluster.TopicQuotas]; unread {
		return nil
	}
	var findings []Finding
	needs := s.quota()
	for _, metric := range needs.Metrics() {
		switch quota, listed := s.state.Facts.Quotas[metric]; {
		case !listed && metric != machine.GlobalCPUs:
			findings = append(findings, Finding{
				ID: hostsNotChecked + metric, Severity: Warning,
				Message: fmt.Sprintf("The %s quota for the new hosts was not checked: Compute does not list it for the region. They take %.0f.", metric, needs[metric]),
				Fix:     "Look it up on the console's Quotas page.",
			})
		case listed && quota.Limit >= 0 && needs[metric] > quota.Limit-quota.Usage:
			findings = append(findings, Finding{
				ID: kindHostQuota + ":" + metric, Severity: Blocker,
				Message: fmt.Sprintf("The new hosts need %.0f of the %s quota, which has %.0f free. A host counts with all its CPUs, whatever runs on it.",
					needs[metric], metric, max(quota.Limit-quota.Usage, 0)),
				Fix: "Ask Google for more of that quota, or need fewer hosts with a smaller --temporary-nodes." + computeDecides,
			})
		}
	}
	return findings
}
