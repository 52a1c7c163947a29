package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/twin/cloud"
)

const (
	poolNodeConfig = `node_config {
    machine_type = "e2-standard-4"
    labels       = { team = "a" }
    oauth_scopes = ["https://www.googleapis.com/auth/cloud-platform"]
    # more config
  }`
	poolCode = `
resource "google_container_node_pool" "web" {
  name               = "web"
  cluster            = "prod"
  location           = "europe-west1-b"
  initial_node_count = 2
  ` + poolNodeConfig + `
  # more pool
}`
	defaultPoolCode = `
resource "google_container_cluster" "main" {
  name               = "prod"
  location           = "europe-west1-b"
  initial_node_count = 2
  ` + poolNodeConfig + `
}`
	webBlock = `
  node_pool {
    name               = "web"
    initial_node_count = 2
    ` + poolNodeConfig + `
  }`
	batchBlock = `
  node_pool {
    name               = "batch"
    initial_node_count = 1
  }`
	inlinePoolsCode = `
resource "google_container_cluster" "main" {
  name     = "prod"
  location = "europe-west1-b"` + webBlock + batchBlock + `
}`
	moduleCallCode = `
module "gke" {
  source = "./pools"
  pools = {
    web   = { machine_type = "e2-standard-4" }
    batch = { machine_type = "e2-highmem-4" }
  }
}`
	moduleCode = requiredProviders + `
variable "pools" {
  type = map(object({ machine_type = string, spot = optional(bool), disk_size_gb = optional(number) }))
}

resource "google_container_node_pool" "this" {
  for_each           = var.pools
  name               = each.key
  cluster            = "projects/shop/locations/europe-west1/clusters/prod"
  initial_node_count = 1
  autoscaling {
    min_node_count = 1
    max_node_count = 5
  }
  node_config {
    machine_type = each.value.machine_type
    spot         = each.value.spot
    disk_size_gb = each.value.disk_size_gb
  }
}`
)

var (
	toLargerMachines = []string{"e2-standard-4", "n2-standard-8"}
	toSpotAndScopes  = []string{"# more config", "spot = true", "auth/cloud-platform", "auth/monitoring"}
)

func (w *workspace) expectSafeAndSized(nodes int) {
	w.t.Helper()
	if fewest := w.FewestReady("cart"); fewest < 3 {
		w.t.Errorf("cart fell to %d ready pods", fewest)
	}
	if got := len(w.Nodes("")); got != nodes {
		w.t.Errorf("the cluster has %d nodes, want %d", got, nodes)
	}
}

func TestTerraformHasNothingLeftToApply(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, code string
		edits      []string
		nodes      int
		long       bool
	}{
		{name: "machine type", code: poolCode, edits: toLargerMachines, nodes: 3},
		{name: "labels", code: poolCode, edits: []string{`team = "a"`, `team = "b", tier = "front"`}, nodes: 3},
		{name: "spot with scopes", code: poolCode, edits: toSpotAndScopes, nodes: 3},
		{name: "default pool", code: defaultPoolCode, edits: toLargerMachines, nodes: 3},
		{name: "default pool to spot", code: defaultPoolCode, edits: toSpotAndScopes, nodes: 3, long: true},
		{name: "block moved to the end", code: inlinePoolsCode, nodes: 5, long: true,
			edits: slices.Concat([]string{webBlock + batchBlock, batchBlock + webBlock}, toLargerMachines)},
		{name: "new name", code: poolCode, edits: []string{`= "web"`, `= "web-v2"`}, nodes: 3, long: true},
		{name: "node count", code: poolCode, edits: append([]string{"# more pool", "node_count = 2"}, toLargerMachines...), nodes: 2, long: true},
		{name: "blocks come and go", code: strings.Replace(poolCode, "# more config", "gvnic { enabled = true }", 1), nodes: 3, long: true,
			edits: []string{
				"gvnic { enabled = true }", "boot_disk { size_gb = 200 }\n kubelet_config { cpu_manager_policy = \"static\" }\n tags = [\"b\", \"a\"]",
				"# more pool", "autoscaling { max_node_count = 5 }\n management { auto_repair = false }",
			}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if c.long {
				harness.Long(t)
			}
			w := grownWorkspace(t, c.code)
			w.edit(c.edits...)
			w.shell(0, w.follow(w.migrate()))
			w.expectSafeAndSized(c.nodes)
			w.shell(1, "tofu apply tfplan").Says("stale")
		})
	}
}

