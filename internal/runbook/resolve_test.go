package runbook

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

const spot = "set: {config: {spot: true}}"

func TestPlanIsTheCloneWithTheChangeAtTheLiveSize(t *testing.T) {
	live := webWith(t)
	state := stateOf(live, named(t, "done", "{config: {spot: true}}"))
	equal(t, &plan.Plan{
		Cluster: state.Ref, ClusterID: "c1", MaxConcurrent: 1, Unchanged: []string{"done"}, Revision: plan.CurrentRevision,
		Pools: []*plan.Pool{{
			Name: "web", FinalName: "web", TemporaryName: "web-tmp", Identity: live.GetInstanceGroupUrls(), Strategy: plan.Recreate,
			Original: plan.Spec{NodePool: webWith(t)}, Target: plan.Spec{NodePool: plan.Clone(webWith(t, "{config: {spot: true}}"))},
			Changes:      []plan.Change{{Pool: "web", Field: "config.spot", From: "false", To: "true"}},
			OriginalSize: plan.Size{PerZone: 3}, Size: plan.Size{PerZone: 3}, TemporarySize: plan.Size{PerZone: 3},
		}},
	}, mustResolve(t, web(spot)+"  - {name: done, "+spot+"}", state))
}

func TestChangesThatFollowFromThoseAskedFor(t *testing.T) {
	const tuned = "{config: {diskType: hyperdisk-balanced, bootDisk: {diskType: hyperdisk-balanced, provisionedIops: 4000}}}"
	for name, c := range map[string]struct{ live, keys, want string }{
		"disk twins":          {"{}", "set: {config: {diskSizeGb: 50, bootDisk: {diskType: pd-ssd}}}", "{config: {diskSizeGb: 50, diskType: pd-ssd, bootDisk: {diskType: pd-ssd, sizeGb: 50}}}"},
		"no twin is added":    {"{config: {bootDisk: null}}", "set: {config: {diskSizeGb: 50}}", "{config: {diskSizeGb: 50}}"},
		"IOPS go":             {tuned, "set: {config: {diskType: pd-ssd}}", "{config: {diskType: pd-ssd, bootDisk: {diskType: pd-ssd, provisionedIops: null}}}"},
		"Spot for preemptive": {"{config: {preemptible: true}}", spot, "{config: {spot: true, preemptible: false}}"},
		"image in capitals":   {"{}", "set: {config: {imageType: ubuntu_containerd}}", "{config: {imageType: UBUNTU_CONTAINERD}}"},
		"short version":       {"{}", "set: {version: 1.34}", "{version: 1.34.1-gke.200}"},
		"a field GKE touches": {"{}", "set: {config: {kubeletConfig: {maxParallelImagePulls: 5}}}", "{config: {kubeletConfig: {maxParallelImagePulls: 5}}}"},
		"taint replaced":      {"{}", `addTaints: ["dedicated=api:NoSchedule"]`, "{config: {taints: [{key: dedicated, value: api, effect: NO_SCHEDULE}]}}"},
	} {
		t.Run(name, func(t *testing.T) {
			p := mustResolve(t, web(c.keys), stateOf(webWith(t, c.live)))
			equal(t, plan.Clone(webWith(t, c.live, c.want)), p.Pools[0].Target.NodePool)
		})
	}
}

func TestAChangeThatIsAlreadyMadeIsUnchanged(t *testing.T) {
	for _, keys := range []string{
		"set: {config: {machineType: e2-standard-4, spot: false, flexStart: false, imageType: cos_containerd, labels: {team: shop, absent: null}}}",
		"set: {version: 1.33, autoscaling: {enabled: false}, locations: [europe-west1-c, europe-west1-b]}",
		"set: {config: {serviceAccount: null, metadata: null, kubeletConfig: null, diskSizeGb: null, imageType: null}}",
		`addTaints: ["dedicated=web:NoSchedule"], removeTaints: [absent, "dedicated:NoExecute"]`,
	} {
		p := mustResolve(t, web(keys), stateOf(webWith(t)))
		if !p.Empty() || len(p.Unchanged) != 1 {
			t.Errorf("%s changes %v", keys, lines(p.Pools[0].Changes))
		}
	}
}

func TestReplaceIsUnchangedOnceItIsDone(t *testing.T) {
	for _, naming := range []string{"newName: web-2", "namePrefix: web-"} {
		body := web("strategy: replace, " + naming + ", " + spot)
		pool := mustResolve(t, body, stateOf(webWith(t))).Pools[0]
		equal(t, []string{"name: web -> " + pool.FinalName, "config.spot: false -> true"}, lines(pool.Changes))
		equal(t, pool.FinalName, mustResolve(t, body, stateOf(webWith(t))).Pools[0].Target.GetName())

		done := mustResolve(t, body, stateOf(pool.Target.NodePool))
		if !done.Empty() || done.Unchanged[0] != pool.FinalName {
			t.Errorf("%s: got %+v after the run", naming, done)
		}
		_, err := resolveText(body, stateOf(named(t, pool.FinalName)))
		wantInputError(t, err, `no pool "web"`, "differs in config.spot")
	}
}

