package report

import (
	"slices"

	"poolmigrate/internal/gcloud"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/rehearse"
)

// lanesOf returns a review's lanes. This is the only place where metadata values are put into commands, and it leaves the
// review without them.
func lanesOf(review *rehearse.Review, withMetadata bool) []rehearse.LaneForecast {
	lanes := slices.Clone(review.Forecast.Lanes)
	printer := gcloud.Printer{Plan: review.Plan, Direction: plan.DirectionOf(review.Rollback), ShowMetadata: true}
	for i, lane := range lanes {
		if pool := review.Plan.Pool(lane.Pool); withMetadata && pool != nil {
			lanes[i].Steps = slices.Clone(lane.Steps)
			for _, stage := range plan.Stages(pool, printer.Direction) {
				if j := slices.IndexFunc(lane.Steps, func(step rehearse.StepForecast) bool { return step.ID == stage.ID }); j >= 0 {
					lanes[i].Steps[j].Commands = printer.Commands(pool, stage)
				}
			}
		}
	}
	return lanes
}
