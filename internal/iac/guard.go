package iac

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
)

// provisionedLabels are the resource labels that the providers put on a cluster that they create.
var provisionedLabels = []string{"goog-terraform-provisioned", "goog-pulumi-provisioned"}

// Guard adds a concern to the plan where the run would leave the cluster's own resource with a change to apply. The
// provider matches inline pools by position, and a pool that is created again goes to the end of GKE's list.
// It also warns of drift in node groups, which are read too late for Runbook.
// The source is nil for a change that came from flags or a runbook.
func Guard(p *plan.Plan, state *cluster.State, source *Source) {
	f := poolOrderChange{plan: p, state: state, now: poolOrder(state)}
	f.then = orderAfter(p, f.now)
	var concerns []plan.Concern
	switch {
	case p.Origin.Tool == "":
		concerns = f.unseenCode()
	case source == nil:
		concerns = f.savedBlocks()
	default:
		for _, res := range source.resources {
			switch {
			case res.action == create || res.action == remove:
			case res.kind == groupResource:
				concerns = append(concerns, groupDrift(p, res)...)
			case res.kind == clusterResource && res.belongsTo(state.Ref):
				concerns = append(concerns, f.clusterCode(res)...)
			}
		}
	}
	for _, concern := range concerns {
		if !slices.ContainsFunc(p.Origin.Concerns, func(c plan.Concern) bool { return c.ID == concern.ID }) {
			p.Origin.Concerns = append(slices.Clip(p.Origin.Concerns), concern)
		}
	}
}

// poolOrderChange is the order of a cluster's pools before and after a run.
type poolOrderChange struct {
	plan      *plan.Plan
	state     *cluster.State
	now, then []string
}

func orderAfter(p *plan.Plan, now []string) []string {
	order := slices.Clone(now)
	for _, pool := range p.Pools {
		if !pool.Strategy.UpdatesInPlace() {
			order = append(slices.DeleteFunc(order, func(name string) bool { return name == pool.Name }), pool.FinalName)
		}
	}
	return order
}

// racing reports whether the order of the pools that are created depends on which finishes first.
func (f poolOrderChange) racing() bool {
	created := slices.DeleteFunc(slices.Clone(f.plan.Pools), func(p *plan.Pool) bool { return p.Strategy.UpdatesInPlace() })
	return len(created) > 1 && f.plan.MaxConcurrent != 1
}

func (f poolOrderChange) concern(blocks bool, message, fix string) []plan.Concern {
	return []plan.Concern{{ID: finding.ClusterPlan.ID(f.state.Ref.Name), Blocks: blocks, Message: message, Fix: fix}}
}

func (f poolOrderChange) clusterCode(res *resource) []plan.Concern {
	switch {
	case res.edits(poolBlock):
		return f.listed(res)
	case f.plan.Origin.Blocks[defaultPool] == configBlock && len(f.plan.Pools) > 0:
		return f.defaultPool(res.address)
	case res.code.sets(configBlock) == isSet:
		return f.firstPool(res)
	}
	return nil
}

func (f poolOrderChange) listed(res *resource) []plan.Concern {
	listed := res.listedNames(f.state)
	blocks, pools := strings.Join(listed, ", "), strings.Join(f.then, ", ")
	mismatch := fmt.Sprintf("The next apply would replace the whole cluster: %s has node_pool blocks in the order %s, and GKE will list %s.",
		res.address, blocks, pools)
	switch {
	case !slices.Equal(slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(f.then))):
		return f.concern(true, mismatch, "Keep one block for each pool of the cluster, under its present name. To add, remove or rename pools, "+
			"first give each a google_container_node_pool resource of its own.")
	case len(f.plan.Pools) == 0 && !slices.Equal(listed, f.then):
		return f.concern(true, mismatch+" No pool needs migrating.", "Put the blocks in the order "+pools+" and plan again. Do not apply this plan.")
	case !slices.Equal(listed, f.then):
		return f.concern(true, mismatch+" A pool that is created again goes last.",
			"Move the blocks of the pools that change to the end ("+pools+"), plan again and pass that plan, without applying it. Or use --strategy in-place.")
	case f.racing():
		return f.concern(true, fmt.Sprintf("Pools that migrate together may end up in another order than the node_pool blocks of %s, "+
			"and the next apply would then replace the whole cluster.", res.address), "Use --max-concurrent 1.")
	}
	return nil
}

