package rehearse_test

import (
	"maps"
	"strings"
	"testing"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"

	"cloud.google.com/go/container/apiv1/containerpb"
)

func TestEveryQuotaFixIsOneThatGetsThrough(t *testing.T) {
	const larger, disks = "config: {machineType: e2-standard-8}", "config: {diskSizeGb: 200}"
	for _, test := range []struct {
		name          string
		initial, live int
		free          float64
		// before and after are the pool's entry without and with the advice.
		before, advice, after string
	}{
		{"created larger than it is", 6, 2, 10, "set: {" + disks + "}", "with --set initialNodeCount=2 ", "set: {initialNodeCount: 2, " + disks + "}"},
		{"fewer nodes than it was created with", 4, 4, 20, "set: {" + larger + "}", "--num-nodes 2 --set initialNodeCount=2 ", "numNodes: 2, set: {initialNodeCount: 2, " + larger + "}"},
		{"grown since it was created", 1, 4, 20, "set: {" + larger + "}", "--num-nodes 2, or", "numNodes: 2, set: {" + larger + "}"},
		{"under a new name", 6, 2, 10, "strategy: replace, newName: next, set: {" + disks + "}", "initialNodeCount=2 ", "strategy: replace, newName: next, set: {initialNodeCount: 2, " + disks + "}"},
		{"a roll", 2, 2, 2, "strategy: in-place, set: {" + disks + "}", "maxSurge=0 --set upgradeSettings.maxUnavailable=1",
			"strategy: in-place, set: {upgradeSettings: {maxSurge: 0, maxUnavailable: 1}, " + disks + "}"},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web", PerZone: test.live, Zones: oneZone})
			b.Cloud().SetHeadroom("CPUS", test.free)
			state := b.State()
			state.Pools["web"].Spec.InitialNodeCount = int32(test.initial)
			alarms := func(entry string, want ...string) string {
				return wantAlarms(t, reviewOf(t, requestFor(t, state, "pools: [{name: web, "+entry+"}]")), want...)
			}
			var roll []string
			if strings.Contains(test.before, "in-place") {
				roll = []string{"blocker in-place-roll:web"}
			}
			if text := alarms(test.before, append(roll, "blocker quota:web/CPUS")...); !strings.Contains(text, test.advice) {
				t.Errorf("the finding does not advise %q: %s", test.advice, text)
			}
			alarms(test.after, roll...)
		})
	}
}

func TestEachShortageOffersSpareNodesThatGetThrough(t *testing.T) {
	const change = "pools: [{name: web, set: {initialNodeCount: 0, config: {diskSizeGb: 200}}}]"
	reserved := cluster.Zonal{Zone: oneZone[0], Name: "held"}
	for id, limit := range map[string]func(*cloud.Cloud){
		"quota:web/CPUS":    func(c *cloud.Cloud) { c.SetHeadroom("CPUS", 11) },
		"ip-space:web/pods": func(c *cloud.Cloud) { c.SetPodRange(cloud.DefaultPodRange, "10.8.0.0/21") },
		"reservation:web/" + reserved.String(): func(c *cloud.Cloud) {
			c.SetReservation(reserved, cluster.Reservation{MachineType: "e2-standard-4", Count: 8, InUse: 6})
		},
	} {
		b := twin.NewBuilder()
		b.Cloud().SetReservation(reserved, cluster.Reservation{MachineType: "e2-standard-4", Count: 100})
		b.Pool(twin.Pool{Name: "web", PerZone: 6, Zones: oneZone, Edit: func(pool *containerpb.NodePool) {
			if !strings.HasPrefix(id, "reservation") {
				return
			}
			pool.Config.ReservationAffinity = &containerpb.ReservationAffinity{
				ConsumeReservationType: containerpb.ReservationAffinity_SPECIFIC_RESERVATION, Key: "compute.googleapis.com/reservation-name", Values: []string{"held"},
			}
		}})
		b.Deployment(twin.App{Name: "cart", Replicas: 6})
		limit(b.Cloud())
		blocked := reviewOf(t, requestFor(t, b.State(), change))
		if text := wantAlarms(t, blocked, "blocker "+id); !strings.Contains(text, "--spare-nodes 2") || *blocked.SpareNodesThatFit() != 2 {
			t.Errorf("%s offers: %s", id, text)
		}
		batched := reviewOf(t, requestFor(t, b.State(), "spareNodes: 2\n"+change))
		if wantAlarms(t, batched); batched.Forecast.PeakNodes != 8 {
			t.Errorf("%s: the peak is %d nodes", id, batched.Forecast.PeakNodes)
		}
	}
}

func TestAFallbackGetsTheNodesThatItNeedsOrAFinding(t *testing.T) {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 2, Zones: oneZone, Machine: "e2-standard-8"})
	b.Deployment(twin.App{Name: "cart", Replicas: 6, MilliCPU: 2200})
	state := b.State()
	state.Facts.Machines[cluster.Zonal{Zone: oneZone[0], Name: "n9-typo-8"}] = nil
	review := reviewOf(t, requestFor(t, state, `fallbackMachineTypes: [n2d-standard-8, n2-standard-4, n2-standard-2, n9-typo-8]
pools: [{name: web, set: {config: {machineType: n2-standard-8}}}]`))
	wantAlarms(t, review, "blocker fallback:web/n2-standard-2", "blocker fallback:web/n9-typo-8")
	sizes := map[string]int{}
	for _, fallback := range review.Plan.Pools[0].Fallbacks {
		sizes[fallback.MachineType] = fallback.Size.PerZone
	}
	if want := (map[string]int{"n2d-standard-8": 2, "n2-standard-4": 6}); !maps.Equal(sizes, want) {
		t.Errorf("the sizes are %v, want %v", sizes, want)
	}
}
