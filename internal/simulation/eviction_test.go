package simulation

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
)

func TestPodsThatNeedConsentStayUntilItIsGivenByName(t *testing.T) {
	for finding, build := range map[string]func(*twin.Builder){
		"bare-pod:ops/pod/debug": func(b *twin.Builder) { b.BarePod(twin.App{Name: "ops/debug"}) },
		"bare-pod:ops/pod/orphan": func(b *twin.Builder) {
			b.BarePod(twin.App{Name: "ops/orphan", Pod: func(p *cluster.Pod) {
				p.Controller = cluster.OwnerRef{UID: "gone", Kind: cluster.KindDaemonSet, Name: "logs"}
			}})
		},
		"not-safe-to-evict:ops/deployment/app": func(b *twin.Builder) {
			b.Deployment(twin.App{Name: "ops/app", Replicas: 2, Annotations: map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}})
		},
		"downtime:ops/rollout/app": func(b *twin.Builder) { b.Custom("Rollout", twin.App{Name: "ops/app"}) },
	} {
		t.Run(finding, func(t *testing.T) {
			b := withWeb(t)
			build(b)
			r := newRig(t, b, "surge: true\n"+toN2)
			r.expect(r.run(), progress.Stopped, finding)
			r.expectEvictions(nil, 0)
			r.finish(accepting(finding))
		})
	}
}

func TestPodsThatBelongToTheNodeOrHaveFinishedAreLeftAlone(t *testing.T) {
	b := withWeb(t)
	b.MirrorPods(twin.App{Name: "kube-system/kube-proxy"})
	b.BarePod(twin.App{Name: "done", Pod: func(p *cluster.Pod) { p.Phase, p.ReadySince = corev1.PodSucceeded, time.Time{} }})
	r := newRig(t, b, toN2)
	r.finish()
	r.expectEvictions(nil, 0)
}

func TestAJobIsWaitedForPastTheStallTimeoutUnlessAccepted(t *testing.T) {
	for evictions, accept := range []string{"", `accept: ["job:default/job/export"]` + "\n"} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web"})
		job := b.Job(twin.App{Name: "export", RunsFor: 2 * time.Hour})
		r := newRig(t, b, accept+toN2)
		result := r.run(until("drain-original"))
		r.expect(result, progress.Stopped, "--until")
		r.expectEvictions(job, evictions)
		if waited := result.Seconds > 3600; waited != (accept == "") {
			t.Errorf("with %q the drain ended after %.0f s", accept, result.Seconds)
		}
	}
}

func TestAPodThatComesBackIsNotEvictedOverAndOver(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Machine: "e2-standard-32", Zones: oneZone})
	w := b.Deployment(twin.App{Name: "sticky", Replicas: 2, MilliCPU: 500, Spec: func(s *corev1.PodSpec) {
		s.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}})
	r := newRig(t, b, toN2)
	r.expect(r.run(), progress.Stopped, "keep coming back", "returns:default/deployment/sticky")
	if n := len(r.evictions(w)); n > 4 {
		t.Errorf("%d evictions", n)
	}
	r.expectOriginalKept()
	r.finish(accepting("returns:default/deployment/sticky"))
}

func TestAFinalizerIsNamedAndNeverStripped(t *testing.T) {
	b := withWeb(t)
	b.Deployment(twin.App{Name: "app", Replicas: 2, Pod: func(p *cluster.Pod) { p.Finalizers = []string{"example.com/keep"} }})
	r := newRig(t, b, toN2)
	r.HoldFinalizer("example.com/keep", true)
	r.expect(r.run(), progress.Stopped, "finalizer example.com/keep", "terminating:default/deployment/app")
	r.expectOriginalKept()
	r.finish(accepting("terminating:default/deployment/app"))
}

func TestADeadNodeIsItsOwnStateWithABoundedWait(t *testing.T) {
	b := withWeb(t)
	db := b.StatefulSet(twin.App{Name: "db", Replicas: 3, Disk: "pd-balanced"})
	r := newRig(t, b, toN2)
	node := db.Pods[0].Node
	r.once(progress.EventStepStarted, "create-temporary", func() { r.Silence(node) })
	r.expect(r.run(), progress.Stopped, "node "+node+" is not Ready", "terminating:default/statefulset/db")
	r.expectFewest(db, 2)
}

func TestEveryRefusalOfAnEvictionGetsItsOwnAnswer(t *testing.T) {
	for fault, lasting := range map[cluster.Fault]string{
		cluster.PDBSpent: "no progress", cluster.PDBStale: "no progress", cluster.Throttled: "throttling",
		cluster.WebhookDenied: "move the pod themselves", cluster.WebhookUnreachable: "backend", cluster.PDBsOverlap: "Narrow the selectors",
		cluster.Unauthenticated: "no progress", cluster.Unknown: "no progress", cluster.Forbidden: "cannot go on",
	} {
		t.Run(string(fault), func(t *testing.T) {
			b := withWeb(t)
			w := b.StatefulSet(twin.App{Name: "kafka", Replicas: 3})
			r := newRig(t, b, toN2)
			asked := map[cluster.Key]int{}
			refusing := true
			r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
				evict, evicts := action.(*cluster.Evict)
				if !evicts || !refusing {
					return cluster.Result{}, false
				}
				asked[evict.Pod]++
				return cluster.Result{Fault: fault, Message: "the server's own words"}, true
			})
			r.expect(r.run(), progress.Stopped, "default/statefulset/kafka", "the server's own words", lasting)
			if len(asked) != 1 {
				t.Errorf("a refusal for one pod led to requests for others: %v", asked)
			}
			refusing = false
			r.RefuseEvictions(w, 1, cluster.Conflict, "try again")
			r.finish()
			r.expectFewest(w, 2)
		})
	}
}

