package app

import (
	"os"
	"testing"

	"poolmigrate/internal/runbook"
)

func TestSavedRunbookCanBeReadOnlyByItsOwner(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := saveRunbook("web.yaml", &runbook.Runbook{Options: runbook.Options{HealthCheck: "check hunter2"}}); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat("web.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if mode := info.Mode().Perm(); mode != 0o600 {
		t.Errorf("its mode is %o", mode)
	}
}
