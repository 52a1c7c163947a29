package preflight_test

import (
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
)

func TestWhatGKEWouldRefuseIsBlocked(t *testing.T) {
	runScenarios(t, []scenario{
		{name: "machine type missing in one zone", build: func(b *twin.Builder) { b.Cloud().Withdraw("europe-west1-d", "n2-standard-4") },
			want: []string{"blocker machine-type:web"}, says: []string{"not offered in europe-west1-d.", "--set 'locations=[europe-west1-b,europe-west1-c]'"}},
		{name: "boot disk", change: "set: {config: {machineType: n4-standard-4}}",
			want: []string{"blocker boot-disk:web", "warning not-checked:quota/CPUS_PER_VM_FAMILY"}, says: []string{"--disk-type hyperdisk-balanced"}},
		{name: "unknown family", change: "set: {config: {machineType: q9-standard-4}}", want: []string{"warning not-checked:boot-disk/web", "warning not-checked:room/web"}},
		{name: "version", edit: func(s *cluster.State) { s.Facts.Versions = []string{"9.9.9-gke.1", "1.33.1-gke.1"} }, want: []string{"blocker version:web"}, says: []string{"--set version=1.33.1-gke.1"}},
		{name: "version of a pool that makes no node", edit: func(s *cluster.State) { s.Facts.Versions = []string{"9.9.9-gke.1"} }, change: "strategy: in-place, set: {config: {labels: {a: b}}}"},
		{name: "a setting of the old family", pool: twin.Pool{Machine: "n1-standard-4", Edit: func(p *containerpb.NodePool) { p.Config.MinCpuPlatform = "Intel Skylake" }},
			want: []string{"warning not-checked:family/web"}, says: []string{"minCpuPlatform"}},
	})
}

func TestCapacityBlocksOnlyAPoolThatCannotGoAlone(t *testing.T) {
	free := func(cpus float64) func(*twin.Builder) {
		return func(b *twin.Builder) {
			b.Pool(twin.Pool{Name: "api", PerZone: 2, Machine: "n2-standard-4"})
			b.Cloud().SetHeadroom("N2_CPUS", cpus)
		}
	}
	two, n2 := twin.Pool{PerZone: 2}, twin.Pool{PerZone: 2, Machine: "n2-standard-4"}
	const relabel = "set: {config: {labels: {a: b}}}"
	reserved := func(count int, machineType string) func(*cluster.State) {
		return func(s *cluster.State) {
			s.Facts.Reservations[cluster.Zonal{Zone: "europe-west1-b", Name: "held"}] = &cluster.Reservation{MachineType: machineType, Count: count, InUse: 1}
		}
	}
	const useReservation = "set: {config: {reservationAffinity: {consumeReservationType: SPECIFIC_RESERVATION, key: compute.googleapis.com/reservation-name, values: [held]}}}"
	runScenarios(t, []scenario{
		{name: "exactly enough for the temporary and the final pool", pool: two, build: free(48)},
		{name: "one CPU short", pool: two, build: free(47), want: []string{"blocker quota:web/N2_CPUS"},
			says: []string{"needs 48 more of the N2_CPUS quota, which has 47 free", "1 node per zone would fit", "--num-nodes 1", "--temporary-nodes 1"}},
		{name: "the original gives its share back", pool: n2, build: free(24), change: relabel},
		{name: "replace needs it once", pool: two, build: free(24), change: "strategy: replace, newName: web2, " + newMachines},
		{name: "two pools that fit one after the other", pool: n2, build: free(24), top: "nodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 0}", change: relabel + "}, {name: api, " + relabel},
		{name: "a later pool frees the room", pool: two, build: free(24), change: newMachines + "}, {name: api, set: {config: {machineType: e2-standard-4}}"},
		{name: "an earlier pool keeps the room", pool: two, build: free(48), change: newMachines + "}, {name: api, set: {config: {machineType: n2-standard-16}}", want: []string{"blocker quota:api/N2_CPUS"}},
		{name: "pod range", edit: func(s *cluster.State) {
			for key, r := range s.Facts.Ranges {
				if key.Name != "" {
					s.Facts.Ranges[key] = cluster.Range{CIDR: r.CIDR, Free: 512, FreeKnown: true}
				}
			}
		}, want: []string{"blocker ip-space:web/pods"}, says: []string{"768 more addresses", "512 free"}},
		{name: "pod range that only GKE tells of", edit: func(s *cluster.State) {
			clear(s.Facts.Ranges)
			s.Pools["web"].Spec.NetworkConfig.PodIpv4RangeUtilization = 0.9999
		}, want: []string{"blocker ip-space:web/pods"}},
		{name: "node range", edit: func(s *cluster.State) {
			for key := range s.Facts.Ranges {
				if key.Name == "" {
					s.Facts.Ranges[key] = cluster.Range{CIDR: "10.0.0.0/29"}
				}
			}
		}, want: []string{"blocker ip-space:web/nodes"}},
		{name: "reservation with room", edit: reserved(3, "e2-standard-4"), change: useReservation},
		{name: "full reservation", edit: reserved(1, "e2-standard-4"), change: useReservation, want: []string{"blocker reservation:web/europe-west1-b/held"}},
		{name: "reservation of other machines", edit: reserved(3, "n1-standard-4"), change: useReservation, want: []string{"blocker reservation:web"}},
	})
}

