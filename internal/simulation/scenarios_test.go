package simulation

import (
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin"
)

// scenario is a migration that exercises a strategy's every step, and the fewest ready pods that it may leave.
type scenario struct {
	name    string
	runbook string
	build   func(*twin.Builder) floors
	// creates is how many pools a run with no fault creates. It deletes as many.
	creates int
}

type floors map[*cluster.Workload]int

var oneZone = []string{"europe-west1-b"}

var scenarios = []scenario{
	{"recreate", "surge: true\nretarget: true\n" + toN2, shop, 2},
	{"replace", "surge: true\nretarget: true\npools: [{name: web, strategy: replace, newName: web-v2, set: {config: {spot: true}}}]", shop, 1},
	{"in-place", "pools: [{name: web, strategy: in-place, set: {config: {labels: {tier: front}, tags: [edge]}, management: {autoRepair: false}}}]", shop, 0},
	{"in-place roll", rollToN2, cartAlone, 0},
	{"two pools", `nodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 0}
pools: [{name: web, set: {config: {spot: true}}}, {name: api, set: {config: {machineType: n2-standard-4}}}]`, twoPools, 4},
	{"a Spot neighbour", toN2, besideSpot, 2},
	{"grown in two zones", "pools: [{name: web, numNodes: 2, set: {config: {machineType: n2-standard-4}}}]", twoZones(1, false), 2},
	{"shrunk with no temporary nodes", "pools: [{name: web, numNodes: 1, temporaryNodes: 0, set: {config: {machineType: n2-standard-4}}}]", twoZones(2, false), 2},
	{"read-only instance groups", "pools: [{name: web, numNodes: 2, set: {config: {machineType: n2-standard-4}}}]", twoZones(1, true), 2},
	{"a wide surge", "surgeWidth: 100%\n" + toN2, func(b *twin.Builder) floors {
		floors := cartAlone(b)
		for cart := range floors {
			floors[cart] = 3
		}
		return floors
	}, 2},
	{"batches", "spareNodes: 1\n" + toN2, withDisksInTwoZones, 2},
	{"batches with no spare node", "spareNodes: 0\npools: [{name: web, strategy: replace, newName: web-v2, set: {config: {diskSizeGb: 200}}}]", fitsOnTwoOfThree, 1},
	{"sole-tenant", "pools: [{name: web, set: {config: {diskSizeGb: 200}}}]", soleTenant, 2},
}

func scenarioNamed(t failer, name string) scenario {
	t.Helper()
	i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
	if i < 0 {
		t.Fatalf("no scenario is named %q", name)
	}
	return scenarios[i]
}

func shop(b *twin.Builder) floors {
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, Min: 1, Max: 5})
	// The autoscaler has grown the pool, so its live size is not its initial count.
	if _, err := b.Cloud().AddNode("web", oneZone[0]); err != nil {
		panic(err)
	}
	b.DaemonSet(twin.App{Name: "kube-system/logs"})
	pinned := map[string]string{cluster.PoolLabel: "web"}
	return floors{
		b.Deployment(twin.App{Name: "shop/cart", Replicas: 3, MaxUnavailable: "1"}):                  2,
		b.Deployment(twin.App{Name: "shop/admin", Start: 8 * time.Second}):                           1,
		b.Deployment(twin.App{Name: "shop/search", Replicas: 2, Selector: pinned}):                   1,
		b.StatefulSet(twin.App{Name: "data/db", Replicas: 2, Disk: "pd-balanced", Selector: pinned}): 1,
	}
}

func cartAlone(b *twin.Builder) floors {
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 2})
	return floors{b.Deployment(twin.App{Name: "shop/cart", Replicas: 3, MaxUnavailable: "1"}): 2}
}