func TestSizes(t *testing.T) {
	const scaled = "{autoscaling: {enabled: true, minNodeCount: 4, maxNodeCount: 9}}"
	free, fixed := func(n int) plan.Size { return plan.Size{PerZone: n} }, func(n int) plan.Size { return plan.Size{PerZone: n, Fixed: true} }
	for name, c := range map[string]struct {
		live, keys       string
		empty            bool
		final, temporary plan.Size
	}{
		"below an unchanged minimum": {scaled, spot, false, free(3), free(3)},
		"a new minimum":              {"{}", "strategy: recreate, set: " + scaled, false, free(4), free(4)},
		"above the maximum":          {"{autoscaling: {enabled: true, maxNodeCount: 2}}", spot, false, free(2), free(2)},
		"a total maximum":            {"{autoscaling: {enabled: true, totalMaxNodeCount: 5}}", spot, false, free(2), free(2)},
		"a count":                    {"{}", "strategy: recreate, numNodes: 5", false, fixed(5), fixed(5)},
		"a count of none":            {"{}", "numNodes: 0", false, fixed(0), fixed(0)},
		"a larger initial count":     {"{}", "set: {initialNodeCount: 6}", false, free(6), free(6)},
		"a smaller initial count":    {"{}", "set: {initialNodeCount: 2}", false, free(3), free(3)},
		"a small temporary pool":     {"{}", "temporaryNodes: 1, " + spot, false, free(3), fixed(1)},
		"no temporary pool":          {"{}", "temporaryNodes: 0, " + spot, false, free(3), fixed(0)},
		"an empty pool":              {scaled, "temporaryNodes: 2, " + spot, true, free(0), free(0)},
		"an empty pool that grows":   {"{}", "numNodes: 2", true, fixed(2), free(0)},
		"replace":                    {"{}", "strategy: replace, newName: b", false, free(3), free(0)},
	} {
		t.Run(name, func(t *testing.T) {
			state := stateOf(webWith(t, c.live))
			if c.empty {
				state.Pools["web"].Sizes = map[string]int{zoneB: 0, zoneC: 0}
			}
			pool := mustResolve(t, web(c.keys), state).Pools[0]
			equal(t, []plan.Size{c.final, c.temporary}, []plan.Size{pool.Size, pool.TemporarySize})
		})
	}
}

func TestANodeCountIsAChangeUntilEveryZoneHasIt(t *testing.T) {
	state := stateOf(webWith(t))
	equal(t, []string{"nodeCount: 2, 3 -> 3"}, lines(mustResolve(t, web("numNodes: 3"), state).Pools[0].Changes))
	state.Pools["web"].Sizes[zoneB] = 3
	equal(t, []string{"web"}, mustResolve(t, web("numNodes: 3"), state).Unchanged)
}

func TestAPoolWithNodesIsNotTakenForEmptyWhenItsInstanceGroupsAreStale(t *testing.T) {
	state := stateOf(webWith(t))
	state.Pools["web"].Sizes = map[string]int{}
	state.SetNode(cluster.Node{Name: "a", Labels: map[string]string{cluster.PoolLabel: "web"}})
	equal(t, true, mustResolve(t, web(spot), state).Pools[0].HasTemporaryNodes())
}

func TestMadeNamesAreValidAndCollideWithNothing(t *testing.T) {
	long := strings.Repeat("a", 34) + "-"
	names := []string{long + "bcde", long + "bcdef", long + "tmp", "web", "web-tmp"}
	state, body := stateOf(), "pools:\n"
	for _, name := range names {
		state.Pools[name] = stateOf(named(t, name)).Pools[name]
		body += fmt.Sprintf("  - {name: %s, %s}\n", name, spot)
	}
	state.Pools["last"] = stateOf(named(t, "last")).Pools["last"]
	var made []string
	for _, pool := range mustResolve(t, body+"  - {name: last, strategy: replace, newName: web-tmp2}", state).Pools[:len(names)] {
		made = append(made, pool.TemporaryName)
	}
	equal(t, []string{long + "tmp2", long + "tmp3", long + "tmp4", "web-tmp3", "web-tmp-tmp"}, made)

	id := plan.NewRunID(&plan.Plan{Pools: []*plan.Pool{{Name: names[1]}}}, time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC))
	if !regexp.MustCompile(`^`+names[1]+`-20261225-[a-z0-9]{4}$`).MatchString(id) || !resourceLabelValue.MatchString(id) {
		t.Errorf("the run's ID is %s", id)
	}
}