func TestStrategiesAreWeighed(t *testing.T) {
	app := deployment(twin.App{Replicas: 4})
	runScenarios(t, []scenario{
		{name: "labels are changed in place", build: app, change: "set: {config: {labels: {a: b}}}", want: []string{"note in-place:web"}, says: []string{"--strategy recreate"}},
		{name: "labels need no drain", build: app, top: "strategy: recreate", change: "set: {config: {labels: {a: b}}}", want: []string{"note in-place:web"}, says: []string{"No drain is needed", "moves 4 pods twice and adds 3 nodes"}},
		{name: "GKE could roll it", build: app, want: []string{"note in-place:web"}, says: []string{"after an hour"}},
		{name: "no temporary pool", build: app, top: "temporaryNodes: 0", want: []string{"warning no-temporary-pool:web"}},
	})
	for _, finding := range (scenario{change: "set: {config: {spot: true}}"}).findings(t) {
		if finding.Kind() == "in-place" {
			t.Errorf("an update in place is offered for a field that GKE cannot update: %s", finding.Message)
		}
	}
}

func TestWhatCannotBeReadOrDoneIsSaid(t *testing.T) {
	denied := func(s *cluster.State) { s.Facts.Denied = []string{"create pods/eviction"} }
	runScenarios(t, []scenario{
		{name: "no role for Compute", edit: func(s *cluster.State) {
			clear(s.Facts.Quotas)
			s.Facts.Unread[cluster.TopicQuotas] = "403"
		}, want: []string{"warning not-checked:quota"}, says: []string{"not checked (403)", "compute.regions.get"}},
		{name: "permissions in a plan", edit: denied, want: []string{"warning permissions:kubernetes"}},
		{name: "permissions in a run", edit: denied, real: true, want: []string{"blocker permissions:kubernetes"}, says: []string{"create pods/eviction"}},
		{name: "operations", edit: func(s *cluster.State) {
			s.Operations["a"] = cluster.Operation{ID: "a", Type: containerpb.Operation_UPGRADE_MASTER}
			s.Operations["b"] = cluster.Operation{ID: "b", Type: containerpb.Operation_UPGRADE_NODES, Pool: "other"}
			s.Operations["c"] = cluster.Operation{ID: "c", Type: containerpb.Operation_UPGRADE_NODES, Pool: "web", Done: true}
		}, want: []string{"warning operation:prod"}, says: []string{"running UPGRADE_MASTER on the cluster (a)."}},
	})
}

func TestConcernsOfAnEmptyPlanStillBlock(t *testing.T) {
	p := &plan.Plan{Origin: plan.Origin{Concerns: []plan.Concern{{ID: "iac:x", Blocks: true, Message: "m"}}}}
	if findings := preflight.Check(preflight.Input{State: twin.NewBuilder().State(), Plan: p}); len(findings) != 1 || !findings[0].Blocks() {
		t.Errorf("got %+v", findings)
	}
}

func TestWhatGKEMayDoByItselfIsWarnedOf(t *testing.T) {
	behind := twin.Pool{Edit: func(p *containerpb.NodePool) { p.Version = cloud.PreviousVersion }}
	ownRange := func(additional ...string) func(*cluster.State) {
		return func(s *cluster.State) {
			s.Cluster.IpAllocationPolicy.ClusterSecondaryRangeName = "another"
			s.Cluster.IpAllocationPolicy.AdditionalPodRangesConfig = &containerpb.AdditionalPodRangesConfig{PodRangeNames: additional}
		}
	}
	noGroups := func(s *cluster.State) { s.Pools["web"] = &cluster.Pool{Spec: s.Pools["web"].Spec} }
	const counted = "origin: {tool: pulumi, blocks: {web: \"node_pool[1]\"}, counted: [web]}\n"
	runScenarios(t, []scenario{
		{name: "behind with auto-upgrade", pool: behind, want: []string{"warning auto-upgrade:web"}},
		{name: "behind, but upgraded by the run", pool: behind, change: "set: {version: latest}"},
		{name: "a pod range of its own", edit: ownRange(), want: []string{"warning pod-range:web"}},
		{name: "an additional range of the cluster", edit: ownRange(cloud.DefaultPodRange)},
		{name: "no groups, and no resize", edit: noGroups},
		{name: "no groups", edit: noGroups, change: "numNodes: 5", want: []string{"warning gke-resize:web"}},
		{name: "no groups, and code that sets the count", edit: noGroups, change: "numNodes: 5", top: counted,
			want: []string{"blocker gke-resize:web"}, says: []string{`ignoreChanges: ["nodePools[1].initialNodeCount"]`}},
	})
}

func TestOnlyABlueGreenRollNeedsQuotaForTheWholePool(t *testing.T) {
	blueGreen := twin.Pool{PerZone: 3, Edit: func(p *containerpb.NodePool) {
		p.UpgradeSettings = &containerpb.NodePool_UpgradeSettings{Strategy: containerpb.NodePoolUpdateStrategy_BLUE_GREEN.Enum()}
	}}
	roomForOne := func(b *twin.Builder) { b.Cloud().SetHeadroom("INSTANCES", 1) }
	runScenarios(t, []scenario{
		{name: "a field that always surges", pool: blueGreen, build: roomForOne, change: "strategy: in-place, set: {config: {resourceLabels: {a: b}}}",
			want: []string{"blocker in-place-roll:web"}},
		{name: "any other", pool: blueGreen, build: roomForOne, change: "strategy: in-place, set: {config: {diskSizeGb: 200}}",
			want: []string{"blocker in-place-roll:web", "blocker quota:web/INSTANCES"}},
	})
}
