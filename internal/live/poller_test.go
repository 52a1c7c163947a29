package live

import (
	"maps"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/e2e/standin"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/twin/cloud"
)

var zonal = cluster.Ref{Project: "shop", Location: "europe-west1-b", Name: "prod"}

func poolSpec(name string) *containerpb.NodePool {
	return &containerpb.NodePool{Name: name, InitialNodeCount: 2, Config: &containerpb.NodeConfig{MachineType: "e2-standard-4"}}
}

// cloudOnly is a world with a poller and a Lease that stays fresh, but no Kubernetes.
func cloudOnly(t *testing.T, hidden ...string) (*World, *standin.Server) {
	t.Helper()
	var err error
	server := standin.Start(zonal, cloud.Options{Times: cloud.UniformTimes(100 * time.Millisecond)})
	t.Cleanup(server.Close)
	server.With(func(gke *cloud.Cloud) { err = gke.AddPool(poolSpec("web")) })
	if err != nil {
		t.Fatal(err)
	}
	server.Hide(hidden...)
	apis, err := dialGoogle(t.Context(), Options{GKEEndpoint: server.GKEEndpoint(), ComputeEndpoint: server.ComputeEndpoint()}, zonal.Project)
	if err != nil {
		t.Fatal(err)
	}
	in := newInbox()
	w := &World{
		client: &Client{googleAPIs: apis, ref: zonal}, state: cluster.NewState(zonal, time.Now()), inbox: in, life: t.Context(),
		watcher: &watcher{}, poller: newPoller(apis, zonal, in), lease: &lease{renewed: time.Now().Add(time.Hour)},
	}
	if err := w.poller.read(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.tasks.Go(func() { w.poller.run(t.Context()) })
	t.Cleanup(func() { w.tasks.Wait(); w.client.Close() })
	w.apply()
	return w, server
}

func waitUntil(t *testing.T, w *World, holds func([]cluster.Result) bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		results, err := w.Wait(t.Context(), deadline)
		if err != nil {
			t.Fatal(err)
		}
		if holds(results) {
			return
		}
	}
	t.Fatal("gave up waiting")
}

func do(t *testing.T, w *World, action cluster.Action) (result cluster.Result) {
	t.Helper()
	w.Start(t.Context(), action)
	waitUntil(t, w, func(results []cluster.Result) bool {
		for _, result = range results {
			if result.Action == action {
				return true
			}
		}
		return false
	})
	return result
}

func TestOperationIsDoneOnlyTogetherWithItsEffect(t *testing.T) {
	t.Parallel()
	for _, hidden := range []string{"", "ListOperations"} {
		w, _ := cloudOnly(t, hidden)
		id := do(t, w, &cluster.CreatePool{Spec: poolSpec("next")}).Operation
		if w.state.Operations[id].Pool != "next" {
			t.Fatalf("operation %q is not in the State with its result", id)
		}
		waitUntil(t, w, func([]cluster.Result) bool { return w.state.Operations[id].Done })
		if pool := w.state.Pools["next"]; pool == nil || pool.Spec.GetStatus() != containerpb.NodePool_RUNNING || pool.Sizes[zonal.Location] != 2 {
			t.Errorf("without %q: the operation is done, but the pool is %+v", hidden, pool)
		}
		if _, unread := w.state.Facts.Unread[cluster.TopicOperations]; unread != (hidden != "") {
			t.Errorf("without %q: unread is %v", hidden, w.state.Facts.Unread)
		}
	}
}

func TestMutationWhoseReplyIsLostIsSentOnce(t *testing.T) {
	t.Parallel()
	w, server := cloudOnly(t)
	server.With(func(gke *cloud.Cloud) { gke.Inject(cloud.Fault{Kind: cloud.LostReply}) })
	if _, err := w.client.gke.DeleteNodePool(t.Context(), &containerpb.DeleteNodePoolRequest{Name: zonal.PoolPath("web")}); !transient(err) {
		t.Errorf("got %v", err)
	}
	if calls := server.Calls()["DeleteNodePool"]; calls != 1 {
		t.Errorf("the delete was sent %d times", calls)
	}
}

func TestOperationThatTheCloudHasForgottenEndsWithNoError(t *testing.T) {
	t.Parallel()
	w, _ := cloudOnly(t)
	do(t, w, &cluster.FollowOperation{ID: "operation-long-ago"})
	waitUntil(t, w, func([]cluster.Result) bool { return w.state.Operations["operation-long-ago"].Done })
	if failure := w.state.Operations["operation-long-ago"].Error; failure != "" {
		t.Error(failure)
	}
}

func TestCloudOutageKeepsTheLastReadingAndEndsWithANewOne(t *testing.T) {
	t.Parallel()
	for phrase, outage := range map[string]error{"unavailable": cloud.ErrUnavailable, "log in again": cloud.ErrExpired} {
		w, server := cloudOnly(t)
		server.With(func(gke *cloud.Cloud) { gke.SetOutage(outage); gke.RemovePool("web") })
		do(t, w, &cluster.RefreshCloud{})
		waitUntil(t, w, func([]cluster.Result) bool { return w.state.CloudOutage != "" })
		if !strings.Contains(w.state.CloudOutage, phrase) || w.state.Pools["web"] == nil {
			t.Errorf("the outage is %q and the pools are %v", w.state.CloudOutage, w.state.Pools)
		}
		server.With(func(gke *cloud.Cloud) { gke.SetOutage(nil) })
		waitUntil(t, w, func([]cluster.Result) bool { return w.state.CloudOutage == "" })
		if len(w.state.Pools) != 0 {
			t.Errorf("the outage is over, but the pools are still %v", w.state.Pools)
		}
	}
}

