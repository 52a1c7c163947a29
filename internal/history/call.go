package history

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
)

// Call is one cloud action.
type Call struct {
	Intended
	Time      time.Time
	Direction plan.Direction
	State     CallState
	Operation string
	Error     string
	// Made is the identity of the pool that a create left, unless it MadeNone.
	Made     cluster.Identity
	MadeNone bool
	// SettledIn is the number of the invocation that saw its end, counted from 1.
	SettledIn int
}

// CallState is how far a call has come.
type CallState int

// The states of a call.
const (
	// Open: it may or may not have reached the cloud.
	Open CallState = iota
	// Dropped: it was found never to have been accepted, and the lane went on.
	Dropped
	Running
	Succeeded
	Failed
)

// Is reports whether the call does this to the pool of this name.
func (i *Intended) Is(verb cluster.Verb, pool string) bool {
	return i.Target.Verb == verb && i.Target.Pool == pool
}

// SameRequest reports whether two intents ask for the same.
func (i *Intended) SameRequest(other *Intended) bool {
	return i.Target == other.Target && i.Size == other.Size && slices.Equal(i.Fields, other.Fields) && slices.Equal(i.Instances, other.Instances)
}

// AskedFor reports whether a pool has the machine type and the initial size that a create asked for.
func (i *Intended) AskedFor(pool *cluster.Pool) bool {
	sameType := i.MachineType == "" || pool.Spec.GetConfig().GetMachineType() == i.MachineType
	return sameType && int(pool.Spec.GetInitialNodeCount()) == i.Size
}

// NodeDigest stands for a node's UID where the journal has to name all nodes of a pool.
func NodeDigest(node *cluster.Node) string {
	digest := sha256.Sum256([]byte(node.UID))
	return hex.EncodeToString(digest[:5])
}
