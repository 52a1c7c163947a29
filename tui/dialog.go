package tui

import (
	"slices"
	"strings"

	"poolmigrate/tui/internal/paint"
)

// dialog is a box over the foot of the page. It has the keyboard, and Esc closes it.
type dialog struct {
	title string
	tone  paint.Tone
	body  func(width int) []paint.Line
	// open leaves out the border, which would be copied with the text.
	open bool
	// asks shows the keys in the box too.
	asks bool
	// keys may be nil.
	keys func() []binding
	// field, if set, is drawn under the body, and problem under that.
	field   *field
	problem error
	scroll  scroll
}

func (a *root) dismiss() { a.dialog = nil }

func (d *dialog) bindings(a *root) []binding {
	var bindings []binding
	if d.keys != nil {
		bindings = d.keys()
	}
	if d.field != nil {
		return append(bindings, bind("esc", "cancel", a.dismiss))
	}
	return slices.Concat(bindings, when(!d.asks, bind("esc", "close", a.dismiss)), withLetters(d.scroll.textKeys()))
}

func (d *dialog) view(width, height int) []paint.Line {
	inside := width - paint.BoxMargin
	var foot []paint.Line
	if d.field != nil {
		foot = append(foot, paint.Join(pointer(true), d.field.view(inside-2)))
	}
	if d.asks {
		foot = append(foot, hints(d.keys(), inside)[1:])
	}
	if d.problem != nil {
		foot = append(foot, paint.Clip(paint.Bad.Wrap(d.problem.Error(), inside), inside, 3)...)
	}
	body := d.scroll.text(d.body(inside), height-2-len(foot))
	if d.open {
		return paint.Panel(d.title, d.scroll.position(), body, width, len(body)+2)
	}
	return paint.Box(d.tone, d.title, d.scroll.position(), slices.Concat(body, foot), width)
}

func paragraphs(tone paint.Tone, texts []string, width int) []paint.Line {
	var lines []paint.Line
	for _, text := range texts {
		lines = append(lines, tone.Wrap(text, width)...)
	}
	return lines
}

func saying(texts ...string) func(int) []paint.Line {
	return func(width int) []paint.Line { return paragraphs(paint.Plain, texts, width) }
}

// yesOrNo are the keys of every question that a key answers. Only y says yes, so that a stray Enter does nothing.
func (a *root) yesOrNo(yes, no func()) []binding {
	return []binding{bind("y", "yes", yes), bind("n", "not now", no).or("esc"), bind("enter", "does not confirm", func() {
		a.notice = paint.Warn.Text("Enter does not confirm. Press y for yes, or n for not now.")
	}).quiet()}
}

// confirm asks a question of the screen's own, which looks and is answered like one of the run's.
func (a *root) confirm(title string, yes func(), texts ...string) {
	answers := a.yesOrNo(func() { a.dismiss(); yes() }, a.dismiss)
	a.dialog = &dialog{title: title, tone: paint.Warn, body: saying(texts...), asks: true, keys: func() []binding { return answers }}
}

// prompt asks for a line, and stays open for as long as submit refuses it.
func (a *root) prompt(title, text, value string, submit func(string) error) {
	d := &dialog{title: title, tone: paint.Accent, body: saying(strings.Split(text, "\n")...), field: newField(value)}
	d.keys = func() []binding {
		return []binding{bind("enter", "done", func() {
			if d.problem = submit(d.field.text()); d.problem == nil && a.dialog == d {
				a.dismiss()
			}
		})}
	}
	a.dialog = d
}
