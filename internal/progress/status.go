// Package progress says how far a run has come: its events, its status, its result, the summary of its journal, and what
// a rollback would cost. It decides nothing.
package progress

import (
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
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
	// Down has a wait for each workload that has no ready pod, the longest down first. One that is overdue is Blocked.
	Down []waiting.Wait
	// Question is the one that the operator should answer now, if any.
	Question *waiting.Question
	// RollbackEstimate is nil during a rollback. RollbackAfterDelete is set while the Question is about deleting a pool.
	RollbackEstimate, RollbackAfterDelete *RollbackEstimate
	// Events are the latest few hundred, oldest first.
	Events []Event
	// Notable are those of the whole run that the change record needs.
	Notable []Event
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
	Lane        string    `json:"lane"`
	Name        string    `json:"name"`
	Role        plan.Role `json:"role"`
	MachineType string    `json:"machineType"`
	// State is GKE's word for it in lower case, such as "provisioning", "running" or "stopping".
	State string `json:"state"`
	// WantedNodes is how many it should have, which during a create is more than len(Nodes).
	WantedNodes int          `json:"wantedNodes"`
	Nodes       []NodeStatus `json:"nodes"`
}

// NodeStatus is one node.
type NodeStatus struct {
	Name     string `json:"name"`
	Zone     string `json:"zone"`
	Ready    bool   `json:"ready"`
	Cordoned bool   `json:"cordoned,omitempty"`
	// Pods counts those that a drain would have to move.
	Pods int `json:"pods"`
	// Load is the larger of the requested shares of CPU and memory, from 0 to 1.
	Load float64 `json:"load"`
}

// WorkloadStatus is one workload's progress.
type WorkloadStatus struct {
	WorkloadRecord
	Ready int `json:"ready"`
	// Remaining counts its pods on nodes that are to be emptied.
	Remaining int `json:"remaining"`
	// Wait is set while it holds up a drain.
	Wait *waiting.Wait `json:"-"`
}

// WorkloadRecord is what a workload has been through. Its JSON is part of the result.
type WorkloadRecord struct {
	Namespace       string  `json:"namespace"`
	Kind            string  `json:"kind"`
	Name            string  `json:"name"`
	Replicas        int     `json:"replicas"`
	MinReady        int     `json:"minReady"`
	DowntimeSeconds float64 `json:"downtimeSeconds"`
	// LowerBound is set if there may have been more downtime, at a time when nothing watched the workload.
	LowerBound bool `json:"lowerBound,omitempty"`
	// DownSince is set while it has no ready pod. DowntimeSeconds does not have the time since then.
	DownSince time.Time `json:"downSince,omitzero"`
	// Moves counts its evicted pods, and those that an update in place was seen to stop.
	Moves int `json:"moves"`
	// DrainSeconds sums, over the drains, the time from the cordon until this workload was available again.
	DrainSeconds float64 `json:"drainSeconds"`
}

// ID is the workload's ID.
func (w WorkloadRecord) ID() string { return cluster.ObjectID(w.Namespace, w.Kind, w.Name) }

// Downtime is for people. It never says "none" of a time that was not observed.
func (w WorkloadRecord) Downtime() string {
	switch {
	case w.LowerBound && w.DowntimeSeconds == 0:
		return "unknown"
	case w.LowerBound:
		return "at least " + display.Seconds(w.DowntimeSeconds)
	case w.DowntimeSeconds == 0:
		return "none"
	}
	return display.Seconds(w.DowntimeSeconds)
}

// Inspection is the Kubernetes events of a workload and its troubled pods.
type Inspection struct {
	Workload string
	Events   []string
	Error    string
}
