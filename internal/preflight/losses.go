package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/workload"
)

// checkLosses has a blocker for everything that stopping the pods would lose for good.
func (c *checker) checkLosses() {
	emptyDirs := map[string][]workload.Loss{}
	for _, m := range slices.Concat(c.toMove, c.updated) {
		for _, loss := range workload.Losses(c.State, m.Workload, m.podsToMove) {
			if loss.Kind == finding.EmptyDir {
				emptyDirs[m.Namespace] = append(emptyDirs[m.Namespace], loss)
			} else {
				c.about(loss.Kind, m.Workload, m.Title()+" "+loss.Description+".", loss.Fix)
			}
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(emptyDirs)) {
		c.reportEmptyDirs(namespace, emptyDirs[namespace])
	}
}

// reportEmptyDirs names every workload, however many there are, since the consent covers those that it names.
func (c *checker) reportEmptyDirs(namespace string, losses []workload.Loss) {
	found := finding.EmptyDir.New(namespace, "", losses[0].Fix).In(namespace)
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
	described := c.describer.Parts(m.Workload)
	for _, part := range c.State.Parts(m.Workload) {
		moves := slices.ContainsFunc(m.podsToMove, func(pod *cluster.Pod) bool { return pod.Owner() == part && pod.Ready() })
		if !moves || !lacksSpare(part.Replicas, described[part].Available) {
			continue
		}
		c.add(finding.Downtime.New(part.ID(),
			fmt.Sprintf("%s %s of %s has one ready pod, so moving it causes downtime.", part.Kind, part.Name, m.Title()),
			"Add a replica if it can have one, or accept the downtime.").In(m.Namespace))
	}
}
