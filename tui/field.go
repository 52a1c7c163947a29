package tui

import (
	"slices"
	"strings"

	"github.com/charmbracelet/bubbles/textinput"
	tea "github.com/charmbracelet/bubbletea"

	"poolmigrate/tui/internal/paint"
)

// field is a line of input. It draws its own caret, which has to show without colour too.
type field struct {
	input textinput.Model
	// changed, if set, is called after each edit.
	changed func()
	// offered is set while the text is a suggestion, which the first letter typed replaces.
	offered bool
}

func newField(value string) *field {
	input := textinput.New()
	input.CharLimit = 4096
	input.SetValue(value)
	input.Focus()
	return &field{input: input}
}

func (f *field) text() string { return strings.TrimSpace(f.input.Value()) }

func (f *field) update(key tea.KeyMsg) {
	before := f.text()
	if f.offered && key.Type == tea.KeyRunes {
		f.input.Reset()
	}
	f.offered = false
	// Its commands blink a caret and read the clipboard, and neither is wanted.
	f.input, _ = f.input.Update(key)
	if f.changed != nil && f.text() != before {
		f.changed()
	}
}

func (f *field) view(width int) paint.Line {
	value, at := []rune(f.input.Value()), f.input.Position()
	before := value[max(at-width, 0):at]
	for len(before) > 0 && paint.Plain.Text(string(before)).Width() > width-2 {
		before = before[1:]
	}
	return paint.Join(paint.Strong.Text(string(before)), paint.Accent.Text("▏"), paint.Strong.Text(string(value[at:]))).Cut(width)
}

// filter narrows a list to the rows that have every word typed.
type filter struct {
	input   *field
	editing bool
}

func newFilter(changed func()) filter {
	input := newField("")
	input.changed = changed
	return filter{input: input}
}

func (f *filter) active() bool { return f.input.text() != "" }

func (f *filter) matches(texts ...string) bool {
	for word := range strings.FieldsSeq(strings.ToLower(f.input.text())) {
		if !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), word) }) {
			return false
		}
	}
	return true
}

func (f *filter) clear() {
	f.input.input.Reset()
	f.editing = false
	f.input.changed()
}

func (f *filter) field() *field {
	if f.editing {
		return f.input
	}
	return nil
}

func (f *filter) bindings() []binding {
	reset := bind("esc", "clear filter", f.clear)
	if f.editing {
		return []binding{bind("enter", "keep filter", func() { f.editing = false }), reset}
	}
	return append(when(f.active(), reset), bind("/", "filter", func() { f.editing = true }))
}

func (f *filter) view(width int) paint.Line {
	switch {
	case f.editing:
		return paint.Join(paint.Selected.Text("/"), f.input.view(width-1))
	case f.active():
		return paint.Selected.Text("/" + f.input.text()).Cut(width)
	}
	return nil
}
