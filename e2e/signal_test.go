package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"poolmigrate/e2e/harness"
)

func TestSignalEndsACommandThatIsStuckBeforeAnyChange(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer writer.Close()
	if err := writer.SetWriteDeadline(time.Now().Add(time.Second)); err != nil {
		t.Fatal(err)
	}
	if _, err := writer.Write(make([]byte, 8<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the pipe is not full: %v", err)
	}
	log := filepath.Join(t.TempDir(), "log")
	command := harness.Command(t, "demo", "--list", "--log-file", log)
	command.Stdout = writer
	if err := harness.StartChild(command); err != nil {
		t.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	// The log is opened after the signals are caught.
	harness.Eventually(t, "the log", func() bool {
		_, err := os.Stat(log)
		return err == nil
	})
	if err := command.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "the process to end", func() bool { return len(exited) > 0 })
	if code := command.ProcessState.ExitCode(); code != 4 {
		t.Errorf("exit %d: %v", code, <-exited)
	}
}
