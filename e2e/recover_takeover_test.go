//go:build unix

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/live"
)

func (m mishap) leaseHolder() string {
	m.t.Helper()
	lease, err := m.Client.CoordinationV1().Leases(live.DefaultLockNamespace).Get(m.t.Context(), "poolmigrate", metav1.GetOptions{})
	if err != nil {
		m.t.Fatal(err)
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func TestLiveHolderKeepsEveryoneElseOut(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	first, release := m.stuckInDrain()
	holder := m.leaseHolder()
	if !strings.Contains(holder, m.StateDir) {
		t.Errorf("the holder is %q", holder)
	}

	m.migrate(m.elsewhere()...).Wait().Expect(3, "refused").Says(holder)
	m.Run("resume", m.elsewhere()...).Expect(3, "refused").Says(holder)
	m.Run("resume", append(m.elsewhere(), "--take-over")...).Expect(3, "refused").Says(holder, "alive")
	m.Run("rollback", append(m.elsewhere(), "--take-over")...).Expect(3, "refused").Says(holder, "alive")
	m.Run("resume", "--yes").Expect(3, "refused")

	release()
	first.Wait().Expect(0, "done")
	m.expectMigrated(2)
}

func TestTakeoverFromASuspendedProcessWhichThenChangesNothing(t *testing.T) {
	t.Parallel()
	m := newMishap(t)
	first, release := m.stuckInDrain()
	first.Signal(syscall.SIGSTOP)
	// On waking it finds the replacement ready, and so has every reason to evict the next pod.
	release()

	second := m.elsewhere()
	listed := m.Run("list", second[:2]...)
	i := slices.IndexFunc(listed.Lines, func(l harness.Line) bool { return l.Type == "run" })
	if i < 0 || !strings.Contains(string(listed.Lines[i].Raw), m.StateDir) {
		t.Fatalf("the run and its holder are not listed:\n%s", listed.Stdout)
	}
	run := listed.Lines[i].Run
	m.Run("resume", append(second, run, "--take-over", "--until", "cordon-temporary")...).Expect(4, "stopped").Says("cordon-temporary")

	m.expectQuiet(func() {
		first.Signal(syscall.SIGCONT)
		first.Wait().Expect(4, "stopped").Says("taken over")
		m.Run("resume", "--yes").Expect(3, "refused").Says(second[1], "--take-over")
	})
	m.Run("resume", second...).Expect(0, "done")
	m.expectQuiet(func() { m.Run("resume", run, "--yes").Expect(0, "done") })
	m.expectMigrated(2)
}

func TestParkedRunKeepsASecondRunOut(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	run := m.park("create-temporary")
	m.expectQuiet(func() {
		m.migrate(m.elsewhere()...).Wait().Expect(3, "refused").Says(run, m.StateDir)
		m.migrate().Wait().Expect(3, "refused").Says(run)
	})
	m.Run("rollback", append(m.elsewhere(), "--take-over")...).Expect(0, "rolled-back")
	m.expectWhole(harness.MachineType, 1)
}
