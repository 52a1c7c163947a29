package main

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/app"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runs"
)

func moves(result progress.Result) (sum int) {
	for _, w := range result.Workloads {
		sum += w.Moves
	}
	return sum
}

func TestTheEstimateOfARollbackHoldsAfterEveryStep(t *testing.T) {
	for name, strategy := range map[string][]string{"recreate": nil, "replace": {"--strategy", "replace", "--name", "web-v2"}} {
		args := append([]string{"--pool", "web", "--machine-type", "n2-standard-4", "--surge"}, strategy...)
		planned, _ := shopTask(t, "", args...)
		steps := must(planned.Review(t.Context(), app.Choices{})).Plan.StepIDs(plan.Forward)
		for _, step := range steps[:len(steps)-1] {
			t.Run(name+"/"+step, func(t *testing.T) {
				task, backend := shopTask(t, "", append(args, "--until", step)...)
				stopped := carry(t, task)
				way := stopped.RollbackEstimate
				// Another machine has only the journal to go by.
				if journaled := must(backend.Find(t.Context(), task.RunID)).Summary.RollbackEstimate; !journaled.Estimate.AtMost && !cmp.Equal(way, journaled) {
					t.Errorf("from the cluster: %v\nfrom the journal: %v", way, journaled)
				}
				back := carry(t, must(task.Reopen(t.Context(), true)))
				restarts := moves(back) - moves(stopped)
				t.Logf("%v It took %.0f s, with %d restarts.", way, back.Seconds, restarts)
				if back.Outcome != progress.RolledBack || restarts != way.Estimate.Restarts || math.Abs(way.Estimate.Seconds-back.Seconds) > 15+back.Seconds/5 {
					t.Errorf("the estimate was %+v, and the rollback ended %s", way.Estimate, back.Outcome)
				}
			})
		}
	}
}

func TestARunStoppedInADrainSaysWhatARollbackWouldCost(t *testing.T) {
	task, backend := shopTask(t, "", "--pool", "web", "--machine-type", "n2-standard-4", "--surge")
	stopped := stopAtEviction(t, task, 10)
	summary := must(backend.Find(t.Context(), task.RunID)).Summary
	here, elsewhere := report.History{Summary: summary, Earlier: progress.Recall(summary.Run, backend.Events, nil)}.RollbackEstimate(), report.History{Summary: summary}.RollbackEstimate()
	if here.String() != stopped.RollbackEstimate.String() || here.Estimate.Restarts == 0 || here.Estimate.Restarts >= elsewhere.Estimate.Restarts {
		t.Errorf("at the stop: %v\nhere: %v\nelsewhere: %v", stopped.RollbackEstimate, here, elsewhere)
	}
	if !strings.Contains(elsewhere.String(), "Estimate: up to about") {
		t.Errorf("an upper bound reads: %v", elsewhere)
	}
	if !slices.ContainsFunc(backend.Events, func(e progress.Event) bool {
		return e.Type == progress.EventRollbackEstimate && strings.Contains(e.Message, "would delete web-tmp") && e.Step == "create-temporary"
	}) {
		t.Error("no event told of the rollback")
	}
	var out bytes.Buffer
	report.Text(&out, &out, 0).Result(report.Observed(task.RunID, task.Latest, stopped))
	if !strings.Contains(out.String(), "A rollback from here would uncordon web, drain and delete web-tmp") {
		t.Errorf("the closing lines are:\n%s", &out)
	}
}

func TestStatusFitsTheSmallestTerminal(t *testing.T) {
	task, backend := shopTask(t, "", "--pool", "web", "--machine-type", "n2-standard-4", "--surge", "--until", "cordon-temporary")
	carry(t, task)
	var out bytes.Buffer
	a, run := newCLI(nil, nil, nil), must(backend.Find(t.Context(), task.RunID))
	a.app, a.printer, run.Local.Connection.Ref = &app.App{Store: must(runs.NewStore(t.TempDir()))}, report.Text(&out, &out, 80), backend.Ref()
	a.print().Result(a.showStatus(run, report.History{Summary: run.Summary}, nil).Result)
	// The shell's prompt takes a line above and one below.
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) > 22 || slices.ContainsFunc(lines, func(line string) bool { return ansi.StringWidth(line) > 80 }) {
		t.Errorf("it does not fit:\n%s", &out)
	}
	for _, want := range []string{"drain-temporary (7 of 10 steps done)", "Rollback  It would uncordon web-tmp", "poolmigrate rollback"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &out)
		}
	}
}
