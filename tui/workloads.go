package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
	"poolmigrate/tui/internal/paint"
)

// item is a row of the workload list: a workload, or something else that is in trouble, such as a pool.
type item struct {
	id string
	// workload or wait may be nil, but not both.
	workload *progress.WorkloadStatus
	wait     *waiting.Wait
}

type moveState int

const (
	stuck moveState = iota
	moving
	settled
)

func (i item) moveState() moveState {
	switch {
	case troubled(i.wait):
		return stuck
	case i.wait != nil || i.workload.Remaining > 0:
		return moving
	}
	return settled
}

func (p *runPage) allItems() []item {
	items := make([]item, len(p.status.Workloads))
	at := make(map[string]int, len(items))
	for i := range p.status.Workloads {
		w := &p.status.Workloads[i]
		items[i] = item{w.ID(), w, w.Wait}
		at[items[i].id] = i
	}
	for _, wait := range p.waits() {
		if !troubled(&wait) {
			continue
		}
		if i, listed := at[wait.Object]; !listed {
			at[wait.Object], items = len(items), append(items, item{id: wait.Object, wait: &wait})
		} else if !troubled(items[i].wait) || items[i].wait.Cause == waiting.ForDowntime {
			items[i].wait = &wait
		}
	}
	return items
}

// sortItems puts the stuck ones first. The cursor stays on top, unless the operator has moved it to a row.
func (p *runPage) sortItems() {
	p.items = slices.DeleteFunc(p.allItems(), func(i item) bool { return !p.filter.matches(i.id) })
	rank := item.moveState
	if waits := p.waits(); len(waits) > 0 {
		// Enter explains the top row, which so has to be the one that the headline is about.
		rank = func(i item) moveState {
			if i.id == waits[0].Object {
				return stuck - 1
			}
			return i.moveState()
		}
	}
	slices.SortStableFunc(p.items, func(a, b item) int { return cmp.Compare(rank(a), rank(b)) })
	p.scrolls[workloadsTab].cursor = max(slices.IndexFunc(p.items, func(i item) bool { return i.id == p.pinned }), 0)
}

func (p *runPage) itemKeys() []binding {
	s := &p.scrolls[workloadsTab]
	return moves(func(by int) {
		p.pinned = ""
		if s.cursor = clamp(s.cursor+by, len(p.items)-1); s.cursor > 0 {
			p.pinned = p.items[s.cursor].id
		}
	}, max(s.height-1, 1))
}

func (p *runPage) workloadsPanel(width, height int) []paint.Line {
	s := &p.scrolls[workloadsTab]
	from, to := s.around(s.cursor, len(p.items), height-1)
	longest, counts := 0, map[moveState]int{}
	for _, i := range p.items {
		longest = max(longest, len(i.label(width)))
		counts[i.moveState()]++
	}
	var rows []paint.Line
	nameWidth := min(longest, width-4-1-barWidth-countWidth-leastState, 56)
	labels := display.Each(p.items[from:to], func(i item) string { return i.label(width) })
	for at, label := range distinguish(labels, nameWidth) {
		rows = append(rows, p.itemRow(p.items[from+at], from+at == s.cursor, label, nameWidth, width))
	}
	if rows == nil && p.filter.active() {
		rows = []paint.Line{paint.Muted.Text(" Nothing matches.")}
	} else if rows == nil {
		rows = []paint.Line{paint.Muted.Text(" No pod has had to move.")}
	}
	title := "Workloads"
	if counts[stuck] > 0 {
		title += fmt.Sprintf(", %d stuck", counts[stuck])
	} else if counts[moving] > 0 {
		title += fmt.Sprintf(", %d to move", counts[moving])
	}
	return paint.Panel(title, s.position(), rows, width, height)
}

// label leaves out the kind where room is short.
func (i item) label(width int) string {
	if i.workload == nil || width >= 78 {
		return i.id
	}
	return i.workload.Namespace + "/" + i.workload.Name
}

// distinguish drops the common start of labels that would read alike once they are cut to the width.
func distinguish(labels []string, width int) []string {
	shown := slices.Clone(labels)
	for i, label := range labels {
		common := 0
		for _, other := range labels {
			if other == label || !slices.Equal(paint.Plain.Name(label, width), paint.Plain.Name(other, width)) {
				continue
			}
			n := 0
			for n < min(len(label), len(other)) && label[n] == other[n] {
				n++
			}
			common = max(common, n)
		}
		if lead := max(width/2-3, 0); common > lead {
			shown[i] = "…" + strings.ToValidUTF8(label[common-lead:], "")
		}
	}
	return shown
}

const barWidth, countWidth, leastState = 8, 8, 7

func (p *runPage) itemRow(i item, selected bool, label string, nameWidth, width int) paint.Line {
	mark := [...]paint.Line{stuck: paint.Bad.Text("! "), moving: paint.Accent.Text("▸ "), settled: paint.Good.Text("✓ ")}[i.moveState()]
	row := paint.Join(pointer(selected), mark, emphasis(selected).Name(label, nameWidth), paint.Space(1))
	if w := i.workload; w != nil {
		tone, share := paint.Good, 1.0
		if w.Ready < w.Replicas {
			tone, share = paint.Warn, float64(w.Ready)/float64(w.Replicas)
		}
		if w.Ready == 0 && w.Replicas > 0 {
			tone = paint.Bad
		}
		row = paint.Join(row, p.fresh(tone).Bar(share, barWidth), p.fresh(tone).Textf(" %d/%d", w.Ready, w.Replicas).Fit(countWidth))
	}
	return paint.Join(row, i.state(width-row.Width(), p.status.Time))
}

