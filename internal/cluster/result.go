package cluster

import "errors"

// ErrNotOurs is returned by a world once someone else has taken the run over.
var ErrNotOurs = errors.New("the run has been taken over")

// Result is what came of an Action.
type Result struct {
	Action Action
	// Fault is empty on success.
	Fault Fault
	// Message is the other side's own text, which the operator is shown.
	Message string
	// Operation is the ID of the operation that a CloudAction started. It is in State.Operations by the time the
	// result is returned, and the world polls it until it is done.
	Operation string
	// Events answers ReadEvents, oldest first.
	Events []string
	// Manifest answers LookUpImage.
	Manifest *Manifest
	// Fields answers ReadFields, by path. One that the object lacks is empty.
	Fields map[string]string
}

// Fault is the kind of a failure. Every fault but Unknown means that the action had no effect.
type Fault string

// Faults of any action.
const (
	// NotSent: the world held the action back, because a check made just before failed or the Lease was not fresh.
	NotSent Fault = "not-sent"
	// Unknown: there was no reply, or none that rules out an effect. Timeouts, refused connections and Unavailable.
	Unknown Fault = "unknown"
	// Gone: the object does not exist.
	Gone Fault = "gone"
	// Conflict: a precondition did not hold. It is no proof that the object is gone.
	Conflict        Fault = "conflict"
	Throttled       Fault = "throttled"
	Unauthenticated Fault = "unauthenticated"
	Forbidden       Fault = "forbidden"
	// Invalid: the request is refused for a reason that repeating it will not cure. Also a failed Probe.
	Invalid Fault = "invalid"
	// Unchecked: a question could not be put, or its answer is about us and not about its subject.
	Unchecked Fault = "unchecked"
)

// Faults of a cloud action.
const (
	// Busy: another operation is in the way, or the cap on operations is reached.
	Busy    Fault = "busy"
	Exists  Fault = "exists"
	NoQuota Fault = "no-quota"
)

// Faults of an eviction.
const (
	// PDBSpent: the PDB allows nothing more. Only a change in the PDB can help.
	PDBSpent Fault = "budget-spent"
	// PDBStale: the PDB's status is behind, negative or overfull. Trying again soon can help.
	PDBStale             Fault = "budget-stale"
	PDBsOverlap          Fault = "budgets-overlap"
	NamespaceTerminating Fault = "namespace-terminating"
	WebhookUnreachable   Fault = "webhook-unreachable"
	WebhookDenied        Fault = "webhook-denied"
)

// Passing reports whether the fault is one of the connection or the server, so that the same request may well succeed.
func (f Fault) Passing() bool {
	return f == NotSent || f == Unknown || f == Throttled || f == Unauthenticated
}