func TestTerraformHasNothingLeftToApplyForTwoPoolsInAModule(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	w := newWorkspace(t, harness.NewRegional)
	w.write("pools/main.tf", moduleCode)
	w.create(moduleCallCode)
	w.grow()
	w.edit("e2-standard-4", "n2-standard-8", `"e2-highmem-4"`, `"e2-highmem-4", spot = true`)
	w.shell(0, w.follow(w.migrate()))
	w.expectSafeAndSized(12)
}

func TestTerraformAdoptsThePoolThatReplacesAPrefixedOne(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	const lifecycle = "lifecycle { create_before_destroy = true }"
	w := grownWorkspace(t, strings.NewReplacer(`name               = "web"`, `name_prefix = "web-"`, "# more pool", lifecycle).Replace(poolCode))
	w.edit(toSpotAndScopes...)
	advice := w.migrate()
	plan := w.follow(advice)
	w.shell(2, plan).Says("must be replaced")
	w.edit(lifecycle, strings.Replace(w.warningIn(advice).Lines[0], "{", "{\n create_before_destroy = true\n", 1), "] }", "]\n}")
	w.shell(0, plan)
	w.expectSafeAndSized(3)
}

func TestTerraformHasNothingLeftToApplyForAnAutoscaledPoolThatHasGrown(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	w := newWorkspace(t, harness.New)
	w.create(strings.NewReplacer("initial_node_count = 2", "initial_node_count = 1", "# more pool", "autoscaling { max_node_count = 5 }").Replace(poolCode))
	w.Cloud(func(gke *cloud.Cloud) {
		if _, err := gke.AddNode("web", harness.Zone); err != nil {
			t.Error(err)
		}
	})
	w.grow()
	w.edit(toLargerMachines...)
	w.shell(0, w.follow(w.migrate()))
	w.expectSafeAndSized(3)
	if count := w.Pool("web").GetInitialNodeCount(); count != 1 {
		t.Errorf("initialNodeCount is %d", count)
	}
}

func TestTerraformUsersConsentBeforeAResizeRewritesTheInitialCount(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	w := grownWorkspace(t, poolCode)
	w.Cloud(func(gke *cloud.Cloud) { gke.GroupsReadOnly = true })
	w.edit(toLargerMachines...)
	w.Run("run", "--from-terraform", w.plan(), "--yes").Expect(4, "stopped").Says("gke-resize:web", "ignore_changes")
	if moves := w.Moves("cart"); moves > 0 {
		t.Errorf("%d pods were moved first", moves)
	}
	w.warningIn(w.adviceOf(w.Run("resume", "--yes", "--accept", "gke-resize:web", "--until", "create-final").Expect(4, "stopped")))
	advice := w.adviceOf(w.Run("resume", "--yes").Expect(0, "done"))
	plan := w.follow(advice)
	w.shell(2, plan).Says("must be replaced")
	w.Run("run", "--from-terraform", w.plan(), "--yes").Expect(3, "refused").Says("initial")
	w.edit("# more pool", w.warningIn(advice).Lines[0])
	w.shell(0, plan)
}

func TestTerraformAgreesWithTheLinesPrintedAfterFlags(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	w := grownWorkspace(t, poolCode)
	advice := w.adviceOf(w.Run("run", "--pool", "web", "--machine-type", "n2-standard-8", "--label", "tier=front", "--disk-size", "200", "--spot",
		"--taint", "batch:PreferNoSchedule", "--yes").Expect(0, "done"))
	w.edit(poolNodeConfig, strings.Join(advice[0].Lines, "\n"))
	// Only the taint is left, as the advice says, and applying it moves nothing.
	w.shell(2, "tofu plan -detailed-exitcode").Says("+ taint {", "0 to add, 1 to change, 0 to destroy")
	if !slices.ContainsFunc(advice, func(a display.Advice) bool { return strings.Contains(a.Text, "taints") }) {
		t.Errorf("no word of the taint in %+v", advice)
	}
	w.Mark()
	w.shell(0, "tofu apply -auto-approve")
	w.shell(0, "tofu plan -detailed-exitcode")
	if moves := w.Moves("cart"); moves > 0 {
		t.Errorf("the apply moved %d pods", moves)
	}
}

