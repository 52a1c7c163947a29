package simulation

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
	"poolmigrate/internal/waiting"
)

func TestOnePodInAllIsLostWhenNothingStartsOnTheNewMachines(t *testing.T) {
	b := withWeb(t)
	whole := floors{}
	for i := range 5 {
		whole[b.Deployment(twin.App{Name: fmt.Sprint("app-", i), Replicas: 4, MaxUnavailable: "2"})] = 3
	}
	r := newRig(t, b, toN2)
	r.Break(nil, "n2-standard-4", twin.ImagePull)
	for range 2 {
		result := r.run()
		r.expect(result, progress.Stopped, "ImagePullBackOff")
		r.expectEvictions(nil, 1)
		if result.Stalls[0].Level < waiting.Blocked {
			t.Errorf("waiting is said to help: %+v", result.Stalls[0])
		}
	}
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEnd(true)
	r.expectOriginalKept()
	r.expectFloors(whole)
	r.expectWhole(whole)
}

func TestOnePDBIsLostWhenOneWorkloadCannotStartAndNoDowntimeIsTaken(t *testing.T) {
	b := withWeb(t)
	b.Deployment(twin.App{Name: "quick", Replicas: 4, Start: time.Second})
	bad := b.Deployment(twin.App{Name: "bad", Replicas: 6, MaxUnavailable: "2"})
	single := b.StatefulSet(twin.App{Name: "single"})
	r := newRig(t, b, `accept: ["downtime:default/statefulset/single"]`+"\n"+toN2)
	r.Break(bad, "n2-standard-4", twin.CrashLoop)
	r.expect(r.run(), progress.Stopped, "default/deployment/bad", "CrashLoopBackOff")
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEnd(true)
	r.expectFewest(bad, 4)
	r.expectFewest(single, 1)
	r.expectWhole(floors{bad: 0})
}

func TestNothingIsEvictedThatHasNowhereToGo(t *testing.T) {
	for finding, c := range map[string]struct {
		app     twin.App
		runbook string
	}{
		"pinned:":      {twin.App{Selector: map[string]string{cluster.PoolLabel: "web"}}, toN2},
		"untolerated:": {twin.App{}, "pools: [{name: web, strategy: recreate, set: {config: {taints: [{key: team, value: a, effect: NO_SCHEDULE}]}}}]"},
		"no-room:":     {twin.App{MilliCPU: 3000}, "pools: [{name: web, set: {config: {machineType: e2-standard-2}}}]"},
		"disk-type:":   {twin.App{Disk: "pd-balanced"}, "pools: [{name: web, set: {config: {machineType: c4-standard-4, diskType: hyperdisk-balanced}}}]"},
	} {
		t.Run(finding, func(t *testing.T) {
			b := withWeb(t)
			c.app.Name, c.app.Replicas = "app", 3
			w := b.StatefulSet(c.app)
			r := newRig(t, b, c.runbook)
			r.expect(r.run(), progress.Stopped, "nowhere to go", finding+w.ID())
			r.expectEvictions(w, 0)

			// Accepting lets the scheduler try one pod, and never the deletion.
			r.expect(r.run(accepting(finding+w.ID())), progress.Stopped, w.ID())
			r.expectEvictions(w, 1)
			r.expectOriginalKept()
		})
	}
}

func TestRoomIsSetAsideForPodsThatAreOnTheirWay(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 4, Zones: oneZone})
	b.Deployment(twin.App{Name: "canary", Replicas: 3, Start: time.Second})
	big := b.StatefulSet(twin.App{Name: "big", Replicas: 4, MilliCPU: 3000, MaxUnavailable: "3", PreStop: 10 * time.Second, Owner: func(o *cluster.Owner) { o.ParallelPods = true }})
	r := newRig(t, b, "temporaryNodes: 2\n"+toN2)
	r.expect(r.run(), progress.Stopped, "nowhere to go")
	r.expectEvictions(big, 2)
	if r.Ready(big) != 4 {
		t.Errorf("a pod was evicted into nothing:\n%s", r.transcript())
	}
}

