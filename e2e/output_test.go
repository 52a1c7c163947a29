package e2e

import (
	"os"
	"strings"
	"testing"

	"poolmigrate/e2e/harness"
)

func TestFullDiskUnderStdoutIsAnErrorThatStopsNoRun(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("this system has no /dev/full")
	}
	defer full.Close()
	m := newMishap(t)
	for _, args := range [][]string{
		append([]string{"plan"}, cliChange...), append([]string{"run", "--yes"}, cliChange...),
		{"report"}, {"report", "-o", "json"}, {"status"}, {"list"},
	} {
		var stderr strings.Builder
		command := m.Command(args[0], args[1:]...)
		command.Stdout, command.Stderr = full, &stderr
		if err := harness.StartChild(command); err != nil {
			t.Fatal(err)
		}
		err := command.Wait()
		if command.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), "no space left on device") {
			t.Errorf("%s ended with %v\n%s", args, err, &stderr)
		}
	}
	m.expectMigrated(2)
}