func TestWithoutComputeSizesAreUnknownAndNotZero(t *testing.T) {
	t.Parallel()
	w, _ := cloudOnly(t, "instanceGroupManagers")
	if w.state.Pools["web"].Sizes != nil || w.state.Facts.Unread[cluster.TopicSizes] == "" {
		t.Errorf("sizes are %v, unread %v", w.state.Pools["web"].Sizes, w.state.Facts.Unread)
	}
}

func TestNothingIsSentOnAStaleLease(t *testing.T) {
	t.Parallel()
	w, server := cloudOnly(t)
	w.lease.renewed = time.Now().Add(-leaseTrusted)
	before := server.Calls()["CreateNodePool"]
	if result := do(t, w, &cluster.CreatePool{Spec: poolSpec("next")}); result.Fault != cluster.NotSent || server.Calls()["CreateNodePool"] != before {
		t.Errorf("got %+v", result)
	}
	if w.state.KubernetesOutage == "" {
		t.Error("the State does not say that its data may be old")
	}
}

func TestHostIsRemovedOnlyIfAFreshReadShowsItEmpty(t *testing.T) {
	t.Parallel()
	w, server := cloudOnly(t)
	at := cluster.Zonal{Zone: zonal.Location, Name: "hosts"}
	var hosts []cluster.Host
	server.With(func(gke *cloud.Cloud) {
		gke.AddTemplate("n2", "n2-node-80-640", nil)
		if err := gke.AddGroup(at, cluster.GroupSpec{Template: "n2", Size: 2}); err != nil {
			t.Error(err)
		}
		hosts = gke.Group(at).Hosts
		gke.AddStranger(at, hosts[0].Name, "licence-server", "n2-standard-4")
	})
	for _, change := range []*cluster.ChangeGroup{
		{Verb: cluster.VerbDeleteGroup, Group: at}, {Verb: cluster.VerbRemoveHosts, Group: at, Remove: []string{hosts[0].Name}},
	} {
		if result := do(t, w, change); result.Fault != cluster.NotSent || !strings.Contains(result.Message, "licence-server") {
			t.Errorf("%s: got %+v", change, result)
		}
	}
	result := do(t, w, &cluster.ChangeGroup{Verb: cluster.VerbRemoveHosts, Group: at, Remove: []string{hosts[1].Name}, RequestID: "6f1c0b1e-0000-4000-8000-000000000001"})
	if result.Fault != "" {
		t.Fatalf("got %+v", result)
	}
	waitUntil(t, w, func([]cluster.Result) bool { return w.state.Operations[result.Operation].Done })
}

func TestUnknownClusterIsBadInputWithTheChoices(t *testing.T) {
	t.Parallel()
	_, server := cloudOnly(t)
	_, err := Describe(t.Context(), Options{Ref: cluster.Ref{Project: "shop", Location: "europe-west1", Name: "prod"}, GKEEndpoint: server.GKEEndpoint()})
	wantError[*display.InputError](t, err, `no cluster "prod" in europe-west1 `, "Choose from: prod (europe-west1-b)")
}

func TestRelistRemovesWhatVanishedAndReplacesWhatWasRecreated(t *testing.T) {
	state, held, pods := cluster.NewState(zonal, time.Now()), map[cluster.Key]*entry{}, kindOf(nil, "pods", required, newSpecTable().podEntry)
	list := func(uids map[string]string) {
		b := &batch{entries: map[cluster.Key]*entry{}, complete: true}
		for suffix, uid := range uids {
			pod := replica(t, suffix)
			pod.UID = types.UID(uid)
			b.entries[keyOf(pod)] = pods.convert(pod)
		}
		b.applyTo(state, held)
		got := map[string]string{}
		for _, pod := range state.Pods() {
			got[strings.TrimPrefix(pod.Name, "db-")] = string(pod.UID)
		}
		if !maps.Equal(got, uids) || len(state.Pods()) != len(uids) {
			t.Errorf("the State has %d pods, %v; want %v", len(state.Pods()), got, uids)
		}
	}
	list(map[string]string{"0": "a", "1": "b", "2": "c"})
	list(map[string]string{"0": "a", "1": "d"})
}

func TestChoicesAreListedForTheProjectOfTheCurrentContext(t *testing.T) {
	t.Parallel()
	_, server := cloudOnly(t)
	o := Options{Kubeconfig: writeFile(t, "config", threeContexts), GKEEndpoint: server.GKEEndpoint(), ComputeEndpoint: server.ComputeEndpoint()}
	if contexts, err := Contexts(o.Kubeconfig); err != nil || len(contexts) != 3 || contexts[0] != (Context{"gke_shop_europe-west1_prod", prod}) {
		t.Errorf("the contexts are %+v, %v", contexts, err)
	}
	if clusters, err := Clusters(t.Context(), o); err != nil || len(clusters) != 1 || clusters[0].GetName() != "prod" {
		t.Errorf("the clusters are %v, %v", clusters, err)
	}
}
