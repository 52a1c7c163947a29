package twin

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

func TestSettledClusterStaysAsItIs(t *testing.T) {
	b := twoPools()
	b.DaemonSet(App{Name: "agent"})
	b.MirrorPods(App{Name: "proxy"})
	b.Deployment(App{Name: "app", Replicas: 4, Broken: 1, MinAvailable: "2"})
	b.StatefulSet(App{Name: "db", Replicas: 3, Disk: "pd-balanced"})
	b.Custom("Cluster", App{Name: "pg", Replicas: 2, MaxUnavailable: "1"})
	b.CronJob(App{Name: "nightly"})
	tw := b.Twin(Options{})
	tw.State().TakeChanges()
	tw.Advance(24 * time.Hour)
	changes := tw.State().TakeChanges()
	equal(t, "anything changed", len(changes.Workloads) > 0 || changes.Nodes || changes.RoomFreed, false)
}

func detachment(pod *cluster.Pod) *cluster.Detach {
	return &cluster.Detach{Pod: pod.Key(), UID: pod.UID, Deployment: cluster.OwnerRef{UID: pod.Workload().UID}, Hash: pod.Labels[cluster.TemplateHashLabel]}
}

func TestDetachedPodServesUntilItsReplacementOpensThePDB(t *testing.T) {
	b := twoPools()
	w := b.Deployment(App{Name: "app", On: "web", MaxUnavailable: "0"})
	tw := b.Twin(Options{})
	cordonPool(t, tw, "web")
	pod := podsOf(tw, w)[0]
	expect(t, tw, detachment(pod), "")
	expect(t, tw, eviction(pod), cluster.PDBSpent)
	tw.Advance(time.Minute)
	expect(t, tw, eviction(pod), "")
	tw.Advance(time.Minute)
	equal(t, "pods", len(podsOf(tw, w)), 1)
	equal(t, "moved", onSpare(tw, w), 1)
	equal(t, "fewest ready", tw.FewestReady(w), 1)
}

func TestReattachedPodOutlivesItsUnreadyReplacement(t *testing.T) {
	b := twoPools()
	w := b.Deployment(App{Name: "app"})
	tw := b.Twin(Options{})
	tw.Break(w, "", ImagePull)
	pod := podsOf(tw, w)[0]
	detach := detachment(pod)
	expect(t, tw, detach, "")
	tw.Advance(time.Minute)
	equal(t, "pods while detached", len(podsOf(tw, w)), 2)
	expect(t, tw, &cluster.Reattach{Pod: pod.Key(), UID: pod.UID, Hash: detach.Hash}, "")
	tw.Advance(time.Minute)
	equal(t, "pods", len(podsOf(tw, w)), 1)
	equal(t, "the original is adopted", !pod.Gone() && pod.Controller.Kind == cluster.KindReplicaSet && !pod.Detached(), true)
}

func TestRolloutReplacesEveryPodWithinItsLimits(t *testing.T) {
	tests := map[string]struct {
		add    func(*Builder, App) *cluster.Workload
		app    App
		fewest int
	}{
		"one replica":    {(*Builder).Deployment, App{}, 1},
		"eight replicas": {(*Builder).Deployment, App{Replicas: 8}, 6},
		"minReady":       {(*Builder).Deployment, App{Replicas: 3, Owner: func(o *cluster.Owner) { o.MinReady = 20 * time.Second }}, 3},
		"recreate":       {(*Builder).Deployment, App{Replicas: 2, Owner: func(o *cluster.Owner) { o.Recreate = true }}, 0},
		"stateful set":   {(*Builder).StatefulSet, App{Replicas: 3, Disk: "pd-ssd"}, 2},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			b := twoPools()
			test.app.Name = "app"
			w := test.add(b, test.app)
			tw := b.Twin(Options{})
			tw.Roll(w)
			tw.Advance(time.Second)
			equal(t, "rolling", tw.State().Owner(w.UID).Rolling, true)
			tw.Advance(time.Hour)
			equal(t, "still rolling", tw.State().Owner(w.UID).Rolling, false)
			equal(t, "ready", tw.Ready(w), len(w.Pods))
			equal(t, "fewest ready", tw.FewestReady(w), test.fewest)
			for _, pod := range w.Pods {
				equal(t, "an outdated pod is left", tw.State().Pod(pod.UID) != nil, false)
			}
		})
	}
}

