package runs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/progress"
	"poolmigrate/journal"
)

// Hold is the sole right, on this machine, to work on a run and on its cluster.
type Hold struct {
	store   *Store
	id      string
	closers []io.Closer
	events  *os.File
	// made is set when the run's directory was made for this hold.
	made bool
}

// Hold locks a run and its cluster, or fails with ErrBusy. The locks end with the process, however it dies.
func (s *Store) Hold(ref cluster.Ref, id string) (*Hold, error) {
	if !ValidID(id) {
		return nil, fmt.Errorf("%q cannot be the ID of a run", id)
	}
	_, err := os.Stat(s.path(id, ""))
	h := &Hold{store: s, id: id, made: err != nil}
	for _, path := range []string{s.clusterLock(ref), s.path(id, lockFile)} {
		file, err := lock(path)
		if err != nil {
			return nil, errors.Join(err, h.Close())
		}
		h.closers = append(h.closers, file)
	}
	if err := s.ensureID(); err != nil {
		return nil, errors.Join(fmt.Errorf("give the state directory an ID: %w", err), h.Abandon())
	}
	return h, nil
}

// Begin writes the first record of a new run.
func (h *Hold) Begin(at time.Time, first *history.Planned) (*journal.Journal, error) {
	j, err := journal.Create(h.store.path(h.id, journalFile))
	if err != nil {
		return nil, err
	}
	h.closers = append(h.closers, j)
	return j, history.Begin(j, at, first)
}

// Resume opens the journal to go on with, given the copy in the cluster. A local journal that the copy contradicts is
// kept beside it, ending in ".superseded".
func (h *Hold) Resume(clusterCopy []byte) (*journal.Journal, error) {
	path := h.store.path(h.id, journalFile)
	stored, err := readIfThere(path)
	if err != nil {
		return nil, err
	}
	agreed, err := journal.Reconcile(stored, clusterCopy)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if _, unreadable := journal.Parse(stored); unreadable != nil || !bytes.HasPrefix(stored, agreed) {
		if err := supersede(path, stored, agreed); err != nil {
			return nil, fmt.Errorf("restore the journal from the cluster: %w", err)
		}
	}
	j, err := journal.Open(path)
	if err != nil {
		return nil, err
	}
	h.closers = append(h.closers, j)
	return j, nil
}

func supersede(path string, stored, agreed []byte) error {
	if !bytes.HasPrefix(agreed, stored) {
		if err := journal.Restore(path+".superseded", stored); err != nil {
			return err
		}
	}
	return journal.Restore(path, agreed)
}

// Keep stores what only this machine may know of the run.
func (h *Hold) Keep(local Local) error {
	data, err := json.Marshal(local)
	if err == nil {
		err = journal.Restore(h.store.path(h.id, localFile), data)
	}
	if err != nil {
		return fmt.Errorf("write to the state directory: %w", err)
	}
	return nil
}

// Log adds an event to the event log.
func (h *Hold) Log(event progress.Event) error {
	line, err := json.Marshal(event)
	if err == nil && h.events == nil {
		err = h.openLog()
	}
	if err == nil {
		_, err = h.events.Write(append(line, '\n'))
	}
	if err != nil {
		return fmt.Errorf("write the event log: %w", err)
	}
	return nil
}

func (h *Hold) openLog() error {
	path := h.store.path(h.id, eventsFile)
	past, err := readIfThere(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, privateFile)
	if err != nil {
		return err
	}
	h.events, h.closers = file, append(h.closers, file)
	if len(past) > 0 && !bytes.HasSuffix(past, []byte("\n")) {
		// A line that a crash cut short would swallow the next one.
		_, err = file.WriteString("\n")
	}
	return err
}

// Close ends the hold.
func (h *Hold) Close() error {
	var err error
	for _, closer := range slices.Backward(h.closers) {
		err = errors.Join(err, closer.Close())
	}
	h.closers = nil
	return err
}

// Abandon ends a hold under which nothing was started, and removes the run's directory if the hold made it.
func (h *Hold) Abandon() error {
	err := h.Close()
	if h.made {
		err = errors.Join(err, os.RemoveAll(h.store.path(h.id, "")))
	}
	return err
}

// CatchUp brings a local journal that is Behind up to its cluster's copy.
func (s *Store) CatchUp(run *Run) error {
	h, err := s.Hold(run.Cluster(), run.ID)
	if err != nil {
		return err
	}
	_, err = h.Resume(run.Journal)
	return errors.Join(err, h.Close())
}
