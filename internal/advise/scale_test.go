package advise_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/twin"
)

// largePool has 1,000 nodes and 30,000 pods of many sizes, with PDBs, anti-affinity, spread, disks and HPAs among them.
func largePool() *cluster.State {
	const nodes = 1000
	b := twin.NewBuilder()
	b.Cloud().SetPodRange("pods", "10.0.0.0/8")
	b.Pool(twin.Pool{Name: "web", Machine: "n2-standard-16", PerZone: nodes / 2, Zones: zones[:2]})
	b.DaemonSet(twin.App{Name: "kube-system/logs"})
	b.DaemonSet(twin.App{Name: "kube-system/metrics"})
	for i, left := 0, 28*nodes; left > 0; i++ {
		name := fmt.Sprint("app", i)
		app := twin.App{
			Name: fmt.Sprintf("team%d/%s", i/20, name), Replicas: min(left, []int{10, 4, 20, 1, 3, 12}[i%6]),
			MilliCPU: 50 << (i % 5), MemoryMiB: 32 << (i % 7), Start: time.Duration(3+i%17) * time.Second,
		}
		left -= app.Replicas
		switch i % 6 {
		case 0:
			app.MaxUnavailable = "1"
			b.Autoscaler(b.Deployment(app), 2, 20)
			continue
		case 1:
			app.Spec = apart(name)
		case 2:
			app.Spec = func(spec *corev1.PodSpec) {
				spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
					MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
					LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
				}}
			}
		case 4:
			app.Disk, app.MaxUnavailable = "pd-balanced", "1"
			b.StatefulSet(app)
			continue
		}
		b.Deployment(app)
	}
	state := b.State()
	clear(state.Facts.Quotas)
	return state
}

// BenchmarkAdvise sets advise against the plan of a new machine type, on 30,000 pods. Each time is the better of two.
func BenchmarkAdvise(b *testing.B) {
	state := largePool()
	timed := func(do func()) float64 {
		began := time.Now()
		do()
		return time.Since(began).Seconds()
	}
	plan := func() { planOf(b, state, runbook.ChangeFlags{Pool: "web", MachineType: "n2d-standard-16"}, nil) }
	advise := func() {
		if options := answer(b, requestFor(state)).Options; len(options) < 5 || !options[0].Rehearsed {
			b.Fatalf("the options are %+v", options)
		}
	}
	for b.Loop() {
		planning, advising := timed(plan), timed(advise)
		planning, advising = min(planning, timed(plan)), min(advising, timed(advise))
		b.ReportMetric(planning, "plan-s")
		b.ReportMetric(advising, "advise-s")
		b.ReportMetric(advising/planning, "time-ratio")
	}
}

func TestALargeClusterHasOnlyItsBestOptionsRehearsed(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Machine: "n2-standard-8", PerZone: 2, Zones: oneZone, Labels: map[string]string{"role": "web"}})
	b.Deployment(twin.App{Name: "shop", Replicas: 12, MilliCPU: 500, Selector: map[string]string{"role": "web"}})
	b.Pool(twin.Pool{Name: "other", PerZone: 90})
	b.Deployment(twin.App{Name: "crowd", Replicas: 26000, On: "other", MilliCPU: 1, MemoryMiB: 1})
	rehearsed := ""
	for _, option := range answer(t, requestFor(b.State())).Options {
		rehearsed += fmt.Sprint(option.Rehearsed, " ")
	}
	if rehearsed != "true true false false false " {
		t.Errorf("rehearsed: %s", rehearsed)
	}
}
