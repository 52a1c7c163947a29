package preflight

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// checkCapacity blocks a pool only if it cannot go even alone, after every pool that can has gone and has given back
// what it gives back. Pools that merely cannot go together are queued by the run.
func (c *checker) checkCapacity() {
	mt := newMeter(c.State)
	for _, pool := range c.Plan.Pools {
		mt.footprint(pool, pool.TemporarySize.PerZone, pool.Size.PerZone)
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
			c.add(mt.shortage(pool, resource, free, c.undoing))
		}
	}
	c.checkUnlistedQuota()
}

func shortOf(pool *plan.Pool, free plan.Usage) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(free)), func(resource string) bool { return pool.Peak(plan.Forward, resource) <= max(free[resource], 0) })
}

// shortage offers no flag if the sizes are settled, as a rollback's are.
func (mt *meter) shortage(pool *plan.Pool, resource string, free plan.Usage, settled bool) finding.Finding {
	limit := mt.limits[resource]
	needed := strings.TrimSpace(fmt.Sprintf("%.0f more %s", pool.Peak(plan.Forward, resource), limit.unit))
	message := fmt.Sprintf("At its peak, pool %s needs %s of the %s, which has %.0f free.", pool.Name, needed, resource, free[resource])
	rolls := pool.Disruption(plan.Forward).Replaces
	if rolls {
		message += " That counts the nodes that GKE adds while it replaces the others."
	}
	if pool.Footprint.Created != nil {
		message += fmt.Sprintf(" It is created with its initialNodeCount of %d per zone before it is resized.", pool.Target.GetInitialNodeCount())
	}
	fixes := []string{limit.more}
	var spare *int
	if fix, most := mt.batchesFix(pool, free); most != nil && (!settled || pool.InBatches()) {
		fixes, spare = []string{fix, limit.more}, most
	}
	switch {
	case settled, pool.InBatches() && spare != nil:
	case rolls && !pool.RollsBlueGreen() && mt.fitsWithoutSurge(pool, free):
		fixes = append(fixes, "have GKE add no node meanwhile with --set upgradeSettings.maxSurge=0 --set upgradeSettings.maxUnavailable=1")
	case !rolls:
		verdict, smaller := mt.smallerWays(pool, free)
		message, fixes = message+verdict, append(fixes, smaller...)
	}
	found := limit.kind.New(pool.Name+"/"+limit.subject, message, display.Capitalize(strings.Join(fixes, ", or "))+".").NeedingFix(googleDecides)
	found.SpareNodes = spare
	return found
}

// fits reports whether the pool would, with these counts and this edit of its target.
func (mt *meter) fits(pool *plan.Pool, free plan.Usage, temporary, final int, edit func(*containerpb.NodePool)) bool {
	changed := *pool
	changed.Target.NodePool = proto.CloneOf(pool.Target.NodePool)
	edit(changed.Target.NodePool)
	changed.Footprint = mt.footprint(&changed, temporary, final)
	return len(shortOf(&changed, free)) == 0
}

func (mt *meter) fitsWithoutSurge(pool *plan.Pool, free plan.Usage) bool {
	return mt.fits(pool, free, 0, pool.Size.PerZone, func(spec *containerpb.NodePool) {
		spec.UpgradeSettings = &containerpb.NodePool_UpgradeSettings{MaxUnavailable: 1}
	})
}

// smallerWays says how many nodes would fit, and by which flags.
func (mt *meter) smallerWays(pool *plan.Pool, free plan.Usage) (verdict string, fixes []string) {
	size, temporary, initial := pool.Size.PerZone, pool.TemporarySize.PerZone, int(pool.Target.GetInitialNodeCount())
	fits := func(temporary, final, initial int) bool {
		return mt.fits(pool, free, temporary, final, func(spec *containerpb.NodePool) { spec.InitialNodeCount = int32(initial) })
	}
	most := largest(size, func(n int) bool { return fits(min(temporary, n), n, min(initial, n)) })
	verdict = fmt.Sprintf(" %s per zone would fit.", display.Count(most, "node"))
	lower := fmt.Sprintf("--set initialNodeCount=%d (and change initial_node_count in any Terraform or Pulumi code to match)", most)
	switch {
	case most == 0:
		verdict = " Not even 1 node per zone would fit."
	case most == size:
		fixes = append(fixes, "create it no larger than it ends with "+lower)
	case fits(min(temporary, most), most, initial):
		fixes = append(fixes, fmt.Sprintf("make the pool smaller with --num-nodes %d", most))
	default:
		fixes = append(fixes, fmt.Sprintf("make the pool smaller with --num-nodes %d %s", most, lower))
	}
	if pool.HasTemporaryNodes() && !pool.InBatches() && fits(0, size, initial) {
		most := largest(temporary, func(n int) bool { return fits(n, size, initial) })
		fixes = append(fixes, fmt.Sprintf("limit the temporary pool alone with --temporary-nodes %d", most))
	}
	return verdict, fixes
}

// largest is the highest count up to most that fits, or 0.
func largest(most int, fits func(int) bool) int {
	return sort.Search(most, func(i int) bool { return !fits(i + 1) })
}

// checkUnlistedQuota speaks of the CPU, GPU, Hyperdisk and local SSD quota that new nodes need and Compute did not list. A project that has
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
		for _, metric := range machine.Quota(c.State, target, c.State.Zones(target)[0], 1).Metrics() {
			_, listed := c.State.Facts.Quotas[metric]
			if !listed && (metric == machine.FamilyCPUs || strings.HasSuffix(metric, "CPUS") || strings.HasSuffix(metric, "_GPUS") || machine.IsFastDiskMetric(metric)) {
				c.notChecked(string(cluster.TopicQuotas)+"/"+metric,
					fmt.Sprintf("The %s quota for %s", metric, machine.TypeOf(target.GetConfig())),
					"Compute does not list it for the region", "Look it up on the console's Quotas page.")
			}
		}
	}
}
