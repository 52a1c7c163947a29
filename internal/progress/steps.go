package progress

import (
	"cmp"
	"fmt"
	"slices"

	"poolmigrate/internal/gcloud"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// Title says what a stage does. The pool is nil for a stage of the node groups.
func Title(pool *plan.Pool, d plan.Direction, stage plan.Stage) string {
	if pool == nil {
		return map[plan.StageKind]string{plan.GrowHosts: "Add sole-tenant hosts", plan.ShrinkHosts: "Remove spare sole-tenant hosts"}[stage.Kind]
	}
	name, back := pool.NameOf(stage.Subject()), d == plan.Back
	switch kind := stage.Kind; {
	case kind == plan.Provide && stage.To == plan.Original:
		return "Restore pool " + name
	case kind == plan.Provide && back:
		return "Create or reopen temporary pool " + name
	case kind == plan.Provide:
		return fmt.Sprintf("Create %s pool %s", stage.To, name)
	case kind == plan.Delete:
		return fmt.Sprintf("Delete %s pool %s", stage.From, name)
	case kind == plan.Update:
		return "Update pool " + name + " in place"
	case kind == plan.WidenSelectors:
		return "Let workloads pinned to " + name + " run on " + cmp.Or(pool.TemporaryName, pool.NameOf(stage.To))
	case kind == plan.RestoreSelectors && pool.Strategy.Renames() && !back:
		return "Pin workloads to " + pool.FinalName
	case kind == plan.RestoreSelectors:
		return "Restore the selectors of pinned workloads"
	}
	return map[plan.StageKind]string{plan.Check: "Check", plan.Cordon: "Cordon", plan.Drain: "Drain", plan.Verify: "Verify"}[stage.Kind] + " pool " + name
}

// describeStages lists a lane's steps in a direction, as if none had been entered.
func describeStages(p *plan.Plan, lane *history.Lane, d plan.Direction) []StepStatus {
	var steps []StepStatus
	for _, stage := range lane.StagesFor(d) {
		commands := gcloud.Printer{Plan: p, Direction: d}.Commands(lane.Pool, stage)
		steps = append(steps, StepStatus{ID: stage.ID, Kind: stage.Kind, Title: Title(lane.Pool, d, stage), State: StepPending, Commands: commands})
	}
	return steps
}

// withProgress returns a copy of the steps with what the journal says of them.
func withProgress(steps []StepStatus, entered map[string]*history.Step) []StepStatus {
	steps = slices.Clone(steps)
	for i := range steps {
		status, step := &steps[i], entered[steps[i].ID]
		switch {
		case step == nil:
			continue
		case step.Skipped:
			status.State = StepSkipped
		case step.Done():
			status.State = StepDone
		default:
			status.State = StepRunning
		}
		status.Started, status.Ended = step.Started, step.Ended
	}
	return steps
}

// JournaledState is where a lane stands by its journal alone.
func JournaledState(lane *history.Lane) LaneState {
	switch {
	case lane.Finished():
		return LaneDone
	case len(lane.Steps) > 0:
		return LaneRunning
	}
	return LaneQueued
}
