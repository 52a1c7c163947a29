package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
)

const straysNamed = 5

// strays has a sentence for each other pool that has taken pods of the lane's workloads since a step began. The
// scheduler is free to put them there, and no later drain brings them back.
func (e *Engine) strays(l *lane, since *history.Step) []string {
	if since == nil || len(l.story.Moved) == 0 {
		return nil
	}
	// A pod's time is in whole seconds.
	began, ours := since.Started.Truncate(time.Second), l.poolNames()
	landed := map[string]map[string]int{}
	for _, node := range e.state.Nodes() {
		if slices.Contains(ours, node.Pool()) {
			continue
		}
		for _, pod := range e.state.PodsOn(node.Name) {
			if w := pod.Workload(); !pod.Created.Before(began) && pod.Live() && l.story.Moved[drain.Fingerprint(w.UID)] {
				if landed[node.Pool()] == nil {
					landed[node.Pool()] = map[string]int{}
				}
				landed[node.Pool()][w.ID()]++
			}
		}
	}
	var sentences []string
	for _, pool := range slices.Sorted(maps.Keys(landed)) {
		var workloads []string
		pods := 0
		for _, id := range slices.Sorted(maps.Keys(landed[pool])) {
			workloads, pods = append(workloads, fmt.Sprintf("%s (%d)", id, landed[pool][id])), pods+landed[pool][id]
		}
		sentences = append(sentences, fmt.Sprintf("%s from pool %s landed on pool %s, which was not the target: %s.",
			cluster.Count(pods, "pod"), l.name, pool, cluster.Some(workloads, straysNamed)))
	}
	return sentences
}

// tellStrays warns of those of a drain that has just ended.
func (e *Engine) tellStrays(l *lane) {
	if role, drains := strings.CutPrefix(l.stepID(), "drain-"); drains {
		for _, sentence := range e.strays(l, l.story.Steps["cordon-"+role]) {
			e.emitFor(l, EventWarning, "", sentence)
		}
	}
}
