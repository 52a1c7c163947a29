package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
)

// checkLosses has a blocker for everything that stopping the pods would lose for good.
func (c *checker) checkLosses() {
	emptyDirs := map[string][]drain.Loss{}
	for _, m := range slices.Concat(c.moved, c.updated) {
		for _, loss := range drain.Losses(c.State, m.Workload, m.pods) {
			if loss.Kind == drain.EmptyDir {
				emptyDirs[m.Namespace] = append(emptyDirs[m.Namespace], loss)
			} else {
				c.about(m.Workload, Blocker, string(loss.Kind), title(m.Workload)+" "+loss.Cause+".", loss.Fix)
			}
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(emptyDirs)) {
		c.reportEmptyDirs(namespace, emptyDirs[namespace])
	}
}

// reportEmptyDirs names every workload, however many there are, since the consent covers those that it names.
func (c *checker) reportEmptyDirs(namespace string, losses []drain.Loss) {
	found := Finding{ID: losses[0].Consent.ID, Severity: Blocker, Namespace: namespace, Fix: losses[0].Fix}
	var shown []string
	for _, loss := range losses {
		if w := loss.Pod.Workload(); !slices.Contains(found.Covers, w.ID()) {
			found.Covers = append(found.Covers, loss.Consent.Covers...)
			shown = append(shown, fmt.Sprintf("%s (%s)", w.Name, strings.Join(loss.Volumes, ", ")))
		}
	}
	found.Message = fmt.Sprintf("In namespace %s, emptyDir data is erased when the pods move: %s.", namespace, strings.Join(shown, ", "))
	c.add(found)
}

// checkParts reports each part of a custom kind that would be left with no ready pod. lacksSpare is given the part's
// replicas and how many of them are available.
func (c *checker) checkParts(m move, lacksSpare func(replicas, available int) bool) {
	for _, part := range c.State.Parts(m.Workload) {
		available := 0
		for _, pod := range m.Pods {
			if pod.Owner() == part && drain.Available(c.State, pod) {
				available++
			}
		}
		moves := slices.ContainsFunc(m.pods, func(pod *cluster.Pod) bool { return pod.Owner() == part && pod.Ready() })
		if !moves || !lacksSpare(part.Replicas, available) {
			continue
		}
		c.add(Finding{
			ID: drain.Downtime.About(part.ID()), Severity: Blocker, Namespace: m.Namespace,
			Message: fmt.Sprintf("%s %s of %s has one ready pod, so moving it leaves a gap.", part.Kind, part.Name, title(m.Workload)),
			Fix:     "Add a replica if it can have one, or accept the gap.",
		})
	}
}
