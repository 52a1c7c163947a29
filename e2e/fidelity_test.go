package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/twin/cloud"
)

// The ways in which a rehearsal and the real scheduler can compare.
const (
	agreedPossible   = "agreed possible"
	agreedImpossible = "agreed impossible"
	warnedOfTies     = "left out, with a warning of tie-breaks"
	missed           = "misses"
	falseAlarm       = "false alarms"
)

// POOLMIGRATE_FIDELITY is the number of clusters. Each one's seed is in the name of its subtest.
func TestRehearsalAgreesWithTheRealScheduler(t *testing.T) {
	t.Parallel()
	clusters, err := strconv.Atoi(cmp.Or(os.Getenv("POOLMIGRATE_FIDELITY"), "4"))
	if err != nil {
		t.Fatalf("POOLMIGRATE_FIDELITY must be a number: %v", err)
	}
	var mu sync.Mutex
	tally := map[string]int{}
	t.Cleanup(func() {
		for _, verdict := range []string{agreedPossible, agreedImpossible, warnedOfTies, missed, falseAlarm} {
			t.Logf("%3d %s", tally[verdict], verdict)
		}
		// Blocking everything, nothing, or warning of everything would otherwise be a way to agree.
		if ran := tally[agreedPossible] + tally[agreedImpossible] + tally[warnedOfTies]; ran >= 40 {
			if min(tally[agreedPossible], tally[agreedImpossible]) < ran/3 || tally[warnedOfTies] > ran/8 {
				t.Error("the clusters are too one-sided, or too many are left out, to show anything")
			}
		}
	})
	for seed := range clusters {
		r := newRandomCluster(seed)
		t.Run(fmt.Sprintf("%d-%s", seed, strings.Join(r.drawn, ",")), func(t *testing.T) {
			t.Parallel()
			verdict := compareWithScheduler(t, r)
			mu.Lock()
			defer mu.Unlock()
			tally[verdict]++
		})
	}
}

func compareWithScheduler(t *testing.T, r *randomCluster) string {
	loop := r.build(t)
	flags := append([]string{"--pool", "web"}, r.flags...)
	if r.replace {
		flags = append(flags, "--strategy", "replace", "--name", "next")
	} else {
		// A change of labels alone would be made in place, and the plain loop always recreates.
		flags = append(flags, "--strategy", "recreate")
	}
	planned := loop.Run("plan", flags...)
	if planned.Code != 0 && planned.Code != 3 {
		planned.Expect(0, "planned")
	}
	var alarms []string
	for _, finding := range planned.Findings {
		// The plain loop takes downtime as they come, and so says nothing about them.
		if finding.Severity == "blocker" && !strings.HasPrefix(finding.ID, "downtime:") {
			alarms = append(alarms, finding.Message)
		}
	}
	stuck := loop.migrate(r)
	t.Logf("%s\nrehearsal: %q\nscheduler: %q", strings.Join(flags, " "), alarms, stuck)
	switch {
	case alarms == nil && planned.Finding("close-fit:") != nil:
		t.Log(planned.Finding("close-fit:").Message)
		return warnedOfTies
	case alarms == nil && stuck == "":
		return agreedPossible
	case alarms != nil && stuck != "":
		return agreedImpossible
	case alarms == nil:
		t.Error("a miss")
		return missed
	}
	t.Error("a false alarm")
	return falseAlarm
}

// plainLoop migrates a pool with nothing of poolmigrate's: it evicts, and sees what the scheduler does.
type plainLoop struct {
	*harness.Cluster
	t *testing.T
	// replicas has every app.
	replicas map[string]int
}

