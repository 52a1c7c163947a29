package app

import (
	"slices"
	"strconv"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/history"
	"poolmigrate/internal/iac"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runs"
	"poolmigrate/internal/waiting"
)

// AdviceAfter is what to do after a real run has ended. If brief, it may leave the advice on code to the report.
func (a *App) AdviceAfter(t *Task, result progress.Result, brief bool) []display.Advice {
	backend, isLive := t.Backend.(*liveBackend)
	if !isLive && result.Outcome == progress.Stopped && a.Yes {
		return []display.Advice{{Text: "Without --yes the demo stays open at a stop, so that you can resume or roll back."}}
	}
	if !isLive {
		return nil
	}
	run := &runs.Run{ID: t.RunID, Local: runs.Local{Connection: backend.connection}}
	if result.TakenOver {
		run.Holder = "someone else"
		return append(a.WatchAdvice(run), a.ResumeAdvice(run, nil)...)
	}
	if result.Outcome == progress.Stopped {
		run.Summary = &progress.Summary{Run: &history.Run{Planned: history.Planned{Plan: t.Latest.Plan}, RollingBack: t.Latest.Rollback}}
		return append(iac.AdviseAtStop(t.Latest.Plan, result.InitialNodeCounts, t.Latest.Rollback), a.ResumeAdvice(run, result.Stalls)...)
	}
	advice := iac.Advise(result.Plan, result.InitialNodeCounts, result.Outcome == progress.RolledBack)
	record := display.Advice{Text: "For the change record:", Lines: []string{a.CommandFor("report", run)}}
	// A pool that was changed by flags or a runbook may have no code at all, so a brief result keeps only the warnings.
	if result.Plan.Origin.Tool == "" && brief && result.Outcome == progress.Done {
		advice = slices.DeleteFunc(advice, func(each display.Advice) bool { return !each.Warning })
		record.Text = "If Terraform or Pulumi manages this, its next apply undoes the change. The change record has the lines to edit:"
	}
	return append(advice, record)
}

// WatchAdvice is for a run that someone else is making.
func (a *App) WatchAdvice(run *runs.Run) []display.Advice {
	return []display.Advice{{Text: "To follow it:", Lines: []string{a.CommandFor("watch", run)}}}
}

// ResumeAdvice gives the commands that resume an unfinished run or roll it back.
func (a *App) ResumeAdvice(run *runs.Run, stalls []waiting.Wait) []display.Advice {
	var yes, accepts []string
	if a.Yes {
		yes = []string{"--yes"}
	}
	for _, stall := range stalls {
		if stall.Finding != "" && !slices.Contains(accepts, stall.Finding) {
			accepts = append(accepts, "--accept", stall.Finding)
		}
	}
	ways := []display.Advice{{Text: "To go on:", Lines: []string{a.CommandFor("resume", run, yes...)}}}
	if len(accepts) > 0 {
		ways = append(ways, display.Advice{Text: "To go on and accept what is in the way, add:", Lines: []string{display.ShellCommand(accepts...)}})
	}
	back := display.Advice{Text: "To go back:", Lines: []string{a.CommandFor("rollback", run, yes...)}}
	if run.Summary != nil && run.Summary.RollingBack {
		ways[0].Text, back.Text = "To go on with the rollback:", "Or, to the same effect:"
	}
	return append(ways, back)
}

// AdviceOnBlockers says how to get past a review's blockers. It suggests no acceptance that would only lead to a stall.
func AdviceOnBlockers(review *rehearse.Review) []display.Advice {
	var surge, retarget, batches int
	var toFix, toAccept []string
	for _, blocker := range review.Blockers() {
		switch {
		case blocker.SurgeAvoids:
			surge++
		case blocker.RetargetAvoids:
			retarget++
		case blocker.SpareNodes != nil:
			batches++
		case blocker.NeedsFix:
			toFix = append(toFix, blocker.ID)
		default:
			toAccept = append(toAccept, display.ShellCommand("--accept", blocker.ID))
		}
	}
	const flagsOnOwnLines = 5
	if len(toAccept) > flagsOnOwnLines {
		toAccept = []string{strings.Join(toAccept, " ")}
	}
	var advice []display.Advice
	add := func(count int, text string, lines ...string) {
		if count > 0 {
			advice = append(advice, display.Advice{Text: text, Lines: lines})
		}
	}
	add(surge, "To move with no downtime, and clear "+display.Count(surge, "blocker")+", add:", "--surge")
	add(retarget, "To have the selectors edited for you, and clear "+display.Count(retarget, "blocker")+", add:", "--retarget")
	if spare := review.SpareNodesThatFit(); spare != nil {
		add(batches, "To move in batches, and clear "+display.Count(batches, "blocker")+", add:", "--spare-nodes "+strconv.Itoa(*spare))
	}
	add(len(toFix), "Apply the fix of each of these, since accepting one only leads to a stall: "+strings.Join(toFix, ", ")+".")
	add(len(toAccept), "Apply each fix. Or, to accept what a blocker names, add its flag:", toAccept...)
	return advice
}

// CommandFor is the command that does verb to a run, with the flags that it needs in order to find the run.
func (a *App) CommandFor(verb string, run *runs.Run, more ...string) string {
	words := append([]string{"poolmigrate", verb, run.ID}, a.stateDirFlag()...)
	if c := a.Connection; run.Local.Connection.Ref == (cluster.Ref{}) {
		c.Ref = run.Cluster().Or(c.Ref)
		words = append(words, connectionFlags(c)...)
	}
	if (verb == "resume" || verb == "rollback") && !run.Over() && run.Holder != "" && run.Holder != a.Store.Holder() {
		words = append(words, "--take-over")
	}
	return display.ShellCommand(append(words, more...)...)
}

func (a *App) stateDirFlag() []string {
	if !a.StateDirGiven {
		return nil
	}
	return []string{"--state-dir", a.Store.Dir()}
}

func connectionFlags(c runs.Connection) (words []string) {
	for _, flag := range [][2]string{
		{"--project", c.Ref.Project}, {"--location", c.Ref.Location}, {"--cluster", c.Ref.Name},
		{"--kubeconfig", c.Kubeconfig}, {"--context", c.Context}, {"--lock-namespace", c.LockNamespace}, {"--credentials", c.Credentials},
		{"--gke-endpoint", c.GKEEndpoint}, {"--compute-endpoint", c.ComputeEndpoint}, {"--billing-endpoint", c.BillingEndpoint},
	} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	return words
}
