package main

import (
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/demo"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runs"
	"poolmigrate/tui"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shopJob is the job of a `run` with these arguments, on the demo's shop. The shop has one Deployment of one replica.
func shopJob(t *testing.T, stdin string, args ...string) (*job, *demoSite) {
	t.Helper()
	a := newApp(strings.NewReader(stdin), nil, nil)
	if err := a.runCommand().ParseFlags(args); err != nil {
		t.Fatal(err)
	}
	site := &demoSite{stage: must(demo.Scenarios()[0].Stage(time.Now(), false))}
	return &job{site: site, change: must(a.readChange(t.Context())), writes: true, yes: true}, site
}

func TestFlagsOverrideTheKeysOfARunbook(t *testing.T) {
	const runbook = `{apiVersion: poolmigrate/v1, kind: Runbook, surge: true, soak: 1m, maxMoving: 3, until: create-final,
  pools: [{name: web, set: {config: {machineType: n2-standard-4, diskSizeGb: 200}}}]}`
	j, _ := shopJob(t, runbook, "-f", "-", "--surge=false", "--soak", "0s", "--until", "check", "--machine-type", "n2-standard-8")
	review := must(j.review(t.Context(), tui.Choices{}))
	if diff := cmp.Diff(plan.Settings{MaxMoving: 3, StallTimeout: plan.DefaultStallTimeout}, review.Settings); diff != "" {
		t.Error(diff)
	}
	if config := review.Plan.Pools[0].Target.GetConfig(); config.GetMachineType() != "n2-standard-8" || config.GetDiskSizeGb() != 200 || j.gates.Until != "check" {
		t.Errorf("gates %+v, config %v", j.gates, config)
	}
}

func TestTheScreenCannotStartPastABlockerOrFromAnOutdatedReview(t *testing.T) {
	j, site := shopJob(t, "", "--pool", "web", "--machine-type", "n2-standard-4")
	must(j.review(t.Context(), tui.Choices{}))
	offered := (&screen{}).offer(j)
	if _, err := offered.Start(t.Context(), tui.Choices{}); !is[*refusal](err) || !strings.Contains(err.Error(), "shop/deployment/mailer") {
		t.Fatalf("with a blocker: %v", err)
	}

	surge := tui.Choices{Surge: true}
	site.stage.Twin.Cloud().EditPool("web", func(pool *containerpb.NodePool) { pool.Config.Tags = []string{"added-meanwhile"} })
	site.stage.Twin.Advance(time.Minute)
	for range 2 { // The refusal itself has reviewed again, but the operator has not seen that.
		if _, err := offered.Start(t.Context(), surge); !is[*refusal](err) || site.journal != nil {
			t.Fatalf("after a change to the pool: %v", err)
		}
	}
	must(offered.Review(t.Context(), surge))
	if _, err := offered.Start(t.Context(), surge); err != nil {
		t.Fatalf("after a new review: %v", err)
	}
}

func TestAResumeInheritsSettingsAndConsentsButNotUntil(t *testing.T) {
	const gap = "downtime:shop/deployment/mailer"
	j, _ := shopJob(t, "", "--pool", "web", "--spot", "--accept", "downtime:shop/*", "--reason", "agreed", "--max-moving", "5", "--until", "check")
	carry := func(j *job) engine.Result {
		must(j.review(t.Context(), tui.Choices{}))
		return must(j.start(t.Context(), "", func(engine.Event) {})).Run(t.Context())
	}
	if parked := carry(j); parked.Outcome != engine.Stopped {
		t.Fatalf("%+v", parked)
	}
	resumed := must(j.reopen(t.Context(), false))
	resumed.options.Soak = new(time.Minute)
	if ended := carry(resumed); ended.Outcome != engine.Done {
		t.Fatalf("%+v", ended)
	}
	summary := must(j.site.find(t.Context(), j.id)).Summary
	if want := (plan.Settings{MaxMoving: 5, Soak: time.Minute, StallTimeout: plan.DefaultStallTimeout}); summary.Settings != want {
		t.Errorf("settings are %+v", summary.Settings)
	}
	if consents := summary.Consents; len(consents) != 1 || consents[0].Finding != gap || consents[0].Reason != "agreed" {
		t.Errorf("consents are %+v", consents)
	}
}

func TestAStallThatConsentWouldEndComesWithItsFlag(t *testing.T) {
	a := newApp(nil, nil, nil)
	a.store, a.flags.yes = must(runs.NewStore(t.TempDir())), true
	run := &runs.Run{ID: "web-1"}
	run.Local.Connection.Ref.Name = "prod"
	stalls := []engine.Wait{{Finding: "job:batch/job/it's"}, {Finding: "job:batch/job/it's"}, {}}
	want := []string{
		"To go on:", "  poolmigrate resume web-1 --yes",
		"To go on and accept what is in the way, add:", `  --accept 'job:batch/job/it'\''s'`,
		"To go back:", "  poolmigrate rollback web-1 --yes",
	}
	if diff := cmp.Diff(want, adviceLines(a.waysOn(run, stalls))); diff != "" {
		t.Error(diff)
	}
}
