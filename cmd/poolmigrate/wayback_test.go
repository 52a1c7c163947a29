package main

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runs"
	"poolmigrate/tui"
)

func moves(result engine.Result) (sum int) {
	for _, w := range result.Workloads {
		sum += w.Moves
	}
	return sum
}

func TestTheEstimateOfARollbackHoldsAfterEveryStep(t *testing.T) {
	for name, strategy := range map[string][]string{"recreate": nil, "replace": {"--strategy", "replace", "--name", "web-v2"}} {
		args := append([]string{"--pool", "web", "--machine-type", "n2-standard-4", "--surge"}, strategy...)
		planned, _ := shopJob(t, "", args...)
		steps := engine.StepIDs(must(planned.review(t.Context(), tui.Choices{})).Plan, false)
		for _, step := range steps[:len(steps)-1] {
			t.Run(name+"/"+step, func(t *testing.T) {
				j, site := shopJob(t, "", append(args, "--until", step)...)
				stopped := carry(t, j)
				way := stopped.WayBack
				// Another machine has only the journal to go by.
				if journaled := must(site.find(t.Context(), j.id)).Summary.WayBack; !journaled.Estimate.AtMost && !cmp.Equal(way, journaled) {
					t.Errorf("from the cluster: %v\nfrom the journal: %v", way, journaled)
				}
				back := carry(t, must(j.reopen(t.Context(), true)))
				restarts := moves(back) - moves(stopped)
				t.Logf("%v It took %.0f s, with %d restarts.", way, back.Seconds, restarts)
				if back.Outcome != engine.RolledBack || restarts != way.Estimate.Restarts || math.Abs(way.Estimate.Seconds-back.Seconds) > 15+back.Seconds/5 {
					t.Errorf("the estimate was %+v, and the rollback ended %s", way.Estimate, back.Outcome)
				}
			})
		}
	}
}

func TestARunStoppedInADrainSaysWhatARollbackWouldCost(t *testing.T) {
	j, site := shopJob(t, "", "--pool", "web", "--machine-type", "n2-standard-4", "--surge")
	stopped := stopAtEviction(t, j, 10)
	summary := must(site.find(t.Context(), j.id)).Summary
	here, elsewhere := report.History{Summary: summary, Events: site.events}.WayBack(), report.History{Summary: summary}.WayBack()
	if here.String() != stopped.WayBack.String() || here.Estimate.Restarts == 0 || here.Estimate.Restarts >= elsewhere.Estimate.Restarts {
		t.Errorf("at the stop: %v\nhere: %v\nelsewhere: %v", stopped.WayBack, here, elsewhere)
	}
	if !strings.Contains(elsewhere.String(), "Estimate: up to about") {
		t.Errorf("an upper bound reads: %v", elsewhere)
	}
	if !slices.ContainsFunc(site.events, func(e engine.Event) bool {
		return e.Type == engine.EventWayBack && strings.Contains(e.Message, "would delete web-tmp") && e.Step == "create-temporary"
	}) {
		t.Error("no event told of the way back")
	}
	var out bytes.Buffer
	report.Text(&out, &out, 0).Result(report.Observed(j.id, j.latest, stopped))
	if !strings.Contains(out.String(), "A rollback from here would uncordon web, drain and delete web-tmp") {
		t.Errorf("the closing lines are:\n%s", &out)
	}
}

func TestStatusFitsTheSmallestTerminal(t *testing.T) {
	j, site := shopJob(t, "", "--pool", "web", "--machine-type", "n2-standard-4", "--surge", "--until", "cordon-temporary")
	carry(t, j)
	var out bytes.Buffer
	a, run := newApp(nil, nil, nil), must(site.find(t.Context(), j.id))
	a.store, a.printer, run.Local.Connection.Ref = must(runs.NewStore(t.TempDir())), report.Text(&out, &out, 80), site.ref()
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
