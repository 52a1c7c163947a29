package live

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

// entry is one Kubernetes object, already converted, as the edits that put it in a State and take it out.
type entry struct {
	uid         types.UID
	version     string
	set, remove func(*cluster.State)
}

// batch is what has happened to the objects of one kind, by namespace and name. Only the latest version of an object is
// kept, so it stays small however long nobody calls Wait.
type batch struct {
	// entries holds nil for an object that was deleted.
	entries map[cluster.Key]*entry
	// complete is set when every object that is not in entries is gone.
	complete bool
}

// pendingChanges is everything that has happened since the State was last brought up to date.
type pendingChanges struct {
	batches map[*kind]*batch
	edits   []func(*cluster.State)
	// cloud is the latest reading; it supersedes any before it.
	cloud   func(*cluster.State)
	results []cluster.Result
}

// inbox carries changes from the goroutines that listen to the network to the one that owns the State.
type inbox struct {
	mu      sync.Mutex
	pending pendingChanges
	// arrived holds a token while there are changes.
	arrived chan struct{}
}

func newInbox() *inbox {
	return &inbox{pending: pendingChanges{batches: map[*kind]*batch{}}, arrived: make(chan struct{}, 1)}
}

func (in *inbox) post(add func(*pendingChanges)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	add(&in.pending)
	signal(in.arrived)
}

// wake makes Wait return, for a change that it reads for itself.
func (in *inbox) wake() { signal(in.arrived) }

func (in *inbox) edit(edit func(*cluster.State)) {
	in.post(func(n *pendingChanges) { n.edits = append(n.edits, edit) })
}

func (in *inbox) object(k *kind, key cluster.Key, e *entry) {
	in.post(func(n *pendingChanges) {
		if n.batches[k] == nil {
			n.batches[k] = &batch{entries: map[cluster.Key]*entry{}}
		}
		n.batches[k].entries[key] = e
	})
}

func (in *inbox) take() pendingChanges {
	in.mu.Lock()
	defer in.mu.Unlock()
	select {
	case <-in.arrived:
	default:
	}
	taken := in.pending
	in.pending = pendingChanges{batches: map[*kind]*batch{}}
	return taken
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// applyTo brings a State up to date. held is the entries that the State has from earlier batches of the kind.
func (b *batch) applyTo(state *cluster.State, held map[cluster.Key]*entry) {
	if b.complete {
		for key := range held {
			if _, listed := b.entries[key]; !listed {
				b.entries[key] = nil
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(b.entries), compareKeys) {
		before, after := held[key], b.entries[key]
		if before != nil && (after == nil || after.uid != before.uid) {
			before.remove(state)
			delete(held, key)
		}
		if after != nil && (held[key] == nil || after.version != before.version) {
			after.set(state)
			held[key] = after
		}
	}
}
