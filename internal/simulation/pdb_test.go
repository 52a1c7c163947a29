package simulation

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/waiting"
)

func TestEachWorkloadGivesUpWhatItCanSpareAndNoMore(t *testing.T) {
	b := withWeb(t)
	hook := b.Deployment(twin.App{Name: "policy/hook", Replicas: 4, MaxUnavailable: "3"})
	b.Webhook(hook)
	fewest := floors{
		b.Deployment(twin.App{Name: "a/budget", Replicas: 8, MaxUnavailable: "3"}):                                                           5,
		b.Deployment(twin.App{Name: "a/least", Replicas: 5, MinAvailable: "2"}):                                                              2,
		b.Deployment(twin.App{Name: "a/rollout", Replicas: 8}):                                                                               6,
		b.Deployment(twin.App{Name: "a/pair", Replicas: 2}):                                                                                  1,
		b.Deployment(twin.App{Name: "a/lax", Replicas: 3, MaxUnavailable: "100%"}):                                                           2,
		b.Deployment(twin.App{Name: "a/eager", Replicas: 3, Owner: func(o *cluster.Owner) { o.MaxUnavailable = intstr.FromString("100%") }}): 1,
		b.StatefulSet(twin.App{Name: "a/db", Replicas: 3}):                                                                                   2,
		b.Custom("Cluster", twin.App{Name: "a/operated", Replicas: 3}):                                                                       2,
		b.Deployment(twin.App{Name: "kube-system/kube-dns", Replicas: 8, Labels: map[string]string{"k8s-app": "kube-dns"}}):                  7,
		hook: 3,
	}
	r := newRig(t, b, toN2)
	result := r.finish()
	for w, want := range fewest {
		r.expectFewest(w, want)
	}
	for _, record := range result.Workloads {
		if want := r.FewestReady(r.Workload(record.ID())); record.MinReady != want || record.Moves != 2*record.Replicas {
			t.Errorf("%s is reported with %d ready and %d moves; the witness saw %d ready", record.ID(), record.MinReady, record.Moves, want)
		}
	}
}

func TestADrainTakesLittleMoreThanItsSlowestWorkload(t *testing.T) {
	b := withWeb(t)
	for i := range 6 {
		b.Deployment(twin.App{Name: fmt.Sprint("app-", i), Replicas: 8, MaxUnavailable: "1", Start: time.Duration(3+i) * time.Second})
	}
	r := newRig(t, b, toN2)
	result := r.run(until("drain-original"))
	if floor := 64.0; result.DrainSeconds < floor || result.DrainSeconds > 1.1*floor {
		t.Errorf("the drain took %.1f s of virtual time, against a floor of %.0f", result.DrainSeconds, floor)
	}
	if first := r.evictions(nil); first[0].Object != "default/deployment/app-0" || first[1].Time.Sub(first[0].Time) < 3*time.Second {
		t.Errorf("the canary was not the quickest workload, alone:\n%s", r.transcript())
	}
}

func TestAPodCountsOnlyAfterMinReadySeconds(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "cart", Replicas: 3, MaxUnavailable: "1", Owner: func(o *cluster.Owner) { o.MinReady = 20 * time.Minute }})
	r := newRig(t, b, toN2)
	r.finish()
	evictions := r.evictions(w)
	for i := 1; i < len(evictions); i++ {
		if downtimeID := evictions[i].Time.Sub(evictions[i-1].Time); downtimeID < 20*time.Minute {
			t.Errorf("eviction %d came %s after the one before", i, downtimeID)
		}
	}
}

func TestMaxMovingLimitsThePodsInFlight(t *testing.T) {
	b := withWeb(t)
	var workloads []*cluster.Workload
	for i := range 5 {
		workloads = append(workloads, b.Deployment(twin.App{Name: fmt.Sprint("app-", i), Replicas: 4, MaxUnavailable: "2"}))
	}
	r := newRig(t, b, "maxMoving: 3\n"+toN2)
	most := 0
	r.onEvent = func(progress.Event) {
		down := 0
		for _, w := range workloads {
			down += 4 - r.Ready(w)
		}
		most = max(most, down)
	}
	r.finish()
	if most != 3 {
		t.Errorf("at most %d pods were down at once, want 3", most)
	}
}