func (r *randomCluster) build(t *testing.T) *plainLoop {
	l := &plainLoop{Cluster: harness.NewRegional(t), t: t, replicas: map[string]int{}}
	l.AddPool(r.original)
	l.Apply(r.agent)
	for claim, zone := range r.disks {
		l.AddDisk(claim, zone, "pd-balanced")
	}
	l.Settle()
	for _, app := range r.apps {
		l.replicas[app.Name] = int(*app.Spec.Replicas)
		l.Apply(app)
	}
	// A pod can be turned down only because its claim or its leader was a moment behind. What still does not fit
	// when it is tried again never fitted, and is no part of the test.
	for try := 0; ; try++ {
		pending := slices.DeleteFunc(l.rest(), func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })
		if len(pending) == 0 {
			break
		}
		if try < 3 {
			l.evict(pending)
			continue
		}
		app := pending[0].Labels[harness.AppLabel]
		delete(l.replicas, app)
		if err := l.Client.AppsV1().Deployments(harness.Namespace).Delete(t.Context(), app, metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	if r.other != nil {
		l.AddPool(r.other)
	}
	l.awaitAgents()
	return l
}

// migrate returns the scheduler's message for a pod that has nowhere to go, if there is one.
func (l *plainLoop) migrate(r *randomCluster) (stuck string) {
	l.AddPool(r.target("next"))
	if stuck := l.empty("web"); stuck != "" || r.replace {
		return stuck
	}
	l.Cloud(func(gke *cloud.Cloud) { gke.RemovePool("web") })
	l.AddPool(r.target("web"))
	return l.empty("next")
}

func (l *plainLoop) awaitAgents() {
	l.Eventually("an agent on every node", func() bool { return l.Ready("agent") == len(l.Nodes("")) })
	l.Settle()
}

// empty takes one pod of every app in each round: the one that found no node, so that it is tried afresh, or else the
// next on the pool. It gives up when a round of nothing but such retries has placed none.
func (l *plainLoop) empty(pool string) (stuck string) {
	l.awaitAgents()
	closed := map[string]bool{}
	for _, node := range l.Nodes(pool) {
		l.Cordon(node.Name, true)
		closed[node.Name] = true
	}
	// Topology spread goes by the taint, which follows the cordon a moment later.
	l.Eventually("the cordons' taints", func() bool {
		return !slices.ContainsFunc(l.Nodes(pool), func(node corev1.Node) bool {
			return !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
		})
	})
	for retried := 0; ; {
		next, pending := map[string]corev1.Pod{}, 0
		for _, pod := range l.rest() {
			app := pod.Labels[harness.AppLabel]
			if _, chosen := next[app]; pod.Spec.NodeName == "" || closed[pod.Spec.NodeName] && !chosen {
				next[app] = pod
			}
			if pod.Spec.NodeName == "" {
				pending, stuck = pending+1, app+": "+whyUnschedulable(&pod)
			}
		}
		switch {
		case len(next) == 0:
			return ""
		case pending == len(next) && pending == retried:
			return stuck
		case pending == len(next):
			retried = pending
		default:
			retried = 0
		}
		if !l.evict(slices.Collect(maps.Values(next))) {
			retried = 0
		}
	}
}

// evict spares a pending pod that the scheduler has come back to meanwhile, and reports whether there was none such.
func (l *plainLoop) evict(pods []corev1.Pod) (all bool) {
	all = true
	for _, pod := range pods {
		var err error
		if pod.Spec.NodeName == "" {
			err = l.Client.CoreV1().Pods(pod.Namespace).Delete(l.t.Context(), pod.Name, *metav1.NewRVDeletionPrecondition(pod.ResourceVersion))
		} else {
			err = l.Evict(&pod)
		}
		if apierrors.IsConflict(err) {
			all = false
		} else if err != nil {
			l.t.Fatal(err)
		}
	}
	return all
}

// rest waits until every app has all its pods, each of them running or turned down by the scheduler, and returns them.
func (l *plainLoop) rest() (pods []corev1.Pod) {
	l.Eventually("the pods to come to rest", func() bool {
		counts := map[string]int{}
		pods = slices.DeleteFunc(l.Pods(""), func(pod corev1.Pod) bool { return pod.Labels[harness.AppLabel] == "agent" })
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning && whyUnschedulable(&pod) == "" {
				return false
			}
			counts[pod.Labels[harness.AppLabel]]++
		}
		return maps.Equal(counts, l.replicas)
	})
	return pods
}

func whyUnschedulable(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return condition.Message
		}
	}
	return ""
}
