package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

// toFrontend is the change that most of these tests make, with further arguments.
func toFrontend(more ...string) []string {
	return slices.Concat([]string{"--pool", "web", "--machine-type", "n2-standard-8", "--label", "tier=frontend"}, more)
}

func asFrontend(spec *pb.NodePool) {
	spec.Config.MachineType, spec.Config.Labels = "n2-standard-8", map[string]string{"tier": "frontend"}
}

// smallShop is a pool of four nodes with a DaemonSet and a Deployment of four under maxUnavailable: 1.
func smallShop(t *testing.T) *harness.Cluster {
	t.Helper()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 4))
	c.Apply(harness.DaemonSet("logs"), harness.Deployment("cart", 4), harness.MaxUnavailable("cart", 1))
	c.Settle()
	return c
}

// expectRecreated checks that the only pool is the original with this change, on new machines, with no cordon left.
func expectRecreated(t *testing.T, c *harness.Cluster, original *pb.NodePool, change func(*pb.NodePool)) {
	t.Helper()
	if names := c.PoolNames(); !slices.Equal(names, []string{original.GetName()}) {
		t.Fatalf("the pools are %v, want only %s", names, original.GetName())
	}
	want, final := proto.CloneOf(original), c.Pool(original.GetName())
	change(want)
	if diff := cmp.Diff(want, final, protocmp.Transform(), protocmp.IgnoreFields(want, "etag", "instance_group_urls")); diff != "" {
		t.Errorf("final pool (-want +got):\n%s", diff)
	}
	if cluster.Identity(original.GetInstanceGroupUrls()).Same(final.GetInstanceGroupUrls()) {
		t.Error("the pool is still the original one")
	}
	if cordoned := c.Cordoned(); len(cordoned) > 0 {
		t.Errorf("still cordoned: %v", cordoned)
	}
}

func expectShopMigrated(t *testing.T, c *harness.Cluster, original *pb.NodePool) {
	t.Helper()
	expectRecreated(t, c, original, asFrontend)
	if nodes := c.Nodes(""); len(nodes) != 4 || nodes[0].Labels[corev1.LabelInstanceTypeStable] != "n2-standard-8" {
		t.Errorf("there are %d nodes, the first with labels %v", len(nodes), nodes[0].Labels)
	}
	if fewest, ready, moves := c.FewestReady("cart"), c.Ready("cart"), c.Moves("cart"); fewest != 3 || ready != 4 || moves != 8 {
		t.Errorf("cart fell to %d ready pods, has %d now and moved %d; want 3, 4 and each pod twice", fewest, ready, moves)
	}
	var sent []string
	for _, m := range c.Mutations() {
		// Which of these adds the nodes depends on whether Compute can be reached.
		if m.Verb == cluster.VerbCreateInstances || m.Verb == cluster.VerbResizePool {
			m.Verb = "grow"
		}
		sent = append(sent, string(m.Verb)+" "+m.Pool)
	}
	if diff := cmp.Diff([]string{"create-pool web-tmp", "grow web-tmp", "delete-pool web", "create-pool web", "delete-pool web-tmp"}, sent); diff != "" {
		t.Errorf("requests to GKE (-want +got):\n%s", diff)
	}
	for _, write := range c.Writes() {
		if write.Kind() == "delete pods" || strings.HasPrefix(write.Name, "logs-") {
			t.Errorf("pods must be evicted, and those of a DaemonSet left alone, but there was %+v", write)
		}
	}
}

func TestMigrationChangesThePoolAndNothingElse(t *testing.T) {
	t.Parallel()
	c := smallShop(t)
	original := c.Pool("web")

	result := c.Run("run", toFrontend("--yes")...).Expect(0, "done")

	expectShopMigrated(t, c, original)
	if want := (harness.Change{Pool: "web", Field: "config.machineType", From: "e2-standard-4", To: "n2-standard-8"}); !slices.Contains(result.Changes, want) {
		t.Errorf("the changes %+v lack %+v", result.Changes, want)
	}
	if want := []harness.Workload{{Namespace: "shop", Kind: "Deployment", Name: "cart", Replicas: 4, MinReady: 3, Moves: 8}}; !slices.Equal(result.Workloads, want) {
		t.Errorf("the result's workloads are %+v, want %+v", result.Workloads, want)
	}

	c.ForgetCalls()
	before := len(c.Mutations())
	c.Run("run", toFrontend("--yes")...).Expect(0, "unchanged")
	if writes, sent := c.Writes(), c.Mutations()[before:]; len(writes)+len(sent) > 0 {
		t.Errorf("a change that was already made wrote %+v and %+v", writes, sent)
	}
}

