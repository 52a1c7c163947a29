package drain

import (
	"slices"
	"time"

	"poolmigrate/internal/cluster"
)

const (
	// inquiryPause is the time between an answer and the same question.
	inquiryPause = 2 * time.Second
	// An answer that is older than answerLife says nothing about now.
	answerLife = 5 * time.Second
)

// inquiry is a question about one workload that is put to the world again and again, such as a health check.
type inquiry struct {
	asker  *workloadDrain
	action cluster.Action
	// pending is set from the question to its answer. askedIn is the workload's epoch at the question.
	pending bool
	askedIn int
	// answer is the latest, and answerOf the epoch in which it was asked for.
	answer     *cluster.Result
	answerOf   int
	answeredAt time.Time
}

// isCurrent reports whether the latest answer is about the workload as it is now.
func (i *inquiry) isCurrent() bool {
	return i.answer != nil && i.answerOf == i.asker.epoch && i.asker.drain.state.Now.Sub(i.answeredAt) <= answerLife
}

// dueAt is when the question may be put again.
func (i *inquiry) dueAt() time.Time {
	if i.answer == nil || i.answerOf != i.asker.epoch {
		return time.Time{}
	}
	return i.answeredAt.Add(inquiryPause)
}

// poll has the question put as soon as it is due. It is for a refresh, which may not act.
func (n *nodeDrain) poll(i *inquiry) {
	switch due := i.dueAt(); {
	case i.pending:
	case n.state.Now.Before(due):
		i.asker.recheckAt(due)
	case !slices.Contains(n.toAsk, i):
		n.toAsk = append(n.toAsk, i)
	}
}

// askAll sends the questions that polls have left. A health check runs once at a time, however many workloads it is for:
// those that ask in one pass share the answer, and those that ask while it runs wait for the next.
func (n *nodeDrain) askAll() {
	d, sent := n.drainer, map[string]cluster.Action{}
	n.toAsk = slices.DeleteFunc(n.toAsk, func(i *inquiry) bool {
		probe, isProbe := i.action.(*cluster.Probe)
		switch {
		case !isProbe || i.pending:
			n.ask(i)
		case sent[probe.Check] != nil:
			d.awaitAnswer(i, sent[probe.Check])
		case d.probing[probe.Check]:
			return false
		case n.ask(i):
			sent[probe.Check], d.probing[probe.Check] = probe, true
		}
		return true
	})
}

// ask sends the question, and reports whether it was due.
func (n *nodeDrain) ask(i *inquiry) bool {
	if i.pending || n.state.Now.Before(i.dueAt()) {
		return false
	}
	n.drainer.awaitAnswer(i, i.action)
	n.report.Actions = append(n.report.Actions, i.action)
	return true
}

func (d *Drainer) awaitAnswer(i *inquiry, to cluster.Action) {
	i.pending, i.askedIn = true, i.asker.epoch
	d.inquiries[to] = append(d.inquiries[to], i)
}

// Answer takes in the result of an action of a Report's that stops no pod. It reports whether it was one. A warning is
// for the operator, if something could not be checked that the plan may have counted on.
func (d *Drainer) Answer(result cluster.Result) (ours bool, warning string) {
	if create, is := result.Action.(*cluster.CreatePullPod); is {
		return true, d.answerPull(create, result)
	}
	askers := d.inquiries[result.Action]
	delete(d.inquiries, result.Action)
	if probe, is := result.Action.(*cluster.Probe); is && askers != nil {
		delete(d.probing, probe.Check)
	}
	for _, i := range askers {
		i.asker.drain.markStale(i.asker)
		if i.pending = false; result.Fault == cluster.Unchecked && result.Message != "" && (i.answer == nil || i.answer.Fault != cluster.Unchecked) {
			warning = "Not checked for " + i.asker.view.ID + ": could not " + result.Action.String() + ": " + result.Message
		}
		i.answer, i.answerOf, i.answeredAt = new(result), i.askedIn, d.state.Now
	}
	return askers != nil, warning
}
