package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"poolmigrate/internal/display"
	"poolmigrate/internal/runs"
)

const commandsUsage = "print the gcloud and kubectl commands that would do each step, metadata values included"

func (a *cli) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "poolmigrate",
		Short: "Change GKE node pools with no outage",
		Long: `poolmigrate changes a GKE node pool's machine type, or any other field, with no outage.
It rehearses first, moves each workload at the pace that it can spare, and can be resumed
or rolled back from any point. With no command, on a terminal, it asks what you want to do.`,
		Example: `  poolmigrate demo
  poolmigrate plan --pool web --machine-type n2-standard-8
  poolmigrate run --pool web --machine-type n2-standard-8`,
		Version: buildVersion(), SilenceErrors: true, SilenceUsage: true,
	}
	root.Run = func(command *cobra.Command, args []string) {
		switch keyboard := a.keyboard(); {
		case keyboard != nil:
			a.action(func(ctx context.Context, _ []string) (ending, error) { return a.wizard(ctx, keyboard) })(command, args)
		case a.flags.output == outputJSON:
			a.ending = new(failure(command.Context(), display.BadInput("no command was given. See `poolmigrate --help`.")))
		default:
			command.HelpFunc()(command, args)
		}
	}
	root.PersistentFlags().StringVarP(&a.flags.output, "output", "o", "", "`FORMAT` print text or json instead of opening the screen; plan and report also take markdown")
	root.PersistentFlags().BoolVar(&a.flags.verbose, "verbose", false, "log every event and request to poolmigrate.log in the state directory")
	root.PersistentFlags().StringVar(&a.flags.logFile, "log-file", "", "`FILE` as --verbose, but to this file")
	root.Flags().Bool("version", false, "print the version")
	onCluster := []*cobra.Command{
		a.selftestCommand(), a.adviseCommand(), a.planCommand(), a.runCommand(), a.resumeCommand(), a.rollbackCommand(), a.listCommand(), a.statusCommand(), a.watchCommand(),
		a.reportCommand(),
	}
	root.AddCommand(a.demoCommand())
	root.AddCommand(onCluster...)
	for _, command := range append(onCluster, root) {
		a.flags.addCluster(command)
	}
	setUsage(root, terminalWidth(a.stdout))
	root.SetFlagErrorFunc(suggestFlag)
	a.addCompletion(root)
	return root
}

func (a *cli) demoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "demo [SCENARIO]",
		Short: "Run a whole migration on a simulated cluster",
		Long:  "Show a whole migration on a simulated cluster. It needs no account and no network, and writes no file.",
		Example: `  poolmigrate demo
  poolmigrate demo --list
  poolmigrate demo --wizard`,
		Args: cobra.MaximumNArgs(1), Run: a.action(a.demo),
	}
	command.Flags().BoolVar(&a.flags.list, "list", false, "name the scenarios")
	command.Flags().BoolVar(&a.flags.wizard, "wizard", false, "start at the wizard, and make a change of your own")
	command.Flags().BoolVarP(&a.flags.yes, "yes", "y", false, "do not ask before each step")
	command.Flags().StringVar(&a.flags.stateDir, "state-dir", "", "`DIR` where --verbose puts its log")
	return command
}

func (a *cli) planCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "plan CHANGE",
		Short: "Show what a change would do, and how long it would take",
		Long: `Rehearse a change on a twin of the cluster, and print the field diff, the steps, the forecast
and the findings. It only reads. It exits 3 while a blocker is not accepted.`,
		Example: `  poolmigrate plan --pool web --machine-type n2-standard-8 --label tier=frontend
  poolmigrate plan --pool web --spot --surge --save web.yaml
  poolmigrate plan -f runbook.yaml -o markdown > ticket.md
  terraform show -json tfplan | poolmigrate plan --from-terraform -`,
		Args: noArguments, Run: a.action(a.plan),
	}
	command.Flags().StringVar(&a.flags.save, "save", "", "`FILE` also write the change as a runbook")
	command.Flags().BoolVar(&a.flags.commands, "commands", false, commandsUsage)
	a.flags.addChange(command)
	a.flags.addSettings(command)
	return command
}

func (a *cli) runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run CHANGE",
		Short: "Migrate pools, step by step",
		Long: `Review a change and carry it out. On a terminal it asks before each step that costs money,
disrupts or destroys; anywhere else it needs --yes. It does not start while a blocker is not accepted.`,
		Example: `  poolmigrate run --pool web --machine-type n2-standard-8
  poolmigrate run --pool web --machine-type n2-standard-8 --dry-run
  poolmigrate run --pool web --spot --surge --accept 'downtime:dev/*' --reason CHG-1042
  poolmigrate run -f runbook.yaml --yes -o json`,
		Args: noArguments, Run: a.action(a.run),
	}
	command.Flags().BoolVar(&a.flags.dryRun, "dry-run", false, "show the run's rehearsal, and only read")
	command.Flags().BoolVar(&a.flags.commands, "commands", false, "with --dry-run, "+commandsUsage)
	a.flags.addChange(command)
	a.flags.addSettings(command)
	return command
}

