package iac

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
)

const (
	defaultPool = "default-pool"
	// configBlock is the block of a cluster resource that describes its default pool, and poolBlock one that lists a pool.
	configBlock = "node_config"
	poolBlock   = "node_pool"
)

func (r *resource) attribute(name string) change {
	return change{before: r.before, after: r.after}.attribute(name, r.code)
}

// edits reports whether the code changes a block of a cluster, or might.
func (r *resource) edits(block string) bool {
	c := r.attribute(block)
	if c.after.isUnknown() {
		return r.code.sets(block) == isSet
	}
	// A replace leaves out a computed block that is not configured, and Pulumi's preview may too.
	return !c.after.blank() && (c.differs() || c.after.holdsUnknown() && r.code.sets(block) == isSet)
}

func (r *resource) touchesPools() bool {
	return r.kind == poolResource || r.edits(configBlock) || r.edits(poolBlock)
}

func isPoolBlock(attribute string) bool { return namesOf(configBlock + " " + poolBlock).has(attribute) }

// inlinePools adds the pools that are written inside a cluster resource.
func (b *builder) inlinePools(res *resource) {
	b.clusterItself(res)
	switch {
	case res.edits(poolBlock):
		b.listedPools(res)
	case !res.edits(configBlock):
	case res.after.attr("remove_default_node_pool").String() == "true" || cmp.Or(poolOrder(b.state)...) != defaultPool:
		b.concern(plan.Concern{
			ID: finding.ClusterPlan.ID(b.state.Ref.Name), Blocks: true,
			Message: fmt.Sprintf("The plan changes node_config of %s, which the provider compares with the cluster's first pool, and that is not "+
				"a default pool. No migration can make this plan empty, and applying it may replace the whole cluster.", res.address),
			Fix: fmt.Sprintf("Change the pool's own resource instead, and add to the cluster: %s", b.runbook.Origin.Tool.IgnoreChanges(configBlock)),
		})
	default:
		only := func(side *value) *value {
			return &value{kind: object, fields: map[string]*value{configBlock: side.attr(configBlock)}}
		}
		b.pool(declared{res, defaultPool, configBlock, change{before: only(res.before), after: only(res.after)}, res.code})
	}
}

// clusterItself accounts for the changes to a cluster that are not those of its pools.
func (b *builder) clusterItself(res *resource) {
	forcing := slices.DeleteFunc(slices.Clone(res.forcedBy), isPoolBlock)
	if res.action == replace && (len(forcing) > 0 || len(res.forcedBy) == 0 && !res.touchesPools()) {
		cause := "for a reason that is not in its pools"
		if len(forcing) > 0 {
			cause = "because of " + strings.Join(slices.Compact(forcing), ", ")
		}
		b.concern(plan.Concern{
			ID: finding.ClusterReplace.ID(b.state.Ref.Name), Blocks: true,
			Message: fmt.Sprintf("The plan would replace the whole cluster (%s) %s. No migration of pools changes that.", res.address, cause),
			Fix:     "Undo that edit, or have the attribute ignored, and plan again. Do not apply this plan.",
		})
	}
	var others []string
	for _, c := range (change{before: res.before, after: res.after}).attributes(res.code) {
		// A replace prints as blank what the provider had filled in.
		if !isPoolBlock(c.name) && c.differs() && (res.action != replace || res.code.sets(c.name) == isSet) {
			others = append(others, c.name)
		}
	}
	if len(others) > 0 || !res.touchesPools() {
		b.leaveAlone(res.address, others...)
	}
}

// listedPools pairs node_pool blocks with pools by name, since the provider's pairing by position is what goes wrong.
func (b *builder) listedPools(res *resource) {
	blocks := res.attribute(poolBlock)
	if o := new(overlay); blocks.after.isUnknown() || blocks.after.secret {
		o.refuse(blocks, "is unknown or secret")
		b.take(res, o)
		return
	}
	for i, name := range res.listedNames(b.state) {
		j := slices.IndexFunc(blocks.before.elements(), func(pool *value) bool { return pool.attr("name").String() == name })
		if j < 0 {
			continue // Guard reports a block that has no pool.
		}
		block := fmt.Sprintf("%s[%d]", poolBlock, i)
		c := change{path: block, before: blocks.before.element(j), after: blocks.after.element(i)}
		if c.differs() || c.after.holdsUnknown() {
			b.pool(declared{res, name, block, c, res.code.block(poolBlock, i)})
		}
	}
}

// listedNames are the pools that the node_pool blocks stand for, in the code's order.
func (r *resource) listedNames(state *cluster.State) []string {
	var listed []string
	for i, pool := range r.attribute(poolBlock).after.elements() {
		name := pool.attr("name").String()
		if order := poolOrder(state); name == "" && i < len(order) && strings.HasPrefix(order[i], pool.attr("name_prefix").String()) {
			name = order[i]
		}
		listed = append(listed, name)
	}
	return listed
}

// poolOrder is the order in which GKE lists the cluster's pools.
func poolOrder(state *cluster.State) []string {
	var order []string
	for _, pool := range state.Cluster.GetNodePools() {
		if state.Pools[pool.GetName()] != nil {
			order = append(order, pool.GetName())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(state.Pools)) {
		if !slices.Contains(order, name) {
			order = append(order, name)
		}
	}
	return order
}
