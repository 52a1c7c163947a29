package progress

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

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
	// awaitingUpdate are its pods that an update in place may still move.
	awaitingUpdate []*cluster.Pod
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

func servingPods(w *cluster.Workload) int {
	ready := 0
	for _, pod := range w.Pods {
		if pod.Serving() {
			ready++
		}
	}
	return ready
}

// Follow starts the records of workloads. Jobs and bare pods have no replicas to keep up, so they get none.
func (m *Monitor) Follow(workloads []*cluster.Workload) {
	for _, w := range workloads {
		if m.followed[w] != nil || workload.LifecycleOf(m.state, w) != workload.Replicated {
			continue
		}
		t := m.records[w.ID()]
		if t == nil {
			replicas, scaled := m.state.Replicas(w)
			if !scaled {
				replicas = len(w.Pods)
			}
			t = &tracked{WorkloadRecord: WorkloadRecord{Namespace: w.Namespace, Kind: w.Kind, Name: w.Name, Replicas: replicas, MinReady: servingPods(w)}}
			m.records[w.ID()] = t
			m.report(t)
		}
		t.workload, t.served, m.followed[w] = w, t.served || t.Moves > 0 && t.MinReady > 0, t
		m.observeWorkload(t)
	}
}

// Observe brings the records up to date.
func (m *Monitor) Observe(changes cluster.Changes) {
	for _, w := range changes.Workloads {
		t := m.followed[w]
		if t == nil && w.Owner == nil && m.records[w.ID()] != nil {
			// A custom kind's workload comes back as a new value after a moment with no pods.
			m.Follow([]*cluster.Workload{w})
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
	case (!down || unwanted) && !t.downSince.IsZero():
		t.endDowntime(m.state.Now)
		m.report(t)
	case down && !unwanted && t.served && t.downSince.IsZero():
		t.downSince = m.state.Now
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
	t.DowntimeSeconds += now.Sub(t.downSince).Seconds()
	t.downSince, t.unreported = time.Time{}, true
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
			m.report(t)
		}
	}
}

func (m *Monitor) report(t *tracked) {
	t.unreported = false
	record := t.WorkloadRecord
	m.Emit(Event{
		Type: EventWorkload, Object: t.ID(), Workload: &record,
		Message: fmt.Sprintf("%s: at least %d of %d ready so far", t.ID(), t.MinReady, t.Replicas),
	})
}

// closeRecords ends the downtimes that are still open, since nothing is observed from here on.
func (m *Monitor) closeRecords() []WorkloadRecord {
	records := make([]WorkloadRecord, 0, len(m.records))
	for _, id := range slices.Sorted(maps.Keys(m.records)) {
		t := m.records[id]
		if !t.downSince.IsZero() {
			t.endDowntime(m.state.Now)
		}
		if t.unreported {
			m.report(t)
		}
		records = append(records, t.WorkloadRecord)
	}
	return records
}

// countDepartures counts a pod as moved if it stops on a node that is being drained, which leaves out a rollout
// elsewhere in the pool. A pod is kept until it is gone, since news of its node can come after its own.
func (m *Monitor) countDepartures(t *tracked) {
	if len(m.updates) == 0 {
		return
	}
	t.awaitingUpdate = slices.DeleteFunc(t.awaitingUpdate, func(pod *cluster.Pod) bool {
		node := m.state.Node(pod.Node)
		stopped := pod.Gone() || pod.Terminating() || node == nil
		if stopped && isBeingDrained(node) {
			m.CountMove(t.workload)
			return true
		}
		return pod.Gone() || !stopped
	})
	for _, pod := range t.workload.Pods {
		if m.updates[pod.Pool()].Any() && pod.Live() && pod.Movable() {
			t.awaitingUpdate = append(t.awaitingUpdate, pod)
		}
	}
}

func isBeingDrained(node *cluster.Node) bool {
	evicts := func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }
	return node == nil || node.Unschedulable || slices.ContainsFunc(node.Taints, evicts)
}

// WatchUpdate starts to follow the workloads of a pool that is updated in place, unless they are followed already.
func (m *Monitor) WatchUpdate(pool *plan.Pool) {
	if _, watched := m.updates[pool.Name]; !watched {
		m.updates[pool.Name] = pool.Disruption(m.run.Direction())
		m.Follow(m.state.WorkloadsOn(pool.Name))
	}
}

// awaitsUpdate reports whether GKE has yet to empty the node.
func (m *Monitor) awaitsUpdate(node *cluster.Node) bool {
	disruption := m.updates[node.Pool()]
	if len(disruption.Drains) == 0 {
		return false
	}
	step := m.run.Lane(node.Pool()).Step(plan.Update)
	// A node's time is in whole seconds.
	isOld := step == nil || node.Created.Before(step.Started.Truncate(time.Second))
	return !step.Done() && (node.Unschedulable || disruption.Replaces && isOld)
}
