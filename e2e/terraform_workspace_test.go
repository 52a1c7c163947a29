package e2e

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"poolmigrate/e2e/harness"
	"poolmigrate/e2e/standin"
	"poolmigrate/internal/display"
	"poolmigrate/internal/twin/cloud"
)

// workspace is a directory of Terraform code, with real OpenTofu and the real provider pointed at a cluster's stand-in.
type workspace struct {
	*harness.Cluster
	t         *testing.T
	dir, code string
	env       []string
}

const requiredProviders = `
terraform {
  required_providers {
    google = { source = "registry.terraform.io/hashicorp/google" }
  }
}
`

func newWorkspace(t *testing.T, newCluster func(testing.TB) *harness.Cluster) *workspace {
	t.Helper()
	tools := harness.Cache("opentofu")
	for _, part := range []string{"bin/tofu", "plugins/registry.terraform.io/hashicorp/google"} {
		if _, err := os.Stat(filepath.Join(tools, part)); err != nil {
			harness.Missing(t, "no %s in %s: run make test", part, tools)
		}
	}
	w := &workspace{Cluster: newCluster(t), t: t, dir: t.TempDir()}
	w.env = append(googleClientEnvironment(t, w.Cluster),
		"PATH="+filepath.Join(tools, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"),
		"TF_CLI_CONFIG_FILE="+filepath.Join(w.dir, "tofurc"), "TF_CLI_ARGS=-no-color")
	w.write("tofurc", fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", filepath.Join(tools, "plugins")))
	w.write("provider.tf", requiredProviders+fmt.Sprintf("provider \"google\" {\n  project = %q\n  poll_interval = \"100ms\"\n}\n", harness.Project))
	return w
}

// googleClientEnvironment sends all that the provider and gcloud ask for to the stand-in, which refuses to pass anything on.
func googleClientEnvironment(t *testing.T, c *harness.Cluster) []string {
	t.Helper()
	gke, err := grpc.NewClient(strings.TrimPrefix(c.Server.GKEEndpoint(), "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(standin.REST(gke, c.Server.Compute()))
	t.Cleanup(func() {
		server.Close()
		gke.Close()
	})
	home, url, host := t.TempDir(), server.URL, server.Listener.Addr().String()
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home,
		"HTTPS_PROXY=" + url, "HTTP_PROXY=" + url, "https_proxy=" + url, "http_proxy=" + url, "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1",
		"GCE_METADATA_HOST=" + host, "GCE_METADATA_ROOT=" + host, "GCE_METADATA_IP=" + host,
		"CHECKPOINT_DISABLE=1", "GOOGLE_OAUTH_ACCESS_TOKEN=dummy",
		"GOOGLE_CONTAINER_CUSTOM_ENDPOINT=" + url + "/container/v1/", "GOOGLE_COMPUTE_CUSTOM_ENDPOINT=" + url + "/compute/v1/",
		"CLOUDSDK_CONFIG=" + filepath.Join(home, "gcloud"), "CLOUDSDK_AUTH_ACCESS_TOKEN=dummy", "CLOUDSDK_CORE_PROJECT=" + harness.Project,
		"CLOUDSDK_CORE_DISABLE_PROMPTS=1", "CLOUDSDK_CORE_CHECK_GCE_METADATA=false", "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING=true",
		"CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=true",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER=" + url + "/container/", "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE=" + url + "/compute/v1/",
	}
}

func (w *workspace) write(name, content string) {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		w.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		w.t.Fatal(err)
	}
}

// shell runs a command line as the operator would, and ends the test unless it exits with this code.
func (w *workspace) shell(code int, line string) *harness.Result {
	w.t.Helper()
	cmd := exec.Command("sh", "-c", "exec "+line)
	cmd.Dir, cmd.Env = w.dir, w.env
	result := harness.Start(w.t, cmd).Wait()
	if result.Code != code {
		w.t.Fatalf("%s: exit %d, want %d\n%s%s", line, result.Code, code, result.Stdout, result.Stderr)
	}
	return result
}

// create applies the first code.
func (w *workspace) create(code string) {
	w.t.Helper()
	w.code = code
	w.write("main.tf", code)
	w.shell(0, "tofu init")
	w.shell(0, "tofu apply -auto-approve")
}

// edit replaces text in the code, given in pairs.
func (w *workspace) edit(pairs ...string) {
	w.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(w.code, pairs[i]) {
			w.t.Fatalf("%q is not in the code", pairs[i])
		}
		w.code = strings.Replace(w.code, pairs[i], pairs[i+1], 1)
	}
	w.write("main.tf", w.code)
}

// grow adds a node to each zone of every pool, as the autoscaler would, and then starts a workload.
func (w *workspace) grow() {
	w.t.Helper()
	w.Cloud(func(gke *cloud.Cloud) {
		for _, pool := range gke.PoolNames() {
			for _, zone := range gke.Zones() {
				if _, err := gke.AddNode(pool, zone); err != nil {
					w.t.Error(err)
				}
			}
		}
	})
	w.Apply(harness.Deployment("cart", 4), harness.MaxUnavailable("cart", 1))
	w.Settle()
}

// grownWorkspace has applied the code to a zonal cluster, which has since grown.
func grownWorkspace(t *testing.T, code string) *workspace {
	t.Helper()
	w := newWorkspace(t, harness.New)
	w.create(code)
	w.grow()
	return w
}

// plan saves a plan, which must have changes, as tfplan and returns the path of its JSON.
func (w *workspace) plan() string {
	w.t.Helper()
	w.shell(2, "tofu plan -detailed-exitcode -out=tfplan")
	w.shell(0, "tofu show -json tfplan > plan.json")
	return filepath.Join(w.dir, "plan.json")
}

// migrate carries out the plan of the code as it is now.
func (w *workspace) migrate(flags ...string) []display.Advice {
	w.t.Helper()
	return w.adviceOf(w.Run("run", append([]string{"--from-terraform", w.plan(), "--yes"}, flags...)...).Expect(0, "done"))
}

func (w *workspace) adviceOf(result *harness.Result) []display.Advice {
	w.t.Helper()
	var line struct{ Next []display.Advice }
	if err := json.Unmarshal(result.Raw, &line); err != nil || len(line.Next) == 0 {
		w.t.Fatalf("no advice (%v) in %s", err, result.Raw)
	}
	return line.Next
}

// follow runs the commands of the advice as they were printed, but for the last: the plan, which it returns.
func (w *workspace) follow(advice []display.Advice) (plan string) {
	w.t.Helper()
	for _, step := range advice {
		for _, line := range step.Lines {
			switch {
			case strings.HasPrefix(line, "tofu plan"):
				plan = line
			case strings.HasPrefix(line, "tofu apply"):
				w.shell(0, line+" -auto-approve")
			case strings.HasPrefix(line, "tofu "):
				w.shell(0, line)
			}
		}
	}
	if plan != "tofu plan -detailed-exitcode" {
		w.t.Fatalf("the advice does not end with a plan: %+v", advice)
	}
	return plan
}

// warningIn returns the first warning of the advice, and ends the test if there is none.
func (w *workspace) warningIn(advice []display.Advice) display.Advice {
	w.t.Helper()
	for _, step := range advice {
		if step.Warning {
			return step
		}
	}
	w.t.Fatalf("no warning in %+v", advice)
	return display.Advice{}
}