func TestAPodThatMustFollowAnotherGoesAfterIt(t *testing.T) {
	b := withWeb(t)
	b.StatefulSet(twin.App{Name: "cache"})
	w := b.Deployment(twin.App{Name: "app", Replicas: 2, Spec: func(s *corev1.PodSpec) { s.Affinity = beside("cache") }})
	r := newRig(t, b, `accept: ["downtime:default/statefulset/cache"]`+"\n"+toN2)
	r.finish()
	r.expectFewest(w, 1)
}

// rigWithRival has large pods of another workload take the room at the moment of the first eviction.
func rigWithRival(t *testing.T, b *twin.Builder, pods int) *rig {
	rival := b.StatefulSet(twin.App{Name: "rival", MilliCPU: 3000, Owner: func(o *cluster.Owner) { o.Replicas, o.ParallelPods = 0, true }})
	r := newRig(t, b, toN2)
	r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
		if _, evicts := action.(*cluster.Evict); evicts {
			r.Scale(rival, pods)
		}
		return cluster.Result{}, false
	})
	return r
}

func TestAnAutoscaledTargetIsGrownForAReplacementThatWasCrowdedOut(t *testing.T) {
	for most, outcome := range map[int]progress.Outcome{6: progress.Done, 2: progress.Stopped} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", PerZone: 2, Zones: oneZone, Min: 1, Max: most})
		w := b.Deployment(twin.App{Name: "app", Replicas: 2, MilliCPU: 3000})
		r := rigWithRival(t, b, 2)
		var grownAfter time.Duration
		r.onEvent = func(e progress.Event) {
			if grownAfter == 0 && callIn(plan.Drain, "web-tmp")(e) {
				grownAfter = e.Time.Sub(r.evictions(w)[0].Time)
			}
		}
		r.expect(r.run(), outcome)
		r.expectFewest(w, 1)
		if outcome == progress.Done && (grownAfter < 45*time.Second || grownAfter > time.Minute) {
			t.Errorf("the pool was grown after %s, want just after the autoscaler's turn", grownAfter)
		}
	}
}

func TestTheRoomHeldForAReplacementIsNotInItsWay(t *testing.T) {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Min: 1, Max: 6})
	b.Deployment(twin.App{Name: "app", Replicas: 3, MilliCPU: 3000, Spec: func(s *corev1.PodSpec) { s.Affinity = apart("app", corev1.LabelTopologyZone) }})
	r := rigWithRival(t, b, 3)
	r.expect(r.run(), progress.Done)
}

func TestAnAutoscaledTargetIsGrownUpToItsMaximum(t *testing.T) {
	for most, outcome := range map[int]progress.Outcome{6: progress.Done, 3: progress.Stopped} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", Machine: "e2-standard-8", PerZone: 2, Zones: oneZone, Min: 1, Max: most})
		w := b.Deployment(twin.App{Name: "app", Replicas: 4, MilliCPU: 3000})
		r := newRig(t, b, toN2)
		r.expect(r.run(), outcome)
		r.expectFewest(w, 3)
		if outcome == progress.Done {
			r.expectEnd(false)
		} else if size := r.State().FullestZone("web-tmp"); size != most {
			t.Errorf("the temporary pool has %d nodes, want the maximum of %d", size, most)
		}
	}
}

