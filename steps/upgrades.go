package steps

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// followUpgrades journals what GKE's own upgrades have done to the lane's pools: a newer version, and other instance groups.
func (s step) followUpgrades() []history.Entry {
	for _, name := range s.Lane.PoolNames() {
		live := s.State.Pools[name]
		if live == nil {
			continue
		}
		role, made := s.Lane.RoleOf(live)
		regrouped := role != "" && !slices.Equal(live.Identity(), s.Lane.IdentityOf(name)) || role == "" && s.wasRegrouped(live)
		if regrouped && len(live.Identity()) > 0 {
			return []history.Entry{&history.Regrouped{Lane: s.Lane.Name, Pool: name, Identity: live.Identity()}}
		}
		planned := s.pool.Original.GetVersion()
		if made != nil && made.Direction == plan.Forward {
			planned = s.pool.Target.GetVersion()
		}
		expected, version := s.Lane.VersionAfterUpgrades(planned), live.Spec.GetVersion()
		if role != "" && isUpgrade(expected, version) && !s.pool.Strategy.UpdatesInPlace() {
			return []history.Entry{&history.Upgraded{Lane: s.Lane.Name, Pool: name, From: expected, To: version}}
		}
	}
	return nil
}

func isUpgrade(from, to string) bool {
	return from != "" && !plan.VersionMatches(from, to) && cluster.CompareVersions(from, to) < 0
}

// withoutUpgrade leaves out a newer version, which the run follows.
func withoutUpgrade(changes []plan.Change) []plan.Change {
	return slices.DeleteFunc(changes, func(c plan.Change) bool { return c.Field == "version" && isUpgrade(c.From, c.To) })
}

// unmet is how a pool that the run made differs from a spec.
func unmet(p poolInRole, want *containerpb.NodePool) []plan.Change {
	return withoutUpgrade(plan.Unmet(p.name, want, p.live.Spec))
}

// wasRegrouped reports whether a pool that has none of its known instance groups is the run's all the same. A blue-green
// upgrade replaces them all, and so does a move to other zones.
func (s step) wasRegrouped(live *cluster.Pool) bool {
	name := live.Spec.GetName()
	if !s.mayBeRegrouped(name) {
		return false
	}
	blueGreen := live.Spec.GetUpgradeSettings().GetStrategy() == containerpb.NodePoolUpdateStrategy_BLUE_GREEN
	keepsAZone := slices.ContainsFunc(s.State.Zones(s.pool.Original.NodePool), func(zone string) bool {
		return slices.Contains(s.State.Zones(s.pool.Target.NodePool), zone)
	})
	byOurUpdate := s.Lane.Tried(cluster.VerbUpdatePool, name) && (blueGreen || !keepsAZone)
	return byOurUpdate || s.othersRan(containerpb.Operation_UPGRADE_NODES, name) ||
		s.Run.Accepted.Cover(finding.Identity.ID(name), identityItem(live))
}

// mayBeRegrouped reports whether the run has a pool of this name that nobody is known to have deleted.
func (s step) mayBeRegrouped(name string) bool {
	last := s.Lane.Last(func(c *history.Call) bool {
		return c.State >= history.Running && (c.Is(cluster.VerbCreatePool, name) || c.Is(cluster.VerbDeletePool, name))
	})
	exists := last == nil && name == s.pool.Name || last != nil && last.Is(cluster.VerbCreatePool, name) && last.State == history.Succeeded && !last.MadeNone
	return exists && !s.othersRan(containerpb.Operation_DELETE_NODE_POOL, name) &&
		(last != nil && last.Operation == "" || !s.othersRan(containerpb.Operation_CREATE_NODE_POOL, name))
}

// othersRan reports whether GKE lists an operation on the pool that is not the run's, from after the run first had that pool.
func (s step) othersRan(kind containerpb.Operation_Type, name string) bool {
	since := s.Run.Started
	if made := s.Lane.CreationOf(name); made != nil {
		since = made.Time
	}
	for id, op := range s.State.Operations {
		if op.Type == kind && op.Pool == name && op.Started.After(since) && s.Lane.Last(func(c *history.Call) bool { return c.Operation == id }) == nil {
			return true
		}
	}
	return false
}

// identityItem makes a consent cover one set of instance groups, and no later pool of the same name.
func identityItem(live *cluster.Pool) string {
	digest := sha256.Sum256([]byte(strings.Join(live.Identity(), " ")))
	return fmt.Sprintf("groups %x", digest[:6])
}

func (s step) haltForeign(p poolInRole) Decision {
	const findOut = "Find out who, and stop any Terraform or Pulumi pipeline. The run will not touch that pool"
	foreign := halt(p.object(), "this run has no record of creating it, so someone else must have").WithFix(findOut + ", and goes on once it is gone.")
	if live := s.State.Pools[p.name]; s.mayBeRegrouped(p.name) && len(live.Identity()) > 0 {
		foreign = halt(p.object(), "it has other instance groups than the pool that this run knows, so someone may have created it again").
			WithFix("A blue-green upgrade replaces the groups too. If it is the same pool, accept the finding. Otherwise the run will not touch it.").
			WithFinding(finding.Identity.ID(p.name), identityItem(live))
	}
	return wait(foreign)
}
