package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/workload"
)

func labelled(pairs ...string) harness.Option {
	return func(pod *corev1.PodTemplateSpec) {
		for pair := range slices.Chunk(pairs, 2) {
			pod.Labels[pair[0]] = pair[1]
		}
	}
}

// stopped names the pods of these apps in the order in which they were told to stop.
func stopped(c *harness.Cluster, apps ...string) (pods []string) {
	for _, e := range c.History() {
		if e.Kind == harness.PodStopping && slices.Contains(apps, e.App) {
			pods = append(pods, e.Pod)
		}
	}
	return pods
}

// mostDown is the most of these apps that lacked a pod at the same moment. Each has this many replicas.
func mostDown(c *harness.Cluster, replicas int, apps ...string) (most int) {
	down := map[string]bool{}
	for _, e := range c.History() {
		if down[e.App] = true; e.Ready == replicas || !slices.Contains(apps, e.App) {
			delete(down, e.App)
		}
		most = max(most, len(down))
	}
	return most
}

func (m mishap) runbook(workloads string) string {
	m.t.Helper()
	path := filepath.Join(m.t.TempDir(), "runbook.yaml")
	if err := os.WriteFile(path, []byte("apiVersion: poolmigrate/v1\nkind: Runbook\nworkloads:\n"+workloads), 0o600); err != nil {
		m.t.Fatal(err)
	}
	return path
}

// scriptedOperator is what we believe of one operator, written down apart from the product's table.
type scriptedOperator struct {
	group, version, plural, kind string
	podLabels                    []string
	leaderLabel                  string
	good, bad                    string
}

var scriptedOperators = map[string]scriptedOperator{
	"CloudNativePG": {
		"postgresql.cnpg.io", "v1", "clusters", "Cluster", []string{"cnpg.io/cluster", "main"}, `"cnpg.io/instanceRole": "primary"`,
		`{"phase": "Cluster in healthy state", "readyInstances": 3, "currentPrimary": "db-2", "targetPrimary": "db-2"}`, `{"targetPrimary": "db-0"}`,
	},
	"Zalando": {
		"acid.zalan.do", "v1", "postgresqls", "postgresql", []string{"cluster-name", "main", "spilo-role", "replica"}, `"spilo-role": "master"`,
		`{"PostgresClusterStatus": "Running"}`, `{"PostgresClusterStatus": "SyncFailed"}`,
	},
	"Strimzi": {
		"kafka.strimzi.io", "v1beta2", "kafkas", "Kafka", []string{"strimzi.io/cluster", "main", "strimzi.io/kind", "Kafka"}, "",
		`{"conditions": [{"type": "Warning", "status": "True"}, {"type": "Ready", "status": "True"}]}`, `{"conditions": [{"type": "NotReady", "status": "True"}]}`,
	},
	"ECK": {
		"elasticsearch.k8s.elastic.co", "v1", "elasticsearches", "Elasticsearch", []string{"elasticsearch.k8s.elastic.co/cluster-name", "main"}, "",
		`{"health": "green"}`, `{"health": "yellow"}`,
	},
	"Percona XtraDB": {
		"pxc.percona.com", "v1", "perconaxtradbclusters", "PerconaXtraDBCluster",
		[]string{"app.kubernetes.io/name", "percona-xtradb-cluster", "app.kubernetes.io/instance", "main"}, "", `{"state": "ready"}`, `{"state": "initializing"}`,
	},
}

