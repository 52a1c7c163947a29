package simulation

import (
	"slices"
	"testing"
	"time"

	"poolmigrate/internal/engine"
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
			r.once(engine.EventEvicted, c.step, func() {
				for _, pod := range slices.Clone(r.Workload(w.ID()).Pods) {
					if pod.Serving() {
						blipped++
						r.Blip(pod, 30*time.Second)
					}
				}
			})
			if c.back {
				r.expect(r.run(rollback), engine.RolledBack)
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
	r.expect(r.run(until("cordon-original")), engine.Stopped)
	r.Advance(time.Minute)
	crashed := r.State().Now
	r.Crash(r.Workload(w.ID()).Pods[0])
	r.finish()
	if waited := r.evictions(w)[0].Time.Sub(crashed); waited < 2*time.Minute || waited > 3*time.Minute {
		t.Errorf("the first eviction came %s after the crash\n%s", waited, r.story())
	}
}
