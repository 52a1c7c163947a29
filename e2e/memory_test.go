//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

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
	peakKiB := 0
	for b.Loop() {
		cmd := c.Command("plan", "-o", "json", "--pool", "web", "--machine-type", "n2-standard-4")
		process := harness.Start(b, cmd)
		// The figure in a child's resource usage starts from its parent's, so the kernel's own is read while it runs.
		for ; !process.Exited(); time.Sleep(5 * time.Millisecond) {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			_, figure, _ := strings.Cut(string(status), "VmHWM:")
			var kiB int
			if _, err := fmt.Sscan(figure, &kiB); err == nil {
				peakKiB = max(peakKiB, kiB)
			}
		}
		if result := process.Wait().Expect(0, "planned"); len(result.Workloads) != deployments || peakKiB == 0 {
			b.Fatalf("the plan covers %d workloads and took %d KiB", len(result.Workloads), peakKiB)
		}
	}
	b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
}
