package runbook

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

const everyKey = header + `cluster: {project: shop, location: europe-west1, name: prod}
nodePoolUpdatePolicy:
  maximumConcurrentNodePoolUpdate: 0
surge: true
surgeWidth: 50%
spareNodes: auto
fallbackMachineTypes: [n2d-standard-8]
stallTimeout: 20m
maxMoving: 8
accept: ["downtime:data/*"]
reason: "Agreed with the café's team: CHG-7 🔧"
until: drain-original
soak: 1h
healthCheck: curl -f "http://localhost/#up"
deadline: "05:30"
retarget: true
pools:
  - name: web
    temporaryNodes: 0
    numNodes: 3
    addTaints: ["a=b:NoSchedule"]
    removeTaints: ["old:NoExecute"]
    set:
      config:
        machineType: n2-standard-8
        labels: {release: "1.10", public: "yes", snake_case: "010", legacy: null}
  - name: licensed
    strategy: replace
    namePrefix: licensed-
nodeGroups:
  - {name: hosts, zone: europe-west1-b, nodeTemplate: n2, size: 2, description: Ours, maintenancePolicy: DEFAULT,
     autoscalingPolicy: {mode: "ON", minNodes: 1, maxNodes: 3}}
  - {name: older, zone: europe-west1-b, delete: true}
origin: {tool: terraform, binary: tofu, addresses: {web: a.web}, blocks: {web: node_config}, prefixed: [licensed], counted: [web], leftAlone: [a.b],
  concerns: [{id: "drift:web", blocks: true, message: m, fix: f}]}
`

