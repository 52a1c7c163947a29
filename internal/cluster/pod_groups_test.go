package cluster_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin"
)

// kindOf is all that one pod of a group answers for the others.
func kindOf(state *cluster.State, pod *cluster.Pod) string {
	return fmt.Sprint(pod.Serving(), pod.Live(), state.Now.Before(pod.AvailableAt()), pod.Pool(), pod.Zone(), pod.Labels, len(pod.PDBs()))
}

func TestDistinctPodsAddUpToAllPodsAfterAnyChange(t *testing.T) {
	for seed := range uint64(20) {
		b, random := twin.NewBuilder(), rand.New(rand.NewPCG(seed, 0))
		b.Pool(twin.Pool{Name: "web", PerZone: 3})
		app := b.Deployment(twin.App{Name: "app", Replicas: 60, MaxUnavailable: "1"})
		simulated := b.Twin(twin.Options{Seed: seed})
		state := simulated.State()
		w, pdb, grouped := state.Workload(app.UID), *state.PDBs()[0], false
		for range 60 {
			switch pod := w.Pods[random.IntN(len(w.Pods))]; random.IntN(8) {
			case 0:
				simulated.DeletePod(pod)
			case 1:
				simulated.Blip(pod, 3*time.Second)
			case 2:
				simulated.Preempt(state.Nodes()[random.IntN(len(state.Nodes()))].Name)
			case 3:
				simulated.RemovePDB(pdb.Key())
			case 4:
				simulated.SetPDB(pdb)
			case 5:
				state.SetApart(pod)
			case 6:
				owner := *w.Owner
				owner.MinReady = time.Duration(random.IntN(2)) * time.Minute
				state.SetOwner(owner)
			default:
				simulated.Advance(time.Minute)
			}
			for range 2 {
				all, distinct, underPDB := map[string]int{}, map[string]int{}, map[string]int{}
				for _, pod := range w.Pods {
					all[kindOf(state, pod)]++
				}
				for pod, count := range w.Distinct() {
					distinct[kindOf(state, pod)] += count
					if grouped = grouped || count > 1; count > 1 && (pod.IsApart() || !pod.Serving()) {
						t.Fatalf("seed %d: pod %s stands for %d", seed, pod.Name, count)
					}
				}
				if held := state.PDB(pdb.Key()); held != nil {
					for pod, count := range held.Distinct() {
						underPDB[kindOf(state, pod)] += count
					}
					if !maps.Equal(all, underPDB) || len(slices.Collect(held.Pods())) != len(w.Pods) {
						t.Fatalf("seed %d: the PDB has %v, want %v", seed, underPDB, all)
					}
				}
				if !maps.Equal(all, distinct) {
					t.Fatalf("seed %d: the workload has %v, want %v", seed, distinct, all)
				}
				state.TakeChanges()
			}
		}
		if !grouped {
			t.Errorf("seed %d: no pods were grouped", seed)
		}
	}
}