// install creates the operator's resource and a StatefulSet db for it, and returns the function that patches its status.
func (o scriptedOperator) install(m mishap) (setStatus func(string)) {
	api, collection := m.Client.CoreV1().RESTClient(), fmt.Sprintf("/apis/%s/%s/namespaces/shop/%s", o.group, o.version, o.plural)
	create := func(path, object string) {
		m.Eventually(path, func() bool {
			return api.Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(object)).Do(m.t.Context()).Error() == nil
		})
	}
	create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`{"metadata": {"name": "%[3]s.%[1]s"},
		"spec": {"group": %[1]q, "scope": "Namespaced", "names": {"kind": %[4]q, "plural": %[3]q}, "versions": [{"name": %[2]q, "served": true, "storage": true,
		"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`, o.group, o.version, o.plural, o.kind))
	create(collection, fmt.Sprintf(`{"apiVersion": "%s/%s", "kind": %q, "metadata": {"name": "main"}, "spec": {"instances": 3}, "status": %s}`, o.group, o.version, o.kind, o.good))
	m.Apply(harness.StatefulSet("db", 3, labelled(o.podLabels...)), harness.MinAvailable("db", 1))
	m.Settle()
	leader := []byte(`{"metadata": {"labels": {` + o.leaderLabel + `}}}`)
	if _, err := m.Client.CoreV1().Pods(harness.Namespace).Patch(m.t.Context(), "db-2", types.MergePatchType, leader, metav1.PatchOptions{}); err != nil {
		m.t.Fatal(err)
	}
	return func(status string) {
		if err := api.Patch(types.MergePatchType).AbsPath(collection, "main").Body([]byte(`{"status": ` + status + `}`)).Do(m.t.Context()).Error(); err != nil {
			m.t.Fatal(err)
		}
	}
}

func TestNothingIsEvictedWhileAnOperatorsSignalIsBad(t *testing.T) {
	t.Parallel()
	for i, row := range workload.Operators {
		t.Run(row.Name, func(t *testing.T) {
			t.Parallel()
			if i > 0 {
				harness.Long(t)
			}
			operator, m := scriptedOperators[row.Name], newMishap(t)
			setStatus := operator.install(m)
			m.grantDocumented(rolesOfARun, asPrinted)
			setStatus(operator.bad)
			expectFinding(t, m.plan(ownLockNamespace...).Expect(3, "refused"), "blocker", "unhealthy:shop/statefulset/db", row.Name)
			setStatus(operator.good)

			release := m.Hold("db")
			run := m.migrate(append(ownLockNamespace, "--stall-timeout", "6s")...)
			m.Eventually("the first member to go", func() bool { return m.Moves("db") == 1 })
			setStatus(operator.bad)
			release()
			if run.Wait().Expect(4, "stopped").Says(row.Name, "status."); m.Moves("db") != 1 || m.Ready("db") != 3 {
				t.Fatalf("%d members moved, and %d are ready", m.Moves("db"), m.Ready("db"))
			}
			setStatus(operator.good)
			m.Run("resume", "--yes", "--stall-timeout", "2m", "--until", "drain-original").Expect(4, "stopped").Says("--until")
			want := []string{"db-2", "db-1", "db-0"}
			if operator.leaderLabel != "" {
				want = []string{"db-1", "db-0", "db-2"}
			}
			if got := stopped(m.Cluster, "db"); !slices.Equal(got, want) || m.FewestReady("db") != 2 {
				t.Errorf("the order was %v, and it fell to %d", got, m.FewestReady("db"))
			}
		})
	}
}

func TestTheStatefulSetsOfARolloutGroupTakeTurns(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.ApplyFile("testdata/cases/zone-statefulsets.yaml")
	m.Settle()
	m.migrate().Wait().Expect(0, "done")
	if most := mostDown(m.Cluster, 2, "ingester-a", "ingester-b", "ingester-c"); most != 1 {
		t.Errorf("%d zones were down at once", most)
	}
}

func TestPodsThatFailSoonAfterTheyAreReadyLeaveAnOldOne(t *testing.T) {
	t.Parallel()
	m := newMishap(t)
	m.ApplyFile("testdata/cases/crash-after-ready.yaml")
	m.Settle()
	m.FailSoon("jvm", biggerMachine)
	m.migrate("--settle", "6s", "--stall-timeout", "8s").Wait().Expect(4, "stopped").Says("shop/deployment/jvm", "lost its readiness")
	if m.FewestReady("jvm") != 1 {
		t.Errorf("it fell to %d", m.FewestReady("jvm"))
	}
}

