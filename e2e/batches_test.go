package e2e

import (
	"strings"
	"testing"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

const nodeAccount = "nodes@shop.iam.gserviceaccount.com"

// withQuotaFor has a pool whose nodes each hold two of these pods, and quota for this many more nodes.
func withQuotaFor(t *testing.T, nodes, pods, spare int) *harness.Cluster {
	t.Helper()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", nodes))
	c.Apply(harness.Deployment("cart", pods, harness.Requests("1500m", "128Mi")), harness.MaxUnavailable("cart", 1))
	c.Settle()
	c.Cloud(func(gke *cloud.Cloud) { gke.SetHeadroom("CPUS", float64(4*spare)) })
	return c
}

func expectNewAccountWithinQuota(t *testing.T, c *harness.Cluster, nodes, pods int) {
	t.Helper()
	if account := c.Pool("web").GetConfig().GetServiceAccount(); account != nodeAccount || len(c.Nodes("")) != nodes || len(c.PoolNames()) != 1 {
		t.Errorf("the pools are %v, with %d nodes and the account %q", c.PoolNames(), len(c.Nodes("")), account)
	}
	c.Cloud(func(gke *cloud.Cloud) {
		if gke.QuotaFailures > 0 {
			t.Errorf("%d VMs ran into the quota", gke.QuotaFailures)
		}
	})
	if c.Casualties() != nil || c.FewestReady("cart") != pods-1 || c.Cordoned() != nil {
		t.Errorf("%v went with their nodes, cart fell to %d, and %v are cordoned", c.Casualties(), c.FewestReady("cart"), c.Cordoned())
	}
}

func TestAFullPoolGetsANewServiceAccountWithQuotaForOneMoreNode(t *testing.T) {
	t.Parallel()
	c := withQuotaFor(t, 8, 16, 1)
	change := []string{"--pool", "web", "--service-account", nodeAccount}
	expectFinding(t, c.Run("plan", change...).Expect(3, "refused"), "blocker", "quota:web/CPUS", "--spare-nodes 1")

	result := c.Run("run", append(change, "--spare-nodes", "1", "--yes")...).Expect(0, "done")
	expectFinding(t, result, "note", "batches:web", "at most 9 nodes", "e2-standard-4 machines to be in stock")
	expectFinding(t, result, "warning", "gke-resize:web", "initialNodeCount will be 0")
	if expectNewAccountWithinQuota(t, c, 8, 16); c.Moves("cart") != 2*16 {
		t.Errorf("16 pods moved %d times", c.Moves("cart"))
	}
}

func TestWithNoSpareQuotaThePodsHaveToFitOnOneNodeFewer(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	change := []string{"--pool", "web", "--service-account", nodeAccount, "--spare-nodes", "auto", "--yes"}
	t.Run("they do", func(t *testing.T) {
		t.Parallel()
		c := withQuotaFor(t, 8, 14, 0)
		expectFinding(t, c.Run("run", change...).Expect(0, "done"), "warning", "batches:web", "before any new machine has been tried")
		expectNewAccountWithinQuota(t, c, 8, 14)
	})
	t.Run("they do not", func(t *testing.T) {
		t.Parallel()
		c := withQuotaFor(t, 8, 15, 0)
		c.ForgetCalls()
		expectFinding(t, c.Run("run", change...).Expect(3, "refused"), "blocker", "no-room:shop/deployment/cart", "Raise --spare-nodes")
		c.ExpectNoChange()
	})
}

func TestWhileAJobHoldsOneNodeTheOthersAreReleasedAndARollbackKeepsTheLimit(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := withQuotaFor(t, 4, 8, 1)
	c.Apply(harness.Job("export", harness.Requests("10m", "16Mi")))
	c.Settle()
	held := c.Pods("export")[0].Spec.NodeName
	run := c.Start("run", "--pool", "web", "--service-account", nodeAccount, "--spare-nodes", "1", "--yes")
	c.Eventually("the release of the other nodes", func() bool { return len(c.Nodes("web")) == 1 && len(c.Nodes("web-tmp")) == 4 })
	if left := c.Nodes("web")[0].Name; left != held {
		t.Errorf("node %s is left, and the Job is on %s", left, held)
	}
	run.Kill()
	run.Wait()
	c.Run("rollback", "--yes").Expect(0, "rolled-back")
	c.Cloud(func(gke *cloud.Cloud) {
		if vms := gke.VMs("web", "web-tmp"); vms != 4 || gke.QuotaFailures > 0 {
			t.Errorf("%d VMs are left, and %d ran into the quota", vms, gke.QuotaFailures)
		}
	})
	if c.Casualties() != nil || c.FewestReady("cart") != 7 || c.Pods("export")[0].Spec.NodeName != held {
		t.Errorf("%v went with their nodes, and cart fell to %d", c.Casualties(), c.FewestReady("cart"))
	}
}

func TestBatchesStopBeforeAnyPodMovesIfTheGroupsMayNotBeChanged(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := withQuotaFor(t, 3, 4, 0)
	c.Cloud(func(gke *cloud.Cloud) { gke.GroupsReadOnly = true })
	c.Run("run", "--pool", "web", "--service-account", nodeAccount, "--spare-nodes", "0", "--yes").Expect(4, "stopped").Says("compute.instanceGroupManagers.update")
	if c.Run("rollback", "--yes").Expect(0, "rolled-back"); c.Moves("cart") > 0 || len(c.Nodes("")) != 3 {
		t.Errorf("%d pods moved, and %d nodes are left", c.Moves("cart"), len(c.Nodes("")))
	}
}

func TestWithTwoMachineTypesOutOfStockARunEndsOnTheThird(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := withQuotaFor(t, 2, 4, 20)
	c.Cloud(func(gke *cloud.Cloud) {
		gke.SetStock("n2-standard-4", 0)
		gke.SetStock("n2d-standard-4", 1)
	})
	change := []string{"--pool", "web", "--machine-type", "n2-standard-4", "--fallback-machine-type", "n2d-standard-4", "--fallback-machine-type", "e2-standard-2"}
	unfit := c.Run("plan", append(change, "--fallback-machine-type", "e2-small")...).Expect(3, "refused")
	expectFinding(t, unfit, "blocker", "fallback:web/e2-small", "shop/cart")

	result := c.Run("run", append(change, "--yes")...).Expect(0, "done").Says("has the fallback e2-standard-2")
	if !strings.Contains(string(result.Raw), `"field":"config.machineType","from":"e2-standard-4","to":"e2-standard-2"`) || !strings.Contains(string(result.Raw), `machine_type = \"e2-standard-2\"`) {
		t.Errorf("the result is %s", result.Raw)
	}
	c.Run("report", "-o", "text").Expect(0, "").Says("e2-standard-2")
	for _, node := range c.Nodes("") {
		if node.Labels["node.kubernetes.io/instance-type"] != "e2-standard-2" || node.Labels[cluster.PoolLabel] != "web" {
			t.Errorf("node %s has the labels %v", node.Name, node.Labels)
		}
	}
	if len(c.Nodes("")) != 4 || c.FewestReady("cart") != 3 {
		t.Errorf("there are %d nodes, and cart fell to %d", len(c.Nodes("")), c.FewestReady("cart"))
	}
}
