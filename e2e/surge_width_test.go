package e2e

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
)

var fullWidth = []string{"--pool", "web", "--machine-type", "n2-standard-4", "--surge-width", "100%", "--yes"}

func mostReady(c *harness.Cluster, app string) (most int) {
	for _, event := range c.History() {
		if event.App == app {
			most = max(most, event.Ready)
		}
	}
	return most
}

func expectOwned(t *testing.T, c *harness.Cluster, app string, replicas int) {
	t.Helper()
	c.Eventually(app+" to have only its replicas", func() bool { return len(c.Pods(app)) == replicas && c.Ready(app) == replicas })
	if slices.ContainsFunc(c.Pods(app), func(pod corev1.Pod) bool { return pod.Labels[cluster.TemplateHashLabel] == "" }) {
		t.Errorf("a pod of %s has no ReplicaSet", app)
	}
}

func TestAWideSurgeKeepsFullStrengthWithinTheNamespacesQuota(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 2))
	c.Apply(harness.Deployment("cart", 6), harness.MaxUnavailable("cart", 1), harness.StatefulSet("db", 2), harness.Deployment("search", 6, harness.In("tight")))
	c.Settle()
	c.Apply(&corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "pods", Namespace: "tight"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("8")}},
	})
	c.Eventually("the quota's status", func() bool {
		quota, err := c.Client.CoreV1().ResourceQuotas("tight").Get(t.Context(), "pods", metav1.GetOptions{})
		return err == nil && quota.Status.Used.Pods().Value() == 6
	})
	expectFinding(t, c.Run("run", fullWidth...).Expect(0, "done"), "note", "surge:shop", "--surge-width 100%", "cart")
	if c.FewestReady("cart") != 6 || c.FewestReady("search") != 6 || c.FewestReady("db") != 1 || c.Moves("cart") != 12 || mostReady(c, "search") > 8 {
		t.Errorf("cart fell to %d in %d moves, search to %d and db to %d", c.FewestReady("cart"), c.Moves("cart"), c.FewestReady("search"), c.FewestReady("db"))
	}
	expectOwned(t, c, "cart", 6)
	expectOwned(t, c, "search", 6)
	pdb, err := c.Client.PolicyV1().PodDisruptionBudgets("shop").Get(t.Context(), "cart", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	warnings, err := c.Client.CoreV1().Events("shop").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=UnmanagedPods,involvedObject.uid=" + string(pdb.UID)})
	if err != nil || len(warnings.Items) > 0 {
		t.Errorf("the PDB warned of unmanaged pods: %v %v", warnings, err)
	}
}

func TestAWideSurgeThatFailsKeepsItsOldPodsThroughAKillAndARollback(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 2))
	c.Apply(harness.Deployment("canary", 2), harness.Deployment("cart", 5, harness.StartsIn(2*time.Second), harness.CrashesOn("n2-standard-4")))
	c.Settle()
	before := c.Pods("cart")
	run := c.Start("run", fullWidth...)
	c.Eventually("all the replacements", func() bool { return len(c.Pods("cart")) == 10 })
	run.Kill()
	run.Wait()
	c.Run("resume", "--yes", "--stall-timeout", "5s").Expect(4, "stopped").Says("shop/deployment/cart")
	expectOwned(t, c, "cart", 5)
	c.Run("rollback", "--yes").Expect(0, "rolled-back")
	if after := c.Pods("cart"); c.FewestReady("cart") != 5 || !slices.EqualFunc(before, after, func(a, b corev1.Pod) bool { return a.UID == b.UID }) {
		t.Errorf("cart fell to %d, or has other pods than before", c.FewestReady("cart"))
	}
}

func TestAWideSurgeFollowsAScaleDown(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 2))
	c.Apply(harness.Deployment("canary", 3), harness.Deployment("cart", 6, harness.StartsIn(3*time.Second)), harness.MaxUnavailable("cart", 1))
	c.Settle()
	run := c.Start("run", fullWidth...)
	c.Eventually("all the replacements", func() bool { return len(c.Pods("cart")) == 12 })
	scale, err := c.Client.AppsV1().Deployments("shop").GetScale(t.Context(), "cart", metav1.GetOptions{})
	if err == nil {
		scale.Spec.Replicas, scale.ResourceVersion = 2, ""
		_, err = c.Client.AppsV1().Deployments("shop").UpdateScale(t.Context(), "cart", scale, metav1.UpdateOptions{})
	}
	if run.Wait().Expect(0, "done"); err != nil || c.FewestReady("cart") != 2 {
		t.Errorf("cart fell to %d: %v", c.FewestReady("cart"), err)
	}
	expectOwned(t, c, "cart", 2)
}
