package rehearse

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"poolmigrate/internal/cluster"
)

// In a very large cluster a second simulation of every pod would serve only the upper bound, at the price of half the
// review's time and memory. The slowest workloads are simulated for it instead.
const podsOfEachKind = 500

func (s *assumedCluster) isVeryLarge() bool { return s.pods > podsToSimulateClose }

// simulateWithSample returns the expected simulation and the slowest. That one is of a sample unless the first is a close fit.
func (s *assumedCluster) simulateWithSample(ctx context.Context) ([]*simulation, error) {
	var expected, slowest *simulation
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		expected, err = s.simulate(groupCtx, expectedSimulation)
		return err
	})
	group.Go(func() (err error) {
		sample := *s
		sample.state = slowestWorkloads(s.state)
		slowest, err = sample.simulate(groupCtx, slowestSimulation)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(expected.fixableStalls())+len(slowest.fixableStalls()) > 0 || slowest.stopped() {
		return s.simulateUpTo(ctx, []*simulation{expected}, slowestSimulation+1)
	}
	slowest.ofSample, slowest.tight, slowest.result.Strays = true, false, nil
	return []*simulation{expected, slowest}, nil
}

// slowestWorkloads is a copy of the cluster with only those whose pods would take longest, one after another.
func slowestWorkloads(state *cluster.State) *cluster.State {
	workloads := slices.DeleteFunc(state.Workloads(), func(w *cluster.Workload) bool { return !slices.ContainsFunc(w.Pods, (*cluster.Pod).Movable) })
	inTurn := make(map[*cluster.Workload]time.Duration, len(workloads))
	for _, w := range workloads {
		inTurn[w] = time.Duration(len(w.Pods)) * (w.StartTime() + cluster.GracePeriod(w.Pods[0].Spec))
	}
	// Each kind gets its share, since they differ in how many pods go at once.
	slices.SortStableFunc(workloads, func(a, b *cluster.Workload) int { return cmp.Compare(inTurn[b], inTurn[a]) })
	type kind struct {
		name   string
		hasPDB bool
	}
	kept, pods := map[*cluster.Workload]bool{}, map[kind]int{}
	for _, w := range workloads {
		of := kind{w.Kind, len(w.Pods[0].PDBs()) > 0}
		if pods[of] < podsOfEachKind {
			kept[w], pods[of] = true, pods[of]+len(w.Pods)
		}
	}
	sample := state.CloneWith(func(w *cluster.Workload) bool { return kept[w] })
	clear(sample.Webhooks)
	return sample
}
