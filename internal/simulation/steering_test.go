package simulation

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/twin"
)

func withSpotNeighbour(t *testing.T, runbook string, app twin.App) (*rig, *cluster.Workload) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 2})
	b.Pool(spotPool)
	app.Name, app.On = "app", "web"
	w := b.Deployment(app)
	return newRig(t, b, runbook), w
}

func (r *rig) expectNothingOn(pool string) {
	r.t.Helper()
	if strays := r.State().WorkloadsOn(pool); len(strays) > 0 {
		r.t.Errorf("%s is on pool %s\n%s", strays[0].ID(), pool, r.transcript())
	}
}

func TestPodsLandOnTheTargetBesideARoomierPool(t *testing.T) {
	for _, change := range waysToN2[:2] {
		t.Run(change, func(t *testing.T) {
			r, _ := withSpotNeighbour(t, "pools: [{name: web, "+change+"}]", twin.App{Replicas: 8, MilliCPU: 500})
			r.finish()
			r.expectNothingOn("spot")
			r.expect(r.run(rollback), progress.RolledBack)
			r.expectEnd(true)
			r.expectNothingOn("spot")
		})
	}
}

func TestTheTaintIsLiftedAtAStopAndAfterACrash(t *testing.T) {
	r, _ := withSpotNeighbour(t, toN2, twin.App{Replicas: 8})
	tainted := func() bool { return cluster.MarksOf(r.State()).Tainted != nil }
	r.once(progress.EventEvicted, "", func() {
		if !tainted() {
			t.Error("a pod was evicted before the taint was on")
		}
		r.engine.Send(engine.Stop{})
	})
	r.expect(r.run(), progress.Stopped)
	if tainted() {
		t.Errorf("the stop left the taint\n%s", r.transcript())
	}
	r.once(progress.EventEvicted, "", func() { r.dieAt = r.points + 1 })
	if r.expect(r.run(), died); !tainted() {
		t.Fatal("the crash left no taint to lift")
	}
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEnd(true)
}

func TestTheTaintIsLiftedWhileTheDrainWaitsForAJob(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	besideSpot(b)
	b.Job(twin.App{Name: "nightly", On: "web", RunsFor: time.Hour})
	r, looked := newRig(t, b, toN2), false
	r.After(30*time.Minute, func() {
		if looked = true; cluster.MarksOf(r.State()).Tainted != nil {
			t.Errorf("the taint is still on\n%s", r.transcript())
		}
	})
	if r.finish(); !looked {
		t.Error("the run did not wait for the Job")
	}
}

func TestAPodIsNotMovedOntoSpotWithoutConsent(t *testing.T) {
	for name, c := range map[string]struct {
		runbook string
		app     twin.App
	}{
		"no temporary pool":     {"temporaryNodes: 0\n" + toN2, twin.App{Replicas: 2}},
		"no room on the target": {"pools: [{name: web, set: {config: {machineType: e2-standard-2}}}]", twin.App{Replicas: 2, MilliCPU: 3000}},
		"it tolerates the taint": {toN2, twin.App{Replicas: 2, Spec: func(spec *corev1.PodSpec) {
			spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectPreferNoSchedule}}
		}}},
	} {
		t.Run(name, func(t *testing.T) {
			r, w := withSpotNeighbour(t, c.runbook, c.app)
			review, err := rehearse.Rehearse(t.Context(), rehearse.Request{State: r.Snapshot(), Plan: r.plan})
			if err != nil {
				t.Fatal(err)
			}
			if blockers := review.Blockers(); len(blockers) != 1 || blockers[0].ID != "spot:"+w.ID() {
				t.Errorf("the blockers are %+v", blockers)
			}
			r.expect(r.run(), progress.Stopped, "spot:"+w.ID())
			r.expectNothingOn("spot")
			r.finish(accepting("spot:" + w.ID()))
		})
	}
}
