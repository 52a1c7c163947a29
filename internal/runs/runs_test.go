package runs

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/journal"
)

var (
	prod = cluster.Ref{Project: "shop", Location: "europe-west1", Name: "prod"}
	noon = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newStore(t *testing.T) *Store { return must(NewStore(filepath.Join(t.TempDir(), "state"))) }

func header(id string) *history.Planned {
	spec := plan.Spec{NodePool: &containerpb.NodePool{Name: "web"}}
	pool := &plan.Pool{Name: "web", FinalName: "web", Strategy: plan.Recreate, Original: spec, Target: spec}
	return &history.Planned{ID: id, Plan: &plan.Plan{Cluster: prod, Pools: []*plan.Pool{pool}}}
}

// begun leaves run web-1 with one record in the store, and returns its journal.
func begun(t *testing.T, store *Store, at time.Time) []byte {
	t.Helper()
	hold := must(store.Hold(prod, "web-1"))
	data := must(hold.Begin(at, header("web-1"))).Bytes()
	if err := hold.Close(); err != nil {
		t.Fatal(err)
	}
	return data
}

func TestReadingCreatesNothing(t *testing.T) {
	store := newStore(t)
	if found, events := must(store.List()), must(store.Events("web-1")); len(found)+len(events) > 0 {
		t.Errorf("found %v and %v", found, events)
	}
	if _, err := os.Stat(store.Dir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the directory was made: %v", err)
	}
}

func TestTheStateDirectoryFollowsXDG(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	usual := filepath.Join(home, ".local", "state", "poolmigrate")
	for xdg, want := range map[string]string{"": usual, "relative": usual, home: filepath.Join(home, "poolmigrate")} {
		t.Setenv("XDG_STATE_HOME", xdg)
		if got := must(NewStore("")).Dir(); got != want {
			t.Errorf("XDG_STATE_HOME=%q: got %s, want %s", xdg, got, want)
		}
	}
}

func TestOneProcessAtATimeWorksOnACluster(t *testing.T) {
	store := newStore(t)
	begun(t, store, noon)
	first := must(store.Hold(prod, "web-1"))
	for _, id := range []string{"web-1", "db-2"} {
		if _, err := store.Hold(prod, id); !errors.Is(err, ErrBusy) {
			t.Errorf("holding %s too gave %v", id, err)
		}
	}
	elsewhere := must(store.Hold(cluster.Ref{Project: "shop", Location: "europe-west1", Name: "staging"}, "web-3"))
	if !must(store.List())[0].Alive {
		t.Error("a held run is not alive")
	}
	if err := errors.Join(first.Close(), elsewhere.Close(), must(store.Hold(prod, "db-2")).Close()); err != nil {
		t.Fatal(err)
	}
	if found := must(store.List()); len(found) != 1 || found[0].Alive {
		t.Errorf("afterwards: %+v", found)
	}
}

func TestAbandoningRemovesOnlyARunThatTheHoldMade(t *testing.T) {
	store := newStore(t)
	begun(t, store, noon)
	fresh := must(store.Hold(prod, "web-2"))
	must(fresh.Begin(noon, header("web-2")))
	if err := errors.Join(fresh.Abandon(), must(store.Hold(prod, "web-1")).Abandon()); err != nil {
		t.Fatal(err)
	}
	if found := must(store.List()); len(found) != 1 || found[0].ID != "web-1" {
		t.Errorf("left %+v", found)
	}
}

func TestWhatIsKeptLocallyIsPrivateAndStaysOutOfTheJournal(t *testing.T) {
	store := newStore(t)
	begun(t, store, noon)
	local := Local{Connection: Connection{Ref: prod, Context: "prod"}, HealthCheck: "curl -u secret"}
	hold := must(store.Hold(prod, "web-1"))
	if err := errors.Join(hold.Keep(local), hold.Log(progress.Event{}), hold.Close()); err != nil {
		t.Fatal(err)
	}
	run := must(store.List())[0]
	if diff := cmp.Diff(local, run.Local); diff != "" || bytes.Contains(run.Journal, []byte("secret")) {
		t.Errorf("%s\n%s", diff, run.Journal)
	}
	err := filepath.WalkDir(store.Dir(), func(path string, entry fs.DirEntry, err error) error {
		if mode := must(entry.Info()).Mode(); runtime.GOOS != "windows" && mode.Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnEventThatACrashCutShortCostsNoOther(t *testing.T) {
	store := newStore(t)
	for _, message := range []string{"first", "second"} {
		hold := must(store.Hold(prod, "web-1"))
		if err := errors.Join(hold.Log(progress.Event{Message: message}), hold.Log(progress.Event{Message: "cut"}), hold.Close()); err != nil {
			t.Fatal(err)
		}
		path := store.path("web-1", eventsFile)
		if err := os.Truncate(path, must(os.Stat(path)).Size()-5); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff([]progress.Event{{Message: "first"}, {Message: "second"}}, must(store.Events("web-1"))); diff != "" {
		t.Error(diff)
	}
}

func TestALostOrContradictedJournalComesBackFromTheCopy(t *testing.T) {
	copied := begun(t, newStore(t), noon)
	other := begun(t, newStore(t), noon.Add(time.Hour))
	for name, c := range map[string]struct {
		stored []byte
		kept   bool
	}{
		"empty":             {},
		"cut":               {stored: copied[:20]},
		"diverged":          {other, true},
		"damaged":           {append([]byte("noise\n"), copied...), true},
		"damaged behind it": {append(bytes.Clone(copied), "noise\nnoise\n"...), true},
	} {
		store := newStore(t)
		begun(t, store, noon)
		path := store.path("web-1", journalFile)
		if err := journal.Restore(path, c.stored); err != nil {
			t.Fatal(err)
		}
		run := Merge(must(store.List()), prod, []Copy{{ID: "web-1", Holder: "laptop", Journal: copied}})[0]
		if run.Err != nil || run.Holder != "laptop" || !bytes.Equal(must(os.ReadFile(path)), c.stored) {
			t.Fatalf("%s: merged to %+v", name, run)
		}
		if err := store.CatchUp(run); err != nil || !bytes.Equal(must(os.ReadFile(path)), copied) {
			t.Errorf("%s: not restored: %v", name, err)
		}
		if aside, _ := os.ReadFile(path + ".superseded"); c.kept != (len(aside) > 0) || c.kept && !bytes.Equal(aside, c.stored) {
			t.Errorf("%s: set aside %q", name, aside)
		}
	}
}

func TestADamagedJournalWithNoCopyIsListedAndRefused(t *testing.T) {
	store := newStore(t)
	damaged := append([]byte("noise\n"), begun(t, store, noon)...)
	if err := journal.Restore(store.path("web-1", journalFile), damaged); err != nil {
		t.Fatal(err)
	}
	if run := must(store.List())[0]; !errors.Is(run.Err, journal.ErrDamaged) || run.Over() || run.NeverBegan() {
		t.Errorf("listed as %+v", run)
	}
	hold := must(store.Hold(prod, "web-1"))
	defer hold.Close()
	if _, err := hold.Resume(nil); !errors.Is(err, journal.ErrDamaged) {
		t.Errorf("Resume gave %v", err)
	}
}

func TestTheClusterCannotNameAPathOrPassOffAnotherRun(t *testing.T) {
	data := begun(t, newStore(t), noon)
	found := Merge(nil, prod, []Copy{{ID: "../../escape", Journal: data}, {ID: "db-2", Journal: data}, {ID: "web-1", Journal: data}})
	if len(found) != 2 || found[0].ID != "web-1" || found[0].Err != nil || found[1].Err == nil || found[1].Cluster() != prod {
		t.Errorf("found %+v", found)
	}
	if _, err := newStore(t).Hold(prod, "../escape"); err == nil {
		t.Error("a path was taken for an ID")
	}
}
