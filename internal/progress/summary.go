package progress

import (
	"fmt"
	"slices"

	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/journal"
)

// Summary is what a journal says of a run, with no look at the cluster.
type Summary struct {
	*history.Run
	// Outcome is Done or RolledBack once the run is over, and empty until then.
	Outcome Outcome
	// Lanes are the steps towards the present goal, and Forward those of the migration once it is being rolled back.
	// They have no Waits.
	Lanes, Forward []Lane
	// Alive is for the caller to set, if it knows that a process works on the run.
	Alive bool
	// Next says what resuming would do first.
	Next string
	// RollbackEstimate is set for a migration that is not over.
	RollbackEstimate *RollbackEstimate
}

// Summarize reads a journal. It marks the plan's findings Accepted as of the journal's end.
func Summarize(records []journal.Record) (*Summary, error) {
	run, err := history.Replay(records)
	if err != nil {
		return nil, err
	}
	for i, f := range run.Findings {
		run.Findings[i].Accepted = run.Accepted.Cover(f.ID, f.Covers...)
	}
	s := &Summary{Run: run, Outcome: outcomeOf(run), Next: nextAction(run)}
	for _, lane := range run.AllLanes {
		steps := withProgress(describeStages(run.Plan, lane, run.Direction()), lane.Steps)
		s.Lanes = append(s.Lanes, Lane{Pool: lane.Name, State: JournaledState(lane), Steps: steps})
		if !run.RollingBack {
			continue
		}
		forward := Lane{Pool: lane.Name, State: LaneParked, Steps: withProgress(describeStages(run.Plan, lane, plan.Forward), lane.Forward)}
		if len(lane.Forward) == 0 {
			forward.State = LaneQueued
		} else if lane.FinishedForward() {
			forward.State = LaneDone
		}
		s.Forward = append(s.Forward, forward)
	}
	if !run.Finished {
		s.RollbackEstimate = estimateFromJournal(run)
	}
	return s, nil
}

func nextAction(run *history.Run) string {
	unfinished := slices.DeleteFunc(slices.Clone(run.AllLanes), (*history.Lane).Finished)
	if len(unfinished) == 0 {
		return ""
	}
	lane := unfinished[0]
	if lane.Current().Kind == plan.ShrinkHosts && len(unfinished) > 1 {
		lane = unfinished[1]
	}
	switch call := lane.Last(func(*history.Call) bool { return true }); {
	case call == nil:
	case call.State == history.Open:
		return "Find out whether the request to " + call.Summary + " arrived"
	case call.State == history.Running:
		return "Wait for the cloud to " + call.Summary
	case call.State == history.Failed && call.Step == lane.Current().ID:
		return fmt.Sprintf("Try again to %s, which failed: %s", call.Summary, call.Error)
	}
	return Title(lane.Pool, run.Direction(), lane.Current())
}
