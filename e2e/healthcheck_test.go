package e2e

import (
	"syscall"
	"testing"

	"poolmigrate/e2e/harness"
)

func TestFailingHealthChecksTextIsInNoSharedOutput(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	m := newMishap(t)
	process := m.migrate("--health-check", "./absent-hunter2", "--verbose")
	awaitSaying(process, "waiting", "not found")
	process.Signal(syscall.SIGTERM)
	m.expectNotShown("hunter2",
		process.Wait().Expect(4, "stopped"), m.Run("status").Expect(0, "stopped"),
		m.Run("report").Expect(0, "stopped"), m.Run("report", "-o", "markdown").Expect(0, "").Says("command not found"))
}
