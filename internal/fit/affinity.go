package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"poolmigrate/internal/cluster"
)

// domain is a set of nodes that share the value of one label.
type domain struct{ key, value string }

// neighbours is what the pods that are already placed mean for the candidate.
type neighbours struct {
	// wanted are the keys of the candidate's affinity terms, and company the domains that satisfy them.
	wanted  []string
	company map[domain]bool
	// first is set for the first pod of a group that wants only its own company.
	first bool
	// barred are the domains that an anti-affinity rules out, with a pod that is the reason. barredKeys are their keys.
	barred     map[domain]*cluster.Pod
	barredKeys []string
	spreads    []spread
}

func (q *query) findNeighbours() *neighbours {
	found := &neighbours{spreads: q.hardSpreads()}
	q.findAffinityDomains(found)
	for _, t := range q.terms(cluster.RequiredAntiTerms(q.Spec.Affinity), q.Namespace, q.Labels) {
		for _, pod := range q.podsMatching(t) {
			found.bar(t.key, q.hostOf(pod), pod)
		}
	}
	for _, s := range q.indexes() {
		for pod := range s.Repellers(q.Namespace, q.Labels) {
			if !q.counts(pod) {
				continue
			}
			for _, t := range q.terms(cluster.RequiredAntiTerms(pod.Spec.Affinity), pod.Namespace, pod.Labels) {
				if q.matches(t, q.Namespace, q.Labels) {
					found.bar(t.key, q.hostOf(pod), pod)
				}
			}
		}
	}
	return found
}

// findAffinityDomains follows the scheduler in counting only pods that match all of the terms at once.
func (q *query) findAffinityDomains(found *neighbours) {
	if q.Spec.Affinity == nil || q.Spec.Affinity.PodAffinity == nil {
		return
	}
	terms := q.terms(q.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, q.Namespace, q.Labels)
	if len(terms) == 0 {
		return
	}
	matchesAll := func(namespace string, podLabels map[string]string) bool {
		return !slices.ContainsFunc(terms, func(t term) bool { return !q.matches(t, namespace, podLabels) })
	}
	for _, t := range terms {
		found.wanted = append(found.wanted, t.key)
	}
	found.company = map[domain]bool{}
	for _, pod := range q.podsMatching(terms[0]) {
		if !matchesAll(pod.Namespace, pod.Labels) {
			continue
		}
		for _, key := range found.wanted {
			if at, in := domainOf(q.hostOf(pod), key); in {
				found.company[at] = true
			}
		}
	}
	found.first = len(found.company) == 0 && matchesAll(q.Namespace, q.Labels)
}

func domainOf(n *cluster.Node, key string) (domain, bool) {
	if n == nil {
		return domain{}, false
	}
	value, labelled := n.Label(key)
	return domain{key, value}, labelled
}

func (f *neighbours) bar(key string, n *cluster.Node, because *cluster.Pod) {
	at, in := domainOf(n, key)
	if !in {
		return
	}
	if f.barred == nil {
		f.barred = map[domain]*cluster.Pod{}
	}
	if other := f.barred[at]; other == nil || cluster.ComparePods(because, other) > 0 {
		f.barred[at] = because
	}
	if i, known := slices.BinarySearch(f.barredKeys, key); !known {
		f.barredKeys = slices.Insert(f.barredKeys, i, key)
	}
}

func (f *neighbours) filter(n *cluster.Node) stage {
	switch {
	case f.unmetAffinityAt(n) != "":
		return atAffinity
	case f.barredAt(n).key != "":
		return atAntiAffinity
	case f.skewedAt(n) != nil:
		return atSpread
	}
	return passed
}

// unmetAffinityAt is the topology key of an affinity term that the node does not satisfy.
func (f *neighbours) unmetAffinityAt(n *cluster.Node) string {
	for _, key := range f.wanted {
		if at, in := domainOf(n, key); !in || !f.company[at] && !f.first {
			return key
		}
	}
	return ""
}

func (f *neighbours) barredAt(n *cluster.Node) domain {
	for _, key := range f.barredKeys {
		if at, in := domainOf(n, key); in && f.barred[at] != nil {
			return at
		}
	}
	return domain{}
}

// term is a pod affinity term as it applies to one pod.
type term struct {
	key        string
	selector   labels.Selector
	namespaces []string
	// namespaceSelector is nil if the term has none.
	namespaceSelector labels.Selector
}

func (p *Placer) terms(specs []corev1.PodAffinityTerm, namespace string, podLabels map[string]string) []term {
	terms := make([]term, len(specs))
	for i := range specs {
		terms[i] = p.term(&specs[i], namespace, podLabels)
	}
	return terms
}

func (p *Placer) term(spec *corev1.PodAffinityTerm, namespace string, podLabels map[string]string) term {
	selector := narrow(p.selector(spec.LabelSelector), spec.MatchLabelKeys, selection.In, podLabels)
	t := term{key: spec.TopologyKey, selector: narrow(selector, spec.MismatchLabelKeys, selection.NotIn, podLabels), namespaces: spec.Namespaces}
	if spec.NamespaceSelector != nil {
		t.namespaceSelector = p.selector(spec.NamespaceSelector)
	} else if len(t.namespaces) == 0 {
		t.namespaces = []string{namespace}
	}
	return t
}

// selector remembers what it has parsed, since parsing costs far more than matching.
func (p *Placer) selector(spec *metav1.LabelSelector) labels.Selector {
	selector, known := p.selectors[spec]
	if !known {
		var err error
		if selector, err = metav1.LabelSelectorAsSelector(spec); err != nil {
			selector = labels.Nothing()
		}
		p.selectors[spec] = selector
	}
	return selector
}

// narrow applies matchLabelKeys or mismatchLabelKeys. The API server has done so for a pod, but not for a template.
func narrow(selector labels.Selector, keys []string, op selection.Operator, podLabels map[string]string) labels.Selector {
	for _, key := range keys {
		value, has := podLabels[key]
		if !has {
			continue
		}
		if requirement, err := labels.NewRequirement(key, op, []string{value}); err == nil {
			selector = selector.Add(*requirement)
		}
	}
	return selector
}

func (p *Placer) matches(t term, namespace string, podLabels map[string]string) bool {
	return p.covers(t, namespace) && t.selector.Matches(labels.Set(podLabels))
}

func (p *Placer) covers(t term, namespace string) bool {
	if slices.Contains(t.namespaces, namespace) {
		return true
	}
	if t.namespaceSelector == nil {
		return false
	}
	namespaceLabels := p.state.Namespaces[namespace].Labels
	if namespaceLabels == nil {
		namespaceLabels = map[string]string{corev1.LabelMetadataName: namespace}
	}
	return t.namespaceSelector.Matches(labels.Set(namespaceLabels))
}

// podsMatching returns the placed pods and the holds that the term selects, in no fixed order. The next call overwrites them.
func (q *query) podsMatching(t term) []*cluster.Pod {
	q.matching = q.matching[:0]
	for _, index := range q.indexes() {
		namespaces := t.namespaces
		if t.namespaceSelector != nil {
			namespaces = slices.DeleteFunc(slices.Collect(index.PodNamespaces()), func(namespace string) bool { return !q.covers(t, namespace) })
		}
		for _, namespace := range namespaces {
			for _, pod := range index.PodsMatching(namespace, t.selector) {
				if q.counts(pod) {
					q.matching = append(q.matching, pod)
				}
			}
		}
	}
	return q.matching
}
