package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
)

func TestPlaceholdersGiveWayAndAreNotWaitedFor(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 6))
	c.ApplyFile("testdata/cases/placeholder-pods.yaml")
	c.Settle()
	result := c.Run("run", "--pool", "web", "--machine-type", "n2-standard-4", "--num-nodes", "2", "--temporary-nodes", "2", "--yes").Expect(0, "done")
	expectFinding(t, result, "warning", "placeholder:shop/deployment/headroom", "Pending")
	if c.Ready("shop") != 4 || c.FewestReady("shop") < 3 || c.Ready("headroom") == 4 {
		t.Errorf("shop has %d pods and had as few as %d, and %d placeholders run", c.Ready("shop"), c.FewestReady("shop"), c.Ready("headroom"))
	}
}

func TestAStartupTaintIsWaitedOut(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	const key = "node.cilium.io/agent-not-ready"
	c, pool := harness.New(t), harness.Pool("web", 2)
	pool.Config.Taints = []*containerpb.NodeTaint{{Key: key, Value: "true", Effect: containerpb.NodeTaint_NO_EXECUTE}}
	c.AddPool(pool)
	takeOff := func(pool string) {
		c.Eventually("the nodes of "+pool, func() bool { return len(c.Nodes(pool)) == 2 })
		for _, node := range c.Nodes(pool) {
			c.EditNode(node.Name, func(node *corev1.Node) {
				node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
			})
		}
	}
	takeOff("web")
	c.ApplyFile("testdata/cases/startup-taint.yaml")
	c.Settle()

	stopped := c.Run("run", "--pool", "web", "--machine-type", biggerMachine, "--yes", "--stall-timeout", "5s").Expect(4, "stopped").Says("create-temporary", key)
	if expectFinding(t, stopped, "note", "startup-taint:web", key); c.Moves("shop") > 0 {
		t.Fatal("a pod moved before the taint was gone")
	}
	takeOff("web-tmp")
	run := c.Start("resume", "--yes", "--stall-timeout", "2m")
	run.Await("step-started", "create-final")
	takeOff("web")
	if run.Wait().Expect(0, "done"); len(c.Pool("web").GetConfig().GetTaints()) != 1 || c.FewestReady("shop") < 2 {
		t.Errorf("the pool is %v, and shop fell to %d", c.Pool("web"), c.FewestReady("shop"))
	}
}

func TestAPlanSaysWhatTheNewNodesWouldRejectOrLose(t *testing.T) {
	t.Parallel()
	m := newMishap(t, func(pool *containerpb.NodePool) {
		pool.Config.KubeletConfig = &containerpb.NodeKubeletConfig{AllowedUnsafeSysctls: []string{"net.core.somaxconn"}}
	})
	m.ApplyFile("testdata/cases/unsafe-sysctl.yaml")
	m.ApplyFile("testdata/cases/static-node-ip.yaml")
	m.Settle()
	if quiet := m.plan().Expect(0, "planned"); quiet.Finding("node-addresses") != nil {
		t.Errorf("private nodes have %+v", quiet.Findings)
	}
	for i, node := range m.Nodes("web") {
		m.EditNode(node.Name, func(node *corev1.Node) {
			node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeExternalIP, Address: fmt.Sprint("203.0.113.", i+1)}}
		})
	}
	expectFinding(t, m.plan("--set", `config.kubeletConfig.allowedUnsafeSysctls=["net.*"]`).Expect(0, "planned"),
		"warning", "node-addresses:web", "203.0.113.1", "203.0.113.2", "shop/deployment/gateway")
	expectFinding(t, m.plan("--set", `config.kubeletConfig.allowedUnsafeSysctls=["kernel.shm*"]`).Expect(3, "refused"),
		"blocker", "kubelet:shop/deployment/edge", "net.core.somaxconn")
}

func TestAPodWithADeviceWaitsForAFreeOne(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 1))
	c.ApplyFile("testdata/cases/dra-claim.yaml", "gke-prod-web-0001", c.Nodes("web")[0].Name,
		"      resourceClaims:", "          claims: [{name: dev}]\n      resourceClaims:")
	c.Settle()
	change := []string{"--pool", "web", "--machine-type", biggerMachine, "--yes", "--accept", "downtime:*"}
	expectFinding(t, c.Run("run", change...).Expect(3, "refused"), "blocker", "resource-claim:shop/statefulset/infer")

	run := c.Start("run", append(change, "--accept", "resource-claim:*", "--until", "drain-original")...)
	run.AwaitLine("the wait", func(l harness.Line) bool { return strings.Contains(l.Message, "free device of accel.example.com") })
	if c.Moves("infer") > 0 {
		t.Fatal("it was evicted with no device to go to")
	}
	c.Apply(&resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: "second-node"}, Spec: resourcev1.ResourceSliceSpec{
		Driver: "accel.example.com", NodeName: &c.Nodes("web-tmp")[0].Name, Devices: []resourcev1.Device{{Name: "dev-0"}},
		Pool: resourcev1.ResourcePool{Name: "second-node", Generation: 1, ResourceSliceCount: 1},
	}})
	if run.Wait().Expect(4, "stopped").Says("--until"); c.Moves("infer") != 1 || c.Ready("infer") != 1 {
		t.Errorf("it moved %d times, and has %d ready pods", c.Moves("infer"), c.Ready("infer"))
	}
}

func TestAPreviewThatReplacesThePoolForEverIsRefused(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c, pool := harness.NewRegional(t), harness.Pool("workers-5d21b9a", 1)
	pool.Config.Preemptible, pool.Config.ServiceAccount = true, "nodes@shop.iam.gserviceaccount.com"
	pool.Config.OauthScopes = []string{"https://www.googleapis.com/auth/cloud-platform"}
	c.AddPool(pool)
	result := c.Run("plan", "--from-pulumi", harness.Root()+"/e2e/testdata/cases/pulumi-endless-replace.json").Expect(3, "refused")
	expectFinding(t, result, "blocker", "code-replaces:workers-5d21b9a", "No migration can help", "still replace", `location is "europe-west-1b"`)
}

func TestASurgeOfALeaderEndsOnceItsDowntimeIsAccepted(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.ApplyFile("testdata/cases/leader-only-ready.yaml")
	m.Settle()
	release := m.HoldReadiness("leader")
	m.migrate("--surge", "--stall-timeout", "5s").Wait().Expect(4, "stopped").Says("downtime:shop/deployment/leader")
	m.Eventually("the extra pod to go", func() bool { return len(m.Pods("leader")) == 1 })
	if m.FewestReady("leader") != 1 {
		t.Fatal("it was down without consent")
	}
	run := m.Start("resume", "--yes", "--stall-timeout", "2m", "--accept", "downtime:shop/deployment/leader")
	m.Eventually("the old pod to go first", func() bool { return m.Ready("leader") == 0 })
	release()
	if result := run.Wait().Expect(0, "done"); strings.Contains(result.Stdout, "Start a replacement for pod shop/leader") {
		t.Error("it was run twice")
	}
}
