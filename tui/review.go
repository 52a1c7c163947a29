package tui

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"poolmigrate/internal/app"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/report"
	"poolmigrate/tui/internal/paint"
)

const (
	planTab = iota
	findingsTab
	forecastTab
	commandsTab
)

// reviewPage shows what a task would do, and collects the operator's choices.
type reviewPage struct {
	root   *root
	task   *Task
	review *rehearse.Review
	// choices lack Accept and Reasons, which the checklist has.
	choices   app.Choices
	checklist checklist
	tabs      tabs
	scrolls   [commandsTab + 1]scroll
	// texts are the tabs as drawn for textWidth. The forecast of a large cluster is too long to lay out for each frame.
	texts     map[int][]paint.Line
	textWidth int
}

// review shows a task. If unasked is set and nothing blocks it, it also starts it.
func (a *root) review(task *Task, unasked bool) {
	p := &reviewPage{root: a, task: task}
	p.checklist = newChecklist(p)
	first := func(ctx context.Context) (*rehearse.Review, error) {
		if task.Reviewed != nil {
			return task.Reviewed, nil
		}
		return task.Review(ctx, app.Choices{})
	}
	load(a, "Reading the cluster and rehearsing", first, func(review *rehearse.Review) {
		p.adopt(review)
		a.push(p)
		switch {
		case unasked && len(review.Blockers()) == 0 && !review.Plan.Empty():
			p.launch(task.Start == nil, func(err error) { a.failure = err; a.quit() })
		case unasked:
			p.showBlockers()
			a.ring()
		}
	})
}

func (p *reviewPage) adopt(review *rehearse.Review) {
	p.review, p.root.reviewed, p.texts = review, review, nil
	p.checklist.load(review.Findings)
}

// again reviews with other choices, which hold only if that succeeds.
func (p *reviewPage) again(choices app.Choices, then func()) {
	asked := choices
	// Other findings are left out. They do not change the forecast, and consent to one that has gone must lapse.
	asked.Accept = slices.DeleteFunc(p.checklist.accepted(), func(id string) bool { return !changesForecast(id) })
	review := func(ctx context.Context) (*rehearse.Review, error) { return p.task.Review(ctx, asked) }
	load(p.root, "Reviewing again", review, func(review *rehearse.Review) {
		p.choices = choices
		p.adopt(review)
		then()
	})
}

func changesForecast(findingID string) bool {
	kind := finding.KindOf(findingID)
	return kind == finding.Job || kind == finding.MachineType
}

func (p *reviewPage) refresh() {
	p.again(p.choices, func() { p.root.notice = paint.Good.Text("✓ Reviewed against the cluster as it is now.") })
}

func (p *reviewPage) toggleSurge() {
	choices := p.choices
	choices.Surge = !choices.Surge
	p.switchTo(choices, "Surge is "+onOff(choices.Surge))
}

func (p *reviewPage) toggleRetarget() {
	choices := p.choices
	choices.Retarget = !choices.Retarget
	p.switchTo(choices, "Retarget is "+onOff(choices.Retarget))
}

func (p *reviewPage) toggleFullWidth() {
	choices := p.choices
	choices.FullWidth = !choices.FullWidth
	p.switchTo(choices, "A surge width of "+string(plan.FullWidth)+" is "+onOff(choices.FullWidth))
}

func (p *reviewPage) toggleBatches() {
	choices := p.choices
	if choices.SpareNodes = nil; p.choices.SpareNodes == nil {
		choices.SpareNodes = p.review.SpareNodesThatFit()
	}
	p.switchTo(choices, "Batches are "+onOff(choices.SpareNodes != nil))
}

