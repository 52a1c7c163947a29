package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"poolmigrate/internal/cluster"
)

// spread is a topology spread constraint with the pods that it counts.
type spread struct {
	key     string
	maxSkew int
	// self is one if the candidate counts towards its own constraint.
	self int
	// counts has the domains that hold a pod, by the value of key.
	counts map[string]int
	least  int
	// vacant is a node of a domain that holds none, if there is such a domain.
	vacant *cluster.Node
}

func (q *query) hardSpreads() []spread {
	var spreads []spread
	for i := range q.Spec.TopologySpreadConstraints {
		constraint := &q.Spec.TopologySpreadConstraints[i]
		if constraint.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		s := q.count(constraint)
		s.vacant = q.vacantDomain(constraint, s.counts)
		enoughDomains := constraint.MinDomains == nil || len(s.counts) >= int(*constraint.MinDomains)
		if s.vacant == nil && enoughDomains && len(s.counts) > 0 {
			s.least = slices.Min(slices.Collect(maps.Values(s.counts)))
		}
		spreads = append(spreads, s)
	}
	return spreads
}

func (q *query) count(constraint *corev1.TopologySpreadConstraint) spread {
	selector := narrow(q.selector(constraint.LabelSelector), constraint.MatchLabelKeys, selection.In, q.Labels)
	s := spread{key: constraint.TopologyKey, maxSkew: int(constraint.MaxSkew)}
	if selector.Matches(labels.Set(q.Labels)) {
		s.self = 1
	}
	// The scheduler counts no pod for a selector that matches all.
	if constraint.LabelSelector == nil || selector.Empty() {
		return s
	}
	pods := q.podsMatching(term{selector: selector, namespaces: []string{q.Namespace}})
	s.counts = make(map[string]int, min(len(pods), len(q.domains(s.key))))
	for _, pod := range pods {
		if n := q.hostOf(pod); n != nil && q.staying(pod) && q.eligible(constraint, n) {
			s.counts[labelOf(n, s.key)]++
		}
	}
	return s
}

func (q *query) staying(pod *cluster.Pod) bool {
	return !pod.Terminating() && (pod.Host() == nil || q.byWorkload.Of(pod.Workload()).leaving[pod] == 0)
}

// eligible reports whether the node is part of the constraint's topology. By default a cordoned node is.
func (q *query) eligible(constraint *corev1.TopologySpreadConstraint, n *cluster.Node) bool {
	for i := range q.Spec.TopologySpreadConstraints {
		other := &q.Spec.TopologySpreadConstraints[i]
		if _, labelled := n.Label(other.TopologyKey); !labelled && other.WhenUnsatisfiable == constraint.WhenUnsatisfiable {
			return false
		}
	}
	if policy := constraint.NodeTaintsPolicy; policy != nil && *policy == corev1.NodeInclusionPolicyHonor {
		if q.closed(n) || q.untolerated(n) != nil {
			return false
		}
	}
	policy := constraint.NodeAffinityPolicy
	return policy != nil && *policy == corev1.NodeInclusionPolicyIgnore || q.selects(n)
}

func (q *query) vacantDomain(constraint *corev1.TopologySpreadConstraint, counts map[string]int) *cluster.Node {
	for _, nodes := range q.domains(constraint.TopologyKey) {
		if counts[labelOf(nodes[0], constraint.TopologyKey)] > 0 {
			continue
		}
		for _, n := range nodes {
			if q.eligible(constraint, n) {
				return n
			}
		}
	}
	return nil
}

func (f *neighbours) skewedAt(n *cluster.Node) *spread {
	for i := range f.spreads {
		s := &f.spreads[i]
		if value, labelled := n.Label(s.key); !labelled || s.counts[value]+s.self-s.least > s.maxSkew {
			return s
		}
	}
	return nil
}

// topology groups the nodes by the labels that constraints have asked for.
type topology struct {
	edits int
	byKey map[string][][]*cluster.Node
	// next are the nodes that growing each pool would add.
	next map[*cluster.Pool][]*cluster.Node
}

func (p *Placer) refreshTopology() {
	if edits := p.state.NodeEdits(); p.topology.byKey == nil || p.topology.edits != edits {
		p.topology = topology{edits, map[string][][]*cluster.Node{}, map[*cluster.Pool][]*cluster.Node{}}
	}
}

func labelOf(n *cluster.Node, key string) string {
	value, _ := n.Label(key)
	return value
}

// hostOf is the node of a pod or of a hold.
func (p *Placer) hostOf(pod *cluster.Pod) *cluster.Node {
	if host := pod.Host(); host != nil {
		return host
	}
	return p.state.Node(pod.Node)
}

// domains are the nodes that have the label, grouped by its value. Pools are mixed, so a search for one ends early.
func (p *Placer) domains(key string) [][]*cluster.Node {
	p.refreshTopology()
	domains, known := p.topology.byKey[key]
	if known {
		return domains
	}
	nodes := p.state.Nodes()
	slots := map[string]int{}
	stride := strideFor(len(nodes))
	for i := range nodes {
		n := nodes[i*stride%len(nodes)]
		value, labelled := n.Label(key)
		if !labelled {
			continue
		}
		if _, seen := slots[value]; !seen {
			slots[value] = len(domains)
			domains = append(domains, nil)
		}
		domains[slots[value]] = append(domains[slots[value]], n)
	}
	p.topology.byKey[key] = domains
	return domains
}
