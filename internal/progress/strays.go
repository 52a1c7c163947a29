package progress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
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
	workloads := slices.DeleteFunc(m.state.Workloads(), func(w *cluster.Workload) bool { return !lane.Moved.Has(w) })
	slices.SortFunc(workloads, func(a, b *cluster.Workload) int { return cmp.Compare(a.ID(), b.ID()) })
	type landed struct {
		workload *cluster.Workload
		pods     int
	}
	byPool, total := map[string][]landed{}, 0
	for _, w := range workloads {
		for _, pod := range w.Pods {
			to := pod.Pool()
			if slices.Contains(ours, to) || pod.Host() == nil || !pod.Live() || pod.PerNode() || pod.Created.Before(began) {
				continue
			}
			if known := byPool[to]; len(known) > 0 && known[len(known)-1].workload == w {
				known[len(known)-1].pods++
			} else {
				byPool[to], total = append(known, landed{w, 1}), total+1
			}
		}
	}
	strays := slices.Grow([]Stray(nil), total)
	for _, to := range slices.Sorted(maps.Keys(byPool)) {
		ontoSpot := !ownSpot && m.state.Spot(to)
		for _, each := range byPool[to] {
			strays = append(strays, Stray{Workload: each.workload.UID, ID: each.workload.ID(), From: lane.Name, To: to, Pods: each.pods, OntoSpot: ontoSpot})
		}
	}
	return strays
}

// describeStrays has a sentence for each pool that has taken some of one lane's strays.
func describeStrays(strays []Stray) []string {
	var sentences, workloads []string
	pods := 0
	for i, stray := range strays {
		if workloads, pods = append(workloads, stray.ID), pods+stray.Pods; len(workloads) <= straysNamed {
			workloads[len(workloads)-1] += " (" + strconv.Itoa(stray.Pods) + ")"
		}
		if i+1 == len(strays) || strays[i+1].To != stray.To {
			sentences = append(sentences, fmt.Sprintf("%s from pool %s landed on pool %s, which was not the target: %s.",
				display.Count(pods, "pod"), stray.From, stray.To, display.Some(workloads, straysNamed)))
			workloads, pods = workloads[:0], 0
		}
	}
	return sentences
}
