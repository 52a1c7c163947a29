package e2e

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
)

// pinnedShop has a Deployment, a StatefulSet and a DaemonSet that all select the pool web by name.
func pinnedShop(t *testing.T) *harness.Cluster {
	t.Helper()
	pinned := harness.Selects(cluster.PoolLabel, "web")
	c := cartOn(t, pinned)
	c.Apply(harness.StatefulSet("db", 2, pinned), harness.DaemonSet("logs", pinned))
	c.Settle()
	return c
}

type pinnedSpecs struct {
	Cart appsv1.DeploymentSpec
	DB   appsv1.StatefulSetSpec
	Logs appsv1.DaemonSetSpec
	// ReplicaSets would grow with a rollout.
	ReplicaSets int
}

func readPinned(t *testing.T, c *harness.Cluster) pinnedSpecs {
	t.Helper()
	apps, get := c.Client.AppsV1(), metav1.GetOptions{}
	cart, cartErr := apps.Deployments(harness.Namespace).Get(t.Context(), "cart", get)
	db, dbErr := apps.StatefulSets(harness.Namespace).Get(t.Context(), "db", get)
	logs, logsErr := apps.DaemonSets(harness.Namespace).Get(t.Context(), "logs", get)
	sets, setsErr := apps.ReplicaSets(harness.Namespace).List(t.Context(), metav1.ListOptions{})
	for _, err := range []error{cartErr, dbErr, logsErr, setsErr} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return pinnedSpecs{cart.Spec, db.Spec, logs.Spec, len(sets.Items)}
}

func expectPinnedAs(t *testing.T, c *harness.Cluster, want pinnedSpecs) {
	t.Helper()
	if diff := cmp.Diff(want, readPinned(t, c)); diff != "" {
		t.Errorf("the workloads (-want +got):\n%s", diff)
	}
	if cart, db := c.FewestReady("cart"), c.FewestReady("db"); cart < 2 || db < 1 {
		t.Errorf("cart fell to %d ready pods and db to %d; want no more than one down", cart, db)
	}
	for _, pod := range slices.Concat(c.Pods("cart"), c.Pods("db")) {
		if selects := want.Cart.Template.Spec.NodeSelector; !cmp.Equal(selects, pod.Spec.NodeSelector) || pod.Spec.Affinity != nil {
			t.Errorf("pod %s is left with the selector %v and the affinity %v", pod.Name, pod.Spec.NodeSelector, pod.Spec.Affinity)
		}
	}
}

func retargeting(more ...string) []string {
	return append([]string{"--pool", "web", "--machine-type", "e2-standard-8", "--retarget", "--yes"}, more...)
}

func TestRetargetCarriesPinnedWorkloadsThroughAndRestoresThem(t *testing.T) {
	t.Parallel()
	c := pinnedShop(t)
	before := readPinned(t, c)
	c.Run("run", retargeting("--retarget=false")...).Expect(3, "refused").Says("pinned:shop/deployment/cart")
	if c.Run("plan", "--pool", "web", "--spot", "--retarget").Expect(0, "planned").Finding("retarget:shop/deployment/cart") == nil {
		t.Error("the plan does not disclose the edit")
	}
	c.ExpectNoChange()

	c.Run("run", retargeting()...).Expect(0, "done")

	expectMachines(t, c, "e2-standard-8", "web")
	expectPinnedAs(t, c, before)
	if cart, db := c.Moves("cart"), c.Moves("db"); cart != 6 || db != 4 {
		t.Errorf("cart's 3 pods moved %d times and db's 2 pods %d; want each twice", cart, db)
	}
}

func TestRetargetIsUndoneAfterACrash(t *testing.T) {
	t.Parallel()
	for _, at := range []struct{ event, step string }{
		{"action", "retarget"}, {"evicted", "drain-original"}, {"action", "restore-selectors"}, {"evicted", "drain-temporary"},
	} {
		for command, end := range map[string]struct{ outcome, machineType string }{
			"resume": {"done", "e2-standard-8"}, "rollback": {"rolled-back", harness.MachineType},
		} {
			t.Run(command+" in "+at.step, func(t *testing.T) {
				t.Parallel()
				harness.Long(t)
				c := pinnedShop(t)
				before := readPinned(t, c)
				run := c.Start("run", retargeting()...)
				run.Await(at.event, at.step)
				run.Kill()

				c.Run(command, "--yes").Expect(0, end.outcome)

				expectMachines(t, c, end.machineType, "web")
				expectPinnedAs(t, c, before)
			})
		}
	}
}

func TestRetargetWithReplaceKeepsTheNewNameAndSaysWhatToCommit(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := pinnedShop(t)
	want := readPinned(t, c)
	for _, template := range []*corev1.PodTemplateSpec{&want.Cart.Template, &want.DB.Template, &want.Logs.Template} {
		template.Spec.NodeSelector[cluster.PoolLabel] = "web-2"
	}

	c.Run("run", retargeting("--strategy", "replace", "--name", "web-2")...).Expect(0, "done")

	expectMachines(t, c, "e2-standard-8", "web-2")
	expectPinnedAs(t, c, want)
	if cart, db := c.Moves("cart"), c.Moves("db"); cart != 3 || db != 2 {
		t.Errorf("cart's 3 pods moved %d times and db's 2 pods %d; want each once", cart, db)
	}
	harness.Start(t, c.Command("report")).Wait().Expect(0, "").Says("shop/deployment/cart", cluster.PoolLabel, "web-2")
}

func TestRetargetStopsWhenGitOpsRevertsAnEdit(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := pinnedShop(t)
	before := readPinned(t, c)
	release := c.Hold("cart")
	run := c.Start("run", retargeting()...)
	run.Await("evicted", "drain-original")

	c.Apply(harness.StatefulSet("db", 2, harness.Selects(cluster.PoolLabel, "web")))

	run.Wait().Expect(4, "stopped").Says("shop/statefulset/db", "reverted")
	if diff := cmp.Diff(before.DB.Template, readPinned(t, c).DB.Template); diff != "" {
		t.Errorf("the run fought the revert (-want +got):\n%s", diff)
	}
	expectRequests(t, c, "create-pool web-tmp", "create-instances web-tmp")

	release()
	c.Run("rollback", "--yes").Expect(0, "rolled-back")
	expectMachines(t, c, harness.MachineType, "web")
	expectPinnedAs(t, c, before)
}
