package advise_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/price"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
	"poolmigrate/internal/twin"
)

// The tests in this file are of a plan's cost, at the demo's prices.
const n2Standard8 = 730*(8*0.035+32*0.035/7.5) + 10

func findingOf(review *rehearse.Review, id string) finding.Finding {
	if i := slices.IndexFunc(review.Findings, func(f finding.Finding) bool { return f.ID == id }); i >= 0 {
		return review.Findings[i]
	}
	return finding.Finding{}
}

func TestTwiceTheMachineIsSaidToCostTwiceAsMuchAndToNeedFewerNodes(t *testing.T) {
	t.Parallel()
	state := oversized(nil).State()
	review := planOf(t, state, runbook.ChangeFlags{Pool: "web", MachineType: "n2-standard-16"}, nil)
	total, pool := review.Cost.Total, review.Cost.Pools[0]
	if total.MonthlyBefore != price.Cents(6*n2Standard8) || total.MonthlyAfter != price.Cents(6*(2*n2Standard8-10)) {
		t.Errorf("the total is %+v", total)
	}
	// 12 pods of 500m and 6 of 100m, on 6 nodes that offer 7,910m and then 15,890m.
	if pool.Before.CPUs != 48 || pool.After.CPUs != 96 || pool.After.MemoryGiB != 384 || pool.Before.CPUPercent != 14 || pool.After.CPUPercent != 7 {
		t.Errorf("the pool is %+v", pool)
	}
	if fix := findingOf(review, "fewer-nodes:web").Fix; !strings.Contains(fix, "--num-nodes 1") {
		t.Errorf("the fix is %q", fix)
	}
	smaller := planOf(t, state, runbook.ChangeFlags{Pool: "web", MachineType: "n2-standard-16", NumNodes: new(1)}, nil)
	if troubles(smaller) != nil || findingOf(smaller, "fewer-nodes:web").ID != "" {
		t.Errorf("with that it has %+v", smaller.Findings)
	}
}

func TestFewerNodesAreNamedOnlyWhereThePodsWouldMoveToThem(t *testing.T) {
	t.Parallel()
	named := 0
	for seed := range 6 {
		state := newSmallCluster(seed).state
		change := runbook.ChangeFlags{Pool: "web", MachineType: "n2-standard-8"}
		var count int
		if _, err := fmt.Sscanf(findingOf(planOf(t, state, change, nil), "fewer-nodes:web").Fix, "Give --num-nodes %d", &count); err != nil {
			continue
		}
		change.NumNodes, named = &count, named+1
		if found := troubles(planOf(t, state, change, nil)); found != nil {
			t.Errorf("cluster %d has %v with %d", seed, found, count)
		}
	}
	if named == 0 {
		t.Error("no cluster was told of fewer nodes")
	}
}

func TestTheRunCostsTheNodesBesideThePool(t *testing.T) {
	t.Parallel()
	state := oversized(nil).State()
	for name, c := range map[string]struct {
		change runbook.ChangeFlags
		spare  *int
		nodes  float64
	}{
		"a second pool":  {runbook.ChangeFlags{ServiceAccount: "nodes@shop.iam.gserviceaccount.com"}, nil, 6},
		"batches":        {runbook.ChangeFlags{ServiceAccount: "nodes@shop.iam.gserviceaccount.com"}, new(2), 2},
		"a label":        {runbook.ChangeFlags{Labels: []string{"a=b"}}, nil, 0},
		"a smaller pool": {runbook.ChangeFlags{NumNodes: new(3)}, nil, 3},
	} {
		c.change.Pool = "web"
		review := planOf(t, state, c.change, c.spare)
		if want := c.nodes * n2Standard8 / 730 * review.Forecast.Total.Expected.Hours(); math.Abs(review.Cost.Total.Run-want) > 0.01+0.05*want {
			t.Errorf("%s costs %.2f, want about %.2f", name, review.Cost.Total.Run, want)
		}
	}
}

func TestAnAutoscaledPoolIsPricedAtTheSizeThatTheRunGrowsItTo(t *testing.T) {
	t.Parallel()
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Machine: "n2-standard-16", Zones: oneZone, Max: 9})
	b.Deployment(twin.App{Name: "shop", Replicas: 12, MilliCPU: 1000})
	review := planOf(t, b.State(), runbook.ChangeFlags{Pool: "web", MachineType: "n2-standard-8"}, nil)
	if after := review.Cost.Pools[0].After; after.Nodes != 2 || *after.Monthly != price.Cents(2*n2Standard8) {
		t.Errorf("it ends as %+v", after)
	}
}

func TestAPoolThatHasNoPriceLeavesThePlanWithoutATotal(t *testing.T) {
	t.Parallel()
	state := oversized(func(p *containerpb.NodePool) { p.Config.LocalSsdCount = 1 }).State()
	review := planOf(t, state, runbook.ChangeFlags{Pool: "web", MachineType: "n2-standard-16"}, nil)
	if note := findingOf(review, "not-checked:prices/web"); review.Cost.Total != nil || review.Cost.Pools[0].After.CPUs != 96 || !strings.Contains(note.Message, "local SSDs") {
		t.Errorf("the cost is %+v, with %+v", review.Cost, note)
	}
}

func TestARunThatFellBackIsPricedOnWhatItGot(t *testing.T) {
	t.Parallel()
	state := oversized(nil).State()
	review := planOf(t, state, runbook.ChangeFlags{Pool: "web", MachineType: "n2-standard-16"}, nil)
	fellBack := *review.Plan.Pools[0]
	fellBack.Fallbacks = []plan.Fallback{{MachineType: "n2-standard-8", Size: plan.Size{PerZone: 12}}}
	fellBack.FallBack()
	if total := review.CostWith(state, &plan.Plan{Pools: []*plan.Pool{&fellBack}}).Total; total.MonthlyAfter != price.Cents(12*n2Standard8) {
		t.Errorf("the total is %+v", total)
	}
}
