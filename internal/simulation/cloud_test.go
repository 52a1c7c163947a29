package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
)

func withCart(t *testing.T, runbook string) (*rig, *cluster.Workload) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "cart", Replicas: 4, MaxUnavailable: "1"})
	return newRig(t, b, runbook), w
}

func TestPassingCloudFaultsAreWaitedOutAndNothingIsSentTwice(t *testing.T) {
	for _, kind := range []cloud.FaultKind{cloud.LostReply, cloud.Unavailable, cloud.Busy, cloud.Expired, cloud.QuotaRefused} {
		t.Run(string(kind), func(t *testing.T) {
			r, _ := withCart(t, toN2)
			r.Cloud().Inject(cloud.Fault{Kind: kind, Verb: cluster.VerbCreatePool, Times: 2})
			r.Cloud().Inject(cloud.Fault{Kind: kind, Verb: cluster.VerbDeletePool, Times: 2})
			r.finish()
			if creates, deletes := r.accepted(cluster.VerbCreatePool), r.accepted(cluster.VerbDeletePool); creates != 2 || deletes != 2 {
				t.Errorf("%d creates and %d deletes were accepted", creates, deletes)
			}
		})
	}
}

func TestLastingCloudFaultsStopInTimeAndResumeTriesAgain(t *testing.T) {
	for kind, says := range map[cloud.FaultKind]string{
		cloud.Stockout: "does not have enough resources", cloud.QuotaLate: "Quota", cloud.PoolError: "ERROR", cloud.QuotaRefused: "quota",
		cloud.Unavailable: "unavailable", cloud.Busy: "busy", cloud.Expired: "Log in again", cloud.Forbidden: "permission",
	} {
		for _, pool := range []string{"web-tmp", "web"} {
			if needsVMs := kind == cloud.Stockout || kind == cloud.QuotaLate || kind == cloud.PoolError; needsVMs && pool == "web-tmp" {
				// That pool is created empty.
				continue
			}
			t.Run(fmt.Sprint(kind, " ", pool), func(t *testing.T) {
				r, w := withCart(t, "stallTimeout: 2m\nsettle: 0s\n"+toN2)
				r.Cloud().Inject(cloud.Fault{Kind: kind, Verb: cluster.VerbCreatePool, Pool: pool, Times: cloud.Always})
				var surfaced time.Time
				r.onEvent = func(e progress.Event) {
					if e.Type == progress.EventWaiting && surfaced.IsZero() {
						surfaced = e.Time
					}
				}
				r.expect(r.run(), progress.Stopped, "pool "+pool, says)
				if took := r.State().Now.Sub(surfaced); took > 2*time.Minute+time.Second || r.Ready(w) != 4 {
					t.Errorf("stopped %s after the fault surfaced, with %d pods ready", took, r.Ready(w))
				}
				r.Cloud().ClearFaults()
				r.Advance(time.Hour)
				r.finish()
				r.expectFewest(w, 3)
			})
		}
	}
}

func TestSomeoneElsesOperationIsNoStall(t *testing.T) {
	r, _ := withCart(t, toN2)
	r.Cloud().Occupy(containerpb.Operation_UPGRADE_MASTER, "", time.Hour)
	r.finish()
}

func TestAnOutageHoldsEverythingAndEndsTheRunOnlyIfItLasts(t *testing.T) {
	r, w := withCart(t, toN2)
	r.once(progress.EventEvicted, "drain-original", func() {
		r.SetKubernetesOutage("connection refused")
		r.After(5*time.Minute, func() { r.SetKubernetesOutage("") })
	})
	r.once(progress.EventEvicted, "drain-temporary", func() { r.Cloud().SetOutage(cloud.ErrExpired) })
	r.expect(r.run(), progress.Stopped, "drain-temporary", "GKE API cannot be read")
	r.expectEvictions(w, 5)
	if evictions := r.evictions(w); evictions[1].Time.Sub(evictions[0].Time) < 5*time.Minute {
		t.Errorf("a pod was evicted during the outage:\n%s", r.transcript())
	}
	r.Cloud().SetOutage(nil)
	r.finish()
}

