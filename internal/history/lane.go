package history

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

// HostsLane names the lane that changes sole-tenant node groups. No pool can have this name.
const HostsLane = "(hosts)"

// Lane is the stages of one pool, or of the node groups, and what the journal says of them.
type Lane struct {
	Name string
	// Pool is nil for the HostsLane.
	Pool *plan.Pool
	// Stages lead to the run's present goal. Position is the index of the first that is not done.
	Stages   plan.Sequence
	Position int
	// Steps are the stages that have been entered, by ID. Forward are those from before the run turned back.
	Steps, Forward map[string]*Step
	// Calls are all cloud actions ever intended, in order.
	Calls []*Call
	// Moved are the workloads that have to be available before a pool is deleted.
	Moved workload.Moved
	Edits map[types.UID]*Edit
	// DrainingSince is zero between drains, and starts anew with each invocation. DrainTime is all the draining before it.
	DrainingSince time.Time
	DrainTime     time.Duration

	runID string
	// original is the identity of the pool that was planned for, as last seen.
	original cluster.Identity
	upgrades []Upgraded
}

func newLane(runID, name string, pool *plan.Pool) *Lane {
	l := &Lane{Name: name, Pool: pool, Steps: map[string]*Step{}, Moved: workload.Moved{}, Edits: map[types.UID]*Edit{}, runID: runID}
	if pool != nil {
		l.original = pool.Identity
	}
	l.Stages = l.StagesFor(plan.Forward)
	return l
}

// StagesFor are the lane's stages in a direction.
func (l *Lane) StagesFor(d plan.Direction) plan.Sequence {
	if l.Pool == nil {
		return plan.HostStages()
	}
	return plan.Stages(l.Pool, d)
}

// Current is the first stage that is not done. It is zero once the lane is Finished.
func (l *Lane) Current() plan.Stage {
	if l.Finished() {
		return plan.Stage{}
	}
	return l.Stages[l.Position]
}

// Finished reports whether every stage is done.
func (l *Lane) Finished() bool { return l.Position == len(l.Stages) }

// Step is the record of the first stage of a kind, or nil if that has not been entered.
func (l *Lane) Step(kind plan.StageKind) *Step { return l.Steps[l.Stages.Find(kind).ID] }

// FinishedForward reports whether the migration was complete when the run turned back.
func (l *Lane) FinishedForward() bool {
	stages := l.StagesFor(plan.Forward)
	return l.Forward[stages[len(stages)-1].ID].Done()
}

// Object names the lane in a wait.
func (l *Lane) Object() string {
	if l.Pool == nil {
		return "the node groups"
	}
	return "pool " + l.Name
}

// PoolNames are the names that the lane's pools have, or will have.
func (l *Lane) PoolNames() []string {
	if l.Pool == nil {
		return nil
	}
	return l.Pool.Names()
}

// Step is a stage that has been entered.
type Step struct {
	Started, Ended time.Time
	Skipped        bool
}

// Done reports whether the step, which may be nil, has been left.
func (s *Step) Done() bool { return s != nil && !s.Ended.IsZero() }

// Tried reports whether the run has ever meant to do this to a pool. Whether it was done is for observation to say.
func (l *Lane) Tried(verb cluster.Verb, pool string) bool {
	return l.Last(func(c *Call) bool { return c.Is(verb, pool) }) != nil
}

// CreationOf is the latest create of a pool's name that the cloud accepted, or nil.
func (l *Lane) CreationOf(name string) *Call {
	return l.Last(func(c *Call) bool { return c.Is(cluster.VerbCreatePool, name) && c.State >= Running })
}

// IdentityOf is the identity that the run's pool of this name had when it was last seen.
func (l *Lane) IdentityOf(name string) cluster.Identity {
	if made := l.CreationOf(name); made != nil {
		return made.Made
	}
	return l.original
}

// RoleOf says what a pool is to the run, and by which call the run made it. The original was made by no call, and a
// pool that is not ours has no role. A name alone never decides, since the final pool takes the original's.
func (l *Lane) RoleOf(pool *cluster.Pool) (plan.Role, *Call) {
	name, identity := pool.Spec.GetName(), pool.Identity()
	made := l.CreationOf(name)
	switch {
	case made == nil && name == l.Name && identity.Same(l.original):
		return plan.Original, nil
	case made == nil || made.MadeNone:
		return "", nil
	case made.Role == plan.Temporary && pool.Spec.GetConfig().GetResourceLabels()[cluster.RunLabel] == l.runID:
		// The label outlasts a blue-green upgrade, which the instance groups do not.
	case !identity.Same(made.Made):
		return "", nil
	case len(identity) == 0 && !made.AskedFor(pool):
		// A failed create can leave a pool with no instance groups, and so can anyone else's.
		return "", nil
	}
	return made.Role, made
}

// VersionAfterUpgrades is a planned version, raised by each upgrade that has passed it. A pool that began with a newer
// version says nothing of it, so that a downgrade and the rollback of an upgrade keep theirs.
func (l *Lane) VersionAfterUpgrades(version string) string {
	for _, upgrade := range l.upgrades {
		if cluster.CompareVersions(upgrade.From, version) <= 0 && cluster.CompareVersions(version, upgrade.To) < 0 {
			version = upgrade.To
		}
	}
	return version
}

// Pending returns the call that is open or running, or nil. A lane has at most one.
func (l *Lane) Pending() *Call {
	if n := len(l.Calls); n > 0 && (l.Calls[n-1].State == Open || l.Calls[n-1].State == Running) {
		return l.Calls[n-1]
	}
	return nil
}

// Last returns the latest call that matches, or nil.
func (l *Lane) Last(matches func(*Call) bool) *Call {
	for i := len(l.Calls) - 1; i >= 0; i-- {
		if matches(l.Calls[i]) {
			return l.Calls[i]
		}
	}
	return nil
}

// Edit is a workload that may bear an edit of ours.
type Edit struct {
	Editing
	// WidenedIn is the number of the invocation that saw the selector widened, counted from 1. It is 0 while the
	// selector is not expected to be wide.
	WidenedIn int
}

// Object is the ID of the edited workload.
func (e *Editing) Object() string { return cluster.ObjectID(e.Namespace, e.Kind, e.Name) }
