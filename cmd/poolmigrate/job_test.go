package main

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/demo"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/report"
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

// carry reviews a job and runs it unattended.
func carry(t *testing.T, j *job) engine.Result {
	must(j.review(t.Context(), tui.Choices{}))
	return must(j.start(t.Context(), nil, func(engine.Event) {})).Run(t.Context())
}

// stopAtEviction runs a job until it has evicted this many pods, and then stops it as Ctrl-C would.
func stopAtEviction(t *testing.T, j *job, evictions int) engine.Result {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	must(j.review(ctx, tui.Choices{}))
	return must(j.start(ctx, nil, func(event engine.Event) {
		if event.Type == engine.EventEvicted {
			if evictions--; evictions == 0 {
				stop()
			}
		}
	})).Run(ctx)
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
	if parked := carry(t, j); parked.Outcome != engine.Stopped {
		t.Fatalf("%+v", parked)
	}
	resumed := must(j.reopen(t.Context(), false))
	resumed.options.Soak = new(time.Minute)
	if ended := carry(t, resumed); ended.Outcome != engine.Done {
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

func TestEachFindingsOwnReasonReachesTheReportAndASavedRunbook(t *testing.T) {
	const gap, later, last = "downtime:shop/deployment/mailer", "job:batch/job/export", "job:batch/job/import"
	j, site := shopJob(t, "", "--pool", "web", "--spot", "--accept", later, "--reason", "CHG-1042", "--until", "check")
	must(j.review(t.Context(), tui.Choices{}))
	offered, path := (&screen{}).offer(j), filepath.Join(t.TempDir(), "web.yaml")
	choices := tui.Choices{Accept: []string{gap}, Reasons: map[string]string{gap: "mail is queued"}}
	if err := offered.Save(path, choices); err != nil {
		t.Fatal(err)
	}
	must(offered.Start(t.Context(), choices)).Run(t.Context())
	resumed := must(offered.Reopen(t.Context(), false))
	must(resumed.Review(t.Context(), tui.Choices{}))
	must(resumed.Start(t.Context(), tui.Choices{Accept: []string{last}, Reasons: map[string]string{last: "it restarts"}})).Run(t.Context())

	reported := func(j *job, site *demoSite) map[string]string {
		reasons := map[string]string{}
		for _, accepted := range report.NewRecord(report.History{Summary: must(site.find(t.Context(), j.id)).Summary}).Accepted {
			reasons[accepted.Finding] = accepted.Reason
		}
		return reasons
	}
	if diff := cmp.Diff(map[string]string{gap: "mail is queued", later: "CHG-1042", last: "it restarts"}, reported(j, site)); diff != "" {
		t.Errorf("from the screen: %s", diff)
	}
	j, site = shopJob(t, "", "-f", path)
	carry(t, j)
	if diff := cmp.Diff(map[string]string{gap: "mail is queued", later: "CHG-1042"}, reported(j, site)); diff != "" {
		t.Errorf("from the saved runbook: %s", diff)
	}
}
