package progress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// Monitor follows one invocation of a run. It is for the engine's goroutine alone.
type Monitor struct {
	state   *cluster.State
	run     *history.Run
	onEvent func(Event)
	recent  []Event
	// steps are by lane. They are described once, when first needed.
	steps map[string][]StepStatus

	// records are by workload ID. followed saves spelling the ID on every change.
	records  map[string]*tracked
	followed map[*cluster.Workload]*tracked
	// down are the records of the workloads that have no ready pod now.
	down    map[*tracked]bool
	earlier Earlier
	// forecastDowntime is by workload ID.
	forecastDowntime map[string]time.Duration
	// updates are the updates in place that have begun, by pool. GKE moves those pods, so the moves have to be watched for.
	updates             map[string]plan.Disruption
	peakNodes, peakCPUs int
	// strays has those of each step.
	strays [][]Stray
	// announced is the latest rollback estimate that had an event.
	announced *RollbackEstimate

	started time.Time
	// drainedBefore is the part of the run's drain time that earlier invocations spent.
	drainedBefore time.Duration
}

const eventsKept = 300

// NewMonitor carries on from what is known of a run's earlier invocations. It gives each new event to onEvent.
func NewMonitor(state *cluster.State, run *history.Run, earlier Earlier, forecast []WorkloadRecord, onEvent func(Event)) *Monitor {
	m := &Monitor{
		state: state, run: run, onEvent: onEvent, earlier: earlier, recent: slices.Clone(earlier.Events[max(len(earlier.Events)-eventsKept, 0):]),
		steps: map[string][]StepStatus{}, updates: map[string]plan.Disruption{}, forecastDowntime: map[string]time.Duration{},
		records: map[string]*tracked{}, followed: map[*cluster.Workload]*tracked{}, down: map[*tracked]bool{},
	}
	for _, record := range earlier.Workloads {
		m.records[record.ID()] = &tracked{WorkloadRecord: record}
	}
	for _, record := range forecast {
		m.forecastDowntime[record.ID()] = time.Duration(record.DowntimeSeconds * float64(time.Second))
	}
	return m
}

// Start announces the invocation, once that is in the journal.
func (m *Monitor) Start() {
	m.started, m.drainedBefore = m.state.Now, m.run.DrainTimeAt(m.state.Now)
	verb := "Running"
	switch {
	case m.run.RollingBack:
		verb = "Rolling back"
	case len(m.run.Invocations) > 1:
		verb = "Resuming"
	}
	m.Emit(Event{Type: EventStarted, Message: fmt.Sprintf("%s %s on %s", verb, m.run.ID, m.run.Plan.Cluster)})
	m.resumeRecords()
}

// Emit dates an event and passes it on.
func (m *Monitor) Emit(event Event) {
	event.Time = m.state.Now
	if event.Type != EventWorkload {
		if len(m.recent) >= 2*eventsKept {
			m.recent = slices.Delete(m.recent, 0, eventsKept)
		}
		m.recent = append(m.recent, event)
	}
	if event.isNotable() {
		m.earlier.Notable = append(m.earlier.Notable, event)
	}
	m.onEvent(event)
}

// EmitFor emits an event of a lane's current step.
func (m *Monitor) EmitFor(lane *history.Lane, kind EventType, object, message string) {
	m.Emit(stageEvent(lane, lane.Current(), kind, object, message))
}

func stageEvent(lane *history.Lane, stage plan.Stage, kind EventType, object, message string) Event {
	return Event{Type: kind, Pool: lane.Name, Step: stage.ID, Stage: stage.Kind, Object: object, Message: message}
}

// StepStarted announces the lane's current step.
func (m *Monitor) StepStarted(lane *history.Lane) {
	m.EmitFor(lane, EventStepStarted, "", Title(lane.Pool, m.run.Direction(), lane.Current()))
}

// StepDone announces the step that a lane has just left, and the pods that it left on other pools. With withEstimate
// set, it also announces a change in what a rollback would do, which means counting the pods.
func (m *Monitor) StepDone(lane *history.Lane, stage plan.Stage, withEstimate bool) {
	outcome := "nothing to do"
	if step := lane.Steps[stage.ID]; !step.Skipped {
		outcome = "done in " + step.Ended.Sub(step.Started).Round(time.Second).String()
	}
	m.Emit(stageEvent(lane, stage, EventStepDone, "", Title(lane.Pool, m.run.Direction(), stage)+": "+outcome))
	var strays []Stray
	switch stage.Kind {
	case plan.Drain:
		strays = m.findStrays(lane, lane.Steps[lane.Stages.FindFor(plan.Cordon, stage.From).ID])
	case plan.Verify:
		// The pods of an update in place have all landed only by now.
		strays = m.findStrays(lane, lane.Step(plan.Update))
	default:
	}
	m.strays = append(m.strays, strays)
	for _, sentence := range describeStrays(strays) {
		event := stageEvent(lane, stage, EventWarning, "", sentence)
		event.LeftBehind = true
		m.Emit(event)
	}
	if !withEstimate || m.run.RollingBack {
		return
	}
	if estimate := estimateRollback(m.run, observedPods(m.run, m.pools()), m.state.Now); len(estimate.Actions) > 0 && !estimate.readsLike(m.announced) {
		event := stageEvent(lane, stage, EventRollbackEstimate, "", estimate.String())
		m.announced, event.RollbackEstimate = estimate, estimate
		m.Emit(event)
	}
}

