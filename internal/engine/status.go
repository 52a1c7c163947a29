package engine

import (
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// Status is a picture of a run at one instant. It shares nothing with the loop, so any goroutine may keep it.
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
	Question *Question
	// WayBack is nil during a rollback.
	WayBack *WayBack
	// Events are the latest few hundred, oldest first.
	Events []Event
	// Inspected answers the latest Inspect command, once the answer has come.
	Inspected *Inspection
	// Result is set once the loop has ended.
	Result *Result
}

// HostsLane names the lane that changes sole-tenant node groups. No pool can have this name.
const HostsLane = "(hosts)"

// Lane is the steps of one pool, or of the node groups.
type Lane struct {
	Pool  string
	State LaneState
	Steps []StepStatus
	// Waits say what the lane is waiting for, the most pressing first. A queued lane's wait says why it is queued.
	Waits []Wait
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
	ID string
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

// Wait is one thing that a lane is waiting for.
type Wait struct {
	// Object is a workload's ID, or such as "pool web". Pod names the pod at issue, if one is.
	Object, Pod string
	// Reason is a clause that can follow the object and a colon. Fix is what the operator can do, if anything.
	Reason, Fix string
	Since       time.Time
	// Trouble is set when something is wrong, and not just under way.
	Trouble bool
	// Hopeless is set when waiting cannot help: someone has to change something.
	Hopeless bool
	// Finding is the ID of a finding that would end the wait if it were accepted, and Covers the items shown with it.
	Finding string
	Covers  []string
	// Obstacle is set if the wait is for a node to take a pod that has yet to be evicted.
	Obstacle fit.Cause
}

// Role is the part that a pool plays in a run.
type Role string

// The roles.
const (
	RoleOriginal  Role = "original"
	RoleTemporary Role = "temporary"
	RoleFinal     Role = "final"
	// RoleUnknown is a pool that has one of the run's names but was made by someone else.
	RoleUnknown Role = "unknown"
)

// PoolStatus is one pool and its nodes.
type PoolStatus struct {
	Lane, Name  string
	Role        Role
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
	Wait *Wait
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
	// DrainSeconds sums, over the drains, the time from the cordon until this workload was whole again.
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
