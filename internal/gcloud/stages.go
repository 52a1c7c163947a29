// Package gcloud writes the gcloud and kubectl commands that would do a stage by hand. Each is one line, quoted for a
// POSIX shell, and may be a comment.
package gcloud

import (
	"fmt"
	"slices"
	"strconv"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// Printer writes the commands for one plan and direction.
type Printer struct {
	Plan      *plan.Plan
	Direction plan.Direction
	// ShowMetadata includes the metadata values that may be secret. It is only for an operator who has asked for them.
	ShowMetadata bool
}

// Commands are those of a stage. The pool is nil for a stage of the node groups.
func (p Printer) Commands(pool *plan.Pool, stage plan.Stage) []string {
	if pool == nil {
		return p.hostCommands(stage)
	}
	ref, name, goal := p.Plan.Cluster, pool.NameOf(stage.Subject()), pool.Goal(p.Direction)
	size := pool.SizeOf(stage.To, p.Direction).PerZone
	var commands []string
	switch stage.Kind {
	case plan.Provide:
		if pool.InBatches() {
			if size = int(goal.GetInitialNodeCount()); stage.To == plan.Temporary || !pool.KeepsInitialCount(p.Direction) {
				goal.InitialNodeCount, size = 0, 0
			}
		}
		return (&creation{showsMetadata: p.ShowMetadata}).commands(ref, stage.To, name, goal, size)
	case plan.Cordon:
		if pool.Original.GetAutoscaling().GetEnabled() || pool.Target.GetAutoscaling().GetEnabled() {
			commands = append(commands, gcloudPools(ref, "update", name, "--no-enable-autoscaling"))
		}
		if pool.InBatches() {
			return append(commands, "# each node is cordoned in its turn")
		}
		return append(commands, kubectlNodes("cordon", name))
	case plan.Drain:
		if pool.InBatches() {
			return p.batchCommands(pool, stage)
		}
		return []string{kubectlNodes("drain", name, "--ignore-daemonsets", "--delete-emptydir-data")}
	case plan.Delete:
		return []string{gcloudPools(ref, "delete", name)}
	case plan.Update:
		return updateCommands(ref, name, goal, pool.Changes, pool.SizeOf(stage.From, p.Direction).PerZone, size)
	case plan.WidenSelectors:
		return []string{fmt.Sprintf("kubectl edit KIND/NAME  # require %s in (%s, %s)", cluster.PoolLabel, pool.Name, pool.OtherName())}
	case plan.RestoreSelectors:
		return []string{"kubectl edit KIND/NAME  # select one pool again"}
	case plan.Verify:
		if limits := goal.GetAutoscaling(); limits.GetEnabled() && !pool.Strategy.UpdatesInPlace() {
			commands = append(commands, gcloudPools(ref, "update", name, autoscalingFlags(limits)...))
		}
	default:
	}
	return append(commands, gcloudPools(ref, "describe", name))
}

func (p Printer) batchCommands(pool *plan.Pool, stage plan.Stage) []string {
	onGroup := func(verb string, flags ...string) string {
		return display.ShellCommand(slices.Concat([]string{"gcloud", "compute", "instance-groups", "managed", verb}, flags, []string{"--zone", "ZONE", "--project", p.Plan.Cluster.Project})...)
	}
	return []string{
		fmt.Sprintf("# repeat until pool %s has no node, with at most %d in both pools", pool.NameOf(stage.From), pool.NodeLimit()),
		onGroup("create-instance", "NEW-GROUP", "--instance", "NEW-VM"),
		"kubectl drain NODE --ignore-daemonsets --delete-emptydir-data",
		onGroup("delete-instances", "OLD-GROUP", "--instances", "NODE"),
	}
}

func (p Printer) hostCommands(stage plan.Stage) []string {
	var commands []string
	for _, g := range p.Plan.Groups {
		add := func(verb string, flags ...string) {
			commands = append(commands, gcloudGroups(p.Plan.Cluster, verb, g.Name, flags...))
		}
		start, end := g.Ends(p.Direction)
		switch grows := stage.Kind == plan.GrowHosts; {
		case grows && start == nil && end != nil:
			add("create", "--node-template", end.Template, "--target-size", strconv.Itoa(g.Peak))
		case grows && start != nil && g.Peak > start.Size:
			add("update", "--add-nodes", strconv.Itoa(g.Peak-start.Size))
		case !grows && end == nil:
			add("delete")
		case !grows && g.Peak > end.Size:
			add("list-nodes")
			add("update", "--delete-nodes", "EMPTY-HOST")
		}
	}
	return commands
}
