package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/machine"
)

// picture draws the Status.
func (e *Engine) picture() *Status {
	status := &Status{
		Run: e.run.ID, Cluster: e.run.Plan.Cluster, Time: e.state.Now, Started: e.started, RollingBack: e.run.RollingBack,
		Paused: e.paused, Outage: e.outage, Events: slices.Clone(e.events[max(len(e.events)-eventsKept, 0):]), Inspected: e.inspection,
	}
	if e.outage != "" {
		status.StaleSince = e.outageSince
	}
	waits := map[string]*Wait{}
	for _, l := range e.lanes {
		lane := Lane{Pool: l.name, State: l.state, Steps: l.stepStatuses(e.run.Plan.Cluster, l.story.Steps), Waits: l.allWaits()}
		for i, wait := range lane.Waits {
			waits[wait.Object] = cmp.Or(waits[wait.Object], &lane.Waits[i])
		}
		status.Lanes = append(status.Lanes, lane)
		status.Pools = append(status.Pools, e.poolsOf(l)...)
		if l.question != nil && status.Question == nil && e.config.Attended {
			question := *l.question
			if question.Kind == AskStalled {
				question.Waits = l.causes()
			}
			status.Question = &question
		}
	}
	held := observedHoldings(e.lanes, status.Pools)
	status.WayBack = retrace(e.run, e.lanes, held, e.state.Now)
	if status.Question != nil {
		status.Question.WayBackAfter = e.wayBackAfter(status.Question, held)
	}
	status.Workloads = e.workloadStatuses(waits)
	return status
}

func (l *lane) stepStatuses(ref cluster.Ref, entered map[string]*history.Step) []StepStatus {
	for _, step := range l.steps[len(l.commands):] {
		l.commands = append(l.commands, step.Commands(ref))
	}
	statuses := make([]StepStatus, len(l.steps))
	for i, step := range l.steps {
		status := StepStatus{ID: step.ID(), Title: step.Title(), State: StepPending, Commands: l.commands[i]}
		if story := entered[step.ID()]; story != nil {
			status.Started, status.Ended = story.Started, story.Ended
			switch {
			case story.Skipped:
				status.State = StepSkipped
			case story.Ended.IsZero():
				status.State = StepRunning
			default:
				status.State = StepDone
			}
		}
		statuses[i] = status
	}
	return statuses
}

func (e *Engine) poolsOf(l *lane) []PoolStatus {
	var pools []PoolStatus
	for _, name := range l.poolNames() {
		pool := e.state.Pools[name]
		if pool == nil {
			continue
		}
		role, _ := l.story.RoleOf(l.pool, pool)
		if call := l.story.Pending(); role == "" && call != nil && call.Target.Pool == name {
			role = call.Role
		}
		status := PoolStatus{
			Lane: l.name, Name: name, Role: cmp.Or(Role(role), RoleUnknown), MachineType: machine.TypeOf(pool.Spec.GetConfig()),
			State: strings.ToLower(strings.ReplaceAll(pool.Spec.GetStatus().String(), "_", " ")),
		}
		for _, size := range e.state.PoolSizes(name) {
			status.WantedNodes += size
		}
		for _, node := range e.state.NodesOf(name) {
			status.Nodes = append(status.Nodes, e.nodeStatus(node))
		}
		pools = append(pools, status)
	}
	return pools
}

func (e *Engine) nodeStatus(node *cluster.Node) NodeStatus {
	status := NodeStatus{Name: node.Name, Zone: node.Zone(), Ready: node.Ready, Cordoned: node.Unschedulable}
	for _, pod := range e.state.PodsOn(node.Name) {
		if pod.Movable() {
			status.Pods++
		}
	}
	share := func(used, all int64) float64 { return min(float64(used)/float64(max(all, 1)), 1) }
	requested := e.state.Requested(node.Name)
	status.Load = max(share(requested.MilliCPU, node.Allocatable.MilliCPU), share(requested.Memory, node.Allocatable.Memory))
	return status
}

func (e *Engine) workloadStatuses(waits map[string]*Wait) []WorkloadStatus {
	var statuses []WorkloadStatus
	for _, id := range slices.Sorted(maps.Keys(e.records)) {
		t := e.records[id]
		if t.workload == nil {
			continue
		}
		status := WorkloadStatus{WorkloadRecord: t.WorkloadRecord, Ready: e.readyPods(t.workload), Wait: waits[id]}
		if replicas, scaled := e.state.Replicas(t.workload); scaled {
			status.Replicas = replicas
		}
		for _, pod := range t.workload.Pods {
			if node := e.state.Node(pod.Node); node != nil && pod.Live() && (e.drain.Closed(node.Pool()) || e.awaitsUpdate(node)) {
				status.Remaining++
			}
		}
		if status.Wait == nil {
			status.Wait = e.updateWait(status)
		}
		statuses = append(statuses, status)
	}
	return statuses
}
