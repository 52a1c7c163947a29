package e2e

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

func TestAnEmptyPoolIsKeptWhenGKERefusesItsClone(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 0))
	before := c.Pool("web").GetInstanceGroupUrls()
	c.Inject(cloud.Fault{Kind: cloud.Forbidden, Verb: cluster.VerbCreatePool, Times: cloud.Always})
	c.Run("run", "--pool", "web", "--machine-type", "n2-standard-8", "--yes").Expect(4, "stopped").Says("web-tmp")
	if after := c.Pool("web").GetInstanceGroupUrls(); !slices.Equal(before, after) || len(c.Mutations()) > 0 {
		t.Errorf("the pool has the groups %v, after %+v", after, c.Mutations())
	}
}

func TestAStockoutIsNamedWithItsZoneAndRolledBack(t *testing.T) {
	t.Parallel()
	c := harness.NewRegional(t)
	c.AddPool(harness.Pool("web", 1))
	c.Apply(harness.Deployment("cart", 2))
	c.Settle()
	c.Inject(cloud.Fault{Kind: cloud.Stockout, Verb: cluster.VerbCreateInstances, Skip: 2, Times: cloud.Always})
	c.Run("run", "--pool", "web", "--spot", "--yes", "--stall-timeout", "3s").Expect(4, "stopped").
		Says("europe-west1-d because of a stockout", "ZONE_RESOURCE_POOL_EXHAUSTED")
	c.Run("rollback", "--yes").Expect(0, "rolled-back")
	if names := c.PoolNames(); len(names) != 1 || len(c.Nodes("")) != 3 || c.Moves("cart") > 0 {
		t.Errorf("the pools are %v with %d nodes, after %d moves", names, len(c.Nodes("")), c.Moves("cart"))
	}
}

func TestAVMIsAskedForOnceThoughTheProcessIsKilledAtTheRequest(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.NewRegional(t)
	c.AddPool(harness.Pool("web", 1))
	started := make(chan *harness.Process, 1)
	c.OnMutation(func(m cloud.Mutation) {
		if m.Verb == cluster.VerbCreateInstances {
			(<-started).Kill()
		}
	})
	process, kills := c.Start("run", "--pool", "web", "--strategy", "recreate", "--num-nodes", "2", "--yes"), 0
	for started <- process; process.Wait().Code < 0; started <- process {
		process, kills = c.Start("resume", "--yes"), kills+1
	}
	process.Wait().Expect(0, "done")
	if nodes, count := len(c.Nodes("")), c.Pool("web").GetInitialNodeCount(); kills != 6 || nodes != 6 || count != 1 {
		t.Errorf("%d requests left %d nodes and an initialNodeCount of %d", kills, nodes, count)
	}
}

func TestABlueGreenUpgradeDuringAStopIsFollowed(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c, pool := harness.New(t), harness.Pool("web", 2)
	pool.Version = cloud.PreviousVersion
	c.AddPool(pool)
	c.Apply(harness.Deployment("cart", 2))
	c.Settle()
	stop := c.Run("run", "--pool", "web", "--spot", "--yes", "--until", "drain-original").Expect(4, "stopped")
	if stop.Finding("auto-upgrade:web") == nil {
		t.Errorf("the plan did not warn: %+v", stop.Findings)
	}
	c.Cloud(func(gke *cloud.Cloud) {
		gke.UpgradePool("web", cloud.Version, true)
		gke.UpgradePool("web-tmp", cloud.Version, true)
	})
	c.Run("resume", "--yes").Expect(0, "done")
	if final := c.Pool("web"); final.GetVersion() != cloud.Version || !final.GetConfig().GetSpot() || len(c.PoolNames()) != 1 {
		t.Errorf("the pools are %v, and web is %v", c.PoolNames(), final)
	}
}

func TestAResumeWaitsForComputeRatherThanRewriteTheCount(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 1))
	var failing atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case failing.Load():
			http.Error(w, "try later", http.StatusServiceUnavailable)
		case strings.Contains(r.URL.Path, "/operations/"):
			// A run can do without this permission.
			http.Error(w, "no", http.StatusForbidden)
		default:
			c.Server.ServeHTTP(w, r)
		}
	}))
	defer front.Close()
	c.Run("run", "--pool", "web", "--num-nodes", "2", "--yes", "--compute-endpoint", front.URL, "--until", "delete-original").Expect(4, "stopped").Says("--until")
	failing.Store(true)
	resumed := c.Start("resume", "--yes", "--compute-endpoint", front.URL)
	resumed.AwaitLine("the wait", func(l harness.Line) bool { return strings.Contains(l.Message, "cannot be read at present") })
	failing.Store(false)
	resumed.Wait().Expect(0, "done")
	if nodes, count := len(c.Nodes("web")), c.Pool("web").GetInitialNodeCount(); nodes != 2 || count != 1 {
		t.Errorf("the pool has %d nodes and an initialNodeCount of %d", nodes, count)
	}
}