func (a *cli) resumeCommand() *cobra.Command {
	return a.continuing(false, &cobra.Command{
		Use:   "resume [ID]",
		Short: "Go on with a run",
		Long: `Go on with a run from wherever it stopped, with its own cluster and settings. Flags override
the settings. The ID may be left out when one run is unfinished.`,
		Example: `  poolmigrate resume
  poolmigrate resume web-20261225-k3f9 --accept job:batch/job/nightly
  poolmigrate resume --take-over`,
	})
}

func (a *cli) rollbackCommand() *cobra.Command {
	command := a.continuing(true, &cobra.Command{
		Use:   "rollback [ID]",
		Short: "Return the pools of a run to what they were",
		Long: `Show the rollback from wherever a run is, and take it, with the same care for the workloads.
A finished run can be rolled back too, by its ID.`,
		Example: `  poolmigrate rollback --dry-run
  poolmigrate rollback
  poolmigrate rollback --pool batch
  poolmigrate rollback web-20261225-k3f9 --yes`,
	})
	command.Flags().StringArrayVar(&a.flags.onlyPools, "pool", nil, "`NAME` take back only this pool (repeatable)")
	return command
}

func (a *cli) continuing(rollback bool, command *cobra.Command) *cobra.Command {
	command.Args = oneRunID
	command.Run = a.action(func(ctx context.Context, args []string) (ending, error) {
		return a.resumeOrRollBack(ctx, cmp.Or(args...), rollback)
	})
	command.Flags().BoolVar(&a.flags.dryRun, "dry-run", false, "show its rehearsal, and only read")
	command.Flags().BoolVar(&a.flags.commands, "commands", false, "with --dry-run, "+commandsUsage)
	command.Flags().VarP(&once{value: &a.flags.runbook}, "file", "f", "`RUNBOOK` take its workloads, with their health checks, in place of the run's")
	command.Flags().BoolVar(&a.flags.takeOver, "take-over", false, "take the run from another machine, once its holder has gone silent")
	a.flags.addSettings(command)
	return command
}

func (a *cli) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the runs of this machine and of the cluster",
		Example: `  poolmigrate list
  poolmigrate list --context gke_shop_europe-west1_prod`,
		Args: cobra.NoArgs, Run: a.action(a.list),
	}
}

func (a *cli) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status [ID]",
		Short: "Show a run's step, holder and next action",
		Long:  "Show a run's step, holder and next action. With no ID it shows the unfinished run, or else the latest.",
		Example: `  poolmigrate status
  poolmigrate status web-20261225-k3f9 -o json`,
		Args: cobra.MaximumNArgs(1), Run: a.action(a.status),
	}
}

func (a *cli) reportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "report [ID]",
		Short: "Write a run's change record, as Markdown or JSON",
		Long: `Write the change record for the ticket: the diff, the forecast against the outcome, each workload's
downtime, who accepted what and why, and a UTC timeline. With no ID it takes the unfinished run, or else the latest.`,
		Example: `  poolmigrate report > change.md
  poolmigrate report web-20261225-k3f9 -o json`,
		Args: cobra.MaximumNArgs(1), Run: a.action(a.report),
	}
}

// errUnquotedCheck does not repeat the argument, which may be the secret part of the check.
var errUnquotedCheck = errors.New("there is an unexpected argument. If it is part of --health-check, put the whole check in quotes")

func oneRunID(command *cobra.Command, args []string) error {
	if len(args) > 0 && !runs.ValidID(args[0]) && command.Flags().Changed("health-check") {
		return errUnquotedCheck
	}
	return cobra.MaximumNArgs(1)(command, args)
}

func noArguments(command *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case args[0] == "true" || args[0] == "false":
		return fmt.Errorf("unexpected argument %q: a switch takes its value after an equals sign, as in --spot=%s", args[0], args[0])
	case command.Flags().Changed("health-check"):
		return errUnquotedCheck
	case command.Flags().Changed("notify"):
		return errors.New("there is an unexpected argument. If it is part of --notify, put the whole URL in quotes")
	}
	return fmt.Errorf("unexpected argument %q: name a pool with --pool, or a runbook with -f", args[0])
}

func suggestFlag(command *cobra.Command, err error) error {
	unknown, is := errors.AsType[*pflag.NotExistError](err)
	if !is || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	name := unknown.GetSpecifiedName()
	if name == "force" {
		return fmt.Errorf("%w. Nothing is ever forced: accept each finding with --accept ID", err)
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	// These are gcloud's words.
	synonyms := map[string]string{"zone": "location", "region": "location", "node-pool": "pool", "quiet": "yes"}
	if nearest := display.Nearest(cmp.Or(synonyms[name], name), names); nearest != "" {
		return fmt.Errorf("%w. Did you mean --%s?", err, nearest)
	}
	return err
}
