package fit_test

import (
	"testing"

	"poolmigrate/internal/fit"
	"poolmigrate/internal/twin"
)

func TestAFullLargeClusterFindsRoomAsSoonAsThereIsSome(t *testing.T) {
	b := twin.NewBuilder()
	b.Pool(twin.Pool{Name: "web", PerZone: 200})
	filler := b.Deployment(twin.App{Name: "filler", Replicas: 600, MilliCPU: 3000})
	large := fit.FromTemplate(b.CronJob(twin.App{Name: "large", MilliCPU: 2000}).Owner)
	small := fit.FromTemplate(b.CronJob(twin.App{Name: "small", MilliCPU: 500}).Owner)
	state := b.State()
	placer := fit.New(state)
	wantPlaced := func(when string, c fit.Candidate, want bool) {
		t.Helper()
		// A second try is the one that can go by memory.
		for range 2 {
			if node, misfit := placer.Place(c, nil); (node != nil) != want || misfit != nil && misfit.Cause != fit.Resources {
				t.Fatalf("%s: got %v, %+v", when, node, misfit)
			}
		}
	}
	wantPlaced("with every node full", large, false)
	wantPlaced("a smaller pod", small, true)
	wantPlaced("a pod that frees its own room", fit.Replacement(state, filler.Pods[0]), true)
	for range 5 {
		leaving := filler.Pods[0]
		state.RemovePod(leaving.UID)
		wantPlaced("after a pod has left", large, true)
		placer.Hold("held", large, state.Node(leaving.Node))
		wantPlaced("with that room held", large, false)
		placer.Release("held")
		wantPlaced("after the hold", large, true)
		placer.Hold(leaving.UID, large, state.Node(leaving.Node))
	}
}