// Forecast adds to the seconds that each step of each lane should take the number of pods that it has now.
func (m *Monitor) Forecast(stepSeconds map[string]map[string]float64) map[string]history.LaneForecast {
	forecast := map[string]history.LaneForecast{}
	for name, seconds := range stepSeconds {
		forecast[name] = history.LaneForecast{Pods: PoolStatus{Nodes: m.nodes(name)}.pods(), Seconds: seconds}
	}
	return forecast
}

// Complete fills in a Status whose lanes have their states and waits. isEmptying tells the nodes that are being drained.
func (m *Monitor) Complete(status *Status, isEmptying func(*cluster.Node) bool) {
	status.Run, status.Cluster, status.RollingBack = m.run.ID, m.run.Plan.Cluster, m.run.RollingBack
	status.Time, status.Started, status.Pools = m.state.Now, m.started, m.pools()
	status.Events = slices.Clone(m.recent[max(len(m.recent)-eventsKept, 0):])
	status.Notable = slices.Clone(m.earlier.Notable)
	waits := map[string]*waiting.Wait{}
	for i, lane := range m.run.AllLanes {
		if m.steps[lane.Name] == nil {
			m.steps[lane.Name] = describeStages(m.run.Plan, lane, m.run.Direction())
		}
		shown := &status.Lanes[i]
		shown.Steps = withProgress(m.steps[lane.Name], lane.Steps)
		for j, wait := range shown.Waits {
			waits[wait.Object] = cmp.Or(waits[wait.Object], &shown.Waits[j])
		}
	}
	status.Workloads, status.Down = m.workloadStatuses(waits, isEmptying), m.downWaits()
	pods := observedPods(m.run, status.Pools)
	status.RollbackEstimate = estimateRollback(m.run, pods, m.state.Now)
	if q := status.Question; q != nil && q.Kind == waiting.AskDelete && m.run.Lane(q.Lane).Current().Kind == plan.Delete {
		delete(pods[q.Lane], m.run.Lane(q.Lane).Current().From)
		status.RollbackAfterDelete = estimateRollback(m.run, pods, m.state.Now)
	}
}

func (m *Monitor) pools() []PoolStatus {
	var pools []PoolStatus
	for _, lane := range m.run.AllLanes {
		for _, name := range lane.PoolNames() {
			pool := m.state.Pools[name]
			if pool == nil {
				continue
			}
			role, _ := lane.RoleOf(pool)
			if call := lane.Pending(); role == "" && call != nil && call.Target.Pool == name {
				role = call.Role
			}
			pools = append(pools, PoolStatus{
				Lane: lane.Name, Name: name, Role: cmp.Or(role, UnknownRole), MachineType: machine.TypeOf(pool.Spec.GetConfig()),
				State:       strings.ToLower(strings.ReplaceAll(pool.Spec.GetStatus().String(), "_", " ")),
				WantedNodes: m.state.TotalSize(name), Nodes: m.nodes(name),
			})
		}
	}
	return pools
}

func (m *Monitor) nodes(pool string) []NodeStatus {
	var nodes []NodeStatus
	share := func(used, all int64) float64 { return min(float64(used)/float64(max(all, 1)), 1) }
	for _, node := range m.state.NodesOf(pool) {
		status, requested := NodeStatus{Name: node.Name, Zone: node.Zone(), Ready: node.Ready, Cordoned: node.Unschedulable}, m.state.Requested(node.Name)
		status.Load = max(share(requested.MilliCPU, node.Allocatable.MilliCPU), share(requested.Memory, node.Allocatable.Memory))
		for _, pod := range m.state.PodsOn(node.Name) {
			if pod.Movable() {
				status.Pods++
			}
		}
		nodes = append(nodes, status)
	}
	return nodes
}

func (m *Monitor) workloadStatuses(waits map[string]*waiting.Wait, isEmptying func(*cluster.Node) bool) []WorkloadStatus {
	updating := m.isUpdating()
	var statuses []WorkloadStatus
	for _, id := range slices.Sorted(maps.Keys(m.records)) {
		t := m.records[id]
		if t.workload == nil {
			continue
		}
		status := WorkloadStatus{WorkloadRecord: t.record(), Ready: servingPods(t.workload), Wait: waits[id]}
		if replicas, scaled := m.state.Replicas(t.workload); scaled {
			status.Replicas = replicas
		}
		for _, pod := range t.workload.Pods {
			if node := pod.Host(); node != nil && pod.Live() && (isEmptying(node) || m.awaitsUpdate(node)) {
				status.Remaining++
			}
		}
		// No drain has a wait for it until the update ends.
		if status.Wait == nil && updating && status.Moves > 0 && status.Ready < status.Replicas {
			status.Wait = &waiting.Wait{Object: id, Reason: "a replacement is not Ready yet"}
		}
		statuses = append(statuses, status)
	}
	return statuses
}
