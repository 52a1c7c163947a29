package workload

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
)

// Pacing is what the runbook, its operator and its labels say about how a workload moves.
type Pacing struct {
	// Order is the position of the first rule that matches. It is past the last for a workload that none does.
	Order  int
	Settle time.Duration
	// MaxUnavailable is zero unless the runbook sets it.
	MaxUnavailable int
	Manual         bool
	// HealthChecks are the names of the rules whose checks must pass.
	HealthChecks []string
	// Database is nil unless one of the Operators runs it.
	Database *Database
	// Groups are those within which only one workload has pods down at a time.
	Groups []Group

	leader []labels.Selector
}

// Group names workloads that take turns.
type Group struct {
	// Name can follow "in".
	Name string
	// Namespace is empty for a runbook's group.
	Namespace string
	// ByZone is set if each holds one zone's copy of the data, so that a pod which was down before the run counts too.
	ByZone bool
}

// rolloutGroupLabel is how Grafana's rollout operator marks the StatefulSets of one Mimir, Loki or Tempo component.
const rolloutGroupLabel = "rollout-group"

// IsLeader reports whether the pod has to move after the others.
func (p *Pacing) IsLeader(pod *cluster.Pod) bool {
	return slices.ContainsFunc(p.leader, func(s labels.Selector) bool { return s.Matches(labels.Set(pod.Labels)) })
}

// Pacing is worked out once for each workload that has pods. Of the rules that match, the first to set a key decides it.
func (d *Describer) Pacing(w *cluster.Workload) *Pacing {
	known := d.pacings.Of(w)
	if *known != nil {
		return *known
	}
	p := &Pacing{Order: len(d.settings.Workloads), Database: databaseOf(w)}
	var settle *time.Duration
	var leader []string
	for i, rule := range d.settings.Workloads {
		if !slices.ContainsFunc(rule.Match, func(pattern string) bool { return d.Matches(pattern, w) }) {
			continue
		}
		p.Order, p.Manual = min(p.Order, i), p.Manual || rule.Manual
		settle, p.MaxUnavailable = cmp.Or(settle, rule.Settle), cmp.Or(p.MaxUnavailable, rule.MaxUnavailable)
		if leader == nil && rule.MoveLast != "" {
			leader = []string{rule.MoveLast}
		}
		if rule.HealthChecked {
			p.HealthChecks = append(p.HealthChecks, rule.Name())
		}
		if rule.OneAtATime {
			p.Groups = append(p.Groups, Group{Name: "the runbook's entry for " + rule.Name()})
		}
	}
	p.Settle = *cmp.Or(settle, new(d.settings.SettleTime()))
	if p.Database != nil {
		p.Groups = append(p.Groups, Group{Name: p.Database.String(), Namespace: w.Namespace})
		if leader == nil {
			leader = p.Database.Leader
		}
	}
	if w.Kind == cluster.KindStatefulSet && w.Owner != nil {
		if name := cmp.Or(w.Owner.Labels[rolloutGroupLabel], labelsOf(w)[rolloutGroupLabel]); name != "" {
			p.Groups = append(p.Groups, Group{Name: "rollout group " + name, Namespace: w.Namespace, ByZone: true})
		}
	}
	for _, text := range leader {
		p.leader = append(p.leader, selector(text))
	}
	if len(w.Pods) > 0 {
		*known = p
	}
	return p
}

// Matches reports whether a pattern of the runbook names the workload, or a StatefulSet or ReplicaSet of a custom kind's.
func (d *Describer) Matches(pattern string, w *cluster.Workload) bool {
	if d.matchers[pattern] == nil {
		d.matchers[pattern] = finding.Matcher(pattern)
	}
	matches := d.matchers[pattern]
	return matches(w.ID()) || w.Owner == nil && slices.ContainsFunc(d.state.Scalers(w), func(set *cluster.Owner) bool { return matches(set.ID()) })
}
