package tui

import (
	"context"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/waiting"
	"poolmigrate/tui/internal/paint"
)

const (
	overviewTab = iota
	stepsTab
	nodesTab
	workloadsTab
	logTab
)

// runPage follows a run, and stays as its end screen.
type runPage struct {
	root      *root
	task      *Task
	review    *rehearse.Review
	execution *execution
	// watching is set for a run of another process. Its review has only the plan and the direction.
	watching bool

	status *progress.Status
	// result and advice are set once the run has ended.
	result *progress.Result
	advice []display.Advice
	// followUp is what a demo says before it resumes the run by itself, at followUpAt.
	followUp   string
	followUpAt time.Time
	asking     questionState
	// stopping is set once a stop was asked for. leaving closes the screen after it, and reversing reviews a rollback.
	stopping, leaving, reversing bool
	// alarmed is set while the bell has been rung for trouble that is still there.
	alarmed bool

	tabs    tabs
	filter  filter
	pools   []progress.PoolStatus
	items   []item
	pinned  string
	scrolls [logTab + 1]scroll
	// logAnchor is the event at the foot of the log once that has been scrolled back. Nil follows the latest.
	logAnchor *progress.Event
}

func newRunPage(from *reviewPage, started *execution) *runPage {
	p := &runPage{root: from.root, task: from.task, review: from.review, execution: started, status: &progress.Status{}}
	p.filter = newFilter(func() { p.pinned, p.logAnchor = "", nil; p.sortItems() })
	return p
}

func (p *runPage) poll() {
	if p.result != nil {
		if p.followUp != "" && !p.root.now().Before(p.followUpAt) && p.root.pending == nil {
			p.reopen(false, true)
		}
		return
	}
	// The outcome is read first, so that the status after it is the last one.
	result := p.execution.outcome()
	if status := p.execution.Status(); status != nil && status != p.status {
		p.status, p.pools = status, byZone(status.Pools)
		if p.watching {
			p.review.Rollback = status.RollingBack
		}
		p.sortItems()
	}
	if result != nil {
		p.end(result)
		return
	}
	p.noticeQuestion()
	blocked := slices.ContainsFunc(p.waits(), func(w waiting.Wait) bool { return w.Level >= waiting.Blocked })
	if blocked && !p.alarmed && p.status.Question == nil {
		p.root.ring()
	}
	p.alarmed = blocked
}

func (p *runPage) end(result *progress.Result) {
	a := p.root
	p.result, p.asking, a.dialog = result, questionState{}, nil
	p.tabs.at, p.scrolls[overviewTab] = overviewTab, scroll{}
	p.filter.clear()
	if a.options.Yes && !p.stopping && p.task.FollowUp != nil {
		const timeToRead = 5 * time.Second
		p.followUp, p.followUpAt = p.task.FollowUp(*result), a.now().Add(timeToRead)
	}
	switch {
	case p.followUp != "":
	case p.reversing && !p.leaving && !result.TakenOver:
		p.reopen(true, false)
	case p.leaving || a.options.Yes && (!p.execution.rehearsal || p.task.Start == nil):
		a.quit()
	case !p.execution.rehearsal && p.task.Advice != nil:
		a.ring()
		load(a, "Summing up", func(context.Context) ([]display.Advice, error) { return p.task.Advice(*result), nil },
			func(advice []display.Advice) { p.advice = advice })
	default:
		a.ring()
	}
}

func (p *runPage) reopen(rollback, unasked bool) {
	a := p.root
	p.followUp = ""
	load(a, "Reading the run", func(ctx context.Context) (*Task, error) { return p.task.Reopen(ctx, rollback) },
		func(task *Task) { a.review(task, unasked) })
}

func (p *runPage) stop(reason string) {
	p.stopping, p.asking, p.root.dialog = true, questionState{}, nil
	p.execution.Send(engine.Stop{Reason: reason})
}

func (p *runPage) askToStop() {
	stop := func() { p.stop("by the operator") }
	if p.execution.rehearsal {
		stop()
		return
	}
	p.root.confirm("Stop the run?", stop,
		"Nothing new is started. What GKE has begun goes on, and the pods stay where they are.",
		"You can resume the run or roll it back later, from this machine or another.")
}

func (p *runPage) askToRollBack() {
	texts := []string{"The run stops first. You then review the rollback, and nothing is undone until you start it."}
	if estimate := p.status.RollbackEstimate; estimate != nil {
		texts = slices.Insert(texts, 0, estimate.String())
	}
	p.root.confirm("Roll back?", func() {
		p.reversing = true
		p.stop("by the operator, to roll back")
	}, texts...)
}

