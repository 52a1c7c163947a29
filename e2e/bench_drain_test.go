package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
)

const (
	benchNodes, benchApps, benchReplicas = 40, 30, 8
	benchStop                            = 2 * time.Second
	benchTarget                          = "n2-standard-4"
)

func benchApp(i int) string { return fmt.Sprintf("app-%02d", i) }

func benchStart(i int) time.Duration { return time.Duration(3+i%6) * time.Second }

// benchFloor is the least time that the PDBs allow: the pods of the slowest workload, one after another.
func benchFloor() (floor time.Duration) {
	for i := range benchApps {
		floor = max(floor, benchReplicas*benchStart(i))
	}
	return floor
}

// benchFigures are what the harness saw of one drain.
type benchFigures struct {
	name        string
	took        time.Duration
	calls       []harness.Call
	fewestReady int
	// last is where the time of the workload that finished last went.
	last benchPath
}

// benchPath splits a workload's drain into the wait for its first eviction, the time with a pod out of service, and
// the pauses in which its PDB allowed an eviction that did not come.
type benchPath struct {
	app                  string
	lead, moving, paused time.Duration
}

func benchLastPath(events []harness.PodEvent) (path benchPath) {
	for _, e := range events {
		if e.Kind == harness.PodReady {
			path.app = e.App
		}
	}
	since := events[0].At
	for _, e := range events {
		switch {
		case e.App != path.app:
			continue
		case e.Kind == harness.PodReady:
			path.moving += e.At.Sub(since)
		case e.Kind != harness.PodUnready:
			continue
		case path.moving == 0:
			path.lead = e.At.Sub(since)
		default:
			path.paused += e.At.Sub(since)
		}
		since = e.At
	}
	return path
}

var benchLegs = []struct {
	name  string
	drain func(*testing.B, *harness.Cluster)
	// down is how many pods of a workload it takes down at once.
	down int
}{
	{"surge-width-100%-settle-0s", benchPoolmigrate("--surge-width", "100%", "--settle", "0s"), 0},
	{"surge-width-100%", benchPoolmigrate("--surge-width", "100%"), 0},
	{"poolmigrate", benchPoolmigrate(), 1},
	{"kubectl-node-by-node", benchKubectlInTurn, 1},
	{"kubectl-all-at-once", benchKubectlAtOnce, 1},
}

// BenchmarkDrain empties the same pool with poolmigrate and with kubectl drain, used in both of the usual ways.
// Each is one long run, so it takes -benchtime 1x.
func BenchmarkDrain(b *testing.B) {
	var all []benchFigures
	for _, leg := range benchLegs {
		b.Run(leg.name, func(b *testing.B) {
			figures := benchMeasure(b, leg.drain, leg.down)
			figures.name = leg.name
			all = append(all, figures)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(figures.took.Seconds(), "seconds")
			b.ReportMetric(figures.took.Seconds()/benchFloor().Seconds(), "x-floor")
			b.ReportMetric(float64(len(figures.calls)), "api-calls")
			b.ReportMetric(float64(figures.fewestReady), "fewest-ready")
		})
	}
	benchPrint(all)
}

func benchMeasure(b *testing.B, drain func(*testing.B, *harness.Cluster), down int) benchFigures {
	c := harness.New(b)
	c.AddPool(harness.Pool("web", benchNodes))
	c.Apply(harness.DaemonSet("logs"))
	for i := range benchApps {
		c.Apply(harness.Deployment(benchApp(i), benchReplicas, harness.StartsIn(benchStart(i)), harness.StopsIn(benchStop)),
			harness.MaxUnavailable(benchApp(i), 1))
	}
	c.Settle()

	drain(b, c)

	figures := benchFigures{calls: c.Calls(), fewestReady: benchReplicas}
	moves := 0
	for i := range benchApps {
		c.Eventually(benchApp(i)+" to be available", func() bool { return c.Ready(benchApp(i)) == benchReplicas })
		figures.fewestReady = min(figures.fewestReady, c.FewestReady(benchApp(i)))
		moves += c.Moves(benchApp(i))
	}
	if moves != benchApps*benchReplicas || figures.fewestReady != benchReplicas-down {
		b.Fatalf("%d pods moved and a workload fell to %d; want each moved once, within its PDB", moves, figures.fewestReady)
	}
	// The first event is a pod leaving service. The last leaves the pool empty and every workload whole.
	events := slices.DeleteFunc(c.History(), func(e harness.PodEvent) bool { return e.App == "logs" })
	figures.took, figures.last = events[len(events)-1].At.Sub(events[0].At), benchLastPath(events)
	// A surge begins earlier, with the request for its first new pod.
	if i := slices.IndexFunc(figures.calls, func(call harness.Call) bool { return call.Kind() == "patch pods" }); i >= 0 {
		figures.took = events[len(events)-1].At.Sub(figures.calls[i].At)
	}
	return figures
}

