package engine

import (
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
	"poolmigrate/journal"
	"poolmigrate/steps"
)

// Begin writes a journal's first record.
func Begin(j Journal, at time.Time, h Header) error {
	var accepted []finding.Consent
	for _, id := range h.Accept {
		accepted = append(accepted, finding.Consent{ID: id})
	}
	for _, f := range h.Findings {
		if f.Accepted {
			accepted = append(accepted, f.Consent())
		}
	}
	return history.NewRun().Append(j, at, &history.Planned{
		ID: h.ID, Plan: h.Plan, Settings: h.Settings, Findings: h.Findings, Expected: history.Expected(h.Expected),
		Consent: consentTo(accepted, h.Operator, h.Reason, h.Reasons),
	})
}

// consentTo leaves out the reasons for other findings, since the journal is copied to the cluster and has to stay small.
func consentTo(findings []finding.Consent, operator, reason string, reasons map[string]string) history.Accepted {
	consent := history.Accepted{Operator: operator, Reason: reason, Reasons: map[string]string{}, Covers: map[string][]string{}}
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

// Summarize reads a journal.
func Summarize(records []journal.Record) (*Summary, error) {
	run, err := history.Replay(records)
	if err != nil {
		return nil, err
	}
	s := &Summary{
		ID: run.ID, Plan: run.Plan, Settings: run.Settings, Findings: run.Findings, Expected: Expected(run.Expected),
		Started: run.Started, Updated: run.Updated, RollingBack: run.RollingBack, Outcome: outcomeOf(run),
		DrainSeconds: run.DrainTimeAt(run.Updated).Seconds(), LeftBehind: run.LeftBehind, Edited: editedWorkloads(run), run: run,
	}
	for i, f := range s.Findings {
		s.Findings[i].Accepted = run.Accepted.Cover(f.ID, f.Covers...)
	}
	for _, consent := range run.Consents {
		s.Consents = append(s.Consents, Consent(consent))
	}
	for _, turn := range run.Invocations {
		s.Invocations = append(s.Invocations, Invocation{
			Time: turn.Time, PreviousEnd: turn.PreviousEnd, Holder: turn.Holder, Operator: turn.Operator, HealthChecked: turn.HealthChecked,
		})
	}
	lanes := newLanes(run, run.RollingBack)
	for _, l := range lanes {
		s.Lanes = append(s.Lanes, Lane{Pool: l.name, State: l.state, Steps: l.stepStatuses(run.Plan.Cluster, l.story.Steps)})
	}
	if run.RollingBack {
		for _, l := range newLanes(run, false) {
			s.Forward = append(s.Forward, Lane{Pool: l.name, State: forwardState(l), Steps: l.stepStatuses(run.Plan.Cluster, l.story.Forward)})
		}
	}
	s.Next = nextAction(lanes)
	if !run.Finished {
		s.WayBack = journaledWayBack(run, lanes)
	}
	return s, nil
}

func forwardState(l *lane) LaneState {
	last := l.story.Forward[l.steps[len(l.steps)-1].ID()]
	switch {
	case len(l.story.Forward) == 0:
		return LaneQueued
	case last != nil && !last.Ended.IsZero():
		return LaneDone
	}
	return LaneParked
}

func nextAction(lanes []*lane) string {
	unfinished := slices.DeleteFunc(slices.Clone(lanes), func(l *lane) bool { return l.state == LaneDone })
	if len(unfinished) == 0 {
		return ""
	}
	l := unfinished[0]
	if l.pool == nil && l.at > 0 && len(unfinished) > 1 {
		l = unfinished[1]
	}
	switch call := l.story.Pending(); {
	case call != nil && call.State == history.Open:
		return "Find out whether the request to " + call.Summary + " arrived"
	case call != nil:
		return "Wait for the cloud to " + call.Summary
	}
	if n := len(l.story.Calls); n > 0 && l.story.Calls[n-1].State == history.Failed && l.story.Calls[n-1].Step == l.stepID() {
		return fmt.Sprintf("Try again to %s, which failed: %s", l.story.Calls[n-1].Summary, l.story.Calls[n-1].Error)
	}
	return l.steps[l.at].Title()
}

// StepIDs lists the steps of a plan, each once, in order.
func StepIDs(p *plan.Plan, rollback bool) []string {
	var list []steps.Step
	for _, pool := range p.Pools {
		list = append(list, steps.ForPool(pool, rollback)...)
	}
	if len(p.Groups) > 0 {
		hosts := steps.ForHosts(p, rollback)
		list = slices.Concat(hosts[:1], list, hosts[1:])
	}
	var ids []string
	for _, step := range list {
		if !slices.Contains(ids, step.ID()) {
			ids = append(ids, step.ID())
		}
	}
	return ids
}