func parsed(t *testing.T, text string) *Runbook {
	t.Helper()
	runbook, err := Parse("change.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return runbook
}

func checkReadsBack(t *testing.T, runbook *Runbook) []byte {
	t.Helper()
	saved, err := runbook.YAML()
	if err != nil {
		t.Fatal(err)
	}
	equal(t, runbook, parsed(t, string(saved)))
	return saved
}

func TestEveryKeyIsReadAndSaved(t *testing.T) {
	got := parsed(t, everyKey)
	fromFlags, err := ChangeFlags{
		Pool: "web", NumNodes: new(3), MachineType: "n2-standard-8", Taints: []string{"a=b:NoSchedule"}, RemoveTaints: []string{"old:NoExecute"},
		Labels: []string{"release=1.10,public=yes,snake_case=010"}, RemoveLabels: []string{"legacy"},
	}.change()
	if err != nil {
		t.Fatal(err)
	}
	fromFlags.TemporaryNodes = new(0)
	equal(t, &Runbook{
		Cluster: cluster.Ref{Project: "shop", Location: "europe-west1", Name: "prod"},
		Options: Options{
			MaxConcurrent: new(0), Surge: new(true), StallTimeout: new(20 * time.Minute), MaxMoving: new(8), Accept: []string{"downtime:data/*"},
			Reason: "Agreed with the café's team: CHG-7 🔧", Until: "drain-original", Soak: new(time.Hour), HealthCheck: `curl -f "http://localhost/#up"`,
			Deadline: "05:30", SurgeWidth: new(plan.SurgeWidth("50%")),
			PoolOptions: PoolOptions{Retarget: new(true), SpareNodes: new(plan.SpareAuto), FallbackMachineTypes: []string{"n2d-standard-8"}},
		},
		Pools: []*PoolChange{fromFlags, {Name: "licensed", NamePrefix: "licensed-", PoolOptions: PoolOptions{Strategy: plan.Replace}}},
		Groups: []*GroupChange{
			{
				Name: "hosts", Zone: zoneB, Template: "n2", Size: new(2), Description: "Ours", MaintenancePolicy: "DEFAULT",
				Autoscaling: &cluster.GroupAutoscaling{Mode: "ON", MinNodes: 1, MaxNodes: 3},
			},
			{Name: "older", Zone: zoneB, Delete: true},
		},
		Origin: plan.Origin{
			Tool: plan.Terraform, Binary: "tofu", Addresses: map[string]string{"web": "a.web"}, Blocks: map[string]string{"web": "node_config"},
			Prefixed: []string{"licensed"}, Counted: []string{"web"}, LeftAlone: []string{"a.b"}, Concerns: []plan.Concern{{ID: "drift:web", Blocks: true, Message: "m", Fix: "f"}},
		},
	}, got)
	if err := validate(t, compileSchema(t), checkReadsBack(t, got)); err != nil {
		t.Error(err)
	}
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(everyKey) }
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(replaced("\n", "\r\n"))
		return text
	}
	json := string(asJSON(t, []byte(everyKey)))
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + everyKey,
		"CRLF":             replaced("\n", "\r\n"),
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"document marks":   "# change\n---\n---\n" + everyKey + "---\n# end\n",
		"keys left empty":  replaced("namePrefix: licensed-\n", "namePrefix: licensed-\n    numNodes: null\n    addTaints:\n    # - a=b:NoSchedule\n"),
		"no final newline": strings.TrimSpace(everyKey),
		"snake_case":       replaced("machineType", "machine_type", "nodePoolUpdatePolicy", "node_pool_update_policy", "apiVersion", "api_version", "minNodes", "min_nodes"),
		"no quotes":        replaced(`"1.10"`, "1.10", `"yes"`, "yes", `"010"`, "010", `"ON"`, "ON", `"05:30"`, "05:30"),
		"other spellings":  replaced("surge: true", "surge: Yes", "maxMoving: 8", `maxMoving: "8"`, "size: 2", "size: 2.0", "replace", "Replace", "legacy: null", "legacy: ~"),
		"merge keys":       replaced("{name: hosts, zone: europe-west1-b,", "{name: hosts, <<: &b {zone: europe-west1-b, name: not-this},", "older, zone: europe-west1-b", "older, <<: *b"),
		"JSON":             json,
		"JSON with tabs":   "\ufeff" + strings.NewReplacer(`{"`, "{\r\n\t\"", `,"`, ",\r\n\t\"", `":`, "\":\t", "/", `\/`, "🔧", `\ud83d\udd27`).Replace(json),
	} {
		t.Run(name, func(t *testing.T) { equal(t, parsed(t, everyKey), parsed(t, text)) })
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	const pool = "pools:\n  - name: web\n"
	const config = pool + "    set:\n      config:\n"
	for body, want := range map[string]string{
		"surg: true\n":                                       `line 3: a runbook has no key "surg". Did you mean "surge"?`,
		"maxConcurrent: 2\n":                                 "nodePoolUpdatePolicy",
		"surge: true\nsurge: false\n":                        `line 4: a runbook has "surge" twice, first on line 3`,
		"surge: maybe\n":                                     `line 3: surge: "maybe" is neither true nor false`,
		"maxMoving: 1.5\n":                                   `line 3: maxMoving: "1.5" is not a whole number`,
		"maxMoving: 010\n":                                   "leading zero",
		"maxMoving: 99999999999\n":                           "too large",
		"soak: 30\n":                                         "write it with a unit",
		"deadline: 01/02/2027\n":                             "line 3: deadline",
		"accept: everything\n":                               `line 3: accept takes a list, but has "everything"`,
		"accept: [*]\n":                                      "line 3: a value that starts with * needs quotes",
		"strategy:\n":                                        "line 3: strategy has no value",
		"surge:\u00a0true\nsoak: 1m\n":                       "line 3: it has a no-break space",
		"// why\nsoak: 1m\n":                                 "line 3: a comment starts with #",
		"reason: !important\n":                               "line 3: the tag !important",
		"pools: []\n":                                        "no change is asked for",
		"pools:\n  - numNodes: 1\n":                          "line 4: pools[0] needs the key name",
		"pools:\n  - name: {{ pool }}\n":                     "line 4: pools[0].name takes a single value",
		"pools:\n\t- name: web\n":                            "line 4: it is indented with a tab",
		pool + "\tnumNodes: 1\n":                             "line 5: it is indented with a tab",
		pool + "  - name: web\n":                             `line 5: pool "web": it is listed twice, first on line 4`,
		pool + "---\n" + pool:                                "line 6: a second document",
		pool + "    machineType: x\n":                        "line 5: pools[0] has no key \"machineType\": a pool's fields go under set, as in set.config.machineType",
		pool + "    strategy: surge\n":                       "line 5: pools[0].strategy: \"surge\" is not known. Choose from: in-place, recreate, replace",
		pool + "    newName: a\n    namePrefix: b\n":         "exclude each other",
		pool + "    set: {nodeConfig: {}}\n":                 `line 5: a node pool has no field "nodeConfig". Did you mean "config"?`,
		config:                                               "line 6: config has no value",
		config + "        machineTyp: x\n":                   `line 7: config has no field "machineTyp". Did you mean "machineType"?`,
		config + "        diskType: a\n        disk_type: b": `line 8: config has "diskType" twice, first on line 7`,
		config + "        diskSizeGb: 100GB\n":               "line 7: config.diskSizeGb",
		config + "        labels:\n          tier:\n":        "line 8: config.labels.tier has no value",
		config + "        labels: [a=b]\n":                   "line 7: config.labels takes keys with values, but has a list",
		config + "        taints: [{key: a}]\n":              `line 7: config.taints: taint "a" has no effect`,
		config + "        resourceLabels: {A: b}\n":          "line 7: resource label A=b is not valid",
		config + "        \"\\e[2J\": 1\n":                   `no field "\x1b[2J"`,
		"nodeGroups: [{name: a, size: 1, delete: true}]\n":   `line 3: node group "a": delete goes with name and zone only`,
		"nodeGroups: [{name: a, autoscalingPolicy: {mode: ON, maxNodes: 101}}]\n": "maxNodes must be from 1 to 100",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Parse("change.yaml", []byte(header+body))
			wantInputError(t, err, "change.yaml: ", want)
		})
	}
}

