package tui

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/lipgloss"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/rehearse"
	"poolmigrate/tui/internal/paint"
)

const pollInterval = 100 * time.Millisecond

// page is one full screen, less the header and the footer.
type page interface {
	// heading is what the header says of the page: its cluster, if it has one, a title and any badges.
	heading() (ref cluster.Ref, title string, badges paint.Line)
	// bindings are the keys that work now, the most useful first.
	bindings() []binding
	// field is where typing goes now, or nil. It gets the keys that no binding takes.
	field() *field
	view(width, height int) []paint.Line
}

// root is the top model. Pages change it directly, but only ever from Update.
type root struct {
	background
	options       Options
	palette       *paint.Palette
	now           func() time.Time
	width, height int
	ticks         int

	// pages is a stack, whose last is shown.
	pages   []page
	dialog  *dialog
	pending *pendingCall
	// notice is a line that lasts until the next key.
	notice paint.Line
	// repeated is set when the latest key repeats the one before so quickly that it must be held down.
	repeated  bool
	lastKey   string
	lastKeyAt time.Time
	commands  []tea.Cmd

	// lastReason is the latest that was given for an acceptance.
	lastReason string
	reviewed   *rehearse.Review
	failure    error
}

type tickMsg struct{}

func newRoot(ctx context.Context, options Options) *root {
	a := &root{options: options, palette: paint.NewPalette(lipgloss.NewRenderer(options.Output)), now: time.Now, width: 80, height: 24}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	return a
}

func (a *root) Init() tea.Cmd { return tea.Batch(a.begin(), tick()) }

func (a *root) begin() tea.Cmd {
	switch {
	case a.options.Wizard != nil:
		wizard{a, a.options.Wizard}.begin()
	case a.options.Watch != nil:
		a.watch(a.options.Watch)
	default:
		a.review(a.options.Task, a.options.Yes)
	}
	return a.flush()
}

func tick() tea.Cmd { return tea.Tick(pollInterval, func(time.Time) tea.Msg { return tickMsg{} }) }

func (a *root) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		// A terminal whose size was never set reports zero.
		if msg.Width > 0 && msg.Height > 0 {
			a.width, a.height = msg.Width, msg.Height
		}
	case tea.KeyMsg:
		for _, key := range keystrokes(msg) {
			a.press(key)
		}
	case finishedMsg:
		if msg.pending == a.pending {
			a.pending = nil
			msg.apply()
		}
	case tickMsg:
		a.poll()
		a.commands = append(a.commands, tick())
	}
	return a, a.flush()
}

func (a *root) poll() {
	a.ticks++
	if run, running := a.page().(*runPage); running {
		run.poll()
	}
}

func (a *root) flush() tea.Cmd {
	commands := a.commands
	a.commands = nil
	return tea.Batch(commands...)
}

// keystrokes splits letters that arrived together, as they do over a slow link. A paste stays whole, and is no key.
func keystrokes(msg tea.KeyMsg) []tea.KeyMsg {
	if msg.Type != tea.KeyRunes || msg.Paste || msg.Alt {
		return []tea.KeyMsg{msg}
	}
	keys := make([]tea.KeyMsg, len(msg.Runes))
	for i, r := range msg.Runes {
		keys[i] = tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune{r}}
	}
	return keys
}

func (a *root) press(key tea.KeyMsg) {
	const repeatWithin = 150 * time.Millisecond
	now := a.now()
	a.repeated = key.String() == a.lastKey && now.Sub(a.lastKeyAt) < repeatWithin
	a.lastKey, a.lastKeyAt, a.notice = key.String(), now, nil
	bindings, field := a.controls()
	if i := slices.IndexFunc(bindings, func(b binding) bool { return slices.Contains(b.keys, key.String()) }); i >= 0 {
		bindings[i].do()
	} else if field != nil {
		field.update(key)
	}
}

// controls are whatever has the keyboard: a pending call, a dialog or the page.
func (a *root) controls() ([]binding, *field) {
	interrupt := bind("ctrl+c", "stop cleanly and leave", a.interrupt).quiet()
	switch page := a.page(); {
	case a.pending != nil && a.pending.abandon != nil && page != nil:
		return []binding{bind("esc", "cancel", a.abandon), interrupt}, nil
	case a.pending != nil || page == nil:
		return []binding{bind("ctrl+c", "leave", a.interrupt)}, nil
	case a.tooSmall():
		// Nothing may be confirmed that cannot be read.
		return []binding{interrupt}, nil
	case a.dialog != nil:
		return append(a.dialog.bindings(a), interrupt), a.dialog.field
	case page.field() != nil:
		return append(page.bindings(), interrupt), page.field()
	default:
		return append(page.bindings(), interrupt, bind("?", "help", a.showHelp).quiet()), nil
	}
}

func (a *root) abandon() {
	a.pending.abandon()
	a.pending = nil
}

func (a *root) interrupt() {
	if run, running := a.page().(*runPage); running && run.result == nil && !run.leaving {
		run.leaving = true
		run.stop("by Ctrl-C")
		return
	}
	a.quit()
}

func (a *root) quit() { a.commands = append(a.commands, tea.Quit) }

// fail reports an error. With no page to go back to, the screen closes and leaves that to its caller.
func (a *root) fail(err error) {
	if a.page() == nil {
		a.failure = err
		a.quit()
		return
	}
	a.dialog = &dialog{title: "That did not work", tone: paint.Bad, body: saying(strings.Split(err.Error(), "\n")...)}
}

func (a *root) ring() {
	a.commands = append(a.commands, func() tea.Msg {
		// A terminal that cannot be written to is noticed where frames are drawn.
		_, _ = io.WriteString(a.options.Output, "\a")
		return nil
	})
}

func (a *root) page() page {
	if len(a.pages) == 0 {
		return nil
	}
	return a.pages[len(a.pages)-1]
}

func (a *root) push(p page) { a.pages, a.dialog = append(a.pages, p), nil }

func (a *root) pop() { a.pages, a.dialog = a.pages[:len(a.pages)-1], nil }

// leaveKeys are the keys that lead back or out of a page on which nothing is running.
func (a *root) leaveKeys() []binding {
	return slices.Concat(when(len(a.pages) > 1, bind("esc", "back", a.pop)), []binding{bind("q", "quit", a.quit)})
}
