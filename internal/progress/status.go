// Package progress says how far a run has come: its events, its status, its result, the summary of its journal, and what
// a rollback would cost. It decides nothing.
package progress

import (
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// Status is a run at one instant. It shares nothing with the loop, so any goroutine may keep it.
type Status struct {
	Run     string
	Cluster cluster.Ref
	// Time is the world's, which on a twin is virtual. Started is when this invocation began.
	Time, Started time.Time
	RollingBack   bool
	Paused        bool
	// Outage is why the cluster or the cloud cannot be read. While it is set, the rest is as it was at StaleSince.
	Outage     string
	StaleSince time.Time
	Lanes      []Lane
	// Pools are those that the run involves and that exist or are being made, lane by lane.
	Pools []PoolStatus
	// Workloads are those that the run moves or has moved, by ID.
	Workloads []WorkloadStatus
	// Question is the one that the operator should answer now, if any.
	Question *waiting.Question
	// RollbackEstimate is nil during a rollback. WayBackAfter is set while the Question is about deleting a pool.
	RollbackEstimate, RollbackAfterDelete *RollbackEstimate
	// Events are the latest few hundred, oldest first.
	Events []Event
	// Inspected answers the latest Inspect command, once the answer has come.
	Inspected *Inspection
	// Result is set once the loop has ended.
	Result *Result
}

// Lane is the steps of one pool, or of the node groups.
type Lane struct {
	Pool  string
	State LaneState
	Steps []StepStatus
	// Waits say what the lane is waiting for, the most pressing first. A queued lane's wait says why it is queued.
	Waits []waiting.Wait
}

// LaneState is where a lane stands.
type LaneState string

// The states of a lane.
const (
	LaneQueued  LaneState = "queued"
	LaneRunning LaneState = "running"
	// LaneStuck has halted, or has made no progress for the stall timeout. It goes on by itself if the cause goes away.
	LaneStuck LaneState = "stuck"
	// LaneParked has reached --until or --deadline.
	LaneParked LaneState = "parked"
	LaneDone   LaneState = "done"
)

// StepStatus is one step of a lane.
type StepStatus struct {
	ID   string
	Kind plan.StageKind
	// Title says what the step does, such as "Drain pool web".
	Title string
	State StepState
	// Started and Ended are zero until they have happened.
	Started, Ended time.Time
	// Commands would do the same by hand. Each is one line, quoted for a POSIX shell, and may be a comment.
	Commands []string
}

// StepState is where a step stands.
type StepState string

// The states of a step.
const (
	StepPending StepState = "pending"
	StepRunning StepState = "running"
	StepDone    StepState = "done"
	// StepSkipped had nothing to do.
	StepSkipped StepState = "skipped"
)

// UnknownRole is that of a pool which has one of the run's names but was made by someone else.
const UnknownRole plan.Role = "unknown"

// PoolStatus is one pool and its nodes.
type PoolStatus struct {
	Lane, Name  string
	Role        plan.Role
	MachineType string
	// State is GKE's word for it in lower case, such as "provisioning", "running" or "stopping".
	State string
	// WantedNodes is how many it should have, which during a create is more than len(Nodes).
	WantedNodes int
	Nodes       []NodeStatus
}

// NodeStatus is one node.
type NodeStatus struct {
	Name, Zone      string
	Ready, Cordoned bool
	// Pods counts those that a drain would have to move.
	Pods int
	// Load is the larger of the requested shares of CPU and memory, from 0 to 1.
	Load float64
}

// WorkloadStatus is one workload's progress.
type WorkloadStatus struct {
	WorkloadRecord
	Ready int
	// Remaining counts its pods on nodes that are to be emptied.
	Remaining int
	// Wait is set while it holds up a drain.
	Wait *waiting.Wait
}

// WorkloadRecord is what a workload has been through. Its JSON is part of the result.
type WorkloadRecord struct {
	Namespace       string  `json:"namespace"`
	Kind            string  `json:"kind"`
	Name            string  `json:"name"`
	Replicas        int     `json:"replicas"`
	MinReady        int     `json:"minReady"`
	DowntimeSeconds float64 `json:"downtimeSeconds"`
	// Moves counts its evicted pods, and those that an update in place was seen to stop.
	Moves int `json:"moves"`
	// DrainSeconds sums, over the drains, the time from the cordon until this workload was available again.
	DrainSeconds float64 `json:"drainSeconds"`
}

// ID is the workload's ID.
func (w WorkloadRecord) ID() string { return cluster.ObjectID(w.Namespace, w.Kind, w.Name) }

// Inspection is the Kubernetes events of a workload and its troubled pods.
type Inspection struct {
	Workload string
	Events   []string
	Error    string
}
