package runbook

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
)

// Workload is an entry of workloads.
type Workload struct {
	plan.WorkloadRule
	// HealthCheck stays out of the rule, which is journaled.
	HealthCheck string

	// maxUnavailable tells a zero from no value.
	maxUnavailable *int
	at             position
}

func (w *Workload) binding() binding {
	selectors := checked(func(text string) error {
		if _, err := labels.Parse(text); err != nil {
			return fmt.Errorf("%q is not a label selector, such as role=leader: %w", text, err)
		}
		return nil
	})
	return located(&w.at.line, object([]string{"match"},
		key{"match", listOf(&w.Match, checked(checkMatch).always)},
		key{"healthCheck", texts.value(&w.HealthCheck)},
		key{"moveLast", selectors.value(&w.MoveLast)},
		key{"settle", optional(&w.Settle, durations.always)},
		key{"maxUnavailable", optional(&w.maxUnavailable, counts.always)},
		key{"oneAtATime", booleans.value(&w.OneAtATime)},
		key{"manual", booleans.value(&w.Manual)},
	))
}

func checkMatch(pattern string) error {
	return failIf(strings.Count(pattern, "/") != 2 && !strings.Contains(pattern, "*"),
		fmt.Sprintf("%q cannot match a workload: write NAMESPACE/KIND/NAME, such as data/statefulset/etcd, with * for any text", pattern))
}

func checkWorkloads(workloads []*Workload) error {
	for i, w := range workloads {
		err := cmp.Or(
			failIf(len(w.Match) == 0, "its match is empty: name at least one workload"),
			failIf(valueOr(w.maxUnavailable, 1) == 0, "maxUnavailable is 0, so no pod could move: give 1 or more, or manual: true"),
			failIf(valueOr(w.Settle, 0) < 0, "settle cannot be negative"),
		)
		if first := slices.IndexFunc(workloads[:i], func(earlier *Workload) bool { return earlier.Name() == w.Name() }); first >= 0 {
			err = listedTwice(workloads[first].at)
		}
		if err != nil {
			return w.at.wrap(fmt.Sprintf("workloads entry %q", w.Name()), err)
		}
	}
	return nil
}

// rules are the entries as a run keeps them. They are nil if there are none.
func (o Options) rules() []plan.WorkloadRule {
	var rules []plan.WorkloadRule
	for _, w := range o.Workloads {
		rule := w.WorkloadRule
		rule.HealthChecked, rule.MaxUnavailable = w.HealthCheck != "", valueOr(w.maxUnavailable, 0)
		rules = append(rules, rule)
	}
	return rules
}

// WorkloadChecks are the entries' health checks, by the rules' names.
func (o Options) WorkloadChecks() map[string]string {
	checks := map[string]string{}
	for _, w := range o.Workloads {
		if w.HealthCheck != "" {
			checks[w.Name()] = w.HealthCheck
		}
	}
	return checks
}

// neverTwice adds the workloads whose downtime finding is named in full to those that were before.
func (o Options) neverTwice(before []string) []string {
	workloads := slices.Clone(before)
	for _, id := range o.Accept {
		if kind, subject := finding.ParseID(id); kind == finding.Downtime && !strings.Contains(id, "*") && !slices.Contains(workloads, subject) {
			workloads = append(workloads, subject)
		}
	}
	return workloads
}
