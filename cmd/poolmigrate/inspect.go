package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runs"
)

func (a *app) list(ctx context.Context, _ []string) (ending, error) {
	found, err := a.gather(ctx, "", true)
	if err != nil {
		return ending{}, err
	}
	if len(found.all) == 0 && len(found.unread) > 0 {
		return ending{}, found.missing("")
	}
	a.warnOfUnread(found)
	described := make([]report.Run, len(found.all))
	for i, run := range found.all {
		described[i] = describe(run)
	}
	a.print().Runs(described)
	result := report.Result{Outcome: engine.Done, Message: "There are no runs."}
	if open := those(found.all, unfinished); len(open) > 0 {
		result.Message = fmt.Sprintf("%s; unfinished: %s.", cluster.Count(len(found.all), "run"), strings.Join(idsOf(open), ", "))
	} else if len(found.all) > 0 {
		result.Message, result.Implied = cluster.Count(len(found.all), "run")+"; none is unfinished.", true
	}
	return endingOf(result), nil
}

func describe(run *runs.Run) report.Run {
	if run.Err != nil {
		return report.Run{ID: run.ID, Cluster: run.Cluster(), State: report.Unreadable, Holder: run.Holder, Problem: run.Err.Error()}
	}
	described := report.Describe(run.Summary, run.Alive)
	described.Holder = run.Holder
	return described
}

func (a *app) warnOfUnread(found *inventory) {
	for ref, err := range found.unread {
		a.notice(fmt.Sprintf("Warning: cluster %s was not checked, so this is only what this machine knows: %v", ref, err))
	}
}

// history finds a run and all that this machine has on it.
func (a *app) history(ctx context.Context, id string) (*runs.Run, report.History, error) {
	found, err := a.gather(ctx, id, false)
	if err != nil {
		return nil, report.History{}, err
	}
	run, err := found.pick(id)
	if err != nil {
		return nil, report.History{}, err
	}
	a.warnOfUnread(found)
	history, err := a.historyOf(run)
	return run, history, err
}

func (a *app) historyOf(run *runs.Run) (report.History, error) {
	events, err := a.store.Events(run.ID)
	history := report.History{
		Summary: run.Summary, Alive: run.Alive, Events: events, Workloads: engine.Workloads(events), Forecast: run.Local.Forecast,
	}
	if run.Over() {
		history.Advice = codeAdvice(run.Summary.Plan, run.Local.InitialNodeCounts, run.Summary.Outcome)
	}
	return history, err
}

func (a *app) status(ctx context.Context, args []string) (ending, error) {
	run, history, err := a.history(ctx, cmp.Or(args...))
	if err != nil {
		return ending{}, err
	}
	var marks []string
	if !run.Over() && !run.Alive {
		marks = a.marksOf(ctx, run)
	}
	return a.showStatus(run, history, marks), nil
}

func (a *app) showStatus(run *runs.Run, history report.History, marks []string) ending {
	described := describe(run)
	described.WayBack, described.LeftBehind = history.WayBack(), append(described.LeftBehind, marks...)
	a.print().Status(described)
	result := report.NewRecord(history).Result()
	if !run.Over() && !run.Alive {
		result.Next = a.waysOn(run, nil)
	}
	return ending{result, exitOK}
}

// marksOf describes what a killed process has left in the cluster. The journal cannot tell, since it has no record of pods.
func (a *app) marksOf(ctx context.Context, run *runs.Run) []string {
	connection, err := a.connectionTo(run)
	var site *liveSite
	if err == nil {
		site, err = a.connect(ctx, connection)
	}
	var marks cluster.Marks
	if err == nil {
		marks, err = site.client.Marks(ctx)
	}
	if err != nil {
		return []string{"Detached pods and taints: not checked (" + err.Error() + ")."}
	}
	return marks.Sentences()
}

func (a *app) report(ctx context.Context, args []string) (ending, error) {
	_, history, err := a.history(ctx, cmp.Or(args...))
	if err != nil {
		return ending{}, err
	}
	record := report.NewRecord(history)
	a.print().Record(record)
	result := record.Result()
	result.Implied = true
	return ending{result, exitOK}, nil
}
