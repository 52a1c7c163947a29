package rehearse

import (
	"fmt"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/progress"
	"poolmigrate/internal/twin"
	"poolmigrate/internal/twin/cloud"
)

// forecast reads the figures off the expected simulation, and the upper bounds off the slowest.
func (s *assumedCluster) forecast(expected, slowest *simulation) Forecast {
	usual, slow := expected.result, slowest.result
	if slowest.ofSample {
		// At worst the slowest workloads come after all the others.
		slow.Seconds, slow.DrainSeconds = slow.Seconds+min(usual.DrainSeconds, usual.Seconds), slow.DrainSeconds+usual.DrainSeconds
		for i, lane := range usual.Lanes {
			for j, step := range lane.Steps {
				if step.Kind == plan.Drain {
					slow.Lanes[i].Steps[j].Ended = slow.Lanes[i].Steps[j].Ended.Add(step.Ended.Sub(step.Started))
				}
			}
		}
	}
	f := Forecast{
		Total: spanOf(seconds(usual.Seconds), seconds(slow.Seconds)), Drain: spanOf(seconds(usual.DrainSeconds), seconds(slow.DrainSeconds)),
		Workloads: usual.Workloads, PeakNodes: usual.PeakNodes, PeakCPUs: usual.PeakCPUs,
	}
	if expected.stopped() {
		f.Incomplete = usual.Message
	}
	for i, lane := range usual.Lanes {
		f.Lanes = append(f.Lanes, s.laneForecast(lane, slow.Lanes[i], expected.queuedBecause[lane.Pool]))
		f.Lanes[i].FinalNodes = expected.finalNodes[lane.Pool]
	}
	longest := 0.0
	for _, w := range f.Workloads {
		if w.DrainSeconds > longest {
			longest, f.Pacesetter = w.DrainSeconds, w.ID()
		}
	}
	f.Assumptions = s.assumptions(expected)
	return f
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

func spanOf(expected, slowest time.Duration) Span { return Span{expected, max(expected, slowest)} }

func (s *assumedCluster) laneForecast(usual, slow progress.Lane, queuedBecause string) LaneForecast {
	now := s.state.Now
	lane := LaneForecast{Pool: usual.Pool}
	if len(usual.Steps) > 0 && usual.Steps[0].Started.Sub(now) > time.Second {
		lane.StartsAfter, lane.QueuedBecause = usual.Steps[0].Started.Sub(now), queuedBecause
	}
	// left is the part of a step that lies after the snapshot.
	left := func(step progress.StepStatus) time.Duration {
		if !step.Ended.After(now) {
			return 0
		}
		return min(step.Ended.Sub(step.Started), step.Ended.Sub(now))
	}
	for i, step := range usual.Steps {
		lane.Steps = append(lane.Steps, StepForecast{
			ID: step.ID, Title: step.Title, Commands: step.Commands, Skipped: step.State == progress.StepSkipped,
			Past:  step.State == progress.StepDone && step.Ended.Before(now),
			Takes: spanOf(left(step), left(slow.Steps[i])),
		})
	}
	return lane
}

func (s *assumedCluster) cloudAssumptions() []string {
	var creates, rolls, shrinks bool
	for _, pool := range s.plan.Pools {
		disruption := pool.Disruption(plan.DirectionOf(s.rollback))
		creates, rolls = creates || !pool.Strategy.UpdatesInPlace(), rolls || disruption.Replaces
		shrinks = shrinks || slices.Contains(disruption.Drains, plan.FieldNodeCount)
	}
	var assumed []string
	times := cloud.UsualTimes()
	if creates {
		assumed = append(assumed, fmt.Sprintf("GKE takes about %.0f s to create a pool and %.0f minutes to delete one, and has the machines in stock.", times.Create.Seconds(), times.Delete.Minutes()))
	}
	if rolls {
		assumed = append(assumed, fmt.Sprintf("GKE takes about %.0f minutes to replace a node, and has the machines in stock. It chooses their order, and waits only for PDBs.", times.RollNode.Minutes()))
	}
	if shrinks {
		assumed = append(assumed, "GKE chooses which nodes a smaller pool loses. These moves and downtime are for one such choice: any pod on the pool may move.")
	}
	return assumed
}

func (s *assumedCluster) assumptions(expected *simulation) []string {
	assumed, moved := s.cloudAssumptions(), expected.result.Workloads
	if len(moved) > 0 {
		assumed = append(assumed, "A pod starts as fast as its siblings did, and stops a second after its preStop sleep.")
	}
	if rate := expected.podsPerSecond; rate > 0 {
		assumed = append(assumed, fmt.Sprintf("A GKE cluster of this size creates about %d pods a second, so replacements have to queue. --max-moving keeps that queue short.", rate))
	}
	assumed = append(assumed, "The upper bound has a slow cloud and pods that use all of their grace period. Time spent on questions is not counted.")
	if slices.ContainsFunc(moved, func(w progress.WorkloadRecord) bool {
		return w.Kind == cluster.KindJob || w.Kind == cluster.KindCronJob
	}) {
		assumed = append(assumed, fmt.Sprintf("Nothing tells how long a running Job needs: it is given %s, or %s for the upper bound.",
			display.Count(int(twin.AssumedJobTime.Minutes()), "minute"), display.Count(int(twin.SlowestJobTime.Minutes()), "minute")))
	}
	if s.assumesFixes {
		assumed = append(assumed, "What the findings say is in the way has been taken as fixed.")
	}
	return assumed
}
