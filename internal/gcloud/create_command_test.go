package gcloud

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
)

func poolFrom(t *testing.T, rest string) *containerpb.NodePool {
	t.Helper()
	pool := &containerpb.NodePool{}
	if err := protojson.Unmarshal([]byte(rest), pool); err != nil {
		t.Fatal(err)
	}
	return pool
}

func commandsFor(pool *containerpb.NodePool) []string {
	ref := cluster.Ref{Project: "shop", Location: "europe-west1", Name: "prod"}
	return (&creation{showsMetadata: true}).commands(ref, plan.Final, "web", pool, int(pool.GetInitialNodeCount()))
}

func commentsIn(commands []string) []string {
	return slices.DeleteFunc(slices.Clone(commands), func(line string) bool { return !strings.HasPrefix(line, "#") })
}

// requestOfGcloud runs commands in a shell, and returns the pool that the real gcloud asks for. Its APIs, its proxy and
// its metadata server are all one server on loopback, which creates nothing and passes nothing on.
func requestOfGcloud(t *testing.T, commands []string) *containerpb.NodePool {
	bodies := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Image streaming makes gcloud ask whether a service is enabled.
		if strings.HasPrefix(r.URL.Path, "/serviceusage/") {
			_, _ = io.WriteString(w, `{"state": "ENABLED"}`)
			return
		}
		if body, err := io.ReadAll(r.Body); err == nil && r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/nodePools") && len(bodies) == 0 {
			bodies <- body
		}
		http.Error(w, `{"error": {"code": 400, "message": "noted"}}`, http.StatusBadRequest)
	}))
	defer server.Close()
	home, url, host := t.TempDir(), server.URL, server.Listener.Addr().String()
	shell := exec.CommandContext(t.Context(), "sh", "-c", strings.Join(commands, "\n"))
	shell.Dir, shell.Env = home, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home,
		"HTTPS_PROXY=" + url, "HTTP_PROXY=" + url, "https_proxy=" + url, "http_proxy=" + url, "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1",
		"GCE_METADATA_HOST=" + host, "GCE_METADATA_ROOT=" + host, "GCE_METADATA_IP=" + host,
		"CLOUDSDK_CONFIG=" + filepath.Join(home, "gcloud"), "CLOUDSDK_AUTH_ACCESS_TOKEN=dummy", "CLOUDSDK_CORE_DISABLE_PROMPTS=1",
		"CLOUDSDK_CORE_CHECK_GCE_METADATA=false", "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING=true", "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=true",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER=" + url + "/container/", "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE=" + url + "/compute/v1/",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_SERVICEUSAGE=" + url + "/serviceusage/",
	}
	output, err := shell.CombinedOutput()
	if len(bodies) == 0 {
		t.Fatalf("gcloud sent no create: %v\n%s\n%s", err, output, strings.Join(commands, "\n"))
	}
	request := &containerpb.CreateNodePoolRequest{}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(<-bodies, request); err != nil {
		t.Fatal(err)
	}
	return request.GetNodePool()
}

func TestGcloudAsksForTheSamePoolAsTheRun(t *testing.T) {
	if _, err := exec.LookPath("gcloud"); err != nil {
		t.Skip("gcloud is not installed")
	}
	paths, err := filepath.Glob("testdata/*.json")
	if len(paths) == 0 {
		t.Fatalf("no pools: %v", err)
	}
	for _, path := range paths {
		t.Run(path, func(t *testing.T) {
			rest, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			want := poolFrom(t, string(rest))
			commands := commandsFor(want)
			if comments := commentsIn(commands); len(comments) > 0 || !printable(strings.Join(commands, " ")) {
				t.Errorf("the commands leave something out, or cannot be shown as they are: %q", commands)
			}
			for _, change := range plan.Diff("web", want, requestOfGcloud(t, commands)) {
				t.Errorf("%s is %q, and gcloud asks for %q", change.Field, change.From, change.To)
			}
		})
	}
}