func TestAnOutageIsToldAgainWhenItsCauseChangesButNotAtEveryAttempt(t *testing.T) {
	for name, followUp := range map[string]func(*rig){
		"log in again":           func(r *rig) { r.SetKubernetesOutage("log in again") },
		"GKE API cannot be read": func(r *rig) { r.SetKubernetesOutage("") },
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := withCart(t, toN2)
			r.once(progress.EventEvicted, "drain-original", func() {
				r.SetKubernetesOutage("Unauthorized")
				r.Cloud().SetOutage(cloud.ErrExpired)
				for attempt := range 9 {
					r.After(time.Duration(attempt+1)*time.Second, func() { r.SetKubernetesOutage(fmt.Sprint("attempt ", attempt)) })
				}
				r.After(10*time.Second, func() { followUp(r) })
				r.After(time.Minute, func() { r.SetKubernetesOutage(""); r.Cloud().SetOutage(nil) })
			})
			r.finish()
			told := slices.DeleteFunc(slices.Clone(r.events), func(e progress.Event) bool {
				return e.Type != progress.EventOutage && e.Type != progress.EventRecovered
			})
			if len(told) != 3 || !strings.Contains(told[1].Message, name) || !strings.Contains(told[2].Message, "after 1m") {
				t.Errorf("want an outage, its cause %q and its end after a minute, got:\n%s", name, r.transcript())
			}
		})
	}
}

func TestNodesLostDuringASoakHoldTheDeletionBack(t *testing.T) {
	r, w := withCart(t, "soak: 1m\n"+toN2)
	r.Unguard()
	r.once(progress.EventStepStarted, "delete-original", func() {
		r.After(59*time.Second, func() { r.Preempt(r.Workload(w.ID()).Pods[0].Node) })
	})
	expectChecked := r.expectReadyAtDeletion("web", w, 4)
	r.finish()
	expectChecked()
	r.expectFewest(w, 3)
}

func TestAPoolChangedBySomeoneElseHaltsWithTheDifference(t *testing.T) {
	for _, step := range []string{"create-temporary", "drain-original"} {
		t.Run(step, func(t *testing.T) {
			r, _ := withCart(t, toN2)
			r.once(progress.EventStepStarted, step, func() {
				r.Cloud().EditPool("web", func(p *containerpb.NodePool) { p.Config.Tags = []string{"edge"} })
			})
			stop := r.run()
			r.expect(stop, progress.Stopped, "config.tags", "edge", "drift:web")
			r.expectOriginalKept()
			r.finish(acceptingShown(stop))
		})
	}
}

func TestAPoolThatSomeoneElseMadeUnderOurNameIsNeverTouched(t *testing.T) {
	for _, parkAfter := range []string{"drain-original", "delete-original"} {
		t.Run(parkAfter, func(t *testing.T) {
			r, _ := withCart(t, toN2)
			r.expect(r.run(until(parkAfter)), progress.Stopped)
			if r.Cloud().Pool("web") != nil {
				r.Cloud().RemovePool("web")
			}
			if err := r.Cloud().AddPool(r.plan.Pools[0].Target.NodePool); err != nil {
				t.Fatal(err)
			}
			before := len(r.Cloud().Mutations())
			r.expect(r.run(), progress.Stopped, "will not touch")
			r.expect(r.run(rollback), progress.Stopped, "will not touch")
			if after := r.Cloud().Mutations(); len(after) != before {
				t.Errorf("the cloud was changed: %v", after[before:])
			}
		})
	}
}

func TestRollingBackAFinishedRunDoesNotSilentlyUndoLaterChanges(t *testing.T) {
	r, _ := withCart(t, toN2)
	r.finish()
	r.Cloud().EditPool("web", func(p *containerpb.NodePool) { p.Config.Labels = map[string]string{"added": "later"} })
	r.expect(r.run(rollback), progress.Stopped, "config.labels.added")
}

type fullDisk struct {
	engine.Journal
	left *int
}

func (d fullDisk) Append(at time.Time, kind string, data json.RawMessage) error {
	if *d.left--; *d.left < 0 {
		return errors.New("no space left on device")
	}
	return d.Journal.Append(at, kind, data)
}

