package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/waiting"
)

func (r *rig) newestPod(w *cluster.Workload) *cluster.Pod {
	return slices.MaxFunc(r.State().Workload(w.UID).Pods, func(a, b *cluster.Pod) int { return a.Created.Compare(b.Created) })
}

// expectSettledAtEachEviction checks every pod of the workloads whenever one of them is evicted.
func (r *rig) expectSettledAtEachEviction(settle time.Duration, workloads ...*cluster.Workload) {
	r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
		eviction, evicts := action.(*cluster.Evict)
		if !evicts || r.State().Pod(eviction.UID) == nil {
			return cluster.Result{}, false
		}
		evicted := r.State().Pod(eviction.UID).Workload()
		for _, w := range workloads {
			for _, pod := range r.State().Workload(w.UID).Pods {
				ours := slices.ContainsFunc(workloads, func(w *cluster.Workload) bool { return w.UID == evicted.UID })
				if ours && (!pod.Ready() || r.State().Now.Sub(pod.ReadySince) < settle) {
					r.t.Errorf("%s was sent before pod %s had settled\n%s", action, pod.Name, r.transcript())
				}
			}
		}
		return cluster.Result{}, false
	})
}

func TestMembersSettleOneByOneThroughAnyCrash(t *testing.T) {
	t.Parallel()
	for dieAt, points := 0, 1; dieAt < points; dieAt += 3 {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 2})
		var zones []*cluster.Workload
		for _, name := range []string{"logs/a", "logs/b"} {
			zones = append(zones, b.StatefulSet(twin.App{Name: name, Replicas: 2, Owner: startsInParallel, Labels: map[string]string{"rollout-group": "ingester"}}))
		}
		r := newRig(labelled{t, fmt.Sprint("point ", dieAt)}, b, "workloads: [{match: [logs/*], settle: 1m}]\n"+toN2)
		r.expectSettledAtEachEviction(time.Minute, zones...)
		if r.dieAt = dieAt; r.run().Outcome == died {
			r.finish()
		}
		if dieAt == 0 {
			points = r.points
			r.expectEvictions(nil, 8)
		}
	}
}

func TestAMemberThatDoesNotStayReadyHoldsTheOthersAndIsRolledBack(t *testing.T) {
	for name, c := range map[string]struct {
		fail func(*rig, *cluster.Pod)
		says string
	}{
		"unready": {func(r *rig, pod *cluster.Pod) { r.Blip(pod, 2*time.Second) }, "lost its readiness"},
		"restart": {func(r *rig, pod *cluster.Pod) { r.Restart(pod) }, "restarted"},
	} {
		t.Run(name, func(t *testing.T) {
			b := withWeb(t)
			db := b.StatefulSet(twin.App{Name: "data/db", Replicas: 3, MinAvailable: "1"})
			r := newRig(t, b, "stallTimeout: 5m\n"+toN2)
			var again func()
			again = func() {
				if pod := r.newestPod(db); pod.Pool() == "web-tmp" {
					c.fail(r, pod)
				}
				r.After(20*time.Second, again)
			}
			again()
			r.expect(r.run(), progress.Stopped, db.ID(), c.says)
			r.expectEvictions(db, 1)
			r.expect(r.run(rollback), progress.RolledBack)
			r.expectFewest(db, 2)
		})
	}
}

func TestALargeDeploymentKeepsAnOldPodUntilANewOneHasSettled(t *testing.T) {
	b := withWeb(t)
	wide := b.Deployment(twin.App{Name: "shop/wide", Replicas: 60, MaxUnavailable: "40", Start: time.Second})
	r := newRig(t, b, toN2)
	r.expect(r.run(until("drain-original")), progress.Stopped, "--until")
	evictions := r.evictions(wide)
	if last, before := evictions[59].Time.Sub(evictions[0].Time), evictions[58].Time.Sub(evictions[0].Time); last < 30*time.Second || before > 15*time.Second {
		t.Errorf("the last two pods went %s and %s after the first\n%s", before, last, r.transcript())
	}
}

func TestASignalThatWasBadHasToHold(t *testing.T) {
	b := withWeb(t)
	search := b.StatefulSet(twin.App{Name: "data/search", Replicas: 3, Labels: map[string]string{"elasticsearch.k8s.elastic.co/cluster-name": "search"}})
	r, greenFrom := newRig(t, b, toN2), time.Time{}
	r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
		switch now := r.State().Now; action.(type) {
		case *cluster.Evict:
			if now.Before(greenFrom.Add(30 * time.Second)) {
				t.Errorf("%s was sent too early\n%s", action, r.transcript())
			}
			greenFrom = now.Add(2 * time.Minute)
		case *cluster.ReadFields:
			return cluster.Result{Fields: map[string]string{"status.health": map[bool]string{true: "yellow", false: "green"}[now.Before(greenFrom)]}}, true
		}
		return cluster.Result{}, false
	})
	r.finish()
	r.expectEvictions(search, 6)
}

func TestAWorkloadsCheckMustPassAfterItsLastPodToo(t *testing.T) {
	b := withWeb(t)
	db := b.StatefulSet(twin.App{Name: "data/db", Replicas: 2})
	r := newRig(t, b, "workloads: [{match: [data/*], healthCheck: check-db}]\n"+toN2)
	r.onEvent = func(progress.Event) {
		if len(r.evictions(db)) == 2 {
			r.FailHealthCheck("exit status 1")
		}
	}
	checked := func(c *engine.Config) { c.Gates.WorkloadChecks = map[string]string{"data/*": "check-db"} }
	r.expect(r.run(checked), progress.Stopped, "exit status 1", finding.Unhealthy.ID(db.ID()))
	r.expectOriginalKept()
	r.finish(accepting(finding.Unhealthy.ID(db.ID())))
}

