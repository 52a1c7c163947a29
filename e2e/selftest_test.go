package e2e

import (
	"bytes"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/twin/cloud"
)

func selftestCluster(t *testing.T) *harness.Cluster {
	t.Parallel()
	c := harness.NewRegional(t)
	c.AddPool(harness.Pool("web", 1))
	c.Apply(harness.Deployment("cart", 2))
	c.Settle()
	return c
}

func expectNoTraceOfSelftest(t *testing.T, c *harness.Cluster) {
	t.Helper()
	if names := c.PoolNames(); len(names) != 1 || len(c.Nodes("")) != 3 || c.Moves("cart") > 0 || len(c.Cordoned()) > 0 {
		t.Errorf("the pools are %v with %d nodes, after %d moves", names, len(c.Nodes("")), c.Moves("cart"))
	}
	for _, call := range c.Writes() {
		if call.Kind() != "patch nodes" {
			t.Errorf("it sent %s", call.Kind())
		}
	}
}

func TestASelftestConfirmsTheStandInAndNamesNoProject(t *testing.T) {
	c := selftestCluster(t)
	c.Run("selftest", "--pool", "web").Expect(2, "error").Says("--yes")
	c.Run("selftest", "--pool", "wbe", "--yes").Expect(2, "error").Says("web")
	c.Run("selftest", "--pool", "web", "--yes").Expect(0, "done").Says("13 confirmed, 0 refuted, 0 not tried")

	c.Cloud(func(gke *cloud.Cloud) { gke.GroupsReadOnly = true })
	text := c.Run("selftest", "--pool", "web", "--yes", "-o", "text").Expect(0, "").
		Says("It costs one "+harness.MachineType, "refuted    create-instances", "compute.instanceGroupManagers.update", "confirmed  count-rewritten")
	if strings.Contains(text.Stdout+text.Stderr, harness.Project) || strings.Contains(text.Stdout+text.Stderr, harness.Name) {
		t.Errorf("the project or the cluster is named:\n%s", text.Stdout)
	}
	expectNoTraceOfSelftest(t, c)
}

func TestASelftestThatIsInterruptedOrKilledIsClearedUp(t *testing.T) {
	harness.Long(t)
	c := selftestCluster(t)
	withNode := func() *harness.Process {
		process := c.Start("selftest", "--pool", "web", "--yes")
		process.AwaitLine("the node", func(l harness.Line) bool { return bytes.Contains(l.Raw, []byte(`"node-joins"`)) })
		return process
	}
	interrupted := withNode()
	interrupted.Signal(syscall.SIGINT)
	interrupted.Wait().Expect(4, "stopped").Says("Nothing is left behind")
	expectNoTraceOfSelftest(t, c)

	if withNode().Kill(); len(c.PoolNames()) != 2 {
		t.Fatal("there is nothing to clear up")
	}
	c.Run("selftest", "--pool", "web", "--yes").Expect(0, "done")
	expectNoTraceOfSelftest(t, c)
}

func TestASelftestKeepsANodeThatAPodHasGotOnto(t *testing.T) {
	harness.Long(t)
	c := selftestCluster(t)
	killed := c.Start("selftest", "--pool", "web", "--yes")
	killed.AwaitLine("the node", func(l harness.Line) bool { return bytes.Contains(l.Raw, []byte(`"node-joins"`)) })
	killed.Kill()
	pod := harness.BarePod("intruder")
	pod.Spec.NodeName, pod.Spec.Tolerations = c.Nodes(c.PoolNames()[0])[0].Name, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	c.Apply(pod)
	c.Run("selftest", "--pool", "web", "--yes", "--stall-timeout", "3s").Expect(4, "stopped").Says("intruder", "could not be deleted")
}
