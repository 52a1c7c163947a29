// Package runs keeps this machine's knowledge of runs in the state directory, and brings it together with the copies
// of their journals in a cluster. Reading never creates anything.
//
//	runs/ID/journal.jsonl  what was meant and what is ours
//	runs/ID/events.log     what happened, for the change record
//	runs/ID/local.json     what must never reach the cluster
//	runs/ID/lock           held while a process works on the run
//	locks/                 one for each cluster, held likewise
//	id                     random, to tell this directory from another machine's
package runs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
	"poolmigrate/journal"
)

const (
	journalFile = "journal.jsonl"
	eventsFile  = "events.log"
	localFile   = "local.json"
	lockFile    = "lock"
	idFile      = "id"

	privateFile      = 0o600
	privateDirectory = 0o700
)

// Local is what only the machine that ran a run knows of it.
type Local struct {
	Connection Connection `json:"connection"`
	// HealthCheck is run as a command, so it may come from nowhere that others can write to.
	HealthCheck string `json:"healthCheck,omitempty"`
	// WorkloadChecks are as private. They are by the names of the runbook's rules.
	WorkloadChecks map[string]string `json:"workloadChecks,omitempty"`
	// Notify is the URL of a webhook, which is a secret.
	Notify string `json:"notify,omitempty"`
	// Forecast is the rehearsal's record of each workload. It is too large for the journal.
	Forecast []progress.WorkloadRecord `json:"forecast,omitempty"`
	// InitialNodeCounts are those of the run's latest result.
	InitialNodeCounts map[string]int `json:"initialNodeCounts,omitempty"`
}

// Connection is how a cluster is reached. It holds no credential.
type Connection struct {
	Ref             cluster.Ref `json:"cluster"`
	Kubeconfig      string      `json:"kubeconfig,omitempty"`
	Context         string      `json:"context,omitempty"`
	LockNamespace   string      `json:"lockNamespace,omitempty"`
	GKEEndpoint     string      `json:"gkeEndpoint,omitempty"`
	ComputeEndpoint string      `json:"computeEndpoint,omitempty"`
	BillingEndpoint string      `json:"billingEndpoint,omitempty"`
	Credentials     string      `json:"credentials,omitempty"`
}

// Store is a state directory.
type Store struct{ dir string }

// NewStore returns the store in dir, or in the XDG state directory if dir is empty. The directory need not exist.
func NewStore(dir string) (*Store, error) {
	if dir == "" {
		base := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(base) {
			home, err := os.UserHomeDir()
			if err != nil {
				return nil, fmt.Errorf("find the state directory: %w; give --state-dir", err)
			}
			base = filepath.Join(home, ".local", "state")
		}
		dir = filepath.Join(base, "poolmigrate")
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("find the state directory: %w", err)
	}
	return &Store{absolute}, nil
}

// Dir is the directory's absolute path.
func (s *Store) Dir() string { return s.dir }

var validID = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,99}$`)

// ValidID reports whether text can be a run's ID. IDs become paths, and some come from the cluster.
func ValidID(text string) bool { return validID.MatchString(text) }

func (s *Store) path(id, file string) string { return filepath.Join(s.dir, "runs", id, file) }

// JournalPath is where a run's journal is kept.
func (s *Store) JournalPath(id string) string { return s.path(id, journalFile) }

// Journal returns a run's journal as the state directory has it, or nil if it has none that can be read.
func (s *Store) Journal(id string) []byte {
	if !ValidID(id) {
		return nil
	}
	data, err := os.ReadFile(s.JournalPath(id))
	if err != nil {
		return nil
	}
	if records, err := journal.Parse(data); err != nil || len(records) == 0 {
		return nil
	}
	return data
}

// List returns the runs that have a journal here, the latest first.
func (s *Store) List() ([]*Run, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, "runs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the state directory: %w", err)
	}
	var all []*Run
	for _, entry := range entries {
		if !entry.IsDir() || !ValidID(entry.Name()) {
			continue
		}
		run, err := s.read(entry.Name())
		if err != nil {
			return nil, err
		}
		if run != nil {
			all = append(all, run)
		}
	}
	return latestFirst(all), nil
}

// read returns nil for a directory that a crash left before anything was written to it.
func (s *Store) read(id string) (*Run, error) {
	data, err := readIfThere(s.path(id, journalFile))
	if err != nil {
		return nil, err
	}
	run := &Run{ID: id, Here: true, Alive: held(s.path(id, lockFile)), stored: data}
	private, err := readIfThere(s.path(id, localFile))
	if err != nil || len(private)+len(data) == 0 {
		return nil, err
	}
	if run.adopt(data); run.Err != nil {
		run.Err = fmt.Errorf("%s: %w", s.path(id, journalFile), run.Err)
	}
	if run.Holder == s.HolderWithoutID() {
		run.Holder = s.Holder()
	}
	if len(private) > 0 {
		if err := json.Unmarshal(private, &run.Local); err != nil {
			run.LocalErr = fmt.Errorf("%s is damaged, so the run's connection flags and health check are not known: %w", s.path(id, localFile), err)
		}
	}
	return run, nil
}

func readIfThere(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Events returns a run's event log. The log is not synced, so a line that a crash has cut short is passed over.
func (s *Store) Events(id string) ([]progress.Event, error) {
	data, err := readIfThere(s.path(id, eventsFile))
	var events []progress.Event
	for line := range bytes.Lines(data) {
		var event progress.Event
		if json.Unmarshal(line, &event) == nil {
			events = append(events, event)
		}
	}
	return events, err
}
