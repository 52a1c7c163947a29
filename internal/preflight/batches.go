package preflight

import (
	"fmt"
	"maps"
	"math"
	"sort"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

func (mt *meter) layout(spec *containerpb.NodePool, sizes map[string]int) plan.Layout {
	layout := plan.Layout{Sizes: evenly(mt.state.Zones(spec), 0), PerNode: map[string]plan.Usage{}}
	maps.Copy(layout.Sizes, sizes)
	for zone := range layout.Sizes {
		layout.PerNode[zone] = mt.usage(spec, map[string]int{zone: 1})
	}
	return layout
}

// withSpareNodes is a measured copy of the pool's plan. It moves as a whole for nil.
func (mt *meter) withSpareNodes(pool *plan.Pool, spare *int) *plan.Pool {
	changed := *pool
	if changed.SpareNodes = spare; spare != nil && pool.Strategy.UsesTemporary() {
		changed.TemporarySize = pool.Size
	}
	changed.Footprint = mt.footprint(&changed, changed.TemporarySize.PerZone, changed.Size.PerZone)
	return &changed
}

// mostSpareNodes is the highest limit that the free resources allow, or -1 if even none is too many.
func (mt *meter) mostSpareNodes(pool *plan.Pool, free plan.Usage) int {
	size := pool.Size.PerZone * len(mt.state.Zones(pool.Target.NodePool))
	return sort.Search(size+1, func(spare int) bool { return len(shortOf(mt.withSpareNodes(pool, &spare), free)) > 0 }) - 1
}

// resolveAuto takes no batches where a whole second pool fits, since that keeps the old machines until the end.
func (mt *meter) resolveAuto(pool *plan.Pool) {
	if !pool.InBatches() || *pool.SpareNodes != plan.SpareAuto {
		return
	}
	whole := mt.withSpareNodes(pool, nil)
	if pool.SpareNodes = nil; len(shortOf(whole, mt.headroom())) > 0 {
		pool.SpareNodes = new(max(mt.mostSpareNodes(pool, mt.headroom()), 0))
	}
}

// Machines of one size differ by some percent of memory between families, which is not worth a node in each zone.
const aboutTheSame = 1.1

// sizeFallbacks gives each as many nodes as it takes to have the CPUs and the memory of the first choice, and never fewer
// nodes than that.
func (mt *meter) sizeFallbacks(pool *plan.Pool) {
	zones := mt.state.Zones(pool.Target.NodePool)
	first, _ := machine.Lookup(mt.state.Facts, zones[0], machine.TypeOf(pool.Target.GetConfig()))
	_, most := plan.ZoneLimits(pool.Target.GetAutoscaling(), len(zones))
	for i, fallback := range pool.Fallbacks {
		if other, known := machine.Lookup(mt.state.Facts, zones[0], fallback.MachineType); known {
			ratio := max(1, float64(first.CPUs)/float64(other.CPUs), float64(first.MemoryMiB)/float64(other.MemoryMiB))
			if ratio < aboutTheSame {
				ratio = 1
			}
			scaled := func(size plan.Size) int {
				return max(size.PerZone, min(int(math.Ceil(ratio*float64(size.PerZone))), most))
			}
			fallback.Size.PerZone, fallback.TemporarySize.PerZone = scaled(pool.Size), scaled(pool.TemporarySize)
		}
		// A run cannot change between batches and a whole pool half-way.
		sized, spare := pool.With(fallback), pool.SpareNodes
		if spare != nil && *fallback.SpareNodes == plan.SpareAuto {
			sized = mt.withSpareNodes(sized, nil)
			spare = new(max(mt.mostSpareNodes(sized, mt.headroom()), 0))
		}
		pool.Fallbacks[i] = mt.withSpareNodes(sized, spare).AsFallback()
	}
}

// batchesFix is the fix for a shortage that batches would avoid, and their limit. It is nil if they would not.
func (mt *meter) batchesFix(pool *plan.Pool, free plan.Usage) (fix string, spare *int) {
	sizedByHand := pool.Strategy.UsesTemporary() && !pool.InBatches() && pool.TemporarySize != pool.Size
	if pool.Strategy.UpdatesInPlace() || pool.OriginalSize.PerZone == 0 || sizedByHand || WhyNoGroups(mt.state, mt.state.Pools[pool.Name]) != "" {
		return "", nil
	}
	switch most := mt.mostSpareNodes(pool, free); {
	case most < 0:
		return "", nil
	case most == 0:
		return "move in batches with --spare-nodes 0 if the pods fit on one node fewer", &most
	default:
		return fmt.Sprintf("move in batches with --spare-nodes %d", most), &most
	}
}

// checkBatches says what is different about a migration in batches.
func (c *checker) checkBatches(pool *plan.Pool) {
	if !pool.InBatches() {
		return
	}
	if why := WhyNoGroups(c.State, c.State.Pools[pool.Name]); why != "" {
		c.add(finding.InstanceGroups.New(pool.Name, fmt.Sprintf("%s, and batches add and delete single VMs of pool %s through them.", why, pool.Name),
			"Get compute.instanceGroupManagers.get and .update, or leave out --spare-nodes.").NeedingFix(OnlyWaits))
	}
	old := machine.TypeOf(pool.Original.GetConfig())
	message := fmt.Sprintf("Pool %s moves in batches, with at most %s at once. Its VMs are deleted as they are emptied, so a rollback will need %s machines to be in stock.",
		pool.Name, display.Count(pool.NodeLimit(), "node"), old)
	if next := machine.TypeOf(pool.Target.GetConfig()); next != old && pool.Strategy.UsesTemporary() {
		message += " From step drain-temporary on it needs " + next + " too."
	}
	switch {
	case pool.Fallbacks == nil:
	case machine.TypeOf(pool.Target.GetConfig()) == old:
		message += " The fallbacks can be taken only until the first VM is deleted."
	default:
		message += " So does a fallback, once a VM is deleted."
	}
	if *pool.SpareNodes > 0 {
		c.aboutPool(finding.Batches, pool, message, "None is needed. No VM is deleted before a pod has started on the new machines.")
	} else {
		c.add(finding.Batches.New(pool.Name, message+" With no spare node, the first is deleted before any new machine has been tried, and some pods move once more.",
			"Give it --spare-nodes 1 if quota allows.").As(finding.Warning))
	}
	if !pool.KeepsInitialCount(plan.Forward) {
		c.add(CreatedEmpty(c.Plan, pool))
	}
}
