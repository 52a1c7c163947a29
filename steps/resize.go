package steps

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/history"
	"poolmigrate/internal/waiting"
)

// A pool is sized through its instance groups, one zone after another. GKE's own resize rewrites initialNodeCount,
// after which Terraform replaces the pool, and it hides a stockout for half an hour. It is used only where the groups
// cannot be changed.

// growth is the next request that brings the pool's zones up to a size, or nil. It leaves out the zones up to after,
// so that each grows once, whatever the autoscaler does meanwhile.
func (s step) growth(p poolInRole, perZone int, after string) cluster.CloudAction {
	sizes := s.State.PoolSizes(p.name)
	for _, zone := range s.zonesAfter(p, after) {
		switch {
		case sizes[zone] >= perZone:
		case s.whyNoGroups(p) != "":
			// The autoscaler may have passed the size in some zone, which a resize must not undo.
			return resizeOf(p.live, max(perZone, s.State.FullestZone(p.name)))
		default:
			group := p.live.GroupIn(zone)
			return changeOf(p, cluster.VerbCreateInstances, *group, s.newVMNames(*group, perZone-sizes[zone]), perZone)
		}
	}
	return nil
}

func (s step) zonesAfter(p poolInRole, after string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(s.State.Zones(p.live.Spec))), func(zone string) bool { return zone <= after })
}

// restOfGrowth goes on with the zones that a call, which may be nil, has left to grow.
func (s step) restOfGrowth(p poolInRole, last *history.Call) cluster.CloudAction {
	if last == nil || !last.Is(cluster.VerbCreateInstances, p.name) {
		return nil
	}
	return s.growth(p, last.Size, last.Target.Group.Zone)
}

// lastSizing is the latest call of this step that changed the pool's size, or nil.
func (s step) lastSizing(p poolInRole) *history.Call {
	return s.Lane.Last(func(c *history.Call) bool {
		sizes := c.Is(cluster.VerbResizePool, p.name) || c.Is(cluster.VerbCreateInstances, p.name) || c.Is(cluster.VerbDeleteInstances, p.name)
		return (c == p.made || sizes && c.State == history.Succeeded) && c.Step == s.stage.ID && c.Direction == s.direction
	})
}

func changeOf(p poolInRole, verb cluster.Verb, group cluster.InstanceGroup, names []string, size int) *cluster.ChangeInstances {
	return &cluster.ChangeInstances{Verb: verb, Pool: p.name, Identity: p.live.Identity(), Group: group.Zonal, Names: names, Size: size}
}

// newVMNames are the same until a request for them has been accepted, so Compute refuses one that arrives twice.
func (s step) newVMNames(group cluster.InstanceGroup, count int) []string {
	taken := s.requestedVMs(group)
	for _, instance := range group.Instances {
		taken[instance.Name] = true
	}
	var names []string
	for i := 0; len(names) < count; i++ {
		digest := sha256.Sum256(fmt.Append(nil, s.Run.ID, group.Name, i))
		// Compute's own suffixes have four characters, which the base name leaves room for.
		name := group.BaseName + "-" + strings.ToLower(base32.StdEncoding.EncodeToString(digest[:])[:4])
		if !taken[name] {
			taken[name], names = true, append(names, name)
		}
	}
	return names
}

// requestedVMs are those that the group has accepted a request of the run's for.
func (s step) requestedVMs(group cluster.InstanceGroup) map[string]bool {
	names := map[string]bool{}
	for _, call := range s.Lane.Calls {
		if call.Target.Verb == cluster.VerbCreateInstances && call.Target.Group == group.Zonal && call.State >= history.Running {
			for _, name := range call.Instances {
				names[name] = true
			}
		}
	}
	return names
}

// withdrawal takes back the run's requests for VMs that are not nodes yet, or is nil. Such a VM could join uncordoned
// while its pool is being deleted, and be given a pod.
func (s step) withdrawal(p poolInRole) cluster.CloudAction {
	for _, group := range p.live.Groups {
		requested := s.requestedVMs(group)
		names := slices.DeleteFunc(s.State.VMsWithoutNode(p.name, group), func(name string) bool { return !requested[name] })
		if len(names) > 0 && s.whyNoGroups(p) == "" {
			return changeOf(p, cluster.VerbDeleteInstances, group, names, group.Size-len(names))
		}
	}
	return nil
}

