package drain

import (
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// A Pending pod is first left to GKE's autoscaler, since a size that we set at the same moment could undo its own.
const autoscalersTurn = 45 * time.Second

// findCrowdedOut returns the replacements that the target has to grow for, and when to look again. Each had a node when
// its pod was evicted, but the scheduler put the others elsewhere than foreseen and left it none.
func (s *sight) findCrowdedOut() (pods []*cluster.Pod, lookAt time.Time) {
	if !s.stranded || !s.MayGrow || s.available >= s.goal {
		return nil, time.Time{}
	}
	if s.nodesOnTheirWay() {
		return nil, s.state.Now.Add(autoscalersTurn)
	}
	holds := s.flights.Of(s.w).holds
	for _, pod := range s.w.Pods {
		if pod.Node != "" || !pod.Live() || pod.Problem.Reason == "" {
			continue
		}
		candidate := fit.Pending(pod)
		if len(holds) > 0 {
			candidate.OwnHold, holds = holds[0], holds[1:]
		}
		if ourTurn := pod.Created.Add(autoscalersTurn); s.state.Now.Before(ourTurn) {
			lookAt = earlier(lookAt, ourTurn)
		} else if node, _ := s.placer.Place(candidate, s.open); node == nil && s.placer.FitsAnotherNodeOf(candidate, s.Target) {
			pods = append(pods, pod)
		}
	}
	return pods, lookAt
}

func (e *emptying) nodesOnTheirWay() bool {
	wanted := 0
	for _, size := range e.state.PoolSizes(e.Target) {
		wanted += size
	}
	return wanted > len(e.state.NodesOf(e.Target))
}

// moreNodes estimates how many nodes the target lacks, from the requests of the pods that more nodes would take.
func (e *emptying) moreNodes() int {
	nodes := e.state.NodesOf(e.Target)
	var needed cluster.Resources
	for en := range e.roomless {
		for _, pod := range en.crowdedOut {
			needed = needed.Plus(pod.Requests)
		}
		if en.misfit == nil || !en.misfit.growthHelps {
			continue
		}
		for _, pod := range en.workload.Pods {
			if pod.Live() && e.onSource(pod) {
				needed = needed.Plus(pod.Requests)
			}
		}
	}
	if needed.Pods == 0 || len(nodes) == 0 {
		return int(min(needed.Pods, 1))
	}
	room := nodes[0].Allocatable
	for _, pod := range e.state.PodsOn(nodes[0].Name) {
		if pod.PerNode() {
			room = room.Minus(pod.Requests)
		}
	}
	nodesFor := func(need, each int64) int64 { return (need + each - 1) / max(each, 1) }
	return int(max(1, nodesFor(needed.MilliCPU, room.MilliCPU), nodesFor(needed.Memory, room.Memory), nodesFor(needed.Pods, room.Pods)))
}
