package e2e

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"poolmigrate/e2e/harness"
)

func (r drainRig) plan(flags ...string) *harness.Result {
	r.t.Helper()
	return r.Run("plan", append([]string{"--pool", "web", "--machine-type", drainTarget}, flags...)...)
}

func (r drainRig) expectBlockers(result *harness.Result, want ...string) {
	r.t.Helper()
	var got []string
	for _, finding := range result.Findings {
		if finding.Severity == "blocker" && !finding.Accepted {
			got = append(got, finding.ID)
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Errorf("the blockers are %v, want %v", got, want)
	}
}

func TestAQuorumThatTurnsUnreadyIsNotEvictedTogether(t *testing.T) {
	quorum := harness.StatefulSet("etcd", 3)
	quorum.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	r := newDrainRig(t, 2, quorum)
	release := r.Hold("etcd")
	run := r.migrate("--until", "drain-original")
	run.Await("evicted", "drain-original")
	pass := r.FailProbe("etcd", harness.MachineType)
	r.Eventually("the other members to turn unready", func() bool { return r.Ready("etcd") == 0 })
	release()
	r.Eventually("the first replacement", func() bool { return r.Ready("etcd") >= 1 })
	r.expectEvictions("etcd", 1, 1)
	pass()
	run.Wait().Expect(4, "stopped").Says("--until")
	r.expectEvictions("etcd", 3, 3)
}

func TestOnlyGKEsOwnNamespacesHoldAddOns(t *testing.T) {
	labelled := func(name, namespace string) *appsv1.Deployment {
		d := harness.Deployment(name, 1, harness.In(namespace))
		d.Labels = map[string]string{"addonmanager.kubernetes.io/mode": "Reconcile"}
		return d
	}
	r := newDrainRig(t, 2, harness.StatefulSet("redis", 1, harness.In("gke-apps")), labelled("copied", "shop"), labelled("metrics-server", "kube-system"))
	r.expectBlockers(r.plan(), "downtime:gke-apps/statefulset/redis", "downtime:shop/deployment/copied")
}

func TestEachChildOfACustomResourceKeepsItsLastPod(t *testing.T) {
	master, data := harness.StatefulSet("master", 1), harness.StatefulSet("data", 1)
	master.OwnerReferences, data.OwnerReferences = operatorRef("Search", "logs"), operatorRef("Search", "logs")
	r := newDrainRig(t, 2, master, data)
	r.expectBlockers(r.plan(), "downtime:shop/statefulset/master", "downtime:shop/statefulset/data")
}

func TestAChildOfACustomResourceKeepsItsMinReadySeconds(t *testing.T) {
	harness.Long(t)
	const minReady = 3
	rollout := rolloutOf("argo", 3)
	rollout.Spec.MinReadySeconds = minReady
	r := newDrainRig(t, 2, rollout)
	r.migrate("--until", "drain-original").Wait().Expect(4, "stopped")
	r.expectEvictions("argo", 3, 3)
	for i, evictions := 1, r.evictions("argo"); i < len(evictions); i++ {
		if apart := evictions[i].At.Sub(evictions[i-1].At); apart < minReady*time.Second {
			t.Errorf("evictions %d and %d were %s apart", i, i+1, apart)
		}
	}
}

func TestAHealthCheckDoesNotProlongAnAcceptedDowntime(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("cart", 2))
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if r.Ready("cart") == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer site.Close()
	r.expectDone(r.migrate("--temporary-nodes", "0", "--accept", "downtime:*", "--health-check", site.URL, "--stall-timeout", "20s"))
	if fewest := r.FewestReady("cart"); fewest != 0 {
		t.Errorf("the check never failed, since %d pods stayed ready", fewest)
	}
}

func TestTheRunsHealthCheckNeverHoldsItsRollback(t *testing.T) {
	harness.Long(t)
	r := newDrainRig(t, 2, harness.Deployment("cart", 2))
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	r.stopBeforeDrain("--health-check", site.URL)
	site.Close()
	r.Run("rollback", "--yes", "--stall-timeout", "10s").Expect(0, "rolled-back")
	if cordoned := r.Cordoned(); len(cordoned) > 0 {
		t.Errorf("%v are still cordoned", cordoned)
	}
}

func TestARunFromAPodOnThePoolIsRefused(t *testing.T) {
	r := newDrainRig(t, 1, harness.Job("ci"))
	from := func(command string, flags ...string) *harness.Result {
		cmd := r.Command(command, append(flags, "--pool", "web", "--machine-type", drainTarget, "-o", "json")...)
		cmd.Env = append(cmd.Env, "HOSTNAME="+r.Pods("ci")[0].Name)
		return harness.Start(t, cmd).Wait()
	}
	if from("plan").Expect(0, "planned").Finding("own-pod:web") == nil {
		t.Fatal("the plan does not warn")
	}
	from("run", "--yes", "--accept", "*").Expect(3, "refused").Says("is running in pod shop/ci-", "outside the cluster")
	if sent := r.Mutations(); len(sent) > 0 {
		t.Errorf("sent %+v", sent)
	}
}
