package simulation

import (
	"context"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/twin"
)

// expectFinding reviews the rest of the run, or its rollback.
func (r *rig) expectFinding(back bool, severity preflight.Severity, id string) {
	r.t.Helper()
	review, err := rehearse.Rehearse(context.Background(), rehearse.Request{State: r.Snapshot(), Journal: r.first.disk, Rollback: back})
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	if !slices.ContainsFunc(review.Findings, func(f preflight.Finding) bool { return f.ID == id && f.Severity == severity && !f.Accepted }) {
		r.t.Errorf("no %s %s among %+v", severity, id, review.Findings)
	}
}

func withCache(t *testing.T, strategy string) *rig {
	b := withWeb(t)
	b.StatefulSet(twin.App{Name: "cache", Replicas: 2, MaxUnavailable: "1", Spec: func(spec *corev1.PodSpec) {
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}})
	return newRig(t, b, "pools: [{name: web, strategy: "+strategy+", set: {config: {machineType: n2-standard-4}}}]")
}

const cacheLoss = "data-loss:default/statefulset/cache"

func TestUndoingAFinishedRunIsBlockedAsANewOneWouldBe(t *testing.T) {
	for _, strategy := range []string{"recreate", "replace, newName: web2", "in-place"} {
		t.Run(strategy, func(t *testing.T) {
			r := withCache(t, strategy)
			r.finish()
			final := r.plan.Pools[0].FinalName
			r.Connect().Start(t.Context(), &cluster.UpdatePool{Name: final, Request: &containerpb.UpdateNodePoolRequest{MachineType: "n2-standard-8"}})
			r.Advance(time.Hour)
			r.Cloud().SetHeadroom("CPUS", 1)
			r.Advance(time.Minute)
			for _, id := range []string{cacheLoss, "drift:web", "quota:" + final + "/CPUS"} {
				r.expectFinding(true, preflight.Blocker, id)
			}
		})
	}
}

func TestTheRestOfAParkedRunWarnsOfDataThatItWouldErase(t *testing.T) {
	for step, back := range map[string]bool{"drain-original": false, "delete-temporary": true} {
		t.Run(step, func(t *testing.T) {
			r := withCache(t, "recreate")
			r.expect(r.run(until(step)), engine.Stopped)
			r.expectFinding(back, preflight.Warning, cacheLoss)
		})
	}
}

func TestUndoingAFinishedRunWarnsThatThePoolHasGrown(t *testing.T) {
	r, _ := withCart(t, toN2)
	r.finish()
	r.Connect().Start(t.Context(), &cluster.ResizePool{Name: "web", PerZone: 5})
	r.Advance(time.Hour)
	r.expectFinding(true, preflight.Warning, "grown:web")
}

func TestTurningBackAnUpdateInPlaceWaitsAtABarePod(t *testing.T) {
	const finding = "bare-pod:default/pod/debug"
	b := withWeb(t)
	b.BarePod(twin.App{Name: "debug"})
	r := newRig(t, b, "pools: [{name: web, strategy: in-place, numNodes: 3}]")
	r.expect(r.run(until("update")), engine.Stopped)
	r.expectFinding(true, preflight.Warning, finding)
	r.expect(r.run(rollback), engine.Stopped, "no controller")
	r.expect(r.run(accepting(finding)), engine.RolledBack)
}
