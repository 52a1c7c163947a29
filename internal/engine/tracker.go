package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/machine"
)

// tracker keeps what the workloads and the pools have been through, from what was observed and nothing else.
type tracker struct {
	records map[string]*tracked
	// followed saves spelling a workload's ID on every change.
	followed map[*cluster.Workload]*tracked
	// updates are by pool.
	updates             map[string]*update
	peakNodes, peakCPUs int
}

type tracked struct {
	WorkloadRecord
	// workload is nil for one that only an earlier invocation followed.
	workload *cluster.Workload
	// served is set once it has been seen with a ready pod. One that never was has no downtime to speak of.
	served      bool
	servedParts []types.UID
	downSince   time.Time
	// drainStart is the cordon of its latest drain, and drainsBefore the time of the drains before that.
	drainStart   time.Time
	drainsBefore float64
	unreported   bool
	// seated are its pods that an update in place may still move.
	seated []*cluster.Pod
}

func newTracker(past []Event) tracker {
	t := tracker{records: map[string]*tracked{}, followed: map[*cluster.Workload]*tracked{}, updates: map[string]*update{}}
	for _, record := range Workloads(past) {
		t.records[record.ID()] = &tracked{WorkloadRecord: record}
	}
	return t
}

// Workloads folds an event log into each workload's latest record, by ID.
func Workloads(events []Event) []WorkloadRecord {
	latest := map[string]WorkloadRecord{}
	for _, event := range events {
		if event.Workload != nil {
			latest[event.Workload.ID()] = *event.Workload
		}
	}
	records := make([]WorkloadRecord, 0, len(latest))
	for _, id := range slices.Sorted(maps.Keys(latest)) {
		records = append(records, latest[id])
	}
	return records
}

func (e *Engine) readyPods(w *cluster.Workload) int {
	ready := 0
	for _, pod := range w.Pods {
		if pod.Serving() {
			ready++
		}
	}
	return ready
}

// follow starts the records of workloads. Jobs and bare pods have no replicas to keep up, so they get none.
func (e *Engine) follow(workloads []*cluster.Workload) {
	for _, w := range workloads {
		if e.followed[w] != nil || w.Kind == cluster.KindPod || drain.RunsToCompletion(e.state, w) {
			continue
		}
		t := e.records[w.ID()]
		if t == nil {
			replicas, scaled := e.state.Replicas(w)
			if !scaled {
				replicas = len(w.Pods)
			}
			t = &tracked{WorkloadRecord: WorkloadRecord{Namespace: w.Namespace, Kind: w.Kind, Name: w.Name, Replicas: replicas, MinReady: e.readyPods(w)}}
			e.records[w.ID()] = t
			e.report(t)
		}
		t.workload, t.served, e.followed[w] = w, t.served || t.Moves > 0 && t.MinReady > 0, t
		e.observeWorkload(t)
	}
}

func (e *Engine) track(changes cluster.Changes) {
	for _, w := range changes.Workloads {
		t := e.followed[w]
		if t == nil && w.Owner == nil && e.records[w.ID()] != nil {
			// A custom kind's workload comes back as a new value after a moment with no pods.
			e.follow([]*cluster.Workload{w})
		} else if t != nil && t.workload == w {
			e.observeWorkload(t)
		}
	}
	if changes.Nodes || e.peakNodes == 0 {
		e.observePools()
	}
}

func (e *Engine) observeWorkload(t *tracked) {
	e.countDepartures(t)
	w := t.workload
	replicas, scaled := e.state.Replicas(w)
	unwanted := scaled && replicas == 0 || w.Owner != nil && w.Gone()
	ready := e.readyPods(w)
	down := e.partIsDown(t) || ready == 0
	switch {
	case (!down || unwanted) && !t.downSince.IsZero():
		t.closeGap(e.state.Now)
		e.report(t)
	case down && !unwanted && t.served && t.downSince.IsZero():
		t.downSince = e.state.Now
	}
	t.served = t.served || ready > 0
	if ready < t.MinReady && !unwanted {
		t.MinReady = ready
		e.report(t)
	}
}

// partIsDown reports whether one of a custom kind's parts has lost its last ready pod.
func (e *Engine) partIsDown(t *tracked) bool {
	down := false
	for _, part := range e.state.Parts(t.workload) {
		serves := slices.ContainsFunc(t.workload.Pods, func(pod *cluster.Pod) bool { return pod.Owner() == part && pod.Serving() })
		served := slices.Contains(t.servedParts, part.UID)
		if serves && !served {
			t.servedParts = append(t.servedParts, part.UID)
		}
		down = down || served && !serves
	}
	return down
}

func (t *tracked) closeGap(now time.Time) {
	t.DowntimeSeconds += now.Sub(t.downSince).Seconds()
	t.downSince, t.unreported = time.Time{}, true
}

func (e *Engine) observePools() {
	nodes, cpus := 0, 0
	for _, l := range e.lanes {
		for _, name := range l.poolNames() {
			if in, pool := e.state.NodesOf(name), e.state.Pools[name]; len(in) > 0 && pool != nil {
				shape, _ := machine.Lookup(e.state.Facts, in[0].Zone(), machine.TypeOf(pool.Spec.GetConfig()))
				nodes, cpus = nodes+len(in), cpus+len(in)*shape.CPUs
			}
		}
	}
	e.peakNodes, e.peakCPUs = max(e.peakNodes, nodes), max(e.peakCPUs, cpus)
}

func (e *Engine) countMove(w *cluster.Workload) {
	if t := e.followed[w]; t != nil {
		t.Moves++
		t.unreported = true
	}
}

func (e *Engine) noteWhole(l *lane, workloads []*cluster.Workload) {
	since := l.story.DrainingSince
	for _, w := range workloads {
		if t := e.followed[w]; t != nil && !since.IsZero() {
			if !t.drainStart.Equal(since) {
				t.drainStart, t.drainsBefore = since, t.DrainSeconds
			}
			t.DrainSeconds = t.drainsBefore + e.state.Now.Sub(since).Seconds()
			e.report(t)
		}
	}
}

func (e *Engine) report(t *tracked) {
	t.unreported = false
	record := t.WorkloadRecord
	e.emit(Event{
		Type: EventWorkload, Object: t.ID(), Workload: &record,
		Message: fmt.Sprintf("%s: at least %d of %d ready so far", t.ID(), t.MinReady, t.Replicas),
	})
}

// closeRecords ends the gaps that are still open, since nothing is observed from here on.
func (e *Engine) closeRecords() []WorkloadRecord {
	records := make([]WorkloadRecord, 0, len(e.records))
	for _, id := range slices.Sorted(maps.Keys(e.records)) {
		t := e.records[id]
		if !t.downSince.IsZero() {
			t.closeGap(e.state.Now)
		}
		if t.unreported {
			e.report(t)
		}
		records = append(records, t.WorkloadRecord)
	}
	return records
}
