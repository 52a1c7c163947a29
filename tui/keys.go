package tui

import (
	"cmp"
	"slices"
	"strings"

	"poolmigrate/tui/internal/paint"
)

// binding is a key and what it does. The one list of them feeds the keyboard, the footer and the help, so that they
// cannot disagree.
type binding struct {
	// keys all do the same. The footer shows the first as label, followed by does.
	keys        []string
	label, does string
	do          func()
	// long is the help's wording, where the footer's is too short to explain.
	long     string
	helpOnly bool
}

func bind(name, does string, do func()) binding {
	symbols := map[string]string{" ": "space", "up": "↑", "down": "↓"}
	return binding{keys: []string{name}, label: cmp.Or(symbols[name], name), does: does, do: do, long: does}
}

func (b binding) or(name string) binding {
	b.keys = append(slices.Clip(b.keys), name)
	return b
}

// quiet keeps a binding out of the footer.
func (b binding) quiet() binding {
	b.helpOnly = true
	return b
}

func (b binding) explained(long string) binding {
	b.long = long
	return b
}

func when(condition bool, bindings ...binding) []binding {
	if !condition {
		return nil
	}
	return bindings
}

// reachable drops the bindings whose key an earlier one has taken.
func reachable(bindings []binding) []binding {
	var kept []binding
	taken := map[string]bool{}
	for _, b := range bindings {
		if !taken[b.keys[0]] {
			kept, taken[b.keys[0]] = append(kept, b), true
		}
	}
	return kept
}

func (b binding) hint() paint.Line {
	return paint.Join(paint.Space(1), paint.Selected.Text(b.label), paint.Muted.Text(" "+b.does+" "))
}

// hints lists as many bindings as fit.
func hints(bindings []binding, width int) paint.Line {
	var line paint.Line
	for _, b := range reachable(bindings) {
		if hint := b.hint(); !b.helpOnly && line.Width()+hint.Width() <= width {
			line = paint.Join(line, hint)
		}
	}
	return line
}

func (a *root) showHelp() {
	bindings, _ := a.controls()
	var rows [][]paint.Line
	for _, b := range reachable(bindings) {
		keys := strings.Join(append([]string{b.label}, b.keys[1:]...), ", ")
		rows = append(rows, []paint.Line{paint.Selected.Text(keys), paint.Plain.Text(b.long)})
	}
	_, running := a.page().(*runPage)
	a.dialog = &dialog{
		title: "Help", tone: paint.Accent,
		keys: func() []binding { return []binding{bind("?", "close", a.dismiss).or("q").quiet()} },
		body: func(width int) []paint.Line {
			if running {
				return sections(paint.Table(rows, width), paragraphs(paint.Muted, runLegend, width))
			}
			return paint.Table(rows, width)
		},
	}
}
