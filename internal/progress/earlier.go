package progress

import (
	"maps"
	"slices"
	"time"

	"poolmigrate/internal/history"
)

// Earlier is what is known of a run's invocations so far, beyond its journal.
type Earlier struct {
	// Events are this machine's log, and Notable those that the change record needs from any machine.
	Events, Notable []Event
	// Workloads are by ID. None is DownSince any time.
	Workloads []WorkloadRecord
	// Elsewhere is set if another machine made the last invocation, and Incomplete if what it saw is not all known.
	Elsewhere, Incomplete bool
}

// Recall joins this machine's event log with what was last published in the cluster, which may be nil.
func Recall(run *history.Run, events []Event, published *Published) Earlier {
	e := Earlier{Events: events, Notable: notable(events, published)}
	latest := map[string]WorkloadRecord{}
	var pending []string
	for i, event := range events {
		if event.Workload != nil {
			if latest[event.Workload.ID()] = *event.Workload; !event.Workload.DownSince.IsZero() {
				pending = append(pending, event.Workload.ID())
			}
		}
		// A process that was killed saw its open downtimes last until its last event.
		if i+1 == len(events) || events[i+1].Type == EventStarted {
			for _, id := range pending {
				latest[id] = latest[id].closedAt(event.Time)
			}
			pending = nil
		}
	}
	if n := len(run.Invocations); n > 0 {
		e.Elsewhere = !slices.ContainsFunc(events, func(event Event) bool {
			return event.Type == EventStarted && event.Time.Sub(run.Invocations[n-1].Time).Abs() < time.Millisecond
		})
		e.Incomplete = e.Elsewhere && (published == nil || !published.Ended || published.Time.Before(run.Updated) || published.Omitted > 0)
	}
	if published != nil {
		for _, w := range published.Workloads {
			// Of this machine's own invocation, the status adds only how long a killed process saw a downtime last.
			if theirs := w.closedAt(published.Time); theirs.DowntimeSeconds > latest[w.ID()].DowntimeSeconds || e.Elsewhere && theirs.DowntimeSeconds == latest[w.ID()].DowntimeSeconds {
				latest[w.ID()] = theirs
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(latest)) {
		record := latest[id]
		record.LowerBound = record.LowerBound || e.Incomplete
		e.Workloads = append(e.Workloads, record)
	}
	return e
}

func (w WorkloadRecord) closedAt(at time.Time) WorkloadRecord {
	if !w.DownSince.IsZero() {
		w.DowntimeSeconds += max(at.Sub(w.DownSince), 0).Seconds()
		w.DownSince, w.LowerBound = time.Time{}, true
	}
	return w
}

func (e Event) isNotable() bool { return e.Type == EventStalled || e.Type == EventDown || e.LeftBehind }

// notable lists the notable events, each once and in the order of time.
func notable(events []Event, published *Published) []Event {
	found := slices.DeleteFunc(slices.Clone(events), func(e Event) bool { return !e.isNotable() })
	if published == nil {
		return found
	}
	for _, theirs := range published.Notable {
		same := func(e Event) bool {
			return e.Time.Equal(theirs.Time) && e.Type == theirs.Type && e.Pool == theirs.Pool && e.Object == theirs.Object
		}
		if !slices.ContainsFunc(found, same) {
			found = append(found, theirs)
		}
	}
	slices.SortStableFunc(found, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return found
}
