package main

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/app"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/internal/twin"
)

func TestDrainTimeLeavesOutTheTimeForWhichTheRunWasStopped(t *testing.T) {
	args := []string{"--pool", "web", "--machine-type", "n2-standard-4", "--surge"}
	straight, _ := shopTask(t, "", args...)
	want := carry(t, straight).DrainSeconds

	task, backend := shopTask(t, "", args...)
	first := stopAtEviction(t, task, 20)
	backend.Simulation.Twin.Advance(3 * time.Hour)
	second := carry(t, must(task.Reopen(t.Context(), false)))
	summary := must(backend.Find(t.Context(), task.RunID)).Summary
	here, elsewhere := report.NewRecord(report.History{Summary: summary, Earlier: progress.Recall(summary.Run, backend.Events, nil)}), report.NewRecord(report.History{Summary: summary})
	for name, got := range map[string]report.Figures{
		"the results":                   {Seconds: first.Seconds + second.Seconds, DrainSeconds: first.DrainSeconds + second.DrainSeconds},
		"the report":                    here.Observed,
		"the report of another machine": elsewhere.Observed,
	} {
		if got.DrainSeconds < 0.8*want || got.DrainSeconds > 1.1*want || got.DrainSeconds > got.Seconds || got.Seconds > time.Hour.Seconds() {
			t.Errorf("%s: %+v, against %.0f s of draining with no stop", name, got, want)
		}
	}
}

func TestPodsThatLandOnAnotherPoolAreNamed(t *testing.T) {
	task, backend := shopTask(t, "", "--pool", "web", "--machine-type", "n2-standard-4")
	b := twin.NewBuilderOf(backend.Ref(), time.Now().Truncate(time.Second))
	b.Pool(twin.Pool{Name: "web", Machine: "e2-standard-4", Labels: map[string]string{"role": "web"}})
	b.Pool(twin.Pool{Name: "spare", Machine: "e2-standard-32"})
	b.Deployment(twin.App{Name: "shop/free", Replicas: 3, On: "web", MilliCPU: 1000, Spec: func(spec *corev1.PodSpec) {
		spec.Tolerations = []corev1.Toleration{{Key: cluster.SteeringTaint, Operator: corev1.TolerationOpExists}}
	}})
	b.Deployment(twin.App{Name: "shop/tied", Replicas: 3, Selector: map[string]string{"role": "web"}})
	b.Deployment(twin.App{Name: "shop/resident", Replicas: 2, On: "spare"})
	backend.Simulation.Twin = b.Twin(twin.Options{})
	result := carry(t, task)
	const want = "3 pods from pool web landed on pool spare, which was not the target: shop/deployment/free (3)."
	warnings := slices.DeleteFunc(backend.Events, func(e progress.Event) bool { return e.Type != progress.EventWarning })
	if len(warnings) != 1 || warnings[0].Message != want || !slices.Contains(result.Situation, want) {
		t.Errorf("the warnings are %+v, and the closing lines %q", warnings, result.Situation)
	}
}

func TestADryRunThatIsInterruptedEndsAsStopped(t *testing.T) {
	task, _ := shopTask(t, "", "--pool", "web", "--spot", "--surge", "--until", "drain-original")
	review := must(task.Review(t.Context(), app.Choices{}))
	parked := must(task.DryRun(0, func(progress.Event) {})).Run(t.Context())
	if got := endingOf(verdict(task, review, &parked)); got.Outcome != progress.Rehearsed || got.code != exitOK {
		t.Errorf("played as far as --until: %s, exit %d", got.Outcome, got.code)
	}
	dryRun := must(task.DryRun(0, nil))
	dryRun.Send(engine.Stop{})
	if got := endingOf(verdict(task, review, new(dryRun.Run(t.Context())))); got.Outcome != progress.Stopped || got.code != exitStopped {
		t.Errorf("stopped by the operator: %s, exit %d", got.Outcome, got.code)
	}
}

func TestTheDemosLimitsAreThoseOfAProject(t *testing.T) {
	task, _ := shopTask(t, "", "--pool", "web", "--machine-type", "c3-standard-8", "--disk-type", "pd-ssd")
	headroom := must(task.Review(t.Context(), app.Choices{})).Plan.Headroom
	for limit, free := range headroom {
		if free > 1<<18 {
			t.Errorf("%.0f of %s is free", free, limit)
		}
	}
	if len(headroom) < 5 {
		t.Errorf("the only limits are %v", headroom)
	}
}
