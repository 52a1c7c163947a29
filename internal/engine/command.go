package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
)

// Command is the operator's word to a running engine.
type Command interface{ command() }

type (
	// Confirm says yes to a question. For AskStalled it means: try again, and wait another stall timeout.
	Confirm struct {
		Question int
		Typed    string
	}
	// Pause keeps anything new from starting until Continue. What is under way goes on.
	Pause struct{}
	// Continue ends a Pause.
	Continue struct{}
	// Accept accepts one finding, by its exact ID, for the rest of the run.
	Accept struct {
		finding.Consent
		Reason string
	}
	// Inspect asks for the Kubernetes events of the workload with this ID.
	Inspect struct{ Workload string }
	// Stop ends the invocation cleanly, leaving the run to be resumed or rolled back.
	Stop struct{ Reason string }
)

func (Confirm) command()  {}
func (Pause) command()    {}
func (Continue) command() {}
func (Accept) command()   {}
func (Inspect) command()  {}
func (Stop) command()     {}

func (e *Engine) applyCommands(ctx context.Context) {
	for _, command := range e.mailbox.take() {
		switch command := command.(type) {
		case Confirm:
			e.confirm(command)
		case Pause:
			e.setPaused(true, "Paused by "+e.config.Operator+": nothing new starts")
		case Continue:
			e.setPaused(false, "Continued by "+e.config.Operator)
		case Accept:
			e.accept([]finding.Consent{command.Consent}, command.Reason, nil)
			e.drainer.SetAccepted(e.run.Accepted)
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
		e.monitor.Emit(progress.Event{Type: progress.EventOperator, Message: message})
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
	if question.Kind == waiting.AskStalled {
		l.tryAgain()
		e.monitor.EmitFor(l.Lane, progress.EventOperator, "", e.config.Operator+" chose to go on waiting")
		return
	}
	l.confirmed[confirmation{question.Kind, question.Subject}] = true
	e.monitor.EmitFor(l.Lane, progress.EventOperator, "", fmt.Sprintf("%s confirmed: %s", e.config.Operator, question.Text))
}

func (e *Engine) accept(findings []finding.Consent, reason string, reasons map[string]string) {
	findings = slices.DeleteFunc(slices.Clone(findings), func(c finding.Consent) bool { return e.run.Accepted.Cover(c.ID, c.Covers...) })
	if len(findings) == 0 || !e.record(new(history.NewAccepted(findings, e.config.Operator, reason, reasons))) {
		return
	}
	for _, c := range findings {
		e.monitor.Emit(progress.Event{Type: progress.EventOperator, Object: c.ID, Message: fmt.Sprintf("%s accepted %s", e.config.Operator, c.ID)})
	}
	for _, l := range e.lanes {
		l.stall.elapsed = 0
	}
}

// The events of a few troubled pods tell as much as those of all.
const mostInspected = 4

func (e *Engine) inspect(ctx context.Context, id string) {
	workloads := e.state.Workloads()
	i := slices.IndexFunc(workloads, func(w *cluster.Workload) bool { return w.ID() == id })
	if i < 0 {
		e.inspection = &progress.Inspection{Workload: id, Error: "It no longer exists."}
		return
	}
	w := workloads[i]
	objects := []types.UID{w.UID}
	for _, child := range e.state.Children(w.UID) {
		if child.Problem.Code != "" {
			objects = append(objects, child.UID)
		}
	}
	// What holds a workload up can be another's pod under the same PDB.
	pods := slices.Clone(w.Pods)
	if len(pods) > 0 && len(pods[0].PDBs()) > 0 {
		pods = append(pods, slices.SortedFunc(pods[0].PDBs()[0].Pods(), cluster.ComparePods)...)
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
