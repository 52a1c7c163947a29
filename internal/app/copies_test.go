package app

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"poolmigrate/internal/display"
	"poolmigrate/internal/runs"
	"poolmigrate/journal"
)

func TestARunThatIsTooLargeIsCalledHarmlessOnlyIfItsPlanWasNeverStored(t *testing.T) {
	store, err := runs.NewStore(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var large strings.Builder
	for large.Len() < 2*journal.MaxPacked {
		large.WriteString(rand.Text())
	}
	a := &App{Store: store}
	for data, want := range map[string]string{
		large.String() + "\nintent\n":    filepath.Join(store.Dir(), "runs", "web-1"),
		"plan\n" + large.String() + "\n": "Finish it by hand",
	} {
		if err := a.checkCopyFits(&runs.Run{ID: "web-1", Journal: []byte(data)}); !errors.As(err, new(*display.RefusedError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := a.checkCopyFits(&runs.Run{ID: "web-1", Journal: []byte("plan\n")}); err != nil {
		t.Error(err)
	}
}
