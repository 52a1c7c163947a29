package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

func (e *Engine) stallTimeout() time.Duration {
	return cmp.Or(e.run.Settings.StallTimeout, plan.DefaultStallTimeout)
}

// watchForStall keeps a lane's stall clock. It runs only while something with no known end is awaited, and only progress
// sets it back, so a wait that comes and goes still adds up.
func (e *Engine) watchForStall(l *lane) {
	now := e.state.Now
	if l.stalling {
		l.stalled += now.Sub(l.lookedAt)
	}
	if e.commitError != nil && e.outage == "" && l.state == LaneRunning {
		l.waits = append(l.waits, e.commitWait())
	}
	slices.SortStableFunc(l.waits, drain.CompareWaits)
	e.tell(l)

	asking := l.question != nil && l.question.Kind != AskStalled
	active := l.state == LaneRunning && !e.paused && !asking
	halted := len(l.waits) > 0 && l.waits[0].Halt || l.report != nil && l.report.Halted
	l.lookedAt = now
	l.stalling = active && (slices.ContainsFunc(l.waits, func(w drain.Wait) bool { return !w.Patient }) || l.report != nil && l.report.Stalling)
	switch stuck := active && (halted || l.stalling && l.stalled >= e.stallTimeout()); {
	case stuck:
		l.state = LaneStuck
		e.noteStuck(l)
	case l.question != nil && !asking:
		l.question = nil
	}
	if l.stalling && l.state != LaneStuck {
		e.wakeAt(now.Add(e.stallTimeout() - l.stalled))
	}
}

func (e *Engine) commitWait() drain.Wait {
	return drain.Wait{Object: "journal", Reason: "it cannot be copied to the cluster: " + e.commitError.Error(), Since: e.commitSince, Trouble: true}
}

// tell dates the lane's own waits, and makes an event of a new one that is worth it.
func (e *Engine) tell(l *lane) {
	if len(l.waits) == 0 {
		l.told, l.waitsSince = "", time.Time{}
		return
	}
	first := l.waits[0]
	text := first.Object + ": " + first.Reason
	if l.waitsSince.IsZero() || !strings.HasPrefix(l.told, first.Object) {
		l.waitsSince = e.state.Now
	}
	routine := l.story.Pending() != nil && (l.call.refusal == nil || l.story.Pending().State == history.Running) || e.state.Now.Before(e.quietUntil)
	// A busy cluster names another operation each time, which is no news.
	gist := text
	if l.call.refusal != nil && l.call.refusal.Fault == cluster.Busy {
		gist = first.Object + ": busy"
	}
	if gist != l.told && e.outage == "" && l.state != LaneQueued && (first.Trouble || first.Patient && (!routine || e.rolling(l))) {
		e.emitFor(l, EventWaiting, first.Object, text)
	}
	l.told = gist
}

// noteStuck announces a lane that has just got stuck. Its question doubles as the mark that it has been announced.
func (e *Engine) noteStuck(l *lane) {
	if l.question == nil {
		e.questions++
		l.question = &Question{ID: e.questions, Kind: AskStalled, Lane: l.name, Step: l.stepID(), Text: e.stuckHeadline(l) + "."}
		e.emitFor(l, EventStalled, "", e.stuckMessage(l))
	}
}

// allWaits are a lane's waits and its drain's, the most pressing first.
func (l *lane) allWaits() []Wait {
	all := slices.Clone(l.waits)
	if l.report != nil {
		all = append(all, l.report.Waits()...)
	}
	slices.SortStableFunc(all, drain.CompareWaits)
	waits := make([]Wait, len(all))
	for i, w := range all {
		waits[i] = Wait{
			Object: w.Object, Pod: w.Pod, Reason: w.Reason, Fix: w.Fix, Since: cmp.Or(w.Since, l.waitsSince, l.lookedAt),
			Trouble: w.Trouble, Hopeless: w.Hopeless, Finding: w.Finding, Covers: w.Covers, Obstacle: w.Obstacle,
		}
		if l.back {
			waits[i].Fix = w.FixGoingBack()
		}
		if l.state == LaneStuck && !w.Patient {
			waits[i].Trouble = true
		}
	}
	return waits
}

// causes are the waits that a stuck lane is stuck on.
func (l *lane) causes() []Wait {
	return slices.DeleteFunc(l.allWaits(), func(w Wait) bool { return !w.Trouble })
}

func (e *Engine) stuckHeadline(l *lane) string {
	if l.stalled < e.stallTimeout() {
		return fmt.Sprintf("Step %s of %s cannot go on", l.stepID(), l.object())
	}
	return fmt.Sprintf("Step %s of %s has made no progress for %s", l.stepID(), l.object(), e.stallTimeout())
}

const causesNamed = 5

func (e *Engine) stuckMessage(l *lane) string {
	parts := []string{e.stuckHeadline(l) + "."}
	causes := l.causes()
	for _, w := range causes[:min(len(causes), causesNamed)] {
		parts = append(parts, strings.TrimRight(w.Object+": "+w.Reason, ". ")+".")
		if w.Fix != "" {
			parts = append(parts, w.Fix)
		}
		if w.Finding != "" {
			parts = append(parts, "The finding is "+w.Finding+".")
		}
	}
	if more := len(causes) - causesNamed; more > 0 {
		parts = append(parts, fmt.Sprintf("There are %d more.", more))
	}
	return strings.Join(parts, " ")
}

// judge ends the invocation when no lane can do any more.
func (e *Engine) judge(finished bool) {
	if e.ending != nil {
		return
	}
	if finished {
		e.judgeFinished()
		return
	}
	if slices.ContainsFunc(e.lanes, func(l *lane) bool { return l.state == LaneRunning || l.state == LaneStuck && e.config.Attended }) {
		return
	}
	var end ending
	var messages []string
	for _, l := range e.lanes {
		if l.state == LaneStuck {
			end.stalls, messages = append(end.stalls, l.causes()...), append(messages, e.stuckMessage(l))
		}
	}
	switch {
	case messages != nil && e.config.OnStall != nil && e.config.OnStall(end.stalls):
		for _, l := range e.lanes {
			l.stalled, l.stalling = 0, false
		}
		e.wakeAt(e.state.Now)
		return
	case messages != nil:
		end.message = strings.Join(messages, " ")
	case e.pastDeadline():
		end.message = "Stopped at the deadline, " + e.config.Gates.Deadline.UTC().Format("2006-01-02 15:04:05 MST") + "."
	default:
		end.message = "Stopped after step " + e.config.Gates.Until + ", as --until asked."
	}
	e.stop(end)
}

// judgeFinished holds the end back until the cluster knows of it, or its record there would block the next run.
func (e *Engine) judgeFinished() {
	switch {
	case !e.uncommitted:
		e.stop(ending{finished: true})
	case e.state.Now.Sub(e.commitSince) >= e.stallTimeout():
		e.stop(ending{message: "Every step is done, but the journal cannot be copied to the cluster: " + e.commitError.Error() + "."})
	}
}
