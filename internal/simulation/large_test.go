package simulation

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

// The pods of a workload this large are evicted several at a time, with no look in between.
func large(name string) twin.App {
	return twin.App{Name: name, Replicas: 200, MilliCPU: 1, MemoryMiB: 1}
}

func withLargeWeb() *twin.Builder {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 5})
	return b
}

func TestALargeWorkloadGivesUpWhatItCanSpareAndNoMore(t *testing.T) {
	b := withLargeWeb()
	pdb, eager, left, right := large("budget"), large("eager"), large("left"), large("right")
	pdb.MaxUnavailable = "10"
	eager.Owner = func(o *cluster.Owner) { o.MaxUnavailable = intstr.FromString("100%") }
	shared := map[string]string{"tier": "shared"}
	left.Labels, right.Labels = shared, shared
	fewest := floors{b.Deployment(large("rollout")): 150, b.Deployment(pdb): 190, b.Deployment(eager): 1}
	b.Deployment(left)
	b.Deployment(right)
	b.PDB("shared", shared, "383", "")
	r := newRig(t, b, toN2)
	r.Intercept(func(action cluster.Action, carryOut func() cluster.Result) (cluster.Result, bool) {
		result := carryOut()
		if _, evicts := action.(*cluster.Evict); evicts && result.Fault != "" {
			t.Errorf("it was left to the API server to refuse to %s: %s", action, result.Message)
		}
		return result, true
	})
	r.finish()
	for w, want := range fewest {
		r.expectFewest(w, want)
	}
}

func TestLargeWorkloadsShareWhatLimitsThemTogether(t *testing.T) {
	shared := map[string]string{"tier": "shared"}
	for _, test := range []struct {
		name, pdb, settings string
		fewest              int
	}{{"a PDB", "100", "", 120}, {"pods in flight", "", "maxMoving: 20\n", 188}} {
		t.Run(test.name, func(t *testing.T) {
			b := withLargeWeb()
			left, right := large("left"), large("right")
			left.Labels, right.Labels = shared, shared
			both := []*cluster.Workload{b.Deployment(left), b.Deployment(right)}
			if test.pdb != "" {
				b.PDB("shared", shared, "", test.pdb)
			}
			r := newRig(t, b, test.settings+toN2)
			r.finish()
			for _, w := range both {
				// Turns are not quite even, but neither comes near having the limit to itself.
				if got := r.FewestReady(w); got < test.fewest {
					t.Errorf("%s fell to %d ready, want at least %d", w.ID(), got, test.fewest)
				}
			}
		})
	}
}

func TestMaxMovingHoldsForALargeWorkload(t *testing.T) {
	b := withLargeWeb()
	w := b.Deployment(large("app"))
	r := newRig(t, b, "maxMoving: 11\n"+toN2)
	r.finish()
	r.expectFewest(w, 189)
}

func TestALargeWorkloadThatCannotStartLosesOnePDBsWorth(t *testing.T) {
	b := withLargeWeb()
	b.Deployment(twin.App{Name: "canary", Replicas: 4, Start: 1})
	w := b.Deployment(large("app"))
	r := newRig(t, b, toN2)
	r.Break(w, "n2-standard-4", twin.CrashLoop)
	r.expect(r.run(), progress.Stopped, "CrashLoopBackOff")
	r.expectFewest(w, 150)
	r.expectOriginalKept()
}

func TestMergingChangesKeepsTheStartInADowntime(t *testing.T) {
	b := withLargeWeb()
	for i := range 500 {
		b.Deployment(twin.App{Name: fmt.Sprint("app-", i), Replicas: 2, MilliCPU: 1, MemoryMiB: 1})
	}
	single := b.Deployment(twin.App{Name: "a/single", MilliCPU: 1, MemoryMiB: 1, Start: 4 * time.Second})
	simulated := b.Twin(twin.Options{MergeChanges: true})
	simulated.Advance(time.Minute)
	for _, w := range simulated.State().Workloads() {
		simulated.DeletePod(w.Pods[0])
	}
	if simulated.Advance(time.Minute); simulated.Downtime(single) < 4*time.Second {
		t.Errorf("it was down for %s", simulated.Downtime(single))
	}
}

func TestMergingChangesSavesPassesAndKeepsTheForecast(t *testing.T) {
	// The more workloads there are, the longer the backlog, and the more of their pods start at once.
	for _, c := range []struct{ workloads, fewestReplicas, sizes int }{{200, 5, 1}, {20, 2, 3}, {200, 2, 3}, {500, 2, 3}} {
		simulate := func(merge bool) (took time.Duration, passes int) {
			b := withLargeWeb()
			for i := range c.workloads {
				b.Deployment(twin.App{Name: fmt.Sprint("app-", i), Replicas: c.fewestReplicas + i%c.sizes, MilliCPU: 1, MemoryMiB: 1, Start: time.Duration(1+i%7) * time.Second})
			}
			r := &rig{Twin: b.Twin(twin.Options{MergeChanges: merge}), t: t, first: &operator{name: "first"}}
			r.begin(toN2)
			began := r.State().Now
			r.finish(func(c *engine.Config) { c.World = watchedWorld{c.World, func() { passes++ }} })
			return r.State().Now.Sub(began), passes
		}
		exact, everyPass := simulate(false)
		merged, fewer := simulate(true)
		if (merged-exact).Abs() > exact/200 || c.workloads >= 200 && fewer > everyPass/2 {
			t.Errorf("%+v takes %s in %d passes, and %s in %d with changes merged", c, exact, everyPass, merged, fewer)
		}
	}
}
