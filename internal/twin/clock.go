package twin

import (
	"context"
	"slices"
	"time"
)

// tick is how long a request or a controller's reaction takes. Events fall on whole ticks, so that a large cluster
// has many in each instant and not many instants.
const tick = 20 * time.Millisecond

// timerBatch is the events of one time, in the order in which they were set.
type timerBatch struct {
	at     time.Time
	events []func()
}

// timerQueue has the latest instant first, since most events are set for the near future.
type timerQueue []timerBatch

func (a *timerQueue) add(at time.Time, do func()) {
	i, known := slices.BinarySearchFunc(*a, at, func(in timerBatch, at time.Time) int { return at.Compare(in.at) })
	if !known {
		*a = slices.Insert(*a, i, timerBatch{at: at})
	}
	(*a)[i].events = append((*a)[i].events, do)
}

// next is nil if nothing is going to happen.
func (a *timerQueue) next() *timerBatch {
	if len(*a) == 0 {
		return nil
	}
	return &(*a)[len(*a)-1]
}

// After runs do once d of virtual time has passed, inside a Wait or an Advance.
func (t *Twin) After(d time.Duration, do func()) {
	t.timers.add(t.state.Now.Add(max(d, 0)+tick-1).Truncate(tick), do)
}

// Advance lets d of virtual time pass at once, as it does while no process is running.
func (t *Twin) Advance(d time.Duration) {
	for end := t.state.Now.Add(d); ; {
		if t.runTo(t.nextInstant(end)); !t.state.Now.Before(end) {
			return
		}
	}
}

func (t *Twin) nextInstant(limit time.Time) time.Time {
	if next := t.timers.next(); next != nil && next.at.Before(limit) {
		return next.at
	}
	return limit
}

// runTo moves the clock to a time that no event precedes, and runs the events of that time.
func (t *Twin) runTo(now time.Time) {
	if now.After(t.state.Now) {
		t.state.Now = now
	}
	for due := t.timers.next(); due != nil && !due.at.After(t.state.Now); due = t.timers.next() {
		events := due.events
		t.timers = slices.Delete(t.timers, len(t.timers)-1, len(t.timers))
		for _, do := range events {
			do()
		}
	}
	t.publishCloud()
}

const (
	// A paced twin shows the time moving this often, in real time.
	frame = 100 * time.Millisecond
	// One that is this far behind, because nobody was waiting on it, does not rush to catch up.
	mostLag = 250 * time.Millisecond
)

// pacer holds virtual time to a multiple of the real clock.
type pacer struct {
	speed float64
	// due is the real time at which the present virtual instant should have been reached.
	due time.Time
}

// SetSpeed takes the place of Options.Speed from the next Wait on.
func (t *Twin) SetSpeed(speed float64) { t.pacer.speed = speed }

// sleep waits out a span of virtual time, or a frame if that is less, and returns the virtual time that has passed.
func (p *pacer) sleep(ctx context.Context, span time.Duration) time.Duration {
	if time.Since(p.due) > mostLag {
		p.due = time.Now()
	}
	span = min(span, time.Duration(float64(frame)*p.speed))
	due := p.due.Add(time.Duration(float64(span) / p.speed))
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	select {
	case <-timer.C:
		p.due = due
		return span
	case <-ctx.Done():
		return 0
	}
}

// queue is a set that keeps the order of arrival, so that the twin does not depend on the order of a map.
type queue[T comparable] struct {
	items []T
	has   map[T]bool
}

func (q *queue[T]) add(item T) {
	if q.has[item] {
		return
	}
	if q.has == nil {
		q.has = map[T]bool{}
	}
	q.has[item] = true
	q.items = append(q.items, item)
}

func (q *queue[T]) length() int { return len(q.items) }

func (q *queue[T]) pop() T {
	item := q.items[0]
	q.items = q.items[1:]
	delete(q.has, item)
	return item
}
