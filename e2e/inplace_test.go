package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/twin/cloud"
)

func TestInPlaceLabelsMoveNoPodAndAreOnThePool(t *testing.T) {
	t.Parallel()
	c := cartOn(t)
	// What is saved for review is what is carried out.
	saved := filepath.Join(t.TempDir(), "saved.yaml")
	c.Run("plan", "--pool", "web", "--strategy", "in-place", "--label", "release=1.10", "--taint", "tier=web:PreferNoSchedule", "--save", saved).Expect(0, "planned")

	c.Run("run", "-f", saved, "--yes").Expect(0, "done")

	expectRequests(t, c, "update-pool web", "update-pool web")
	c.Cloud(func(gke *cloud.Cloud) {
		if _, err := gke.AddNode("web", harness.Zone); err != nil {
			t.Error(err)
		}
	})
	c.Eventually("every node, a new one too, to have the label and the taint", func() bool {
		nodes := c.Nodes("web")
		return len(nodes) == 3 && !slices.ContainsFunc(nodes, func(node corev1.Node) bool {
			return node.Labels["release"] != "1.10" || !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "tier" })
		})
	})
	if moves := c.Moves("cart"); moves != 0 {
		t.Errorf("%d pods moved", moves)
	}
	c.Run("run", "-f", saved, "--yes").Expect(0, "unchanged")
}

func TestInPlaceNeedsConsentWhereGKEWouldDisruptAndIsRefusedWhereItCannot(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := cartOn(t)
	inPlace := func(more ...string) *harness.Result {
		return c.Run("run", append([]string{"--pool", "web", "--strategy", "in-place", "--yes"}, more...)...)
	}
	inPlace("--spot").Expect(2, "error").Says("config.spot", "recreate")
	inPlace("--taint", "a=b:NoExecute").Expect(3, "refused").Says("no-execute:web")
	inPlace("--machine-type", "e2-standard-8").Expect(3, "refused").Says("in-place-roll:web")
	c.ExpectNoChange()

	result := inPlace("--machine-type", "e2-standard-8", "--accept", "in-place-roll:web").Expect(0, "done")

	expectRequests(t, c, "update-pool web")
	if got := result.Workloads; len(got) != 1 || got[0].Moves != c.Moves("cart") || got[0].Moves == 0 {
		t.Errorf("GKE moved %d pods, and the result has %+v", c.Moves("cart"), got)
	}
	expectNodesOfType(t, c, "e2-standard-8")
}

func TestInPlaceIsNotDoneWhileTheNewNodesLackRoom(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 2))
	c.Apply(harness.Deployment("cart", 6, harness.Requests("900m", "50Mi")))
	c.Settle()
	change := []string{"--pool", "web", "--strategy", "in-place", "--machine-type", "e2-standard-2", "--yes", "--stall-timeout", "5s", "--accept", "in-place-roll:web"}

	c.Run("run", change...).Expect(3, "refused").Says("no-room:shop/deployment/cart")
	c.ExpectNoChange()

	c.Run("run", append(change, "--accept", "no-room:*")...).Expect(4, "stopped").Says("verify", "Insufficient cpu")
	c.Run("rollback", "--yes", "--stall-timeout", "2m").Expect(0, "rolled-back")
}

func TestInPlaceRollThatFailsPartWayIsFinishedByResume(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := cartOn(t)
	c.Cloud(func(gke *cloud.Cloud) { gke.SetHeadroom("CPUS", 8) })
	change := []string{"--pool", "web", "--strategy", "in-place", "--machine-type", "e2-standard-8", "--yes", "--accept", "in-place-roll:web"}
	c.Run("run", change...).Expect(3, "refused").Says("quota:web/CPUS")
	c.Run("run", append(change, "--accept", "quota:*")...).Expect(4, "stopped")

	c.Cloud(func(gke *cloud.Cloud) { gke.SetHeadroom("CPUS", 100) })
	c.Run("resume", "--yes").Expect(0, "done")

	expectNodesOfType(t, c, "e2-standard-8")
}

func TestUndoingAFinishedUpdateInPlaceNeedsConsentForWhatItStops(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	pool := harness.Pool("web", 2)
	pool.Config.Taints = []*containerpb.NodeTaint{{Key: "a", Value: "b", Effect: containerpb.NodeTaint_NO_EXECUTE}}
	c.AddPool(pool)
	run := c.Run("run", "--pool", "web", "--strategy", "in-place", "--remove-taint", "a", "--yes").Expect(0, "done").Run
	c.Apply(harness.Deployment("cart", 3), harness.MaxUnavailable("cart", 1), harness.BarePod("debug"))
	c.Settle()
	c.AddPool(harness.Pool("other", 1))

	c.Run("rollback", run, "--yes").Expect(3, "refused").Says("no-execute:web", "downtime:shop/deployment/cart", "bare-pod:shop/pod/debug")
	if moves := c.Moves("cart"); moves != 0 {
		t.Errorf("a refused rollback stopped %d pods", moves)
	}

	c.Run("rollback", run, "--yes", "--accept", "*").Expect(0, "rolled-back")
}

func expectNodesOfType(t *testing.T, c *harness.Cluster, want string) {
	t.Helper()
	for _, node := range c.Nodes("web") {
		if got := node.Labels[corev1.LabelInstanceTypeStable]; got != want {
			t.Errorf("the run ended while node %s was still an %s", node.Name, got)
		}
	}
}

func TestConsentToARollDoesNotCoverWorkloadsThatCameLater(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := cartOn(t)
	run := c.Run("run", "--pool", "web", "--strategy", "in-place", "--machine-type", "e2-standard-8", "--yes", "--accept", "in-place-roll:web").Expect(0, "done").Run
	c.Run("rollback", run, "--dry-run").Expect(0, "rehearsed")
	c.Apply(harness.Deployment("pay", 3), harness.DaemonSet("tuner", func(pod *corev1.PodTemplateSpec) {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelInstanceTypeStable: "e2-standard-8"}
	}))
	c.Settle()

	c.Run("rollback", run, "--yes").Expect(3, "refused").Says("in-place-roll:web", "pinned:shop/daemonset/tuner")
}