func TestGKEsRulesAreCheckedBeforeAnythingChanges(t *testing.T) {
	state := stateOf(webWith(t), named(t, "api", "{autoscaling: {enabled: true, minNodeCount: 1, maxNodeCount: 5}}"))
	state.Cluster.IpAllocationPolicy = nil
	api := func(keys string) string { return "pools:\n  - {name: api, " + keys + "}" }
	for body, want := range map[string]string{
		"pools:\n  - {name: wbe, numNodes: 1}": `cluster prod has no pool "wbe". Did you mean "web"? Choose from: api, web`,
		web("set: {}"):                         "no change is asked for",
		web("set: {upgradeSettings: {maxSurge: 95, maxUnavailable: 6}}"):         "is 101, and GKE allows at most 100",
		web("set: {upgradeSettings: {maxSurge: 0}}"):                             "both 0",
		web("numNodes: 2, set: {autoscaling: {enabled: true, maxNodeCount: 3}}"): "does not go with a change of autoscaling",
		web("set: {maxPodsConstraint: {maxPodsPerNode: 64}}"):                    "needs a VPC-native cluster",
		api("set: {autoscaling: {totalMaxNodeCount: 9}}"):                        "exclude each other",
		api("set: {autoscaling: {minNodeCount: 6}}"):                             "minimum, 6, is above its maximum, 5",
		api("numNodes: 6"):                                                                        "between 1 and 5",
		web("set: {autoscaling: {maxNodeCount: 3}}"):                                              "set autoscaling.enabled to true",
		web("set: {autoscaling: {enabled: true}}"):                                                "needs a maximum",
		web("set: {locations: [us-east1-b]}"):                                                     "not a zone of the cluster's region",
		web("set: {config: null}"):                                                                "cannot be removed",
		web("set: {config: {spot: true, preemptible: true}}"):                                     "exclude each other",
		web("set: {config: {diskType: a, bootDisk: {diskType: b}}}"):                              "are one setting",
		web("set: {config: {bootDisk: {provisionedIops: 4000}}}"):                                 "need a boot disk of the type",
		web("set: {config: {nodeImageConfig: {image: ours}}}"):                                    "for a custom image",
		web("set: {config: {taints: [{key: a, effect: 1}, {key: a, effect: 1}]}}"):                "two taints with the key a",
		web("set: {networkConfig: {podRange: more, createPodRange: true}}"):                       "cannot both create one pod range",
		web(`addTaints: ["kubernetes.io/arch=arm64:NoSchedule"]`):                                 "GKE decides",
		web("strategy: in-place, " + spot):                                                        "GKE cannot update config.spot in place",
		web("strategy: replace, " + spot):                                                         "needs a new name",
		web("strategy: in-place, spareNodes: 1, set: {config: {diskSizeGb: 200}}"):                "set upgradeSettings.maxSurge instead",
		web("spareNodes: 1, temporaryNodes: 1, " + spot):                                          "batches size the temporary pool",
		web("spareNodes: -1, " + spot):                                                            "neither auto nor a whole number",
		web("fallbackMachineTypes: [a, a], " + spot):                                              "is given twice",
		web(`fallbackMachineTypes: ["a,b"], ` + spot):                                             "is not one name",
		web("fallbackMachineTypes: [n2-standard-4], set: {config: {machineType: n2-standard-4}}"): "the first choice already",
		web("newName: web-2"):                                                                     "use the replace strategy",
		web("strategy: replace, newName: api"):                                                    "taken by another pool",
		web("strategy: replace, newName: b, temporaryNodes: 1"):                                   "is for the recreate strategy",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := resolveText(body, state)
			wantInputError(t, err, "change.yaml: line 4: ", want)
		})
	}
}

func TestADefaultOfSpareNodesPassesOverAPoolThatIsUpdatedInPlace(t *testing.T) {
	state := stateOf(webWith(t), named(t, "api"))
	p := mustResolve(t, "spareNodes: 1\n"+web(spot)+"  - {name: api, strategy: in-place, set: {config: {diskSizeGb: 200}}}\n", state)
	equal(t, [2]bool{true, false}, [2]bool{p.Pools[0].InBatches(), p.Pools[1].InBatches()})
}

