package tui

import (
	"cmp"
	"maps"
	"slices"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/tui/internal/paint"
)

// checklist is a review's findings by namespace. It marks them accepted in the review itself.
type checklist struct {
	page *reviewPage
	// findings are in the order shown: namespaces with a blocker first, and the gravest first within each.
	findings []*finding.Finding
	// mine are the IDs accepted here. One that a flag or the journal accepted cannot be taken back.
	mine map[string]bool
	// reasons are those given here, by ID.
	reasons map[string]string
	filter  filter
	scroll  scroll
}

func newChecklist(p *reviewPage) checklist {
	return checklist{page: p, mine: map[string]bool{}, reasons: map[string]string{}, filter: newFilter(func() { p.checklist.scroll.cursor = 0 })}
}

func severityRank(f *finding.Finding) int {
	return slices.Index([]finding.Severity{finding.Note, finding.Warning, finding.Blocker}, f.Severity)
}

func (c *checklist) load(findings []finding.Finding) {
	was, mine, gravest := c.selected(), map[string]bool{}, map[string]int{}
	c.findings = nil
	for i := range findings {
		f := &findings[i]
		if c.mine[f.ID] {
			f.Accepted, mine[f.ID] = true, true
		}
		c.findings, gravest[f.Namespace] = append(c.findings, f), max(gravest[f.Namespace], severityRank(f))
	}
	c.mine = mine
	slices.SortStableFunc(c.findings, func(a, b *finding.Finding) int {
		return cmp.Or(gravest[b.Namespace]-gravest[a.Namespace], cmp.Compare(a.Namespace, b.Namespace), severityRank(b)-severityRank(a))
	})
	c.scroll.cursor = slices.IndexFunc(c.shown(), func(f *finding.Finding) bool { return was != nil && f.ID == was.ID })
	if c.scroll.cursor < 0 {
		c.scroll.cursor = 0
		c.toNextBlocker()
	}
}

func (c *checklist) accepted() []string { return slices.Sorted(maps.Keys(c.mine)) }

func (c *checklist) shown() []*finding.Finding {
	return slices.DeleteFunc(slices.Clone(c.findings), func(f *finding.Finding) bool {
		return !c.filter.matches(f.ID, f.Namespace, string(f.Severity))
	})
}

func (c *checklist) selected() *finding.Finding {
	if shown := c.shown(); c.scroll.cursor < len(shown) {
		return shown[c.scroll.cursor]
	}
	return nil
}

// toNextBlocker moves to the first open blocker from the cursor on, if there is one anywhere.
func (c *checklist) toNextBlocker() {
	shown := c.shown()
	for i := range shown {
		if at := (c.scroll.cursor + i) % len(shown); shown[at].Blocks() {
			c.scroll.cursor = at
			return
		}
	}
}

// givenReasons are those of the findings that are still accepted. It is nil if there is none.
func (c *checklist) givenReasons() map[string]string {
	given := map[string]string{}
	for _, f := range c.findings {
		if f.Accepted && c.reasons[f.ID] != "" {
			given[f.ID] = c.reasons[f.ID]
		}
	}
	if len(given) == 0 {
		return nil
	}
	return given
}

// takesReason is false for an acceptance that may be in the journal already, where its reason cannot be changed.
func (c *checklist) takesReason(f *finding.Finding) bool {
	return f.Accepted && (c.mine[f.ID] || c.page.task.Run == "")
}

func (c *checklist) reasonFor(f *finding.Finding) string {
	if task := c.page.task; c.takesReason(f) {
		return cmp.Or(c.reasons[f.ID], task.Reasons[f.ID], task.Reason)
	}
	return ""
}

func (c *checklist) accept(findings ...*finding.Finding) {
	ids := display.Each(findings, func(f *finding.Finding) string { return f.ID })
	c.page.root.askReason(c.page.task, findings[0].Kind(), "Accept "+display.Count(len(ids), "finding"), display.Some(ids, 3), "", func(reason string) {
		for _, f := range findings {
			f.Accepted, c.mine[f.ID], c.reasons[f.ID] = true, true, reason
		}
		if !c.reviewAgainFor(findings) {
			c.toNextBlocker()
		}
	})
}

func (c *checklist) unaccept(findings ...*finding.Finding) {
	for _, f := range findings {
		f.Accepted = false
		delete(c.mine, f.ID)
	}
	c.reviewAgainFor(findings)
}

// reviewAgainFor reviews again, and reports that it does, if consent to any of the findings changes the forecast.
func (c *checklist) reviewAgainFor(findings []*finding.Finding) bool {
	changes := slices.ContainsFunc(findings, func(f *finding.Finding) bool { return changesForecast(f.ID) })
	if changes {
		c.page.again(c.page.choices, func() {})
	}
	return changes
}

func (c *checklist) toggle() {
	switch f := c.selected(); {
	case f.Accepted && !c.mine[f.ID]:
		c.page.root.notice = paint.Muted.Text("This was accepted by a flag, the runbook or the journal, so it stays accepted.")
	case f.Severity == finding.Note:
		c.page.root.notice = paint.Muted.Text("A note needs no accepting.")
	case f.Accepted:
		c.unaccept(f)
	default:
		c.accept(f)
	}
}