func (p *reviewPage) switchTo(choices app.Choices, change string) {
	before := len(p.review.Blockers())
	p.again(choices, func() {
		p.root.notice = paint.Good.Textf("✓ %s: %s left, of %d before.", change, display.Count(len(p.review.Blockers()), "blocker"), before)
	})
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

func (p *reviewPage) toggleRecreate() {
	choices := p.choices
	choices.Recreate = !choices.Recreate
	p.again(choices, func() {})
}

func (p *reviewPage) chosen() app.Choices {
	choices := p.choices
	choices.Accept, choices.Reasons = p.checklist.accepted(), p.checklist.givenReasons()
	return choices
}

func (p *reviewPage) showBlockers() {
	p.tabs.at = findingsTab
	p.checklist.filter.clear()
	p.checklist.toNextBlocker()
}

// ready reports whether the task may start, and otherwise shows why not.
func (p *reviewPage) ready() bool {
	if blockers := len(p.review.Blockers()); blockers > 0 {
		p.showBlockers()
		p.root.notice = paint.Bad.Textf("✗ Accept or fix %s first. Space accepts one, a its namespace.", display.Count(blockers, "blocker"))
		return false
	}
	if p.review.Plan.Empty() {
		p.root.notice = paint.Muted.Text("There is nothing to change.")
		return false
	}
	return true
}

// refused reviews again, since the likeliest reason for a refusal is that the cluster has changed.
func (p *reviewPage) refused(err error) {
	p.root.fail(err)
	p.again(p.choices, func() {})
}

func (p *reviewPage) askToStart() {
	if !p.ready() {
		return
	}
	noun, _ := p.taskName()
	outlook := "It should take " + report.Span(p.review.Forecast.Total)
	if stall := p.review.Stall(); stall != "" {
		outlook = stall
	}
	texts := []string{
		fmt.Sprintf("Start the %s of %s on cluster %s?", noun, subject(p.review.Plan), p.task.Cluster),
		outlook + ". You can pause or stop it at any time.",
	}
	if slices.ContainsFunc(p.review.Plan.Pools, func(pool *plan.Pool) bool { return pool.Disruption(plan.DirectionOf(p.review.Rollback)).Any() }) {
		texts[1] = outlook + ". An update in place cannot be paused once it is sent."
	}
	if p.task.Start == nil {
		texts[1] = "It is a rehearsal. The cluster is only read."
	} else if holder := p.task.TakesOverFrom; holder != "" {
		texts = append(texts, "This takes the run over from "+holder+". That is refused if its process is still alive, which can take 20s to find out.")
	}
	p.root.confirm("Go or no-go", func() { p.launch(p.task.Start == nil, p.refused) }, texts...)
}

func (p *reviewPage) launch(rehearsal bool, failed func(error)) {
	a, choices, prepare := p.root, p.chosen(), p.task.Start
	if rehearsal {
		prepare = p.task.Rehearse
	}
	await(a, "Starting", func(ctx context.Context) (*execution, error) {
		run, err := prepare(ctx, choices)
		if err != nil {
			return nil, err
		}
		return a.launch(run, rehearsal), nil
	}, func(started *execution, err error) {
		if err != nil {
			failed(err)
			return
		}
		if !rehearsal {
			// The pages behind describe a cluster that is about to change.
			a.pages = nil
		}
		a.push(newRunPage(p, started))
	})
	// Giving up could leave a run going that no page shows.
	a.pending.abandon = nil
}

func (p *reviewPage) save() {
	name := "runbook.yaml"
	if pools := p.review.Plan.Pools; len(pools) == 1 {
		name = pools[0].Name + ".yaml"
	}
	p.askPath(name, nil)
}

func (p *reviewPage) askPath(path string, problem error) {
	p.root.prompt("Save as a runbook", "The file gets the change, the settings and the findings that you accepted.", path, func(path string) error {
		if path == "" {
			return errors.New("type the name of a file")
		}
		choices := p.chosen()
		await(p.root, "Saving", func(context.Context) (string, error) { return path, p.task.Save(path, choices) }, func(_ string, err error) {
			if err != nil {
				p.askPath(path, err)
				return
			}
			p.root.notice = paint.Good.Text("✓ Saved. Run it with: " + display.ShellCommand("poolmigrate", "run", "-f", path))
		})
		return nil
	})
	p.root.dialog.problem = problem
}

// taskName is what starting the task does.
func (p *reviewPage) taskName() (noun, verb string) {
	switch {
	case p.task.Start == nil:
		return "rehearsal", "rehearse"
	case p.review.Rollback:
		return "rollback", "roll back"
	case p.task.Run != "":
		return "rest of the migration", "resume"
	}
	return "migration", "run"
}

// subject names what a plan changes.
func subject(p *plan.Plan) string {
	switch {
	case len(p.Pools) == 1:
		return "pool " + p.Pools[0].Name
	case len(p.Pools) == 0 && len(p.Groups) > 0:
		return display.Count(len(p.Groups), "node group")
	}
	return display.Count(len(p.Pools), "pool")
}

func activity(p *plan.Plan, rollback bool) string {
	if rollback {
		return "Rolling back " + subject(p)
	}
	return "Migrating " + subject(p)
}
