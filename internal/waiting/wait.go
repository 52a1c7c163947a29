// Package waiting describes what a run is waiting for: something in the cluster, or the operator's answer. Code decides
// by the typed fields alone. The sentences are only for people.
package waiting

import (
	"cmp"
	"slices"
	"time"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
)

// Level says how serious a wait is. A higher level is more serious.
type Level int

// The levels.
const (
	// Timed has a known end, such as a grace period's or an operation's, so it never counts as a stall.
	Timed Level = iota - 1
	// Untimed has no known end, but nothing is known to be wrong.
	Untimed
	// Failing has something wrong that may clear by itself.
	Failing
	// Blocked needs a person to change or accept something.
	Blocked
	// Fatal is Blocked, and the run does not even wait for the stall timeout.
	Fatal
)

// Cause is the kind of thing that is awaited.
type Cause int

// The causes.
const (
	ForPods Cause = iota
	ForPDB
	ForEviction
	ForConsent
	ForRoom
	ForSpareNodes
	ForRollout
	ForJob
	ForVolume
	ForNodes
	ForEdit
	// ForPool is for a pool or a node group that is not as the run expects.
	ForPool
	// ForCall is for a cloud call of the run's own that is going as it should, and ForCloud for anything else there.
	ForCall
	ForCloud
	ForConnection
	ForJournal
	ForHealthCheck
	ForTurn
	ForSoak
	// ForDowntime is for a workload that has no ready pod, and ForAnswer for a question that is asked elsewhere.
	ForDowntime
	ForAnswer
	ForImage
	ForAdmission
	ForSettling
	// ForSignal is for an operator's own account of a database, and ForPerson for a workload that is moved by hand.
	ForSignal
	ForPerson
)

// Wait is one thing that is waited for.
type Wait struct {
	Cause Cause
	Level Level
	// Object is a workload's ID, or such as "pool web". Pod names the pod at issue, if one is.
	Object, Pod string
	// Code tells apart waits with one cause, so that a change is reported. An example is CrashLoopBackOff.
	Code string
	// Reason is a clause that can follow the object and a colon. Fix is what the operator can do, if anything.
	Reason, Fix string
	// CanRollBack is set when a rollback is the other way out.
	CanRollBack bool
	// Finding is the ID of a finding that would end the wait if it were accepted. Covers are the items shown with it.
	Finding string
	Covers  []string
	// Obstacle is set if the wait is for a node to take a pod.
	Obstacle fit.Cause
	Since    time.Time
	// Until is when it should end, if that is known to the second.
	Until time.Time
	// TimedOut is set on the waits of a stalled lane that have no known end.
	TimedOut bool
}

// New returns a wait with no fix.
func New(cause Cause, level Level, object, reason string) Wait {
	return Wait{Cause: cause, Level: level, Object: object, Reason: reason}
}

// WithFix returns the wait with a fix.
func (w Wait) WithFix(fix string) Wait {
	w.Fix = fix
	return w
}

// WithFixOrRollback is WithFix for a wait that a rollback would end too.
func (w Wait) WithFixOrRollback(fix string) Wait {
	w.Fix, w.CanRollBack = fix, true
	return w
}

// WithFinding returns the wait with the finding that would end it.
func (w Wait) WithFinding(id string, covers ...string) Wait {
	w.Finding, w.Covers = id, covers
	return w
}

// Consent is what accepting the wait's finding gives.
func (w Wait) Consent() finding.Consent { return finding.Consent{ID: w.Finding, Covers: w.Covers} }

// IsProblem reports whether something is wrong, or has taken too long.
func (w Wait) IsProblem() bool { return w.Level >= Failing || w.TimedOut }

// Repeats reports whether an earlier wait was for the same thing, so that this one is no news.
func (w Wait) Repeats(earlier Wait) bool {
	return w.Cause == earlier.Cause && w.Level == earlier.Level && w.Object == earlier.Object && w.Pod == earlier.Pod && w.Code == earlier.Code
}

func (w Wait) String() string { return w.Object + ": " + w.Reason }

// Sort puts the most serious waits first.
func Sort(waits []Wait) {
	slices.SortStableFunc(waits, func(a, b Wait) int { return cmp.Compare(b.Level, a.Level) })
}
