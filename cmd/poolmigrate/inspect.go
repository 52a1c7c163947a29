package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"poolmigrate/internal/app"
	"poolmigrate/internal/display"
	"poolmigrate/internal/iac"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runs"
)

func (a *cli) list(ctx context.Context, _ []string) (ending, error) {
	found, err := a.app.FindRuns(ctx, "", true)
	if err != nil {
		return ending{}, err
	}
	if len(found.All) == 0 && len(found.Unread) > 0 {
		return ending{}, found.Missing("")
	}
	a.warnOfUnread(found)
	described := make([]report.RunInfo, len(found.All))
	for i, run := range found.All {
		described[i] = describe(run)
	}
	a.print().Runs(described)
	result := report.Result{Outcome: progress.Done, Message: "There are no runs."}
	if open := found.Unfinished(); len(open) > 0 {
		result.Message = fmt.Sprintf("%s; unfinished: %s.", display.Count(len(found.All), "run"), strings.Join(app.IDsOf(open), ", "))
	} else if len(found.All) > 0 {
		result.Message, result.Implied = display.Count(len(found.All), "run")+"; none is unfinished.", true
	}
	return endingOf(result), nil
}

func describe(run *runs.Run) report.RunInfo {
	if run.Err != nil {
		return report.RunInfo{ID: run.ID, Cluster: run.Cluster(), State: report.Unreadable, Holder: run.Holder, Problem: run.Err.Error()}
	}
	described := report.Describe(run.Summary, run.Alive).With(run.Published)
	described.Holder = run.Holder
	return described
}

func (a *cli) warnOfUnread(found *app.Inventory) {
	for ref, err := range found.Unread {
		a.notice(fmt.Sprintf("Warning: cluster %s was not checked, so this is only what this machine knows: %v", ref, err))
	}
}

// history finds a run and all that this machine has on it.
func (a *cli) history(ctx context.Context, id string) (*runs.Run, report.History, error) {
	found, err := a.app.FindRuns(ctx, id, false)
	if err != nil {
		return nil, report.History{}, err
	}
	run, err := found.Pick(id)
	if err != nil {
		return nil, report.History{}, err
	}
	a.warnOfUnread(found)
	history, err := a.historyOf(run)
	return run, history, err
}

func (a *cli) historyOf(run *runs.Run) (report.History, error) {
	events, err := a.app.Store.Events(run.ID)
	history := report.History{
		Summary: run.Summary, Alive: run.Alive, Earlier: progress.Recall(run.Summary.Run, events, run.Published), Forecast: run.Local.Forecast,
	}
	if run.Over() {
		history.Advice = iac.Advise(run.Summary.Plan, run.Local.InitialNodeCounts, run.Summary.Outcome == progress.RolledBack)
		kept := *run.Summary.Plan
		kept.Pools = run.Summary.Kept
		if len(kept.Pools) > 0 {
			history.Advice = append(history.Advice, iac.Advise(&kept, run.Local.InitialNodeCounts, false)...)
		}
	}
	return history, err
}

func (a *cli) status(ctx context.Context, args []string) (ending, error) {
	run, history, err := a.history(ctx, cmp.Or(args...))
	if err != nil {
		return ending{}, err
	}
	var marks []string
	if !run.Over() && !run.Alive {
		marks = a.app.MarksOf(ctx, run)
	}
	return a.showStatus(run, history, marks), nil
}

func (a *cli) showStatus(run *runs.Run, history report.History, marks []string) ending {
	described := describe(run)
	described.RollbackEstimate, described.LeftBehind = history.RollbackEstimate(), append(described.LeftBehind, marks...)
	a.print().Status(described)
	result := report.NewRecord(history).Result()
	if !run.Over() && !run.Alive {
		result.Next = a.app.ResumeAdvice(run, nil)
	} else if !run.Over() {
		result.Next = a.app.WatchAdvice(run)
	}
	return ending{Result: result, code: exitOK}
}

func (a *cli) report(ctx context.Context, args []string) (ending, error) {
	_, history, err := a.history(ctx, cmp.Or(args...))
	if err != nil {
		return ending{}, err
	}
	record := report.NewRecord(history)
	a.print().Record(record)
	result := record.Result()
	result.Implied = true
	return ending{Result: result, code: exitOK}, nil
}
