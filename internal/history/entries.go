// Package history defines what a journal's records mean, and folds them into a Run.
//
// The JSON of every Entry is a stored format: a field may be added, but none renamed or given another meaning. A journal
// holds only what observation cannot recover: what was meant, what is ours, what was there before, and what was allowed.
package history

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
	"poolmigrate/journal"
)

// Entry is the payload of one record.
type Entry interface {
	kind() string
	// apply folds in an entry that has passed Run.check.
	apply(*Run, time.Time)
}

// Planned is the first record.
type Planned struct {
	ID       string            `json:"id"`
	Plan     *plan.Plan        `json:"plan"`
	Settings plan.Settings     `json:"settings"`
	Findings []finding.Finding `json:"findings,omitempty"`
	Expected Expected          `json:"expected"`
	// Consent is part of this record so that no crash can leave a plan without what let it start.
	Consent Accepted `json:"consent"`
}

// Expected is the forecast's totals.
type Expected struct {
	Seconds       float64 `json:"seconds"`
	AtMostSeconds float64 `json:"atMostSeconds"`
	DrainSeconds  float64 `json:"drainSeconds"`
}

// Invoked begins a process's turn at the run.
type Invoked struct {
	Holder        string `json:"holder"`
	Operator      string `json:"operator"`
	HealthChecked bool   `json:"healthChecked,omitempty"`
	// Settings replace the run's, if they are given.
	Settings *plan.Settings `json:"settings,omitempty"`
	// PreviousEnd is when the process before was last known to work, if that is after its last record.
	PreviousEnd time.Time `json:"previousEnd,omitzero"`
	// Forecast is by lane. Only the first invocation has it.
	Forecast map[string]LaneForecast `json:"forecast,omitempty"`
}

// LaneForecast is what a rollback is estimated from.
type LaneForecast struct {
	// Pods are those that had to move when the run began.
	Pods int `json:"pods"`
	// Seconds are by step.
	Seconds map[string]float64 `json:"seconds"`
}

// Accepted is the operator's consent to findings.
type Accepted struct {
	Findings []string `json:"findings,omitempty"`
	Operator string   `json:"operator"`
	Reason   string   `json:"reason,omitempty"`
	// Reasons are those of single findings, by ID. Reason is for the rest.
	Reasons map[string]string `json:"reasons,omitempty"`
	// Covers are the items that were shown with single findings, by ID.
	Covers map[string][]string `json:"covers,omitempty"`
}

// NewAccepted leaves out the reasons for other findings, since the journal is copied to the cluster and has to stay small.
func NewAccepted(findings []finding.Consent, operator, reason string, reasons map[string]string) Accepted {
	consent := Accepted{Operator: operator, Reason: reason, Reasons: map[string]string{}, Covers: map[string][]string{}}
	for _, f := range findings {
		consent.Findings = append(consent.Findings, f.ID)
		if own := reasons[f.ID]; own != "" && own != reason {
			consent.Reasons[f.ID] = own
		}
		if f.Covers != nil {
			consent.Covers[f.ID] = append(consent.Covers[f.ID], f.Covers...)
		}
	}
	return consent
}

// TurnedBack makes the original pools the goal.
type TurnedBack struct{}

// Narrowed leaves only these pools in the run, so that a rollback takes back no other.
type Narrowed struct {
	Pools []string `json:"pools"`
}

// Finished says that the present goal has been reached.
type Finished struct{}

// Baselined records workloads that were not well before the run, or how they have recovered since.
type Baselined struct {
	Workloads workload.Baselines `json:"workloads"`
}

// StepStarted says that a lane has entered a step.
type StepStarted struct {
	Lane string `json:"lane"`
	Step string `json:"step"`
}

// StepDone says that a lane has left a step.
type StepDone struct {
	Lane    string `json:"lane"`
	Step    string `json:"step"`
	Skipped bool   `json:"skipped,omitempty"`
}

// Intended comes before a cloud action is first sent. It closes the lane's previous intent, if that was never accepted.
type Intended struct {
	Lane   string         `json:"lane"`
	Step   string         `json:"step"`
	Target cluster.Target `json:"target"`
	// Summary is for people.
	Summary string `json:"summary"`
	// Fields are those that an update in place changes. The journals of the first release lack them.
	Fields []string `json:"fields,omitempty"`
	// Role is what a pool is created as, and MachineType what it is made of.
	Role        plan.Role `json:"role,omitempty"`
	MachineType string    `json:"machineType,omitempty"`
	// Size is the nodes per zone that a create, a resize or a change of instances asks for, or the hosts that a node group
	// has beforehand.
	Size int `json:"size,omitempty"`
	// Instances are the VMs that are added or deleted.
	Instances []string `json:"instances,omitempty"`
	// Nodes are those that an update in place has to replace, each as its NodeDigest.
	Nodes []string `json:"nodes,omitempty"`
	// Identity is that of the pool to be deleted.
	Identity cluster.Identity `json:"identity,omitempty"`
	// Known are operations that look like the one that this will start, but were there before.
	Known     []string `json:"known,omitempty"`
	RequestID string   `json:"requestId,omitempty"`
}

// Sent says that the cloud accepted the lane's open intent. Operation is empty if only the effect was seen.
type Sent struct {
	Lane      string `json:"lane"`
	Operation string `json:"operation,omitempty"`
	// Identity is that of the pool that a create is making. The record is written again with it, once GKE shows it.
	Identity cluster.Identity `json:"identity,omitempty"`
}

