package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/twin/cloud"
)

func readRecorded(t *testing.T, path string, into proto.Message) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		// Some were recorded from v1beta1.
		err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// addRecordedPool makes a cluster that the pool could be from, with the pool as GKE returned it but for where it is.
func addRecordedPool(c *harness.Cluster, recorded *containerpb.NodePool) {
	c.AddPool(harness.Pool(recorded.GetName(), 1))
	c.Cloud(func(gke *cloud.Cloud) {
		network := recorded.GetNetworkConfig()
		gke.SetVersions([]string{recorded.GetVersion()}, nil)
		gke.EditCluster(func(owner *containerpb.Cluster) {
			owner.CurrentMasterVersion, owner.IpAllocationPolicy.ClusterSecondaryRangeName = recorded.GetVersion(), network.GetPodRange()
			if network.GetSubnetwork() != "" {
				owner.NetworkConfig.Subnetwork = "projects/" + harness.Project + "/regions/" + harness.Region + "/subnetworks/recorded"
				network.Subnetwork = owner.NetworkConfig.Subnetwork
			}
		})
		gke.SetPodRange(network.GetPodRange(), "10.88.0.0/14")
		gke.SetPodRange("", "10.0.0.0/16")
		gke.EditPool(recorded.GetName(), func(spec *containerpb.NodePool) {
			recorded.Locations, recorded.InstanceGroupUrls = spec.GetLocations(), spec.GetInstanceGroupUrls()
			proto.Reset(spec)
			proto.Merge(spec, recorded)
		})
	})
}

func TestEachRecordedPoolIsMigratedWithEveryOtherSettingKept(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob(filepath.Join("testdata", "recorded", "[0-9]*.json"))
	if len(paths) != 12 {
		t.Fatalf("found %d pools", len(paths))
	}
	for i, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			if i%5 != 0 {
				harness.Long(t)
			}
			c, want := harness.New(t), &containerpb.NodePool{}
			readRecorded(t, path, want)
			addRecordedPool(c, want)
			c.Apply(harness.Deployment("cart", 2, func(pod *corev1.PodTemplateSpec) {
				pod.Spec.Tolerations = []corev1.Toleration{{Key: "originalKey", Operator: corev1.TolerationOpExists}}
			}))
			c.Settle()
			c.Run("run", "--pool", want.GetName(), "--strategy", "recreate", "--label", "migrated=yes", "--yes").Expect(0, "done")

			// The request is what a run answers for. What GKE would make of it is the stand-in's guess.
			var sent *containerpb.NodePool
			for _, mutation := range c.Mutations() {
				if create, is := mutation.Request.(*containerpb.CreateNodePoolRequest); is {
					sent = create.GetNodePool()
				}
			}
			final := c.Pool(want.GetName())
			sent.Autoscaling, sent.InitialNodeCount = final.GetAutoscaling(), final.GetInitialNodeCount()
			if limits := want.GetAutoscaling(); limits.GetEnabled() && limits.LocationPolicy == 0 {
				limits.LocationPolicy = containerpb.NodePoolAutoscaling_BALANCED
			}
			if final.GetConfig().GetLabels()["migrated"] != "yes" || c.FewestReady("cart") < 1 {
				t.Errorf("the labels are %v, and cart fell to %d", final.GetConfig().GetLabels(), c.FewestReady("cart"))
			}
			delete(sent.Config.Labels, "migrated")
			delete(want.Config.ResourceLabels, "goog-gke-node-pool-provisioning-model")
			if diff := cmp.Diff(want, sent, protocmp.Transform(),
				protocmp.IgnoreFields(want, "self_link", "instance_group_urls", "status", "pod_ipv4_cidr_size", "etag", "kubelet_cert_info"),
				protocmp.IgnoreFields(want.GetConfig(), "effective_cgroup_mode", "node_image_config"),
				protocmp.IgnoreFields(&containerpb.NodeNetworkConfig{}, "pod_ipv4_cidr_block", "network_tier_config", "pod_ipv4_range_utilization"),
			); diff != "" {
				t.Errorf("the final pool (-recorded +asked for):\n%s", diff)
			}
		})
	}
}

func TestVersionsAreChosenAndRefusedAsARecordedServerConfigHasThem(t *testing.T) {
	t.Parallel()
	config := &containerpb.ServerConfig{}
	readRecorded(t, filepath.Join("testdata", "recorded", "server-config.json"), config)
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 1))
	const oldPool, at125, at126 = "1.23.17-gke.300", "1.25.7-gke.1000", "1.26.3-gke.400"
	for _, test := range []struct {
		controlPlane, pool, asked string
		regular, noAutoUpgrade    bool
		chosen, refusal           string
	}{
		{controlPlane: at125, pool: oldPool, asked: "1.24", chosen: "1.24.12-gke.1000"},
		{controlPlane: at125, pool: oldPool, asked: "1.24", regular: true, chosen: "1.24.11-gke.1000"},
		{controlPlane: at125, pool: oldPool, asked: "1.24.9", regular: true, chosen: "1.24.9-gke.3200"},
		{controlPlane: at125, pool: oldPool, asked: "1.25", chosen: at125},
		{controlPlane: at125, pool: oldPool, asked: "1.26.3-gke.1000", refusal: "newer than the control plane's " + at125 + ". GKE can create " + at125 + ", 1.25.6-gke.1000"},
		{controlPlane: at125, pool: oldPool, asked: "1.25.8", refusal: "newer than the control plane"},
		{controlPlane: at125, pool: oldPool, asked: "1.24.99", refusal: "does not offer"},
		{controlPlane: at126, pool: "1.24.12-gke.1000", refusal: "2 minor versions behind"},
		{controlPlane: at126, pool: "1.24.12-gke.1000", noAutoUpgrade: true},
		{controlPlane: at126, pool: oldPool, noAutoUpgrade: true, refusal: "3 minor versions behind"},
	} {
		c.Cloud(func(gke *cloud.Cloud) {
			gke.SetVersions(config.GetValidNodeVersions(), config.GetChannels()[1].GetValidVersions())
			gke.EditCluster(func(owner *containerpb.Cluster) {
				if owner.CurrentMasterVersion, owner.ReleaseChannel = test.controlPlane, nil; test.regular {
					owner.ReleaseChannel = &containerpb.ReleaseChannel{Channel: config.GetChannels()[1].GetChannel()}
				}
			})
			gke.EditPool("web", func(spec *containerpb.NodePool) {
				spec.Version, spec.Management.AutoUpgrade = test.pool, !test.noAutoUpgrade
			})
		})
		args := []string{"--pool", "web", "--spot"}
		if test.asked != "" {
			args = append(args, "--set", "version="+test.asked)
		}
		result := c.Run("plan", args...)
		blocker := slices.IndexFunc(result.Findings, func(f harness.Finding) bool { return f.ID == "version:web" })
		switch {
		case test.refusal != "" && (result.Code != 3 || blocker < 0 || !strings.Contains(result.Findings[blocker].Message, test.refusal)):
			t.Errorf("%+v: exit %d with %+v", test, result.Code, result.Findings)
		case test.refusal == "" && result.Code != 0:
			t.Errorf("%+v: exit %d: %s", test, result.Code, result.Message)
		case test.chosen != "" && !slices.Contains(result.Changes, harness.Change{Pool: "web", Field: "version", From: test.pool, To: test.chosen}):
			t.Errorf("%+v: the changes are %+v", test, result.Changes)
		case test.chosen != "" && result.Finding("version:web/rollback") == nil:
			t.Errorf("%+v: no word that the old version cannot be created again", test)
		}
	}
}
