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

// ask sends the question, if it is due.
func (n *nodeDrain) ask(i *inquiry) {
	if i.pending || n.state.Now.Before(i.dueAt()) {
		return
	}
	i.pending, i.askedIn = true, i.asker.epoch
	n.drainer.inquiries[i.action] = i
	n.report.Actions = append(n.report.Actions, i.action)
}

// Answer takes in the result of an action of a Report's that stops no pod. It reports whether it was one. A warning is
// for the operator, if something could not be checked that the plan may have counted on.
func (d *Drainer) Answer(result cluster.Result) (ours bool, warning string) {
	if create, is := result.Action.(*cluster.CreatePullPod); is {
		return true, d.answerPull(create, result)
	}
	i := d.inquiries[result.Action]
	if i == nil {
		return false, ""
	}
	delete(d.inquiries, result.Action)
	i.asker.drain.markStale(i.asker)
	if i.pending = false; result.Fault == cluster.Unchecked && result.Message != "" && (i.answer == nil || i.answer.Fault != cluster.Unchecked) {
		warning = "Not checked for " + i.asker.view.ID + ": could not " + result.Action.String() + ": " + result.Message
	}
	i.answer, i.answerOf, i.answeredAt = &result, i.askedIn, d.state.Now
	return true, warning
}
