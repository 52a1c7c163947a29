package tui

import (
	"context"
	"errors"
	"fmt"
	"sync"

	tea "github.com/charmbracelet/bubbletea"

	"poolmigrate/internal/progress"
	"poolmigrate/tui/internal/noquery"
)

func init() { noquery.Restore() }

// Show takes over the terminal until the operator leaves or ctx ends, which stops a run cleanly. An error comes with
// the Ending so far: it is the terminal's, or that of a first Review or an unasked Start, unwrapped.
func Show(ctx context.Context, options Options) (Ending, error) {
	a := newRoot(ctx, options)
	program := tea.NewProgram(a, tea.WithInput(options.Input), tea.WithOutput(options.Output),
		tea.WithAltScreen(), tea.WithoutSignalHandler())
	stopWatching := context.AfterFunc(ctx, program.Quit)
	_, err := program.Run()
	stopWatching()
	ending := a.close()
	if err != nil && ctx.Err() == nil {
		return ending, fmt.Errorf("draw the screen: %w", err)
	}
	return ending, a.failure
}

var errClosed = errors.New("the screen was closed")

// background owns every goroutine that the screen starts.
type background struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	group  sync.WaitGroup
	// turn keeps the caller's functions to one at a time, even when one was given up on and is slow to return.
	turn sync.Mutex
	// These are the latest of each. They are written under turn, and read once the group is done.
	real, rehearsal, watched *execution
}

// execution is a Run that has been set going. Its result may be read once finished is closed.
type execution struct {
	Engine
	rehearsal bool
	finished  chan struct{}
	result    progress.Result
}

func (b *background) launch(run Engine, rehearsal bool) *execution {
	e := b.start(run, rehearsal)
	if rehearsal {
		b.rehearsal = e
	} else {
		b.real = e
	}
	return e
}

func (b *background) start(run Engine, rehearsal bool) *execution {
	e := &execution{Engine: run, rehearsal: rehearsal, finished: make(chan struct{})}
	b.group.Go(func() {
		defer close(e.finished)
		e.result = run.Run(b.ctx)
	})
	return e
}

// outcome is nil until the run has returned.
func (e *execution) outcome() *progress.Result {
	if e == nil {
		return nil
	}
	select {
	case <-e.finished:
		return &e.result
	default:
		return nil
	}
}

// close stops whatever is still going, and waits for it.
func (a *root) close() Ending {
	a.cancel(errClosed)
	a.group.Wait()
	return Ending{Review: a.reviewed, Result: a.real.outcome(), Rehearsal: a.rehearsal.outcome(), Watched: a.watched.outcome()}
}

// pendingCall is a call that the operator is waiting for.
type pendingCall struct {
	label string
	// abandon is nil for a call that cannot be given up on.
	abandon context.CancelFunc
}

// finishedMsg brings a call's result to the drawing goroutine.
type finishedMsg struct {
	pending *pendingCall
	apply   func()
}

// await runs a call off the drawing goroutine, and then hands its result to done, on it.
func await[T any](a *root, label string, call func(context.Context) (T, error), done func(T, error)) {
	ctx, cancel := context.WithCancel(a.ctx)
	pending := &pendingCall{label: label, abandon: cancel}
	finished := make(chan tea.Msg, 1)
	a.pending = pending
	a.group.Go(func() {
		defer cancel()
		a.turn.Lock()
		defer a.turn.Unlock()
		var value T
		err := ctx.Err()
		if err == nil {
			value, err = call(ctx)
		}
		finished <- finishedMsg{pending, func() { done(value, err) }}
	})
	a.commands = append(a.commands, func() tea.Msg { return <-finished })
}

// load is await for a call whose failure is just reported.
func load[T any](a *root, label string, call func(context.Context) (T, error), done func(T)) {
	await(a, label, call, func(value T, err error) {
		if err != nil {
			a.fail(err)
			return
		}
		done(value)
	})
}
