package runs

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/journal"
)

// Host is this machine's name.
func Host() string {
	host, err := os.Hostname()
	if err != nil {
		return "unknown-host"
	}
	return host
}

// Holder is the identity under which this store's runs are held. Containers and CI runners often share a hostname and a
// path, so it has a random ID too. The ID is made by the first Hold, since reading creates nothing.
func (s *Store) Holder() string {
	id, err := s.readID()
	if err != nil || id == "" {
		return s.HolderWithoutID()
	}
	return Host() + "#" + id + ":" + s.dir
}

// HolderWithoutID is how a run that was last held before the state directory had an ID names this store.
func (s *Store) HolderWithoutID() string { return Host() + ":" + s.dir }

var validStoreID = regexp.MustCompile(`^[0-9a-f]{12}$`)

// readID returns "" if the ID is missing or damaged.
func (s *Store) readID() (string, error) {
	data, err := readIfThere(filepath.Join(s.dir, idFile))
	if id := strings.TrimSpace(string(data)); validStoreID.MatchString(id) {
		return id, err
	}
	return "", err
}

// ensureID takes a lock of its own, because processes that work on different clusters share the ID.
func (s *Store) ensureID() error {
	if id, err := s.readID(); id != "" || err != nil {
		return err
	}
	file, err := lock(filepath.Join(s.dir, "locks", idFile))
	if err != nil {
		return err
	}
	id, err := s.readID()
	if id == "" && err == nil {
		var random [6]byte
		_, _ = rand.Read(random[:]) // It never returns an error.
		err = journal.Restore(filepath.Join(s.dir, idFile), fmt.Appendf(nil, "%x\n", random))
	}
	return errors.Join(err, file.Close())
}

// LockID identifies the file that Hold locks for a cluster. Two processes with the same LockID cannot both have the lock,
// so the one that has it knows that the other has ended. The Holder does not show that: a copy of a state directory, as
// in a machine image, has the same ID and another lock.
func (s *Store) LockID(ref cluster.Ref) string {
	// A cloned disk has the same inodes, but not the same running kernel. Only Linux has this file.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s", s.Holder(), boot, inodeOf(s.clusterLock(ref)))))
}
