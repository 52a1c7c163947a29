package progress

import (
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// Outcome is how an invocation ended. The values are those of the JSON result.
type Outcome string

// The outcomes. The loop itself ends in Done, RolledBack or Stopped.
const (
	Done       Outcome = "done"
	Unchanged  Outcome = "unchanged"
	Planned    Outcome = "planned"
	Rehearsed  Outcome = "rehearsed"
	RolledBack Outcome = "rolled-back"
	Refused    Outcome = "refused"
	Stopped    Outcome = "stopped"
	Failed     Outcome = "error"
)

// Result is the end of an invocation.
type Result struct {
	Outcome Outcome
	// Message is one sentence or a few. For a stop it names the object and the cause.
	Message string
	// Plan is the run's as it stands, with any machine type that it has fallen back on.
	Plan *plan.Plan
	// Situation says what is true now, a sentence for each pool and for anything that is left behind.
	Situation []string
	// RollbackEstimate is set when a migration has stopped and is still ours.
	RollbackEstimate *RollbackEstimate
	// Stalls are the waits that stopped the run, if any did.
	Stalls []waiting.Wait
	// TakenOver is set when the run stopped because it is now someone else's.
	TakenOver bool
	// Interrupted is set when the operator, or a signal, stopped the run.
	Interrupted bool
	// Seconds is the time of this invocation, and DrainSeconds what each pool spent of it on draining, summed.
	Seconds, DrainSeconds float64
	Lanes                 []Lane
	Workloads             []WorkloadRecord
	// PeakNodes and PeakCPUs are the most that the run's pools had at once. CPUs of an unknown machine type count as 0.
	PeakNodes, PeakCPUs int
	// Strays are the moved pods that a step left on other pools, and Steered the pools that were tainted against that.
	Strays  []Stray
	Steered []string
	// InitialNodeCounts is the value read back from each pool that is finished or that GKE has resized, by the pool's present name.
	InitialNodeCounts map[string]int
}
