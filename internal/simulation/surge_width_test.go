package simulation

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

func seededWorkloads(seed uint64) (*twin.Builder, []*cluster.Workload) {
	random, b := rand.New(rand.NewPCG(seed, 2)), twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 3})
	var workloads []*cluster.Workload
	for i := range 1 + random.IntN(4) {
		name := fmt.Sprint("app-", i)
		app := twin.App{
			Name: "shop/" + name, Replicas: 2 + random.IntN(6), MilliCPU: int64(100 + random.IntN(400)), Start: time.Duration(1+random.IntN(40)) * time.Second,
			MaxUnavailable: []string{"", "1", "50%"}[random.IntN(3)], Broken: random.IntN(8) / 7,
		}
		if app.Broken > 0 {
			app.MaxUnavailable = ""
		}
		switch app.Replicas += app.Broken; random.IntN(6) {
		case 0:
			app.Broken = 0
			workloads = append(workloads, b.StatefulSet(app))
			continue
		case 1:
			app.Owner = func(o *cluster.Owner) { o.Recreate = true }
		case 2:
			app.Replicas, app.Broken, app.Spec = min(app.Replicas, 3), 0, func(spec *corev1.PodSpec) { spec.Affinity = apart(name, corev1.LabelTopologyZone) }
		}
		workloads = append(workloads, b.Deployment(app))
	}
	return b, workloads
}

func TestNoWidthLeavesFewerPodsThanAPlainDrainOrAPodWithNoOwner(t *testing.T) {
	t.Parallel()
	for seed := range uint64(envNumber(t, "POOLMIGRATE_SEEDS", 150)) {
		random := rand.New(rand.NewPCG(seed, 3))
		width := []string{"1", "2", "5", "30%", "100%", "rollout"}[random.IntN(6)]
		asked := []string{"", "", "maxMoving: 3\n", "spareNodes: 2\n"}[random.IntN(4)] + toN2
		label := labelled{t, fmt.Sprintf("seed %d, width %s, %s", seed, width, asked)}
		b, plainWorkloads := seededWorkloads(seed)
		plain := newSeededRig(label, b, toN2, seed)
		plain.finish()

		b, workloads := seededWorkloads(seed)
		r := newSeededRig(label, b, "surgeWidth: "+width+"\n"+asked, seed)
		switch random.IntN(3) {
		case 0:
			r.dieAt = 40 + random.IntN(200)
		case 1:
			r.After(90*time.Second+time.Duration(random.IntN(90))*time.Second, func() { r.engine.Send(engine.Stop{}) })
		}
		r.run()
		r.dieAt = 0
		r.Advance(pauses[random.IntN(len(pauses))] + 3*time.Minute*time.Duration(random.IntN(2)))
		back := random.IntN(3) == 0
		for range 2 {
			r.run(func(c *engine.Config) { c.Rollback = back })
		}
		r.expectEnd(back)
		for i, w := range workloads {
			if got, least := r.FewestReady(w), plain.FewestReady(plainWorkloads[i]); got < least {
				label.Errorf("%s fell to %d, and to %d in a plain drain\n%s", w.ID(), got, least, r.transcript())
			}
		}
	}
}

func TestAWideSurgeKeepsEveryOldPodOfAWorkloadThatFailsOnTheNewMachines(t *testing.T) {
	for name, fail := range map[string]func(*rig, *cluster.Workload){
		"at once": func(r *rig, w *cluster.Workload) { r.Break(w, "n2-standard-4", twin.CrashLoop) },
		"before it has settled": func(r *rig, w *cluster.Workload) {
			r.every(10*time.Second, func() {
				for _, pod := range r.State().Workload(w.UID).Pods {
					if pod.Pool() == "web-tmp" && pod.Ready() {
						r.Restart(pod)
					}
				}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := withWeb(t)
			b.Deployment(twin.App{Name: "canary", Replicas: 2, Start: time.Second})
			cart := b.Deployment(twin.App{Name: "shop/cart", Replicas: 8})
			r := newRig(t, b, "surgeWidth: 100%\n"+toN2)
			fail(r, cart)
			r.expect(r.run(), progress.Stopped, "shop/deployment/cart")
			r.expectEvictions(cart, 0)
		})
	}
}

func TestAWideSurgeStaysWithinItsLimits(t *testing.T) {
	for name, c := range map[string]struct {
		asked      string
		quota      cluster.PodQuota
		most, left int
	}{
		"a number":      {"surgeWidth: 3\n", nil, 11, 8},
		"its maxSurge":  {"surgeWidth: rollout\n", nil, 10, 8},
		"max-moving":    {"surgeWidth: 100%\nmaxMoving: 4\n", nil, 12, 8},
		"a quota":       {"surgeWidth: 100%\n", cluster.PodQuota{corev1.ResourcePods: 10_000}, 10, 8},
		"a full quota":  {"surgeWidth: 100%\n", cluster.PodQuota{corev1.ResourcePods: 8_000}, 9, 7},
		"a CPU quota":   {"surgeWidth: 100%\n", cluster.PodQuota{"requests.cpu": 1150}, 11, 8},
		"the full size": {"surgeWidth: 100%\n", nil, 16, 8},
	} {
		t.Run(name, func(t *testing.T) {
			b := withWeb(t)
			cart := b.Deployment(twin.App{Name: "shop/cart", Replicas: 8, MaxUnavailable: "1"})
			r := newRig(t, b, c.asked+toN2)
			r.State().Facts.PodQuotas = map[string]cluster.PodQuota{"shop": c.quota}
			most := 0
			r.every(100*time.Millisecond, func() {
				counted := 0
				for _, pod := range r.State().Workload(cart.UID).Pods {
					if pod.Live() || c.quota != nil {
						counted++
					}
				}
				most = max(most, counted)
			})
			r.finish()
			if r.expectFewest(cart, c.left); most != c.most {
				t.Errorf("it had at most %d pods, want %d\n%s", most, c.most, r.transcript())
			}
		})
	}
}

func TestAWideSurgeFollowsAChangeToItsDeployment(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*rig, *cluster.Workload)
		fewest int
	}{
		"a scale-up":   {func(r *rig, w *cluster.Workload) { r.Scale(w, 12) }, 8},
		"a scale-down": {func(r *rig, w *cluster.Workload) { r.Scale(w, 3) }, 3},
		"a rollout":    {func(r *rig, w *cluster.Workload) { r.Roll(w) }, 6},
	} {
		for _, after := range []time.Duration{0, 7 * time.Second, 12 * time.Second, 37 * time.Second} {
			t.Run(fmt.Sprint(name, " after ", after), func(t *testing.T) {
				b := withWeb(t)
				cart := b.Deployment(twin.App{Name: "shop/cart", Replicas: 8, MaxUnavailable: "1"})
				r := newRig(t, b, "surgeWidth: 100%\n"+toN2)
				r.once(progress.EventStepStarted, "drain-original", func() { r.After(after, func() { c.change(r, cart) }) })
				r.expect(r.run(), progress.Done)
				r.Advance(time.Minute)
				r.expectFloors(floors{cart: c.fewest})
				r.expectWhole(floors{cart: 0})
				if detached := cluster.MarksOf(r.State()).Detached; detached != nil {
					t.Errorf("%v are left detached", detached)
				}
			})
		}
	}
}
