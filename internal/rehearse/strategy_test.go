package rehearse_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/plan"
)

// The toy strategy goes by way of a temporary pool as recreate does, but keeps the original until the final pool has the pods.
func TestANewStrategyNeedsOnlyItsListOfStages(t *testing.T) {
	plan.Strategies["toy"] = func(from, to plan.Role) plan.Sequence {
		first, second := plan.Move(from, plan.Temporary), plan.Move(plan.Temporary, to)
		// A deletion moves any pod that has come since the drain.
		first[3].To = to
		return slices.Concat(first[:3], second[:3], first[3:], second[3:])
	}
	t.Cleanup(func() { delete(plan.Strategies, "toy") })
	const change = "set: {config: {diskSizeGb: 200}}"
	b := shop()
	b.Cloud().SetHeadroom("CPUS", 1000)
	request := requestFor(t, b.State(), "pools: [{name: web, strategy: toy, newName: next, "+change+"}]")
	toy, usual := reviewOf(t, request), reviewOf(t, requestFor(t, b.State(), "pools: [{name: web, "+change+"}]"))
	wantAlarms(t, toy)

	var steps []string
	for _, step := range toy.Forecast.Lanes[0].Steps {
		steps = append(steps, step.ID)
	}
	want := "check create-temporary cordon-original drain-original create-final cordon-temporary drain-temporary delete-original delete-temporary verify"
	if got := strings.Join(steps, " "); got != want {
		t.Errorf("the steps are %s", got)
	}

	const cpus = "CPUS quota"
	onePool := usual.Plan.Pools[0].Peak(plan.Forward, cpus)
	if got := toy.Plan.Pools[0].Peak(plan.Forward, cpus); onePool == 0 || got != 2*onePool {
		t.Errorf("its peak is %.0f CPUs more, where one more pool takes %.0f", got, onePool)
	}
	if got, want := toy.Forecast.PeakNodes, usual.Forecast.PeakNodes*3/2; got != want {
		t.Errorf("the forecast has %d nodes at the peak, want %d", got, want)
	}
	if got, like := toy.Forecast.Total.Expected, usual.Forecast.Total.Expected; (got - like).Abs() > like/10 {
		t.Errorf("it is forecast to take %v, and the same stages in the usual order %v", got, like)
	}

	_, stopped := runOn(t, request, toy, "drain-temporary")
	estimate := stopped.RollbackEstimate
	wantActions := []string{"uncordon web-tmp", "uncordon web", "drain and delete next", "drain and delete web-tmp"}
	if diff := cmp.Diff(wantActions, estimate.Actions); diff != "" || estimate.Estimate.Restarts != 2*12 {
		t.Errorf("the rollback is estimated as %v\n%s", estimate, diff)
	}
}
