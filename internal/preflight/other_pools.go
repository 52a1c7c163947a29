package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
)

// Landing is a workload of which a rehearsal left pods on another pool than the one that they were meant for.
type Landing struct {
	Workload *cluster.Workload
	Pool     string
	// OntoSpot is set if that pool has Spot VMs and theirs had not.
	OntoSpot bool
}

// CheckLandings names every workload that lands on another pool.
func CheckLandings(landings []Landing) []finding.Finding {
	var findings []finding.Finding
	byNamespace := map[string][]string{}
	for _, landing := range landings {
		w := landing.Workload
		if landing.OntoSpot && !w.ManagedByGKE() {
			message := fmt.Sprintf("%s lands on pool %s, %s.", title(w), landing.Pool, drain.SpotRisk)
			findings = append(findings, finding.Spot.ForWorkload(w, message, drain.SpotFix))
		} else {
			byNamespace[w.Namespace] = append(byNamespace[w.Namespace], fmt.Sprintf("%s (%s)", w.Name, landing.Pool))
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		names := slices.Compact(slices.Sorted(slices.Values(byNamespace[namespace])))
		findings = append(findings, finding.OtherPool.New(namespace,
			fmt.Sprintf("In namespace %s, pods of these workloads land on another pool, and stay there: %s.", namespace, strings.Join(names, ", ")),
			"If that matters, give the new pool room for them, or a label that they select.").In(namespace))
	}
	return findings
}

// DiscloseSteering tells of the pools that a rehearsal tainted.
func DiscloseSteering(ref cluster.Ref, pools []string) []finding.Finding {
	if len(pools) == 0 {
		return nil
	}
	return []finding.Finding{{
		ID: finding.Steering.ID(ref.Name), Severity: finding.Note,
		Message: fmt.Sprintf("While pods are moving, the nodes of these pools get the taint %s:PreferNoSchedule, so that the pods go to the new pool: %s.",
			cluster.SteeringTaint, strings.Join(pools, ", ")),
		Fix: "None is needed. It evicts nothing and leaves no pod Pending. Other new pods also avoid those pools meanwhile, if they can.",
	}}
}
