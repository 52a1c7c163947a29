package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

// Rule is something in a pod's spec that limits how many like it share a node.
type Rule string

// The rules, as people call them.
const (
	RuleHostPort     Rule = "host port"
	RuleAntiAffinity Rule = "pod anti-affinity"
	RuleSpread       Rule = "topology spread"
)

// MostPerNode is how many pods like the candidate can move to one node, whatever its size, and the rule that says so.
// It is zero if no rule does.
func (p *Placer) MostPerNode(c Candidate) (most int, rule Rule) {
	if len(hostPorts(c.Spec)) > 0 {
		return 1, RuleHostPort
	}
	repelsItself := func(t term) bool { return t.key == corev1.LabelHostname && p.matches(t, c.Namespace, c.Labels) }
	if slices.ContainsFunc(p.terms(cluster.RequiredAntiTerms(c.Spec.Affinity), c.Namespace, c.Labels), repelsItself) {
		return 1, RuleAntiAffinity
	}
	for _, spread := range c.Spec.TopologySpreadConstraints {
		// An emptied node goes on counting as one with no pods, until it is deleted.
		countsCordoned := spread.NodeTaintsPolicy == nil || *spread.NodeTaintsPolicy == corev1.NodeInclusionPolicyIgnore
		counted := term{selector: p.selector(spread.LabelSelector), namespaces: []string{c.Namespace}}
		if spread.TopologyKey == corev1.LabelHostname && spread.WhenUnsatisfiable == corev1.DoNotSchedule && countsCordoned && p.matches(counted, c.Namespace, c.Labels) {
			return int(spread.MaxSkew), RuleSpread
		}
	}
	return 0, ""
}
