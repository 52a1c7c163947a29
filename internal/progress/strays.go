package progress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/history"
)

// Stray is pods of one workload that left a pool of the run's and landed on another pool than the target. No later drain
// brings them back.
type Stray struct {
	Workload types.UID
	// ID is the workload's.
	ID       string
	From, To string
	Pods     int
	// OntoSpot is set if To has Spot VMs, and the pool that the pods were meant to stay on has not.
	OntoSpot bool
}

const straysNamed = 5

// findStrays finds the pods of the lane's workloads that other pools have taken since a step began.
func (m *Monitor) findStrays(lane *history.Lane, since *history.Step) []Stray {
	if since == nil || len(lane.Moved) == 0 {
		return nil
	}
	// A pod's time is in whole seconds.
	began, ours := since.Started.Truncate(time.Second), lane.PoolNames()
	ownSpot := cluster.IsSpot(lane.Pool.Original.NodePool) || cluster.IsSpot(lane.Pool.Target.NodePool)
	workloads := m.state.Workloads()
	slices.SortFunc(workloads, func(a, b *cluster.Workload) int { return cmp.Compare(a.ID(), b.ID()) })
	byPool := map[string][]Stray{}
	for _, w := range workloads {
		if !lane.Moved.Has(w) {
			continue
		}
		for _, pod := range w.Pods {
			to := pod.Pool()
			if pod.Host() == nil || slices.Contains(ours, to) || pod.Created.Before(began) || !pod.Live() || pod.PerNode() {
				continue
			}
			if known := byPool[to]; len(known) == 0 || known[len(known)-1].Workload != w.UID {
				byPool[to] = append(known, Stray{Workload: w.UID, ID: w.ID(), From: lane.Name, To: to, OntoSpot: !ownSpot && m.state.Spot(to)})
			}
			byPool[to][len(byPool[to])-1].Pods++
		}
	}
	var strays []Stray
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		strays = append(strays, byPool[pool]...)
	}
	return strays
}

// describeStrays has a sentence for each pool that has taken some of one lane's strays.
func describeStrays(strays []Stray) []string {
	var sentences, workloads []string
	pods := 0
	for i, stray := range strays {
		workloads, pods = append(workloads, fmt.Sprintf("%s (%d)", stray.ID, stray.Pods)), pods+stray.Pods
		if i+1 == len(strays) || strays[i+1].To != stray.To {
			sentences = append(sentences, fmt.Sprintf("%s from pool %s landed on pool %s, which was not the target: %s.",
				display.Count(pods, "pod"), stray.From, stray.To, display.Some(workloads, straysNamed)))
			workloads, pods = nil, 0
		}
	}
	return sentences
}
