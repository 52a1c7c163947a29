// Package terminal runs a program on a pseudo-terminal, and reads its screen through an emulator as a person would.
package terminal

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
)

// Keys that are no letter.
const (
	Enter = "\r"
	Down  = "\x1b[B"
	CtrlC = "\x03"
)

// Terminal is a running program and its screen.
type Terminal struct {
	command *exec.Cmd
	pty     *os.File
	group   sync.WaitGroup
	// exited is closed once the program has ended and all that it wrote has been read.
	exited chan struct{}

	mutex    sync.Mutex
	emulator *vt.Emulator
	written  bytes.Buffer
	bells    int
	// drawn is closed, and replaced, at every change of the screen.
	drawn chan struct{}
}

// Start runs a command in a colour window of this size, with any further variables. The caller must Close the terminal.
func Start(command *exec.Cmd, width, height int, environment ...string) (*Terminal, error) {
	// The colour library takes any value of CI to mean that there is no terminal. Of two values, the later counts.
	command.Env = slices.Concat(command.Environ(), []string{"TERM=xterm-256color", "COLORTERM=truecolor", "CI=", "NO_COLOR=", "CLICOLOR="}, environment)
	file, err := pty.StartWithSize(command, size(width, height))
	if err != nil {
		return nil, fmt.Errorf("start %s on a terminal: %w", command.Path, err)
	}
	t := &Terminal{command: command, pty: file, emulator: vt.NewEmulator(width, height), exited: make(chan struct{}), drawn: make(chan struct{})}
	t.emulator.SetCallbacks(vt.Callbacks{Bell: func() { t.bells++ }})
	// Both copies end in an error, which is how a terminal says that the other side has gone.
	t.group.Go(func() {
		// The emulator blocks until its replies are read. They are dropped, as by a terminal that answers no query.
		_, _ = io.Copy(io.Discard, t.emulator)
	})
	t.group.Go(func() {
		defer close(t.exited)
		_, _ = io.Copy(display{t}, file)
		_ = command.Wait()
	})
	return t, nil
}

func size(width, height int) *pty.Winsize {
	return &pty.Winsize{Cols: uint16(width), Rows: uint16(height)}
}

type display struct{ *Terminal }

func (d display) Write(output []byte) (int, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.written.Write(output)
	close(d.drawn)
	d.drawn = make(chan struct{})
	return d.emulator.Write(output)
}

// Look calls a function with the emulator, which nothing changes meanwhile.
func (t *Terminal) Look(look func(*vt.Emulator)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	look(t.emulator)
}

// Screen is the text in the window.
func (t *Terminal) Screen() (screen string) {
	t.Look(func(e *vt.Emulator) { screen = e.String() })
	return screen
}

// Written is everything that the program has sent, escape sequences included.
func (t *Terminal) Written() (written string) {
	t.Look(func(*vt.Emulator) { written = t.written.String() })
	return written
}

// Bells counts the times that the bell has rung.
func (t *Terminal) Bells() (bells int) {
	t.Look(func(*vt.Emulator) { bells = t.bells })
	return bells
}

// Type sends keys.
func (t *Terminal) Type(keys string) error {
	_, err := t.pty.WriteString(keys)
	return err
}

// Drawn reports whether a full-screen frame is complete: between frames the cursor rests on the last row.
func Drawn(e *vt.Emulator) bool { return e.CursorPosition().Y == e.Height()-1 }

// Resize changes the size of the window.
func (t *Terminal) Resize(width, height int) error {
	t.Look(func(e *vt.Emulator) { e.Resize(width, height) })
	return pty.Setsize(t.pty, size(width, height))
}

// Await waits until one of the texts is on the screen, and returns it.
func (t *Terminal) Await(ctx context.Context, texts ...string) (found string, err error) {
	err = t.Until(ctx, func(e *vt.Emulator) bool {
		screen := e.String()
		for _, found = range texts {
			if strings.Contains(screen, found) {
				return true
			}
		}
		return false
	})
	if err != nil {
		return "", fmt.Errorf("wait for %q: %w", texts, err)
	}
	return found, nil
}

// Until waits for a condition of the screen.
func (t *Terminal) Until(ctx context.Context, condition func(*vt.Emulator) bool) error {
	for over := false; ; {
		var (
			met   bool
			drawn chan struct{}
		)
		t.Look(func(e *vt.Emulator) { met, drawn = condition(e), t.drawn })
		if met {
			return nil
		}
		if over {
			return fmt.Errorf("the program ended with %v, showing:\n%s", t.command.ProcessState, t.Screen())
		}
		select {
		case <-drawn:
		case <-t.exited:
			over = true
		case <-ctx.Done():
			return fmt.Errorf("%w, showing:\n%s", ctx.Err(), t.Screen())
		}
	}
}

// Exit waits for the program to end, and returns its exit code.
func (t *Terminal) Exit(ctx context.Context) (int, error) {
	select {
	case <-t.exited:
		return t.command.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("wait for the program to end: %w, showing:\n%s", ctx.Err(), t.Screen())
	}
}

// Close kills the program if it is still running.
func (t *Terminal) Close() {
	// Each of these fails only if what it ends has ended already.
	_ = t.command.Process.Kill()
	<-t.exited
	_ = t.pty.Close()
	if replies, closable := t.emulator.InputPipe().(io.Closer); closable {
		_ = replies.Close()
	}
	t.group.Wait()
}
