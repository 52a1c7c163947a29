package rehearse

import (
	"context"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

// A smaller saving is not worth a line of the plan.
const worthMentioning = time.Minute

// SurgeSaving is the expected time of the run with a --surge-width, and without any.
type SurgeSaving struct {
	Width         plan.SurgeWidth
	With, Without time.Duration
}

// compareSurgeWidth simulates the run once more, the other way. It returns nil unless the width saves enough.
func (s *assumedCluster) compareSurgeWidth(ctx context.Context, expected *simulation) (*SurgeSaving, error) {
	other, given := *s, s.request.Settings.SurgeWidth
	if other.request.Settings.SurgeWidth = ""; given == "" {
		other.request.Settings.Surge, other.request.Settings.SurgeWidth = true, plan.FullWidth
	}
	if expected.stopped() || given == "" && other.mostSaved(expected) < worthMentioning {
		return nil, nil
	}
	simulated, err := other.simulate(ctx, expectedSimulation)
	if err != nil || simulated.stopped() || len(simulated.fixableStalls()) > 0 {
		return nil, err
	}
	saving := &SurgeSaving{Width: given, With: seconds(expected.result.Seconds), Without: seconds(simulated.result.Seconds)}
	if given == "" {
		saving = &SurgeSaving{Width: plan.FullWidth, With: saving.Without, Without: saving.With}
	}
	if saving.Without-saving.With < worthMentioning {
		return nil, nil
	}
	return saving, nil
}

// mostSaved spares a simulation where the slowest workload cannot surge, or the cluster's rate of new pods sets the pace.
func (s *assumedCluster) mostSaved(expected *simulation) time.Duration {
	took := map[string]float64{}
	for _, record := range expected.result.Workloads {
		took[record.ID()] = record.DrainSeconds
	}
	var surging, others float64
	describer := workload.NewDescriber(s.state, s.request.Settings)
	for _, w := range s.state.Workloads() {
		if drained := took[w.ID()]; drained > min(surging, others) {
			if view := describer.Describe(w, workload.Baseline{}, workload.NoRequests); w.Kind == cluster.KindDeployment && drain.SurgeWidth(&view) > 0 {
				surging = max(surging, drained)
			} else {
				others = max(others, drained)
			}
		}
	}
	switch {
	case surging == 0 || expected.rateSetsThePace:
		return 0
	case len(s.plan.Pools) > 1 || s.plan.Pools[0].InBatches():
		// The slowest workload may be another in each pool or batch.
		return seconds(expected.result.DrainSeconds)
	}
	return seconds(surging - others)
}
