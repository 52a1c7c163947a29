package simulation

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
)

func TestGivingUpOnAReplacementNeverTakesTheLastPod(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "single"})
	r := newRig(t, b, "surge: true\n"+toN2)
	r.Break(w, "n2-standard-4", twin.CrashLoop)
	r.expect(r.run(), engine.Stopped, "CrashLoopBackOff")
	r.expect(r.run(accepting("unready:"+w.ID())), engine.Stopped, "CrashLoopBackOff")
	r.expectFewest(w, 1)
	r.expectOriginalKept()
}

func TestAcceptingUnreadyInAdvanceWidensNoBudget(t *testing.T) {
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

func TestAWorkloadThatARollbackMendsHasItsBudgetAgain(t *testing.T) {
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
			r.expect(r.run(rollback, until("restore-original")), engine.Stopped)
			least, atDelete := r.Ready(w), -1
			before := least
			r.onPoint = func() { least = min(least, r.Ready(w)) }
			r.onEvent = func(e engine.Event) {
				if strings.HasPrefix(e.Message, "Delete pool web-tmp:") {
					atDelete = r.Ready(w)
				}
			}
			r.expect(r.run(), engine.RolledBack)
			if least < floor || atDelete != 8 {
				t.Errorf("%d ready before the last drain, fell to %d, %d at the deletion\n%s", before, least, atDelete, r.story())
			}
		})
	}
}

func TestPodsThatAreLeftBehindWidenNoBudget(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "app", Replicas: 4, Start: 2 * time.Minute, Pod: func(p *cluster.Pod) { p.Finalizers = []string{"example.com/keep"} }})
	r := newRig(t, b, toN2)
	r.HoldFinalizer("example.com/keep", true)
	r.onEvent = func(e engine.Event) {
		if strings.HasPrefix(e.Message, "Delete pool web:") && r.Ready(w) != 4 {
			t.Errorf("deleted with %d ready", r.Ready(w))
		}
	}
	r.finish(accepting("terminating:" + w.ID()))
	r.expectFewest(w, 3)
}

func TestARefusalThatComesAndGoesIsNoProgress(t *testing.T) {
	b := withWeb(t)
	w := b.StatefulSet(twin.App{Name: "kafka", Replicas: 3})
	r := newRig(t, b, toN2)
	r.once(engine.EventStepStarted, "create-final", func() { r.RefuseEvictions(w, -1, cluster.WebhookDenied, "no") })
	r.expect(r.run(), engine.Stopped, "no progress")
}

func TestScalingIsNoProgress(t *testing.T) {
	b := withWeb(t)
	busy := b.Deployment(twin.App{Name: "busy", Replicas: 3})
	b.Deployment(twin.App{Name: "shut", Replicas: 2, MinAvailable: "100%"})
	r := newRig(t, b, toN2)
	n := 0
	var scale func()
	scale = func() { n++; r.Scale(busy, 3+n%2); r.After(4*time.Minute, scale) }
	r.After(time.Minute, scale)
	r.expect(r.run(), engine.Stopped, "no progress")
}

func TestStrandedPodsDoNotKeepAHalfMadePoolFromBeingCleared(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Labels: map[string]string{"gpu": "yes"}})
	b.Pool(twin.Pool{Name: "other"})
	b.StatefulSet(twin.App{Name: "train", Replicas: 3, MilliCPU: 3000, Selector: map[string]string{"gpu": "yes"}})
	r := newRig(t, b, "temporaryNodes: 0\n"+toN2)
	r.Cloud().Inject(cloud.Fault{Kind: cloud.PoolError, Verb: cluster.VerbCreatePool, Pool: "web"})
	r.expect(r.run(accepting("downtime:default/statefulset/train")), engine.Stopped)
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

func TestRollbackRescuesAWorkloadThatFailsInTheSecondDrain(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "cart", Replicas: 4})
	r := newRig(t, b, toN2)
	r.expect(r.run(until("create-final")), engine.Stopped)
	r.Break(w, "n2-standard-4", twin.CrashLoop)
	r.expect(r.run(), engine.Stopped, "CrashLoop")
	r.expect(r.run(rollback), engine.RolledBack)
}

func TestARefusedCreateAdoptsNobodysPool(t *testing.T) {
	r, _ := withCart(t, toN2)
	r.Cloud().Inject(cloud.Fault{Kind: cloud.QuotaRefused, Verb: cluster.VerbCreatePool, Pool: "web", Times: cloud.Always})
	r.expect(r.run(), engine.Stopped, "quota")
	r.Cloud().ClearFaults()
	r.Advance(time.Hour)
	if err := r.Cloud().AddPool(r.plan.Pools[0].Target.NodePool); err != nil {
		t.Fatal(err)
	}
	theirs := r.Cloud().Pool("web").Identity()
	r.expect(r.run(rollback), engine.Stopped, "not a pool that this run can prove")
	if pool := r.Cloud().Pool("web"); pool == nil || !pool.Identity().Same(theirs) {
		t.Errorf("someone else's pool was deleted")
	}
}