func (f poolOrderChange) defaultPool(address string) []plan.Concern {
	if cmp.Or(f.then...) == defaultPool && !f.racing() {
		return nil
	}
	return f.concern(true,
		fmt.Sprintf("After the run, %s will not be first among the cluster's pools (%s). The provider compares node_config of %s with the first, "+
			"so the next plan would not be empty, and may replace the whole cluster.", defaultPool, strings.Join(f.then, ", "), address),
		fmt.Sprintf("Use --strategy in-place. Or accept this, and before the next apply add to the cluster: %s", f.plan.Origin.Tool.IgnoreChanges(configBlock)))
}

// savedBlocks checks a runbook that was saved from a plan, which keeps only the blocks of the pools that change.
func (f poolOrderChange) savedBlocks() []plan.Concern {
	for _, pool := range f.plan.Pools {
		block, address := f.plan.Origin.Blocks[pool.Name], f.plan.Origin.Addresses[pool.Name]
		if block == configBlock {
			return f.defaultPool(address)
		}
		if place := fmt.Sprintf("%s[%d]", poolBlock, slices.Index(f.then, pool.Name)); block != "" && (block != place || f.racing()) {
			return f.concern(true,
				fmt.Sprintf("The next apply may replace the whole cluster: pool %q is %s of %s, and may have another place in GKE's list after the run.",
					pool.Name, block, address),
				"Pass the plan itself, with --from-terraform or --from-pulumi, to be told the order that the blocks need.")
		}
	}
	return nil
}

// firstPool covers a cluster whose node_config does not change, but whose first pool does.
func (f poolOrderChange) firstPool(res *resource) []plan.Concern {
	if len(f.now) == 0 {
		return nil
	}
	changes := plan.Diff(f.then[0], f.state.Pools[f.now[0]].Spec, f.specAfter(f.then[0]))
	changes = slices.DeleteFunc(changes, func(c plan.Change) bool { return !strings.HasPrefix(c.Field, "config.") })
	if len(changes) == 0 {
		return nil
	}
	_, immutable := plan.ClassifyInPlace(changes)
	outcome := "may not be empty"
	if len(immutable) > 0 {
		outcome = "may replace the whole cluster, for " + display.Some(immutable, 3)
	}
	return f.concern(len(immutable) > 0,
		fmt.Sprintf("%s has a node_config, which the provider compares with the cluster's first pool. After the run that is %q, "+
			"which differs from today's, so the next plan %s.", res.address, f.then[0], outcome),
		fmt.Sprintf("Make sure that the cluster has %s, and then accept this. A plan does not show whether it has.", f.plan.Origin.Tool.IgnoreChanges(configBlock)))
}

func (f poolOrderChange) specAfter(name string) *containerpb.NodePool {
	for _, pool := range f.plan.Pools {
		if pool.FinalName == name {
			return pool.Target.NodePool
		}
	}
	return f.state.Pools[name].Spec
}

// unseenCode warns where there is no plan to tell how the pools are written, but the cluster is known to come from code.
func (f poolOrderChange) unseenCode() []plan.Concern {
	labels := f.state.Cluster.GetResourceLabels()
	fromCode := slices.ContainsFunc(provisionedLabels, func(label string) bool { return labels[label] == "true" })
	if !fromCode || slices.Equal(f.now, f.then) {
		return nil
	}
	return f.concern(false,
		fmt.Sprintf("Terraform or Pulumi made this cluster, and the run changes its list of pools from %s to %s. If pools are written inside "+
			"the cluster's resource, as node_config or node_pool, the next apply may replace the whole cluster.",
			display.Some(f.now, 6), display.Some(f.then, 6)),
		"Edit the code and pass its plan with --from-terraform or --from-pulumi, which checks this. Pools with resources of their own are not affected.")
}
