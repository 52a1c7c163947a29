package rehearse_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/twin"
)

// sickCluster is caught at a bad moment: a node has just died, or pods are stopping, starting or lost.
func sickCluster(random *rand.Rand) *cluster.State {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 3, Zones: oneZone})
	b.DaemonSet(twin.App{Name: "logs"})
	for i := range 1 + random.IntN(3) {
		app := twin.App{Name: fmt.Sprint("app", i), Replicas: 1 + random.IntN(3), MaxUnavailable: []string{"", "1"}[random.IntN(2)]}
		if random.IntN(2) == 0 {
			app.Spec = apart(app.Name)
		}
		[]func(twin.App) *cluster.Workload{b.Deployment, b.StatefulSet, b.Job, b.BarePod}[random.IntN(4)](app)
	}
	state := b.State()
	// A real cluster's clock does not fall on the twin's ticks.
	state.Now = state.Now.Add(time.Duration(random.IntN(1e9)))
	for range 1 + random.IntN(2) {
		pods := state.Pods()
		node, pod := *state.Nodes()[random.IntN(2)], *pods[random.IntN(len(pods))]
		switch random.IntN(5) {
		case 0, 1:
			node.Ready = false
		case 2:
			pod.GraceEnds = state.Now.Add(time.Duration(random.IntN(60)-30) * time.Second)
		case 3:
			pod.ReadySince, pod.Phase = time.Time{}, corev1.PodPending
		case 4:
			pod.Node = "gone"
		}
		state.SetNode(node)
		state.SetPod(pod)
	}
	return state
}

// A rehearsal comes before every resume and rollback, so one that never ended would shut the way out.
func TestEveryRehearsalEnds(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			state := sickCluster(rand.New(rand.NewPCG(seed, 0)))
			review, err := rehearse.Rehearse(t.Context(), requestFor(t, state, "stallTimeout: 10s\n"+newMachines))
			if err != nil {
				t.Fatal(err)
			}
			if review.Forecast.Incomplete != "" || review.Forecast.Total.AtMost > 3*time.Hour {
				t.Errorf("it takes up to %s: %s", review.Forecast.Total.AtMost, review.Forecast.Incomplete)
			}
		})
	}
}
