package tui

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/progress"
)

var update = flag.Bool("update", false, "rewrite the screens in testdata")

// TestMain makes the property tests repeatable. The flag -rapid.seed still picks another seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// driver presses keys on the root model. Each of its methods returns only once the model is idle, so a check never
// sees the screen before.
type driver struct {
	t        *testing.T
	root     *root
	terminal bytes.Buffer
	clock    time.Time
	// pace is the time from one key to the next.
	pace time.Duration
	quit bool
}

func drive(t *testing.T, options Options) *driver {
	d := &driver{t: t, pace: time.Second}
	options.Output = &d.terminal
	d.root = newRoot(t.Context(), options)
	d.root.now = func() time.Time { return d.clock }
	t.Cleanup(func() { d.root.close() })
	d.run(d.root.begin())
	return d
}

func (d *driver) run(command tea.Cmd) {
	if command == nil {
		return
	}
	switch msg := command().(type) {
	case nil:
	case tea.QuitMsg:
		d.quit = true
	case tea.BatchMsg:
		for _, command := range msg {
			d.run(command)
		}
	default:
		d.send(msg)
	}
}

func (d *driver) send(msg tea.Msg) {
	_, command := d.root.Update(msg)
	d.root.View()
	d.run(command)
}

func (d *driver) poll() {
	d.root.poll()
	d.root.ticks = 0
	d.root.View()
	d.run(d.root.flush())
}

var namedKeys = map[string]tea.KeyType{
	"enter": tea.KeyEnter, "esc": tea.KeyEsc, "tab": tea.KeyTab, "up": tea.KeyUp, "down": tea.KeyDown, "end": tea.KeyEnd,
	"home": tea.KeyHome, "pgup": tea.KeyPgUp, "pgdown": tea.KeyPgDown, "ctrl+c": tea.KeyCtrlC, "ctrl+u": tea.KeyCtrlU, "space": tea.KeySpace,
}

// press sends named keys, and types anything else.
func (d *driver) press(keys ...string) {
	for _, key := range keys {
		d.clock = d.clock.Add(d.pace)
		msg := tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune(key)}
		if named, is := namedKeys[key]; is {
			msg = tea.KeyMsg{Type: named}
		}
		d.send(msg)
	}
}

func (d *driver) resize(width, height int) { d.send(tea.WindowSizeMsg{Width: width, Height: height}) }

// screen is the frame, which it checks to fill the window exactly.
func (d *driver) screen() string {
	d.t.Helper()
	lines := strings.Split(d.root.View(), "\n")
	if len(lines) != d.root.height {
		d.t.Fatalf("the frame has %d lines in a window of %d", len(lines), d.root.height)
	}
	for i, line := range lines {
		if width := ansi.StringWidth(line); width > d.root.width {
			d.t.Fatalf("a line of %d cells in a window of %d: %q", width, d.root.width, line)
		}
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.Join(lines, "\n") + "\n"
}

func (d *driver) sees(texts ...string) {
	d.t.Helper()
	for _, text := range texts {
		if screen := d.screen(); !strings.Contains(screen, text) {
			d.t.Fatalf("%q is not on the screen:\n%s", text, screen)
		}
	}
}

func (d *driver) lacks(text string) {
	d.t.Helper()
	if screen := d.screen(); strings.Contains(screen, text) {
		d.t.Fatalf("%q is on the screen:\n%s", text, screen)
	}
}

// holds compares the screen at both sizes with those in testdata.
func (d *driver) holds(name string) {
	d.t.Helper()
	for _, size := range [][2]int{{160, 50}, {80, 24}} {
		d.resize(size[0], size[1])
		got, path := d.screen(), filepath.Join("testdata", fmt.Sprintf("%s.%dx%d.txt", name, size[0], size[1]))
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				d.t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if err != nil {
			d.t.Fatal(err)
		}
		if diff := cmp.Diff(string(want), got); diff != "" {
			d.t.Errorf("%s differs (-want +got); if that is meant, run go test ./tui -update:\n%s", path, diff)
		}
	}
}

func (d *driver) bells() int { return strings.Count(d.terminal.String(), "\a") }

// shows makes a status the run's latest.
func (d *driver) shows(run *scriptedRun, status *progress.Status) {
	run.mutex.Lock()
	run.status = status
	run.mutex.Unlock()
	d.poll()
}

// ends lets the run on the screen return.
func (d *driver) ends(run *scriptedRun, result progress.Result) {
	run.results <- result
	<-d.root.page().(*runPage).execution.finished
	d.poll()
}

// scriptedRun shows what a test tells it to, and notes what it is sent.
type scriptedRun struct {
	results chan progress.Result

	mutex    sync.Mutex
	status   *progress.Status
	commands []engine.Command
}

func newScriptedRun() *scriptedRun { return &scriptedRun{results: make(chan progress.Result, 1)} }

func (r *scriptedRun) Run(ctx context.Context) progress.Result {
	select {
	case result := <-r.results:
		return result
	case <-ctx.Done():
		return progress.Result{Outcome: progress.Stopped, Message: context.Cause(ctx).Error()}
	}
}

func (r *scriptedRun) Send(command engine.Command) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.commands = append(r.commands, command)
}

func (r *scriptedRun) Status() *progress.Status {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.status
}

func (r *scriptedRun) wasSent(t *testing.T, want ...engine.Command) {
	t.Helper()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !cmp.Equal(want, r.commands, cmpopts.EquateEmpty()) {
		t.Fatalf("the run was sent %#v, want %#v", r.commands, want)
	}
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