func TestScalingAndDeletingAreFollowed(t *testing.T) {
	for name, add := range map[string]func(*Builder, App) *cluster.Workload{"deployment": (*Builder).Deployment, "stateful set": (*Builder).StatefulSet} {
		t.Run(name, func(t *testing.T) {
			b := twoPools()
			w := add(b, App{Name: "app", Replicas: 4})
			tw := b.Twin(Options{})
			for _, replicas := range []int{7, 2, 0, 3} {
				tw.Scale(w, replicas)
				tw.Advance(time.Minute)
				equal(t, "pods", len(podsOf(tw, w)), replicas)
				equal(t, "ready", tw.Ready(w), replicas)
			}
			tw.Delete(w)
			tw.Advance(time.Minute)
			equal(t, "pods in the cluster", len(tw.State().Pods()), 0)
		})
	}
}

func edit(t *testing.T, tw *Twin, owner *cluster.Owner, change func(*cluster.Editable)) {
	t.Helper()
	to := owner.Editable()
	change(&to)
	expect(t, tw, &cluster.EditOwner{Kind: owner.Kind, UID: owner.UID, Generation: owner.Generation, To: to}, "")
	tw.Advance(time.Minute)
}

func toSpare(e *cluster.Editable) { e.NodeSelector = map[string]string{cluster.PoolLabel: "spare"} }

func TestTemplateEditRollsUnlessTheReplicaSetGetsItToo(t *testing.T) {
	for _, both := range []bool{true, false} {
		b := twoPools()
		w := b.Deployment(App{Name: "app", Replicas: 2, Selector: map[string]string{cluster.PoolLabel: "web"}})
		tw := b.Twin(Options{})
		d := tw.State().Owner(w.UID)
		expect(t, tw, &cluster.EditOwner{UID: d.UID, Generation: d.Generation + 1}, cluster.Conflict)
		edit(t, tw, d, func(e *cluster.Editable) { e.Paused = true })
		edit(t, tw, d, toSpare)
		equal(t, "moved while paused", onSpare(tw, w), 0)
		if both {
			edit(t, tw, tw.State().Children(d.UID)[0], toSpare)
		}
		edit(t, tw, d, func(e *cluster.Editable) { e.Paused = false })
		if !both {
			equal(t, "moved by the rollout", onSpare(tw, w), 2)
			continue
		}
		expect(t, tw, eviction(podsOf(tw, w)[0]), "")
		tw.Advance(time.Minute)
		equal(t, "moved by one eviction", onSpare(tw, w), 1)
	}
}

func TestOnDeleteStatefulSetChangesOnlyEvictedPods(t *testing.T) {
	b := twoPools()
	w := b.StatefulSet(App{Name: "db", Replicas: 3, Selector: map[string]string{cluster.PoolLabel: "web"}})
	tw := b.Twin(Options{})
	set := tw.State().Owner(w.UID)
	rolling := set.UpdateStrategy
	edit(t, tw, set, func(e *cluster.Editable) {
		toSpare(e)
		e.UpdateStrategy = json.RawMessage(`{"type":"OnDelete"}`)
	})
	expect(t, tw, eviction(podsOf(tw, w)[0]), "")
	tw.Advance(time.Minute)
	equal(t, "moved", onSpare(tw, w), 1)
	edit(t, tw, set, func(e *cluster.Editable) { e.UpdateStrategy = rolling })
	equal(t, "moved once it rolls again", onSpare(tw, w), 3)
}

func TestOrderedStatefulSetWaitsForLowerOrdinals(t *testing.T) {
	b := twoPools()
	w := b.StatefulSet(App{Name: "db", Replicas: 2, Broken: 1})
	tw := b.Twin(Options{})
	expect(t, tw, eviction(podsOf(tw, w)[1]), "")
	tw.Advance(time.Hour)
	equal(t, "pods", len(podsOf(tw, w)), 1)
	tw.Fix(w)
	tw.Advance(time.Minute)
	equal(t, "ready", tw.Ready(w), 2)
}

func TestVolumeFollowsItsPodWithinItsZone(t *testing.T) {
	b := twoPools()
	w := b.StatefulSet(App{Name: "db", On: "web", Disk: "pd-balanced", Start: 10 * time.Second})
	tw := b.Twin(Options{})
	tw.SlowDetach(40 * time.Second)
	cordonPool(t, tw, "web")
	before := tw.State().Node(w.Pods[0].Node)
	expect(t, tw, eviction(w.Pods[0]), "")
	equal(t, "stop, detach and start", timeUntil(t, tw, func() bool { return tw.Ready(w) == 1 }), 51*time.Second)
	after := tw.State().Node(podsOf(tw, w)[0].Node)
	equal(t, "zone", after.Zone(), before.Zone())
	equal(t, "attachments left", len(tw.State().AttachedTo(before.Name)), 0)
	equal(t, "attachments made", len(tw.State().AttachedTo(after.Name)), 1)
}