func TestResumeFinishesADrainThatWasCutShort(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGINT: 4} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			if signal != syscall.SIGKILL {
				harness.Long(t)
			}
			c := smallShop(t)
			original := c.Pool("web")
			release := c.Hold("cart")
			run := c.Start("run", toFrontend("--yes")...)
			run.Await("evicted", "drain-original")
			run.Signal(signal)
			if ended := run.Wait(); ended.Code != code {
				t.Fatalf("exit %d, want %d", ended.Code, code)
			}

			// The replacement is still on its way, which the next process has to find out for itself.
			resumed := c.Start("resume", "--yes")
			resumed.Await("started", "")
			release()
			resumed.Wait().Expect(0, "done")

			expectShopMigrated(t, c, original)
		})
	}
}

func TestPlanAndDryRunOnlyRead(t *testing.T) {
	t.Parallel()
	c := smallShop(t)

	for _, result := range []*harness.Result{
		c.Run("plan", toFrontend()...).Expect(0, "planned"),
		c.Run("run", toFrontend("--dry-run")...).Expect(0, "rehearsed"),
		c.Run("run", toFrontend("--dry-run", "--yes", "--surge")...).Expect(0, "rehearsed"),
	} {
		if len(result.Workloads) != 1 || result.Workloads[0].Name != "cart" || result.Workloads[0].MinReady != 3 {
			t.Errorf("the forecast is %+v, want cart with 3 ready at least", result.Workloads)
		}
	}

	c.ExpectNoChange()
	if len(c.Calls()) == 0 {
		t.Error("the audit log shows no read either, so it proves nothing")
	}
}

// elaboratePool has a name of the greatest length, the settings that are awkward to clone, and fields from the future.
func elaboratePool() *pb.NodePool {
	spec := &pb.NodePool{
		Name: "payments-europe-west1-frontend-pool-two", InitialNodeCount: 1, Version: cloud.PreviousVersion,
		Locations:         []string{harness.Region + "-b", harness.Region + "-d"},
		Management:        &pb.NodeManagement{AutoRepair: true},
		MaxPodsConstraint: &pb.MaxPodsConstraint{MaxPodsPerNode: 32},
		UpgradeSettings:   &pb.NodePool_UpgradeSettings{MaxSurge: 3, MaxUnavailable: 1},
		NetworkConfig:     &pb.NodeNetworkConfig{PodRange: "payments", EnablePrivateNodes: new(true)},
		NodeDrainConfig:   &pb.NodePool_NodeDrainConfig{RespectPdbDuringNodePoolDeletion: new(true)},
		Config: &pb.NodeConfig{
			MachineType: "n1-standard-4", DiskType: "pd-ssd", DiskSizeGb: 200, Spot: true, MinCpuPlatform: "Intel Skylake",
			ServiceAccount: "nodes@shop.iam.gserviceaccount.com", OauthScopes: []string{"https://www.googleapis.com/auth/cloud-platform"},
			Labels: map[string]string{"team": "payments"}, ResourceLabels: map[string]string{"cost-centre": "42"},
			Metadata: map[string]string{"block-project-ssh-keys": "true"}, Tags: []string{"payments", "no-egress"},
			Taints:                 []*pb.NodeTaint{{Key: "dedicated", Value: "payments", Effect: pb.NodeTaint_NO_EXECUTE}},
			Accelerators:           []*pb.AcceleratorConfig{{AcceleratorType: "nvidia-tesla-t4", AcceleratorCount: 1}},
			SandboxConfig:          &pb.SandboxConfig{Type: pb.SandboxConfig_GVISOR},
			WorkloadMetadataConfig: &pb.WorkloadMetadataConfig{Mode: pb.WorkloadMetadataConfig_GKE_METADATA},
			ShieldedInstanceConfig: &pb.ShieldedInstanceConfig{EnableSecureBoot: true},
			KubeletConfig:          &pb.NodeKubeletConfig{CpuManagerPolicy: "static", PodPidsLimit: 4096},
			LinuxNodeConfig:        &pb.LinuxNodeConfig{Sysctls: map[string]string{"net.core.somaxconn": "4096"}},
		},
	}
	for _, message := range []proto.Message{spec, spec.Config, spec.Config.KubeletConfig, spec.NetworkConfig} {
		message.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 9001, protowire.BytesType), "a newer setting"))
	}
	return spec
}

