package rehearse_test

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/demo"
	"poolmigrate/internal/price"
	"poolmigrate/internal/twin"
)

const podsPerNode = 30

// withPools has the nodes in two zones, each with the pods of two DaemonSets.
func withPools(nodes int) *twin.Builder {
	b := twin.NewBuilder()
	b.Cloud().SetPodRange("pods", "10.0.0.0/8")
	zones := []string{"europe-west1-b", "europe-west1-c"}
	// GKE allows a thousand nodes in a zone of a pool.
	pools := (nodes + 1999) / 2000
	if pools > 1 {
		pools = nodes / 1000
	}
	for i := range pools {
		b.Pool(twin.Pool{Name: fmt.Sprint("web", i), Machine: "e2-standard-8", PerZone: nodes / pools / len(zones), Zones: zones})
	}
	b.DaemonSet(twin.App{Name: "kube-system/logs"})
	b.DaemonSet(twin.App{Name: "kube-system/metrics"})
	return b
}

// withoutQuotas leaves nothing in the way of the drain, which is what is measured.
func withoutQuotas(b *twin.Builder) *cluster.State {
	state := b.State()
	clear(state.Facts.Quotas)
	return state
}

// fewLargeWorkloads grows by replicas: each Deployment has as many as there are nodes, and every other one a PDB.
func fewLargeWorkloads(nodes int) *cluster.State {
	b := withPools(nodes)
	for i := range podsPerNode - 2 {
		b.Deployment(twin.App{Name: fmt.Sprint("app", i), Replicas: nodes, MaxUnavailable: []string{"", "10%"}[i%2], Start: time.Duration(3+i%17) * time.Second})
	}
	return withoutQuotas(b)
}

// largeCluster grows by workloads, of several sizes, with PDBs, anti-affinity, spread, disks and autoscalers among them.
func largeCluster(nodes int) *cluster.State {
	b := withPools(nodes)
	for i, left := 0, nodes*(podsPerNode-2); left > 0; i++ {
		name := fmt.Sprint("app", i)
		app := twin.App{Name: fmt.Sprintf("team%d/%s", i/20, name), Replicas: min(left, []int{10, 4, 20, 1, 3, 12}[i%6]), Start: time.Duration(3+i%17) * time.Second}
		left -= app.Replicas
		switch i % 6 {
		case 0:
			app.MaxUnavailable = "1"
			b.Autoscaler(b.Deployment(app), 2, 20)
		case 1:
			app.Spec = apart(name)
			b.Deployment(app)
		case 2:
			app.Spec = spread(name, corev1.NodeInclusionPolicyHonor)
			b.Service(b.Deployment(app), false)
		case 4:
			app.Disk, app.MaxUnavailable = "pd-balanced", "1"
			b.StatefulSet(app)
		default:
			b.Service(b.Deployment(app), false)
		}
	}
	return withoutQuotas(b)
}

func changeAll(state *cluster.State, concurrent int) string {
	var pools []string
	for i := range len(state.Pools) {
		pools = append(pools, fmt.Sprintf("{name: web%d, set: {config: {machineType: n2-standard-8}}}", i))
	}
	return fmt.Sprintf("surge: true\nnodePoolUpdatePolicy: {maximumConcurrentNodePoolUpdate: %d}\npools: [%s]", concurrent, strings.Join(pools, ", "))
}

// cost is what one review takes: the time, the bytes allocated, and the most that were live at once.
type cost struct{ seconds, allocatedMiB, peakMiB float64 }

func costOfReview(b *testing.B, build func(nodes int) *cluster.State, nodes int) cost {
	b.Helper()
	state := build(nodes)
	request := requestFor(b, state, changeAll(state, 0))
	// A small pool's cost includes a trial of fewer nodes, which would flatter the ratios.
	if len(state.Pools) > 1 {
		request.Prices = func() (*price.List, error) { return demo.Prices(state.Ref), nil }
	}
	read := func(name string) float64 {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return float64(sample[0].Value.Uint64()) / (1 << 20)
	}
	runtime.GC()
	done, peak := make(chan struct{}), make(chan float64)
	go func() {
		most, ticker := 0.0, time.NewTicker(2*time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				most = max(most, read("/gc/heap/live:bytes"))
			case <-done:
				peak <- most
				return
			}
		}
	}()
	began, allocated := time.Now(), read("/gc/heap/allocs:bytes")
	review := reviewOf(b, request)
	c := cost{seconds: time.Since(began).Seconds(), allocatedMiB: read("/gc/heap/allocs:bytes") - allocated}
	close(done)
	c.peakMiB = <-peak
	if blockers := review.Blockers(); len(blockers) > 0 {
		b.Fatalf("%d nodes: %+v", nodes, blockers[0])
	}
	return c
}

