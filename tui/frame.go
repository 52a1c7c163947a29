package tui

import (
	"fmt"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/tui/internal/paint"
)

const (
	leastWidth, leastHeight = 60, 16
	// wide is the width from which a page has room for a second column.
	wide = 130
)

func (a *root) tooSmall() bool { return a.width < leastWidth || a.height < leastHeight }

func (a *root) View() string {
	if a.tooSmall() {
		text := fmt.Sprintf("The window is %dx%d. Make it at least %dx%d. A run goes on meanwhile, and Ctrl-C stops it cleanly.",
			a.width, a.height, leastWidth, leastHeight)
		return a.palette.Render(paint.Fill(paint.Warn.Wrap(text, a.width), a.height), a.width)
	}
	height := a.height - 2
	var body []paint.Line
	if page := a.page(); page != nil {
		body = page.view(a.width, height)
	}
	body = paint.Fill(body, height)
	if a.dialog != nil {
		box := a.dialog.view(a.width, height)
		copy(body[height-len(box):], box)
	}
	return a.palette.Render(slices.Concat([]paint.Line{a.header()}, body, []paint.Line{a.footer()}), a.width)
}

// header keeps the cluster's name and the badges whole. The title gives way first, then the project and the location.
func (a *root) header() paint.Line {
	var (
		ref    cluster.Ref
		title  string
		badges paint.Line
	)
	if page := a.page(); page != nil {
		ref, title, badges = page.heading()
	} else if a.options.Task != nil {
		ref = a.options.Task.Cluster
	}
	if a.options.Demo != "" {
		badges = paint.Join(badges, badge(paint.WarnBadge, "DEMO"))
	}
	room := a.width - badges.Width() - 1
	var name paint.Line
	if ref.Name != "" {
		name = paint.Join(paint.Space(1), paint.Strong.Text(ref.Name), paint.Muted.Textf(" %s/%s", ref.Project, ref.Location))
	}
	if brand := paint.AccentBadge.Text(" poolmigrate "); brand.Width()+name.Width() <= room {
		name = paint.Join(brand, name)
	}
	return paint.Spread(paint.Join(name, paint.Space(2), paint.Plain.Text(title)), badges, a.width)
}

func badge(tone paint.Tone, word string) paint.Line {
	return paint.Join(paint.Space(1), tone.Text(" "+word+" "))
}

func (a *root) footer() paint.Line {
	bindings, _ := a.controls()
	if a.pending != nil {
		return paint.Spread(paint.Accent.Textf(" %s %s…", a.spinner(), a.pending.label), hints(bindings, a.width), a.width)
	}
	if a.notice != nil {
		return paint.Join(paint.Space(1), a.notice)
	}
	var help paint.Line
	if last := bindings[len(bindings)-1]; last.label == "?" {
		help = last.hint()
	}
	return paint.Spread(hints(bindings, a.width-help.Width()-1), help, a.width)
}

func (a *root) spinner() string {
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	return string(frames[a.ticks%len(frames)])
}

// tabs is a row of numbered views.
type tabs struct{ at int }

func (t *tabs) bindings(names []string) []binding {
	bindings := []binding{
		bind("tab", "next view", func() { t.at = (t.at + 1) % len(names) }).or("right"),
		bind("shift+tab", "previous view", func() { t.at = (t.at + len(names) - 1) % len(names) }).or("left").quiet(),
	}
	for i, name := range names {
		bindings = append(bindings, bind(fmt.Sprint(i+1), name, func() { t.at = i }).quiet())
	}
	return bindings
}

func (t *tabs) view(names []string) paint.Line {
	var line paint.Line
	for i, name := range names {
		if i == t.at {
			line = paint.Join(line, paint.Selected.Textf("[%d %s]", i+1, name))
		} else {
			line = paint.Join(line, paint.Muted.Textf(" %d %s ", i+1, name))
		}
	}
	return line
}