func TestPDBsThatCannotOpenStopTheRunByName(t *testing.T) {
	for name, c := range map[string]struct {
		build func(*twin.Builder)
		says  []string
	}{
		"two PDBs on one pod": {func(b *twin.Builder) {
			b.Deployment(twin.App{Name: "shop/cart", Replicas: 3, MaxUnavailable: "1"})
			b.PDB("shop/everything", nil, "", "1")
		}, []string{"more than one PDB", "shop/cart", "shop/everything"}},
		"never allows": {func(b *twin.Builder) {
			b.Deployment(twin.App{Name: "shop/cart", Replicas: 3, MinAvailable: "100%"})
		}, []string{"PDB shop/cart", "never will", "--surge"}},
		"held shut by its own broken pods": {func(b *twin.Builder) {
			b.Deployment(twin.App{Name: "shop/cart", Replicas: 2, Broken: 2, MaxUnavailable: "1"})
		}, []string{"AlwaysAllow", "kubectl delete pod -n shop"}},
		"status cannot be worked out": {func(b *twin.Builder) {
			b.Custom("Cluster", twin.App{Name: "shop/cart", Replicas: 3, MaxUnavailable: "1"})
			pdb := *b.State().PDB(cluster.Key{Namespace: "shop", Name: "cart"})
			pdb.Status.SyncFailed = "Cluster does not implement the scale subresource"
			b.State().SetPDB(pdb)
		}, []string{"PDB shop/cart"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := withWeb(t)
			c.build(b)
			r := newRig(t, b, toN2)
			r.expect(r.run(), progress.Stopped, c.says...)
			r.expectEvictions(nil, 0)
			r.expectOriginalKept()
		})
	}
}

func TestAStallEndsByItselfWhenThePDBIsLoosened(t *testing.T) {
	b := withWeb(t)
	b.Deployment(twin.App{Name: "shop/cart", Replicas: 3, MaxUnavailable: "0"})
	r := newRig(t, b, toN2)
	r.once(progress.EventWaiting, "drain-original", func() {
		r.After(10*time.Minute, func() { r.RemovePDB(cluster.Key{Namespace: "shop", Name: "cart"}) })
	})
	r.finish()
}

func TestWorkloadsThatWereBrokenBeforeGoFirstAndAreNotWaitedFor(t *testing.T) {
	b := withWeb(t)
	b.Deployment(twin.App{Name: "a/well", Replicas: 3})
	down := b.Deployment(twin.App{Name: "z/down", Replicas: 2, Broken: 2})
	limping := b.Deployment(twin.App{Name: "z/limping", Replicas: 4, Broken: 1})
	r := newRig(t, b, toN2)
	r.finish()
	if first := r.evictions(nil)[0]; first.Object != down.ID() {
		t.Errorf("the first to go was %s", first.Object)
	}
	r.expectFewest(limping, 2)
}

func TestAGapNeedsConsentAndComesLast(t *testing.T) {
	b := withWeb(t)
	b.Deployment(twin.App{Name: "shop/cart", Replicas: 3})
	redis := b.StatefulSet(twin.App{Name: "data/redis", Disk: "pd-balanced"})
	hook := b.Deployment(twin.App{Name: "a/hook"})
	b.Webhook(hook)
	r := newRig(t, b, "surge: true\n"+toN2)
	result := r.run()
	r.expect(result, progress.Stopped, "data/statefulset/redis", "only ready pod", "downtime:data/statefulset/redis")
	r.expectFewest(redis, 1)

	result = r.finish(accepting("downtime:data/statefulset/redis"))
	if all := r.evictions(nil); all[len(all)-1].Object != redis.ID() {
		t.Errorf("the downtime was not last:\n%s", r.transcript())
	}
	r.expectFewest(hook, 1)
	for _, record := range result.Workloads {
		if (record.DowntimeSeconds > 0) != (record.ID() == redis.ID()) {
			t.Errorf("%s is reported down for %.1f s", record.ID(), record.DowntimeSeconds)
		}
	}
}

func TestGKEsOwnSingleReplicasAreEvictedAndNeverEdited(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "gmp-system/gmp-operator"})
	r := newRig(t, b, "surge: true\n"+toN2)
	r.finish()
	r.expectFewest(w, 0)
}

func TestAWebhooksOnlyBackendGoesAlone(t *testing.T) {
	b := withWeb(t)
	hook := b.Deployment(twin.App{Name: "policy/hook", Start: 30 * time.Second})
	b.Webhook(hook)
	// Like most, this webhook exempts its own pods.
	for _, hooks := range b.State().Webhooks {
		hooks[0].ObjectSelector = mustSelect(t, "app!=hook")
	}
	others := []*cluster.Workload{b.StatefulSet(twin.App{Name: "a/first"}), b.StatefulSet(twin.App{Name: "z/last"}), b.Deployment(twin.App{Name: "cart", Replicas: 2})}
	r := newRig(t, b, `accept: ["downtime:policy/deployment/hook", "downtime:a/statefulset/first", "downtime:z/statefulset/last"]`+"\n"+toN2)
	expectChecked := r.atEach(func(progress.Event) bool { return r.Ready(hook) == 0 }, func(progress.Event) {
		for _, other := range others {
			if r.Ready(other) == 0 {
				t.Fatalf("%s was down while the webhook was:\n%s", other.ID(), r.transcript())
			}
		}
	})
	r.finish()
	expectChecked()
}