func TestWhatIsNoRunbookIsRefusedAtOnce(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for want, text := range map[string]string{
		"it is empty":              "# nothing\n---\n",
		"larger than 1 MiB":        strings.Repeat("#", MaxBytes+1),
		"more than 32 levels":      strings.Repeat("[", 5000) + strings.Repeat("]", 5000),
		"alias refers to itself":   "a: &a [*a]\n",
		"aliases written out":      bomb,
		"MiB of text":              "a: &a " + strings.Repeat("x", 1<<19) + "\nb: [" + strings.Repeat("*a,", 100) + "]",
		"line 1: it is a Markdown": "```yaml\n" + header + "```\n",
		"--from-terraform":         `{"format_version": "1.2"}`,
		`kind is "Deployment"`:     "kind: Deployment\nmetadata: {}\n",
		"needs the key apiVersion": "pools: [{name: web}]\n",
		"Save the file as UTF-8":   header + "reason: caf\xe9s\n",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Parse("change.yaml", []byte(text))
			wantInputError(t, err, want)
		})
	}
}

func checkIsOurError(t *testing.T, err error) {
	t.Helper()
	_, input := errors.AsType[*InputError](err)
	_, refused := errors.AsType[*display.RefusedError](err)
	if err != nil && (!input && !refused || err.Error() != display.Printable(err.Error())) {
		t.Errorf("%q is not fit to show", err)
	}
}

func FuzzRunbookIsRefusedClearlyOrReadsBackTheSame(f *testing.F) {
	f.Add(everyKey)
	f.Add(header + web(`strategy: in-place, set: {version: "1.34", config: {metadata: {"<<": "a\n b "}, maxRunDuration: 1.5s}}`))
	f.Add(header + "pools: [&p {name: web, set: {config: {taints: [{key: a, effect: 1}]}, autoscaling: null}}, {<<: *p, name: b}]")
	state := stateOf(webWith(f))
	f.Fuzz(func(t *testing.T, text string) {
		runbook, err := Parse("change.yaml", []byte(text))
		if err == nil {
			checkReadsBack(t, runbook)
			_, err = Resolve(runbook, state)
		}
		checkIsOurError(t, err)
	})
}

func FuzzFlagsAreRefusedClearlyOrReadBackTheSame(f *testing.F) {
	f.Add("config.metadata.a.b=c", "tier=1.10", "a=b:NoSchedule")
	f.Add(`config.accelerators=[{"acceleratorCount": "1"}]`, "a=null", "a:NoExecute")
	f.Add("config.metadata.a=\xff", "", "")
	state := stateOf(webWith(f))
	f.Fuzz(func(t *testing.T, set, label, taint string) {
		runbook, err := ChangeFlags{Pool: "web", Set: []string{set}, Labels: []string{label}, Taints: []string{taint}}.Runbook()
		if err == nil {
			checkReadsBack(t, runbook)
			_, err = Resolve(runbook, state)
		}
		checkIsOurError(t, err)
	})
}
