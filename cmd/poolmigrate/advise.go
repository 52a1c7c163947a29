package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"poolmigrate/internal/advise"
	"poolmigrate/internal/display"
	"poolmigrate/internal/pack"
	"poolmigrate/internal/report"
)

func (a *cli) adviseCommand() *cobra.Command {
	var question advise.Question
	headroom := new(pack.DefaultHeadroom)
	command := &cobra.Command{
		Use:   "advise --pool NAME",
		Short: "Find the cheapest machine types that would hold a pool's pods",
		Long: `Rank the machine types of the pool's zones by list price, each at the fewest nodes that hold the
pods' requests, and rehearse the move to the best. It only reads. It exits 3 if no type would do.`,
		Example: `  poolmigrate advise --pool web
  poolmigrate advise --pool batch --headroom 10 --spot`,
		Args: noArguments,
		Run: a.action(func(ctx context.Context, _ []string) (ending, error) {
			question.Headroom = *headroom
			return a.advise(ctx, question)
		}),
	}
	percent := func(text string) (int, error) { return strconv.Atoi(strings.TrimSuffix(text, "%")) }
	set := command.Flags()
	set.Var(&once{value: &question.Pool}, "pool", "`NAME` the pool to size")
	set.Var(&optional[int]{&headroom, percent, "int", "a whole percentage, such as 20"}, "headroom", "`PERCENT` of the CPU, memory and pod slots to keep free (default 20)")
	optionalBool(set, &question.Spot, "spot", "price Spot VMs; --spot=false prices ordinary ones (default: what the pool has)")
	set.BoolVar(&question.Arm, "arm", false, "offer Arm machine types too")
	return command
}

func (a *cli) advise(ctx context.Context, question advise.Question) (ending, error) {
	advice, err := a.app.Advise(ctx, a.flags.connection.Ref, question)
	if err != nil {
		return ending{}, err
	}
	result := report.Advised(advice)
	if len(advice.Options) > 0 && !advice.Options[0].Unchanged {
		text := "To see its plan:"
		if blockers := advice.Options[0].Blockers; len(blockers) > 0 {
			text = "Its move has " + display.Count(len(blockers), "blocker") + " (" + display.Some(blockers, 3) + "). The plan gives the fixes:"
		}
		result.Next = []display.Advice{{Text: text, Lines: []string{a.app.PlanCommand(advice.Options[0])}}}
	}
	return endingOf(result), nil
}
