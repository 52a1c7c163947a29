package rehearse_test

import (
	"strings"
	"testing"
	"time"

	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/twin"
)

func TestAnUpdateInPlaceIsForecastWithThePodsThatItMoves(t *testing.T) {
	const roll, taint = "blocker in-place-roll:web", "blocker no-execute:web"
	for _, test := range []struct {
		name, change, alarm, says string
		// GKE may move a pod again, if it lands on a node whose turn is still to come.
		leastMoves, minReady int
	}{
		{name: "a label", change: "set: {config: {labels: {team: web, tier: front}}}", minReady: 4},
		{name: "more nodes", change: "numNodes: 3", minReady: 4},
		{"a roll", "set: {config: {machineType: n2-standard-4}}", roll, "replaces every node", 4, 3},
		{"fewer nodes", "numNodes: 1", roll, "removes some nodes", 1, 3},
		{"a NoExecute taint", "set: {config: {taints: [{key: a, effect: NO_EXECUTE}]}}", taint, "", 4, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := twin.NewBuilder()
			b.Pool(twin.Pool{Name: "web", PerZone: 2, Zones: oneZone})
			b.Deployment(twin.App{Name: "app", Replicas: 4, MaxUnavailable: "1"})
			if test.alarm == taint {
				b.Pool(twin.Pool{Name: "other", Zones: oneZone})
			}
			review := reviewOf(t, requestFor(t, b.State(), "pools: [{name: web, strategy: in-place, "+test.change+"}]"))
			alarms := map[string][]string{roll: {roll}, taint: {taint, "blocker downtime:default/deployment/app", "warning other-pool:default"}}[test.alarm]
			if test.name == "fewer nodes" {
				alarms = append(alarms, "warning gke-resize:web")
			}
			if text := wantAlarms(t, review, alarms...); !strings.Contains(text, test.says) {
				t.Errorf("the finding does not say %q: %s", test.says, text)
			}
			app := workload(t, review, "app")
			if app.Moves < test.leastMoves || app.Moves > 2*test.leastMoves || app.MinReady != test.minReady || (app.DowntimeSeconds > 1) != (test.minReady == 0) {
				t.Errorf("got %+v", app)
			}
		})
	}
}

func TestAnUpdateInPlaceThatLeavesPodsNoNodeIsBlocked(t *testing.T) {
	const roll = "blocker in-place-roll:web"
	for change, want := range map[string][]string{
		"set: {" + smaller + "}": {roll, "blocker no-room:default/deployment/app"},
		"numNodes: 1":            {roll, "blocker no-room:default/deployment/app", "warning gke-resize:web"},
		"set: {config: {taints: [{key: a, effect: NO_EXECUTE}]}}": {"blocker no-execute:web", "blocker downtime:default/deployment/app", "blocker untolerated:default/deployment/app"},
	} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", PerZone: 2, Zones: oneZone})
		b.Deployment(twin.App{Name: "app", Replicas: 6, MilliCPU: 900})
		text := wantAlarms(t, reviewOf(t, requestFor(t, b.State(), "pools: [{name: web, strategy: in-place, "+change+"}]")), want...)
		if !strings.Contains(text, "its pods are stopped anyway") {
			t.Errorf("%s: the finding does not say what accepting it does: %s", change, text)
		}
	}
}

func TestThePoolGrowsBeforeItIsRolledOntoSmallerMachines(t *testing.T) {
	review := func(more string) *rehearse.Review {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", PerZone: 2, Zones: oneZone})
		b.Deployment(twin.App{Name: "app", Replicas: 6, MilliCPU: 900, MaxUnavailable: "1"})
		return reviewOf(t, requestFor(t, b.State(), "pools: [{name: web, strategy: in-place, "+more+"set: {"+smaller+"}}]"))
	}
	if text := wantAlarms(t, review(""), "blocker in-place-roll:web", "blocker no-room:default/deployment/app"); !strings.Contains(text, "room with --num-nodes 3)") {
		t.Errorf("the finding names no count: %s", text)
	}
	grown := review("numNodes: 3, ")
	wantAlarms(t, grown, "blocker in-place-roll:web")
	if app := workload(t, grown, "app"); app.MinReady != 5 || grown.Forecast.Total.Expected > time.Hour {
		t.Errorf("the PDB was overridden: %+v in %s", app, grown.Forecast.Total.Expected)
	}
}

func TestTheQuotaForARollCountsItsSurgeNode(t *testing.T) {
	// Three nodes go from 4 CPUs to 8, and the last old one is still there when the last new one comes.
	for free, want := range map[float64][]string{15: {"blocker quota:web/CPUS"}, 16: nil} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", PerZone: 3, Zones: oneZone})
		b.Cloud().SetHeadroom("CPUS", free)
		review := reviewOf(t, requestFor(t, b.State(), "pools: [{name: web, strategy: in-place, set: {config: {machineType: e2-standard-8}}}]"))
		wantAlarms(t, review, append(want, "blocker in-place-roll:web")...)
	}
}

func TestPodsThatGoWithTheirNodeAreMovesToo(t *testing.T) {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Zones: oneZone})
	b.Deployment(twin.App{Name: "app", Replicas: 2, MaxUnavailable: "0"})
	review := reviewOf(t, requestFor(t, b.State(), "pools: [{name: web, strategy: in-place, set: {config: {machineType: n2-standard-4}}}]"))
	if app := workload(t, review, "app"); app.Moves != 2 || app.MinReady != 0 {
		t.Errorf("got %+v", app)
	}
}

func TestARollThatRunsOutOfRoomOnTheWayIsNamed(t *testing.T) {
	const roll = "blocker in-place-roll:web"
	for _, test := range []struct {
		most         int
		change, want string
	}{
		{0, "locations: [europe-west1-b, europe-west1-c, europe-west1-d], ", "blocker budget-overridden:default/deployment/app"},
		{10, "", "warning no-room:default/deployment/app"},
	} {
		b := twin.NewBuilder()
		b.Pool(twin.Pool{Name: "web", PerZone: 2, Zones: oneZone, Max: test.most})
		b.Deployment(twin.App{Name: "app", Replicas: 6, MilliCPU: 900, MaxUnavailable: "1"})
		wantAlarms(t, reviewOf(t, requestFor(t, b.State(), "pools: [{name: web, strategy: in-place, set: {"+test.change+smaller+"}}]")), roll, test.want)
	}
}
