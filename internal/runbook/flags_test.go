package runbook

import (
	"testing"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

func TestFlagsSayWhatARunbookSays(t *testing.T) {
	got, err := ChangeFlags{
		Pool: "web", MachineType: "n2-standard-8", DiskType: "pd-ssd", DiskSize: new(50), ImageType: "ubuntu_containerd", Spot: new(false), NumNodes: new(0),
		Labels: []string{"tier=frontend, a.b/c=null", "empty="}, RemoveLabels: []string{"legacy"},
		Taints: []string{"gpu=1.10:NoSchedule", "bare:NO_EXECUTE"}, RemoveTaints: []string{"dedicated"},
		Set: []string{"config.service_account=a=b@example.com", "config.tags=a, b", "config.metadata.x.y={z}", "autoscaling=null"},
	}.Runbook()
	if err != nil {
		t.Fatal(err)
	}
	equal(t, parsed(t, header+`pools:
  - name: web
    numNodes: 0
    addTaints: ["gpu=1.10:NoSchedule", "bare:NoExecute"]
    removeTaints: [dedicated]
    set:
      autoscaling: null
      config:
        {machineType: n2-standard-8, diskType: pd-ssd, diskSizeGb: 50, imageType: ubuntu_containerd, spot: false, tags: [a, b],
         serviceAccount: a=b@example.com, metadata: {x.y: "{z}"}, labels: {tier: frontend, a.b/c: "null", empty: "", legacy: null}}
`), got)
	checkReadsBack(t, got)
}

func TestBadFlagsNameTheCauseAndTheChoices(t *testing.T) {
	one := func(text string) []string { return []string{text} }
	for want, flags := range map[string]ChangeFlags{
		"--label tier: write a label as key=value":       {Labels: one("tier")},
		`label key "a b" is not valid`:                   {Labels: one("a b=c")},
		`label key "" is not valid`:                      {Labels: one("=c")},
		`value "a/b" of label tier`:                      {Labels: one("tier=a/b")},
		"GKE sets the label":                             {Labels: one("cloud.google.com/gke-nodepool=x")},
		"config.labels.a two different values":           {Labels: one("a=1"), RemoveLabels: one("a")},
		"key alone":                                      {RemoveLabels: one("a=1")},
		"has no effect: write it as key=value:Effect":    {Taints: one("a=b")},
		`"Never": use NoSchedule, PreferNoSchedule or`:   {Taints: one("a=b:Never")},
		"taint a two different values":                   {Taints: one("a=1:NoSchedule,a=2:NoSchedule")},
		"--disk-size: a boot disk of 0 GB":               {DiskSize: new(0)},
		"--num-nodes (numNodes) is -1":                   {NumNodes: new(-1)},
		`--machine-type: config.machineType: "N2 big"`:   {MachineType: "N2 big"},
		`"Web_2" cannot name a pool`:                     {NewName: "Web_2"},
		`no field "machinType". Did you mean "machineTy`: {Set: one("config.machinType=x")},
		"Did you mean config.spot?":                      {Set: one("spot=true")},
		"has no value: write FIELD=VALUE":                {Set: one("config.spot")},
		"status is filled in by GKE":                     {Set: one("status=RUNNING")},
		"use the replace strategy":                       {Set: one("name=x")},
		"with --num-nodes":                               {Set: one("nodeCount=2")},
		"config.taints is a list of objects":             {Set: one("config.taints=a")},
		`config.spot is set as a whole`:                  {Set: one("config.spot.x=a")},
		"Choose from: MODE_UNSPECIFIED, GCE_METADATA":    {Set: one("config.workloadMetadataConfig.mode=both")},
		"GKE reserves the metadata key startup-script":   {Set: one("config.metadata.startup-script=x")},
		"config.labels is removed as a whole":            {Set: one("config.labels=null"), MachineType: "x"},
	} {
		t.Run(want, func(t *testing.T) {
			flags.Pool = "web"
			runbook, err := flags.Runbook()
			if err == nil {
				err = runbook.Add(ChangeFlags{Labels: one("a=b")})
			}
			wantInputError(t, err, want)
		})
	}
	_, err := ChangeFlags{MachineType: "n2-standard-8"}.Runbook()
	wantInputError(t, err, "--pool")
}

func TestFlagsOverrideKeysAndConsentsAddUp(t *testing.T) {
	original := parsed(t, header+"surge: true\nsoak: 5m\naccept: [a]\n"+web("strategy: replace, namePrefix: web-, retarget: true, set: {config: {spot: true, diskType: pd-ssd}}"))
	runbook := original.Clone()
	if err := runbook.Override(Options{Surge: new(false), Accept: []string{"b", "a"}, MaxConcurrent: new(0), PoolOptions: PoolOptions{Retarget: new(false)}}); err != nil {
		t.Fatal(err)
	}
	if err := runbook.Add(ChangeFlags{NewName: "web-2", Spot: new(false)}); err != nil {
		t.Fatal(err)
	}
	equal(t, parsed(t, header+"surge: false\nsoak: 5m\naccept: [a, b]\nretarget: false\nnodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: 0}\n"+
		web("strategy: replace, newName: web-2, set: {config: {spot: false, diskType: pd-ssd}}")), runbook)
	equal(t, plan.Settings{StallTimeout: plan.DefaultStallTimeout, Soak: 5 * time.Minute}, runbook.Settings())
	equal(t, true, *original.Pools[0].Retarget)

	wantInputError(t, runbook.Override(Options{PoolOptions: PoolOptions{Strategy: "inplace"}}), `Did you mean "in-place"?`, "recreate, replace")
	wantInputError(t, runbook.Override(Options{StallTimeout: new(time.Duration(0))}), "--stall-timeout")
	wantInputError(t, runbook.Override(Options{Deadline: "soon"}), "--deadline", "05:30")
}

func TestDeadlineIsAMomentATimeOfDayOrALength(t *testing.T) {
	now := time.Date(2026, 12, 25, 23, 0, 0, 0, time.FixedZone("CET", 3600))
	for text, wait := range map[string]time.Duration{
		"23:30": 30 * time.Minute, "5:30": 390 * time.Minute, "90m": 90 * time.Minute,
		"2026-12-26T00:00:00Z": 2 * time.Hour, "2026-12-26 00:00": time.Hour, "2026-12-26T00:00:00-0100": 3 * time.Hour,
	} {
		if gates, err := (Options{Deadline: text}).Gates(now); err != nil || gates.Deadline.Sub(now) != wait {
			t.Errorf("%s is in %s, want %s (%v)", text, gates.Deadline.Sub(now), wait, err)
		}
	}
}

func TestANameIsMeasuredInLettersWhenANearOneIsSought(t *testing.T) {
	for name, want := range map[string]string{"wéb": "web", "前端节点": "", "ウェブのプール": ""} {
		equal(t, want, display.Nearest(name, []string{"web"}))
	}
}