func TestAutoscalersAreHeldInAnOrderThatNeverLeavesNoneOn(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 3, Min: 1, Max: 5})
	b.Deployment(twin.App{Name: "cart", Replicas: 4})
	r := newRig(t, b, toN2)
	checked := map[string]bool{}
	r.onEvent = func(e progress.Event) {
		if e.Type != progress.EventEvicted {
			return
		}
		checked[e.Step] = true
		source, target := r.State().Pools["web"].Spec.GetAutoscaling(), r.State().Pools["web-tmp"].Spec.GetAutoscaling()
		if e.Step == "drain-temporary" {
			source, target = target, source
		}
		if source.GetEnabled() || !target.GetEnabled() || target.MinNodeCount != 3 || target.MaxNodeCount != 5 {
			t.Errorf("in %s the source autoscales as %v and the target as %v", e.Step, source, target)
		}
	}
	if r.finish(); !checked["drain-original"] || !checked["drain-temporary"] {
		t.Errorf("pods were evicted only in %v", checked)
	}
}

func TestAFinalPoolThatStartsLargerIsShrunkBeforePodsReachIt(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "cart", Replicas: 4})
	r := newRig(t, b, "pools: [{name: web, numNodes: 1, set: {config: {spot: true}}}]")
	r.finish()
	r.expectFewest(w, 3)
	if size := r.State().FullestZone("web"); size != 1 {
		t.Errorf("the final pool has %d nodes in a zone", size)
	}
}

func TestNoPodMovesBeforeTheNewNodesAgentsAreReady(t *testing.T) {
	b := withWeb(t)
	agent := b.DaemonSet(twin.App{Name: "kube-system/proxy"})
	b.Deployment(twin.App{Name: "cart", Replicas: 4})
	r := newRig(t, b, toN2)
	r.Break(agent, "n2-standard-4", twin.CrashLoop)
	r.expect(r.run(), progress.Stopped, "create-temporary", "kube-system/daemonset/proxy", "CrashLoopBackOff")
	r.expectEvictions(nil, 0)
	r.Fix(agent)
	r.finish()
}

func TestWithNoTemporaryNodesPodsGoElsewhereOrWaitByConsent(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Labels: map[string]string{"gpu": "yes"}})
	b.Pool(twin.Pool{Name: "other"})
	free := b.Deployment(twin.App{Name: "cart", Replicas: 3, On: "web"})
	tied := b.StatefulSet(twin.App{Name: "train", Replicas: 3, Selector: map[string]string{"gpu": "yes"}})
	r := newRig(t, b, "temporaryNodes: 0\n"+toN2)
	r.expect(r.run(), progress.Stopped, "downtime:default/statefulset/train")
	r.expectFewest(tied, 3)
	r.finish(accepting("downtime:default/statefulset/train"))
	r.expectFewest(free, 2)
	r.expectWhole(floors{free: 0, tied: 0})
	if n := r.requestedVMs(); n > 0 {
		t.Errorf("%d VMs were asked for", n)
	}
}

func TestStrandedPodsDoNotKeepAHalfMadePoolFromBeingCleared(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Labels: map[string]string{"gpu": "yes"}})
	b.Pool(twin.Pool{Name: "other"})
	b.StatefulSet(twin.App{Name: "train", Replicas: 3, MilliCPU: 3000, Selector: map[string]string{"gpu": "yes"}})
	r := newRig(t, b, "temporaryNodes: 0\n"+toN2)
	r.Cloud().Inject(cloud.Fault{Kind: cloud.PoolError, Verb: cluster.VerbCreatePool, Pool: "web"})
	r.expect(r.run(accepting("downtime:default/statefulset/train")), progress.Stopped)
	r.Cloud().ClearFaults()
	r.finish()
}

func TestStrandedPodsDoNotKeepTheFinalPoolFromShrinking(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 2, Labels: map[string]string{"gpu": "yes"}})
	b.Pool(twin.Pool{Name: "other"})
	b.StatefulSet(twin.App{Name: "train", Replicas: 3, Selector: map[string]string{"gpu": "yes"}})
	r := newRig(t, b, "temporaryNodes: 0\npools: [{name: web, numNodes: 1, set: {config: {spot: true}}}]")
	r.finish(accepting("downtime:default/statefulset/train"))
}
