package iac

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
)

func fromFlags(t *testing.T, state *cluster.State, flags runbook.ChangeFlags) *plan.Plan {
	t.Helper()
	book, err := flags.Runbook()
	if err != nil {
		t.Fatal(err)
	}
	p, err := runbook.Resolve(book, state)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// wantLines compares the commands and code of advice. The lines of a warning start with "! ".
func wantLines(t *testing.T, advice []display.Advice, want string) {
	t.Helper()
	var got []string
	for _, a := range advice {
		for _, line := range a.Lines {
			got = append(got, map[bool]string{true: "! "}[a.Warning]+line)
		}
	}
	if diff := cmp.Diff(strings.TrimSpace(want), strings.Join(got, "\n")); diff != "" {
		t.Errorf("advice (-want +got):\n%s", diff)
	}
}

const refreshThenPlan = "\nterraform apply -refresh-only\nterraform plan -detailed-exitcode"

func TestFlagsEndWithTheLinesToChange(t *testing.T) {
	p := fromFlags(t, stateOf(prod, livePool("web")), runbook.ChangeFlags{
		Pool: "web", MachineType: "n2-standard-8", Labels: []string{"tier=front"}, Taints: []string{"web:NoSchedule"}, DiskSize: new(200), NumNodes: new(3),
		Set: []string{"config.metadata.greeting=${x}\"", "maxPodsConstraint.maxPodsPerNode=32", "management.autoRepair=false"},
	})
	wantLines(t, Advise(p, map[string]int{"web": 2}, false), `
node_count = 3
node_config {
  machine_type = "n2-standard-8"
  disk_size_gb = 200
  metadata = { "disable-legacy-endpoints" = "true", "greeting" = "$${x}\"" }
  labels = { "team" = "a", "tier" = "front" }
  taint {
    key = "web"
    effect = "NO_SCHEDULE"
    value = ""
  }
}
management {
  auto_repair = false
}
max_pods_per_node = 32`+refreshThenPlan+`
nodeCount: 3,
nodeConfig: {
  machineType: "n2-standard-8",
  diskSizeGb: 200,
  metadata: { "disable-legacy-endpoints": "true", "greeting": "${x}\"" },
  labels: { "team": "a", "tier": "front" },
  taints: [
    {
      key: "web",
      effect: "NO_SCHEDULE",
      value: "",
    },
  ],
},
management: {
  autoRepair: false,
},
maxPodsPerNode: 32,
pulumi refresh --yes
pulumi preview --expect-no-changes`)
}

func TestCountThatWasNotKeptIsWarnedOfFirst(t *testing.T) {
	web := stateOf(prod, livePool("web"))
	p := mustResolve(t, sample(t, updating), web)
	wantLines(t, Advise(p, map[string]int{"web": 2}, false), refreshThenPlan)
	advice := Advise(p, map[string]int{"web": 5}, false)
	wantLines(t, advice, "! lifecycle { ignore_changes = [initial_node_count] }"+refreshThenPlan)
	wantText(t, advice[0].Text, "next apply would destroy the pool", "google_container_node_pool.web")

	p.Origin.Blocks["web"] = "node_pool[1]"
	wantLines(t, Advise(p, map[string]int{"web": 5}, false), "! lifecycle { ignore_changes = [node_pool[1].initial_node_count] }"+refreshThenPlan)

	p = fromFlags(t, web, runbook.ChangeFlags{Pool: "web", MachineType: "n2-standard-8"})
	wantLines(t, Advise(p, map[string]int{"web": 5}, true), `
! lifecycle { ignore_changes = [initial_node_count] }
! { ignoreChanges: ["initialNodeCount"] }`)
}

func TestCodeThatNamesAMachineTypeWhichWasOutOfStockIsToldTheOneObtained(t *testing.T) {
	p := mustResolve(t, sample(t, updating), stateOf(prod, livePool("web")))
	fallback := p.Pools[0].AsFallback()
	fallback.MachineType = "n2d-standard-4"
	p.Pools[0].Fallbacks = []plan.Fallback{fallback}
	p.Pools[0].FallBack()
	wantLines(t, Advise(p, nil, false), `
! node_config {
!   machine_type = "n2d-standard-4"
! }`+refreshThenPlan)
}

func TestRenamedPoolComesWithItsStateCommands(t *testing.T) {
	data := sample(t, "terraform/name-prefix-create-before-destroy", `resource_changes/0/address="google_container_node_pool.web[\"it's\"]"`, "applyable=")
	p := mustResolve(t, data, stateOf(prod, livePool(prefixedPool)))
	wantLines(t, Advise(p, nil, false), `
! lifecycle { ignore_changes = [name_prefix] }
tofu state rm 'google_container_node_pool.web["it'\''s"]'
tofu import 'google_container_node_pool.web["it'\''s"]' demo/us-central1-a/prod/`+p.Pools[0].FinalName+`
tofu apply -refresh-only
tofu plan -detailed-exitcode`)

	p = mustResolve(t, sample(t, preview, `@new/name="web-v2"`), stateOf(prod, livePool("web")))
	wantLines(t, Advise(p, nil, false), `
name: "web-v2",
pulumi state delete `+poolURN+`
pulumi import --protect=false --generate-code=false gcp:container/nodePool:NodePool web demo/us-central1-a/prod/web-v2
pulumi refresh --yes --target `+poolURN+`
pulumi preview --expect-no-changes`)
}

func TestNewNodeGroupIsImported(t *testing.T) {
	data := sample(t, "terraform/node-group-size", `@change/actions=["create","delete"]`, `@change/after/name="more"`)
	wantLines(t, Advise(mustResolve(t, data, stateOf(prod)), nil, false), `
terraform state rm google_compute_node_group.tenants
terraform import google_compute_node_group.tenants projects/demo/zones/us-central1-a/nodeGroups/more`+refreshThenPlan)
}

func TestRollbackWarnsThatTheCodeStillHoldsTheChange(t *testing.T) {
	advice := Advise(mustResolve(t, sample(t, updating), stateOf(prod, livePool("web"))), map[string]int{"web": 2}, true)
	if wantLines(t, advice, refreshThenPlan); !advice[0].Warning {
		t.Errorf("no warning first: %+v", advice)
	}
}
