package steps

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"poolmigrate/internal/cluster"
)

// widened returns the placement with both pools allowed wherever either one was.
func widened(before cluster.Editable, a, b string) cluster.Editable {
	after := editValues(before, func(values []string) []string {
		if !slices.Contains(values, a) && !slices.Contains(values, b) {
			return values
		}
		for _, name := range []string{a, b} {
			if !slices.Contains(values, name) {
				values = append(values, name)
			}
		}
		return values
	})
	if selected := before.NodeSelector[cluster.PoolLabel]; selected != a && selected != b {
		return after
	}
	// A node selector takes one value, so it becomes an affinity.
	delete(after.NodeSelector, cluster.PoolLabel)
	if after.Affinity == nil {
		after.Affinity = &corev1.Affinity{}
	}
	if after.Affinity.NodeAffinity == nil {
		after.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	terms := cluster.RequiredNodeTerms(after.Affinity)
	if len(terms) == 0 {
		terms = []corev1.NodeSelectorTerm{{}}
	}
	either := corev1.NodeSelectorRequirement{Key: cluster.PoolLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{a, b}}
	for i := range terms {
		terms[i].MatchExpressions = append(terms[i].MatchExpressions, either)
	}
	after.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
	return after
}

// renamed returns the placement with one pool's name in place of the other's.
func renamed(before cluster.Editable, from, to string) cluster.Editable {
	after := editValues(before, func(values []string) []string {
		if i := slices.Index(values, from); i >= 0 && !slices.Contains(values, to) {
			values[i] = to
		}
		return values
	})
	if after.NodeSelector[cluster.PoolLabel] == from {
		after.NodeSelector[cluster.PoolLabel] = to
	}
	return after
}

// editValues returns a deep copy in which every list of allowed pools has been through edit.
func editValues(before cluster.Editable, edit func([]string) []string) cluster.Editable {
	after := before
	after.NodeSelector, after.Affinity = maps.Clone(before.NodeSelector), before.Affinity.DeepCopy()
	for _, term := range cluster.RequiredNodeTerms(after.Affinity) {
		for i, expression := range term.MatchExpressions {
			if expression.Key == cluster.PoolLabel && expression.Operator == corev1.NodeSelectorOpIn {
				term.MatchExpressions[i].Values = edit(expression.Values)
			}
		}
	}
	return after
}

func samePlacement(a, b cluster.Editable) bool {
	return maps.Equal(a.NodeSelector, b.NodeSelector) && equality.Semantic.DeepEqual(a.Affinity, b.Affinity)
}
