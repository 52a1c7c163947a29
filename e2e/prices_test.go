package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/twin/cloud"
)

func pricedCluster(t *testing.T) *harness.Cluster {
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 3))
	c.Apply(harness.DaemonSet("logs"), harness.Deployment("shop", 4, harness.Requests("600m", "256Mi")))
	c.Settle()
	return c
}

func notesOnPrices(result *harness.Result) []harness.Finding {
	return slices.DeleteFunc(slices.Clone(result.Findings), func(f harness.Finding) bool { return !strings.HasPrefix(f.ID, "not-checked:prices") })
}

func TestPricesAreRightToTheCentAndReadOnce(t *testing.T) {
	t.Parallel()
	c, cache := pricedCluster(t), "XDG_CACHE_HOME="+t.TempDir()
	plan := func(flags ...string) *harness.Result {
		cmd := c.Command("plan", append(flags, "--pool", "web", "-o", "json")...)
		cmd.Env = append(cmd.Env, cache)
		return harness.Start(t, cmd).Wait()
	}
	pages := 0
	// Each is 3 nodes of 730 hours of cores and memory, and of a 100 GB disk, at the stand-in's prices.
	for flags, want := range map[string]float64{
		"--machine-type n2-standard-8":                                965.87,
		"--machine-type n2-standard-8 --spot":                         263.97,
		"--machine-type n2-custom-8-32768":                            1012.66,
		"--machine-type n1-standard-8 --disk-type pd-standard":        927.45,
		"--machine-type c2-standard-8 --disk-type pd-ssd":             1057.02,
		"--machine-type n4-standard-8 --disk-type hyperdisk-balanced": 929.89,
	} {
		planned := plan(strings.Fields(flags)...).Expect(0, "planned")
		if cost := planned.Cost; cost == nil || cost.Currency != "USD" || cost.MonthlyBefore != 352.87 || cost.MonthlyAfter != want || cost.Run <= 0 {
			t.Errorf("%s costs %+v, want %.2f", flags, cost, want)
		}
		if pages = cmp.Or(pages, c.Server.Calls()["skus"]); pages < 2 || c.Server.Calls()["skus"] != pages {
			t.Errorf("%d pages were asked for, and the first plan read %d", c.Server.Calls()["skus"], pages)
		}
	}
	withDisks := plan("--machine-type", "n2-standard-8", "--set", "config.localSsdCount=1")
	if notes := notesOnPrices(withDisks); withDisks.Cost != nil || len(notes) != 1 || !strings.Contains(notes[0].Message, "local SSDs") {
		t.Errorf("with local SSDs it costs %+v, and has %+v", withDisks.Cost, notes)
	}
	c.ExpectNoChange()
}

func TestWithoutPricesThereIsOneNoteAndStillTheCapacity(t *testing.T) {
	t.Parallel()
	c := pricedCluster(t)
	c.Server.Hide("skus")
	check := func(result *harness.Result, cause string) {
		t.Helper()
		if notes := notesOnPrices(result.Expect(0, "planned")); result.Cost != nil || len(notes) != 1 || notes[0].Severity != "note" || !strings.Contains(notes[0].Message, cause) {
			t.Errorf("it costs %+v, and has %+v; want a note that says %q", result.Cost, notes, cause)
		}
	}
	change := []string{"--pool", "web", "--machine-type", "n2-standard-8"}
	planned := c.Run("plan", change...)
	if check(planned, "disabled"); !strings.Contains(string(planned.Raw), `"cpus":24`) || planned.Finding("fewer-nodes:web") == nil {
		t.Errorf("the result is %s", planned.Raw)
	}
	advised := c.Run("advise", "--pool", "web")
	if check(advised, "disabled"); len(advised.Options) == 0 || advised.Options[0].Monthly != 0 {
		t.Errorf("the options are %+v", advised.Options)
	}
	// The harness fails a test whose request tries to leave loopback.
	flags := c.Flags()
	at := slices.Index(flags, "--billing-endpoint")
	check(harness.Start(t, harness.Command(t, slices.Concat([]string{"plan", "-o", "json"}, change, slices.Delete(flags, at, at+2))...)).Wait(), "no --billing-endpoint")
	c.Run("plan", append(change, "--billing-endpoint", "http://billing.example")...).Expect(2, "error").Says("--billing-endpoint", "loopback")

	if !testing.Short() {
		silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
		defer silent.Close()
		check(c.Run("plan", append(change, "--billing-endpoint", silent.URL)...), "more than 10s")
	}
}

