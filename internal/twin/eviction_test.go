package twin

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

func TestEvictionGetsTheReplyOfTheRealAPI(t *testing.T) {
	tests := map[string]struct {
		app   App
		build func(*Builder)
		want  cluster.Fault
	}{
		"no PDB":                         {app: App{}},
		"room in the PDB":                {app: App{Replicas: 3, MaxUnavailable: "1"}},
		"one replica may be unavailable": {app: App{MaxUnavailable: "10%"}},
		"half of one replica rounds up":  {app: App{MinAvailable: "50%"}, want: cluster.PDBSpent},
		"a PDB that never allows":        {app: App{Replicas: 3, MaxUnavailable: "0"}, want: cluster.PDBSpent},
		"broken pods hold their own PDB": {app: App{Replicas: 2, Broken: 2, MaxUnavailable: "1"}, want: cluster.PDBSpent},
		"a broken pod of a healthy PDB":  {app: App{Replicas: 2, Broken: 1, MinAvailable: "1"}},
		"broken pods are always allowed": {app: App{Replicas: 2, Broken: 2}, build: func(b *Builder) {
			b.PDB("app", nil, "", "1").AlwaysAllowUnready = true
		}},
		"a pending pod needs no PDB": {app: App{MinAvailable: "1", Broken: 1, Pod: func(p *cluster.Pod) { p.Phase = corev1.PodPending }}},
		"two PDBs": {app: App{Replicas: 3, MaxUnavailable: "1"}, want: cluster.PDBsOverlap, build: func(b *Builder) {
			b.PDB("all", nil, "", "1")
		}},
		"a terminating namespace": {want: cluster.NamespaceTerminating, build: func(b *Builder) {
			b.State().Namespaces["default"] = cluster.Namespace{Terminating: true}
		}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			b := twoPools()
			test.app.Name = "app"
			w := b.Deployment(test.app)
			if test.build != nil {
				test.build(b)
			}
			tw := b.Twin(Options{})
			pod := tw.State().Pod(w.Pods[0].UID)
			expect(t, tw, eviction(pod), test.want)
			equal(t, "terminating", pod.Terminating(), test.want == "")
		})
	}
}

func TestPDBIsSpentAtOnceAndReturnsWithTheReplacement(t *testing.T) {
	b := twoPools()
	w := b.Deployment(App{Name: "app", Replicas: 4, MaxUnavailable: "1", Start: 8 * time.Second})
	tw := b.Twin(Options{})
	session, pods := tw.Connect(), podsOf(tw, w)
	session.Start(t.Context(), eviction(pods[0]))
	session.Start(t.Context(), eviction(pods[1]))
	results, _ := session.Wait(t.Context(), tw.State().Now.Add(time.Minute))
	equal(t, "results of one instant", len(results), 2)
	equal(t, "first", results[0].Fault, "")
	equal(t, "second", results[1].Fault, cluster.PDBSpent)

	pdb := pods[1].PDBs()[0]
	equal(t, "time until the PDB reopens", timeUntil(t, tw, func() bool { return pdb.Status.Allowed == 1 }), 8*time.Second)
	equal(t, "fewest ready", tw.FewestReady(w), 3)
}

func TestPDBOverAJobCannotBeWorkedOut(t *testing.T) {
	b := twoPools()
	w := b.Job(App{Name: "report", MaxUnavailable: "1"})
	tw := b.Twin(Options{})
	pod := podsOf(tw, w)[0]
	expect(t, tw, eviction(pod), cluster.PDBSpent)
	equal(t, "sync failed", pod.PDBs()[0].Status.SyncFailed != "", true)
}

func TestEditedPDBIsStaleUntilItsControllerHasSeenIt(t *testing.T) {
	b := twoPools()
	w := b.Deployment(App{Name: "app", Replicas: 3, MaxUnavailable: "1"})
	tw := b.Twin(Options{})
	tw.Advance(time.Second)
	pod := podsOf(tw, w)[0]
	tw.After(tick, func() { tw.SetPDB(*pod.PDBs()[0]) })
	expect(t, tw, eviction(pod), cluster.PDBStale)
	tw.Advance(time.Second)
	expect(t, tw, eviction(pod), "")
}

func TestStaleUIDNeverEvictsAnotherPod(t *testing.T) {
	b := twoPools()
	db, app := b.StatefulSet(App{Name: "db"}), b.Deployment(App{Name: "app"})
	tw := b.Twin(Options{})
	ofDB, ofApp := eviction(podsOf(tw, db)[0]), eviction(podsOf(tw, app)[0])
	expect(t, tw, ofDB, "")
	expect(t, tw, ofApp, "")
	tw.Advance(time.Minute)
	expect(t, tw, ofDB, cluster.Conflict)
	expect(t, tw, ofApp, cluster.Gone)
	equal(t, "ready", tw.Ready(db)+tw.Ready(app), 2)
}

func TestPodStopsInItsPreStopSleepAndASecond(t *testing.T) {
	exec := func(command ...string) func(*corev1.PodSpec) {
		return func(s *corev1.PodSpec) {
			s.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}}
		}
	}
	tests := map[string]struct {
		app     App
		slowest bool
		want    time.Duration
	}{
		"no hook":               {want: time.Second},
		"sleep action":          {app: App{PreStop: 7 * time.Second}, want: 8 * time.Second},
		"sleep command":         {app: App{Spec: exec("/bin/sleep", "4")}, want: 5 * time.Second},
		"sleep in a shell":      {app: App{Spec: exec("sh", "-c", "sleep 10s; nginx -s quit")}, want: 11 * time.Second},
		"longer than its grace": {app: App{PreStop: time.Hour}, want: 30 * time.Second},
		"upper bound":           {slowest: true, want: 30 * time.Second},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			b := twoPools()
			test.app.Name = "app"
			w := b.Deployment(test.app)
			tw := b.Twin(Options{Slowest: test.slowest})
			pod := podsOf(tw, w)[0]
			expect(t, tw, eviction(pod), "")
			equal(t, "stop time", timeUntil(t, tw, func() bool { return pod.Gone() }), test.want)
		})
	}
}

func TestPodStaysWhileItsFinalizerIsHeld(t *testing.T) {
	b := twoPools()
	w := b.Deployment(App{Name: "app", Pod: func(p *cluster.Pod) { p.Finalizers = []string{"example.com/keep"} }})
	tw := b.Twin(Options{})
	tw.HoldFinalizer("example.com/keep", true)
	pod := podsOf(tw, w)[0]
	expect(t, tw, eviction(pod), "")
	tw.Advance(time.Hour)
	equal(t, "exists with no containers", !pod.Gone() && !pod.ContainersRunning, true)

	second := New(tw.Snapshot(), Options{})
	second.Advance(time.Hour)
	equal(t, "stays in a twin of that cluster", second.State().Pod(pod.UID) != nil, true)

	tw.HoldFinalizer("example.com/keep", false)
	equal(t, "exists", !pod.Gone(), false)
}