func TestALostEvictionReplyNeverCostsASecondPod(t *testing.T) {
	b := withWeb(t)
	w := b.StatefulSet(twin.App{Name: "db", Replicas: 3, Start: 20 * time.Second})
	r := newRig(t, b, toN2)
	r.LoseReplies(func(a cluster.Action) bool { _, evicts := a.(*cluster.Evict); return evicts })
	r.finish()
	r.expectFewest(w, 2)
}

func TestAPodThatItsOperatorMovesIsNotEvictedAgainByName(t *testing.T) {
	b := withWeb(t)
	w := b.StatefulSet(twin.App{Name: "kafka", Replicas: 3, Start: time.Minute})
	r := newRig(t, b, toN2)
	requests := 0
	r.Intercept(func(action cluster.Action, _ func() cluster.Result) (cluster.Result, bool) {
		evict, evicts := action.(*cluster.Evict)
		if !evicts {
			return cluster.Result{}, false
		}
		requests++
		r.After(2*time.Second, func() { r.DeletePod(r.State().Pod(evict.UID)) })
		return cluster.Result{Fault: cluster.WebhookDenied, Message: "the operator will roll it"}, true
	})
	r.finish()
	r.expectFewest(w, 2)
	if requests != 6 {
		t.Errorf("%d requests for three pods that move twice", requests)
	}
}

func TestAPoolIsNotDeletedBeforeItsVolumesHaveLeft(t *testing.T) {
	b := withWeb(t)
	b.StatefulSet(twin.App{Name: "db", Replicas: 2, Disk: "pd-balanced"})
	r := newRig(t, b, toN2)
	r.SlowDetach(3 * time.Minute)
	drained := func(e progress.Event) bool { return e.Type == progress.EventStepDone && e.Step == "drain-original" }
	expectChecked := r.atEach(drained, func(progress.Event) {
		for _, node := range r.State().NodesOf("web") {
			if len(r.State().AttachedTo(node.Name)) > 0 {
				t.Errorf("the drain ended with a volume on %s", node.Name)
			}
		}
	})
	r.finish()
	expectChecked()
}

func TestALongGracePeriodIsNoStall(t *testing.T) {
	b := withWeb(t)
	grace := int64(3600)
	b.StatefulSet(twin.App{Name: "db", Replicas: 2, PreStop: 50 * time.Minute, Spec: func(s *corev1.PodSpec) { s.TerminationGracePeriodSeconds = &grace }})
	newRig(t, b, toN2).finish()
}

func TestADrainFollowsWhatHappensToItsWorkloadsAndNodes(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*rig, *cluster.Workload)
		fewest int
	}{
		"scaled down": {func(r *rig, w *cluster.Workload) { r.Scale(w, 3) }, 2},
		"scaled up":   {func(r *rig, w *cluster.Workload) { r.Scale(w, 12) }, 7},
		"rolled":      {func(r *rig, w *cluster.Workload) { r.Roll(w) }, 6},
		"deleted":     {func(r *rig, w *cluster.Workload) { r.Delete(w) }, 0},
		"node joins": {func(r *rig, _ *cluster.Workload) {
			if _, err := r.AddNode("web", oneZone[0]); err != nil {
				r.t.Fatalf("%v", err)
			}
		}, 7},
		"node repaired":    {func(r *rig, _ *cluster.Workload) { r.Repair(r.State().NodesOf("web")[5].Name) }, 5},
		"source preempted": {func(r *rig, _ *cluster.Workload) { r.Preempt(r.State().NodesOf("web")[5].Name) }, 5},
		"target preempted": {func(r *rig, _ *cluster.Workload) { r.Preempt(r.State().NodesOf("web-tmp")[0].Name) }, 6},
	} {
		t.Run(name, func(t *testing.T) {
			b := withWeb(t)
			w := b.Deployment(twin.App{Name: "cart", Replicas: 8, MaxUnavailable: "1"})
			r := newRig(t, b, toN2)
			r.Unguard()
			r.once(progress.EventEvicted, "", func() { r.After(7*time.Second, func() { c.happen(r, w) }) })
			r.finish()
			r.expectFloors(floors{w: c.fewest})
		})
	}
}

func TestACordonThatIsNotOursOutlivesARollback(t *testing.T) {
	b := withWeb(t)
	b.Deployment(twin.App{Name: "cart", Replicas: 4})
	node := *b.State().NodesOf("web")[0]
	node.Unschedulable = true
	b.State().SetNode(node)
	r := newRig(t, b, toN2)
	r.expect(r.run(until("drain-original")), progress.Stopped)
	r.expect(r.run(rollback), progress.RolledBack)
	r.expectEnd(true)
	r.expectOriginalKept()
	if transcript := r.transcript(); strings.Contains(transcript, "Uncordon node "+node.Name) || !r.State().Node(node.Name).Unschedulable {
		t.Errorf("the operator's cordon was lifted:\n%s", transcript)
	}
}