func TestSurgeMovesWhatEvictionCannotWithNoDowntime(t *testing.T) {
	b := withWeb(t)
	single := b.Deployment(twin.App{Name: "single"})
	b.Autoscaler(single, 1, 5)
	fewest := floors{
		single: 1,
		b.Deployment(twin.App{Name: "guarded", MinAvailable: "1"}):                                1,
		b.Deployment(twin.App{Name: "shut", Replicas: 3, MaxUnavailable: "0"}):                    3,
		b.Deployment(twin.App{Name: "paused", Owner: func(o *cluster.Owner) { o.Paused = true }}): 1,
	}
	r := newRig(t, b, "surge: true\n"+toN2)
	r.finish()
	for w, want := range fewest {
		r.expectFewest(w, want)
	}
}

func TestSurgeIsNotTriedWhereTwoCopiesCannotRun(t *testing.T) {
	oneInAll := func(spec *corev1.PodSpec) { spec.Affinity = apart("app", corev1.LabelTopologyRegion) }
	for name, app := range map[string]twin.App{
		"recreate":      {Name: "app", Owner: func(o *cluster.Owner) { o.Recreate = true }},
		"single writer": {Name: "app", Disk: "pd-balanced"},
		"anti-affinity": {Name: "app", Spec: oneInAll},
	} {
		t.Run(name, func(t *testing.T) {
			b := withWeb(t)
			w := b.Deployment(app)
			r := newRig(t, b, "surge: true\n"+toN2)
			r.expect(r.run(), progress.Stopped, "downtime:default/deployment/app")
			r.expectFewest(w, 1)
			r.finish(accepting("downtime:default/deployment/app"))
		})
	}
}

func TestAStopLeavesNoPodDetached(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "single"})
	r := newRig(t, b, "surge: true\n"+toN2)
	r.Break(w, "n2-standard-4", twin.CrashLoop)
	r.expect(r.run(), progress.Stopped, "CrashLoopBackOff")
	r.Advance(time.Minute)
	if pods := r.Workload(w.ID()).Pods; len(pods) != 1 || pods[0].Detached() || !pods[0].Ready() {
		t.Errorf("the Deployment is left with %d pods:\n%s", len(pods), r.transcript())
	}
}

// promise is the fewest ready pods that the design allows a workload, worked out apart from the drain's own arithmetic.
func promise(kind string, replicas int, minAvailable, maxUnavailable string) int {
	scaled := func(value string) int {
		v := intstr.Parse(value)
		n, _ := intstr.GetScaledValueFromIntOrPercent(&v, replicas, true)
		return n
	}
	required := 0
	if minAvailable != "" {
		required = scaled(minAvailable)
	} else if maxUnavailable != "" {
		required = replicas - scaled(maxUnavailable)
	}
	switch {
	case required > 0:
		return required
	case kind == cluster.KindDeployment:
		return max(replicas-max(replicas/4, 1), 1)
	}
	return max(replicas-1, 1)
}

func TestNoPDBIsExceededAndNoLastPodTaken(t *testing.T) {
	t.Parallel()
	seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", PerZone: rapid.IntRange(1, 2).Draw(t, "nodes")})
		if rapid.Bool().Draw(t, "other pool") {
			b.Pool(twin.Pool{Name: "other"})
		}
		promised := floors{}
		for i := range rapid.IntRange(1, 6).Draw(t, "workloads") {
			kind := rapid.SampledFrom([]string{cluster.KindDeployment, cluster.KindStatefulSet}).Draw(t, "kind")
			app := twin.App{
				Name: fmt.Sprint("app-", i), Replicas: rapid.IntRange(1, 9).Draw(t, "replicas"),
				Start:   time.Duration(rapid.IntRange(1, 90).Draw(t, "start")) * time.Second,
				PreStop: time.Duration(rapid.IntRange(0, 20).Draw(t, "stop")) * time.Second,
			}
			limits := []string{"", "0", "1", "2", "25%", "50%", "100%"}
			if limit := rapid.SampledFrom(limits).Draw(t, "limit"); rapid.Bool().Draw(t, "minimum") {
				app.MinAvailable = limit
			} else {
				app.MaxUnavailable = limit
			}
			add := b.Deployment
			if kind == cluster.KindStatefulSet {
				add = b.StatefulSet
			}
			promised[add(app)] = min(promise(kind, app.Replicas, app.MinAvailable, app.MaxUnavailable), app.Replicas)
		}
		settings := fmt.Sprintf("surge: %v\nmaxMoving: %d\n", rapid.Bool().Draw(t, "surge"), rapid.IntRange(0, 4).Draw(t, "moving"))
		r := newSeededRig(t, b, settings+toN2, rapid.Uint64().Draw(t, "seed"))
		r.Unguard()
		result := r.run()
		r.expect(result, result.Outcome)
		r.expectFloors(promised)
		if result.Outcome == progress.Done {
			r.expectEnd(false)
			r.expectWhole(promised)
		} else if len(result.Stalls) == 0 || result.Stalls[0].Level < waiting.Blocked {
			t.Fatalf("stopped for something that waiting would have cured: %s", result.Message)
		}
	})
}
