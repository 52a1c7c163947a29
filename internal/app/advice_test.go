package app

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/demo"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/runs"
	"poolmigrate/internal/waiting"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func adviceLines(advice []display.Advice) []string {
	var lines []string
	for _, each := range advice {
		lines = append(lines, each.Text)
		for _, line := range each.Lines {
			lines = append(lines, "  "+line)
		}
	}
	return lines
}

func TestAStallThatConsentWouldEndComesWithItsFlag(t *testing.T) {
	a := &App{Store: must(runs.NewStore(t.TempDir())), Yes: true}
	run := &runs.Run{ID: "web-1"}
	run.Local.Connection.Ref.Name = "prod"
	stalls := []waiting.Wait{{Finding: "job:batch/job/it's"}, {Finding: "job:batch/job/it's"}, {}}
	want := []string{
		"To go on:", "  poolmigrate resume web-1 --yes",
		"To go on and accept what is in the way, add:", `  --accept 'job:batch/job/it'\''s'`,
		"To go back:", "  poolmigrate rollback web-1 --yes",
	}
	if diff := cmp.Diff(want, adviceLines(a.ResumeAdvice(run, stalls))); diff != "" {
		t.Error(diff)
	}
}

func TestAdviceOnCodeIsAPointerUnlessTheChangeCameFromCode(t *testing.T) {
	change := must(ChangeFromFlags(runbook.ChangeFlags{Pool: "web", Spot: new(true)}, runbook.Options{Surge: new(true)}))
	task := NewDemoTask(&DemoBackend{Simulation: must(demo.Scenarios()[0].Build(time.Now(), false))}, change, true)
	must(task.Review(t.Context(), Choices{}))
	a := &App{Store: must(runs.NewStore(t.TempDir()))}
	task.Backend = &liveBackend{connection: runs.Connection{Ref: task.Backend.Ref()}}
	said := func(counts map[string]int) string {
		return strings.Join(adviceLines(a.AdviceAfter(task, progress.Result{Plan: task.Latest.Plan, Outcome: progress.Done, InitialNodeCounts: counts}, true)), "\n")
	}
	if got := said(nil); strings.Count(got, "\n") != 1 || !strings.Contains(got, "Terraform or Pulumi") || !strings.Contains(got, "poolmigrate report") {
		t.Errorf("after flags:\n%s", got)
	}
	if got := said(map[string]int{"web": 9}); !strings.Contains(got, "would destroy the pool") {
		t.Errorf("a warning was held back:\n%s", got)
	}
	task.Latest.Plan.Origin = plan.Origin{Tool: plan.Terraform, Addresses: map[string]string{"web": "google_container_node_pool.web"}}
	if got := said(nil); !strings.Contains(got, "terraform apply -refresh-only") {
		t.Errorf("after a Terraform plan:\n%s", got)
	}
}
