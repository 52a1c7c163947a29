package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

// runbookWith writes a runbook and returns the arguments that carry it out.
func runbookWith(t *testing.T, body string, more ...string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "change.yaml")
	if err := os.WriteFile(path, []byte("apiVersion: poolmigrate/v1\nkind: Runbook\n"+body), 0o600); err != nil {
		t.Fatal(err)
	}
	return append([]string{"-f", path, "--yes"}, more...)
}

// expectRequests checks all that GKE and Compute accepted, in order.
func expectRequests(t *testing.T, c *harness.Cluster, want ...string) {
	t.Helper()
	var sent []string
	for _, m := range c.Mutations() {
		name := m.Pool
		if name == "" {
			name = m.Group.Name
		}
		sent = append(sent, string(m.Verb)+" "+name)
	}
	if diff := cmp.Diff(want, sent); diff != "" {
		t.Errorf("requests to the cloud (-want +got):\n%s", diff)
	}
}

func expectMachines(t *testing.T, c *harness.Cluster, machineType string, pools ...string) {
	t.Helper()
	if names := c.PoolNames(); !slices.Equal(names, pools) {
		t.Fatalf("the pools are %v, want %v", names, pools)
	}
	for _, name := range pools {
		if got := c.Pool(name).GetConfig().GetMachineType(); got != machineType {
			t.Errorf("pool %s has %s, want %s", name, got, machineType)
		}
	}
	if cordoned := c.Cordoned(); len(cordoned) > 0 {
		t.Errorf("still cordoned: %v", cordoned)
	}
}

// mostUnderWay counts a pool from the creation of its temporary pool to that pool's deletion.
func mostUnderWay(c *harness.Cluster) (most int) {
	now := 0
	for _, m := range c.Mutations() {
		if strings.HasSuffix(m.Pool, "-tmp") {
			now += map[cluster.Verb]int{cluster.VerbCreatePool: 1, cluster.VerbDeletePool: -1}[m.Verb]
			most = max(most, now)
		}
	}
	return most
}

func TestPoolsMoveAsManyAtOnceAsTheLimitAndTheQuotaAllow(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]struct {
		limit, underWay int
		cloud           func(*cloud.Cloud)
		quick           bool
	}{
		"limit 1":                 {limit: 1, underWay: 1},
		"limit 2":                 {limit: 2, underWay: 2},
		"limit 0":                 {limit: 0, underWay: 3},
		"quota for two":           {limit: 0, underWay: 2, cloud: func(gke *cloud.Cloud) { gke.SetHeadroom("CPUS", 11) }, quick: true},
		"one operation at a time": {limit: 0, underWay: 3, cloud: func(gke *cloud.Cloud) { gke.OneAtATime = true }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if !want.quick {
				harness.Long(t)
			}
			c, pools := harness.New(t), []string{"api", "batch", "web"}
			body := fmt.Sprintf("nodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: %d}\npools:\n", want.limit)
			for _, pool := range pools {
				c.AddPool(harness.Pool(pool, 1))
				body += "  - {name: " + pool + ", set: {config: {machineType: e2-highmem-4}}}\n"
			}
			c.Apply(harness.StatefulSet("db", 3, harness.OnePer(cluster.PoolLabel)))
			c.Settle()
			if want.cloud != nil {
				c.Cloud(want.cloud)
			}

			// No pool can finish while its pod is held, so all that may start do, however slow the machine.
			release := c.Hold("db")
			run := c.Start("run", runbookWith(t, body)...)
			c.Eventually("the pools to start", func() bool { return mostUnderWay(c) >= want.underWay || run.Exited() })
			release()
			run.Wait().Expect(0, "done")

			expectMachines(t, c, "e2-highmem-4", pools...)
			if most, fewest := mostUnderWay(c), c.FewestReady("db"); most != want.underWay || fewest != 2 {
				t.Errorf("%d pools were under way at once and db fell to %d ready pods; want %d and 2", most, fewest, want.underWay)
			}
			if creates := c.Server.Calls()["CreateNodePool"]; want.quick && creates != 6 {
				t.Errorf("%d creates were sent for 6 pools, so one ran into the quota", creates)
			}
			c.Run("run", runbookWith(t, body)...).Expect(0, "unchanged")
		})
	}
}

