package iac

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// Advise says, in order, what brings Terraform or Pulumi into step with a finished run. The counts are the
// initialNodeCount of each pool as it was read back.
func Advise(p *plan.Plan, initialNodeCounts map[string]int, rolledBack bool) []display.Advice {
	if p.Empty() {
		return nil
	}
	a := adviseOnCounts(p, initialNodeCounts, rolledBack)
	switch {
	case rolledBack && p.Origin.Tool == "":
		return a.advice
	case rolledBack:
		a.add(true, "The code still holds the change that was rolled back, and the next apply would make it with no migration. Undo the edit first.")
	}
	for _, tool := range a.tools {
		if !rolledBack {
			a.codeToChange(tool)
			a.adopt(tool)
		}
		a.refresh(tool)
	}
	if !rolledBack {
		a.leftovers()
	}
	return a.advice
}

// AdviseAtStop is the part of Advise that cannot wait for the run's end.
func AdviseAtStop(p *plan.Plan, initialNodeCounts map[string]int, rollingBack bool) []display.Advice {
	return adviseOnCounts(p, initialNodeCounts, rollingBack).advice
}

func adviseOnCounts(p *plan.Plan, initialNodeCounts map[string]int, back bool) *advisor {
	a := &advisor{plan: p, tools: []plan.Tool{p.Origin.Tool}}
	if p.Origin.Tool == "" {
		a.tools = []plan.Tool{plan.Terraform, plan.Pulumi}
	}
	for _, pool := range p.Pools {
		a.initialCount(pool, initialNodeCounts, back)
	}
	return a
}

type advisor struct {
	plan *plan.Plan
	// tools are those that may manage the pools.
	tools  []plan.Tool
	advice []display.Advice
}

func (a *advisor) add(warning bool, text string, lines ...string) {
	for i, line := range lines {
		lines[i] = display.Printable(line)
	}
	a.advice = append(a.advice, display.Advice{Text: display.Printable(text), Warning: warning, Lines: lines})
}

func (a *advisor) terraform(args ...string) string {
	return display.ShellCommand(append([]string{cmp.Or(a.plan.Origin.Binary, "terraform")}, args...)...)
}

// destroyedFor is what an apply destroys to replace a pool that is written in this block of a cluster, or in none.
func destroyedFor(block string) string {
	if block == "" {
		return "the pool"
	}
	return "the whole cluster"
}

func (a *advisor) initialCount(pool *plan.Pool, counts map[string]int, rolledBack bool) {
	name, want := pool.FinalName, pool.Target.GetInitialNodeCount()
	if rolledBack {
		name, want = pool.Name, pool.Original.GetInitialNodeCount()
	}
	block := a.plan.Origin.Blocks[pool.Name]
	got, read := counts[name]
	// A cluster's own initial_node_count is not that of its default pool.
	if !read || got == int(want) || block == configBlock {
		return
	}
	lines := display.Each(a.tools, func(tool plan.Tool) string { return tool.IgnoreChanges(join(block, "initial_node_count")) })
	a.add(true, fmt.Sprintf("The initialNodeCount of pool %q has gone from %d to %d. If the code sets initial_node_count, "+
		"the next apply would destroy %s. Before any apply, add to %s:", name, want, got, destroyedFor(block), cmp.Or(a.plan.Origin.Addresses[pool.Name], "its resource")), lines...)
}

// codeToChange gives the edits that the code lacks: all of them after flags, and only a name after a plan.
func (a *advisor) codeToChange(tool plan.Tool) {
	d := dialect{pulumi: tool == plan.Pulumi}
	for _, pool := range a.plan.Pools {
		address := a.plan.Origin.Addresses[pool.Name]
		if address != "" && pool.OutOfStock != nil {
			a.add(true, fmt.Sprintf("%s was out of stock, so pool %q has %s. Before any apply, see that %s has these lines:",
				pool.OutOfStock[0].MachineType, pool.FinalName, pool.Target.GetConfig().GetMachineType(), address), d.pool(pool.AgainstFirstChoice())...)
		}
		switch {
		case address == "":
			a.add(false, fmt.Sprintf("If %s manages pool %q, change these lines, or its next apply undoes the change:", toolTexts[tool].title, pool.Name), d.pool(pool)...)
		case pool.FinalName == pool.Name:
		case slices.Contains(a.plan.Origin.Prefixed, pool.Name):
			a.add(true, fmt.Sprintf("An import does not record name_prefix, so the next apply would destroy pool %q. Before any apply, "+
				"add this to %s, in its lifecycle block or options if it has them:", pool.FinalName, address), tool.IgnoreChanges("name_prefix"))
		default:
			a.add(false, fmt.Sprintf("Check that %s has the pool's present name:", address), d.assign("name", d.quote(pool.FinalName)))
		}
	}
	for _, group := range a.plan.Groups {
		switch {
		case a.plan.Origin.Tool != "" || len(group.Changes) == 0:
		case group.After == nil:
			a.add(false, fmt.Sprintf("If %s manages node group %s, remove its resource, or its next apply creates it again.", toolTexts[tool].title, group.Name))
		default:
			a.add(false, fmt.Sprintf("If %s manages node group %s, set these lines:", toolTexts[tool].title, group.Name), d.group(group)...)
		}
	}
}

