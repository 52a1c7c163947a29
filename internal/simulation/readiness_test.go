package simulation

import (
	"slices"
	"testing"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

func TestPodsThatTurnUnreadyTogetherAreNotEvictedTogether(t *testing.T) {
	for name, c := range map[string]struct {
		runbook, step string
		back          bool
	}{
		"first drain":  {toN2, "drain-original", false},
		"second drain": {toN2, "drain-temporary", false},
		"replace":      {"pools: [{name: web, strategy: replace, newName: web2, " + setN2 + "}]", "drain-original", false},
		"rollback":     {toN2, "drain-final", true},
	} {
		t.Run(name, func(t *testing.T) {
			b := withWeb(t)
			w := b.StatefulSet(twin.App{Name: "etcd", Replicas: 3, Owner: startsInParallel})
			r := newRig(t, b, c.runbook)
			if c.back {
				r.finish()
			}
			blipped := 0
			r.once(progress.EventEvicted, c.step, func() {
				for _, pod := range slices.Clone(r.Workload(w.ID()).Pods) {
					if pod.Serving() {
						blipped++
						r.Blip(pod, 30*time.Second)
					}
				}
			})
			if c.back {
				r.expect(r.run(rollback), progress.RolledBack)
			} else {
				r.finish()
			}
			if blipped != 2 {
				t.Errorf("%d pods turned unready, want 2", blipped)
			}
			r.expectFewest(w, 2)
		})
	}
}

func TestAPodThatStaysUnreadyIsMovedAfterTwoMinutes(t *testing.T) {
	b := withWeb(t)
	w := b.StatefulSet(twin.App{Name: "etcd", Replicas: 3, Owner: startsInParallel})
	r := newRig(t, b, toN2)
	r.expect(r.run(until("cordon-original")), progress.Stopped)
	r.Advance(time.Minute)
	crashed := r.State().Now
	r.Crash(r.Workload(w.ID()).Pods[0])
	r.finish()
	if waited := r.evictions(w)[0].Time.Sub(crashed); waited < 2*time.Minute || waited > 3*time.Minute {
		t.Errorf("the first eviction came %s after the crash\n%s", waited, r.transcript())
	}
}

func TestGivingUpOnAReplacementNeverTakesTheLastPod(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "single"})
	r := newRig(t, b, "surge: true\n"+toN2)
	r.Break(w, "n2-standard-4", twin.CrashLoop)
	r.expect(r.run(), progress.Stopped, "CrashLoopBackOff")
	r.expect(r.run(accepting("unready:"+w.ID())), progress.Stopped, "CrashLoopBackOff")
	r.expectFewest(w, 1)
	r.expectOriginalKept()
}

func TestAcceptingUnreadyInAdvanceWidensNoPDB(t *testing.T) {
	b := withWeb(t)
	w := b.StatefulSet(twin.App{Name: "db", Replicas: 3, Start: time.Minute})
	r := newRig(t, b, toN2)
	r.finish(accepting("unready:" + w.ID()))
	r.expectFewest(w, 2)
}

func TestMissingPodsAreWaivedOnceAndNotOnEveryResume(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "app", Replicas: 6, Owner: func(o *cluster.Owner) { o.Recreate = true }})
	r := newRig(t, b, toN2)
	r.Break(w, "n2-standard-4", twin.CrashLoop)
	r.run()
	r.run(accepting("unready:" + w.ID()))
	first := r.Ready(w)
	for range 3 {
		r.run()
	}
	if r.Ready(w) != first {
		t.Errorf("%d ready after accepting, %d after three plain resumes", first, r.Ready(w))
	}
}

func TestAWorkloadThatARollbackFixesHasItsPDBAgain(t *testing.T) {
	for name, floor := range map[string]int{"shop/cart": 6, "gke-system/addon": 6} {
		t.Run(name, func(t *testing.T) {
			b := withWeb(t)
			w := b.Deployment(twin.App{Name: name, Replicas: 8, Start: time.Minute})
			r := newRig(t, b, toN2)
			r.finish()
			r.Break(w, "n2-standard-4", twin.CrashLoop)
			for _, pod := range append([]*cluster.Pod{}, r.Workload(w.ID()).Pods...) {
				r.Crash(pod)
			}
			r.Advance(time.Minute)
			r.expect(r.run(rollback, until("restore-original")), progress.Stopped)
			least := r.Ready(w)
			before := least
			r.onPoint = func() { least = min(least, r.Ready(w)) }
			expectChecked := r.expectReadyAtDeletion("web-tmp", w, 8)
			r.expect(r.run(), progress.RolledBack)
			if expectChecked(); least < floor {
				t.Errorf("%d ready before the last drain, fell to %d\n%s", before, least, r.transcript())
			}
		})
	}
}

func TestPodsThatAreLeftBehindWidenNoPDB(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "app", Replicas: 4, Start: 2 * time.Minute, Pod: func(p *cluster.Pod) { p.Finalizers = []string{"example.com/keep"} }})
	r := newRig(t, b, toN2)
	r.HoldFinalizer("example.com/keep", true)
	expectChecked := r.expectReadyAtDeletion("web", w, 4)
	r.finish(accepting("terminating:" + w.ID()))
	expectChecked()
	r.expectFewest(w, 3)
}

func TestRollbackRescuesAWorkloadThatFailsInTheSecondDrain(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "cart", Replicas: 4})
	r := newRig(t, b, toN2)
	r.expect(r.run(until("create-final")), progress.Stopped)
	r.Break(w, "n2-standard-4", twin.CrashLoop)
	r.expect(r.run(), progress.Stopped, "CrashLoop")
	r.expect(r.run(rollback), progress.RolledBack)
}

func TestAWorkloadThatIsFixedBeforeTheDrainHasItsPDBAgain(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "cart", Replicas: 8, Start: time.Minute})
	r := newRig(t, b, toN2)
	for _, pod := range append([]*cluster.Pod{}, r.Workload(w.ID()).Pods...) {
		r.Crash(pod)
	}
	r.expect(r.run(until("check")), progress.Stopped)
	r.Fix(w)
	r.Advance(24 * time.Hour)
	least := r.Ready(w)
	r.onPoint = func() { least = min(least, r.Ready(w)) }
	r.finish()
	if least < 6 {
		t.Errorf("fell from 8 to %d", least)
	}
}
