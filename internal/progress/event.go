package progress

import (
	"time"

	"poolmigrate/internal/plan"
)

// Event is one thing that happened in a run. Its JSON is a line of `-o json` and of the event log.
type Event struct {
	Type EventType `json:"type"`
	Time time.Time `json:"time"`
	// Pool is the lane, and Step its step at the time.
	Pool string `json:"pool,omitempty"`
	Step string `json:"step,omitempty"`
	// Stage is the kind of that step. It is not stored.
	Stage plan.StageKind `json:"-"`
	// Object is the ID of the workload, or the pool or finding, that the event is about.
	Object string `json:"object,omitempty"`
	// Message is a whole line for people. It can hold text from the cluster, so it is not yet safe for a terminal.
	Message string `json:"message"`
	// LeftBehind is set for a warning about something that outlasts the run.
	LeftBehind bool `json:"leftBehind,omitempty"`
	// Workload is set for EventWorkload.
	Workload *WorkloadRecord `json:"workload,omitempty"`
	// RollbackEstimate is set for EventRollbackEstimate, and for the EventEnded of a migration that has stopped.
	RollbackEstimate *RollbackEstimate `json:"rollback,omitempty"`
}

// EventType is the kind of an event.
type EventType string

// The types of event.
const (
	// EventStarted and EventEnded frame an invocation. A process that was killed leaves no EventEnded.
	EventStarted     EventType = "started"
	EventEnded       EventType = "ended"
	EventStepStarted EventType = "step-started"
	EventStepDone    EventType = "step-done"
	// EventAction is a change that the cluster or the cloud accepted, other than an eviction.
	EventAction  EventType = "action"
	EventEvicted EventType = "evicted"
	// EventWaiting is a new reason for waiting that is more than a pod on its way.
	EventWaiting EventType = "waiting"
	EventStalled EventType = "stalled"
	// EventDown is a workload that has had no ready pod for much longer than was forecast.
	EventDown EventType = "down"
	// EventOperator is a confirmation, an acceptance, a pause or its end.
	EventOperator EventType = "operator"
	// Nothing is observed from an EventOutage to the next EventRecovered. Another EventOutage between them has a new cause.
	EventOutage    EventType = "outage"
	EventRecovered EventType = "recovered"
	EventWarning   EventType = "warning"
	// EventRollbackEstimate follows a step that has changed what a rollback would do.
	EventRollbackEstimate EventType = "rollback-estimate"
	// EventWorkload carries a workload's whole record so far. The latest for each workload is the one that counts.
	EventWorkload EventType = "workload"
)
