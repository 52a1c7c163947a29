package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

func TestDataThatArrivesDuringARunNeedsItsOwnConsent(t *testing.T) {
	for id, spec := range map[string]func(*corev1.PodSpec){"empty-dir:default": withEmptyDir, "host-path:default/deployment/late": withHostPath} {
		for _, change := range waysToN2 {
			t.Run(id+"/"+change, func(t *testing.T) {
				b := withWeb(t)
				shown := b.Deployment(twin.App{Name: "shown", Replicas: 2, Spec: withEmptyDir, HoldsData: true})
				late := b.Deployment(twin.App{Name: "late", Spec: spec, HoldsData: true, Owner: func(o *cluster.Owner) { o.Replicas = 0 }})
				r := newRig(t, b, "pools: [{name: web, "+change+"}]")
				r.expect(r.run(until("check"), func(c *engine.Config) {
					c.Accept = []finding.Consent{{ID: "empty-dir:default", Covers: []string{shown.ID()}}}
				}), progress.Stopped)
				r.Scale(late, 2)
				r.Advance(time.Minute)
				stop := r.run(accepting("empty-dir:default"))
				r.expect(stop, progress.Stopped, id)
				r.expectEvictions(late, 0)
				r.finish(acceptingShown(stop))
			})
		}
	}
}

func TestAConsentToDriftCoversOnlyTheDifferenceThatWasShown(t *testing.T) {
	r, _ := withCart(t, toN2)
	label := func(key, value string) {
		r.Cloud().EditPool("web", func(p *containerpb.NodePool) { p.Config.Labels = map[string]string{"first": "1", key: value} })
		r.Advance(time.Minute)
	}
	label("first", "1")
	stop := r.run()
	r.expect(stop, progress.Stopped, "drift:web", "first")
	r.expect(r.run(acceptingShown(stop), until("drain-original")), progress.Stopped, "--until")
	label("second", "2")
	r.expect(r.run(), progress.Stopped, "drift:web", "second")
	label("first", "another value")
	r.expect(r.run(), progress.Stopped, "drift:web", "another value")
	r.expectOriginalKept()
}

func TestAConsentToOnePoolsDifferenceDoesNotCoverTheNext(t *testing.T) {
	r, _ := withCart(t, "pools: [{name: web, strategy: recreate, set: {config: {labels: {tier: front}}}}]")
	r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
		if create, is := action.(*cluster.CreatePool); is {
			create.Spec.Config.Labels["tier"] = "wrong"
		}
		return cluster.Result{}, false
	})
	first := r.run()
	r.expect(first, progress.Stopped, "create-temporary", "clone:web")
	second := r.run(acceptingShown(first))
	r.expect(second, progress.Stopped, "create-final", "clone:web")
	last := r.run(acceptingShown(second))
	r.expect(last, progress.Done, "with differences")
	if said := strings.Join(last.Situation, " "); !strings.Contains(said, "is wrong, not front") {
		t.Errorf("the result says: %s", said)
	}
}

func TestARollNamesEveryWorkloadThatNothingKeepsAPodOf(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone})
	b.Pool(twin.Pool{Name: "api", Zones: oneZone})
	b.Deployment(twin.App{Name: "guarded", Replicas: 2, On: "web", MaxUnavailable: "1"})
	loose := b.Deployment(twin.App{Name: "loose", Replicas: 2, On: "web", MaxUnavailable: "2"})
	spread := b.Deployment(twin.App{Name: "spread", Replicas: 2, Spec: func(spec *corev1.PodSpec) { spec.Affinity = apart("spread", corev1.LabelHostname) }})
	for atOnce, want := range map[string][]string{"1": {loose.ID()}, "2": {loose.ID(), spread.ID()}} {
		r := newRig(t, b, "strategy: in-place\nnodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: "+atOnce+"}\n"+
			"pools: [{name: web, "+setN2+"}, {name: api, "+setN2+"}]")
		findings := preflight.Check(preflight.Input{State: r.Snapshot(), Plan: r.plan})
		roll := findings[slices.IndexFunc(findings, func(f finding.Finding) bool { return f.ID == "in-place-roll:web" })]
		if !slices.Equal(roll.Covers[1:], want) {
			t.Errorf("%s at once: %s", atOnce, roll.Message)
		}
	}
}

func TestARolloutThatIsGoingWellIsLeftToFinish(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "app", Replicas: 8, Start: 50 * time.Second})
	r := newRig(t, b, toN2)
	r.Roll(w)
	r.Advance(time.Second)
	rolling := 0
	r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
		if eviction, is := action.(*cluster.Evict); is && r.State().Pod(eviction.UID).Serving() && r.State().Owner(w.UID).Rolling {
			rolling++
		}
		return cluster.Result{}, false
	})
	if r.finish(); rolling > 0 {
		t.Errorf("%d serving pods were evicted during the rollout\n%s", rolling, r.transcript())
	}
}
