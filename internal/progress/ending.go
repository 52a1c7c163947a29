package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

func outcomeOf(run *history.Run) Outcome {
	switch {
	case !run.Finished:
		return ""
	case run.RollingBack:
		return RolledBack
	}
	return Done
}

func finishedMessage(run *history.Run) string {
	names := display.Each(run.Plan.Pools, func(pool *plan.Pool) string { return pool.Name })
	subject := "Pool"
	if names == nil {
		subject = "Node group"
		for _, group := range run.Plan.Groups {
			names = append(names, group.Name.String())
		}
	}
	if len(names) > 1 {
		subject += "s"
	}
	switch {
	case run.Differs && run.RollingBack:
		return fmt.Sprintf("%s %s rolled back, with differences that were accepted.", subject, display.AreOrIs(names))
	case run.Differs:
		return fmt.Sprintf("%s %s changed, with differences from the plan that were accepted.", subject, display.AreOrIs(names))
	case run.RollingBack:
		return fmt.Sprintf("%s %s back as before the run.", subject, display.AreOrIs(names))
	case len(run.Plan.Pools) == 1 && run.Plan.Pools[0].Strategy.Renames():
		return fmt.Sprintf("Pool %s is replaced by %s.", names[0], run.Plan.Pools[0].FinalName) + describeFallbacks(run.Plan)
	}
	return fmt.Sprintf("%s %s changed as planned.", subject, display.AreOrIs(names)) + describeFallbacks(run.Plan)
}

func describeFallbacks(p *plan.Plan) (sentences string) {
	for _, pool := range p.Pools {
		if pool.OutOfStock != nil {
			lacking := display.Each(pool.OutOfStock, func(f plan.Fallback) string { return f.MachineType })
			sentences += fmt.Sprintf(" Pool %s has the fallback %s, after a stockout of %s.", pool.FinalName, pool.Target.GetConfig().GetMachineType(), strings.Join(lacking, " and "))
		}
	}
	return sentences
}

// End completes the result of an invocation, whose Outcome is Stopped or empty, and announces it. status is the last.
// inDoubt has the lanes whose open request the cloud may have accepted.
func (m *Monitor) End(result Result, status *Status, inDoubt map[string]bool) Result {
	now := m.state.Now
	if result.Outcome != Stopped {
		result.Outcome, result.Message = outcomeOf(m.run), finishedMessage(m.run)
		for _, pool := range m.run.Kept {
			result.Message += " Pool " + pool.FinalName + " keeps its change."
		}
	} else if !result.TakenOver {
		result.RollbackEstimate = status.RollbackEstimate
	}
	if !result.TakenOver {
		result.Situation = m.describeSituation(status, inDoubt)
	}
	result.Seconds, result.DrainSeconds = now.Sub(m.started).Seconds(), (m.run.DrainTimeAt(now) - m.drainedBefore).Seconds()
	result.Lanes, result.Workloads, result.Strays = status.Lanes, m.closeRecords(result.TakenOver || m.isUpdating()), slices.Concat(m.strays...)
	result.PeakNodes, result.PeakCPUs, result.InitialNodeCounts = m.peakNodes, m.peakCPUs, map[string]int{}
	for _, pool := range status.Pools {
		lane := m.run.Lane(pool.Lane)
		resize := lane.Last(func(c *history.Call) bool {
			return c.Is(cluster.VerbResizePool, pool.Name) && c.State != history.Dropped
		})
		switch {
		case pool.Role == plan.Temporary:
		case resize != nil && resize == lane.Pending():
			result.InitialNodeCounts[pool.Name] = resize.Size
		case resize != nil || lane.Finished():
			result.InitialNodeCounts[pool.Name] = int(m.state.Pools[pool.Name].Spec.GetInitialNodeCount())
		}
	}
	m.Emit(Event{Type: EventEnded, Message: result.Message, RollbackEstimate: result.RollbackEstimate})
	for i, shown := range status.Workloads {
		status.Workloads[i].WorkloadRecord = m.records[shown.ID()].record()
	}
	status.Events, status.Result = append(status.Events, m.recent[len(m.recent)-1]), &result
	return result
}

// describeSituation says what is true now.
func (m *Monitor) describeSituation(status *Status, inDoubt map[string]bool) []string {
	var lines []string
	if status.Outage != "" {
		lines = append(lines, "This is as last seen, at "+display.Clock(status.StaleSince)+".")
	}
	for _, wait := range status.Down {
		lines = append(lines, fmt.Sprintf("%s is DOWN: it has had no ready pod since %s.", wait.Object, display.Clock(wait.Since)))
	}
	for _, lane := range m.run.AllLanes {
		for _, pool := range status.Pools {
			if pool.Lane == lane.Name {
				lines = append(lines, m.describePool(lane, pool))
			}
		}
		forward := lane.StagesFor(plan.Forward)
		firstMove := cmp.Or(forward.Find(plan.Cordon).ID, forward.Find(plan.Update).ID)
		lines = append(lines, describeStrays(m.findStrays(lane, cmp.Or(lane.Forward[firstMove], lane.Steps[firstMove])))...)
		if call := lane.Pending(); call != nil && call.State == history.Running {
			lines = append(lines, "The cloud is still working to "+call.Summary+".")
		} else if call != nil && inDoubt[lane.Name] {
			lines = append(lines, "The request to "+call.Summary+" may or may not have arrived. Resuming finds out.")
		}
		if upgrade := describeUpgrade(lane, m.run.Direction()); upgrade != "" {
			lines = append(lines, upgrade)
		}
		if lane.Pool != nil && m.state.Pools[lane.Name] == nil && !lane.Finished() {
			lines = append(lines, "Pool "+lane.Name+" does not exist. Its settings are in the journal, here and in the cluster.")
		}
	}
	if edited := m.run.Edited(); edited != nil {
		lines = append(lines, "The run's edit is still on "+display.Some(edited, 8)+".")
	}
	if !m.run.Finished {
		lines = append(lines, cluster.MarksOf(m.state).Sentences()...)
	}
	return append(lines, m.run.LeftBehind...)
}

func (m *Monitor) describePool(lane *history.Lane, pool PoolStatus) string {
	nodes, kind, autoscaler := display.Count(len(pool.Nodes), "node"), pool.MachineType, ""
	if cordoned := slices.DeleteFunc(slices.Clone(pool.Nodes), func(node NodeStatus) bool { return !node.Cordoned }); len(cordoned) > 0 {
		nodes += fmt.Sprintf(" (%d cordoned)", len(cordoned))
	}
	if !lane.Finished() {
		kind = fmt.Sprintf("%s, %s", pool.Role, kind)
		if lane.Tried(cluster.VerbSetAutoscaling, pool.Name) && !m.state.Pools[pool.Name].Spec.GetAutoscaling().GetEnabled() {
			autoscaler = "; its autoscaler is off"
		}
	}
	return fmt.Sprintf("Pool %s (%s) is %s, with %s and %s%s.", pool.Name, kind, pool.State, nodes, display.Count(pool.pods(), "pod"), autoscaler)
}

func describeUpgrade(lane *history.Lane, d plan.Direction) string {
	if lane.Pool == nil {
		return ""
	}
	planned := lane.Pool.Goal(d).GetVersion()
	if version := lane.VersionAfterUpgrades(planned); version != planned {
		return fmt.Sprintf("Pool %s has moved on from version %s to %s during the run.", lane.Name, planned, version)
	}
	return ""
}