func TestNoPodIsTakenThatItsStatefulSetWouldNotMakeAgain(t *testing.T) {
	b := withWeb(t)
	w := b.StatefulSet(twin.App{Name: "db", Replicas: 3, Broken: 1})
	r := newRig(t, b, toN2)
	r.expect(r.run(), engine.Stopped, "start in order", "db-0")
	r.expect(r.run(rollback), engine.RolledBack)
	r.Advance(time.Hour)
	if r.Ready(w) < 2 {
		t.Errorf("%d ready after the rollback, 2 before", r.Ready(w))
	}
}

func TestACustomKindsSizeOutlivesTheProcess(t *testing.T) {
	b := withWeb(t)
	w := b.Custom("Cluster", twin.App{Name: "db", Replicas: 3, Start: time.Minute, PreStop: 20 * time.Second})
	r := newRig(t, b, toN2)
	r.once(engine.EventEvicted, "", func() { r.engine.Send(engine.Stop{}) })
	r.run()
	r.finish()
	r.expectFewest(w, 2)
}

func TestACustomKindThatIsDeletedIsNotWaitedFor(t *testing.T) {
	b := withWeb(t)
	w := b.Custom("Cluster", twin.App{Name: "db", Replicas: 3})
	r := newRig(t, b, toN2)
	r.once(engine.EventStepStarted, "create-final", func() { r.Delete(w) })
	r.finish()
}

func TestAWorkloadPinnedToTwoPoolsIsNeverRolled(t *testing.T) {
	b := withWeb(t)
	b.Pool(twin.Pool{Name: "api"})
	w := b.Deployment(twin.App{Name: "app", Replicas: 6, Spec: func(s *corev1.PodSpec) {
		s.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: cluster.PoolLabel, Operator: "In", Values: []string{"web", "api"}}}}}}}}
	}})
	r := newRig(t, b, "retarget: true\nnodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 0}\npools: [{name: web, set: {config: {spot: true}}}, {name: api, set: {config: {spot: true}}}]")
	r.finish()
	if sets := r.State().Children(w.UID); len(sets) != 1 || strings.Contains(r.story(), "cannot go on") {
		t.Errorf("it ends with %d ReplicaSets:\n%s", len(sets), r.story())
	}
}

func TestOnlyAnAddOnOfOneReplicaIsSparedTheQuestion(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "gke-system/dns", Replicas: 2, Broken: 1})
	r := newRig(t, b, toN2)
	r.expect(r.run(), engine.Stopped, "downtime:"+w.ID())
	r.expectFewest(w, 1)
}

func TestAWorkloadThatIsMendedBeforeTheDrainHasItsBudgetAgain(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "cart", Replicas: 8, Start: time.Minute})
	r := newRig(t, b, toN2)
	for _, pod := range append([]*cluster.Pod{}, r.Workload(w.ID()).Pods...) {
		r.Crash(pod)
	}
	r.expect(r.run(until("check")), engine.Stopped)
	r.Mend(w)
	r.Advance(24 * time.Hour)
	least := r.Ready(w)
	r.onPoint = func() { least = min(least, r.Ready(w)) }
	r.finish()
	if least < 6 {
		t.Errorf("fell from 8 to %d", least)
	}
}

func TestRetargetKeepsAPauseThatWasSetDuringTheRun(t *testing.T) {
	b := withWeb(t)
	w := b.Deployment(twin.App{Name: "app", Replicas: 3, Selector: map[string]string{cluster.PoolLabel: "web"}})
	r := newRig(t, b, "retarget: true\n"+toN2)
	r.expect(r.run(until("create-temporary")), engine.Stopped)
	owner := *r.State().Owner(w.UID)
	owner.Paused = true
	r.State().SetOwner(owner)
	r.expect(r.run(), engine.Done)
	if !r.State().Owner(w.UID).Paused {
		t.Errorf("the pause was lifted")
	}
}

func TestAFinishedPoolsWorkloadHoldsNoOtherPoolUp(t *testing.T) {
	b := withWeb(t)
	b.Pool(twin.Pool{Name: "api", Labels: map[string]string{"is": "api"}})
	a := b.Deployment(twin.App{Name: "a", Replicas: 3, On: "web"})
	b.Deployment(twin.App{Name: "b", Replicas: 3, Selector: map[string]string{"is": "api"}})
	r := newRig(t, b, "maxMoving: 1\nnodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 1}\npools: [{name: web, set: {config: {spot: true}}}, {name: api, set: {config: {spot: true}}}]")
	r.once(engine.EventStepDone, "verify", func() { r.Crash(r.Workload(a.ID()).Pods[0]) })
	r.expect(r.run(), engine.Done)
}
