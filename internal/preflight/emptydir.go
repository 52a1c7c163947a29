package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
)

// checkEmptyDirs blocks where an emptyDir is all that a stateful pod has, and warns of the rest by namespace.
func (c *checker) checkEmptyDirs() {
	scratch := map[string][]string{}
	for _, m := range slices.Concat(c.moved, c.updated) {
		if m.ManagedByGKE() || isJob(m.Workload) {
			continue
		}
		if i := slices.IndexFunc(m.pods, drain.LosesData); i >= 0 {
			c.about(m.Workload, Blocker, string(drain.DataLoss), title(m.Workload)+" "+drain.DataAtRisk(m.pods[i])+".",
				"Give it a volume claim or back the data up. If it can rebuild the data, accept this.")
		} else if volumes := drain.DataEmptyDirs(m.pods[0]); len(volumes) > 0 {
			scratch[m.Namespace] = append(scratch[m.Namespace], fmt.Sprintf("%s (%s)", m.Name, strings.Join(volumes, ", ")))
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(scratch)) {
		c.add(Finding{
			ID: id(kindEmptyDir, namespace), Severity: Warning, Namespace: namespace,
			Message: fmt.Sprintf("In namespace %s, emptyDir data is erased when the pods move: %s.", namespace, cluster.Some(scratch[namespace], listed)),
			Fix:     "Save what matters first. A volume named in the pod's " + drain.DisposableVolumesAnnotation + " annotation is not reported.",
		})
	}
}
