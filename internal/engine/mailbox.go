package engine

import (
	"context"
	"errors"
	"sync"

	"poolmigrate/internal/progress"
)

// mailbox is all that the loop shares with other goroutines. Neither side ever blocks on the other.
type mailbox struct {
	mu        sync.Mutex
	commands  []Command
	status    *progress.Status
	wanted    bool
	interrupt context.CancelFunc

	// permit is the context of every mutation. It ends with a Pause or a Stop at the moment at which that is sent, not
	// when the loop reads it: the loop may be busy, and the check before a deletion takes seconds.
	permit, invocation context.Context
	withdraw           context.CancelCauseFunc
	stopped            bool
}

var errHeld = errors.New("the run has been paused or stopped")

// permitMutations lets mutations be sent until the invocation's context ends.
func (m *mailbox) permitMutations(invocation context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.invocation = invocation
	m.permit, m.withdraw = context.WithCancelCause(invocation)
}

func (m *mailbox) currentPermit() context.Context {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.permit
}

// revisePermit is called with the lock held. Before the loop starts, it reads the commands before it does anything.
func (m *mailbox) revisePermit(command Command) {
	if m.invocation == nil {
		return
	}
	switch command.(type) {
	case Pause:
		m.withdraw(errHeld)
	case Stop:
		m.withdraw(errHeld)
		m.stopped = true
	case Continue:
		if m.permit.Err() != nil && !m.stopped {
			m.permit, m.withdraw = context.WithCancelCause(m.invocation)
		}
	}
}

// Send hands a command to the loop. Any goroutine may call it.
func (e *Engine) Send(command Command) { e.mailbox.send(command) }

func (m *mailbox) send(command Command) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.commands = append(m.commands, command)
	m.revisePermit(command)
	m.wanted = true
	if m.interrupt != nil {
		m.interrupt()
	}
}

// Status returns the latest status, and has the loop make the next. A run that nobody watches makes none.
func (e *Engine) Status() *progress.Status {
	m := &e.mailbox
	m.mu.Lock()
	defer m.mu.Unlock()
	m.wanted = true
	if m.interrupt != nil {
		m.interrupt()
	}
	return m.status
}

// interruptible returns a context that also ends when the mailbox has something for the loop.
func (m *mailbox) interruptible(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.interrupt = cancel
	if len(m.commands) > 0 {
		cancel()
	}
	return ctx, cancel
}

func (m *mailbox) take() []Command {
	m.mu.Lock()
	defer m.mu.Unlock()
	commands := m.commands
	m.commands = nil
	return commands
}

func (m *mailbox) publish(status *progress.Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status, m.wanted = status, false
}

func (m *mailbox) statusWanted() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.wanted
}
