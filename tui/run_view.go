package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/report"
	"poolmigrate/tui/internal/paint"
)

func (p *runPage) view(width, height int) []paint.Line {
	head := []paint.Line{p.progressLine(width), paint.Spread(p.tabs.view(p.tabNames()), p.filter.view(width/4), width)}
	question := p.questionBox(width, height*3/4)
	if p.result == nil && (question == nil || p.status.Outage != "" || len(p.status.Down) > 0) {
		head = append(head, paint.Indent(p.situation(width-2, min(max(height/12, 2), 4)), 1)...)
	}
	foot := question
	if estimate := p.status.RollbackEstimate; estimate != nil && question == nil && p.result == nil {
		foot = []paint.Line{paint.Muted.Text(" " + estimate.Brief()).Cut(width)}
	}
	height -= len(head) + len(foot)
	var body []paint.Line
	switch {
	case p.tabs.at == stepsTab:
		body = p.scrolled("Steps and their commands", p.stepsText(width-2), width, height)
	case p.tabs.at == nodesTab:
		body = p.nodesPanel(width, height)
	case p.tabs.at == workloadsTab:
		body = p.workloadsPanel(width, height)
	case p.tabs.at == logTab:
		body = p.logPanel(width, height, true)
	case p.result != nil:
		body = p.scrolled("Result", p.resultText(width-2), width, height)
	default:
		body = p.overview(width, height)
	}
	return slices.Concat(head, paint.Fill(body, height), foot)
}

func (p *runPage) scrolled(title string, text []paint.Line, width, height int) []paint.Line {
	s := &p.scrolls[p.tabs.at]
	body := s.text(text, height-1)
	return paint.Panel(title, s.position(), paint.Indent(body, 1), width, height)
}

func (p *runPage) overview(width, height int) []paint.Line {
	// The pools come first: the log has a view of its own.
	const poolsHeight, leastLog = 14, 3
	logHeight := min(height/4, height-poolsHeight)
	if logHeight < leastLog {
		logHeight = 0
	}
	height -= logHeight
	left := min(max(width/4, 30), 44)
	right := width - left - 1
	// Six nodes to a pool stay a list while a question takes up the foot of a small window.
	pools := p.poolsPanel(right, max(height*3/5, min(height-3, poolHead+7), min(height, 4)))
	lanes := p.lanesPanel(left, height)
	top := paint.Beside(append(lanes, p.changePanel(left, height-len(lanes))...), left+1, append(pools, p.workloadsPanel(right, height-len(pools))...))
	return append(top, p.logPanel(width, logHeight, false)...)
}

// changePanel recalls what a run of one pool is changing, where there is room for all of it.
func (p *runPage) changePanel(width, height int) []paint.Line {
	if len(p.review.Plan.Pools) != 1 {
		return nil
	}
	var lines []paint.Line
	for _, change := range plan.Directed(p.review.Plan.Pools[0].Changes, p.review.Rollback) {
		field := paint.Muted.Text(" " + strings.TrimPrefix(change.Field, "config.") + " → ").Cut(width * 2 / 3)
		lines = append(lines, paint.Plain.Follow(field, cmp.Or(change.To, "(removed)"), width)...)
	}
	if len(lines) >= height {
		return nil
	}
	return paint.Panel("Change", nil, lines, width, len(lines)+1)
}

func (p *runPage) progressLine(width int) paint.Line {
	if p.result != nil {
		return paint.Join(paint.Space(1), p.verdict())
	}
	mark := p.root.spinner()
	if p.status.Paused || p.unanswered() != nil {
		mark = "‖"
	}
	forecast := &p.review.Forecast
	left := forecast.Remaining(p.status)
	times := paint.Plain.Text(display.Duration(p.since(p.status.Started)) + " elapsed")
	done, all := report.CountSteps(p.status.Lanes)
	share := float64(done) / float64(max(all, 1))
	if left > 0 && p.review.Stall() == "" {
		share = 1 - left.Seconds()/forecast.Total.Expected.Seconds()
		times = paint.Join(times, dot, paint.Plain.Text("about "+display.Duration(left.Round(time.Second))+" left"))
	}
	bar := paint.Accent.Bar(share, width/5)
	return paint.Spread(paint.Join(paint.Accent.Text(" "+mark+" "), paint.Strong.Text(activity(p.review.Plan, p.review.Rollback))),
		paint.Join(times, paint.Space(1), bar, paint.Space(1)), width)
}

