package progress

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/workload"
)

type tracked struct {
	WorkloadRecord
	// workload is nil for one that only an earlier invocation followed.
	workload *cluster.Workload
	// served is set once it has been seen with a ready pod. One that never was has no downtime to speak of.
	served      bool
	servedParts []types.UID
	// moving is set from a cordon until it is available again. Its record is a lower bound meanwhile, and so stays one
	// if the process dies.
	moving bool
	// alarmed is set once its present downtime has had an EventDown.
	alarmed bool
	// drainStart is the cordon of its latest drain, and drainsBefore the time of the drains before that.
	drainStart   time.Time
	drainsBefore float64
	unreported   bool
	// awaitingUpdate are its pods that an update in place may still move.
	awaitingUpdate []*cluster.Pod
}

func servingPods(w *cluster.Workload) int {
	ready := 0
	for pod, count := range w.Distinct() {
		if pod.Serving() {
			ready += count
		}
	}
	return ready
}

// Follow notes that workloads may be moved from now on.
func (m *Monitor) Follow(workloads []*cluster.Workload) {
	for _, w := range workloads {
		if t := m.track(w); t != nil && !t.moving {
			t.moving = true
			m.report(t)
		}
	}
}

// track starts a workload's record, unless it has one. Jobs and bare pods have no replicas to keep up, so they get none.
func (m *Monitor) track(w *cluster.Workload) *tracked {
	if m.followed[w] != nil || workload.LifecycleOf(m.state, w) != workload.Replicated {
		return m.followed[w]
	}
	t := m.records[w.ID()]
	if t == nil {
		replicas, scaled := m.state.Replicas(w)
		if !scaled {
			replicas = len(w.Pods)
		}
		t = &tracked{WorkloadRecord: WorkloadRecord{Namespace: w.Namespace, Kind: w.Kind, Name: w.Name, Replicas: replicas, MinReady: servingPods(w)}}
		m.records[w.ID()] = t
	}
	t.workload, m.followed[w] = w, t
	t.served = t.served || t.MinReady > 0 || t.DowntimeSeconds > 0 || t.Moves > 0 && m.run.Baselines[w.UID].Unavailable == 0
	m.observeWorkload(t)
	return t
}

// resumeRecords watches again what earlier invocations moved, since any of it may still be down.
func (m *Monitor) resumeRecords() {
	if len(m.records) == 0 && !m.earlier.Incomplete {
		return
	}
	for _, w := range m.state.Workloads() {
		known := m.records[w.ID()] != nil
		moved := m.earlier.Incomplete && slices.ContainsFunc(m.run.AllLanes, func(lane *history.Lane) bool { return lane.Moved.Has(w) })
		if !known && !moved {
			continue
		}
		if t := m.track(w); t != nil && moved {
			t.LowerBound, t.served = true, t.served || m.run.Baselines[w.UID].Unavailable == 0
			m.observeWorkload(t)
		}
	}
	if m.earlier.Elsewhere {
		// From here on, this machine's log has all that is known.
		for _, id := range slices.Sorted(maps.Keys(m.records)) {
			m.report(m.records[id])
		}
	}
}

// NoteUnobserved says that the cluster cannot be read, so that downtime of what is moving may be missed.
func (m *Monitor) NoteUnobserved() {
	for _, t := range m.records {
		t.LowerBound = t.LowerBound || t.moving
	}
}

// Observe brings the records up to date.
func (m *Monitor) Observe(changes cluster.Changes) {
	for _, w := range changes.Workloads {
		t := m.followed[w]
		if t == nil && w.Owner == nil && m.records[w.ID()] != nil {
			// A custom kind's workload comes back as a new value after a moment with no pods.
			m.track(w)
		} else if t != nil && t.workload == w {
			m.observeWorkload(t)
		}
	}
	if changes.Nodes || m.peakNodes == 0 {
		m.observePools()
	}
}