func TestCloneKeepsEverySettingThroughTheJournal(t *testing.T) {
	t.Parallel()
	c, spec := harness.NewRegional(t), elaboratePool()
	c.Cloud(func(gke *cloud.Cloud) { gke.SetPodRange("payments", "10.200.0.0/16") })
	c.AddPool(spec)
	c.Cloud(func(gke *cloud.Cloud) {
		if _, err := gke.AddNode(spec.Name, spec.Locations[1]); err != nil {
			t.Error(err)
		}
	})
	c.Apply(harness.Deployment("pay", 2, harness.Tolerates("dedicated"), harness.Tolerates("nvidia.com/gpu"), harness.Tolerates("sandbox.gke.io/runtime")))
	c.Settle()
	original := c.Pool(spec.Name)

	// Once the original is gone, the journal holds the only copy of its settings.
	c.Run("run", "--pool", spec.Name, "--machine-type", "n1-standard-8", "--yes", "--until", "delete-original").Expect(4, "stopped")
	c.Run("resume", "--yes").Expect(0, "done")

	expectRecreated(t, c, original, func(want *pb.NodePool) { want.Config.MachineType = "n1-standard-8" })
	if nodes, fewest := len(c.Nodes(spec.Name)), c.FewestReady("pay"); nodes != 4 || fewest != 1 {
		t.Errorf("%d nodes and at least %d ready pods; want the fullest zone's 2 in both zones, and 1", nodes, fewest)
	}
}

func TestAutoscalingIsHeldAndThenRestored(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string]*pb.NodePoolAutoscaling{
		"per zone": {Enabled: true, MinNodeCount: 1, MaxNodeCount: 6},
		"in all":   {Enabled: true, TotalMinNodeCount: 1, TotalMaxNodeCount: 6, LocationPolicy: pb.NodePoolAutoscaling_ANY},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if limits.TotalMaxNodeCount > 0 {
				harness.Long(t)
			}
			c, spec := harness.New(t), harness.Pool("web", 3)
			spec.Autoscaling = limits
			c.AddPool(spec)
			c.Apply(harness.Deployment("cart", 2))
			c.Settle()
			original := c.Pool("web")
			expectHeld := func(source, target string) {
				t.Helper()
				from, to := c.Pool(source).GetAutoscaling(), c.Pool(target).GetAutoscaling()
				if from.GetEnabled() || !to.GetEnabled() || max(to.GetMinNodeCount(), to.GetTotalMinNodeCount()) != 3 {
					t.Errorf("%s autoscales as {%v} and %s as {%v}; want off, and a minimum of 3", source, from, target, to)
				}
			}

			c.Run("run", toFrontend("--yes", "--until", "cordon-original")...).Expect(4, "stopped")
			expectHeld("web", "web-tmp")
			c.Run("resume", "--yes", "--until", "cordon-temporary").Expect(4, "stopped")
			expectHeld("web-tmp", "web")
			c.Run("resume", "--yes").Expect(0, "done")

			expectRecreated(t, c, original, asFrontend)
		})
	}
}

func TestPoolsThatGKEManagesAreRefused(t *testing.T) {
	t.Parallel()
	c, spec := harness.New(t), harness.Pool("web", 1)
	spec.Autoscaling = &pb.NodePoolAutoscaling{Enabled: true, MaxNodeCount: 3, Autoprovisioned: true}
	c.AddPool(spec)

	c.Run("run", toFrontend("--yes")...).Expect(3, "refused").Says("web", "auto-provision")
	c.Cloud(func(gke *cloud.Cloud) {
		gke.EditPool("web", func(pool *pb.NodePool) { pool.Autoscaling = nil })
		gke.EditCluster(func(owner *pb.Cluster) { owner.Autopilot = &pb.Autopilot{Enabled: true} })
	})
	c.Run("run", toFrontend("--yes")...).Expect(3, "refused").Says("Autopilot")

	c.ExpectNoChange()
}

func TestBadInputNamesTheCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 1), harness.Pool("batch", 1))

	for args, phrases := range map[string][]string{
		"--pool wbe --spot":                         {"wbe", "web", "batch"},
		"--pool web --spot --cluster prdo":          {"prdo", "prod"},
		"--pool web --label tier":                   {"tier", "="},
		"--pool web --label tier=front/end":         {"front/end"},
		"--pool web --taint dedicated=web:Sometime": {"Sometime", "NoSchedule", "NoExecute"},
		"--pool web --disk-size lots":               {"lots"},
		"--pool web":                                {"--machine-type"},
		"--spot":                                    {"--pool"},
	} {
		c.Run("run", strings.Fields("--yes "+args)...).Expect(2, "error").Says(phrases...)
	}
	c.Run("run", toFrontend()...).Expect(2, "error").Says("--yes")

	c.ExpectNoChange()
}
