//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/live"
)

// viewer returns the flags of someone on another machine who may only read the Lease and list the journals.
func (m mishap) viewer() []string {
	meta := metav1.ObjectMeta{Name: "viewer", Namespace: live.DefaultLockNamespace}
	m.Apply(
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"get"}},
			{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list"}},
		}},
		&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "viewer"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: harness.RestrictedUser}}},
	)
	return []string{"--state-dir", m.t.TempDir(), "--kubeconfig", m.KubeconfigOf(harness.RestrictedUser)}
}

func (m mishap) allowUnavailable(pods int) {
	patch := fmt.Appendf(nil, `{"spec":{"maxUnavailable":%d}}`, pods)
	if _, err := m.Client.PolicyV1().PodDisruptionBudgets(harness.Namespace).Patch(m.t.Context(), "cart", types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		m.t.Fatal(err)
	}
}

func having(phrases ...string) func(harness.Line) bool {
	return func(line harness.Line) bool {
		return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(string(line.Raw), phrase) })
	}
}

// webhook returns a URL with a secret in it, and the bodies that have been posted there.
func webhook(t *testing.T) (url string, posted func() []string) {
	var mu sync.Mutex
	var bodies []string
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		bodies = append(bodies, string(body))
	}))
	t.Cleanup(server.Close)
	return server.URL + "/hunter2", func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(bodies)
	}
}

func TestASecondPersonSeesAStuckPDBAndThenTheResult(t *testing.T) {
	t.Parallel()
	m := newMishap(t)
	viewer := m.viewer()
	url, posted := webhook(t)
	run, release := m.stuckInDrain("--notify", url, "--verbose")
	m.allowUnavailable(0)
	release()

	watch := m.Start("watch", viewer...)
	watch.AwaitLine("the PDB", having("shop/cart allows no disruption", "kubectl patch pdb", `"podsLeft":2`))
	m.Run("status", append(viewer, "-o", "text")...).Expect(0, "").Says("allows no disruption", "2 pods left", "poolmigrate watch")
	m.Eventually("the call for a person", func() bool { return len(posted()) == 2 })
	m.allowUnavailable(1)
	done := run.Wait().Expect(0, "done")
	if watched := watch.Wait().Expect(0, "done"); watched.Run != done.Run || !slices.Equal(watched.Workloads, done.Workloads) {
		t.Errorf("the watcher has %+v, and the holder %+v", watched.Workloads, done.Workloads)
	}

	if writes := slices.DeleteFunc(m.Writes(), func(call harness.Call) bool { return call.User != harness.RestrictedUser }); len(writes) > 0 {
		t.Errorf("the viewer wrote %+v", writes)
	}
	if got := posted(); len(got) != 3 || !strings.Contains(got[1], "needs a person") || !strings.Contains(got[2], "is done") {
		t.Errorf("the webhook got %q", got)
	}
	log, err := os.ReadFile(filepath.Join(m.StateDir, "poolmigrate.log"))
	journal, _ := os.ReadFile(m.journalOf(done.Run))
	if shared := done.Stdout + done.Stderr + string(log) + string(journal) + m.Run("report").Stdout; err != nil || strings.Contains(shared, "hunter2") {
		t.Errorf("the URL has leaked, or %v", err)
	}
}

func TestAnOutageOutlivesItsHolder(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.Apply(harness.StatefulSet("postgres", 1))
	m.Settle()
	viewer, release := m.viewer(), m.Hold("postgres")
	run := m.migrate("--accept", "downtime:shop/statefulset/postgres", "--reason", "CHG-1042")
	run.Await("evicted", "drain-original")
	watch := m.Start("watch", viewer...)
	watch.AwaitLine("the outage", having("postgres", `"down":true`))
	run.Kill()
	watch.AwaitLine("the silence", having("gone silent"))
	if status := m.Run("status", append(viewer, "-o", "text")...).Stdout; !strings.HasPrefix(status, "DOWN") {
		t.Error(status)
	}

	second := m.elsewhere()
	resumed := m.Start("resume", append(second, "--take-over")...)
	resumed.Await("started", "")
	release()
	resumed.Wait().Expect(0, "done")
	watch.Wait().Expect(0, "done")
	record := m.Run("report", second[0], second[1], "-o", "markdown").Says("CHG-1042").Stdout
	if !slices.ContainsFunc(slices.Collect(strings.Lines(record)), func(line string) bool {
		return strings.Contains(line, "postgres") && strings.Contains(line, "at least")
	}) {
		t.Error(record)
	}
}

func TestAStaleDisruptedPodIsNamedWithItsExpiry(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.park("cordon-original")
	pdbs, pod := m.Client.PolicyV1().PodDisruptionBudgets(harness.Namespace), m.Pods("cart")[0].Name
	m.Eventually("the entry", func() bool {
		pdb, err := pdbs.Get(t.Context(), "cart", metav1.GetOptions{})
		if err == nil {
			pdb.Status.DisruptionsAllowed, pdb.Status.DisruptedPods = 0, map[string]metav1.Time{pod: {Time: time.Now().Add(-95 * time.Second)}}
			_, err = pdbs.UpdateStatus(t.Context(), pdb, metav1.UpdateOptions{})
		}
		return err == nil
	})
	run := m.Start("resume", "--yes")
	run.AwaitLine("the cause", having(pod, "disruptedPods", "expires at"))
	run.Wait().Expect(0, "done")
}

func TestOnePoolOfTwoIsRolledBack(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.AddPool(harness.Pool("batch", 1))
	book := filepath.Join(t.TempDir(), "both.yaml")
	const set = "set: {config: {machineType: " + biggerMachine + "}}"
	if err := os.WriteFile(book, []byte("apiVersion: poolmigrate/v1\nkind: Runbook\npools: [{name: batch, "+set+"}, {name: web, "+set+"}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	m.Break("cart", biggerMachine)
	m.Run("run", "-f", book, "--yes", "--stall-timeout", "5s").Expect(4, "stopped")
	m.Run("rollback", "--pool", "wbe", "--yes").Expect(2, "error").Says("web")
	m.Run("rollback", "--pool", "batch", "--yes").Expect(2, "error").Says("part-way")
	m.Run("rollback", "--pool", "web", "--yes", "--stall-timeout", "1m").Expect(0, "rolled-back")
	web, batch := m.Pool("web").GetConfig().GetMachineType(), m.Pool("batch").GetConfig().GetMachineType()
	if web != harness.MachineType || batch != biggerMachine || len(m.PoolNames()) != 2 || len(m.Cordoned()) > 0 {
		t.Errorf("web has %s and batch %s; the pools are %v, and %v are cordoned", web, batch, m.PoolNames(), m.Cordoned())
	}
}
