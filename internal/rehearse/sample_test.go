package rehearse

import (
	"fmt"
	"testing"
	"time"

	"poolmigrate/internal/twin"
)

func TestTheUpperBoundFromASampleIsNoLowerThanThatFromEveryPod(t *testing.T) {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", Machine: "e2-standard-8", PerZone: 10})
	for i := range 120 {
		b.Deployment(twin.App{Name: fmt.Sprint("app-", i), Replicas: 2 + i%12, Start: time.Duration(1+i%20) * time.Second})
	}
	b.StatefulSet(twin.App{Name: "db", Replicas: 5, Start: time.Minute})
	state := b.State()
	clear(state.Facts.Quotas)
	request := planned(t, state, "pools: [{name: web, set: {config: {machineType: n2-standard-8}}}]")
	review, _, err := check(request)
	if err != nil {
		t.Fatal(err)
	}
	assumed := newAssumedCluster(request, review, nil)
	whole, err := assumed.simulateForecast(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	sampled, err := assumed.simulateWithSample(t.Context())
	if err != nil || !sampled[slowestSimulation].ofSample || len(sampled[slowestSimulation].result.Workloads) >= 121 {
		t.Fatalf("no sample was simulated: %v", err)
	}
	exact, bound := assumed.forecast(whole[0], whole[1]).Total, assumed.forecast(sampled[0], sampled[1]).Total
	if bound.Expected != exact.Expected || bound.AtMost < exact.AtMost || bound.AtMost > 2*exact.AtMost {
		t.Errorf("the sample gives %v, and every pod %v", bound, exact)
	}
}
