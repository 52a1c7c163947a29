package journal

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
)

// The reasons for which the copy in the cluster cannot be used.
var (
	ErrCopyDamaged = fmt.Errorf("%w in the cluster", ErrDamaged)
	ErrCopyShorter = errors.New("the copy in the cluster differs from the journal on this machine, and is shorter")
)

// Reconcile returns the journal to go on with, given the local one and its copy in the cluster. Either may be empty.
// The copy is the commit point, so it wins unless the local journal has all of it.
//
// A shorter copy never replaces a good local journal that has a call of its own. The copy may have been made again from
// a journal that was out of date, and then only the local one says which pools are the run's.
func Reconcile(local, clusterCopy []byte) ([]byte, error) {
	mine, localErr := scan(local)
	theirs, copyErr := scan(clusterCopy)
	switch {
	case errors.Is(copyErr, ErrNewerFormat):
		return nil, fmt.Errorf("the copy in the cluster: %w", copyErr)
	// The test of the lengths keeps a local journal from standing in for a damaged copy that had got further.
	case localErr == nil && bytes.HasPrefix(mine.data, theirs.data) && len(mine.data) >= len(clusterCopy):
		return mine.data, nil
	// The copy is stored in one piece, so a bad last line is damage too.
	case len(theirs.data) < len(clusterCopy):
		return nil, fmt.Errorf("%w at line %d", ErrCopyDamaged, len(theirs.records)+1)
	case len(clusterCopy) == 0:
		return nil, fmt.Errorf("%w, and the cluster has no copy of it", localErr)
	case localErr == nil && len(theirs.records) < len(mine.records) && lostACall(mine, theirs):
		return nil, fmt.Errorf("%w (%d records against %d)", ErrCopyShorter, len(theirs.records), len(mine.records))
	}
	return theirs.data, nil
}

// The kinds of record that come before and after a request to the cloud.
const (
	KindIntent = "intent"
	KindSent   = "sent"
)

// lostACall reports whether the local journal went on to make a call that the copy does not have. No call is sent before
// its intent is in the copy, so the copy must have lost records. Without one, the local records may only never have been
// copied, which is usual when a run is taken over during an outage.
func lostACall(mine, theirs chain) bool {
	shared := 0
	for shared < len(theirs.records) && reflect.DeepEqual(mine.records[shared], theirs.records[shared]) {
		shared++
	}
	intended := false
	for _, record := range mine.records[shared:] {
		if intended && record.Kind == KindSent {
			return true
		}
		intended = intended || record.Kind == KindIntent
	}
	return false
}
