package steps

import (
	"fmt"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// eachGroup returns the first decision that is not done.
func (s step) eachGroup(decide func(*plan.Group) Decision) Decision {
	result := s.finished()
	for _, g := range s.Run.Plan.Groups {
		decision := decide(g)
		if decision.Outcome != Done {
			return decision
		}
		if decision.Record != nil {
			result.Outcome, result.Record = Done, append(result.Record, decision.Record...)
		}
	}
	return result
}

func groupObject(g *plan.Group) string { return "node group " + g.Name.String() }

func (s step) touchedGroup(g *plan.Group) bool {
	return s.Lane.Last(func(c *history.Call) bool { return c.Target.Group == g.Name }) != nil
}

// awaitGroup waits for a change to finish, since adding hosts is relative to a size that must be final.
func awaitGroup(g *plan.Group, group *cluster.Group) (Decision, bool) {
	starting := slices.ContainsFunc(group.Hosts, func(host cluster.Host) bool { return !host.Ready && !slices.Contains(g.Hosts, host.Name) })
	if group.Ready && len(group.Hosts) == group.Size && !starting {
		return Decision{}, false
	}
	return wait(waiting.New(waiting.ForNodes, waiting.Untimed, groupObject(g), "its hosts are not all ready yet")), true
}

func setGroupAutoscaling(g *plan.Group, policy cluster.GroupAutoscaling) Decision {
	return act(&cluster.ChangeGroup{Verb: cluster.VerbSetGroupAutoscaling, Group: g.Name, Spec: cluster.GroupSpec{Autoscaling: policy}})
}

// growHosts creates and grows the groups to what the pools need at their peak. A group is only ever resized in place.
func (s step) growHosts() Decision {
	if why := s.State.Facts.Unread[cluster.TopicHosts]; why != "" {
		return wait(halt("node groups", "they cannot be read: "+why).WithFix("Grant the Compute permissions, then resume."))
	}
	return s.eachGroup(s.growGroup)
}

// hostsNeeded is how many hosts the group needs now. A rollback needs the peak only if it has nodes to create.
func (s step) hostsNeeded(g *plan.Group) int {
	if !s.rollingBack() {
		return g.Peak
	}
	size := 0
	if g.Before != nil && s.touchedGroup(g) {
		size = g.Before.Size
	}
	for _, p := range s.Run.Plan.Pools {
		ofPool := s
		ofPool.Lane, ofPool.pool = s.Run.Lane(p.Name), p
		lane := ofPool.Lane
		switch rolled := len(p.Disruption(plan.Forward).Drains) > 0 && len(lane.Calls) > 0; {
		case lane.Forward[lane.StagesFor(plan.Forward).FindFor(plan.Delete, plan.Temporary).ID] != nil:
			// The rollback needs a temporary pool of its own, which has the original's machines.
			return max(g.Peak, g.RollbackPeak)
		case rolled, ofPool.find(plan.Original).live == nil, lane.Tried(cluster.VerbDeletePool, p.Name):
			size = g.Peak
		}
	}
	return size
}

func (s step) growGroup(g *plan.Group) Decision {
	group, size := s.State.Groups[g.Name], s.hostsNeeded(g)
	start, end := g.Ends(s.direction)
	ask := func(hosts int, decision Decision) Decision {
		return s.askFirst(waiting.Question{
			Kind: waiting.AskCreate, Subject: g.Name.String(), Text: fmt.Sprintf("Bring node group %s to %s?", g.Name, display.Count(size, "host")),
			Detail: []string{fmt.Sprintf("This adds %s. A host is billed whole, however little runs on it.", display.Count(hosts, "host"))},
		}, decision)
	}
	switch {
	case group == nil && (end == nil || s.rollingBack() && !s.touchedGroup(g)):
		return done
	case group == nil && start != nil && !s.rollingBack():
		return wait(halt(groupObject(g), "someone else has deleted it").WithFixOrRollback("Create it again."))
	case group == nil:
		spec := *end
		spec.Size, spec.Autoscaling = size, heldGroupAutoscaling(end.Autoscaling, size)
		return ask(size, act(&cluster.ChangeGroup{Verb: cluster.VerbCreateGroup, Group: g.Name, Spec: spec}))
	case g.Before == nil && !s.touchedGroup(g) && !s.rollingBack():
		return wait(halt(groupObject(g), "someone else has created it since the plan").WithFix("Roll back and plan again."))
	case s.rollingBack() && end == nil:
		// The pools are leaving this group, so it needs no more room.
		return done
	}
	if decision, waits := awaitGroup(g, group); waits {
		return decision
	}
	switch {
	case group.Size >= size:
		return done
	case !group.Autoscaling.Enabled():
		return ask(size-group.Size, act(&cluster.ChangeGroup{Verb: cluster.VerbAddHosts, Group: g.Name, Add: size - group.Size}))
	case group.Autoscaling.MinNodes < size:
		return ask(size-group.Size, setGroupAutoscaling(g, heldGroupAutoscaling(group.Autoscaling, size)))
	}
	return wait(waiting.New(waiting.ForNodes, waiting.Untimed, groupObject(g), fmt.Sprintf("its autoscaler has brought it to %d of %s", group.Size, display.Count(size, "host"))))
}

// heldGroupAutoscaling raises the minimum, which is the only way to grow an autoscaled group and keeps it grown.
func heldGroupAutoscaling(policy cluster.GroupAutoscaling, size int) cluster.GroupAutoscaling {
	if policy.Enabled() {
		policy.MinNodes, policy.MaxNodes = max(policy.MinNodes, size), max(policy.MaxNodes, size)
	}
	return policy
}

// shrinkHosts gives the groups their last policy, removes the empty hosts that are over, and deletes those asked for.
func (s step) shrinkHosts() Decision { return s.eachGroup(s.shrinkGroup) }

func (s step) shrinkGroup(g *plan.Group) Decision {
	group := s.State.Groups[g.Name]
	if group == nil || s.rollingBack() && !s.touchedGroup(g) {
		return done
	}
	if decision, waits := awaitGroup(g, group); waits {
		return decision
	}
	leave := func(what string) Decision {
		return Decision{Outcome: Done, Record: []history.Entry{&history.LeftBehind{What: fmt.Sprintf("Node group %s %s", g.Name, what)}}}
	}
	spare, busy := sortHosts(g, group)
	_, end := g.Ends(s.direction)
	if end == nil {
		if busy != nil {
			return leave(fmt.Sprintf("was not deleted, because there are VMs on %s.", display.Some(busy, 5)))
		}
		return s.askFirst(waiting.Question{Kind: waiting.AskDelete, Subject: g.Name.String(),
			Text: fmt.Sprintf("Delete node group %s?", g.Name), Detail: []string{"No VM is on any of its hosts."}},
			act(&cluster.ChangeGroup{Verb: cluster.VerbDeleteGroup, Group: g.Name}))
	}
	if policy := end.Autoscaling; policy.Enabled() != group.Autoscaling.Enabled() || policy.Enabled() && policy != group.Autoscaling {
		if !policy.Enabled() {
			policy.Mode = cluster.GroupAutoscalingOff
		}
		return setGroupAutoscaling(g, policy)
	}
	over := group.Size - end.Size
	if end.Autoscaling.Enabled() {
		over = min(over, group.Size-end.Autoscaling.MinNodes)
	}
	switch {
	case over <= 0:
		return done
	case spare == nil:
		return leave(fmt.Sprintf("has %s more than the %d asked for, because there are VMs on %s.", display.Count(over, "host"), end.Size, display.Some(busy, 5)))
	case group.Autoscaling.Mode == cluster.GroupAutoscalingOn:
		return leave(fmt.Sprintf("has %s to spare, which its autoscaler removes once they have been empty for a while.", display.Count(min(over, len(spare)), "host")))
	}
	spare = spare[:min(over, len(spare))]
	return s.askFirst(waiting.Question{
		Kind: waiting.AskDelete, Subject: fmt.Sprint(g.Name, spare),
		Text:   fmt.Sprintf("Remove %s from node group %s?", display.Count(len(spare), "empty host"), g.Name),
		Detail: []string{"Hosts: " + display.Some(spare, 5) + "."},
	}, act(&cluster.ChangeGroup{Verb: cluster.VerbRemoveHosts, Group: g.Name, Remove: spare}))
}

// sortHosts names the empty hosts, those that the run added first, and the ones with VMs.
func sortHosts(g *plan.Group, group *cluster.Group) (spare, busy []string) {
	var earlier []string
	for _, host := range group.Hosts {
		switch {
		case len(host.VMs) > 0:
			busy = append(busy, host.Name)
		case slices.Contains(g.Hosts, host.Name):
			earlier = append(earlier, host.Name)
		default:
			spare = append(spare, host.Name)
		}
	}
	return append(spare, earlier...), busy
}
