//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/e2e/harness"
)

// likeProduction gives a pod the bulk of a real one, which is mostly environment.
func likeProduction(pod *corev1.PodTemplateSpec) {
	for i := range 40 {
		main := &pod.Spec.Containers[0]
		main.Env = append(main.Env, corev1.EnvVar{Name: fmt.Sprintf("SETTING_%d", i), Value: strings.Repeat("x", 60)})
	}
}

// BenchmarkPlanMemory reports the peak resident memory of `plan` on 300 nodes with 6,000 pods, all of which have to move.
func BenchmarkPlanMemory(b *testing.B) {
	const nodes, deployments, replicas = 300, 300, 20
	c := harness.New(b)
	c.AddPool(harness.Pool("web", nodes))
	for i := range deployments {
		app := fmt.Sprintf("app-%03d", i)
		c.Apply(harness.Deployment(app, replicas, likeProduction), harness.MaxUnavailable(app, 2))
		if (i+1)%50 == 0 {
			c.Settle()
		}
	}
	var peakKiB int64
	for b.Loop() {
		result := c.Run("plan", "--pool", "web", "--machine-type", "n2-standard-4").Expect(0, "planned")
		if len(result.Workloads) != deployments {
			b.Fatalf("the plan covers %d workloads", len(result.Workloads))
		}
		peakKiB = max(peakKiB, result.State.SysUsage().(*syscall.Rusage).Maxrss)
	}
	b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
}