func withSingles(t *testing.T, names ...string) (*twin.Builder, []*cluster.Workload, string) {
	b := withWeb(t)
	var singles []*cluster.Workload
	var ids []string
	for _, name := range names {
		singles = append(singles, b.StatefulSet(twin.App{Name: name, Start: 20 * time.Second}))
		ids = append(ids, finding.Downtime.ID(singles[len(singles)-1].ID()))
	}
	return b, singles, "accept: [" + strings.Join(ids, ", ") + "]\n"
}

func TestOutagesAreTakenOneAtATimeAndLeaveNoPullPodThroughAnyCrash(t *testing.T) {
	t.Parallel()
	for dieAt, points := 0, 1; dieAt < points; dieAt += 2 {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 2})
		singles := []*cluster.Workload{b.StatefulSet(twin.App{Name: "a"}), b.Deployment(twin.App{Name: "b"}), b.StatefulSet(twin.App{Name: "c"})}
		r := newRig(labelled{t, fmt.Sprint("point ", dieAt)}, b, "accept: [downtime:default/statefulset/a, downtime:default/deployment/b, downtime:default/statefulset/c]\n"+toN2)
		r.expectSettledAtEachEviction(0, singles...)
		if r.dieAt = dieAt; r.run().Outcome == died {
			r.finish()
		}
		if len(r.State().PullPods) > 0 {
			r.t.Errorf("pull pods are left: %v", r.State().PullPods)
		}
		if dieAt == 0 {
			points = r.points
		}
	}
}

func TestAnOutageThatDoesNotEndHoldsTheNextAndAFailedPullDoesNot(t *testing.T) {
	b, singles, accept := withSingles(t, "a", "b", "c")
	r := newRig(t, b, accept+toN2)
	r.Break(singles[0], "n2-standard-4", twin.ImagePull)
	r.Break(singles[1], "n2-standard-4", twin.CrashLoop)
	r.expect(r.run(), progress.Stopped, "cannot pull", "CrashLoopBackOff")
	for i, want := range []int{0, 1, 0} {
		r.expectEvictions(singles[i], want)
	}
	r.expect(r.run(rollback), progress.RolledBack)
}

func TestSingleReplicasThatShareADiskMoveTogether(t *testing.T) {
	b := withWeb(t)
	first := b.Deployment(twin.App{Name: "a", Disk: "pd-balanced"})
	b.Deployment(twin.App{Name: "b"})
	sharer := b.Deployment(twin.App{Name: "c", Pod: func(pod *cluster.Pod) { pod.Node = first.Pods[0].Node }, Spec: func(spec *corev1.PodSpec) { spec.Volumes = first.Pods[0].Spec.Volumes }})
	r := newRig(t, b, "accept: [downtime:default/deployment/a, downtime:default/deployment/b, downtime:default/deployment/c]\n"+toN2)
	r.run(until("drain-original"))
	if order := r.evictions(nil); len(order) < 2 || order[1].Object != sharer.ID() {
		t.Errorf("the second to go was not the one that holds the disk\n%s", r.transcript())
	}
}

func TestTheScreenIsAskedBeforeTheOutagesWithWhatTheyCost(t *testing.T) {
	b, singles, _ := withSingles(t, "a")
	cache := b.StatefulSet(twin.App{Name: "cache", Spec: withEmptyDir, HoldsData: true})
	cart := b.Deployment(twin.App{Name: "shop/cart", Replicas: 2})
	r := newRig(t, b, "workloads: [{match: [default/*/cache]}]\n"+toN2)
	var asked []waiting.Question
	var look func()
	look = func() {
		if q := r.engine.Status().Question; q != nil && (q.Kind != waiting.AskOutages || len(asked) == 0) {
			if q.Kind == waiting.AskOutages {
				asked = append(asked, *q)
				r.After(time.Hour, func() { r.engine.Send(engine.Stop{}) })
				return
			}
			r.engine.Send(engine.Confirm{Question: q.ID, Typed: q.Typed})
		}
		r.After(time.Second, look)
	}
	r.After(time.Second, look)
	r.run(accepting(finding.Downtime.ID(singles[0].ID()), finding.Downtime.ID(cache.ID()), finding.DataLoss.ID(cache.ID())), func(c *engine.Config) {
		c.Yes, c.Attended = false, true
		c.Forecast = []progress.WorkloadRecord{{Namespace: "default", Kind: "StatefulSet", Name: "a", DowntimeSeconds: 42}}
	})
	if r.expectEvictions(nil, len(r.evictions(cart))); len(asked) != 1 || len(asked[0].Detail) != 2 || len(r.evictions(cart)) != 2 {
		t.Fatalf("%+v\n%s", asked, r.transcript())
	}
	if first, second := asked[0].Detail[0], asked[0].Detail[1]; !strings.Contains(first, "cache") || !strings.Contains(first, "erased") || !strings.Contains(second, "42s") {
		t.Errorf("%q", asked[0].Detail)
	}
}

func TestOnlyAFullIDKeepsADeploymentFromRunningTwice(t *testing.T) {
	const id = "downtime:shop/deployment/ledger"
	for name, c := range map[string]struct {
		runbook string
		later   option
		fewest  int
	}{
		"typed in full":                 {"accept: [" + id + "]\n", accepting(), 0},
		"by a pattern, a key or of old": {"", accepting(id), 1},
	} {
		t.Run(name, func(t *testing.T) {
			b := withWeb(t)
			ledger := b.Deployment(twin.App{Name: "shop/ledger"})
			r := newRig(t, b, "surge: true\n"+c.runbook+toN2)
			r.finish(c.later)
			r.expectFewest(ledger, c.fewest)
		})
	}
}
