package tui

import (
	"github.com/charmbracelet/bubbles/key"
	tea "github.com/charmbracelet/bubbletea"

	"poolmigrate/tui/internal/paint"
)

// binding is a key and what it does. The one list of them feeds the keyboard, the footer and the help, so that they
// cannot disagree.
type binding struct {
	key.Binding
	do func()
	// long is the help's wording, where the footer's is too short to explain.
	long     string
	helpOnly bool
}

func bind(name, does string, do func()) binding {
	label := name
	if symbol, has := map[string]string{" ": "space", "up": "↑", "down": "↓"}[name]; has {
		label = symbol
	}
	return binding{Binding: key.NewBinding(key.WithKeys(name), key.WithHelp(label, does)), do: do, long: does}
}

func (b binding) or(name string) binding {
	b.SetKeys(append(b.Keys(), name)...)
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

func find(bindings []binding, pressed tea.KeyMsg) *binding {
	for i := range bindings {
		if key.Matches(pressed, bindings[i].Binding) {
			return &bindings[i]
		}
	}
	return nil
}

// reachable drops the bindings whose key an earlier one has taken.
func reachable(bindings []binding) []binding {
	var kept []binding
	taken := map[string]bool{}
	for _, b := range bindings {
		if !taken[b.Keys()[0]] {
			kept, taken[b.Keys()[0]] = append(kept, b), true
		}
	}
	return kept
}

func (b binding) hint() paint.Line {
	return paint.Join(paint.Space(1), paint.Selected.Text(b.Help().Key), paint.Muted.Text(" "+b.Help().Desc+" "))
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

// legend is implemented by pages whose symbols need explaining.
type legend interface{ legend() []string }

func (a *root) showHelp() {
	bindings, _ := a.controls()
	var rows [][]paint.Line
	for _, b := range reachable(bindings) {
		keys := b.Help().Key
		for _, other := range b.Keys()[1:] {
			keys += ", " + other
		}
		rows = append(rows, []paint.Line{paint.Selected.Text(keys), paint.Plain.Text(b.long)})
	}
	var symbols []string
	if page, has := a.page().(legend); has {
		symbols = page.legend()
	}
	a.dialog = &dialog{
		title: "Help", tone: paint.Accent,
		keys: func() []binding { return []binding{bind("?", "close", a.dismiss).or("q").quiet()} },
		body: func(width int) []paint.Line {
			lines := paint.Table(rows, width)
			if symbols != nil {
				lines = append(lines, nil)
			}
			return append(lines, paragraphs(paint.Muted, symbols, width)...)
		},
	}
}