// adopt gives the state commands for what now exists under a name that the state does not know.
func (a *advisor) adopt(tool plan.Tool) {
	ref, origin := a.plan.Cluster, a.plan.Origin
	var lines []string
	for _, pool := range a.plan.Pools {
		if pool.FinalName != pool.Name && origin.Blocks[pool.Name] == "" {
			lines = append(lines, a.imports(tool, origin.Addresses[pool.Name], pulumiPoolType, ref.String()+"/"+pool.FinalName, true)...)
		}
	}
	for _, group := range a.plan.Groups {
		if address := origin.Addresses[group.Name.String()]; group.Before == nil && (address != "" || origin.Tool == "") {
			id := fmt.Sprintf("projects/%s/zones/%s/nodeGroups/%s", ref.Project, group.Name.Zone, group.Name.Name)
			lines = append(lines, a.imports(tool, address, pulumiGroupType, id, a.succeeds(group.Name, address))...)
		}
	}
	if len(lines) == 0 {
		return
	}
	text := fmt.Sprintf("Point %s's state at what the run created, or the next apply tries to create it again:", toolTexts[tool].title)
	if origin.Tool == "" {
		text = fmt.Sprintf("Then point %s's state at what the run created, with your resource in place of the capitals:", toolTexts[tool].title)
	}
	a.add(false, text, lines...)
}

// succeeds reports whether a new group takes the address of one that the run deleted.
func (a *advisor) succeeds(name cluster.Zonal, address string) bool {
	return address != "" && slices.ContainsFunc(a.plan.Groups, func(g *plan.Group) bool {
		return g.Name != name && a.plan.Origin.Addresses[g.Name.String()] == address
	})
}

func (a *advisor) imports(tool plan.Tool, address, pulumiType, id string, inState bool) []string {
	lines := []string{a.terraform("state", "rm", cmp.Or(address, "ADDRESS")), a.terraform("import", cmp.Or(address, "ADDRESS"), id)}
	if tool == plan.Pulumi {
		_, name := splitURN(address)
		lines = []string{
			display.ShellCommand("pulumi", "state", "delete", cmp.Or(address, "URN")),
			display.ShellCommand("pulumi", "import", "--protect=false", "--generate-code=false", pulumiType, cmp.Or(name, "NAME"), id),
		}
	}
	if inState {
		return lines
	}
	return lines[1:]
}

func (a *advisor) refresh(tool plan.Tool) {
	if tool == plan.Terraform {
		a.add(false, "Refresh Terraform's state, so that a plan saved earlier goes stale and cannot destroy the new pool. The plan after that should be empty:",
			a.terraform("apply", "-refresh-only"), a.terraform("plan", "-detailed-exitcode"))
		return
	}
	words := []string{"pulumi", "refresh", "--yes"}
	for _, urn := range slices.Compact(slices.Sorted(maps.Values(a.plan.Origin.Addresses))) {
		words = append(words, "--target", urn)
	}
	a.add(false, "Refresh Pulumi's state, or the next update makes the change again. The preview after that should be empty:",
		display.ShellCommand(words...), "pulumi preview --expect-no-changes")
}

// leftovers names what the next plan will still show.
func (a *advisor) leftovers() {
	for _, pool := range a.plan.Pools {
		if addsTaint(pool) {
			a.add(false, fmt.Sprintf("The provider sees only the taints that it set itself, so that plan may show an update that adds one to pool %q. "+
				"The pool has it already, and the update is safe to apply.", pool.FinalName))
		}
	}
	for _, group := range a.plan.Groups {
		if group.After != nil && (group.Before == nil || group.Before.Size != group.After.Size) {
			a.add(false, fmt.Sprintf("The provider never reads initial_size back, so that plan may show an update of it for node group %s. "+
				"Applying an update only records the number. Do not apply a replace.", group.Name))
		}
	}
	if left := a.plan.Origin.LeftAloneText(); left != "" {
		a.add(false, "These changes were left alone, and that plan will still show them: "+left+".")
	}
}

func addsTaint(pool *plan.Pool) bool {
	had := pool.Original.GetConfig().GetTaints()
	return slices.ContainsFunc(pool.Target.GetConfig().GetTaints(), func(taint *containerpb.NodeTaint) bool {
		return !slices.ContainsFunc(had, func(old *containerpb.NodeTaint) bool { return old.GetKey() == taint.GetKey() })
	})
}