func (c cost) report(b *testing.B, size string) {
	b.ReportMetric(c.seconds, size+"-s")
	b.ReportMetric(c.peakMiB, size+"-live-MiB")
}

// BenchmarkTenfold reviews 100 nodes with 3,000 pods, and ten times that.
func BenchmarkTenfold(b *testing.B) {
	b.Run("workloads", func(b *testing.B) { tenfold(b, largeCluster) })
	b.Run("replicas", func(b *testing.B) { tenfold(b, fewLargeWorkloads) })
}

func tenfold(b *testing.B, build func(nodes int) *cluster.State) {
	for b.Loop() {
		// The best of three turns each, since whatever else the machine does can only slow a review.
		small, large := costOfReview(b, build, 100), costOfReview(b, build, 1000)
		for range 2 {
			small.seconds = min(small.seconds, costOfReview(b, build, 100).seconds)
			large.seconds = min(large.seconds, costOfReview(b, build, 1000).seconds)
		}
		small.report(b, "100-nodes")
		large.report(b, "1000-nodes")
		b.ReportMetric(large.seconds/small.seconds, "time-ratio")
		b.ReportMetric(large.peakMiB/small.peakMiB, "live-ratio")
		b.ReportMetric(large.allocatedMiB/small.allocatedMiB, "allocated-ratio")
	}
}

// BenchmarkOneByOne reviews one workload whose PDB lets a pod go at a time, and ten times its replicas on the same nodes.
func BenchmarkOneByOne(b *testing.B) {
	best := func(replicas int) (seconds float64) {
		build := func(nodes int) *cluster.State {
			builder := withPools(nodes)
			builder.Deployment(twin.App{Name: "app", Replicas: replicas, MilliCPU: 10, MaxUnavailable: "1"})
			return withoutQuotas(builder)
		}
		return min(costOfReview(b, build, 120).seconds, costOfReview(b, build, 120).seconds, costOfReview(b, build, 120).seconds)
	}
	for b.Loop() {
		small, large := best(500), best(5000)
		b.ReportMetric(small, "500-replicas-s")
		b.ReportMetric(large, "5000-replicas-s")
		b.ReportMetric(large/small, "time-ratio")
	}
}

// BenchmarkLargest reviews 5,000 nodes with 150,000 pods, the most that Kubernetes supports.
func BenchmarkLargest(b *testing.B) {
	for b.Loop() {
		costOfReview(b, largeCluster, 5000).report(b, "5000-nodes")
	}
}

// eightPoolsRatio is the virtual time that eight independent pools take at once, over that of the slowest alone.
func eightPoolsRatio(tb testing.TB) (ratio float64, together time.Duration) {
	b := twin.NewBuilder()
	for i := range 8 {
		pool := fmt.Sprint("web", i)
		own := map[string]string{"team": pool}
		// Every other pool autoscales, and so needs operations that hold the whole cluster.
		b.Pool(twin.Pool{Name: pool, PerZone: 1 + i%3, Labels: own, Min: i % 2, Max: 5 * (i % 2)})
		b.Deployment(twin.App{Name: pool + "/app", Replicas: 4 + i, Selector: own, MaxUnavailable: "1", Start: time.Duration(5+2*i) * time.Second})
	}
	state := b.State()
	var slowest time.Duration
	for i := range 8 {
		alone := fmt.Sprintf("pools: [{name: web%d, set: {config: {machineType: n2-standard-8}}}]", i)
		slowest = max(slowest, reviewOf(tb, requestFor(tb, state, alone)).Forecast.Total.Expected)
	}
	together = reviewOf(tb, requestFor(tb, state, changeAll(state, 0))).Forecast.Total.Expected
	return together.Seconds() / slowest.Seconds(), together
}

func BenchmarkEightPools(b *testing.B) {
	for b.Loop() {
		ratio, together := eightPoolsRatio(b)
		b.ReportMetric(ratio, "x-slowest-alone")
		b.ReportMetric(together.Seconds(), "virtual-s")
	}
}

func TestEightPoolsAtOnceTakeLittleLongerThanTheSlowest(t *testing.T) {
	if ratio, together := eightPoolsRatio(t); ratio > 1.2 {
		t.Errorf("they take %s, %.2f times the slowest alone", together, ratio)
	}
}