func TestOutagesGoOneAtATimeInTheRunbooksOrder(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	apps := []string{"grafana", "mailer", "postgres", "prometheus"}
	for _, app := range apps {
		m.Apply(harness.StatefulSet(app, 1, harness.StartsIn(time.Second)))
	}
	m.Settle()
	book := m.runbook("- match: [shop/statefulset/prometheus]\n- {match: [shop/*/postgres], manual: true}\n- match: [shop/statefulset/grafanna]\n")
	run := m.migrate("-f", book, "--accept", "downtime:*", "--until", "drain-original")
	run.AwaitLine("its turn", func(l harness.Line) bool { return strings.Contains(l.Message, "moved by hand") })
	if got := stopped(m.Cluster, apps...); !slices.Equal(got, []string{"prometheus-0"}) {
		t.Fatalf("%v were stopped before the person's turn", got)
	}
	if err := m.Client.CoreV1().Pods(harness.Namespace).Delete(t.Context(), "postgres-0", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	result := run.Wait().Expect(4, "stopped").Says("--until")
	expectFinding(t, result, "warning", "unmatched-workload:shop/statefulset/grafanna", "nearest is shop/statefulset/grafana")
	if got := stopped(m.Cluster, apps...); !slices.Equal(got, []string{"prometheus-0", "postgres-0", "grafana-0", "mailer-0"}) || mostDown(m.Cluster, 1, apps...) != 1 {
		t.Errorf("the order was %v, with up to %d down at once", got, mostDown(m.Cluster, 1, apps...))
	}
}

func TestAWorkloadsHealthCheckStaysPrivateAndIsAwaitedAfterATakeover(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	var healthy atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !healthy.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	book := m.runbook("- {match: [shop/deployment/cart], healthCheck: '" + server.URL + "/?token=hunter2'}\n")

	first := m.migrate("-f", book, "--stall-timeout", "3s").Wait().Expect(4, "stopped").Says("503", "unhealthy:shop/deployment/cart")
	expectFinding(t, first, "warning", "unhealthy:shop/deployment/cart", "503")
	journal, err := os.ReadFile(m.journalOf(first.Run))
	if err != nil || strings.Contains(string(journal)+first.Stdout+first.Stderr, "hunter2") {
		t.Errorf("the check has leaked, or the journal gives %v", err)
	}
	healthy.Store(true)
	elsewhere := append(m.elsewhere(), "--take-over")
	if m.Run("resume", elsewhere...).Expect(4, "stopped").Says("-f RUNBOOK"); m.Moves("cart") > 0 {
		t.Fatal("a pod moved with no check")
	}
	m.Run("resume", append(elsewhere, "-f", book, "--stall-timeout", "2m")...).Expect(0, "done")
	m.expectMigrated(2)
}

func TestAPodWhoseLoadBalancerGateTimedOutIsNotAvailable(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	run, release := m.stuckInDrain("--stall-timeout", "5s")
	m.Eventually("the replacement's gate to time out", func() bool {
		for _, pod := range m.Pods("cart") {
			if pod.Status.Phase == corev1.PodPending && len(pod.Status.ContainerStatuses) > 0 {
				gate := corev1.PodCondition{Type: "cloud.google.com/load-balancer-neg-ready", Status: corev1.ConditionTrue, Reason: "LoadBalancerNegTimeout"}
				pod.Status.Conditions = append(pod.Status.Conditions, gate)
				_, err := m.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), &pod, metav1.UpdateOptions{})
				return err == nil
			}
		}
		return false
	})
	release()
	if run.Wait().Expect(4, "stopped").Says("only by timing out"); m.Moves("cart") != 1 || m.Ready("cart") != 3 {
		t.Fatalf("%d pods moved, and %d are Ready", m.Moves("cart"), m.Ready("cart"))
	}
	m.Run("rollback", "--yes", "--stall-timeout", "2m").Expect(0, "rolled-back")
}
