package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runs"
	"poolmigrate/internal/twin"
	"poolmigrate/tui"
)

func TestDrainTimeLeavesOutTheTimeForWhichTheRunWasStopped(t *testing.T) {
	args := []string{"--pool", "web", "--machine-type", "n2-standard-4", "--surge"}
	straight, _ := shopJob(t, "", args...)
	want := carry(t, straight).DrainSeconds

	j, site := shopJob(t, "", args...)
	first := stopAtEviction(t, j, 20)
	site.stage.Twin.Advance(3 * time.Hour)
	second := carry(t, must(j.reopen(t.Context(), false)))
	summary := must(site.find(t.Context(), j.id)).Summary
	here, elsewhere := report.NewRecord(report.History{Summary: summary, Events: site.events}), report.NewRecord(report.History{Summary: summary})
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
	j, site := shopJob(t, "", "--pool", "web", "--machine-type", "n2-standard-4")
	b := twin.NewBuilderOf(site.ref(), time.Now().Truncate(time.Second))
	b.Pool(twin.Pool{Name: "web", Machine: "e2-standard-4", Labels: map[string]string{"role": "web"}})
	b.Pool(twin.Pool{Name: "spare", Machine: "e2-standard-32"})
	b.Deployment(twin.App{Name: "shop/free", Replicas: 3, On: "web", MilliCPU: 1000, Spec: func(spec *corev1.PodSpec) {
		spec.Tolerations = []corev1.Toleration{{Key: cluster.SteeringTaint, Operator: corev1.TolerationOpExists}}
	}})
	b.Deployment(twin.App{Name: "shop/tied", Replicas: 3, Selector: map[string]string{"role": "web"}})
	b.Deployment(twin.App{Name: "shop/resident", Replicas: 2, On: "spare"})
	site.stage.Twin = b.Twin(twin.Options{})
	result := carry(t, j)
	const want = "3 pods from pool web landed on pool spare, which was not the target: shop/deployment/free (3)."
	warnings := slices.DeleteFunc(site.events, func(e engine.Event) bool { return e.Type != engine.EventWarning })
	if len(warnings) != 1 || warnings[0].Message != want || !slices.Contains(result.Situation, want) {
		t.Errorf("the warnings are %+v, and the closing lines %q", warnings, result.Situation)
	}
}

func TestADryRunThatIsInterruptedEndsAsStopped(t *testing.T) {
	j, _ := shopJob(t, "", "--pool", "web", "--spot", "--surge", "--until", "drain-original")
	review := must(j.review(t.Context(), tui.Choices{}))
	parked := must(j.play(0, func(engine.Event) {})).Run(t.Context())
	if got := endingOf(j.verdict(review, &parked)); got.Outcome != engine.Rehearsed || got.code != exitOK {
		t.Errorf("played as far as --until: %s, exit %d", got.Outcome, got.code)
	}
	play := must(j.play(0, nil))
	play.Send(engine.Stop{})
	if got := endingOf(j.verdict(review, new(play.Run(t.Context())))); got.Outcome != engine.Stopped || got.code != exitStopped {
		t.Errorf("stopped by the operator: %s, exit %d", got.Outcome, got.code)
	}
}

func TestAdviceOnCodeIsAPointerUnlessTheChangeCameFromCode(t *testing.T) {
	j, _ := shopJob(t, "", "--pool", "web", "--spot", "--surge")
	must(j.review(t.Context(), tui.Choices{}))
	a := newApp(nil, nil, nil)
	a.store, j.site = must(runs.NewStore(t.TempDir())), &liveSite{connection: runs.Connection{Ref: j.site.ref()}}
	said := func(counts map[string]int) string {
		return strings.Join(adviceLines(a.afterword(j, engine.Result{Outcome: engine.Done, InitialNodeCounts: counts})), "\n")
	}
	if got := said(nil); strings.Count(got, "\n") != 1 || !strings.Contains(got, "Terraform or Pulumi") || !strings.Contains(got, "poolmigrate report") {
		t.Errorf("after flags:\n%s", got)
	}
	if got := said(map[string]int{"web": 9}); !strings.Contains(got, "would destroy the pool") {
		t.Errorf("a warning was held back:\n%s", got)
	}
	j.latest.Plan.Origin = plan.Origin{Tool: plan.Terraform, Addresses: map[string]string{"web": "google_container_node_pool.web"}}
	if got := said(nil); !strings.Contains(got, "terraform apply -refresh-only") {
		t.Errorf("after a Terraform plan:\n%s", got)
	}
}

func TestTheDemosLimitsAreThoseOfAProject(t *testing.T) {
	j, _ := shopJob(t, "", "--pool", "web", "--machine-type", "c3-standard-8", "--disk-type", "pd-ssd")
	headroom := must(j.review(t.Context(), tui.Choices{})).Plan.Headroom
	for limit, free := range headroom {
		if free > 1<<18 {
			t.Errorf("%.0f of %s is free", free, limit)
		}
	}
	if len(headroom) < 5 {
		t.Errorf("the only limits are %v", headroom)
	}
}
