package twin

import (
	"container/heap"
	"context"
	"time"
)

// tick is how long a request or a controller's reaction takes. Events fall on whole ticks, so that a large cluster
// has many in each instant and not many instants.
const tick = 20 * time.Millisecond

type event struct {
	at time.Time
	// order keeps the events of one instant in the order in which they were set.
	order int
	do    func()
}

type agenda []event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	if c := a[i].at.Compare(a[j].at); c != 0 {
		return c < 0
	}
	return a[i].order < a[j].order
}
func (a *agenda) Push(e any) { *a = append(*a, e.(event)) }
func (a *agenda) Pop() any {
	last := len(*a) - 1
	e := (*a)[last]
	(*a)[last], *a = event{}, (*a)[:last]
	return e
}

// After runs do once d of virtual time has passed, inside a Wait or an Advance.
func (t *Twin) After(d time.Duration, do func()) {
	t.scheduled++
	at := t.state.Now.Add(max(d, 0) + tick - 1).Truncate(tick)
	heap.Push(&t.agenda, event{at, t.scheduled, do})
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
	if len(t.agenda) > 0 && t.agenda[0].at.Before(limit) {
		return t.agenda[0].at
	}
	return limit
}

// runTo moves the clock to an instant that no event precedes, and runs the events of that instant.
func (t *Twin) runTo(instant time.Time) {
	if instant.After(t.state.Now) {
		t.state.Now = instant
	}
	for len(t.agenda) > 0 && !t.agenda[0].at.After(t.state.Now) {
		heap.Pop(&t.agenda).(event).do()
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

func (q *queue[T]) take() []T {
	items := q.items
	*q = queue[T]{}
	return items
}