// benchPoolmigrate is charged with all its calls, from its checks and its rehearsal to the end of the drain.
func benchPoolmigrate(flags ...string) func(*testing.B, *harness.Cluster) {
	return func(_ *testing.B, c *harness.Cluster) {
		c.DefaultSettle = true
		c.Run("run", append(flags, "--pool", "web", "--machine-type", benchTarget, "--yes", "--until", "drain-original")...).Expect(4, "stopped")
	}
}

// benchKubectl adds the pool to move to and cordons the whole original, so that no pod moves twice.
func benchKubectl(b *testing.B, c *harness.Cluster) (drain func(which string) *harness.Process) {
	target := harness.Pool("next", len(c.Nodes("web")))
	target.Config.MachineType = benchTarget
	c.AddPool(target)
	c.Settle()
	program, environment := harness.Tool(b, "kubectl"), harness.Environment(b)
	kubectl := func(args ...string) *harness.Process {
		cmd := exec.Command(program, append(args, "--kubeconfig", c.Kubeconfig)...)
		cmd.Env = environment
		return harness.Start(b, cmd)
	}
	kubectl("cordon", "--selector="+cluster.PoolLabel+"=web").Wait().Expect(0, "")
	return func(which string) *harness.Process { return kubectl("drain", "--ignore-daemonsets", which) }
}

func benchKubectlInTurn(b *testing.B, c *harness.Cluster) {
	benchKubectl(b, c)("--selector="+cluster.PoolLabel+"=web").Wait().Expect(0, "")
}

func benchKubectlAtOnce(b *testing.B, c *harness.Cluster) {
	drain := benchKubectl(b, c)
	var drains []*harness.Process
	for _, node := range c.Nodes("web") {
		drains = append(drains, drain(node.Name))
	}
	for _, p := range drains {
		p.Wait().Expect(0, "")
	}
}

func benchPrint(all []benchFigures) {
	if len(all) == 0 {
		return
	}
	fmt.Printf("\n%d nodes, %d Deployments of %d under maxUnavailable: 1. The PDBs allow no less than %.0f s.\n\n",
		benchNodes, benchApps, benchReplicas, benchFloor().Seconds())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "Drain\tTime\tAgainst the floor\tAPI calls\tFewest ready")
	for _, f := range all {
		fmt.Fprintf(table, "%s\t%.1f s\t%.2f\t%d\t%d of %d\n",
			f.name, f.took.Seconds(), f.took.Seconds()/benchFloor().Seconds(), len(f.calls), f.fewestReady, benchReplicas)
	}
	table.Flush()
	for _, f := range all {
		fmt.Printf("\n%s\n  calls: %s\n", f.name, benchByKind(f.calls))
		if f.fewestReady < benchReplicas {
			fmt.Printf("  %s finished last: %.1f s until its first eviction, %.1f s moving, %.1f s between moves\n",
				f.last.app, f.last.lead.Seconds(), f.last.moving.Seconds(), f.last.paused.Seconds())
		}
	}
}

func benchByKind(calls []harness.Call) string {
	counts := map[string]int{}
	for _, call := range calls {
		counts[call.Kind()]++
	}
	kinds := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(kinds, func(a, b string) int { return counts[b] - counts[a] })
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%d %s", counts[kind], kind)
	}
	return strings.Join(kinds, ", ")
}
