package main

import (
	"os"
	"strings"
	"testing"

	"poolmigrate/internal/demo"
	"poolmigrate/internal/progress"
)

func TestEveryDemoRunsToItsEndWithNoTerminalAndWritesNoFile(t *testing.T) {
	home := isolate(t)
	listed := poolmigrate(t, "demo", "--list").stdout
	for _, name := range demo.Names() {
		got := poolmigrate(t, "demo", name, "-o", "json")
		result := got.result(t)
		if got.code != exitOK || result.Outcome != progress.Done || len(result.Changes) == 0 || len(result.Workloads) == 0 || result.Seconds == 0 {
			t.Errorf("%s: exit %d with %+v", name, got.code, result)
		}
		if !strings.Contains(listed, name) {
			t.Errorf("%s is not listed in:\n%s", name, listed)
		}
	}
	if written, _ := os.ReadDir(home); len(written) > 0 {
		t.Errorf("wrote %v", written)
	}
}

func TestTheDemoNeedsNoHomeDirectory(t *testing.T) {
	isolate(t)
	t.Setenv("HOME", "")
	if got := poolmigrate(t, "demo"); got.code != exitOK || got.stderr != "" || !strings.Contains(got.stdout, "FEWEST READY") {
		t.Error(got)
	}
}

func TestAnUnknownScenarioGetsTheValidOnes(t *testing.T) {
	if got := poolmigrate(t, "demo", "stockuot"); got.code != exitBadInput || !strings.Contains(got.stderr, `Did you mean "stockout"?`) {
		t.Error(got)
	}
}
