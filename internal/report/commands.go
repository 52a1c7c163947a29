package report

import (
	"slices"

	"poolmigrate/internal/plan"
	"poolmigrate/internal/rehearse"
	"poolmigrate/steps"
)

// lanesOf returns a review's lanes. This is the only place where metadata values are put into commands, and it leaves the
// review without them.
func lanesOf(review *rehearse.Review, withMetadata bool) []rehearse.LaneForecast {
	lanes := slices.Clone(review.Forecast.Lanes)
	for i, lane := range lanes {
		at := slices.IndexFunc(review.Plan.Pools, func(pool *plan.Pool) bool { return pool.Name == lane.Pool })
		if !withMetadata || at < 0 {
			continue
		}
		whole := steps.CommandsWithMetadata(review.Plan.Cluster, review.Plan.Pools[at], review.Rollback)
		lanes[i].Steps = slices.Clone(lane.Steps)
		for j, step := range lane.Steps {
			if commands, creates := whole[step.ID]; creates {
				lanes[i].Steps[j].Commands = commands
			}
		}
	}
	return lanes
}