func TestBrokenPodsStayBrokenAndSoundOnesSound(t *testing.T) {
	b := twoPools()
	w := b.Deployment(App{Name: "app", Replicas: 3, Broken: 1})
	tw := b.Twin(Options{})
	for _, pod := range podsOf(tw, w) {
		expect(t, tw, eviction(pod), "")
		tw.Advance(time.Minute)
		equal(t, "ready", tw.Ready(w), 2)
	}
}

func TestJobFinishesOrSpendsARetry(t *testing.T) {
	b := twoPools()
	patient := b.Job(App{Name: "patient", RunsFor: 3 * time.Minute})
	retried := b.Job(App{Name: "retried", RunsFor: time.Hour})
	failed := b.Job(App{Name: "failed", Owner: func(o *cluster.Owner) { o.RetriesLeft = 0 }})
	tw := b.Twin(Options{})
	expect(t, tw, eviction(retried.Pods[0]), "")
	expect(t, tw, eviction(failed.Pods[0]), "")
	equal(t, "run time", timeUntil(t, tw, podsOf(tw, patient)[0].Finished), 3*time.Minute)
	equal(t, "retries left", tw.State().Owner(retried.UID).RetriesLeft, 5)
	equal(t, "pods of the retried Job", tw.Ready(retried), 1)
	equal(t, "pods of the failed Job", len(podsOf(tw, failed)), 0)
}

func TestOperatorReplacesItsPodAndNobodyABareOne(t *testing.T) {
	b := twoPools()
	custom, bare := b.Custom("Cluster", App{Name: "pg"}), b.BarePod(App{Name: "debug"})
	tw := b.Twin(Options{})
	expect(t, tw, eviction(custom.Pods[0]), "")
	expect(t, tw, eviction(bare.Pods[0]), "")
	tw.Advance(time.Minute)
	equal(t, "ready", tw.Ready(custom), 1)
	equal(t, "pods in the cluster", len(tw.State().Pods()), 1)
}

func TestNoPodIsCreatedWhileAWebhookHasNoBackend(t *testing.T) {
	b := twoPools()
	injector, app := b.Deployment(App{Name: "injector"}), b.Deployment(App{Name: "app"})
	b.Webhook(injector)
	tw := b.Twin(Options{})
	tw.Crash(podsOf(tw, injector)[0])
	expect(t, tw, eviction(app.Pods[0]), "")
	tw.Advance(time.Hour)
	set := tw.State().Children(app.UID)[0]
	equal(t, "pods", len(podsOf(tw, app)), 0)
	equal(t, "the problem names the webhook", strings.Contains(set.Problem.Message, "injector.example.com"), true)
	tw.Fix(injector)
	tw.Advance(time.Minute)
	equal(t, "ready", tw.Ready(app), 1)
	equal(t, "problem", set.Problem, cluster.Problem{})
}

func TestPendingPodSaysWhyAndTakesTheFirstRoom(t *testing.T) {
	b := NewBuilder()
	b.Pool(Pool{Name: "web", Zones: []string{zoneB}})
	w := b.Deployment(App{Name: "app", MilliCPU: 3000})
	tw := b.Twin(Options{})
	tw.Scale(w, 2)
	tw.Advance(time.Minute)
	pending := tw.State().PodsOn("")[0]
	equal(t, "problem", pending.Problem, cluster.Problem{Code: corev1.PodReasonUnschedulable, Message: "0/1 nodes are available: no node has 3 CPU free"})
	if _, err := tw.AddNode("web", zoneB); err != nil {
		t.Fatal(err)
	}
	tw.Advance(time.Minute)
	equal(t, "ready", tw.Ready(w), 2)
}

func TestOwnerThatCouldNotCreatePodsGetsNoMoreThanItHad(t *testing.T) {
	b := twoPools()
	w := b.Deployment(App{Name: "app", Replicas: 3})
	s := b.State()
	s.RemovePod(w.Pods[0].UID)
	s.Children(w.UID)[0].Problem = cluster.Problem{Code: "FailedCreate", Message: "exceeded quota"}
	tw := New(s, Options{})
	expect(t, tw, eviction(w.Pods[0]), "")
	tw.Advance(time.Hour)
	equal(t, "ready", tw.Ready(w), 2)
	equal(t, "problem", tw.State().Children(w.UID)[0].Problem.Message, "exceeded quota")
}
