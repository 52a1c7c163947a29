package e2e

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/live"
	"poolmigrate/internal/twin/cloud"
)

// These tests drive the live world directly, to reach the replies and races that a careful run seldom meets.

type liveWorld struct {
	*live.World
	t      *testing.T
	client *live.Client
	state  *cluster.State
}

func watchLive(t *testing.T, c *harness.Cluster) liveWorld {
	t.Helper()
	client, err := live.Connect(t.Context(), live.Options{Kubeconfig: c.Kubeconfig, GKEEndpoint: c.Server.GKEEndpoint(), ComputeEndpoint: c.Server.ComputeEndpoint()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	world, err := client.Watch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(world.Close)
	return liveWorld{world, t, client, world.Observe()}
}

func (w liveWorld) acquire() (journal []byte) {
	w.t.Helper()
	journal, err := w.Acquire(w.t.Context(), live.Claim{Run: "web-1", Holder: "laptop", Operator: "sre", Over: func([]byte) bool { return false }})
	if err != nil {
		w.t.Fatal(err)
	}
	return journal
}

func (w liveWorld) until(what string, holds func() bool) (results []cluster.Result) {
	w.t.Helper()
	harness.Eventually(w.t, what, func() bool {
		arrived, err := w.Wait(w.t.Context(), time.Now())
		if err != nil {
			w.t.Fatal(err)
		}
		results = append(results, arrived...)
		return holds == nil && len(results) > 0 || holds != nil && holds()
	})
	return results
}

func (w liveWorld) expect(action cluster.Action, fault cluster.Fault, phrase string) {
	w.t.Helper()
	w.Start(w.t.Context(), action)
	if result := w.until(action.String(), nil)[0]; result.Fault != fault || !strings.Contains(result.Message, phrase) {
		w.t.Errorf("%s: got %q, %q; want %q, %q", action, result.Fault, result.Message, fault, phrase)
	}
}

func (w liveWorld) workload(name string) *cluster.Workload {
	all := w.state.Workloads()
	return all[slices.IndexFunc(all, func(workload *cluster.Workload) bool { return workload.Name == name })]
}

func (w liveWorld) evict(app string) *cluster.Evict {
	pod := w.workload(app).Pods[0]
	return &cluster.Evict{Pod: pod.Key(), UID: pod.UID}
}

func TestEveryReplyToAnEvictionIsToldApart(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	proxy := c.Proxy()
	second := harness.MaxUnavailable("twice", 1)
	second.Name = "second"
	c.AddPool(harness.Pool("web", 1))
	c.Apply(harness.Deployment("free", 1), harness.Deployment("shut", 1), harness.MinAvailable("shut", 1),
		harness.Deployment("twice", 1), harness.MaxUnavailable("twice", 1))
	c.Settle()
	// The disruption controller keeps only one of a pod's PDBs up to date, so two at once might never settle.
	c.Apply(second)
	w := watchLive(t, c)
	free := w.evict("free")
	w.expect(free, cluster.NotSent, "not been acquired")
	w.acquire()

	w.expect(w.evict("shut"), cluster.PDBSpent, "shut needs 1 healthy pods")
	w.expect(w.evict("twice"), cluster.PDBsOverlap, "more than one")
	w.expect(&cluster.Evict{Pod: cluster.Key{Namespace: harness.Namespace, Name: "nobody"}, UID: "u"}, cluster.Gone, "not found")
	w.expect(&cluster.Evict{Pod: free.Pod, UID: "an-earlier-pod"}, cluster.Conflict, "UID")

	var sent atomic.Int32
	for fault, causes := range map[cluster.Fault][]metav1.StatusCause{cluster.Throttled: nil, cluster.PDBStale: {{Type: "DisruptionBudget"}}} {
		proxy.Intercept(func(reply http.ResponseWriter, r *http.Request) bool {
			if !strings.HasSuffix(r.URL.Path, "/eviction") {
				return false
			}
			sent.Add(1)
			reply.Header().Set("Retry-After", "1")
			harness.WriteStatus(reply, metav1.Status{Code: http.StatusTooManyRequests, Details: &metav1.StatusDetails{RetryAfterSeconds: 1, Causes: causes}})
			return true
		})
		w.expect(free, fault, "")
	}
	if sent.Load() != 2 {
		t.Errorf("two evictions were sent %d times", sent.Load())
	}
	proxy.Restore()

	var allow atomic.Bool
	setDown := c.AddWebhook(harness.Webhook{Name: "guard", Resource: "pods/eviction", Review: func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		if allow.Load() {
			return nil
		}
		return harness.Deny(http.StatusInternalServerError, "the operator will roll it")
	}})
	w.expect(free, cluster.WebhookDenied, "the operator will roll it")
	setDown(true)
	w.expect(free, cluster.WebhookUnreachable, "guard")
	setDown(false)
	allow.Store(true)
	w.expect(free, "", "")
	w.until("the pod to go", func() bool { return w.state.Pod(free.UID) == nil })
}

func TestEditsReachOnlyTheObjectThatWasObserved(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 2))
	c.Apply(harness.Deployment("cart", 1, harness.Selects(cluster.PoolLabel, "web")), harness.StatefulSet("redis", 1))
	c.Settle()
	w := watchLive(t, c)
	w.acquire()

	node := w.state.Nodes()[0]
	w.expect(&cluster.Cordon{Node: node.Name, UID: "before-a-repair", Run: "web-1"}, cluster.Conflict, "")
	w.expect(&cluster.Cordon{Node: node.Name, UID: node.UID, Run: "web-1"}, "", "")
	w.until("the cordon", func() bool { return node.Unschedulable && node.CordonedBy == "web-1" })
	w.expect(&cluster.Uncordon{Node: node.Name, UID: node.UID}, "", "")
	if left := c.Cordoned(); len(left) > 0 {
		t.Errorf("still cordoned: %v", left)
	}

	cart := w.workload("cart")
	pod := cart.Pods[0]
	hash := pod.Labels[cluster.TemplateHashLabel]
	w.expect(&cluster.Detach{Pod: pod.Key(), UID: "another", ReplicaSet: pod.Controller.UID, Deployment: cluster.OwnerRef{UID: cart.UID, Name: cart.Name}, Hash: hash}, cluster.Conflict, "")
	w.expect(&cluster.Reattach{Pod: pod.Key(), UID: pod.UID, Hash: hash}, "", "")
	w.expect(&cluster.Detach{Pod: pod.Key(), UID: pod.UID, ReplicaSet: pod.Controller.UID, Deployment: cluster.OwnerRef{UID: cart.UID, Name: cart.Name}, Hash: hash}, "", "")
	w.until("a second pod", func() bool { return pod.Detached() && len(cart.Pods) == 2 })

	for name, edit := range map[string]func(*cluster.Editable){
		"cart": func(to *cluster.Editable) { to.NodeSelector, to.Paused = nil, true },
		"redis": func(to *cluster.Editable) {
			to.NodeSelector, to.UpdateStrategy = map[string]string{"a": "b"}, []byte(`{"type":"OnDelete"}`)
		},
	} {
		owner := w.workload(name).Owner
		action := cluster.EditOwner{Kind: owner.Kind, Owner: cluster.Key{Namespace: owner.Namespace, Name: name}, UID: owner.UID, Generation: owner.Generation, To: owner.Editable()}
		edit(&action.To)
		invalid := action
		invalid.To.NodeSelector = map[string]string{"not a key": ""}
		w.expect(&invalid, cluster.Invalid, "nodeSelector")
		w.expect(&action, "", "")
		w.expect(&action, cluster.Conflict, "")
		w.until("the edit", func() bool { return owner.Generation > action.Generation })
		if diff := cmp.Diff(action.To, owner.Editable()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestDeleteIsHeldBackByWhatTheCachesHaveNotSeen(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	proxy := c.Proxy()
	c.AddPool(harness.Pool("web", 1), harness.Pool("idle", 0))
	c.Apply(harness.DaemonSet("logs"))
	c.Settle()
	w := watchLive(t, c)
	w.acquire()
	deletion := &cluster.DeletePool{Name: "web", Identity: w.state.Pools["web"].Identity()}

	w.expect(deletion, cluster.NotSent, "is not cordoned")
	c.Cordon(c.Nodes("web")[0].Name, true)
	w.expect(&cluster.DeletePool{Name: "web", Identity: w.state.Pools["idle"].Identity()}, cluster.NotSent, "no longer the one")
	proxy.Intercept(func(reply http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/api/v1/pods" {
			harness.WriteStatus(reply, metav1.Status{Code: http.StatusInternalServerError})
		}
		return r.URL.Path == "/api/v1/pods"
	})
	w.expect(deletion, cluster.NotSent, "could not be checked")
	proxy.Restore()
	late := harness.BarePod("late")
	late.Spec.NodeName = c.Nodes("web")[0].Name
	c.Apply(late)
	w.expect(deletion, cluster.NotSent, "shop/late is still on")
	if sent := c.Mutations(); len(sent) > 0 {
		t.Fatalf("sent %+v", sent)
	}
	c.Finish("late")
	w.until("the pod to finish", func() bool { return c.Pods("late")[0].Status.Phase == corev1.PodSucceeded })
	w.expect(deletion, "", "")
}

func TestOutageEndsOnlyOnceTheCachesAreCurrent(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	proxy := c.Proxy()
	c.AddPool(harness.Pool("web", 1))
	c.Apply(harness.Deployment("cart", 1))
	c.Settle()
	w := watchLive(t, c)
	w.acquire()
	for phrase, fail := range map[string]func(){"unavailable": proxy.Refuse, "log in again": proxy.Unauthorized} {
		before := w.evict("cart")
		fail()
		w.until("the outage", func() bool { return strings.Contains(w.state.KubernetesOutage, phrase) })
		w.expect(before, cluster.NotSent, "")
		if err := c.Evict(&c.Pods("cart")[0]); err != nil {
			t.Fatal(err)
		}
		c.Eventually("the replacement", func() bool { return len(c.Pods("cart")) == 1 && c.Ready("cart") == 1 })
		if w.Snapshot().Pod(before.UID) == nil {
			t.Error("a failed list emptied the node")
		}
		proxy.Restore()
		w.until("the end of the outage", func() bool { return w.state.KubernetesOutage == "" })
		if pods := w.workload("cart").Pods; len(pods) != 1 || pods[0].UID == before.UID || !pods[0].Ready() {
			t.Errorf("the outage is over, but the pods are still %+v", pods)
		}
	}
}

func TestCommitSurvivesLostRepliesButNotASuccessor(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	proxy := c.Proxy()
	w := watchLive(t, c)
	w.acquire()
	for _, journal := range []string{"created", "updated"} {
		proxy.Intercept(func(reply http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet || !strings.Contains(r.URL.Path, "/configmaps") {
				return false
			}
			proxy.Forward(httptest.NewRecorder(), r)
			reply.WriteHeader(http.StatusBadGateway)
			return true
		})
		if err := w.Commit(t.Context(), []byte("lost")); err == nil || errors.Is(err, cluster.ErrNotOurs) {
			t.Fatalf("with its reply lost, the commit gave %v", err)
		}
		proxy.Restore()
		if err := w.Commit(t.Context(), []byte(journal)); err != nil {
			t.Fatal(err)
		}
	}

	successor := watchLive(t, c)
	if journal := successor.acquire(); string(journal) != "updated" {
		t.Errorf("the successor got %q", journal)
	}
	if err := w.Commit(t.Context(), []byte("too late")); !errors.Is(err, cluster.ErrNotOurs) {
		t.Errorf("after the takeover, the commit gave %v", err)
	}
	runs, err := successor.client.Runs(t.Context())
	want := []live.StoredRun{{ID: "web-1", Holder: "laptop", Operator: "sre", Epoch: 2, Alive: true, Journal: []byte("updated"), Statuses: []string{"", ""}}}
	if diff := cmp.Diff(want, runs); diff != "" || err != nil {
		t.Errorf("%v, runs (-want +got):\n%s", err, diff)
	}
}

func TestSurveyTellsWhatIsAbsentFromWhatCannotBeRead(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 1))
	c.AddDisk("data", harness.Zone, "pd-ssd")
	c.Apply(harness.BarePod("db", harness.Mounts("data")))
	c.Settle()
	target := harness.Pool("web", 1)
	target.Config.MachineType, target.Config.NodeGroup = "n2-standard-8", "hosts"
	target.Config.ReservationAffinity = &containerpb.ReservationAffinity{ConsumeReservationType: containerpb.ReservationAffinity_SPECIFIC_RESERVATION, Values: []string{"none"}}
	in := func(name string) cluster.Zonal { return cluster.Zonal{Zone: harness.Zone, Name: name} }
	c.Cloud(func(gke *cloud.Cloud) {
		gke.Withdraw(harness.Zone, "n2-standard-8")
		gke.AddTemplate("n2", "n2-node-80-640", nil)
		if err := gke.AddGroup(in("hosts"), cluster.GroupSpec{Template: "n2", Size: 1}); err != nil {
			t.Error(err)
		}
	})
	w := watchLive(t, c)
	survey := func() cluster.Facts {
		if err := w.Survey(t.Context(), cluster.Survey{Pools: []*containerpb.NodePool{c.Pool("web"), target}, Templates: []string{"missing"}}); err != nil {
			t.Fatal(err)
		}
		return w.state.Facts
	}

	facts := survey()
	withdrawn, lookedUp := facts.Machines[in("n2-standard-8")]
	if len(facts.Unread)+len(facts.Denied) > 0 || !lookedUp || withdrawn != nil || facts.Machines[in(harness.MachineType)].CPUs != 4 ||
		facts.Quotas["CPUS"].Usage != 4 || len(facts.Ranges) < 2 || len(facts.Versions) == 0 || facts.DiskTypes["disk-data"] != "pd-ssd" ||
		len(facts.Reservations) != 1 || len(facts.Templates) != 2 || facts.Templates["n2"].CPUs != 80 || len(w.state.Groups[in("hosts")].Hosts) != 1 {
		t.Errorf("got %+v", facts)
	}

	c.Server.Hide("GetServerConfig", "machineTypes", "regions", "subnetworks", "disks", "reservations", "nodeGroups")
	facts = survey()
	if len(facts.Unread) != 7 || len(facts.Machines)+len(facts.Reservations)+len(facts.Templates) > 0 {
		t.Errorf("got %+v", facts)
	}
	c.ExpectNoChange()
}

func TestServerThatFallsSilentIsAnOutageThoughTheWatchesStayOpen(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	proxy := c.Proxy()
	w := watchLive(t, c)
	w.acquire()
	back := make(chan struct{})
	proxy.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		select {
		case <-back:
		case <-r.Context().Done():
		}
		return false
	})
	w.until("the outage", func() bool { return w.state.KubernetesOutage != "" })
	w.expect(&cluster.CreatePool{Spec: harness.Pool("next", 1)}, cluster.NotSent, "")
	close(back)
	w.until("the end of the outage", func() bool { return w.state.KubernetesOutage == "" })
}

func TestWatchThatNeverHoldsIsAnOutage(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	c.Proxy().Intercept(func(reply http.ResponseWriter, r *http.Request) bool {
		broken := r.URL.Path == "/api/v1/pods" && r.URL.Query().Has("watch")
		if broken {
			reply.Header().Set("Content-Type", "application/json")
		}
		return broken
	})
	w := watchLive(t, c)
	w.until("the outage", func() bool {
		return strings.Contains(w.state.KubernetesOutage, "read pods: the watch keeps breaking off")
	})
}
