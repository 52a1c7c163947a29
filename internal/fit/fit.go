// Package fit answers whether a pod can run somewhere and, if not, why. It filters nodes as kube-scheduler's default
// profile does and ranks them much as it does. It never changes the State. A pod may take the room of placeholders. One
// that could run only by preempting other pods does not fit.
package fit

import (
	"maps"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

const (
	// Up to this many nodes the scheduler ranks every one that fits.
	smallCluster = 100
	// In a larger cluster the search stops at this many, which keeps its cost level.
	sampleSize = 6
)

// Candidate is a pod that is looking for a node.
type Candidate struct {
	Namespace string
	Labels    map[string]string
	Spec      *corev1.PodSpec
	Requests  cluster.Resources
	Claims    []cluster.Key
	// Without is taken as gone. It is nil for a surge.
	Without *cluster.Pod
	// OwnHold, if set, is a hold that stands for this very pod, and so is not in its way.
	OwnHold types.UID
	// Workload, which Without requires, has the pods that the scheduler prefers to keep this one away from.
	Workload *cluster.Workload
}

// Replacement is the pod that will be created when this one is evicted.
func Replacement(s *cluster.State, pod *cluster.Pod) Candidate {
	c := Pending(pod)
	c.Spec, c.Without = s.ReplacementSpec(pod), pod
	return c
}

// Pending is a pod that exists and has no node yet.
func Pending(pod *cluster.Pod) Candidate {
	return Candidate{
		Namespace: pod.Namespace, Labels: pod.Labels, Spec: pod.Spec, Requests: pod.Requests,
		Claims: pod.LastingClaims(), Workload: pod.Workload(),
	}
}

// FromTemplate is a pod that the owner may create. The owner must have a Template.
func FromTemplate(owner *cluster.Owner) Candidate {
	t := owner.Template
	return Candidate{
		Namespace: owner.Namespace, Labels: t.Labels, Spec: t.Spec, Requests: t.Requests,
		Claims: cluster.LastingClaims(owner.Namespace, t.Spec),
	}
}

// Placer places pods in one State, whose changes it sees. It is for one goroutine.
type Placer struct {
	state *cluster.State
	holds

	// sampleSize is how many nodes of a large cluster a pod is given the best of.
	sampleSize    int
	random        *rand.Rand
	cursor        int
	fewestChoices int
	selectors     map[*metav1.LabelSelector]labels.Selector
	reaches       map[*corev1.NodeSelector]*nodeaffinity.LazyErrorNodeSelector
	topology      topology
	crowded       crowded
	// scratch carries a node's name and labels to the library's matchers.
	scratch corev1.Node
	// latest and matching are the room of every query, since there is one at a time.
	latest   query
	matching []*cluster.Pod
}

// New returns a Placer for the State.
func New(s *cluster.State) *Placer { return NewSeeded(s, 0) }

// NewFirstFit is New for one who only has to find room. In a large cluster it takes the first node that fits and that no
// taint speaks against: the scheduler ranks a hundred or more, so ranking a few would not foresee its choice either.
func NewFirstFit(s *cluster.State) *Placer {
	p := New(s)
	p.sampleSize = 1
	return p
}

// NewSeeded is New with another way of choosing among equally good nodes, which the scheduler does at random.
func NewSeeded(s *cluster.State, seed uint64) *Placer {
	return &Placer{
		state: s, holds: holds{held: cluster.NewExpectedPods(), byID: map[types.UID]*hold{}}, sampleSize: sampleSize,
		random: rand.New(rand.NewPCG(seed, 0)), fewestChoices: sampleSize,
		selectors: map[*metav1.LabelSelector]labels.Selector{},
		reaches:   map[*corev1.NodeSelector]*nodeaffinity.LazyErrorNodeSelector{},
	}
}

// Place picks a node as the scheduler would, or says why there is none. Only nodes that open accepts are chosen, but
// all count for spread and affinity. A nil open accepts every node.
func (p *Placer) Place(c Candidate, open func(*cluster.Node) bool) (*cluster.Node, *Misfit) {
	q := p.newQuery(c)
	if c.Spec.NodeName != "" {
		return q.placeByName(open)
	}
	node, misfit := q.search(open)
	if node == nil && q.mayPreempt() {
		q.preempts = true
		return q.search(open)
	}
	return node, misfit
}

// Feasible lists all the nodes that Place could choose, by pool and name.
func (p *Placer) Feasible(c Candidate, open func(*cluster.Node) bool) []*cluster.Node {
	q := p.newQuery(c)
	q.preempts = q.mayPreempt()
	return slices.DeleteFunc(slices.Clone(p.state.Nodes()), func(node *cluster.Node) bool { return !open(node) || q.filter(node) != passed })
}

// Victims are the placeholders that have to leave a node for the candidate to fit there.
func (p *Placer) Victims(c Candidate, n *cluster.Node) []*cluster.Pod {
	if !p.state.MayHavePlaceholders() {
		return nil
	}
	q := p.newQuery(c)
	free := n.Allocatable.Minus(q.requested(n))
	var victims []*cluster.Pod
	for _, pod := range p.state.PodsOn(n.Name) {
		if lacking(c.Requests, free) != "" && q.outranks(pod) {
			victims, free = append(victims, pod), free.Plus(pod.Requests)
		}
	}
	return victims
}

func (q *query) search(open func(*cluster.Node) bool) (*cluster.Node, *Misfit) {
	p := q.Placer
	nodes := p.state.Nodes()
	enough := len(nodes)
	if enough > smallCluster {
		enough = p.sampleSize
	}
	feasible := make([]*cluster.Node, 0, sampleSize)
	var furthest rejection
	firstAt, passedOver := 0, 0
	stride := strideFor(len(nodes))
	full := q.knownTooLarge()
	// With no room anywhere, the search is only for a node to explain that by.
	for tried := 0; tried < len(nodes) && len(feasible) < enough+min(passedOver, smallCluster) && (!full || furthest.stage < atRoom); tried++ {
		p.cursor = (p.cursor + stride) % len(nodes)
		node := nodes[p.cursor]
		// Half of the nodes are cordoned during a drain, and this is the cheapest test.
		if furthest.stage > atClosed && q.closed(node) || open != nil && !open(node) {
			continue
		}
		if stage := q.filter(node); stage != passed {
			furthest.consider(stage, node)
			continue
		}
		if feasible = append(feasible, node); len(feasible) == 1 {
			firstAt = p.cursor
		}
		// The scheduler's own sample has at least a hundred nodes, so it finds those that no taint speaks against.
		if len(node.Taints) > 0 && q.softTaintCount(node) > 0 {
			passedOver++
		}
	}
	if len(feasible) == 0 {
		if !full && len(nodes) > smallCluster {
			q.noteIfTooLarge()
		}
		return nil, q.explain(furthest)
	}
	// The sample slides by one node, so that the others are still in the CPU's cache for the next pod.
	p.cursor, p.fewestChoices = firstAt, min(p.fewestChoices, len(feasible))
	return q.best(feasible), nil
}

// FewestChoices is the least number of nodes that Place has had to pick from. It stops counting at a handful.
func (p *Placer) FewestChoices() int { return p.fewestChoices }

// strideFor gives a step that visits each of n nodes once and mixes pools and zones, which are adjacent by name.
func strideFor(n int) int {
	for stride := n*5/8 + 1; ; stride++ {
		a, b := stride, n
		for b != 0 {
			a, b = b, a%b
		}
		if a == 1 || n == 0 {
			return stride
		}
	}
}

// Suits says why the candidate could not run on the node even if that were open, Ready and empty, or returns nil.
// It looks at selectors, taints, volumes and size. The node need not be in the State.
func (p *Placer) Suits(c Candidate, n *cluster.Node) *Misfit {
	q := p.newQuery(c)
	stage := q.filterByKind(n)
	if stage == passed && lacking(c.Requests, n.Allocatable) != "" {
		stage = atSize
	}
	if stage == passed {
		return nil
	}
	return q.explain(rejection{stage, n})
}

// FitsAnotherNodeOf reports whether the candidate would fit on a node that growing the pool would add.
func (p *Placer) FitsAnotherNodeOf(c Candidate, pool string) bool {
	return len(p.ZonesOfAnotherNode(c, pool)) > 0
}

// ZonesOfAnotherNode are those in which it would.
func (p *Placer) ZonesOfAnotherNode(c Candidate, pool string) (zones []string) {
	if c.Spec.NodeName != "" {
		return nil
	}
	q := p.newQuery(c)
	q.agents = p.agentsOf(pool)
	for _, n := range p.nextNodesOf(pool) {
		if q.filter(n) == passed {
			zones = append(zones, n.Zone())
		}
	}
	return zones
}

// nextNodesOf has a node of the pool for each of its zones.
func (p *Placer) nextNodesOf(name string) []*cluster.Node {
	pool := p.state.Pools[name]
	if pool == nil {
		return nil
	}
	if p.refreshTopology(); p.topology.next[pool] != nil {
		return p.topology.next[pool]
	}
	zones := slices.AppendSeq(slices.Clone(pool.Spec.GetLocations()), maps.Keys(p.state.PoolSizes(name)))
	slices.Sort(zones)
	var nodes []*cluster.Node
	for _, zone := range slices.Compact(zones) {
		// No real node has a space in its name.
		node := machine.Node(p.state, pool.Spec, zone, "next node")
		nodes = append(nodes, &node)
	}
	p.topology.next[pool] = nodes
	return nodes
}

// agentsOf are the pods that a new node of the pool starts with.
func (p *Placer) agentsOf(pool string) []*cluster.Pod {
	nodes := p.state.NodesOf(pool)
	if len(nodes) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.state.PodsOn(nodes[0].Name)), func(pod *cluster.Pod) bool {
		return !pod.PerNode() || !pod.Live()
	})
}
