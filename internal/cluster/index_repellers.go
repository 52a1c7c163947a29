package cluster

import (
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Repellers yields the pods whose required anti-affinity may select a pod of this namespace and these labels. They come
// in no fixed order, and some more than once.
func (s *PodIndex) Repellers(namespace string, podLabels map[string]string) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		yieldAll := func(pods []*Pod) bool {
			return !slices.ContainsFunc(pods, func(pod *Pod) bool { return !yield(pod) })
		}
		for _, scope := range [...]string{namespace, ""} {
			sets := s.repellers[scope]
			if len(sets) == 0 {
				continue
			}
			if !yieldAll(sets.at(label{})) {
				return
			}
			for key, value := range podLabels {
				if !yieldAll(sets.at(label{key, value})) {
					return
				}
			}
		}
	}
}

type label struct{ key, value string }

// RequiredAntiTerms returns the terms of a required pod anti-affinity.
func RequiredAntiTerms(affinity *corev1.Affinity) []corev1.PodAffinityTerm {
	if affinity == nil || affinity.PodAntiAffinity == nil {
		return nil
	}
	return affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// repelledAnchors has an anchor for each of the pod's anti-affinity terms. One that reaches beyond the pod's own
// namespace has none in its anchor.
func repelledAnchors(pod *Pod) []anchor {
	var anchors []anchor
	for _, term := range RequiredAntiTerms(pod.Spec.Affinity) {
		var at anchor
		if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
			at.namespace = pod.Namespace
		}
		at.key, at.value = pinnedLabel(term.LabelSelector)
		if !slices.Contains(anchors, at) {
			anchors = append(anchors, at)
		}
	}
	return anchors
}

func pinnedLabel(selector *metav1.LabelSelector) (key, value string) {
	if selector == nil {
		return "", ""
	}
	if len(selector.MatchLabels) > 0 {
		key = slices.Max(slices.Collect(maps.Keys(selector.MatchLabels)))
		return key, selector.MatchLabels[key]
	}
	for _, r := range selector.MatchExpressions {
		if r.Operator == metav1.LabelSelectorOpIn && len(r.Values) == 1 {
			return r.Key, r.Values[0]
		}
	}
	return "", ""
}
