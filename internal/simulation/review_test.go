package simulation

import (
	"context"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/twin"
)

// expectFinding reviews the rest of the run, or its rollback.
func (r *rig) expectFinding(back bool, severity finding.Severity, id string) {
	r.t.Helper()
	review, err := rehearse.Rehearse(context.Background(), rehearse.Request{State: r.Snapshot(), Journal: r.first.disk, Rollback: back})
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	if !slices.ContainsFunc(review.Findings, func(f finding.Finding) bool { return f.ID == id && f.Severity == severity && !f.Accepted }) {
		r.t.Errorf("no %s %s among %+v", severity, id, review.Findings)
	}
}

// withLateCache has a StatefulSet with no pods until start is called, so that the plan knows nothing of its data.
func withLateCache(t *testing.T, change string) (r *rig, start func() *cluster.Workload) {
	b := withWeb(t)
	b.Pool(twin.Pool{Name: "spare", PerZone: 1})
	cache := b.StatefulSet(twin.App{
		Name: "cache", MaxUnavailable: "1", Owner: func(owner *cluster.Owner) { owner.Replicas = 0 },
		Spec: func(spec *corev1.PodSpec) {
			spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		},
	})
	r = newRig(t, b, "pools: [{name: web, "+change+"}]")
	return r, func() *cluster.Workload {
		r.Scale(cache, 6)
		r.Advance(time.Minute)
		return cache
	}
}

const cacheLoss = "data-loss:default/statefulset/cache"

const setN2 = "set: {config: {machineType: n2-standard-4}}"

var waysToN2 = []string{setN2, "strategy: replace, newName: web2, " + setN2, "strategy: in-place, " + setN2}

func TestUndoingAFinishedRunIsBlockedAsANewOneWouldBe(t *testing.T) {
	for _, change := range waysToN2 {
		t.Run(change, func(t *testing.T) {
			r, startCache := withLateCache(t, change)
			r.finish()
			startCache()
			final := r.plan.Pools[0].FinalName
			r.changeByHand(&cluster.UpdatePool{Name: final, Request: &containerpb.UpdateNodePoolRequest{MachineType: "n2-standard-8"}})
			r.Advance(time.Hour)
			r.Cloud().SetHeadroom("CPUS", 1)
			r.Advance(time.Minute)
			for _, id := range []string{cacheLoss, "drift:web", "quota:" + final + "/CPUS"} {
				r.expectFinding(true, finding.Blocker, id)
			}
		})
	}
}

func TestNoChangeErasesDataWithoutConsent(t *testing.T) {
	for _, change := range slices.Concat(waysToN2, []string{
		"strategy: in-place, numNodes: 1",
		"strategy: in-place, set: {locations: [europe-west1-b]}",
		"strategy: in-place, set: {config: {taints: [{key: k, value: v, effect: NO_EXECUTE}]}}",
	}) {
		t.Run(change, func(t *testing.T) {
			r, startCache := withLateCache(t, change)
			r.expect(r.run(until("check")), progress.Stopped)
			cache := startCache()
			r.expect(r.run(), progress.Stopped, "only data in emptyDir")
			r.expectEvictions(cache, 0)
			r.expectOriginalKept()
			if sent := r.accepted(cluster.VerbUpdatePool) + r.accepted(cluster.VerbResizePool); sent > 0 {
				t.Errorf("%d updates were sent", sent)
			}
			r.expectFinding(false, finding.Warning, cacheLoss)
			r.finish(accepting(cacheLoss))
		})
	}
}

func TestNoRollbackErasesDataWithoutConsent(t *testing.T) {
	for _, step := range []string{"drain-original", "create-final", "delete-temporary"} {
		t.Run(step, func(t *testing.T) {
			r, startCache := withLateCache(t, setN2)
			r.expect(r.run(until(step)), progress.Stopped)
			cache := startCache()
			r.expectFinding(true, finding.Warning, cacheLoss)
			r.expect(r.run(rollback), progress.Stopped, "only data in emptyDir")
			r.expectEvictions(cache, 0)
			r.expect(r.run(accepting(cacheLoss)), progress.RolledBack)
			r.expectEnd(true)
		})
	}
}

func TestUndoingAFinishedRunWarnsThatThePoolHasGrown(t *testing.T) {
	r, _ := withCart(t, toN2)
	r.finish()
	r.changeByHand(&cluster.ResizePool{Name: "web", PerZone: 5})
	r.Advance(time.Hour)
	r.expectFinding(true, finding.Warning, "grown:web")
}

func TestTurningBackAnUpdateInPlaceWaitsAtABarePod(t *testing.T) {
	const found = "bare-pod:default/pod/debug"
	b := withWeb(t)
	b.BarePod(twin.App{Name: "debug"})
	r := newRig(t, b, "pools: [{name: web, strategy: in-place, numNodes: 3}]")
	r.expect(r.run(until("update")), progress.Stopped)
	r.expectFinding(true, finding.Warning, found)
	r.expect(r.run(rollback), progress.Stopped, "no controller")
	r.expect(r.run(rollback, accepting(found)), progress.RolledBack)
}