// Each case also runs with the blocker accepted, to show that the provider does what the blocker foretold.
func TestTerraformClusterIsNotLeftToBeReplaced(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	for name, code := range map[string]string{"default pool beside another": defaultPoolCode, "first of two blocks": inlinePoolsCode} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t, harness.New)
			w.create(code)
			if code == defaultPoolCode {
				w.AddPool(harness.Pool("batch", 1))
			}
			w.grow()
			w.edit(toSpotAndScopes...)
			before := len(w.Mutations())
			refused := w.Run("run", "--from-terraform", w.plan(), "--yes").Expect(3, "refused")
			if f := refused.Finding("cluster-plan:prod"); f == nil || f.Severity != "blocker" || f.Fix == "" || len(w.Mutations()) > before {
				t.Fatalf("want a blocker with a way out and no change, got %+v", refused.Findings)
			}
			w.shell(2, w.follow(w.migrate("--accept", "cluster-plan:prod"))).Says("google_container_cluster.main must be replaced")
		})
	}
}

func TestTerraformNodeGroupIsResizedInPlace(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	w := newWorkspace(t, harness.New)
	w.Cloud(func(gke *cloud.Cloud) { gke.AddTemplate("n2-hosts", "n2-node-80-640", nil) })
	w.create(`
resource "google_compute_node_group" "hosts" {
  name          = "hosts"
  zone          = "europe-west1-b"
  node_template = "projects/shop/regions/europe-west1/nodeTemplates/n2-hosts"
  initial_size  = 1
}`)
	group := func() (g *cluster.Group) {
		w.Cloud(func(gke *cloud.Cloud) { g = gke.Group(cluster.Zonal{Zone: harness.Zone, Name: "hosts"}) })
		return g
	}
	first := group().Hosts[0].Name
	w.edit("= 1", "= 3")
	plan := w.follow(w.migrate("--accept", "hosts*"))
	w.shell(2, plan).Says("initial_size", "0 to add, 1 to change, 0 to destroy")
	w.shell(0, "tofu apply -auto-approve")
	w.shell(0, plan)
	if hosts := group().Hosts; len(hosts) != 3 || !slices.ContainsFunc(hosts, func(h cluster.Host) bool { return h.Name == first }) {
		t.Errorf("want %s and two more, got %+v", first, hosts)
	}
}

func TestTerraformPlanCanBePipedSavedOrMistakenlyBinary(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	w := newWorkspace(t, harness.New)
	w.create(poolCode)
	w.edit(append([]string{"resource", "resource \"terraform_data\" \"other\" {}\nresource"}, toSpotAndScopes...)...)
	file, err := os.Open(w.plan())
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	binary, saved := filepath.Join(w.dir, "tfplan"), filepath.Join(w.dir, "change.yaml")
	w.Run("plan", "--from-terraform", binary).Expect(2, "error").Says("show -json " + binary)

	piped := w.Command("plan", "--from-terraform", "-", "--save", saved, "-o", "text")
	piped.Stdin = file
	harness.Start(t, piped).Wait().Expect(0, "").Says("config.spot", "terraform_data.other")
	direct, reviewed := w.Run("plan", "--from-terraform", file.Name()).Expect(0, "planned"), w.Run("plan", "-f", saved).Expect(0, "planned")
	if diff := cmp.Diff(direct.Changes, reviewed.Changes); diff != "" || len(direct.Changes) != 2 {
		t.Errorf("the plan has changes %v, and the saved runbook differs by:\n%s", direct.Changes, diff)
	}
}

func TestGcloudDescribesTheFinalPool(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("gcloud"); err != nil {
		t.Skip("gcloud is not installed")
	}
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 2))
	c.Settle()
	describe := func() *containerpb.NodePool {
		cmd := exec.Command("gcloud", "container", "node-pools", "describe", "web", "--cluster", harness.Name, "--location", harness.Zone, "--format", "json")
		cmd.Env = googleClientEnvironment(t, c)
		pool := &containerpb.NodePool{}
		if err := protojson.Unmarshal([]byte(harness.Start(t, cmd).Wait().Expect(0, "").Stdout), pool); err != nil {
			t.Fatal(err)
		}
		return pool
	}
	want := describe()
	want.Config.MachineType, want.Config.Labels = "n2-standard-8", map[string]string{"tier": "front"}
	c.Run("run", "--pool", "web", "--machine-type", "n2-standard-8", "--label", "tier=front", "--yes").Expect(0, "done")
	if diff := cmp.Diff(want, describe(), protocmp.Transform(), protocmp.IgnoreFields(want, "instance_group_urls", "etag")); diff != "" {
		t.Errorf("final pool (-want +got):\n%s", diff)
	}
}
