package rehearse

import (
	"context"
	"fmt"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
)

// checkFallbacks reviews a fresh plan once more for each fallback machine type. One that has a blocker of its own gets a
// finding, and is taken out of the plan.
func checkFallbacks(ctx context.Context, request Request, review *Review) ([]finding.Finding, error) {
	var findings []finding.Finding
	for i, pool := range review.Plan.Pools {
		var usable []plan.Fallback
		for _, fallback := range pool.Fallbacks {
			own, err := reviewFallback(ctx, request, review, i, &fallback)
			// Its nodes may hold the pods less well than its CPUs and memory suggest.
			for tries := 0; err == nil && tries < mostFallbackSizes && slices.ContainsFunc(own, lacksRoom) && growFallback(request.State, pool, &fallback); tries++ {
				own, err = reviewFallback(ctx, request, review, i, &fallback)
			}
			if err != nil {
				return nil, err
			}
			if len(own) == 0 {
				usable = append(usable, fallback)
				continue
			}
			message := fmt.Sprintf("Pool %s could not fall back on %s, with %s per zone. %s",
				pool.Name, fallback.MachineType, display.Count(fallback.Size.PerZone, "node"), own[0].Message)
			if len(own) > 1 {
				message += fmt.Sprintf(" It has %s.", display.Count(len(own)-1, "more blocker"))
			}
			findings = append(findings, finding.Fallback.New(pool.Name+"/"+fallback.MachineType, message,
				"Plan with it as the --machine-type to see the fixes, or name another. Accepting this leaves it out of the run."))
		}
		pool.Fallbacks = usable
	}
	return findings, nil
}

const mostFallbackSizes = 2

func lacksRoom(f finding.Finding) bool { return f.Kind() == finding.NoRoom }

// growFallback reports false if the pool's autoscaler allows no more nodes.
func growFallback(state *cluster.State, pool *plan.Pool, fallback *plan.Fallback) bool {
	_, most := plan.ZoneLimits(pool.Target.GetAutoscaling(), len(state.Zones(pool.Target.NodePool)))
	more := min(max(fallback.Size.PerZone/10, 1), most-fallback.Size.PerZone)
	if fallback.Size.PerZone += more; fallback.TemporarySize.PerZone > 0 {
		fallback.TemporarySize.PerZone += more
	}
	return more > 0
}

// reviewFallback returns the blockers that the plan has only with this fallback for one of its pools, and sizes the fallback.
func reviewFallback(ctx context.Context, request Request, review *Review, index int, fallback *plan.Fallback) ([]finding.Finding, error) {
	other := *review.Plan
	other.Pools, other.Groups = nil, nil
	for _, pool := range review.Plan.Pools {
		other.Pools = append(other.Pools, pool.With(pool.AsFallback()))
	}
	for _, group := range review.Plan.Groups {
		other.Groups = append(other.Groups, new(*group))
	}
	other.Pools[index], request.Plan = review.Plan.Pools[index].With(*fallback), &other
	request.ofFallback, request.Prices = true, nil
	reviewed, err := Rehearse(ctx, request)
	if err != nil {
		return nil, err
	}
	*fallback = other.Pools[index].AsFallback()
	return slices.DeleteFunc(reviewed.Findings, func(f finding.Finding) bool {
		return f.Severity != finding.Blocker || slices.ContainsFunc(review.Findings, func(known finding.Finding) bool { return known.ID == f.ID && known.Severity == finding.Blocker })
	}), nil
}
