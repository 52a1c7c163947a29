package preflight

import (
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/workload"
)

// checkRules finds the entries of the runbook's workloads that match nothing, and those that the strategy cannot keep.
func (c *checker) checkRules() {
	for _, rule := range c.Settings.Workloads {
		for _, pattern := range rule.Match {
			if slices.ContainsFunc(c.workloads, func(w *cluster.Workload) bool { return c.describer.Matches(pattern, w) }) {
				continue
			}
			message := fmt.Sprintf("No workload matches %q in the runbook's workloads, so nothing is moved as that entry says.", pattern)
			if nearest := finding.Nearest(pattern, display.Each(c.workloads, (*cluster.Workload).ID)); nearest != "" {
				message += " The nearest is " + nearest + "."
			}
			c.add(finding.UnmatchedWorkload.New(pattern, message, "Correct it: a workload is named NAMESPACE/KIND/NAME, with the kind in lower case."))
		}
	}
	for _, m := range c.updated {
		if pacing := c.describer.Pacing(m.Workload); pacing.Order < len(c.Settings.Workloads) {
			c.add(finding.Manual.ForWorkload(m.Workload, fmt.Sprintf("The runbook says how %s is to move, but in an update in place it is GKE that stops its pods.", m.Title()),
				c.otherWay("Use --strategy recreate or replace")+", or accept this and leave it to GKE.").As(finding.Blocker))
		}
	}
}

// checkHealth asks the operators, and the workloads' own checks, what a drain would ask before the first move.
func (c *checker) checkHealth() {
	unread := c.gatherUnanswered("databases", "What their operators say of the databases",
		"They move one member at a time, by readiness and settling alone. docs/permissions.md has the rule that lets their status be read.")
	const dropsIt = " If you accept this, it moves by readiness and settling alone."
	checked := map[string][]*cluster.Workload{}
	for _, m := range c.toMove {
		view := c.describe(m.Workload)
		if view.Manual || view.Lifecycle != workload.Replicated {
			continue
		}
		if view.Baseline.GatesTimedOut {
			c.add(finding.Unhealthy.ForWorkload(m.Workload,
				"The load balancer's readiness gate of every pod of "+m.Title()+" passed only by timing out, so the run cannot tell whether a new pod gets traffic.",
				"Correct the load balancer's health check. Until then, each replacement may take 10 minutes to turn Ready.").As(finding.Warning))
		}
		for _, name := range view.HealthChecks {
			checked[name] = append(checked[name], m.Workload)
		}
		if database := view.Database; database != nil {
			c.ask(database.Read(), func(result cluster.Result) {
				if values, healthy := database.Judge(result.Fields); result.Fault != "" {
					unread.add(m.ID(), result.Message)
				} else if !healthy {
					c.about(finding.Unhealthy, m.Workload, fmt.Sprintf("%s is not healthy before the change: %s.", database, values), "Let its operator restore it first."+dropsIt)
				}
			})
		}
	}
	for _, rule := range c.Settings.Workloads {
		workloads, address := checked[rule.Name()], c.HealthChecks[rule.Name()]
		switch {
		case workloads == nil:
		case address != "":
			c.ask(&cluster.Probe{Check: address}, func(result cluster.Result) {
				for _, w := range workloads {
					if result.Fault != "" {
						c.add(finding.Unhealthy.ForWorkload(w, fmt.Sprintf("The health check of %s fails now: %s. Its pods wait until it passes.", w.Title(), result.Message),
							"Correct the check, or fix what it reports."+dropsIt).As(finding.Warning))
					}
				}
			})
		case !c.Real:
			c.add(finding.NotChecked.New("health-check/"+workloads[0].ID(), "The health check of "+rule.Name()+": not checked (a plan runs no command that comes from a file).",
				"Run it yourself to be sure that it passes.").As(finding.Note))
		}
	}
}

func (c *checker) reportManual(m move) {
	c.about(finding.Manual, m.Workload,
		fmt.Sprintf("%s is moved by hand: the run evicts none of its %s, and waits when its turn has come.", m.Title(), display.Count(len(m.podsToMove), "pod")),
		"Have its administrator at hand. The forecast leaves that wait out, and --stall-timeout applies to it.")
}

// hasDrainCleaner looks for the Deployment that has Strimzi's operator restart a broker in place of an eviction.
func (c *checker) hasDrainCleaner() bool {
	return slices.ContainsFunc(c.workloads, func(w *cluster.Workload) bool {
		return w.Kind == cluster.KindDeployment && strings.Contains(w.Name, "drain-cleaner")
	})
}
