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
		case p.couldStayInPlace():
			p.offerInPlace()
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

func changesForecast(findingID string) bool { return finding.KindOf(findingID) == finding.Job }

func (p *reviewPage) refresh() {
	p.again(p.choices, func() { p.root.notice = paint.Good.Text("✓ Reviewed against the cluster as it is now.") })
}

func (p *reviewPage) toggleSurge() {
	choices, before := p.choices, len(p.review.Blockers())
	choices.Surge = !choices.Surge
	p.again(choices, func() {
		p.root.notice = paint.Good.Textf("✓ Surge is %s: %s left, of %d before.",
			onOff(choices.Surge), display.Count(len(p.review.Blockers()), "blocker"), before)
	})
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

func (p *reviewPage) toggleInPlace() {
	choices := p.choices
	choices.InPlace = !choices.InPlace
	p.again(choices, func() {})
}

// couldStayInPlace reports whether the plan moves pods for a change that GKE can make without moving any.
func (p *reviewPage) couldStayInPlace() bool {
	pools := p.review.Plan.Pools
	return p.task.AnyStrategy && p.task.Run == "" && len(pools) > 0 && !slices.ContainsFunc(pools, func(pool *plan.Pool) bool {
		rolls, immutable := plan.ClassifyInPlace(pool.Changes)
		return pool.Strategy != plan.Recreate || len(rolls)+len(immutable) > 0 || len(pool.AddedNoExecute()) > 0
	})
}

func (p *reviewPage) offerInPlace() {
	a := p.root
	choice := &picker{
		root: a, ref: p.task.Cluster, title: "Choose a strategy", columns: []string{"STRATEGY", "WHAT IT COSTS"},
		question: "This change needs no drain: GKE can make it on the running nodes.",
		options: []option{{
			cells:  []paint.Line{paint.Plain.Text("in-place"), paint.Good.Text("no pod moves, and no node is added (recommended)")},
			detail: []string{"The change is made on the pool itself, so nodes that the autoscaler adds later get it too."},
			keys:   []binding{bind("enter", "review in-place", func() { a.pop(); p.toggleInPlace() })},
		}, {
			cells:  paint.Plain.Cells("recreate", "every pod moves twice, in "+report.Span(p.review.Forecast.Total)),
			detail: []string{"The pool is made anew, and its pods are scheduled again under the change."},
			keys:   []binding{bind("enter", "review recreate", a.pop)},
		}},
	}
	choice.open()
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
	texts := []string{
		fmt.Sprintf("Start the %s of %s on cluster %s?", noun, subject(p.review.Plan), p.task.Cluster),
		"It should take " + report.Span(p.review.Forecast.Total) + ". You can pause or stop it at any time.",
	}
	if slices.ContainsFunc(p.review.Plan.Pools, func(pool *plan.Pool) bool { return pool.Disruption(plan.DirectionOf(p.review.Rollback)).Any() }) {
		texts[1] = "It should take " + report.Span(p.review.Forecast.Total) + ". An update in place cannot be paused once it is sent."
	}
	if p.task.Start == nil {
		texts[1] = "It is simulated on a twin. The cluster is only read."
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
