package plan

import (
	"maps"
	"slices"

	"poolmigrate/internal/display"
)

// Direction is where a run is heading.
type Direction int

// The directions. Back is a migration like any other, from the final pool to the saved spec.
const (
	Forward Direction = iota
	Back
)

// DirectionOf is Back for a rollback.
func DirectionOf(rollback bool) Direction {
	if rollback {
		return Back
	}
	return Forward
}

// Role is the part that a pool has in a migration. A pool that a rollback creates from the saved spec is the Original
// again. The values are stored in journals.
type Role string

// The roles.
const (
	Original  Role = "original"
	Temporary Role = "temporary"
	Final     Role = "final"
)

// Ends are the pool that a migration leaves, and the one that it ends with.
func (d Direction) Ends() (from, to Role) {
	if d == Back {
		return Final, Original
	}
	return Original, Final
}

// StageKind is what a stage does.
type StageKind int

// The kinds of stage. Only Provide, Delete and Update change the number of nodes.
const (
	// Check confirms that From is as it was planned for.
	Check StageKind = iota + 1
	// Provide adds the nodes of To, for the pods of From.
	Provide
	// Cordon, Drain and Delete close From, move its pods to To, and remove its nodes.
	Cordon
	Drain
	Delete
	// Update has GKE replace the nodes of From with those of To, in the one pool, with some extra nodes meanwhile.
	Update
	// Verify confirms that To is as asked and that the workloads are available.
	Verify
	// WidenSelectors and RestoreSelectors edit the workloads that select the pool by name.
	WidenSelectors
	RestoreSelectors
	// GrowHosts and ShrinkHosts change sole-tenant node groups, before and after all pools.
	GrowHosts
	ShrinkHosts
)

// Stage is one step of a migration.
type Stage struct {
	// ID is stored in journals and typed after --until. It is never renamed, and never parsed.
	ID       string
	Kind     StageKind
	From, To Role
}

// Sequence is stages in their order.
type Sequence []Stage

// Strategy is a way to change a pool.
type Strategy string

// The strategies.
const (
	Recreate Strategy = "recreate"
	Replace  Strategy = "replace"
	InPlace  Strategy = "in-place"
)

// Strategies gives the stages by which each strategy gets from one pool to another. The steps, the quota peak, the
// sole-tenant hosts and the rollback estimate all follow from these lists.
var Strategies = map[Strategy]func(from, to Role) Sequence{
	Recreate: func(from, to Role) Sequence { return slices.Concat(Move(from, Temporary), Move(Temporary, to)) },
	Replace:  Move,
	InPlace:  func(from, to Role) Sequence { return Sequence{{"update", Update, from, to}} },
}

// StrategyNames are in alphabetical order.
func StrategyNames() []string {
	return display.Each(slices.Sorted(maps.Keys(Strategies)), func(strategy Strategy) string { return string(strategy) })
}

// Move provides a pool, moves all pods to it, and deletes the pool that they were on.
func Move(from, to Role) Sequence {
	provide := "create-" + string(to)
	if to == Original {
		provide = "restore-original"
	}
	return Sequence{
		{provide, Provide, from, to},
		{"cordon-" + string(from), Cordon, from, to},
		{"drain-" + string(from), Drain, from, to},
		{"delete-" + string(from), Delete, from, to},
	}
}

// Stages lists all that takes a pool to its target or back to what it was. The rollback is the same however far the run
// had come: a step whose pool does not exist skips itself, and one whose pool exists already only reopens it.
func Stages(p *Pool, d Direction) Sequence {
	from, to := d.Ends()
	stages := Strategies[p.Strategy](from, to)
	if p.Retarget {
		// Workloads get their last selector before their last move, so that they keep the pods which it creates.
		lastMove := slices.IndexFunc(stages, func(s Stage) bool { return s.Kind == Cordon && s.To == to })
		stages = slices.Insert(stages, lastMove, Stage{"restore-selectors", RestoreSelectors, from, to})
		stages = slices.Insert(stages, 0, Stage{"retarget", WidenSelectors, from, to})
	}
	return slices.Concat(Sequence{{"check", Check, from, to}}, stages, Sequence{{"verify", Verify, from, to}})
}

// HostStages are those of a plan's node groups, in both directions.
func HostStages() Sequence {
	return Sequence{{ID: "grow-hosts", Kind: GrowHosts}, {ID: "shrink-hosts", Kind: ShrinkHosts}}
}

// Find returns the first stage of a kind, or a zero Stage.
func (s Sequence) Find(kind StageKind) Stage {
	return s.first(func(stage Stage) bool { return stage.Kind == kind })
}

// FindFor returns the stage of a kind that acts on the pool with this role, or a zero Stage.
func (s Sequence) FindFor(kind StageKind, role Role) Stage {
	return s.first(func(stage Stage) bool { return stage.Kind == kind && stage.Subject() == role })
}

func (s Sequence) first(matches func(Stage) bool) Stage {
	if i := slices.IndexFunc(s, matches); i >= 0 {
		return s[i]
	}
	return Stage{}
}

// Subject is the pool that the stage acts on.
func (s Stage) Subject() Role {
	if s.Kind == Provide || s.Kind == Verify {
		return s.To
	}
	return s.From
}

// UpdatesInPlace reports whether the strategy leaves the moving of pods to GKE.
func (s Strategy) UpdatesInPlace() bool { return s.stages().Find(Update).ID != "" }

// UsesTemporary reports whether the strategy has a stage for a temporary pool.
func (s Strategy) UsesTemporary() bool { return s.stages().FindFor(Provide, Temporary).ID != "" }

// Renames reports whether the final pool is created while the original still has its name.
func (s Strategy) Renames() bool {
	stages := s.stages()
	return slices.Index(stages, stages.FindFor(Provide, Final)) < slices.Index(stages, stages.FindFor(Delete, Original))
}

func (s Strategy) stages() Sequence { return Strategies[s](Original, Final) }

// StepIDs lists the IDs of the plan's stages, each once, in order.
func (p *Plan) StepIDs(d Direction) []string {
	var stages Sequence
	for _, pool := range p.Pools {
		stages = append(stages, Stages(pool, d)...)
	}
	if hosts := HostStages(); len(p.Groups) > 0 {
		stages = slices.Concat(hosts[:1], stages, hosts[1:])
	}
	var ids []string
	for _, stage := range stages {
		if !slices.Contains(ids, stage.ID) {
			ids = append(ids, stage.ID)
		}
	}
	return ids
}