func (m *Monitor) observeWorkload(t *tracked) {
	m.countDepartures(t)
	w := t.workload
	replicas, scaled := m.state.Replicas(w)
	unwanted := scaled && replicas == 0 || w.Owner != nil && w.Gone()
	ready := servingPods(w)
	down := m.partIsDown(t) || ready == 0
	switch {
	case (!down || unwanted) && !t.DownSince.IsZero():
		t.endDowntime(m.state.Now)
		delete(m.down, t)
		m.report(t)
	case down && !unwanted && t.served && t.DownSince.IsZero():
		t.DownSince, t.alarmed, t.MinReady, m.down[t] = m.state.Now, false, min(t.MinReady, ready), true
		m.report(t)
	}
	t.served = t.served || ready > 0
	if ready < t.MinReady && !unwanted {
		t.MinReady = ready
		m.report(t)
	}
}

// partIsDown reports whether one of a custom kind's parts has lost its last ready pod.
func (m *Monitor) partIsDown(t *tracked) bool {
	down := false
	for _, part := range m.state.Parts(t.workload) {
		serves := slices.ContainsFunc(t.workload.Pods, func(pod *cluster.Pod) bool { return pod.Owner() == part && pod.Serving() })
		served := slices.Contains(t.servedParts, part.UID)
		if serves && !served {
			t.servedParts = append(t.servedParts, part.UID)
		}
		down = down || served && !serves
	}
	return down
}

func (t *tracked) endDowntime(now time.Time) {
	t.DowntimeSeconds += now.Sub(t.DownSince).Seconds()
	t.DownSince, t.unreported = time.Time{}, true
}

func (m *Monitor) observePools() {
	nodes, cpus := 0, 0
	for _, lane := range m.run.AllLanes {
		for _, name := range lane.PoolNames() {
			if in, pool := m.state.NodesOf(name), m.state.Pools[name]; len(in) > 0 && pool != nil {
				shape, _ := machine.Lookup(m.state.Facts, in[0].Zone(), machine.TypeOf(pool.Spec.GetConfig()))
				nodes, cpus = nodes+len(in), cpus+len(in)*shape.CPUs
			}
		}
	}
	m.peakNodes, m.peakCPUs = max(m.peakNodes, nodes), max(m.peakCPUs, cpus)
}

// CountMove counts a pod of the workload as moved.
func (m *Monitor) CountMove(w *cluster.Workload) {
	if t := m.followed[w]; t != nil {
		t.Moves++
		t.unreported = true
		if !t.moving {
			t.moving = true
			m.report(t)
		}
	}
}

// NoteAvailable ends the drain time of workloads that the lane has finished moving.
func (m *Monitor) NoteAvailable(lane *history.Lane, workloads []*cluster.Workload) {
	since := lane.DrainingSince
	for _, w := range workloads {
		if t := m.followed[w]; t != nil && !since.IsZero() {
			if !t.drainStart.Equal(since) {
				t.drainStart, t.drainsBefore = since, t.DrainSeconds
			}
			t.DrainSeconds = t.drainsBefore + m.state.Now.Sub(since).Seconds()
			t.moving = false
			m.report(t)
		}
	}
}

func (t *tracked) record() WorkloadRecord {
	record := t.WorkloadRecord
	record.LowerBound = t.LowerBound || t.moving || !t.DownSince.IsZero()
	return record
}

func (m *Monitor) report(t *tracked) {
	t.unreported = false
	record, id := t.record(), t.ID()
	m.Emit(Event{
		Type: EventWorkload, Object: id, Workload: &record,
		Message: id + ": at least " + strconv.Itoa(t.MinReady) + " of " + strconv.Itoa(t.Replicas) + " ready so far",
	})
}

// closeRecords ends the downtimes that are still open, since nothing is observed from here on.
// With goesOn, pods may still be stopped by GKE or by another process.
func (m *Monitor) closeRecords(goesOn bool) []WorkloadRecord {
	records := make([]WorkloadRecord, 0, len(m.records))
	for _, id := range slices.Sorted(maps.Keys(m.records)) {
		t := m.records[id]
		if !t.DownSince.IsZero() {
			t.endDowntime(m.state.Now)
			t.LowerBound = true
		}
		if t.moving {
			t.LowerBound, t.moving, t.unreported = t.LowerBound || goesOn, false, true
		}
		if t.unreported {
			m.report(t)
		}
		records = append(records, t.WorkloadRecord)
	}
	return records
}
