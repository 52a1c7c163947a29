package steps

import (
	"fmt"
	"slices"
	"strconv"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// hosts is a plan's sole-tenant node groups and the direction of the run. A group is only ever resized in place.
type hosts struct {
	plan *plan.Plan
	back bool
}

// ends returns what a group is at the start and at the end of this direction. Either is nil if it does not exist then.
func (h hosts) ends(g *plan.Group) (start, end *cluster.GroupSpec) {
	if h.back {
		return g.After, g.Before
	}
	return g.Before, g.After
}

// each returns the first decision that is not done.
func (h hosts) each(in Input, id string, decide func(Input, *plan.Group) Decision) Decision {
	var leftBehind []history.Entry
	for _, g := range h.plan.Groups {
		decision := decide(in, g)
		if !decision.Done {
			return decision
		}
		leftBehind = append(leftBehind, decision.Record...)
	}
	acted := in.Lane.Last(func(c *history.Call) bool { return c.Step == id && c.Back == h.back }) != nil
	return Decision{Done: true, Skipped: !acted && leftBehind == nil, Record: leftBehind}
}

func groupObject(g *plan.Group) string { return "node group " + g.Name.String() }

func touchedGroup(in Input, g *plan.Group) bool {
	return in.Lane.Last(func(c *history.Call) bool { return c.Target.Group == g.Name }) != nil
}

// awaitGroup waits for a change to finish, since adding hosts is relative to a size that must be final.
func awaitGroup(g *plan.Group, group *cluster.Group) (Decision, bool) {
	starting := slices.ContainsFunc(group.Hosts, func(host cluster.Host) bool { return !host.Ready && !slices.Contains(g.Hosts, host.Name) })
	if group.Ready && len(group.Hosts) == group.Size && !starting {
		return Decision{}, false
	}
	return wait(drain.Wait{Object: groupObject(g), Reason: "its hosts are not all ready yet"}), true
}

func setGroupAutoscaling(g *plan.Group, policy cluster.GroupAutoscaling) Decision {
	return act(&cluster.ChangeGroup{Verb: cluster.VerbSetGroupAutoscaling, Group: g.Name, Spec: cluster.GroupSpec{Autoscaling: policy}})
}

// growHosts creates and grows the groups to what the pools need at their peak.
type growHosts struct{ hosts }

func (growHosts) ID() string    { return "grow-hosts" }
func (growHosts) Title() string { return "Add sole-tenant hosts" }

func (s growHosts) Commands(ref cluster.Ref) []string {
	var commands []string
	for _, g := range s.plan.Groups {
		switch start, end := s.ends(g); {
		case start == nil && end != nil:
			commands = append(commands, gcloudGroups(ref, "create", g.Name, "--node-template", end.Template, "--target-size", strconv.Itoa(g.Peak)))
		case start != nil && g.Peak > start.Size:
			commands = append(commands, gcloudGroups(ref, "update", g.Name, "--add-nodes", strconv.Itoa(g.Peak-start.Size)))
		}
	}
	return commands
}

func (s growHosts) Next(in Input) Decision {
	if why := in.State.Facts.Unread[cluster.TopicHosts]; why != "" {
		return halt("node groups", "they cannot be read: "+why, "Grant the Compute permissions, then resume.", "")
	}
	return s.each(in, s.ID(), s.grow)
}

// size is how many hosts the group needs now. A rollback needs the peak only if it has nodes to create.
func (s growHosts) size(in Input, g *plan.Group) int {
	if !s.back {
		return g.Peak
	}
	size := 0
	if g.Before != nil && touchedGroup(in, g) {
		size = g.Before.Size
	}
	for _, p := range s.plan.Pools {
		m := migration{p, true}
		lane := Input{State: in.State, Run: in.Run, Lane: in.Run.Lane(p.Name)}
		rolls, _ := plan.ClassifyInPlace(p.Changes)
		switch {
		case p.Strategy == plan.Recreate && lane.Lane.Forward["delete-temporary"] != nil:
			// The way back needs a temporary pool of its own, which has the original's shape.
			return max(g.Peak, g.RollbackPeak)
		case p.Strategy == plan.InPlace && len(rolls) > 0 && len(lane.Lane.Calls) > 0,
			m.find(lane, m.role(history.Original)).pool == nil, touched(lane, m.role(history.Original), cluster.VerbDeletePool):
			size = g.Peak
		}
	}
	return size
}

func (s growHosts) grow(in Input, g *plan.Group) Decision {
	group, size := in.State.Groups[g.Name], s.size(in, g)
	start, end := s.ends(g)
	ask := func(hosts int, decision Decision) Decision {
		return in.askFirst(Ask{
			Kind: "create", Text: fmt.Sprintf("Bring node group %s to %s?", g.Name, cluster.Count(size, "host")),
			Detail: []string{fmt.Sprintf("This adds %s. A host is billed whole, however little runs on it.", cluster.Count(hosts, "host"))},
		}, decision)
	}
	switch {
	case group == nil && (end == nil || s.back && !touchedGroup(in, g)):
		return done
	case group == nil && start != nil && !s.back:
		return halt(groupObject(g), "someone else has deleted it", "Create it again"+drain.OrRollBack, "")
	case group == nil:
		spec := *end
		spec.Size, spec.Autoscaling = size, heldGroupAutoscaling(end.Autoscaling, size)
		return ask(size, act(&cluster.ChangeGroup{Verb: cluster.VerbCreateGroup, Group: g.Name, Spec: spec}))
	case g.Before == nil && !touchedGroup(in, g) && !s.back:
		return halt(groupObject(g), "someone else has created it since the plan", "Roll back and plan again.", "")
	case s.back && end == nil:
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
	return wait(drain.Wait{Object: groupObject(g), Reason: fmt.Sprintf("its autoscaler has brought it to %d of %s", group.Size, cluster.Count(size, "host"))})
}

// heldGroupAutoscaling raises the minimum, which is the only way to grow an autoscaled group and keeps it grown.
func heldGroupAutoscaling(policy cluster.GroupAutoscaling, size int) cluster.GroupAutoscaling {
	if policy.Enabled() {
		policy.MinNodes, policy.MaxNodes = max(policy.MinNodes, size), max(policy.MaxNodes, size)
	}
	return policy
}

// shrinkHosts gives the groups their last policy, removes the empty hosts that are over, and deletes those asked for.
type shrinkHosts struct{ hosts }

func (shrinkHosts) ID() string    { return "shrink-hosts" }
func (shrinkHosts) Title() string { return "Remove spare sole-tenant hosts" }

func (s shrinkHosts) Commands(ref cluster.Ref) []string {
	var commands []string
	for _, g := range s.plan.Groups {
		switch _, end := s.ends(g); {
		case end == nil:
			commands = append(commands, gcloudGroups(ref, "delete", g.Name))
		case g.Peak > end.Size:
			commands = append(commands, gcloudGroups(ref, "list-nodes", g.Name), gcloudGroups(ref, "update", g.Name, "--delete-nodes", "EMPTY-HOST"))
		}
	}
	return commands
}

func (s shrinkHosts) Next(in Input) Decision { return s.each(in, s.ID(), s.shrink) }

func (s shrinkHosts) shrink(in Input, g *plan.Group) Decision {
	group := in.State.Groups[g.Name]
	if group == nil || s.back && !touchedGroup(in, g) {
		return done
	}
	if decision, waits := awaitGroup(g, group); waits {
		return decision
	}
	leave := func(what string) Decision {
		return Decision{Done: true, Record: []history.Entry{&history.LeftBehind{What: fmt.Sprintf("Node group %s %s", g.Name, what)}}}
	}
	spare, busy := sortHosts(g, group)
	_, end := s.ends(g)
	if end == nil {
		if busy != nil {
			return leave(fmt.Sprintf("was not deleted, because there are VMs on %s.", cluster.Some(busy, 5)))
		}
		return in.askFirst(Ask{Kind: "delete", Text: fmt.Sprintf("Delete node group %s?", g.Name), Detail: []string{"No VM is on any of its hosts."}},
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
		return leave(fmt.Sprintf("has %s more than the %d asked for, because there are VMs on %s.", cluster.Count(over, "host"), end.Size, cluster.Some(busy, 5)))
	case group.Autoscaling.Mode == cluster.GroupAutoscalingOn:
		return leave(fmt.Sprintf("has %s to spare, which its autoscaler removes once they have been empty for a while.", cluster.Count(min(over, len(spare)), "host")))
	}
	spare = spare[:min(over, len(spare))]
	return in.askFirst(Ask{
		Kind: "delete", Text: fmt.Sprintf("Remove %s from node group %s?", cluster.Count(len(spare), "empty host"), g.Name),
		Detail: []string{"Hosts: " + cluster.Some(spare, 5) + "."},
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