// Settled says how the lane's call ended. For one that was never Sent, it says that it was never accepted.
type Settled struct {
	Lane  string `json:"lane"`
	Error string `json:"error,omitempty"`
	// Identity is that of the pool that a create left, even a failed one. NoPool is set if it left none.
	Identity cluster.Identity `json:"identity,omitempty"`
	NoPool   bool             `json:"noPool,omitempty"`
}

// Draining comes before a pool is cordoned.
type Draining struct {
	Lane string `json:"lane"`
}

// Drained says that the last replacement of a drain is available.
type Drained struct {
	Lane string `json:"lane"`
}

// Moving comes before any pod of these workloads is evicted. They are given by workload.Fingerprint.
type Moving struct {
	Lane      string   `json:"lane"`
	Workloads []string `json:"workloads"`
}

// Editing comes before a workload is edited, and keeps what it was.
type Editing struct {
	Lane      string           `json:"lane"`
	UID       types.UID        `json:"uid"`
	Kind      string           `json:"kind"`
	Namespace string           `json:"namespace"`
	Name      string           `json:"name"`
	Before    cluster.Editable `json:"before"`
}

// Edited says that a workload has been seen with its selector widened or, if Narrowed, that it is no longer expected to be.
type Edited struct {
	Lane     string    `json:"lane"`
	UID      types.UID `json:"uid"`
	Narrowed bool      `json:"narrowed,omitempty"`
	// Paused goes with Narrowed, and is whether its owner had it paused by then.
	Paused bool `json:"paused,omitempty"`
}

// Unedited says that nothing temporary is left on a workload.
type Unedited struct {
	Lane string    `json:"lane"`
	UID  types.UID `json:"uid"`
}

// Regrouped says that a pool of the run is still the same pool, though it has other instance groups.
type Regrouped struct {
	Lane     string           `json:"lane"`
	Pool     string           `json:"pool"`
	Identity cluster.Identity `json:"identity"`
}

// Upgraded says that a pool of the lane was seen with a newer version than the run expected of it.
type Upgraded struct {
	Lane string `json:"lane"`
	Pool string `json:"pool"`
	From string `json:"from"`
	To   string `json:"to"`
}

// FellBack says that a pool's machine type is out of stock in a zone, and that its next fallback takes its place.
type FellBack struct {
	Lane string `json:"lane"`
	From string `json:"from"`
	To   string `json:"to"`
	Zone string `json:"zone"`
}

// Found is a warning that arose after the plan.
type Found struct {
	Finding finding.Finding `json:"finding"`
}

// Warning is an Entry that the operator is told of at once.
type Warning interface{ Warning() string }

// Warning implements Warning.
func (e *Upgraded) Warning() string {
	return fmt.Sprintf("Pool %s has version %s, newer than %s. The pools that the run creates from now on get that version.", e.Pool, e.To, e.From)
}

// Warning implements Warning.
func (e *FellBack) Warning() string {
	return fmt.Sprintf("%s is out of stock in %s, so the run goes on with %s.", e.From, e.Zone, e.To)
}

// Warning implements Warning.
func (e *Found) Warning() string { return e.Finding.Message + " " + e.Finding.Fix }

// LeftBehind is something that the run could not clean up.
type LeftBehind struct {
	What string `json:"what"`
	// Differs is set if it is an accepted difference between a pool and what was asked for.
	Differs bool `json:"differs,omitempty"`
}

func (*Planned) kind() string     { return "plan" }
func (*Invoked) kind() string     { return "invoked" }
func (*Accepted) kind() string    { return "accepted" }
func (*TurnedBack) kind() string  { return "turned-back" }
func (*Narrowed) kind() string    { return "narrowed" }
func (*Finished) kind() string    { return "finished" }
func (*Baselined) kind() string   { return "baseline" }
func (*StepStarted) kind() string { return "step-started" }
func (*StepDone) kind() string    { return "step-done" }
func (*Intended) kind() string    { return journal.KindIntent }
func (*Sent) kind() string        { return journal.KindSent }
func (*Settled) kind() string     { return "settled" }
func (*Draining) kind() string    { return "draining" }
func (*Drained) kind() string     { return "drained" }
func (*Moving) kind() string      { return "moving" }
func (*Editing) kind() string     { return "editing" }
func (*Edited) kind() string      { return "edited" }
func (*Unedited) kind() string    { return "unedited" }
func (*Regrouped) kind() string   { return "regrouped" }
func (*Upgraded) kind() string    { return "upgraded" }
func (*FellBack) kind() string    { return "fell-back" }
func (*Found) kind() string       { return "found" }
func (*LeftBehind) kind() string  { return "left-behind" }

// blankEntry returns an empty entry of a kind, or nil if this build does not know the kind.
func blankEntry(kind string) Entry {
	for _, entry := range []Entry{
		&Planned{}, &Invoked{}, &Accepted{}, &TurnedBack{}, &Finished{}, &Baselined{}, &StepStarted{}, &StepDone{}, &Intended{},
		&Sent{}, &Settled{}, &Draining{}, &Drained{}, &Moving{}, &Editing{}, &Edited{}, &Unedited{}, &LeftBehind{},
		&Regrouped{}, &Upgraded{}, &Found{}, &Narrowed{}, &FellBack{},
	} {
		if entry.kind() == kind {
			return entry
		}
	}
	return nil
}