// toggleNamespace accepts the open blockers in view of the selected namespace or, if there is none, takes them back.
// It leaves out those that lose data, each of which needs a consent of its own.
func (c *checklist) toggleNamespace() {
	namespace := c.selected().Namespace
	blockers := slices.DeleteFunc(c.shown(), func(f *finding.Finding) bool {
		return f.Namespace != namespace || f.Severity != finding.Blocker || f.Accepted && !c.mine[f.ID]
	})
	open := slices.DeleteFunc(slices.Clone(blockers), func(f *finding.Finding) bool { return f.Accepted })
	switch together := slices.DeleteFunc(slices.Clone(open), func(f *finding.Finding) bool { return f.Kind().LosesData() }); {
	case len(together) > 0:
		c.accept(together...)
	case len(open) > 0:
		c.page.root.notice = paint.Warn.Text("! A loss of data is accepted one finding at a time, with Space.")
	default:
		c.unaccept(blockers...)
	}
}

func (c *checklist) editReason() {
	f := c.selected()
	c.page.root.askReason(c.page.task, f.Kind(), "Reason", f.ID, c.reasonFor(f), func(reason string) { c.reasons[f.ID] = reason })
}

func (c *checklist) expand() {
	f := c.selected()
	c.page.root.dialog = &dialog{title: string(f.Severity), tone: severityTone(f), body: func(width int) []paint.Line {
		return sections(paint.Strong.Wrap(f.ID, width), c.explanation(f, width))
	}}
}

// bindings come in two parts: those that lead the footer, and the rest.
func (c *checklist) bindings() (lead, rest []binding) {
	shown := c.shown()
	if len(shown) > 0 {
		lead = []binding{
			bind(" ", "accept", c.toggle).explained("accept this finding, or take that back"),
			bind("a", "accept namespace", c.toggleNamespace).explained("accept this namespace's blockers, or take them back"),
		}
		if shown[c.scroll.cursor].Severity == finding.Note {
			lead = []binding{lead[0].quiet(), lead[1].quiet()}
		}
		rest = []binding{bind("enter", "read the whole finding", c.expand).quiet()}
		lead = append(lead, when(c.takesReason(shown[c.scroll.cursor]), bind("e", "reason", c.editReason).explained("change this finding's reason"))...)
	}
	return lead, slices.Concat(rest, c.filter.bindings(), withLetters(c.scroll.cursorKeys(len(shown))))
}

func severityTone(f *finding.Finding) paint.Tone {
	if f.Accepted {
		return paint.Good
	}
	return map[finding.Severity]paint.Tone{finding.Blocker: paint.Bad, finding.Warning: paint.Warn, finding.Note: paint.Muted}[f.Severity]
}

func (c *checklist) explanation(f *finding.Finding, width int) []paint.Line {
	return slices.Concat(paint.Plain.Hang(paint.Good.Text("Accepted because: "), c.reasonFor(f), width),
		paint.Plain.Wrap(f.Message, width), paint.Plain.Hang(paint.Accent.Text("Fix: "), f.Fix, width))
}

func (c *checklist) view(width, height int, focused bool) []paint.Line {
	shown := c.shown()
	if len(shown) == 0 {
		text := paint.Good.Text(" ✓ The checks and the rehearsal found nothing.")
		if c.filter.active() {
			text = paint.Muted.Text(" Nothing matches.")
		}
		return paint.Panel("Findings", nil, []paint.Line{text}, width, height)
	}
	selected := shown[c.scroll.cursor]
	// The detail has a fixed height, so that the list stays still as the cursor moves.
	detailHeight := min(height*2/5, 10)
	list := c.list(shown, width, height-detailHeight-1, focused)
	var more paint.Line
	detail := c.explanation(selected, width-2)
	if len(detail) >= detailHeight {
		more = paint.Muted.Text("enter for all of it")
	}
	return slices.Concat(
		paint.Panel("Findings", c.scroll.position(), list, width, height-detailHeight),
		paint.Panel(selected.ID, more, paint.Indent(paint.Clip(detail, width-2, detailHeight-1), 1), width, detailHeight))
}

func (c *checklist) list(shown []*finding.Finding, width, height int, focused bool) []paint.Line {
	// A row is an index into shown. The first finding of a namespace has two: its heading's, then its own.
	var rows []int
	open, at := map[string]int{}, 0
	for i, f := range shown {
		if i == 0 || f.Namespace != shown[i-1].Namespace {
			rows = append(rows, i)
		}
		if i == c.scroll.cursor {
			at = len(rows)
		}
		if f.Blocks() {
			open[f.Namespace]++
		}
		rows = append(rows, i)
	}
	c.scroll.around(at-1, len(rows), height)
	from, to := c.scroll.around(at, len(rows), height)
	var lines []paint.Line
	for row := from; row < to; row++ {
		f := shown[rows[row]]
		if row+1 < len(rows) && rows[row+1] == rows[row] {
			lines = append(lines, namespaceRow(f.Namespace, open[f.Namespace]))
		} else {
			lines = append(lines, findingRow(f, focused && row == at, width))
		}
	}
	return lines
}

func namespaceRow(namespace string, open int) paint.Line {
	line := paint.Strong.Text(" " + cmp.Or(namespace, "Cluster and pools"))
	if open > 0 {
		return paint.Join(line, paint.Muted.Text("  "+display.Count(open, "blocker")+" open"))
	}
	return line
}

func findingRow(f *finding.Finding, selected bool, width int) paint.Line {
	box, word := "   ", string(f.Severity)
	var hint paint.Line
	if f.Accepted {
		box, word = "[x]", "accepted"
	} else if f.Blocks() {
		box = "[ ]"
	}
	if f.SurgeAvoids {
		hint = paint.Accent.Text(" surge avoids it")
	}
	lead := paint.Join(paint.Space(1), pointer(selected), severityTone(f).Textf("%s %-9s", box, word))
	return paint.Join(lead, emphasis(selected).Name(f.ID, width-lead.Width()-hint.Width()-1), hint)
}