func TestTheFirstOptionCanBeRunAsItIs(t *testing.T) {
	t.Parallel()
	c := pricedCluster(t)
	advised := c.Run("advise", "--pool", "web").Expect(0, "planned")
	c.ExpectNoChange()
	first := advised.Options[0]
	if first.MachineType != "e2-highcpu-4" || first.NodesPerZone != 1 || first.Monthly != 89.45 ||
		!slices.IsSortedFunc(advised.Options, func(a, b harness.MachineOption) int { return cmp.Compare(a.Monthly, b.Monthly) }) {
		t.Fatalf("the options are %+v", advised.Options)
	}
	ran := c.Run("run", append(first.Flags, "--yes")...).Expect(0, "done")
	if ran.Cost == nil || ran.Cost.MonthlyAfter != first.Monthly || len(c.Nodes("web")) != 1 || c.Ready("shop") != 4 {
		t.Errorf("it costs %+v, with %d nodes and %d pods", ran.Cost, len(c.Nodes("web")), c.Ready("shop"))
	}
	c.Run("advise", "--pool", "wbe").Expect(2, "error").Says("web")
	c.Run("advise", "--pool", "web", "--headroom", "95").Expect(2, "error").Says("0 to 90")
}

// The clusters are those of TestRehearsalAgreesWithTheRealScheduler, and POOLMIGRATE_FIDELITY is their number too.
func TestTheRealSchedulerPlacesEveryPodOnTheFirstOption(t *testing.T) {
	t.Parallel()
	clusters, err := strconv.Atoi(cmp.Or(os.Getenv("POOLMIGRATE_FIDELITY"), "2"))
	if err != nil {
		t.Fatalf("POOLMIGRATE_FIDELITY must be a number: %v", err)
	}
	for seed := range clusters {
		r := newRandomCluster(seed + 1)
		t.Run(fmt.Sprintf("%d-%s", seed+1, strings.Join(r.drawn, ",")), func(t *testing.T) {
			t.Parallel()
			placeOnFirstOption(t, r)
		})
	}
}

func placeOnFirstOption(t *testing.T, r *randomCluster) {
	// With no other pool, a pod that runs is on the option's nodes.
	r.other, r.replace = nil, false
	loop := r.build(t)
	first := loop.Run("advise", "--pool", "web").Expect(0, "planned").Options[0]
	r.edits = []func(*containerpb.NodePool){func(p *containerpb.NodePool) {
		p.Config.MachineType, p.InitialNodeCount = first.MachineType, int32(first.NodesPerZone)
		if at := slices.Index(first.Flags, "--disk-type"); at >= 0 {
			p.Config.DiskType = first.Flags[at+1]
		}
	}}
	blockers := slices.DeleteFunc(first.Blockers, func(id string) bool { return strings.HasPrefix(id, "downtime:") })
	t.Logf("%v, with the blockers %v", first.Flags, blockers)
	if len(blockers) == 0 {
		if stuck := loop.migrate(r); stuck != "" {
			t.Error(stuck)
		}
		return
	}
	// Pods that cannot move one at a time, to any machines, must still fit when all start afresh.
	pods := loop.rest()
	for _, node := range loop.Nodes("web") {
		loop.Cordon(node.Name, true)
	}
	loop.evict(pods)
	loop.Eventually("the pods to leave", func() bool {
		return !slices.ContainsFunc(loop.rest(), func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })
	})
	loop.Cloud(func(gke *cloud.Cloud) { gke.RemovePool("web") })
	loop.AddPool(r.target("web"))
	loop.Eventually("every pod to have a node", func() bool {
		return !slices.ContainsFunc(loop.rest(), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
	})
}