func TestRollbackCoversFinishedAndUnfinishedPoolsOfARunbook(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	c.AddPool(harness.Pool("api", 1), harness.Pool("batch", 1), harness.Pool("web", 1))
	c.Apply(harness.StatefulSet("db", 3, harness.OnePer(cluster.PoolLabel)))
	c.Settle()
	const bigger = "set: {config: {machineType: e2-standard-8}}"
	run := c.Start("run", runbookWith(t, `pools:
  - {name: api, strategy: in-place, set: {config: {labels: {tier: api}}}}
  - {name: batch, strategy: replace, newName: batch-2, `+bigger+`}
  - {name: web, `+bigger+"}")...)
	run.AwaitLine("the last pool's original to go", func(l harness.Line) bool { return l.Pool == "web" && l.Step == "create-final" })
	run.Kill()

	c.Run("rollback", "--yes").Expect(0, "rolled-back")

	expectMachines(t, c, harness.MachineType, "api", "batch", "web")
	if labels, fewest := c.Pool("api").GetConfig().GetLabels(), c.FewestReady("db"); len(labels) > 0 || fewest != 2 {
		t.Errorf("api has the labels %v and db fell to %d ready pods; want none and 2", labels, fewest)
	}
}

func cartOn(t *testing.T, options ...harness.Option) *harness.Cluster {
	t.Helper()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 2))
	c.Apply(harness.Deployment("cart", 3, options...), harness.MaxUnavailable("cart", 1))
	c.Settle()
	return c
}

func TestReplaceMovesEachPodOnce(t *testing.T) {
	t.Parallel()
	c := cartOn(t)
	change := []string{"--pool", "web", "--strategy", "replace", "--name", "web-2", "--machine-type", "e2-standard-8", "--yes",
		"--set", "config.serviceAccount=nodes@shop.iam.gserviceaccount.com", "--set", "upgradeSettings.maxSurge=4"}

	c.Run("run", change...).Expect(0, "done")

	expectMachines(t, c, "e2-standard-8", "web-2")
	expectRequests(t, c, "create-pool web-2", "delete-pool web")
	if final := c.Pool("web-2"); final.GetConfig().GetServiceAccount() != "nodes@shop.iam.gserviceaccount.com" || final.GetUpgradeSettings().GetMaxSurge() != 4 {
		t.Errorf("--set did not reach the pool: %v", final)
	}
	if moves, fewest := c.Moves("cart"), c.FewestReady("cart"); moves != 3 || fewest != 2 {
		t.Errorf("3 pods moved %d times and fell to %d ready; want once each, and 2", moves, fewest)
	}
	c.Run("run", change...).Expect(0, "unchanged")
}

func TestWithNoTemporaryNodesPodsGoElsewhereOrWait(t *testing.T) {
	t.Parallel()
	change := []string{"--pool", "web", "--machine-type", "e2-standard-8", "--temporary-nodes", "0", "--yes"}
	t.Run("another pool has room", func(t *testing.T) {
		t.Parallel()
		harness.Long(t)
		c := cartOn(t)
		c.AddPool(harness.Pool("spare", 1))
		c.Settle()

		c.Run("run", change...).Expect(0, "done")

		expectRequests(t, c, "create-pool web-tmp", "delete-pool web", "create-pool web", "delete-pool web-tmp")
		if fewest, ready := c.FewestReady("cart"), c.Ready("cart"); fewest != 2 || ready != 3 {
			t.Errorf("cart fell to %d ready pods and has %d; want 2 and 3", fewest, ready)
		}
	})
	t.Run("accepted downtime", func(t *testing.T) {
		t.Parallel()
		harness.Long(t)
		c := harness.New(t)
		c.AddPool(harness.Pool("web", 2))
		c.Apply(harness.Deployment("train", 2))
		c.Settle()
		c.Run("run", change...).Expect(3, "refused").Says("downtime:shop/deployment/train")
		c.ExpectNoChange()

		c.Run("run", append(change, "--accept", "downtime:shop/deployment/train")...).Expect(0, "done")

		expectRequests(t, c, "create-pool web-tmp", "delete-pool web", "create-pool web", "delete-pool web-tmp")
		if ready := c.Ready("train"); ready != 2 {
			t.Errorf("the run ended with %d of 2 pods ready", ready)
		}
	})
	t.Run("a pool at zero nodes", func(t *testing.T) {
		t.Parallel()
		harness.Long(t)
		c, spec := harness.New(t), harness.Pool("web", 0)
		spec.Autoscaling = &pb.NodePoolAutoscaling{Enabled: true, MaxNodeCount: 4}
		c.AddPool(spec)

		c.Run("run", "--pool", "web", "--machine-type", "e2-standard-8", "--yes").Expect(0, "done")

		expectMachines(t, c, "e2-standard-8", "web")
		if most, nodes, limits := mostUnderWay(c), len(c.Nodes("")), c.Pool("web").GetAutoscaling(); most != 1 || nodes > 0 || limits.GetMaxNodeCount() != 4 {
			t.Errorf("%d temporary pools, %d nodes and the limits {%v}; want one, none and the original's", most, nodes, limits)
		}
	})
}
