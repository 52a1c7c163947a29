package main

import (
	"context"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/app"
	"poolmigrate/internal/demo"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shopTask is the task of a `run` with these arguments, on the demo's shop. The shop has one Deployment of one replica.
func shopTask(t *testing.T, stdin string, args ...string) (*app.Task, *app.DemoBackend) {
	t.Helper()
	a := newCLI(strings.NewReader(stdin), nil, nil)
	if err := a.runCommand().ParseFlags(args); err != nil {
		t.Fatal(err)
	}
	backend := &app.DemoBackend{Simulation: must(demo.Scenarios()[0].Build(time.Now(), false))}
	return app.NewDemoTask(backend, must(a.readChange(t.Context())), true), backend
}

// carry reviews a task and runs it unattended.
func carry(t *testing.T, task *app.Task) progress.Result {
	must(task.Review(t.Context(), app.Choices{}))
	return must(task.Start(t.Context(), nil, func(progress.Event) {})).Run(t.Context())
}

// stopAtEviction runs a task until it has evicted this many pods, and then stops it as Ctrl-C would.
func stopAtEviction(t *testing.T, task *app.Task, evictions int) progress.Result {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	must(task.Review(ctx, app.Choices{}))
	return must(task.Start(ctx, nil, func(event progress.Event) {
		if event.Type == progress.EventEvicted {
			if evictions--; evictions == 0 {
				stop()
			}
		}
	})).Run(ctx)
}

func TestFlagsOverrideTheKeysOfARunbook(t *testing.T) {
	const runbook = `{apiVersion: poolmigrate/v1, kind: Runbook, surge: true, soak: 1m, maxMoving: 3, until: create-final,
  pools: [{name: web, set: {config: {machineType: n2-standard-4, diskSizeGb: 200}}}]}`
	task, _ := shopTask(t, runbook, "-f", "-", "--surge=false", "--soak", "0s", "--until", "check", "--machine-type", "n2-standard-8")
	review := must(task.Review(t.Context(), app.Choices{}))
	if diff := cmp.Diff(plan.Settings{MaxMoving: 3, StallTimeout: plan.DefaultStallTimeout}, review.Settings); diff != "" {
		t.Error(diff)
	}
	if config := review.Plan.Pools[0].Target.GetConfig(); config.GetMachineType() != "n2-standard-8" || config.GetDiskSizeGb() != 200 || task.Options.Until != "check" {
		t.Errorf("options %+v, config %v", task.Options, config)
	}
}

func TestTheScreenCannotStartPastABlockerOrFromAnOutdatedReview(t *testing.T) {
	task, backend := shopTask(t, "", "--pool", "web", "--machine-type", "n2-standard-4")
	must(task.Review(t.Context(), app.Choices{}))
	offered := (&screen{}).offer(task)
	if _, err := offered.Start(t.Context(), app.Choices{}); !is[*display.RefusedError](err) || !strings.Contains(err.Error(), "shop/deployment/mailer") {
		t.Fatalf("with a blocker: %v", err)
	}

	surge := app.Choices{Surge: true}
	backend.Simulation.Twin.Cloud().EditPool("web", func(pool *containerpb.NodePool) { pool.Config.Tags = []string{"added-meanwhile"} })
	backend.Simulation.Twin.Advance(time.Minute)
	for range 2 { // The refusal itself has reviewed again, but the operator has not seen that.
		if _, err := offered.Start(t.Context(), surge); !is[*display.RefusedError](err) || task.RunID != "" {
			t.Fatalf("after a change to the pool: %v", err)
		}
	}
	must(offered.Review(t.Context(), surge))
	if _, err := offered.Start(t.Context(), surge); err != nil {
		t.Fatalf("after a new review: %v", err)
	}
}

func TestAResumeInheritsSettingsAndConsentsButNotUntil(t *testing.T) {
	const downtimeID = "downtime:shop/deployment/mailer"
	task, _ := shopTask(t, "", "--pool", "web", "--spot", "--accept", "downtime:shop/*", "--reason", "agreed", "--max-moving", "5", "--until", "check")
	if parked := carry(t, task); parked.Outcome != progress.Stopped {
		t.Fatalf("%+v", parked)
	}
	resumed := must(task.Reopen(t.Context(), false))
	resumed.Options.Soak = new(time.Minute)
	if ended := carry(t, resumed); ended.Outcome != progress.Done {
		t.Fatalf("%+v", ended)
	}
	summary := must(task.Backend.Find(t.Context(), task.RunID)).Summary
	if want := (plan.Settings{MaxMoving: 5, Soak: time.Minute, StallTimeout: plan.DefaultStallTimeout}); !reflect.DeepEqual(summary.Settings, want) {
		t.Errorf("settings are %+v", summary.Settings)
	}
	if consents := summary.Consents; len(consents) != 1 || consents[0].Finding != downtimeID || consents[0].Reason != "agreed" {
		t.Errorf("consents are %+v", consents)
	}
}

func TestEachFindingsOwnReasonReachesTheReportAndASavedRunbook(t *testing.T) {
	const downtimeID, later, last = "downtime:shop/deployment/mailer", "job:batch/job/export", "job:batch/job/import"
	task, backend := shopTask(t, "", "--pool", "web", "--spot", "--accept", later, "--reason", "CHG-1042", "--until", "check")
	must(task.Review(t.Context(), app.Choices{}))
	offered, path := (&screen{}).offer(task), filepath.Join(t.TempDir(), "web.yaml")
	choices := app.Choices{Accept: []string{downtimeID}, Reasons: map[string]string{downtimeID: "mail is queued"}}
	if err := offered.Save(path, choices); err != nil {
		t.Fatal(err)
	}
	must(offered.Start(t.Context(), choices)).Run(t.Context())
	resumed := must(offered.Reopen(t.Context(), false))
	must(resumed.Review(t.Context(), app.Choices{}))
	must(resumed.Start(t.Context(), app.Choices{Accept: []string{last}, Reasons: map[string]string{last: "it restarts"}})).Run(t.Context())

	reported := func(task *app.Task, backend *app.DemoBackend) map[string]string {
		reasons := map[string]string{}
		for _, accepted := range report.NewRecord(report.History{Summary: must(backend.Find(t.Context(), task.RunID)).Summary}).Accepted {
			reasons[accepted.Finding] = accepted.Reason
		}
		return reasons
	}
	if diff := cmp.Diff(map[string]string{downtimeID: "mail is queued", later: "CHG-1042", last: "it restarts"}, reported(task, backend)); diff != "" {
		t.Errorf("from the screen: %s", diff)
	}
	task, backend = shopTask(t, "", "-f", path)
	carry(t, task)
	if diff := cmp.Diff(map[string]string{downtimeID: "mail is queued", later: "CHG-1042"}, reported(task, backend)); diff != "" {
		t.Errorf("from the saved runbook: %s", diff)
	}
}
