package runs

import (
	"os"
	"path/filepath"
	"testing"
)

func TestStateDirectoriesAtOnePathAreToldApart(t *testing.T) {
	store := newStore(t)
	begun(t, store, noon)
	holder, lockID := store.Holder(), store.LockID(prod)
	if err := must(store.Hold(prod, "web-1")).Close(); err != nil || store.Holder() != holder || store.LockID(prod) != lockID {
		t.Errorf("a second hold changed the identity: %v", err)
	}

	aside := filepath.Join(t.TempDir(), "aside")
	if err := os.Rename(store.Dir(), aside); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(store.Dir(), os.DirFS(aside)); err != nil {
		t.Fatal(err)
	}
	if store.Holder() != holder || store.LockID(prod) == lockID {
		t.Error("a copy of the directory must have the same holder and another lock")
	}

	if err := os.RemoveAll(store.Dir()); err != nil {
		t.Fatal(err)
	}
	begun(t, store, noon)
	if store.Holder() == holder {
		t.Errorf("a new directory is %s too", holder)
	}
}

func TestADamagedIDIsReplaced(t *testing.T) {
	store := newStore(t)
	begun(t, store, noon)
	if err := os.WriteFile(filepath.Join(store.Dir(), idFile), []byte("\x00\x00"), privateFile); err != nil {
		t.Fatal(err)
	}
	if err := must(store.Hold(prod, "web-1")).Close(); err != nil || store.Holder() == store.HolderWithoutID() {
		t.Errorf("the holder is %q: %v", store.Holder(), err)
	}
}
