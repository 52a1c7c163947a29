package main

import (
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/iac"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/report"
	"poolmigrate/internal/runs"
)

// afterword is what to do after a real run has ended.
func (a *app) afterword(j *job, result engine.Result) []report.Advice {
	site, isLive := j.site.(*liveSite)
	if !isLive && result.Outcome == engine.Stopped && a.flags.yes {
		return []report.Advice{{Text: "Without --yes the demo stays open at a stop, so that you can resume or roll back."}}
	}
	if !isLive {
		return nil
	}
	run := &runs.Run{ID: j.id, Local: runs.Local{Connection: site.connection}}
	if result.TakenOver {
		run.Holder = "someone else"
		return append([]report.Advice{{Text: "To follow it:", Lines: []string{a.commandFor("status", run)}}}, a.waysOn(run, nil)...)
	}
	if result.Outcome == engine.Stopped {
		run.Summary = &engine.Summary{Plan: j.latest.Plan, RollingBack: j.latest.Rollback}
		return a.waysOn(run, result.Stalls)
	}
	advice := codeAdvice(j.latest.Plan, result.InitialNodeCounts, result.Outcome)
	record := report.Advice{Text: "For the change record:", Lines: []string{a.commandFor("report", run)}}
	// Nothing says that such a pool has any code. A script has room for it all, and a warning is never held back.
	if j.latest.Plan.Origin.Tool == "" && a.flags.output != outputJSON && result.Outcome == engine.Done {
		advice = slices.DeleteFunc(advice, func(each report.Advice) bool { return !each.Warning })
		record.Text = "If Terraform or Pulumi manages this, its next apply undoes the change. The change record has the lines to edit:"
	}
	return append(advice, record)
}

// waysOn gives the commands that resume an unfinished run and roll it back.
func (a *app) waysOn(run *runs.Run, stalls []engine.Wait) []report.Advice {
	var yes, accepts []string
	if a.flags.yes {
		yes = []string{"--yes"}
	}
	for _, stall := range stalls {
		if stall.Finding != "" && !slices.Contains(accepts, stall.Finding) {
			accepts = append(accepts, "--accept", stall.Finding)
		}
	}
	ways := []report.Advice{{Text: "To go on:", Lines: []string{a.commandFor("resume", run, yes...)}}}
	if len(accepts) > 0 {
		ways = append(ways, report.Advice{Text: "To go on and accept what is in the way, add:", Lines: []string{cluster.ShellCommand(accepts...)}})
	}
	back := report.Advice{Text: "To go back:", Lines: []string{a.commandFor("rollback", run, yes...)}}
	if run.Summary != nil && run.Summary.RollingBack {
		ways[0].Text, back.Text = "To go on with the rollback:", "Or, to the same effect:"
	}
	return append(ways, back)
}

// codeAdvice says how to bring Terraform or Pulumi into line with the pools.
func codeAdvice(p *plan.Plan, initialNodeCounts map[string]int, outcome engine.Outcome) []report.Advice {
	var advice []report.Advice
	for _, each := range iac.Advise(p, initialNodeCounts, outcome == engine.RolledBack) {
		advice = append(advice, report.Advice(each))
	}
	return advice
}

// pastBlockers says how to get past a review's blockers.
func pastBlockers(review *rehearse.Review) []report.Advice {
	var advice []report.Advice
	blockers := review.Blockers()
	others := slices.DeleteFunc(slices.Clone(blockers), func(f preflight.Finding) bool { return f.SurgeAvoids })
	if avoided := len(blockers) - len(others); avoided > 0 {
		advice = append(advice, report.Advice{
			Text: "To move with no gap, and be rid of " + cluster.Count(avoided, "blocker") + ", add:", Lines: []string{"--surge"},
		})
	}
	if len(others) > 0 {
		accept := report.Advice{Text: "Apply each fix. Or, to accept what a blocker names, add its flag:"}
		for _, blocker := range others {
			accept.Lines = append(accept.Lines, cluster.ShellCommand("--accept", blocker.ID))
		}
		advice = append(advice, accept)
	}
	return advice
}

// adviceLines flattens advice for the screen.
func adviceLines(advice []report.Advice) []string {
	var lines []string
	for _, each := range advice {
		if each.Warning {
			each.Text = "Warning: " + each.Text
		}
		lines = append(lines, each.Text)
		for _, line := range each.Lines {
			lines = append(lines, "  "+line)
		}
	}
	return lines
}
