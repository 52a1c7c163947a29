package preflight

import (
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
)

// Input is what the checks look at. They change none of it.
type Input struct {
	State    *cluster.State
	Plan     *plan.Plan
	Settings plan.Settings
	// Real is set when a run will follow, which cannot do without its write permissions.
	Real bool
}

// Check returns the findings that need no rehearsal, in the order of Sorted. The plan must have been through Size.
func Check(in Input) []Finding {
	return nil
}

// Size fills in the plan's Footprints and Headroom, and the Groups that have to grow.
func Size(state *cluster.State, p *plan.Plan) {}
