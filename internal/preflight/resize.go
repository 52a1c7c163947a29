package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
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
	message := fmt.Sprintf("%s, so any change to the size of pool %s is made by GKE's resize, which rewrites its initialNodeCount.", why, pool.FinalName)
	if pool.Strategy.UpdatesInPlace() && pool.Size.PerZone < pool.OriginalSize.PerZone {
		return countChanges(p, pool, message, "Use the recreate strategy.")
	}
	return countChanges(p, pool, message, "Get compute.instanceGroupManagers.get and .update.")
}

// CreatedEmpty is the same finding, for a pool whose initialNodeCount is more than its batches have room for.
func CreatedEmpty(p *plan.Plan, pool *plan.Pool) finding.Finding {
	count, layout := int(pool.Target.GetInitialNodeCount()), pool.Footprint.FinalLayout
	message := fmt.Sprintf("Pool %s cannot be created with its %s per zone within the limit on spare nodes, so its initialNodeCount will be 0.",
		pool.FinalName, display.Count(count, "node"))
	if count > pool.Size.PerZone {
		return countChanges(p, pool, message, "Leave out --spare-nodes.")
	}
	return countChanges(p, pool, message, fmt.Sprintf("Give it --spare-nodes %d.", count*len(layout.Sizes)))
}

func countChanges(p *plan.Plan, pool *plan.Pool, message, avoid string) finding.Finding {
	attribute := strings.TrimPrefix(p.Origin.Blocks[pool.Name]+".initial_node_count", ".")
	resource, line := cmp.Or(p.Origin.Addresses[pool.Name], "its resource"), p.Origin.Tool.IgnoreChanges(attribute)
	if slices.Contains(p.Origin.Counted, pool.Name) {
		return finding.GKEResize.New(pool.Name, message+" The code sets that count, so the next apply would destroy the pool with no drain.",
			fmt.Sprintf("%s Or, before you accept this, add to %s: %s", avoid, resource, line))
	}
	return finding.GKEResize.New(pool.Name, message+" If Terraform or Pulumi code sets that count, its next apply would destroy the pool with no drain.",
		fmt.Sprintf("%s Or, in such code, add to %s: %s", avoid, resource, line)).As(finding.Warning)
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
	if why != "" && sized && !pool.InBatches() && pool.Size.PerZone != int(pool.Target.GetInitialNodeCount()) {
		c.add(ResizeByGKE(c.Plan, pool, why))
	}
}
