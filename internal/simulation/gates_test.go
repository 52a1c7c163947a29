package simulation

import (
	"slices"
	"testing"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

func checkingHealth(c *engine.Config) { c.Gates.HealthCheck = "check" }

func TestNoGateHoldsTheStepsThatEndADowntime(t *testing.T) {
	for name, gate := range map[string]func(*rig) option{
		"deadline": func(r *rig) option {
			return func(c *engine.Config) { c.Gates.Deadline = r.State().Now.Add(time.Minute) }
		},
		"health check": func(r *rig) option {
			r.once(progress.EventEvicted, "", func() { r.FailHealthCheck("the app is down") })
			r.once(progress.EventStepDone, "create-final", func() { r.FailHealthCheck("") })
			return checkingHealth
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := withWeb(t)
			w := b.Deployment(twin.App{Name: "app", Replicas: 2})
			r := newRig(t, b, "temporaryNodes: 0\n"+toN2)
			r.run(accepting("downtime:"+w.ID()), gate(r))
			r.Advance(time.Minute)
			if r.FewestReady(w) != 0 || r.Ready(w) != 2 {
				t.Errorf("the app fell to %d and ends with %d ready\n%s", r.FewestReady(w), r.Ready(w), r.transcript())
			}
		})
	}
}

func TestAHealthCheckHoldsOnlyTheEvictionsOfARollback(t *testing.T) {
	r, w := withCart(t, toN2)
	r.expect(r.run(until("drain-original")), progress.Stopped)
	moved := len(r.evictions(w))
	r.FailHealthCheck("it fails")
	r.expect(r.run(rollback, checkingHealth), progress.Stopped, "drain-temporary", "it fails")
	r.expectEvictions(w, moved)
	if slices.ContainsFunc(r.State().NodesOf("web"), func(node *cluster.Node) bool { return node.Unschedulable }) {
		t.Errorf("the original pool is still cordoned\n%s", r.transcript())
	}
}

func TestNothingIsSentAfterAPauseOrAStop(t *testing.T) {
	for name, command := range map[string]engine.Command{"pause": engine.Pause{}, "stop": engine.Stop{}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			whole, _ := scenarios[0].stage(t, 1)
			whole.finish()
			for point := 1; point < whole.points; point++ {
				r, _ := scenarios[0].stage(t, 1)
				r.onPoint = func() {
					if r.points == point {
						r.SetHeld(true)
						r.engine.Send(command)
						r.After(time.Minute, func() { r.engine.Send(engine.Stop{}) })
					}
				}
				result := r.run()
				r.Advance(time.Minute)
				r.expect(result, result.Outcome)
			}
		})
	}
}
