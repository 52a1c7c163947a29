//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/live"
	"poolmigrate/internal/runs"
)

// onMachineOfTheSameName runs a function with another state directory at the same path: a copy of this one, or a new one.
func (m mishap) onMachineOfTheSameName(copied bool, use func()) {
	m.t.Helper()
	must := func(err error) {
		m.t.Helper()
		if err != nil {
			m.t.Fatal(err)
		}
	}
	aside := filepath.Join(m.t.TempDir(), "state")
	must(os.Rename(m.StateDir, aside))
	if copied {
		must(os.CopyFS(m.StateDir, os.DirFS(aside)))
	}
	use()
	must(os.RemoveAll(m.StateDir))
	must(os.Rename(aside, m.StateDir))
}

func TestLiveHolderWithTheSameHostnameAndStatePathIsRefused(t *testing.T) {
	t.Parallel()
	m := newMishap(t)
	first, release := m.stuckInDrain()
	holder := m.leaseHolder()

	for _, copied := range []bool{false, true} {
		m.onMachineOfTheSameName(copied, func() {
			m.Run("resume", "--yes", "--stall-timeout", "2s").Expect(3, "refused").Says(holder)
			m.Run("status", "-o", "text").Expect(0, "").Says("running")
		})
	}

	first.Kill()
	release()
	if resumed := m.Run("resume", "--yes", "-o", "text").Expect(0, ""); strings.Contains(resumed.Stdout+resumed.Stderr, "Waiting up to") {
		t.Errorf("the resume after kill -9 waited for the Lease:\n%s", resumed.Stderr)
	}
	m.expectMigrated(2)
}

func TestParkedRunOfAMachineWithTheSameNameNeedsTakeOver(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	m.park("create-temporary")
	m.onMachineOfTheSameName(false, func() {
		m.expectQuiet(func() { m.Run("resume", "--yes").Expect(3, "refused").Says("--take-over") })
		m.Run("resume", "--yes", "--take-over").Expect(0, "done")
	})
	m.expectMigrated(2)
}

func TestRunWhoseHolderHasNoIDResumesWhereItsJournalIs(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	first, release := m.stuckInDrain()
	first.Kill()
	release()

	holder := runs.Host() + ":" + m.StateDir
	removeID := func(annotations map[string]string) {
		annotations["poolmigrate/holder"] = holder
		delete(annotations, "poolmigrate/lock")
		delete(annotations, "poolmigrate/digest")
	}
	leases := m.Client.CoordinationV1().Leases(live.DefaultLockNamespace)
	lease, err := leases.Get(t.Context(), "poolmigrate", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	removeID(lease.Annotations)
	lease.Spec.HolderIdentity = &holder
	if _, err := leases.Update(t.Context(), lease, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	m.editCopy(lease.Annotations["poolmigrate/run"], func(object *corev1.ConfigMap) { removeID(object.Annotations) })

	m.onMachineOfTheSameName(false, func() { m.Run("resume", "--yes").Expect(3, "refused").Says(holder) })
	m.Run("resume", "--yes", "-o", "text").Expect(0, "").Says("Waiting up to")
	m.expectMigrated(2)
}