// situation says, in exactly height lines, why the run is where it is.
func (p *runPage) situation(width, height int) []paint.Line {
	var lines []paint.Line
	say := func(tone paint.Tone, text string) { lines = append(lines, tone.Wrap(text, width)...) }
	if p.stopping {
		say(paint.Warn, "Stopping. Nothing new is started, and the journal is being written.")
	}
	if s := p.status; s.Outage != "" && p.watching {
		say(paint.Bad, fmt.Sprintf("! Stale for %s: %s", display.Duration(p.since(s.StaleSince)), s.Outage))
	} else if s.Outage != "" {
		say(paint.Bad, fmt.Sprintf("! Stale for %s, so nothing new is started: %s", display.Duration(p.since(s.StaleSince)), s.Outage))
	}
	if q := p.unanswered(); q != nil && p.asking.aside {
		say(paint.Warn, "? Press a to answer: "+q.Text)
	} else if q != nil && p.root.dialog != nil {
		say(paint.Warn, "? Behind this box: "+q.Text)
	}
	if p.status.Paused && p.watching {
		say(paint.Warn, "Paused by its operator.")
	} else if p.status.Paused {
		say(paint.Warn, "Paused: nothing new starts until you press p. What is under way finishes.")
	}
	for _, wait := range p.waits() {
		text := p.waitLine(wait, width)
		if len(lines) > 0 && len(lines)+len(text) > height {
			break
		}
		lines = append(lines, text...)
	}
	return paint.Fill(paint.Clip(lines, width, height), height)
}

// log is the events that the filter leaves, and how many of them end at the foot of the window.
func (p *runPage) log() (events []progress.Event, end int) {
	events = slices.DeleteFunc(slices.Clone(p.status.Events), func(e progress.Event) bool {
		return e.Type == progress.EventWorkload || e.Type == progress.EventRollbackEstimate || !p.filter.matches(e.Message, e.Pool)
	})
	if p.logAnchor == nil {
		return events, len(events)
	}
	// An anchor that has aged out of the status leaves the window at the oldest events.
	return events, min(max(slices.Index(events, *p.logAnchor)+1, p.scrolls[logTab].height), len(events))
}

func (p *runPage) logKeys() []binding {
	s := &p.scrolls[logTab]
	return moves(func(by int) {
		events, end := p.log()
		p.logAnchor = nil
		if end = max(max(end, s.height)+by, s.height, 1); end < len(events) {
			p.logAnchor = &events[end-1]
		}
	}, max(s.height-1, 1))
}

// logPanel shows the latest events. In full it wraps them, and can be scrolled back.
func (p *runPage) logPanel(width, height int, full bool) []paint.Line {
	events, end := p.log()
	if !full {
		end = len(events)
	}
	var lines []paint.Line
	from := end
	for from > 0 && len(lines) < height-1 {
		from--
		text := p.eventText(events[from], width, full)
		if len(lines) > 0 && len(lines)+len(text) >= height {
			from++
			break
		}
		lines = append(text, lines...)
	}
	note := paint.Muted.Text("UTC")
	if full {
		p.scrolls[logTab] = scroll{top: from, rows: len(events), height: end - from}
		if position := p.scrolls[logTab].position(); position != nil {
			note = paint.Join(position, dot, note)
		}
	}
	return paint.Panel("Log", note, lines, width, height)
}

func (p *runPage) eventText(e progress.Event, width int, wrap bool) []paint.Line {
	tone := paint.Plain
	switch e.Type {
	case progress.EventStepDone, progress.EventRecovered:
		tone = paint.Good
	case progress.EventWaiting, progress.EventWarning:
		tone = paint.Warn
	case progress.EventStalled, progress.EventOutage, progress.EventDown:
		tone = paint.Bad
	case progress.EventOperator:
		tone = paint.Accent
	default:
	}
	lead := paint.Muted.Text(" " + e.Time.UTC().Format(time.TimeOnly) + " ")
	if len(p.status.Lanes) > 1 {
		lead = paint.Join(lead, paint.Muted.Name(e.Pool, 10), paint.Space(1))
	}
	if wrap {
		return tone.Hang(lead, e.Message, width-1)
	}
	return []paint.Line{paint.Join(lead, tone.Text(e.Message))}
}
