package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/internal/selftest"
)

func (a *cli) selftestCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "selftest --pool NAME",
		Short: "Try what poolmigrate assumes of GKE, on a throwaway clone of a pool",
		Long: `Clone a pool under a throwaway name, add one node, remove it, and delete the clone. Print each assumption
as confirmed or refuted, with no project names. It moves no pod, and exits 0 whatever it finds.`,
		Example: `  poolmigrate selftest --pool web
  poolmigrate selftest --pool web --yes > selftest.txt`,
		Args: noArguments, Run: a.action(a.selftest),
	}
	command.Flags().Var(&once{value: &a.flags.change.Pool}, "pool", "`NAME` the pool to clone")
	command.Flags().BoolVarP(&a.flags.yes, "yes", "y", false, "do not ask first")
	optionalDuration(command.Flags(), &a.flags.options.StallTimeout, "stall-timeout", "`DURATION` give up on each thing after this long (default 15m)")
	return command
}

func (a *cli) selftest(ctx context.Context, _ []string) (ending, error) {
	keyboard := a.keyboard()
	switch {
	case a.flags.change.Pool == "":
		return ending{}, display.BadInput("no pool is named: give --pool NAME")
	case keyboard == nil && !a.flags.yes:
		return ending{}, display.BadInput("there is no terminal for confirmation, or -o was given. Add --yes to go ahead without the question.")
	}
	test, err := a.app.PrepareSelftest(ctx, a.flags.change.Pool)
	if err != nil {
		return ending{}, err
	}
	a.print().Narrate(test.Describe())
	if !a.flags.yes && !a.confirm(ctx, keyboard, test.Identity) {
		return endingOf(report.Result{Outcome: progress.Stopped, Message: "Nothing was changed."}), nil
	}
	a.mustFinish.Store(true)
	a.print().Narrate(fmt.Sprintf("poolmigrate %s, control plane %s, nodes %s", buildVersion(), test.ControlPlane, test.Spec.GetVersion()))
	began := time.Now()
	checks, err := test.Run(ctx, selftest.Config{
		Timeout: *cmp.Or(a.flags.options.StallTimeout, new(plan.DefaultStallTimeout)), OnCheck: a.print().Check, Notice: a.notice,
	})
	result := report.Result{Outcome: progress.Done, Message: report.SelftestSummary(checks), Seconds: time.Since(began).Seconds()}
	switch {
	case err != nil:
		result.Outcome, result.Message = progress.Stopped, display.Sentence(display.Capitalize(err.Error()))
	case ctx.Err() != nil:
		result.Outcome, result.Message = progress.Stopped, fmt.Sprintf("Stopped: %v. Nothing is left behind.", context.Cause(ctx))
	}
	return endingOf(result), nil
}

// confirm takes anything but a yes, and a signal, for a no.
func (a *cli) confirm(ctx context.Context, keyboard io.Reader, identity string) bool {
	if identity != "" {
		a.notice("Google identity: " + identity)
	}
	fmt.Fprint(a.outputs.stdout, "Go ahead? [y/N] ")
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(keyboard).ReadString('\n') // The end of the input is a no.
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
