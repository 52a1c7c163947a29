package preflight

import (
	"cmp"
	"fmt"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
)

// CheckUnderWay returns what still matters of Check once a run has begun, and the cluster is no longer as planned.
func CheckUnderWay(in Input) []finding.Finding {
	c := newChecker(in)
	c.checkUnread()
	c.checkPermissions()
	return finding.Sorted(c.findings)
}

// CheckStillToMove returns what emptying these pools would lose, and what is not healthy. Their pods may be newer than the run's plan.
func CheckStillToMove(in Input, pools map[string]bool) []finding.Finding {
	c := newChecker(in)
	c.workloads = in.State.Workloads()
	c.toMove = withPods(c.workloads, func(pod *cluster.Pod) bool {
		return pools[pod.Pool()] && pod.Live() && pod.Movable() && !pod.Detached()
	})
	c.checkLosses()
	c.checkRules()
	c.checkHealth()
	c.askAll()
	return finding.Sorted(c.findings)
}

// CheckUndoing checks the rollback for the plan's pools that have been changed, as far as a rehearsal's stalls would not.
func CheckUndoing(in Input, changed func(*plan.Pool) bool) []finding.Finding {
	reversed := *in.Plan
	reversed.Pools = nil
	for _, pool := range in.Plan.Pools {
		if changed(pool) && in.State.Pools[pool.FinalName] != nil {
			back := pool.Reversed()
			if back.InBatches() {
				back.SpareNodes = cmp.Or(in.Settings.SpareNodes, back.SpareNodes)
			}
			reversed.Pools = append(reversed.Pools, back)
		}
	}
	in.Plan = &reversed
	measure(in.State, in.Plan)
	c := newChecker(in)
	c.undoing = true
	c.checkCapacity()
	c.findWorkloadsToMove()
	for _, pool := range reversed.Pools {
		c.checkInPlace(pool)
		c.checkPlacement(pool)
		c.checkGrownSince(pool)
	}
	c.checkLocalVolumes()
	c.checkLosses()
	c.checkReplacements()
	c.askAll()
	return finding.Sorted(c.findings)
}

func (c *checker) checkGrownSince(pool *plan.Pool) {
	now := c.State.FullestZone(pool.Name)
	if !pool.Strategy.UpdatesInPlace() && now > max(pool.OriginalSize.PerZone, pool.Size.PerZone) {
		c.aboutPool(finding.Grown, pool,
			fmt.Sprintf("Pool %s has grown to %s per zone since the run, and a rollback gives it the %d that it had before.", pool.Name, display.Count(now, "node"), pool.Size.PerZone),
			"To keep its size, make the change back as a new run.")
	}
}
