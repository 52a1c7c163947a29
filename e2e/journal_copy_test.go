//go:build unix

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/live"
)

func (m mishap) readCopy(run string) *corev1.ConfigMap {
	m.t.Helper()
	object, err := m.Client.CoreV1().ConfigMaps(live.DefaultLockNamespace).Get(m.t.Context(), "poolmigrate-"+run, metav1.GetOptions{})
	if err != nil {
		m.t.Fatal(err)
	}
	return object
}

func (m mishap) editCopy(run string, edit func(*corev1.ConfigMap)) {
	m.t.Helper()
	object := m.readCopy(run)
	edit(object)
	if _, err := m.Client.CoreV1().ConfigMaps(object.Namespace).Update(m.t.Context(), object, metav1.UpdateOptions{}); err != nil {
		m.t.Fatal(err)
	}
}

func cutCopyInHalf(object *corev1.ConfigMap) {
	packed := object.BinaryData["journal.jsonl.gz"]
	object.BinaryData["journal.jsonl.gz"] = packed[:len(packed)/2]
}

// runAdvised runs the line of a result's message that starts with a program's name.
func (m mishap) runAdvised(result *harness.Result, program string) {
	m.t.Helper()
	for line := range strings.Lines(result.Message) {
		if !strings.HasPrefix(line, program+" ") {
			continue
		}
		shell := exec.Command("sh", "-c", line)
		path := filepath.Dir(harness.Tool(m.t, "kubectl")) + string(filepath.ListSeparator) + os.Getenv("PATH")
		shell.Env = append(harness.Environment(m.t), "KUBECONFIG="+m.Kubeconfig, "PATH="+path)
		harness.Start(m.t, shell).Wait().Expect(0, "")
		return
	}
	m.t.Fatalf("no %s command in: %s", program, result.Message)
}

// takenFurther parks a run on this machine, and lets a second one take it over and park it after a later step.
func (m mishap) takenFurther(step string) (run string, second []string) {
	m.t.Helper()
	run, second = m.park("create-temporary"), m.elsewhere()
	m.Run("resume", append(second, "--take-over", "--until", step)...).Expect(4, "stopped")
	return run, second
}

func TestOutdatedJournalDoesNotReplaceADamagedOrMissingCopy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lose           func(m mishap, run string)
		code           int
		outcome, cause string
	}{
		"damaged": {func(m mishap, run string) { m.editCopy(run, cutCopyInHalf) }, 1, "error", "damaged"},
		"damaged with no digest": {func(m mishap, run string) {
			m.editCopy(run, func(object *corev1.ConfigMap) {
				object.BinaryData = nil
				delete(object.Annotations, "poolmigrate/digest")
			})
		}, 1, "error", "damaged"},
		"missing": {func(m mishap, run string) {
			if err := m.Client.CoreV1().ConfigMaps(live.DefaultLockNamespace).Delete(m.t.Context(), "poolmigrate-"+run, metav1.DeleteOptions{}); err != nil {
				m.t.Fatal(err)
			}
		}, 3, "refused", "missing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name != "damaged" {
				harness.Long(t)
			}
			m := newMishap(t)
			run, second := m.takenFurther("create-final")
			c.lose(m, run)

			m.expectQuiet(func() {
				for _, command := range []string{"resume", "rollback"} {
					m.Run(command, "--yes", "--take-over", "--stall-timeout", "2s").Expect(c.code, c.outcome).Says(c.cause, second[1], "kubectl delete")
				}
			})
			m.Run("resume", second...).Expect(0, "done")
			m.Run("resume", run, "--yes").Expect(0, "done").Says("already done")
			m.expectMigrated(2)
		})
	}
}

func TestRunGoesOnWhenTheCopyAndItsLastHolderAreBothLost(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	run, _ := m.takenFurther("cordon-original")
	m.editCopy(run, cutCopyInHalf)

	m.runAdvised(m.Run("resume", "--yes", "--take-over").Expect(1, "error"), "kubectl")
	m.Run("resume", "--yes").Expect(0, "done")
	m.expectMigrated(2)
}

func TestShorterCopyDoesNotReplaceAGoodJournal(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	run := m.park("create-temporary")
	backup, second := m.readCopy(run), m.elsewhere()
	m.Run("resume", append(second, "--take-over", "--until", "create-final")...).Expect(4, "stopped")
	// The first machine goes on from an old backup of the copy, which it cannot tell from the latest.
	m.editCopy(run, func(object *corev1.ConfigMap) {
		object.Annotations, object.BinaryData = backup.Annotations, backup.BinaryData
	})
	m.Run("resume", "--yes", "--stall-timeout", "2s").Expect(4, "stopped")

	path := filepath.Join(second[1], "runs", run, "journal.jsonl")
	before, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	refused := m.Run("resume", append(second, "--take-over", "--stall-timeout", "2s")...).Expect(1, "error").Says("shorter", m.StateDir)
	if after, err := os.ReadFile(path); err != nil || !bytes.Equal(before, after) {
		t.Fatalf("the journal was changed: %v", err)
	}
	m.runAdvised(refused, "kubectl")
	m.Run("resume", second...).Expect(0, "done")
	m.expectMigrated(2)
}