func (i item) state(width int, now time.Time) paint.Line {
	roomy := width >= 24
	switch {
	case troubled(i.wait) && (roomy || i.workload == nil):
		return paint.Bad.Text(i.wait.Reason)
	case troubled(i.wait):
		return paint.Bad.Text("stuck")
	case i.moveState() == moving:
		left := paint.Plain.Textf("%d left", i.workload.Remaining)
		if i.workload.Remaining == 0 {
			left = paint.Plain.Text("waiting")
		}
		if i.wait != nil && i.wait.Until.After(now) {
			left = paint.Plain.Text("in " + display.Duration(i.wait.Until.Sub(now).Round(time.Second)))
		}
		if i.wait != nil && roomy {
			return paint.Join(left, dot, paint.Muted.Text(i.wait.Reason))
		}
		return left
	case i.workload.DowntimeSeconds > 0:
		if inFull := paint.Warn.Text("downtime " + i.workload.Downtime()); inFull.Width() <= width {
			return inFull
		}
		return paint.Warn.Text("↓" + i.workload.Downtime())
	}
	return nil
}

// fresh greys out a tone while what it describes is out of date.
func (p *runPage) fresh(tone paint.Tone) paint.Tone {
	if p.status.Outage != "" {
		return paint.Muted
	}
	return tone
}

// explain opens the selected row, and keeps it up to date for as long as it is open.
func (p *runPage) explain() {
	latest, seen := p.items[p.scrolls[workloadsTab].cursor], p.status
	current := func() item {
		if seen != p.status {
			items := p.allItems()
			seen, latest.wait = p.status, nil
			if at := slices.IndexFunc(items, func(i item) bool { return i.id == latest.id }); at >= 0 {
				latest = items[at]
			}
		}
		return latest
	}
	inspect := func() { p.execution.Send(engine.Inspect{Workload: latest.id}) }
	inspectable := latest.workload != nil && p.result == nil && !p.watching
	if inspectable {
		inspect()
	}
	p.root.dialog = &dialog{
		title: latest.id, tone: paint.Accent,
		body: func(width int) []paint.Line { return p.explanation(current(), width) },
		keys: func() []binding {
			wait := current().wait
			if wait == nil || p.result != nil {
				return when(inspectable, bind("u", "update events", inspect))
			}
			return slices.Concat([]binding{bind("w", "wait", p.keepWaiting)}, p.acceptKey([]waiting.Wait{*wait}), p.exits(),
				when(inspectable, bind("u", "update events", inspect)))
		},
	}
}

func (p *runPage) keepWaiting() {
	p.root.dismiss()
	if q := p.unanswered(); q != nil && q.Kind == waiting.AskStalled {
		p.answer()
	}
}

func (p *runPage) explanation(i item, width int) []paint.Line {
	why := []paint.Line{paint.Good.Text("✓ It is not waiting for anything.")}
	if i.wait != nil {
		why = p.waitText(*i.wait, width)
	}
	w := i.workload
	if w == nil {
		return why
	}
	facts := paint.Plain.Wrap(fmt.Sprintf("%d of %d ready now; the fewest was %d. %s so far, %s to go.",
		w.Ready, w.Replicas, w.MinReady, display.Count(w.Moves, "move"), display.Count(w.Remaining, "pod")), width)
	var events []paint.Line
	switch inspected := p.status.Inspected; {
	case p.result != nil, p.watching:
	case inspected == nil || inspected.Workload != i.id:
		events = []paint.Line{paint.Muted.Text("Reading its events…")}
	case inspected.Error != "":
		events = paint.Warn.Wrap("Its events could not be read: "+inspected.Error, width)
	case len(inspected.Events) == 0:
		events = []paint.Line{paint.Muted.Text("It has no recent events.")}
	default:
		events = []paint.Line{paint.Strong.Text("Events")}
		for _, event := range inspected.Events {
			events = append(events, paint.Plain.Hang(paint.Muted.Text("- "), event, width)...)
		}
	}
	return sections(why, facts, events)
}

// waitLine says what is waited for, why, for how long and whether that can help.
func (p *runPage) waitLine(w waiting.Wait, width int) []paint.Line {
	text := w.Reason
	if w.Object != "" {
		text = w.Object + ": " + text
	}
	lead, tone := "Waiting", paint.Accent
	switch {
	case w.Level >= waiting.Blocked && p.watching:
		lead, tone = "! Needs a person", paint.Bad
	case w.Level >= waiting.Blocked:
		lead, tone = "! Needs you", paint.Bad
	case w.IsProblem():
		lead, tone = "! Held up", paint.Warn
	case w.Cause == waiting.ForDowntime:
		lead, tone = "! Down", paint.Warn
	}
	if left := w.Until.Sub(p.status.Time); left > 0 {
		lead += " " + display.Duration(left.Round(time.Second)) + " more"
	} else if !w.Since.IsZero() {
		lead += " " + display.Duration(p.since(w.Since))
	}
	return paint.Plain.Follow(paint.Join(tone.Text(lead), dot), text, width)
}

func (p *runPage) waitText(w waiting.Wait, width int) []paint.Line {
	outlook := ""
	switch {
	case w.Cause == waiting.ForDowntime:
		outlook = "It serves nothing until a pod is Ready."
	case w.Level >= waiting.Blocked:
		outlook = "Waiting alone will not help."
	case w.IsProblem():
		outlook = "Waiting may help: the run goes on by itself once this clears."
	}
	label := func(text string) paint.Line { return paint.Muted.Text("  " + text).Fit(11) }
	return slices.Concat(p.waitLine(w, width),
		paint.Plain.Hang(label("Pod"), w.Pod, width), paint.Plain.Hang(label("Outlook"), outlook, width),
		paint.Plain.Hang(label("Fix"), w.Fix, width), paint.Plain.Hang(label("Finding"), w.Finding, width))
}