// shrink takes the zones after one down to a size, by deleting the VMs that have least on them. It reports false if
// there is none to delete.
func (s step) shrink(p poolInRole, perZone int, after string) (Decision, bool) {
	sizes := s.State.PoolSizes(p.name)
	zones := slices.DeleteFunc(s.zonesAfter(p, after), func(zone string) bool { return sizes[zone] <= perZone })
	if len(zones) > 0 && s.whyNoGroups(p) != "" {
		if slices.ContainsFunc(s.State.NodesOf(p.name), func(node *cluster.Node) bool { return s.isLeftToAutoscaler(p, node) }) {
			return Decision{}, false
		}
		return s.shrinkByCount(p, perZone), true
	}
	var first *cluster.ChangeInstances
	var all []string
	for _, zone := range zones {
		group := *p.live.GroupIn(zone)
		if group.Instances == nil && s.State.NodeCounts(p.name)[zone] < group.Size {
			// With no list of members, a VM is known only once it is a node.
			return wait(s.awaitNodeCount(p, group.Size)...), true
		}
		if names := s.leastUsedVMs(p, group, group.Size-perZone); len(names) > 0 {
			first, all = cmp.Or(first, changeOf(p, cluster.VerbDeleteInstances, group, names, group.Size-len(names))), append(all, names...)
		}
	}
	if first == nil {
		return Decision{}, false
	}
	decision, empty := s.emptyNewNodes(s.State.NodesOfVMs(p.name, all))
	if empty {
		first.Vacated = decision.Drain.Vacated()
		decision.Actions = []cluster.Action{first}
	}
	return decision, true
}

// isLeftToAutoscaler reports whether a new pool keeps a node beyond its planned size. A pod that has landed on it may
// have nowhere else to go, and the autoscaler would only add the node again.
func (s step) isLeftToAutoscaler(p poolInRole, node *cluster.Node) bool {
	return p.live.Spec.GetAutoscaling().GetEnabled() && !s.pool.SizeOf(p.role, s.direction).Fixed &&
		slices.ContainsFunc(s.State.PodsOn(node.Name), (*cluster.Pod).Movable)
}

// leastUsedVMs puts first those that the run has cordoned, so that the choice stands once it has been acted on.
func (s step) leastUsedVMs(p poolInRole, group cluster.InstanceGroup, count int) []string {
	var chosen []string
	nodes := slices.DeleteFunc(slices.Clone(s.State.NodesOf(p.name)), func(node *cluster.Node) bool {
		mayGo := node.Zone() == group.Zone && (group.Instances == nil || group.Has(node.VM())) && !s.isLeftToAutoscaler(p, node)
		if mayGo && node.CordonedBy == s.Run.ID {
			chosen = append(chosen, node.VM())
		}
		return !mayGo || node.CordonedBy == s.Run.ID
	})
	slices.SortStableFunc(nodes, func(a, b *cluster.Node) int { return len(s.State.PodsOn(a.Name)) - len(s.State.PodsOn(b.Name)) })
	chosen = slices.Concat(chosen, s.State.VMsWithoutNode(p.name, group), display.Each(nodes, (*cluster.Node).VM))
	return slices.Sorted(slices.Values(chosen[:min(count, len(chosen))]))
}

// shrinkByCount empties the whole pool first, since GKE picks the nodes that its resize removes.
func (s step) shrinkByCount(p poolInRole, perZone int) Decision {
	if decision, comesFirst := s.announceResize(s.whyNoGroups(p)); comesFirst {
		return decision
	}
	decision, empty := s.emptyNewNodes(cluster.NodeSet{Pool: p.name})
	if empty {
		shrink := resizeOf(p.live, perZone)
		shrink.Vacated = decision.Drain.Vacated()
		decision.Actions = []cluster.Action{shrink}
	}
	return decision
}

// awaitNodeCount goes by the nodes and not by the cloud's word: a best-effort create succeeds with only some of them.
func (s step) awaitNodeCount(p poolInRole, perZone int) []waiting.Wait {
	var waits []waiting.Wait
	joined := s.State.NodeCounts(p.name)
	for _, zone := range s.State.Zones(p.live.Spec) {
		wanted := perZone
		if target, known := p.live.Sizes[zone]; known && p.live.Spec.GetAutoscaling().GetEnabled() {
			// The autoscaler may have taken a node back, or moved it to another zone.
			wanted = min(wanted, target)
		}
		if joined[zone] < wanted {
			waits = append(waits, nodesJoined(p, joined[zone], wanted, zone))
		}
	}
	if waits == nil {
		return nil
	}
	return append(waiting.ForShortages(p.live), waits...)
}

func nodesJoined(p poolInRole, joined, wanted int, zone string) waiting.Wait {
	return waiting.New(waiting.ForNodes, waiting.Untimed, p.object(), fmt.Sprintf("%d of %s have joined in %s", joined, display.Count(wanted, "node"), zone))
}
