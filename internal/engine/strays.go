package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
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

// strays finds the pods of the lane's workloads that other pools have taken since a step began.
func (e *Engine) strays(l *lane, since *history.Step) []Stray {
	if since == nil || len(l.story.Moved) == 0 {
		return nil
	}
	// A pod's time is in whole seconds.
	began, ours := since.Started.Truncate(time.Second), l.poolNames()
	ownSpot := cluster.IsSpot(l.pool.Original.NodePool) || cluster.IsSpot(l.pool.Target.NodePool)
	pods := map[Stray]int{}
	for _, node := range e.state.Nodes() {
		if slices.Contains(ours, node.Pool()) {
			continue
		}
		for _, pod := range e.state.PodsOn(node.Name) {
			if w := pod.Workload(); !pod.Created.Before(began) && pod.Live() && l.story.Moved.Has(w) {
				pods[Stray{Workload: w.UID, ID: w.ID(), From: l.name, To: node.Pool(), OntoSpot: !ownSpot && e.state.Spot(node.Pool())}]++
			}
		}
	}
	strays := slices.SortedFunc(maps.Keys(pods), func(a, b Stray) int {
		return cmp.Or(cmp.Compare(a.To, b.To), cmp.Compare(a.ID, b.ID))
	})
	for i, stray := range strays {
		strays[i].Pods = pods[stray]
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
				cluster.Count(pods, "pod"), stray.From, stray.To, cluster.Some(workloads, straysNamed)))
			workloads, pods = nil, 0
		}
	}
	return sentences
}

// tellStrays warns of those of a drain that has just ended. Those of an update in place have all landed only once it
// is verified.
func (e *Engine) tellStrays(l *lane) {
	var since *history.Step
	if role, drains := strings.CutPrefix(l.stepID(), "drain-"); drains {
		since = l.story.Steps["cordon-"+role]
	} else if l.stepID() == "verify" {
		since = l.story.Steps["update"]
	}
	strays := e.strays(l, since)
	e.strayed = append(e.strayed, strays...)
	for _, sentence := range describeStrays(strays) {
		e.emitFor(l, EventWarning, "", sentence)
	}
}