// startWatcher sees every action that could change something.
type startWatcher struct {
	engine.World
	see func()
}

func (w startWatcher) Start(ctx context.Context, action cluster.Action) {
	switch action.(type) {
	case *cluster.RefreshCloud, *cluster.FollowOperation:
	default:
		w.see()
	}
	w.World.Start(ctx, action)
}

func TestAFullDiskStopsBeforeTheNextAction(t *testing.T) {
	t.Parallel()
	for records := 0; ; records++ {
		r, floors := scenarios[0].stage(labelled{t, fmt.Sprint("record ", records)}, 1)
		left := records
		started := 0
		result := r.run(func(c *engine.Config) {
			c.Journal, c.World = fullDisk{c.Journal, &left}, startWatcher{c.World, func() {
				if left < 0 {
					started++
				}
			}}
		})
		if left >= 0 {
			return
		}
		r.expect(result, progress.Stopped, "no space left")
		if started > 0 {
			t.Fatalf("%d actions started after record %d could not be written", started, records)
		}
		r.finish()
		r.expectFloors(floors)
	}
}

func TestNoPodIsMovedOnceSomeoneHasDeletedThePoolThatWasToReceiveIt(t *testing.T) {
	for parkAfter, target := range map[string]string{"cordon-original": "web-tmp", "cordon-temporary": "web"} {
		t.Run(target, func(t *testing.T) {
			b := withWeb(t)
			w := b.StatefulSet(twin.App{Name: "db"})
			r := newRig(t, b, `accept: ["downtime:default/statefulset/db"]`+"\n"+toN2)
			r.expect(r.run(until(parkAfter)), progress.Stopped)
			r.Cloud().RemovePool(target)
			moved := len(r.evictions(w))
			r.expect(r.run(), progress.Stopped, "pool "+target+": someone else has deleted it")
			r.expectEvictions(w, moved)
			r.expect(r.run(rollback), progress.RolledBack)
			r.expectEnd(true)
		})
	}
}

func TestASoakIsNoStallWhereverThePodsWent(t *testing.T) {
	for _, elsewhere := range []bool{false, true} {
		t.Run(fmt.Sprint("another pool ", elsewhere), func(t *testing.T) {
			b := withWeb(t)
			if elsewhere {
				b.Pool(twin.Pool{Name: "roomy", Machine: "e2-standard-32"})
			}
			b.Deployment(twin.App{Name: "cart", Replicas: 2, On: "web"})
			if result := newRig(t, b, "soak: 1h\n"+toN2).finish(); result.Seconds < 2*3600 {
				t.Errorf("two soaks of an hour took %.0f s", result.Seconds)
			}
		})
	}
}

func TestRollbackOfAPoolThatIsEmptyForAMomentStillHasATemporaryPool(t *testing.T) {
	r, w := withCart(t, toN2)
	r.finish()
	for _, node := range slices.Clone(r.State().NodesOf("web")) {
		r.Preempt(node.Name)
	}
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEnd(true)
	r.expectWhole(floors{w: 0})
	if creates := r.accepted(cluster.VerbCreatePool); creates != 4 {
		t.Errorf("%d pools were created", creates)
	}
}

func TestAVolumeFollowsAReplacementWhoseNodeIsPreemptedWhileItWaitsForTheVolume(t *testing.T) {
	b := withWeb(t)
	w := b.StatefulSet(twin.App{Name: "db", Replicas: 2, Disk: "pd-balanced"})
	r, preempted := newRig(t, b, toN2), false
	r.SlowDetach(30 * time.Second)
	r.once(progress.EventEvicted, "drain-original", func() {
		r.After(20*time.Second, func() {
			for _, pod := range r.Workload(w.ID()).Pods {
				if pod.Pool() == "web-tmp" && len(r.State().AttachedTo(pod.Node)) == 0 {
					preempted = true
					r.Preempt(pod.Node)
					return
				}
			}
		})
	})
	if r.finish(); !preempted {
		t.Errorf("no replacement was waiting for its volume\n%s", r.transcript())
	}
	r.expectWhole(floors{w: 1})
}
