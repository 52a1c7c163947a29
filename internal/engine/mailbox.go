package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
)

// mailbox is all that the loop shares with other goroutines. Neither side ever blocks on the other.
type mailbox struct {
	mu        sync.Mutex
	commands  []Command
	status    *Status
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

func (m *mailbox) withdrawPermit() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.withdraw(errHeld)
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

// Send hands a command to the loop.
func (m *mailbox) Send(command Command) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.commands = append(m.commands, command)
	m.revisePermit(command)
	m.wanted = true
	if m.interrupt != nil {
		m.interrupt()
	}
}

// Status returns the latest picture of the run, and has the loop draw the next. A run that nobody watches draws none.
func (m *mailbox) Status() *Status {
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

func (m *mailbox) publish(status *Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status, m.wanted = status, false
}

func (e *Engine) publishIfWanted() {
	e.mu.Lock()
	wanted := e.wanted
	e.mu.Unlock()
	if wanted {
		e.publish(e.picture())
	}
}

func (e *Engine) obey(ctx context.Context) {
	for _, command := range e.take() {
		switch command := command.(type) {
		case Confirm:
			e.confirm(command)
		case Pause:
			e.setPaused(true, "Paused by "+e.config.Operator+": nothing new starts")
		case Continue:
			e.setPaused(false, "Continued by "+e.config.Operator)
		case Accept:
			e.accept([]finding.Consent{{ID: command.Finding, Covers: command.Covers}}, command.Reason, nil)
			e.drain.SetPolicy(e.policy())
		case Inspect:
			e.inspect(ctx, command.Workload)
		case Stop:
			e.stop(ending{message: "Stopped " + cmp.Or(command.Reason, "by the operator") + ".", interrupted: true})
		}
	}
}

func (e *Engine) setPaused(paused bool, message string) {
	if e.paused != paused {
		e.paused = paused
		e.emit(Event{Type: EventOperator, Message: message})
	}
}

func (e *Engine) confirm(answer Confirm) {
	i := slices.IndexFunc(e.lanes, func(l *lane) bool { return l.question != nil && l.question.ID == answer.Question })
	if i < 0 || e.lanes[i].question.Typed != answer.Typed && e.lanes[i].question.Typed != "" {
		return
	}
	l := e.lanes[i]
	question := l.question
	l.question = nil
	if question.Kind == AskStalled {
		l.tryAgain()
		e.emitFor(l, EventOperator, "", e.config.Operator+" chose to go on waiting")
		return
	}
	e.confirmed[question.Text] = true
	e.emitFor(l, EventOperator, "", fmt.Sprintf("%s confirmed: %s", e.config.Operator, question.Text))
}

func (e *Engine) accept(findings []finding.Consent, reason string, reasons map[string]string) {
	findings = slices.DeleteFunc(slices.Clone(findings), func(c finding.Consent) bool { return e.run.Accepted.Cover(c.ID, c.Covers...) })
	if len(findings) == 0 || !e.record(new(consentTo(findings, e.config.Operator, reason, reasons))) {
		return
	}
	for _, c := range findings {
		e.emit(Event{Type: EventOperator, Object: c.ID, Message: fmt.Sprintf("%s accepted %s", e.config.Operator, c.ID)})
	}
	for _, l := range e.lanes {
		l.stalled = 0
	}
}

// The events of a few troubled pods tell as much as those of all.
const mostInspected = 4

func (e *Engine) inspect(ctx context.Context, id string) {
	workloads := e.state.Workloads()
	i := slices.IndexFunc(workloads, func(w *cluster.Workload) bool { return w.ID() == id })
	if i < 0 {
		e.inspection = &Inspection{Workload: id, Error: "It no longer exists."}
		return
	}
	w := workloads[i]
	objects := []types.UID{w.UID}
	for _, child := range e.state.Children(w.UID) {
		if child.Problem.Reason != "" {
			objects = append(objects, child.UID)
		}
	}
	// What holds a workload up can be another's pod under the same budget.
	pods := slices.Clone(w.Pods)
	if len(pods) > 0 && len(pods[0].Budgets()) > 0 {
		pods = append(pods, slices.SortedFunc(pods[0].Budgets()[0].Pods(), cluster.ComparePods)...)
	}
	for _, pod := range pods {
		if !pod.Ready() && !pod.Finished() && !slices.Contains(objects, pod.UID) && len(objects) < mostInspected {
			objects = append(objects, pod.UID)
		}
	}
	action := &cluster.ReadEvents{Namespace: w.Namespace, Objects: objects}
	e.inspecting[action] = id
	e.config.World.Start(ctx, action)
}
