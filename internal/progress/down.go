package progress

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/waiting"
)

// leastOverrun is how far past its forecast even a short downtime may go before it needs a person.
const leastOverrun = time.Minute

// ForecastDowntime is how long the rehearsal had a workload down in the whole run. It is zero if that is not known.
func (m *Monitor) ForecastDowntime(id string) time.Duration { return m.forecastDowntime[id] }

func (m *Monitor) overdueAt(t *tracked) time.Time {
	forecast := m.forecastDowntime[t.ID()]
	return t.DownSince.Add(forecast + max(forecast, leastOverrun))
}

func (m *Monitor) downLongestFirst() []*tracked {
	return slices.SortedFunc(maps.Keys(m.down), func(a, b *tracked) int {
		return cmp.Or(a.DownSince.Compare(b.DownSince), cmp.Compare(a.ID(), b.ID()))
	})
}

// AnnounceOverdue has an event for each downtime that has outlasted its forecast by far. It returns when the next may,
// or the zero time.
func (m *Monitor) AnnounceOverdue() (next time.Time) {
	for _, t := range m.downLongestFirst() {
		switch due := m.overdueAt(t); {
		case t.alarmed:
		case m.state.Now.Before(due):
			next = cluster.Earlier(next, due)
		default:
			t.alarmed = true
			m.Emit(Event{Type: EventDown, Object: t.ID(), Message: m.downWait(t).String()})
		}
	}
	return next
}

func (m *Monitor) downWaits() []waiting.Wait {
	var waits []waiting.Wait
	for _, t := range m.downLongestFirst() {
		waits = append(waits, m.downWait(t))
	}
	return waits
}

func (m *Monitor) downWait(t *tracked) waiting.Wait {
	wait := waiting.New(waiting.ForDowntime, waiting.Untimed, t.ID(), "it has been down since "+display.Clock(t.DownSince))
	if forecast := m.forecastDowntime[t.ID()]; forecast > 0 {
		wait.Reason += ", and the forecast was " + display.Duration(forecast)
	}
	if wait.Since = t.DownSince; t.alarmed {
		wait.Level, wait.Fix = waiting.Blocked, "Look at its pods' events and logs."
	}
	return wait
}
