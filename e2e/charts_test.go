package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
)

// addCharts fills a pool of 6 nodes with 24 workloads that are shaped like common Helm charts.
func addCharts(c *harness.Cluster) {
	c.AddPool(harness.Pool("web", 6))
	scratch := func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: "/var/lib/app"}}
	}
	in := func(namespace string, pdb *policyv1.PodDisruptionBudget) runtime.Object {
		pdb.Namespace = namespace
		return pdb
	}
	for namespace, singles := range map[string][]string{
		"cert-manager": {"cert-manager", "cert-manager-cainjector", "cert-manager-webhook"},
		"argocd":       {"argocd-server", "argocd-redis", "argocd-dex-server", "argocd-applicationset-controller", "argocd-notifications-controller"},
		"monitoring":   {"prometheus-operator", "kube-state-metrics", "grafana"},
		"external-dns": {"external-dns"},
	} {
		for _, name := range singles {
			c.Apply(harness.Deployment(name, 1, harness.In(namespace)))
		}
	}
	for _, claim := range []string{"data-postgres-0", "data-kafka-0", "data-kafka-1", "data-kafka-2"} {
		c.AddDisk(claim, harness.Zone, "pd-balanced")
	}
	c.Apply(
		harness.Deployment("ingress-nginx-controller", 2, harness.In("ingress-nginx")), in("ingress-nginx", harness.MinAvailable("ingress-nginx-controller", 1)),
		harness.Deployment("argocd-repo-server", 1, harness.In("argocd"), scratch),
		harness.StatefulSet("argocd-application-controller", 1, harness.In("argocd")),
		harness.StatefulSet("prometheus", 1, harness.In("monitoring"), scratch), harness.StatefulSet("alertmanager", 1, harness.In("monitoring")),
		harness.DaemonSet("node-exporter", harness.In("monitoring")),
		harness.WithDisks(harness.StatefulSet("postgres", 1, harness.StartsIn(3*time.Second))),
		harness.WithDisks(harness.StatefulSet("kafka", 3)), harness.MaxUnavailable("kafka", 1), harness.StatefulSet("redis", 1),
		harness.Deployment("cart", 4), harness.MaxUnavailable("cart", 1),
		harness.Deployment("mailer", 1), harness.MinAvailable("mailer", 1),
		harness.Deployment("search", 2, harness.Selects(cluster.PoolLabel, "web")),
	)
	c.Settle()
}

func TestThePlansForCommonChartsAreShortAndLeadTheRightWay(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	addCharts(c)
	plan := func(flags ...string) *harness.Result {
		return c.Run("plan", slices.Concat([]string{"--pool", "web", "--machine-type", biggerMachine}, flags)...)
	}

	text := plan("-o", "text").Expect(3, "").Says("--surge", "--retarget", "kubectl patch pdb mailer")
	if lines := strings.Count(text.Stdout, "\n"); lines > 80 || strings.Contains(text.Stdout, "--accept budget:") || strings.Contains(text.Stdout, "--accept pinned:") {
		t.Errorf("%d lines:\n%s", lines, text.Stdout)
	}

	stalls := plan("--accept", "*", "-o", "text").Says("Will stall", "budget:shop/deployment/mailer")
	if strings.Contains(stalls.Stdout, "no blocker") || strings.Contains(stalls.Stdout, "The forecast is") {
		t.Error(stalls.Stdout)
	}
	c.Run("run", "--pool", "web", "--machine-type", biggerMachine, "--accept", "*", "--dry-run").Expect(3, "refused").Says("Will stall")

	page := plan("--surge", "--retarget", "--accept", "*", "-o", "markdown").Expect(0, "").Stdout
	verdict, rest, _ := strings.Cut(page, "## Changes")
	_, losses, _ := strings.Cut(rest, "## Downtime")
	losses, _, _ = strings.Cut(losses, "## Findings")
	if !strings.HasPrefix(page, "# Plan") || !strings.Contains(verdict, "no blocker") || !strings.Contains(losses, "postgres") || !strings.Contains(losses, "prometheus") {
		t.Error(page)
	}

	if mistyped := c.Run("plan", "--pool", "web", "--machine-type", "n2-standrad-8").Expect(3, "refused"); len(mistyped.Findings) != 1 || !strings.Contains(mistyped.Findings[0].Fix, biggerMachine) {
		t.Errorf("%+v", mistyped.Findings)
	}
	c.ExpectNoChange()

	c.Run("run", "--pool", "web", "--label", "tier=frontend", "--yes").Expect(0, "done")
	if moves, labels := c.Moves("postgres")+c.Moves("cart"), c.Pool("web").GetConfig().GetLabels(); moves > 0 || labels["tier"] != "frontend" {
		t.Errorf("%d pods moved, and the labels are %v", moves, labels)
	}
}

func TestAPlanTriesItsGatesButRunsNoCommandFromAFile(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	result := m.Run("plan", "--pool", "web", "--service-account", "nodes@shop.iam.gserviceaccount.com", "--deadline", "1m", "--health-check", "false").Expect(0, "planned")
	if result.Finding("deadline:") == nil || result.Finding("health-check:") == nil || result.Changes[0].Field != "config.serviceAccount" {
		t.Errorf("%+v %+v", result.Changes, result.Findings)
	}
	trace, book := filepath.Join(t.TempDir(), "ran"), filepath.Join(t.TempDir(), "web.yaml")
	if err := os.WriteFile(book, []byte("apiVersion: poolmigrate/v1\nkind: Runbook\npools: [{name: web, numNodes: 3}]\nhealthCheck: touch "+trace), 0o600); err != nil {
		t.Fatal(err)
	}
	result = m.Run("plan", "-f", book).Expect(0, "planned")
	if _, err := os.Stat(trace); err == nil || result.Finding("not-checked:health-check") == nil {
		t.Errorf("the command's file gives %v, and the findings are %+v", err, result.Findings)
	}
}
