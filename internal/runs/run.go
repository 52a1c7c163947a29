package runs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/progress"
	"poolmigrate/journal"
)

// errNoRecord is the Err of a run whose process died before its plan was on the disk, or whose journal was lost.
var errNoRecord = errors.New("the journal has no record")

// Run is all that is known of one run.
type Run struct {
	ID string
	// Journal is the journal to go on with and Summary what it says, unless Err says why it cannot be read.
	Journal []byte
	Summary *progress.Summary
	Err     error
	// Local is zero if the run was never held here, or if LocalErr is set.
	Local    Local
	LocalErr error
	// Here is set when the state directory has the run, and Copied when its cluster was seen to have it.
	Here, Copied bool
	// Alive is set while a process, here or elsewhere, works on the run.
	Alive bool
	// Holder is whoever last held the run.
	Holder string
	// Published is what a holder last kept in the cluster. It may be nil.
	Published *progress.Published

	stored []byte
	seenIn cluster.Ref
}

// Copy is a run as a cluster has it.
type Copy struct {
	ID, Holder string
	Alive      bool
	// Journal is nil for a damaged copy. Damage is set unless the local journal is known to have all that it had.
	Journal   []byte
	Damage    error
	Published *progress.Published
}

// Cluster is the run's cluster. It is zero if nothing readable names it.
func (r *Run) Cluster() cluster.Ref {
	if r.Summary != nil {
		return r.Summary.Plan.Cluster
	}
	return cmp.Or(r.seenIn, r.Local.Connection.Ref)
}

// Over reports whether the run is known to be done or rolled back.
func (r *Run) Over() bool { return r.Summary != nil && r.Summary.Outcome != "" }

// LastSeen is when a process is last known to have worked on the run, which must be readable.
func (r *Run) LastSeen() time.Time {
	if r.Published != nil && r.Published.Time.After(r.Summary.Updated) {
		return r.Published.Time
	}
	return r.Summary.Updated
}

// NeverBegan reports whether there is no trace of the run ever having begun.
func (r *Run) NeverBegan() bool { return errors.Is(r.Err, errNoRecord) && !r.Copied }

// Behind reports whether the journal in the state directory lacks something that the cluster's copy has.
func (r *Run) Behind() bool { return r.Here && r.Err == nil && !bytes.HasPrefix(r.stored, r.Journal) }

func (r *Run) adopt(data []byte) {
	r.Journal = data
	r.Summary, r.Err = summarize(data)
	if r.Err == nil && len(r.Summary.Invocations) > 0 {
		r.Holder = r.Summary.Invocations[len(r.Summary.Invocations)-1].Holder
	}
}

// summarize reads a journal.
func summarize(data []byte) (*progress.Summary, error) {
	records, err := journal.Parse(data)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, errNoRecord
	}
	return progress.Summarize(records)
}

// Over reports whether a journal is that of a run that is done or rolled back.
func Over(data []byte) bool {
	summary, err := summarize(data)
	return err == nil && summary.Outcome != ""
}

// Merge adds what a cluster knows to the known runs, which it updates in place. It writes nothing.
func Merge(known []*Run, ref cluster.Ref, copies []Copy) []*Run {
	for _, copied := range copies {
		if !ValidID(copied.ID) {
			continue
		}
		at := slices.IndexFunc(known, func(run *Run) bool { return run.ID == copied.ID })
		if at < 0 {
			at, known = len(known), append(known, &Run{ID: copied.ID})
		}
		run := known[at]
		data, err := journal.Reconcile(run.stored, copied.Journal)
		if err = cmp.Or(copied.Damage, err); err != nil {
			if _, damage := journal.Parse(run.stored); damage != nil && errors.Is(err, journal.ErrCopyDamaged) {
				err = fmt.Errorf("on this machine %w, and %w", damage, err)
			}
			run.Journal, run.Summary, run.Err = nil, nil, err
		} else {
			run.adopt(data)
		}
		if run.Summary != nil && run.Summary.ID != run.ID {
			run.Summary, run.Err = nil, fmt.Errorf("the copy in the cluster is the journal of run %s", run.Summary.ID)
		}
		run.Copied, run.seenIn, run.Holder = true, ref, cmp.Or(copied.Holder, run.Holder)
		run.Alive, run.Published = run.Alive || copied.Alive, copied.Published
	}
	return latestFirst(known)
}

func latestFirst(all []*Run) []*Run {
	updated := func(run *Run) time.Time {
		if run.Summary == nil {
			return time.Time{}
		}
		return run.Summary.Updated
	}
	slices.SortFunc(all, func(a, b *Run) int { return cmp.Or(updated(b).Compare(updated(a)), cmp.Compare(a.ID, b.ID)) })
	return all
}
