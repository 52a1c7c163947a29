package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"poolmigrate/internal/demo"
	"poolmigrate/internal/display"
	"poolmigrate/internal/live"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runs"
)

// completionTimeout keeps the shell from hanging after a tab.
const completionTimeout = 5 * time.Second

// A completer gives the choices. It keeps its errors to itself, since the shell has nowhere to show them.
type completer func(*cobra.Command) []string

func (c completer) complete(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return c(command), cobra.ShellCompDirectiveNoFileComp
}

func (c completer) firstArgument(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return c.complete(command, args, typed)
}

func fixed(choices ...string) completer { return func(*cobra.Command) []string { return choices } }

func (a *cli) addCompletion(root *cobra.Command) {
	byFlag := map[string]completer{
		"pool": a.poolChoices, "context": a.contextChoices, "machine-type": machineChoices,
		"until":       fixed(everyStep()...),
		"strategy":    fixed(plan.StrategyNames()...),
		"credentials": fixed(live.CredentialSources...),
		"disk-type":   fixed("pd-balanced", "pd-ssd", "pd-standard", "hyperdisk-balanced"),
		"image-type":  fixed("COS_CONTAINERD", "UBUNTU_CONTAINERD"),
	}
	byCommand := map[string]completer{
		"demo": fixed(demo.Names()...), "resume": a.runChoices, "rollback": a.runChoices, "status": a.runChoices, "report": a.runChoices, "watch": a.runChoices,
		"plan": fixed(), "run": fixed(), "list": fixed(), "selftest": fixed(), "advise": fixed(),
	}
	// Registering fails only for a flag that the command does not have.
	_ = root.RegisterFlagCompletionFunc("output", completer(outputsOf).complete)
	for _, command := range append(root.Commands(), root) {
		for name, choices := range byFlag {
			_ = command.RegisterFlagCompletionFunc(name, choices.complete)
		}
		if choices := byCommand[command.Name()]; choices != nil {
			command.ValidArgsFunction = choices.firstArgument
		}
	}
}

func (a *cli) poolChoices(command *cobra.Command) []string {
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	described, _ := live.Describe(ctx, live.Options(a.flags.connection))
	var choices []string
	for _, pool := range described.GetNodePools() {
		choices = append(choices, cobra.CompletionWithDesc(display.Printable(pool.GetName()), display.Printable(pool.GetConfig().GetMachineType())))
	}
	return choices
}

func (a *cli) contextChoices(*cobra.Command) []string {
	contexts, _ := live.Contexts(a.flags.connection.Kubeconfig)
	return display.Each(contexts, func(known live.Context) string { return display.Printable(known.Name) })
}

func machineChoices(*cobra.Command) []string {
	var choices []string
	for _, each := range machine.Catalog() {
		choices = append(choices, cobra.CompletionWithDesc(each.Name, fmt.Sprintf("%s, %g GiB", display.Count(each.CPUs, "CPU"), float64(each.MemoryMiB)/1024)))
	}
	return choices
}

func (a *cli) runChoices(command *cobra.Command) []string {
	store, err := runs.NewStore(a.flags.stateDir)
	if err != nil {
		return nil
	}
	known, _ := store.List()
	var choices []string
	for _, run := range known {
		if !run.NeverBegan() && (command.Name() != "resume" || !run.Over()) {
			choices = append(choices, cobra.CompletionWithDesc(run.ID, string(describe(run).State)))
		}
	}
	return choices
}