func (p *runPage) canRollBack() bool {
	return p.task.Reopen != nil && !p.execution.rehearsal && !p.review.Rollback
}

// exits are the ways out of a run that is going.
func (p *runPage) exits() []binding {
	if p.watching {
		return []binding{bind("q", "stop watching", p.root.quit)}
	}
	return append(when(p.canRollBack(), bind("b", "roll back", p.askToRollBack).explained("stop, and review a rollback")),
		bind("q", "stop", p.askToStop).explained("stop the run; it can be resumed"))
}

func (p *runPage) heading() (cluster.Ref, string, paint.Line) {
	var badges paint.Line
	add := func(condition bool, tone paint.Tone, word string) {
		if condition {
			badges = paint.Join(badges, badge(tone, word))
		}
	}
	add(p.status.Outage != "", paint.BadBadge, "STALE")
	add(p.status.Paused && p.result == nil, paint.WarnBadge, "PAUSED")
	add(p.watching, paint.AccentBadge, "WATCHING")
	add(p.review.Rollback, paint.AccentBadge, "ROLLBACK")
	add(p.execution.rehearsal, paint.WarnBadge, "REHEARSAL")
	if p.execution.rehearsal {
		return p.task.Cluster, "simulated", badges
	}
	return p.task.Cluster, p.status.Run, badges
}

func (p *runPage) field() *field {
	if p.filter.editing {
		return p.filter.field()
	}
	if q := p.question(); q != nil && q.Typed != "" {
		return p.asking.typed
	}
	return nil
}

func (p *runPage) tabNames() []string {
	if p.result != nil {
		return []string{"Result", "Steps", "Nodes", "Workloads", "Log"}
	}
	return []string{"Overview", "Steps", "Nodes", "Workloads", "Log"}
}

func (p *runPage) bindings() []binding {
	if p.filter.editing {
		return p.filter.bindings()
	}
	answers := p.answers()
	if p.field() != nil {
		return answers
	}
	var moves, explain []binding
	switch {
	case p.tabs.at == workloadsTab, p.tabs.at == overviewTab && p.result == nil:
		moves = p.itemKeys()
		explain = when(len(p.items) > 0, bind("enter", "why", p.explain).explained("why the selected row waits, its events and the choices"))
	case p.tabs.at == logTab:
		moves = p.logKeys()
	default:
		moves = p.scrolls[p.tabs.at].textKeys()
	}
	filterable := p.tabs.at != stepsTab && (p.tabs.at != overviewTab || p.result == nil)
	looking := slices.Concat(explain, p.tabs.bindings(p.tabNames()), when(filterable, p.filter.bindings()...))
	if p.result != nil {
		return slices.Concat(p.endKeys(), looking, withLetters(moves))
	}
	pause := bind("p", "pause", func() { p.execution.Send(engine.Pause{}) }).explained("pause: nothing new starts until you continue")
	if p.status.Paused {
		pause = bind("p", "continue", func() { p.execution.Send(engine.Continue{}) })
	}
	commands := bind("c", "the commands that would do this step", p.showCommands).quiet()
	return slices.Concat(answers, when(!p.stopping && !p.watching, pause), looking, when(!p.stopping, p.exits()...), []binding{commands}, withLetters(moves))
}

var runLegend = []string{
	"Steps: ✓ done, ▸ under way, ! stuck, - not needed, · to come.",
	"Nodes: ● open, ⊘ cordoned, ✗ not ready, ○ on its way. The bar is its load and the number its pods. Where there are too many to list, each is one cell: ▁ empty to █ full.",
	"Workloads: ! stuck, ▸ to be moved, ✓ moved. The bar is its ready pods.",
}

// waits are those of all lanes that are under way, with trouble first. Whatever is down goes before them all.
func (p *runPage) waits() []waiting.Wait {
	var trouble, rest []waiting.Wait
	for _, lane := range p.status.Lanes {
		for _, wait := range lane.Waits {
			if troubled(&wait) {
				trouble = append(trouble, wait)
			} else if lane.State != progress.LaneQueued {
				rest = append(rest, wait)
			}
		}
	}
	return slices.Concat(p.status.Down, trouble, rest)
}

func troubled(w *waiting.Wait) bool { return w != nil && w.IsProblem() }

func (p *runPage) since(t time.Time) time.Duration {
	return max(p.status.Time.Sub(t), 0).Truncate(time.Second)
}
