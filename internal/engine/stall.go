package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/waiting"
)

// stallClock runs only while a lane waits for something with no known end. Only progress sets it back, so a wait that
// comes and goes still adds up.
type stallClock struct {
	elapsed time.Duration
	running bool
	readAt  time.Time
	// first is the most serious of the lane's own waits in the last pass, and since is when that began.
	first waiting.Wait
	since time.Time
}

func (e *Engine) stallTimeout() time.Duration {
	return cmp.Or(e.run.Settings.StallTimeout, plan.DefaultStallTimeout)
}

func (e *Engine) watchForStall(l *lane) {
	now, clock := e.state.Now, &l.stall
	if clock.running {
		clock.elapsed += now.Sub(clock.readAt)
	}
	if err := e.outbox.commitError; err != nil && e.outage.cause == "" && l.state == progress.LaneRunning {
		wait := waiting.New(waiting.ForJournal, waiting.Failing, "journal", "it cannot be copied to the cluster: "+err.Error())
		wait.Since = e.outbox.commitSince
		l.waits = append(l.waits, wait)
	}
	waiting.Sort(l.waits)
	e.announceWait(l)
	level := waiting.Timed
	if len(l.waits) > 0 {
		level = l.waits[0].Level
	}
	if l.report != nil {
		level = max(level, l.report.Level)
	}
	asking := l.question != nil && !l.isStalled()
	clock.readAt, clock.running = now, l.state == progress.LaneRunning && !e.paused && !asking && level > waiting.Timed
	if clock.running && (level == waiting.Fatal || clock.elapsed >= e.stallTimeout()) {
		l.state = progress.LaneStuck
		if l.question == nil {
			e.setQuestion(l, &waiting.Question{Kind: waiting.AskStalled, Text: e.stallHeadline(l)})
			e.monitor.EmitFor(l.Lane, progress.EventStalled, "", e.stallMessage(l))
		}
		return
	}
	if l.isStalled() {
		l.question = nil
	}
	if clock.running {
		e.wakeAt(now.Add(e.stallTimeout() - clock.elapsed))
	}
}

// announceWait dates the lane's own waits, and makes an event of a new one unless it is routine.
func (e *Engine) announceWait(l *lane) {
	clock := &l.stall
	if len(l.waits) == 0 {
		clock.first, clock.since = waiting.Wait{}, time.Time{}
		return
	}
	first := l.waits[0]
	if first.Object != clock.first.Object {
		clock.since = e.state.Now
	}
	notable := first.IsProblem() || first.Level == waiting.Timed && first.Cause != waiting.ForCall
	if notable && !first.Repeats(clock.first) && e.outage.cause == "" && l.state != progress.LaneQueued {
		e.monitor.EmitFor(l.Lane, progress.EventWaiting, first.Object, first.String())
	}
	clock.first = first
}

// waitsOf returns a lane's waits and its drain's, the most serious first, as the operator is to see them.
func (e *Engine) waitsOf(l *lane) []waiting.Wait {
	waits := slices.Clone(l.waits)
	if l.report != nil {
		waits = append(waits, l.report.Waits()...)
	}
	waiting.Sort(waits)
	for i := range waits {
		w := &waits[i]
		w.Since, w.TimedOut = cmp.Or(w.Since, l.stall.since, l.stall.readAt), l.state == progress.LaneStuck && w.Level > waiting.Timed
		if w.CanRollBack && !e.run.RollingBack {
			w.Fix += " Or roll back."
		}
	}
	return waits
}

// problemsOf returns the waits that a stalled lane is stalled on.
func (e *Engine) problemsOf(l *lane) []waiting.Wait {
	return slices.DeleteFunc(e.waitsOf(l), func(w waiting.Wait) bool { return !w.IsProblem() })
}

func (e *Engine) stallHeadline(l *lane) string {
	if l.stall.elapsed < e.stallTimeout() {
		return fmt.Sprintf("Step %s of %s cannot go on.", l.Current().ID, l.Object())
	}
	return fmt.Sprintf("Step %s of %s has made no progress for %s.", l.Current().ID, l.Object(), e.stallTimeout())
}

func (e *Engine) stallMessage(l *lane) string {
	const problemsNamed = 5
	parts, problems := []string{e.stallHeadline(l)}, e.problemsOf(l)
	for _, w := range problems[:min(len(problems), problemsNamed)] {
		parts = append(parts, display.Sentence(w.String()))
		if w.Fix != "" {
			parts = append(parts, w.Fix)
		}
		if w.Finding != "" {
			parts = append(parts, "The finding is "+w.Finding+".")
		}
	}
	if more := len(problems) - problemsNamed; more > 0 {
		parts = append(parts, fmt.Sprintf("There are %d more.", more))
	}
	return strings.Join(parts, " ")
}