// These came after gcloud 528, which is the oldest that the test above is meant to pass with.
func TestSettingsOfNewerGcloudsHaveTheirFlags(t *testing.T) {
	commands := commandsFor(poolFrom(t, `{
		"config": {
			"bootDisk": {"diskType": "hyperdisk-balanced", "sizeGb": 50, "provisionedIops": 3000, "provisionedThroughput": 140},
			"consolidationDelay": "60s", "taintConfig": {"architectureTaintBehavior": "NONE"}, "soleTenantConfig": {"minNodeCpus": 2},
			"kubeletConfig": {"maxParallelImagePulls": 5, "evictionSoft": {"memoryAvailable": "200Mi"}},
			"linuxNodeConfig": {"nodeKernelModuleLoading": {"policy": "ENFORCE_SIGNED_MODULES"}, "customNodeInit": {"initScript": {"gcsUri": "gs://b/o"}}}},
		"upgradeSettings": {"strategy": "BLUE_GREEN", "blueGreenSettings": {"autoscaledRolloutPolicy": {}}},
		"nodeDrainConfig": {"pdbTimeoutDuration": "600s", "graceTerminationDuration": "30s", "respectPdbDuringNodePoolDeletion": true}}`))
	all := strings.Join(commands, "\n")
	for _, want := range []string{
		"--disk-type=hyperdisk-balanced --disk-size=50 --boot-disk-provisioned-iops=3000 --boot-disk-provisioned-throughput=140 ",
		"--consolidation-delay=60s ", "--node-architecture-taint-behavior=none ", "--sole-tenant-min-node-cpus=2 ",
		"--enable-kernel-module-signature-enforcement ", "--autoscaled-rollout-policy= ",
		"--node-drain-grace-period-seconds=30 --node-drain-pdb-timeout-seconds=600 --respect-pdb-during-node-pool-deletion ",
		`{"kubeletConfig": {"evictionSoft": {"memoryAvailable": "200Mi"}, "maxParallelImagePulls": 5}, ` +
			`"linuxConfig": {"customNodeInit": {"initScript": {"gcsUri": "gs://b/o"}}}}`,
	} {
		if !strings.Contains(all, want) || len(commentsIn(commands)) > 0 {
			t.Errorf("want %q and no comment in:\n%s", want, all)
		}
	}
}

func TestWhatTheCommandCannotSayIsNamedFieldByField(t *testing.T) {
	pool := poolFrom(t, `{
		"config": {
			"minCpuPlatform": "two\nlines", "gpuDirectConfig": {"gpuDirectStrategy": "RDMA"},
			"accelerators": [{"acceleratorType": "a", "acceleratorCount": 1}, {"acceleratorType": "b", "acceleratorCount": 2}],
			"taints": [{"key": "team", "effect": "NO_SCHEDULE"}, {"key": "team", "effect": "NO_EXECUTE"}],
			"kubeletConfig": {"maxParallelImagePulls": 2, "shutdownGracePeriodSeconds": 30}},
		"networkConfig": {"subnetwork": "nodes"}, "upgradeSettings": {"strategy": "SHORT_LIVED"}}`)
	pool.Config.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	const unsaid = "# Not set by this command: "
	want := []string{
		unsaid + "config.accelerators={acceleratorCount: 2, acceleratorType: b}",
		unsaid + "config.minCpuPlatform=two lines",
		unsaid + "config.taints=team:NoExecute",
		unsaid + "config.kubeletConfig.shutdownGracePeriodSeconds=30",
		unsaid + "config.gpuDirectConfig.gpuDirectStrategy=RDMA",
		unsaid + "upgradeSettings.strategy=SHORT_LIVED",
		unsaid + "field 999 of config, which is newer than this poolmigrate",
		"# Left for GKE to fill in: config.kubeletConfig.maxParallelImagePulls=2, networkConfig.subnetwork=nodes",
	}
	if diff := cmp.Diff(want, commentsIn(commandsFor(pool))); diff != "" {
		t.Error(diff)
	}
}

func TestAnUpdateNamesEachChangeThatItHasNoFlagFor(t *testing.T) {
	pool := poolFrom(t, `{"config": {"taints": [{"key": "team", "effect": "NO_SCHEDULE"}]}}`)
	commands := updateCommands(cluster.Ref{}, "web", pool, []plan.Change{{Field: "config.taints"}, {Field: "management.autoRepair"}}, 1, 1)
	if len(commands) != 2 || !strings.Contains(commands[0], " --node-taints=team=:NoSchedule ") || !strings.HasSuffix(commands[1], "management.autoRepair") {
		t.Errorf("the commands are %q", commands)
	}
}
