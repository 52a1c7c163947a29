package tui

import (
	"slices"

	"poolmigrate/internal/engine"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/waiting"
	"poolmigrate/tui/internal/paint"
)

// questionState is where the operator stands with the engine's latest question.
type questionState struct {
	// typed is nil until there has been a question.
	typed *field
	id    int
	// answered hides a question that the status still has. aside hides one until the operator asks for it.
	answered, aside, mistyped bool
	scroll                    scroll
}

func (p *runPage) noticeQuestion() {
	q := p.status.Question
	if q == nil || p.stopping || p.asking.typed != nil && q.ID == p.asking.id {
		return
	}
	p.asking = questionState{id: q.ID, typed: newField("")}
	p.asking.typed.changed = func() { p.asking.mistyped = false }
	p.root.ring()
}

// unanswered is the question that waits for the operator, if one does.
func (p *runPage) unanswered() *waiting.Question {
	if p.asking.typed == nil || p.asking.answered {
		return nil
	}
	return p.status.Question
}

// question is the one on the screen, if any.
func (p *runPage) question() *waiting.Question {
	if p.asking.aside || p.root.dialog != nil {
		return nil
	}
	return p.unanswered()
}

func (p *runPage) answer() {
	p.asking.answered = true
	p.execution.Send(engine.Confirm{Question: p.asking.id, Typed: p.asking.typed.text()})
}

// answers are the keys of the question. Enter is never a yes by itself, and neither is a y that is being held down.
func (p *runPage) answers() []binding {
	q := p.unanswered()
	later := func() { p.asking.aside = true }
	switch {
	case q == nil:
		return nil
	case p.asking.aside:
		return []binding{bind("a", "answer the question", func() { p.asking.aside = false })}
	}
	var keys []binding
	switch {
	case q.Typed != "":
		keys = []binding{bind("enter", "confirm the name", func() {
			if p.asking.typed.text() == q.Typed {
				p.answer()
			} else {
				p.asking.mistyped = true
			}
		}), bind("esc", "not now: look around, roll back or stop", later)}
	case q.Kind == waiting.AskStalled:
		keys = slices.Concat([]binding{bind("w", "wait and try again", p.answer).or("y")}, p.acceptKey(q.Waits), p.exits(),
			[]binding{bind("esc", "put the question aside", later).quiet()})
	default:
		keys = p.root.yesOrNo(func() {
			if q.Kind != waiting.AskDelete || !p.root.repeated {
				p.answer()
			}
		}, later)
	}
	return append(keys, when(p.asking.scroll.position() != nil, p.asking.scroll.textKeys()[:2]...)...)
}

// acceptKey offers to accept the first finding that would end one of the waits.
func (p *runPage) acceptKey(waits []waiting.Wait) []binding {
	i := slices.IndexFunc(waits, func(w waiting.Wait) bool { return w.Finding != "" })
	if i < 0 {
		return nil
	}
	id := waits[i].Finding
	return []binding{bind("a", "accept", func() {
		p.root.askReason(p.task, finding.KindOf(id), "Accept a finding", id+", for the rest of the run", "", func(reason string) {
			p.execution.Send(engine.Accept{Consent: waits[i].Consent(), Reason: reason})
			p.root.notice = paint.Good.Text("✓ Accepted " + id)
		})
	}).explained("accept " + id)}
}

func (p *runPage) questionBox(width, height int) []paint.Line {
	q := p.question()
	if q == nil {
		return nil
	}
	inside, tone := width-paint.BoxMargin, paint.Warn
	if q.Kind == waiting.AskDelete || q.Kind == waiting.AskStalled {
		tone = paint.Bad
	}
	body := append(paint.Strong.Wrap(q.Text, inside), paragraphs(paint.Plain, q.Detail, inside)...)
	for _, wait := range q.Waits {
		body = append(body, p.waitText(wait, inside)...)
	}
	if estimate := p.status.RollbackEstimate; estimate != nil {
		body = append(body, paint.Accent.Wrap(estimate.String(), inside)...)
	}
	if estimate := p.status.RollbackAfterDelete; estimate != nil {
		body = append(body, paint.Warn.Wrap(estimate.Sentences("After the deletion it"), inside)...)
	}
	foot := []paint.Line{hints(p.answers(), inside)[1:]}
	if q.Typed != "" {
		instruction := paint.Plain.Wrap("Type "+q.Typed+" and press Enter to confirm.", inside)
		if p.asking.mistyped {
			instruction = paint.Bad.Wrap("Not confirmed. Type "+q.Typed+" exactly, then press Enter.", inside)
		}
		foot = slices.Concat(instruction, []paint.Line{paint.Join(pointer(true), p.asking.typed.view(inside-2))})
	}
	body = p.asking.scroll.text(body, height-2-len(foot))
	title := q.Step
	if p.execution.rehearsal {
		title += " (rehearsal: nothing real happens)"
	}
	return paint.Box(tone, title, p.asking.scroll.position(), slices.Concat(body, foot), width)
}
