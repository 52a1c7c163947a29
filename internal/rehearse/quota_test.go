package rehearse_test

import (
	"strings"
	"testing"

	"poolmigrate/internal/twin"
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