func twoZones(perZone int, groupsReadOnly bool) func(*twin.Builder) floors {
	return func(b *twin.Builder) floors {
		b.Cloud().GroupsReadOnly = groupsReadOnly
		b.Pool(twin.Pool{Name: "web", Zones: []string{"europe-west1-b", "europe-west1-c"}, PerZone: perZone})
		b.Pool(twin.Pool{Name: "other", Zones: oneZone})
		return floors{b.Deployment(twin.App{Name: "shop/cart", On: "web", Replicas: 2, MaxUnavailable: "1"}): 1}
	}
}

func withDisksInTwoZones(b *twin.Builder) floors {
	b.Pool(twin.Pool{Name: "web", Zones: []string{"europe-west1-b", "europe-west1-c"}, PerZone: 1})
	b.DaemonSet(twin.App{Name: "kube-system/logs"})
	return floors{
		b.StatefulSet(twin.App{Name: "data/db", Replicas: 2, MilliCPU: 1500, Disk: "pd-balanced"}):  1,
		b.Deployment(twin.App{Name: "shop/cart", Replicas: 2, MilliCPU: 1500, MaxUnavailable: "1"}): 1,
	}
}

func fitsOnTwoOfThree(b *twin.Builder) floors {
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 3})
	return floors{b.Deployment(twin.App{Name: "shop/cart", Replicas: 4, MilliCPU: 1500, MaxUnavailable: "1"}): 3}
}

func twoPools(b *twin.Builder) floors {
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, Min: 1, Max: 3})
	b.Pool(twin.Pool{Name: "api", Zones: oneZone})
	return floors{
		b.StatefulSet(twin.App{Name: "data/db", Replicas: 3}):                       2,
		b.Deployment(twin.App{Name: "shop/cart", Replicas: 4, MaxUnavailable: "1"}): 3,
	}
}

func besideSpot(b *twin.Builder) floors {
	b.Pool(twin.Pool{Name: "web", Zones: oneZone, PerZone: 2})
	b.Pool(spotPool)
	// No run may stop these pods. They are on the pool that is only tainted.
	b.Deployment(twin.App{Name: "data/scratch", Selector: map[string]string{cluster.PoolLabel: "spot"}, HoldsData: true, Spec: withEmptyDir})
	return floors{
		b.StatefulSet(twin.App{Name: "data/etcd", On: "web", Replicas: 3, Owner: startsInParallel}): 2,
		b.Deployment(twin.App{Name: "shop/cart", On: "web", Replicas: 4, MaxUnavailable: "1"}):      3,
	}
}

func soleTenant(b *twin.Builder) floors {
	b.Cloud().AddTemplate("n2-hosts", "n2-node-80-640", nil)
	if err := b.Cloud().AddGroup(cluster.Zonal{Zone: oneZone[0], Name: "hosts"}, cluster.GroupSpec{Template: "n2-hosts", Size: 1}); err != nil {
		panic(err)
	}
	b.Pool(twin.Pool{Name: "web", Machine: "n2-standard-32", PerZone: 2, Zones: oneZone, Edit: func(p *containerpb.NodePool) { p.Config.NodeGroup = "hosts" }})
	return floors{b.Deployment(twin.App{Name: "shop/cart", Replicas: 2, MaxUnavailable: "1"}): 1}
}

func (s scenario) stage(t failer, seed uint64) (*rig, floors) {
	t.Helper()
	b := twin.NewBuilder()
	floors := s.build(b)
	r := newSeededRig(t, b, s.runbook, seed)
	r.Cloud().GroupsReadOnly = b.Cloud().GroupsReadOnly
	return r, floors
}

func (r *rig) expectFloors(floors floors) {
	r.t.Helper()
	for w, floor := range floors {
		if got := r.FewestReady(w); got < floor {
			r.t.Errorf("%s fell to %d ready, below %d\n%s", w.ID(), got, floor, r.transcript())
		}
	}
}

func (r *rig) expectWhole(floors floors) {
	r.t.Helper()
	for w := range floors {
		if replicas, _ := r.State().Replicas(r.State().Workload(w.UID)); r.Ready(w) != replicas {
			r.t.Errorf("%s ends with %d of %d ready\n%s", w.ID(), r.Ready(w), replicas, r.transcript())
		}
	}
}
