package preflight

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// checkCapacity blocks a pool only if it cannot go even alone, after every pool that can has gone and has given back
// what it gives back. Pools that merely cannot go together are queued by the run.
func (c *checker) checkCapacity() {
	l := newLedger(c.State)
	for _, pool := range c.Plan.Pools {
		l.footprint(pool, pool.TemporarySize.PerZone, pool.Size.PerZone)
	}
	free, waiting := maps.Clone(c.Plan.Headroom), slices.Clone(c.Plan.Pools)
	for {
		next := slices.IndexFunc(waiting, func(pool *plan.Pool) bool { return len(shortOf(pool, free)) == 0 })
		if next < 0 {
			break
		}
		for resource := range free {
			free[resource] -= waiting[next].Net(resource)
		}
		waiting = slices.Delete(waiting, next, next+1)
	}
	for _, pool := range waiting {
		for _, resource := range shortOf(pool, free) {
			c.add(l.shortage(pool, resource, free))
		}
	}
	c.checkUnlistedQuota()
}

func shortOf(pool *plan.Pool, free plan.Usage) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(free)), func(resource string) bool { return pool.Peak(resource) <= max(free[resource], 0) })
}

func (l *ledger) shortage(pool *plan.Pool, resource string, free plan.Usage) Finding {
	limit := l.limits[resource]
	needed := strings.TrimSpace(fmt.Sprintf("%.0f more %s", pool.Peak(resource), limit.unit))
	finding := Finding{
		ID: id(limit.kind, pool.Name+"/"+limit.subject), Severity: Blocker,
		Message: fmt.Sprintf("At its peak, pool %s needs %s of the %s, which has %.0f free.", pool.Name, needed, resource, free[resource]),
	}
	if pool.Disruption(false).Replaces {
		finding.Message += " That counts the nodes that GKE adds while it replaces the others."
		finding.Fix = capitalized(limit.more) + ", or lower the pool's upgradeSettings.maxSurge if that is what takes it over. " + googleDecides
		return finding
	}
	fits := func(temporary, final int) bool {
		resized := *pool
		resized.Footprint = l.footprint(pool, temporary, final)
		return len(shortOf(&resized, free)) == 0
	}
	fixes := []string{limit.more}
	size, temporary := pool.Size.PerZone, pool.TemporarySize.PerZone
	most := largest(size, func(n int) bool { return fits(min(temporary, n), n) })
	if most > 0 {
		finding.Message += fmt.Sprintf(" %s per zone would fit.", cluster.Count(most, "node"))
		fixes = append(fixes, fmt.Sprintf("make the pool smaller with --num-nodes %d", most))
	} else {
		finding.Message += " Not even 1 node per zone would fit."
	}
	if pool.HasTemporary() && fits(0, size) {
		most := largest(temporary, func(n int) bool { return fits(n, size) })
		fixes = append(fixes, fmt.Sprintf("limit the temporary pool alone with --temporary-nodes %d", most))
	}
	finding.Fix = capitalized(strings.Join(fixes, ", or ")) + ". " + googleDecides
	return finding
}

// largest is the highest count up to most that fits, or 0.
func largest(most int, fits func(int) bool) int {
	return sort.Search(most, func(i int) bool { return !fits(i + 1) })
}

// checkUnlistedQuota speaks of the CPU and GPU quota that new nodes need and Compute did not list. A project that has
// none of the other metrics is not limited by them.
func (c *checker) checkUnlistedQuota() {
	if _, unread := c.State.Facts.Unread[cluster.TopicQuotas]; unread {
		return
	}
	for _, pool := range c.Plan.Pools {
		if !makesNodes(pool) {
			continue
		}
		target := pool.Target.NodePool
		for _, metric := range machine.Quota(c.State, target, plan.Zones(c.State, target)[0], 1).Metrics() {
			_, listed := c.State.Facts.Quotas[metric]
			if !listed && (metric == machine.FamilyCPUs || strings.HasSuffix(metric, "CPUS") || strings.HasSuffix(metric, "_GPUS")) {
				c.notChecked(string(cluster.TopicQuotas)+"/"+metric,
					fmt.Sprintf("The %s quota for %s", metric, machine.TypeOf(target.GetConfig())),
					"Compute does not list it for the region", "Look it up on the console's Quotas page.")
			}
		}
	}
}
