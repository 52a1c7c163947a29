package runbook

import (
	"encoding/json"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protowire"

	"poolmigrate/internal/plan"
)

func TestCloneKeepsEverySettingAndClearsWhatGKEFillsIn(t *testing.T) {
	live := webWith(t)
	want := webWith(t, `{config: {nodeImageConfig: null, resourceLabels: {goog-gke-node-pool-provisioning-model: null}},
		networkConfig: {podIpv4CidrBlock: null}, management: {upgradeOptions: null}}`)
	want.SelfLink, want.InstanceGroupUrls, want.Status, want.PodIpv4CidrSize, want.Etag = "", nil, 0, 0, ""
	want.Config.EffectiveCgroupMode, want.NetworkConfig.PodIpv4RangeUtilization = 0, 0
	equal(t, want, plan.Clone(live))
	equal(t, webWith(t), live)
}

func TestCloneDropsOnlyTheTaintsAndLabelsThatGKEWouldAddAgain(t *testing.T) {
	const gpuTaint = `"taints": [{"key": "nvidia.com/gpu", "value": "present", "effect": "NO_SCHEDULE"}]`
	const armTaint = `"taints": [{"key": "kubernetes.io/arch", "value": "arm64", "effect": "NO_SCHEDULE"}]`
	for name, c := range map[string]struct{ live, want string }{
		"GPU pool":             {live: `"accelerators": [{"acceleratorCount": 1}], ` + gpuTaint},
		"GPU taint, no GPU":    {live: gpuTaint},
		"Arm":                  {armTaint + `, "spot": true`, `"spot": true`},
		"Arm taint is the own": {live: armTaint + `, "taintConfig": {"architectureTaintBehavior": "NONE"}`},
		"custom image":         {live: `"imageType": "CUSTOM_CONTAINERD", "nodeImageConfig": {"image": "ours"}`},
		"tuned hyperdisk":      {live: `"bootDisk": {"diskType": "hyperdisk-balanced", "provisionedIops": 4000}`},
		"sandbox": {
			`"sandboxConfig": {"type": "GVISOR"}, "labels": {"sandbox.gke.io/runtime": "gvisor"},
			 "taints": [{"key": "sandbox.gke.io/runtime", "value": "gvisor", "effect": "NO_SCHEDULE"}]`,
			`"sandboxConfig": {"type": "GVISOR"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.want == "" {
				c.want = c.live
			}
			equal(t, poolOf(t, `{"config": {`+c.want+`}}`), plan.Clone(poolOf(t, `{"config": {`+c.live+`}}`)))
		})
	}
}

func TestFieldsNewerThanTheLibrarySurviveThePlanAndItsJournal(t *testing.T) {
	newer := protowire.AppendString(protowire.AppendTag(nil, 9999, protowire.BytesType), "from the future")
	live := webWith(t)
	live.ProtoReflect().SetUnknown(newer)
	live.GetConfig().ProtoReflect().SetUnknown(newer)
	live.GetConfig().GetKubeletConfig().ProtoReflect().SetUnknown(newer)

	stored, err := json.Marshal(mustResolve(t, web("set: {config: {spot: true, kubeletConfig: {podPidsLimit: 2048}}}"), stateOf(live)))
	var p plan.Plan
	if err != nil || json.Unmarshal(stored, &p) != nil {
		t.Fatal("the plan cannot be stored: ", err)
	}
	target := p.Pools[0].Target
	equal(t, [][]byte{newer, newer, newer}, [][]byte{
		target.ProtoReflect().GetUnknown(), target.GetConfig().ProtoReflect().GetUnknown(), target.GetConfig().GetKubeletConfig().ProtoReflect().GetUnknown(),
	})
}

func TestDiffNamesEachChangedSettingOnce(t *testing.T) {
	to := webWith(t, `{config: {machineType: n2-standard-8, spot: true, diskSizeGb: 200, bootDisk: {sizeGb: 200}, maxRunDuration: 2h,
		labels: {legacy: null, example.com/empty: ""}, taints: [], accelerators: [{acceleratorType: nvidia-l4, acceleratorCount: 1}]}}`)
	equal(t, []string{
		"config.machineType: e2-standard-4 -> n2-standard-8",
		"config.diskSizeGb: 100 -> 200",
		`config.labels.example.com/empty:  -> ""`,
		"config.labels.legacy: yes -> ",
		"config.accelerators:  -> {acceleratorCount: 1, acceleratorType: nvidia-l4}",
		"config.taints: dedicated=web:NoSchedule -> ",
		"config.spot: false -> true",
		"config.maxRunDuration:  -> 7200s",
	}, lines(plan.Diff("web", webWith(t), to)))
}

func TestDiffIgnoresOrderSpellingAndWhatGKEChangesUnasked(t *testing.T) {
	to := named(t, "web-tmp", `{locations: [europe-west1-c, europe-west1-b], initialNodeCount: 5, autoscaling: {enabled: false, maxNodeCount: 3},
		config: {imageType: cos_containerd, bootDisk: null, windowsNodeConfig: null, kubeletConfig: {maxParallelImagePulls: 3}}}`)
	to.Status = containerpb.NodePool_RECONCILING
	equal(t, nil, plan.Diff("web", webWith(t), to))
}

func TestUnmetForgivesDefaultsAndNothingElse(t *testing.T) {
	const bare = `{config: {diskType: null, bootDisk: null, serviceAccount: null, oauthScopes: null, metadata: null, shieldedInstanceConfig: null},
		management: null, upgradeSettings: null, version: "1.33"}`
	const gpu = `{config: {accelerators: [{acceleratorType: nvidia-l4, acceleratorCount: 1}]}}`
	const scaled = `{autoscaling: {enabled: true, maxNodeCount: 5}}`
	for name, c := range map[string]struct {
		want, got string
		unmet     []string
	}{
		"defaults":           {bare, `{}`, nil},
		"default in a list":  {gpu, `{config: {accelerators: [{acceleratorType: nvidia-l4, acceleratorCount: 1, gpuDriverInstallationConfig: {gpuDriverVersion: DEFAULT}}]}}`, nil},
		"location policy":    {scaled, `{autoscaling: {enabled: true, maxNodeCount: 5, locationPolicy: BALANCED}}`, nil},
		"minimum still held": {scaled, `{autoscaling: {enabled: true, maxNodeCount: 5, minNodeCount: 3}}`, []string{"autoscaling.minNodeCount:  -> 3"}},
		"extra label":        {bare, `{config: {labels: {more: x}}}`, []string{"config.labels.more:  -> x"}},
		"Spot":               {bare, `{config: {spot: true}}`, []string{"config.spot: false -> true"}},
		"repair left on":     {`{management: {autoRepair: false}}`, `{}`, []string{"management.autoRepair: false -> true"}},
		"other version":      {`{version: "1.3"}`, `{}`, []string{"version: 1.3 -> 1.33.4-gke.100"}},
		"GPU missing":        {gpu, `{}`, []string{"config.accelerators: {acceleratorCount: 1, acceleratorType: nvidia-l4} -> "}},
	} {
		t.Run(name, func(t *testing.T) { equal(t, c.unmet, lines(plan.Unmet("web", webWith(t, c.want), webWith(t, c.got)))) })
	}
}
