package main

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestOutputThatCannotBeWrittenIsAnErrorUnlessTheReaderLeft(t *testing.T) {
	isolate(t)
	for _, line := range []string{
		"", "--help", "--version", "plan --help", "completion bash", "demo --list", "demo --list -o json", "list", "list -o json",
	} {
		for cause, want := range map[syscall.Errno]int{syscall.ENOSPC: exitError, syscall.EPIPE: exitOK} {
			var stderr strings.Builder
			code := newCLI(nil, failingWriter{cause}, &stderr).execute(t.Context(), append([]string{}, strings.Fields(line)...))
			if told := strings.Contains(stderr.String(), "cannot write to standard output: "+cause.Error()); code != want || told != (want == exitError) {
				t.Errorf("%q with %v: exit %d\n%s", line, cause, code, &stderr)
			}
		}
	}
}

func TestLostOutputKeepsAnExitCodeThatSaysMore(t *testing.T) {
	isolate(t)
	var stderr strings.Builder
	code := newCLI(nil, failingWriter{syscall.ENOSPC}, &stderr).execute(t.Context(), []string{"plan", "--bogus", "-o", "json"})
	if code != exitBadInput || !strings.Contains(stderr.String(), "unknown flag: --bogus") {
		t.Errorf("exit %d\n%s", code, &stderr)
	}
}

func TestLogOrNoticeThatCannotBeWrittenIsAnError(t *testing.T) {
	isolate(t)
	if code := newCLI(nil, io.Discard, failingWriter{syscall.ENOSPC}).execute(t.Context(), []string{"list", "--verbose"}); code != exitError {
		t.Errorf("with a lost notice, exit %d", code)
	}
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("this system has no /dev/full")
	}
	if got := poolmigrate(t, "list", "--log-file", "/dev/full"); got.code != exitError || !strings.Contains(got.stderr, "cannot write to the log file") {
		t.Error(got)
	}
}
