package runbook

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/display"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

func TestAPoolThatCannotBeSizedByCountIsRefused(t *testing.T) {
	const flexStart, tpuSlice = "{initialNodeCount: 0, config: {flexStart: true}}", "{placementPolicy: {tpuTopology: 2x2x2}}"
	for name, c := range map[string]struct {
		live, change, says string
		empty              bool
	}{
		"flex-start with nodes":    {live: flexStart, change: spot, says: "when it is empty"},
		"queued with nodes":        {live: "{queuedProvisioning: {enabled: true}}", change: spot, says: "when it is empty"},
		"becomes flex-start":       {live: "{}", change: "set: {config: {flexStart: true}}", says: "when it is empty"},
		"empty, but given a count": {live: flexStart, change: "numNodes: 1", says: "no node count", empty: true},
		"empty":                    {live: flexStart, change: spot, empty: true},
		"a label in place":         {live: flexStart, change: "strategy: in-place, set: {config: {labels: {a: b}}}"},
		"a TPU slice":              {live: tpuSlice, change: spot, says: "topology"},
	} {
		t.Run(name, func(t *testing.T) {
			state := stateOf(webWith(t, "{autoscaling: {enabled: true, minNodeCount: 0, maxNodeCount: 5}}", c.live))
			if c.empty {
				state.Pools["web"].Sizes = map[string]int{zoneB: 0, zoneC: 0}
			}
			_, err := resolveText(web(c.change), state)
			if _, refused := errors.AsType[*display.RefusedError](err); c.says == "" && err != nil || c.says != "" && (!refused || !strings.Contains(err.Error(), c.says)) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestTheLeastBootDiskDependsOnTheVersion(t *testing.T) {
	for _, c := range []struct {
		version string
		gb      int
		refused bool
	}{{"1.34.1-gke.200", 11, true}, {"1.34.1-gke.200", 12, false}, {"1.36.3-gke.1480000", 14, true}, {"1.37.0-gke.1", 15, false}} {
		_, err := resolveText(web(fmt.Sprintf("set: {config: {diskSizeGb: %d}}", c.gb)), stateOf(webWith(t, "{version: "+c.version+"}")))
		if (err != nil) != c.refused {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

const withGPU = "{config: {accelerators: [{acceleratorType: nvidia-l4, acceleratorCount: 1}], taints: [{key: nvidia.com/gpu, value: present, effect: NO_SCHEDULE}]}}"

func TestTheGPUTaintFollowsWhatGKEWouldDo(t *testing.T) {
	for name, c := range map[string]struct {
		change         string
		alone, tainted bool
	}{
		"kept":                                {spot, true, true},
		"left out of a new list":              {"set: {config: {taints: [{key: a, effect: NO_SCHEDULE}]}}", false, true},
		"left out where GKE would not add it": {"set: {config: {taints: [{key: a, effect: NO_SCHEDULE}]}}", true, false},
		"gone with the GPUs":                  {"set: {config: {accelerators: null}}", false, false},
	} {
		state := stateOf(webWith(t, withGPU), named(t, "other"))
		if c.alone {
			delete(state.Pools, "other")
		}
		if target := mustResolve(t, web(c.change), state).Pools[0].Target.NodePool; plan.HasTaint(target, machine.GPUTaint()) != c.tainted {
			t.Errorf("%s: the taints are %v", name, target.GetConfig().GetTaints())
		}
	}
}

func TestAStoredPlanThatLeftTheGPUTaintToGKEGetsIt(t *testing.T) {
	for revision, want := range map[int]bool{0: true, plan.CurrentRevision: false} {
		p := mustResolve(t, web(spot), stateOf(webWith(t, withGPU)))
		p.Revision, p.Pools[0].Target.Config.Taints = revision, nil
		if p.Upgrade(); plan.HasTaint(p.Pools[0].Target.NodePool, machine.GPUTaint()) != want {
			t.Errorf("revision %d has the taints %v", revision, p.Pools[0].Target.GetConfig().GetTaints())
		}
	}
}

func TestTheNetworksOfAnAcceleratorProfileAreLeftToGKE(t *testing.T) {
	for profile, want := range map[string]int{"auto": 0, "": 1} {
		live := &containerpb.NodePool{NetworkConfig: &containerpb.NodeNetworkConfig{
			AcceleratorNetworkProfile: profile, AdditionalNodeNetworkConfigs: []*containerpb.AdditionalNodeNetworkConfig{{Network: "n"}},
		}}
		if got := len(plan.Clone(live).GetNetworkConfig().GetAdditionalNodeNetworkConfigs()); got != want {
			t.Errorf("with the profile %q the clone has %d networks", profile, got)
		}
	}
}
