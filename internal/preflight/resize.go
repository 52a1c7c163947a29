package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
)

// ShrinksInPlace is the cause of ResizeByGKE for an update that takes nodes away.
const ShrinksInPlace = "Only GKE drains the nodes that an update in place removes"

// WhyNoGroups is why a pool's instance groups cannot be changed, as far as a read shows. It is empty if none does.
func WhyNoGroups(state *cluster.State, pool *cluster.Pool) string {
	if slices.ContainsFunc(state.Zones(pool.Spec), func(zone string) bool { return pool.GroupIn(zone) == nil }) {
		return "The instance groups cannot be read"
	}
	return ""
}

// ResizeByGKE is the finding for a pool that has to be sized by GKE's resize. It blocks if the pool's code sets the
// count, since the next apply would then destroy the pool.
func ResizeByGKE(p *plan.Plan, pool *plan.Pool, why string) finding.Finding {
	attribute := strings.TrimPrefix(p.Origin.Blocks[pool.Name]+".initial_node_count", ".")
	resource, line := cmp.Or(p.Origin.Addresses[pool.Name], "its resource"), p.Origin.Tool.IgnoreChanges(attribute)
	message := fmt.Sprintf("%s, so any change to the size of pool %s is made by GKE's resize, which rewrites its initialNodeCount.", why, pool.FinalName)
	grant := "Get compute.instanceGroupManagers.get and .update. Or, "
	if pool.Strategy.UpdatesInPlace() && pool.Size.PerZone < pool.OriginalSize.PerZone {
		grant = "Use the recreate strategy. Or, "
	}
	if slices.Contains(p.Origin.Counted, pool.Name) {
		return finding.GKEResize.New(pool.Name, message+" The code sets that count, so the next apply would destroy the pool with no drain.",
			fmt.Sprintf("%sbefore you accept this, add to %s: %s", grant, resource, line))
	}
	return finding.GKEResize.New(pool.Name, message+" If Terraform or Pulumi code sets that count, its next apply would destroy the pool with no drain.",
		fmt.Sprintf("%sin such code, add to %s: %s", grant, resource, line)).As(finding.Warning)
}

// checkResize raises what is known before the run. Only a request shows whether the groups may be changed.
func (c *checker) checkResize(pool *plan.Pool) {
	why, sized := WhyNoGroups(c.State, c.State.Pools[pool.Name]), true
	if pool.Strategy.UpdatesInPlace() {
		sized = plan.Changed(pool.Changes, plan.FieldNodeCount)
		if slices.Contains(pool.Disruption(plan.Forward).Drains, plan.FieldNodeCount) {
			why = ShrinksInPlace
		}
	}
	if why != "" && sized && pool.Size.PerZone != int(pool.Target.GetInitialNodeCount()) {
		c.add(ResizeByGKE(c.Plan, pool, why))
	}
}