func TestPoolsThatResizeAsAWholeAreRefusedBatches(t *testing.T) {
	bulk := stateOf(webWith(t))
	bulk.Pools["web"].Groups = []cluster.InstanceGroup{{Bulk: true}}
	for want, state := range map[string]*cluster.State{
		"provisioned in bulk": bulk,
		"a GPU slice":         stateOf(webWith(t, "{config: {machineType: a4x-highgpu-4g}, placementPolicy: {policyName: rack}}")),
		"multi-host TPU":      stateOf(webWith(t, "{placementPolicy: {tpuTopology: 2x2x2}}")),
	} {
		_, err := resolveText(web("spareNodes: 1, "+spot), state)
		if refused, is := errors.AsType[*display.RefusedError](err); !is || !strings.Contains(refused.Message, want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

func TestPoolsThatGKEManagesAreRefused(t *testing.T) {
	autopilot, mixed := stateOf(), stateOf(webWith(t))
	autopilot.Cluster.Autopilot = &containerpb.Autopilot{Enabled: true}
	mixed.SetNode(cluster.Node{Name: "a", Labels: map[string]string{cluster.PoolLabel: "web", autopilotNodeLabel: "true"}})
	for want, state := range map[string]*cluster.State{
		"is an Autopilot cluster": autopilot,
		"managed by Autopilot":    mixed,
		"is auto-provisioned":     stateOf(webWith(t, "{autoscaling: {enabled: true, maxNodeCount: 3, autoprovisioned: true}}")),
	} {
		_, err := resolveText(web(spot), state)
		if refused, is := errors.AsType[*display.RefusedError](err); !is || !strings.Contains(refused.Message, want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

func TestSurveyNamesAllThatThePlanNeeds(t *testing.T) {
	runbook := parsed(t, header+"surge: true\nnodeGroups: [{name: hosts, zone: europe-west1-b, nodeTemplate: regions/r/nodeTemplates/n2, size: 1}]\n"+web("retarget: true, "+spot))
	got, err := runbook.Survey(stateOf(webWith(t)))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, cluster.Survey{
		Pools:  []*containerpb.NodePool{webWith(t), plan.Clone(webWith(t, "{config: {spot: true}}"))},
		Groups: []cluster.Zonal{{Zone: zoneB, Name: "hosts"}}, Templates: []string{"n2"}, EditsPods: true, EditsWorkloads: true,
	}, got)
}

func TestNodeGroups(t *testing.T) {
	state := stateOf()
	state.Facts.Templates["gone"] = nil
	state.Groups[cluster.Zonal{Zone: zoneB, Name: "hosts"}] = &cluster.Group{
		GroupSpec: cluster.GroupSpec{Template: "n2", Size: 2, Autoscaling: cluster.GroupAutoscaling{Mode: "OFF"}},
		Hosts:     []cluster.Host{{Name: "a"}, {Name: "b"}},
	}
	for keys, want := range map[string]string{
		"name: hosts, size: 2, nodeTemplate: n2, maintenancePolicy: DEFAULT, autoscalingPolicy: {mode: OFF}": "unchanged",
		"name: absent, delete: true": "unchanged",
		"name: hosts, size: 3":       "[size: 2 -> 3], peak 3, hosts [a b]",
		"name: hosts, size: 1":       "[size: 2 -> 1], peak 2, hosts [a b]",
		"name: hosts, delete: true":  "[nodeTemplate: n2 ->  size: 2 ->  autoscalingPolicy: OFF -> ], peak 2",
		"name: hosts, autoscalingPolicy: {mode: only-scale-out, minNodes: 3, maxNodes: 4}": "[size: 2 -> 3 autoscalingPolicy: OFF -> ONLY_SCALE_OUT, 3 to 4 hosts], peak 3",
		"name: fresh, nodeTemplate: n2, size: 1, description: Ours":                        "[nodeTemplate:  -> n2 size:  -> 1 description:  -> Ours autoscalingPolicy:  -> OFF], peak 1, hosts []",
		"name: fresh, size: 1":                                    "does not exist in that zone",
		"name: fresh, nodeTemplate: gone, size: 1":                `no node template "gone"`,
		"name: hosts, nodeTemplate: c3":                           "never recreated under its VMs",
		"name: hosts, autoscalingPolicy: {mode: ON, maxNodes: 1}": "between 0 and 1",
	} {
		got := "unchanged"
		if p, err := resolveText("nodeGroups: [{zone: "+zoneB+", "+keys+"}]", state); err != nil {
			got = err.Error()
		} else if !p.Empty() {
			got = fmt.Sprintf("%v, peak %d, hosts %v", lines(p.Groups[0].Changes), p.Groups[0].Peak, p.Groups[0].Hosts)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
	_, err := resolveText("nodeGroups: [{name: hosts, size: 3}]", state)
	wantInputError(t, err, "needs a zone")

	state.Facts.Unread[cluster.TopicHosts] = "permission denied"
	if p, err := resolveText("nodeGroups: [{name: unseen, zone: "+zoneB+", delete: true}]", state); err == nil {
		t.Errorf("a group that could not be read was taken for absent: %+v", p)
	}
}
