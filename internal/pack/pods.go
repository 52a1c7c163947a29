// Package pack works out how many nodes of some kind would hold the pods of a pool. It goes by requests, and leaves the
// moving of the pods to the rehearsal.
package pack

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/machine"
)

// Pods are those of one pool, as a pool of the same name would have to hold them. They are for one goroutine.
type Pods struct {
	// Count leaves out the pods of DaemonSets, and placeholders, which are headroom already.
	Count int
	// WithoutRequests is how many of them ask for neither CPU nor memory.
	WithoutRequests int

	state  *cluster.State
	pool   string
	placer *fit.Placer
	// present has a new node of the pool as it is, for each zone.
	present []*cluster.Node
	groups  []group
	// choosy has one group of those that ask the same of a node's labels, taints and disks, and the templates that have
	// no pod now and could start one nowhere else.
	choosy []group
	agents []agent
	// total is of all groups, and inZone of those that can run in only one.
	total  load
	inZone map[string]load
	// largestFirst has the groups and the idle templates in order, for each of the resources that have headroom.
	largestFirst map[*resource][]*group
	// widest is the workload that needs the most nodes under each rule.
	widest    map[fit.Rule]spread
	elsewhere *cluster.State
}

// group is pods of one workload that are alike to the scheduler.
type group struct {
	workload  *cluster.Workload
	candidate fit.Candidate
	count     int
	// zone is set if they can run in only one of the pool's.
	zone string
	// disks are the Persistent Disks that no earlier group has.
	disks int
}

// agent is a pod that comes with each node that it suits. needed is set if the operator runs it on the pool now.
type agent struct {
	id        string
	candidate fit.Candidate
	needed    bool
}

// spread is how many nodes a workload needs because of a rule, however large they are.
type spread struct {
	nodes    int
	workload *cluster.Workload
}

// anywhere stands for the spec of a pod that is tied to the very nodes that it is on. The plan reports such a pod whatever
// the machine type, so here it only takes room.
var anywhere = &corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}

// Of gathers the pods of a pool that exists.
func Of(state *cluster.State, pool string) *Pods {
	p := &Pods{state: state, pool: pool, placer: fit.New(state)}
	p.present = p.newNodes(state.Pools[pool].Spec)
	seenDisks := map[string]bool{}
	for _, w := range state.Workloads() {
		switch {
		case w.Kind == cluster.KindDaemonSet:
			p.addDaemonSet(w)
		case !slices.ContainsFunc(w.Pods, (*cluster.Pod).Live):
			p.addIdle(w)
		default:
			p.addPods(w, seenDisks)
		}
	}
	if nodes := state.NodesOf(pool); len(nodes) > 0 {
		for _, pod := range state.PodsOn(nodes[0].Name) {
			if pod.Mirror() {
				p.agents = append(p.agents, agent{candidate: fit.Candidate{Namespace: pod.Namespace, Labels: pod.Labels, Spec: anywhere, Requests: pod.Requests}})
			}
		}
	}
	p.findChoosy()
	p.sum()
	return p
}

func (p *Pods) zonesThatSuit(c fit.Candidate) (zones []string) {
	// A pod may be larger than the estimate for a node that it is running on.
	c.Requests = cluster.Resources{}
	for _, node := range p.present {
		if p.placer.Suits(c, node) == nil {
			zones = append(zones, node.Zone())
		}
	}
	return zones
}

func (p *Pods) addDaemonSet(w *cluster.Workload) {
	if w.Owner == nil || w.Owner.Template == nil || w.Owner.Deleting {
		return
	}
	each := agent{id: w.ID(), candidate: fit.FromTemplate(w.Owner)}
	if i := slices.IndexFunc(w.Pods, p.holds); i >= 0 {
		// A pod has what webhooks have added. GKE keeps variants of its own DaemonSets for every kind of node.
		each.candidate.Requests, each.needed = w.Pods[i].Requests, !w.ManagedByGKE() && p.zonesThatSuit(each.candidate) != nil
	}
	p.agents = append(p.agents, each)
}

func (p *Pods) addIdle(w *cluster.Workload) {
	if w.Owner == nil || w.Owner.Template == nil || w.Owner.Deleting || w.Kind == cluster.KindJob || w.ManagedByGKE() {
		return
	}
	candidate := fit.FromTemplate(w.Owner)
	suits := func(node *cluster.Node) bool { return p.placer.Suits(candidate, node) == nil }
	for name := range p.state.Pools {
		if nodes := p.state.NodesOf(name); name != p.pool && len(nodes) > 0 && suits(nodes[0]) {
			return
		}
	}
	if slices.ContainsFunc(p.present, suits) {
		p.choosy = append(p.choosy, group{workload: w, candidate: candidate})
	}
}

func (p *Pods) holds(pod *cluster.Pod) bool { return pod.Pool() == p.pool && pod.Live() }

func (p *Pods) addPods(w *cluster.Workload, seenDisks map[string]bool) {
	pods := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *cluster.Pod) bool { return !p.holds(pod) || pod.PerNode() || pod.Placeholder() })
	slices.SortFunc(pods, cluster.ComparePods)
	for i, pod := range pods {
		if pod.Requests.MilliCPU+pod.Requests.Memory == 0 {
			p.WithoutRequests++
		}
		if i > 0 && pod.Spec == pods[i-1].Spec && maps.Equal(pod.Labels, pods[i-1].Labels) && pod.Requests.Equal(pods[i-1].Requests) && len(pod.Claims()) == 0 {
			p.groups[len(p.groups)-1].count++
			continue
		}
		g := group{workload: w, candidate: fit.Pending(pod), count: 1}
		switch zones := p.zonesThatSuit(g.candidate); {
		case zones == nil:
			g.candidate.Spec, g.candidate.Claims = anywhere, nil
		case len(zones) == 1 && len(p.present) > 1:
			g.zone = zones[0]
		}
		for _, claim := range g.candidate.Claims {
			if name := p.state.Claims[claim].Volume; p.state.Volumes[name].Driver == machine.DiskDriver && !seenDisks[name] {
				seenDisks[name], g.disks = true, g.disks+1
			}
		}
		p.groups = append(p.groups, g)
	}
}

func (p *Pods) findChoosy() {
	seen := map[string]bool{}
	for _, g := range p.groups {
		spec := g.candidate.Spec
		asks := corev1.PodSpec{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations}
		if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
			asks.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
		}
		encoded, _ := asks.Marshal() // Strings and numbers always encode.
		key := []string{string(encoded), g.zone}
		for _, claim := range g.candidate.Claims {
			key = append(key, p.state.Facts.DiskTypes[p.state.Claims[claim].Volume])
		}
		if joined := strings.Join(key, "\n"); !seen[joined] {
			seen[joined], p.choosy = true, append(p.choosy, g)
		}
	}
}

// sum works out all that follows from the groups and their counts.
func (p *Pods) sum() {
	p.Count, p.total, p.inZone, p.widest = 0, load{}, map[string]load{}, map[fit.Rule]spread{}
	all, ofWorkload := make([]*group, len(p.groups)), 0
	for i := range p.groups {
		g := &p.groups[i]
		all[i], p.Count, p.total = g, p.Count+g.count, p.total.plus(g)
		if g.zone != "" {
			p.inZone[g.zone] = p.inZone[g.zone].plus(g)
		}
		if ofWorkload += g.count; i+1 < len(p.groups) && p.groups[i+1].workload == g.workload {
			continue
		}
		if most, rule := p.placer.MostPerNode(g.candidate); most > 0 && ceilDiv(ofWorkload, most) > p.widest[rule].nodes {
			p.widest[rule] = spread{ceilDiv(ofWorkload, most), g.workload}
		}
		ofWorkload = 0
	}
	for i := range p.choosy {
		if idle := &p.choosy[i]; idle.count == 0 {
			all = append(all, idle)
		}
	}
	p.largestFirst = map[*resource][]*group{}
	for _, r := range []*resource{cpu, memory} {
		p.largestFirst[r] = slices.SortedStableFunc(slices.Values(all), func(a, b *group) int {
			return cmp.Compare(r.of(load{Resources: b.candidate.Requests}), r.of(load{Resources: a.candidate.Requests}))
		})
	}
}

// AtMaximum returns the pods as they would be with every HorizontalPodAutoscaler at its maximum, and how many of those
// would add pods here. A workload that is on several pools grows on each by the same factor.
func (p *Pods) AtMaximum() (grown *Pods, autoscalers int) {
	maxima := map[string]int{}
	for key, hpa := range p.state.Autoscalers {
		maxima[cluster.ObjectID(key.Namespace, hpa.TargetKind, hpa.TargetName)] = hpa.MaxReplicas
	}
	grown = new(*p)
	grown.groups = slices.Clone(p.groups)
	for i := 0; i < len(grown.groups); {
		first, w, here := i, grown.groups[i].workload, 0
		for ; i < len(grown.groups) && grown.groups[i].workload == w; i++ {
			here += grown.groups[i].count
		}
		replicas, _ := p.state.Replicas(w)
		if replicas = max(replicas, here); maxima[w.ID()] > replicas {
			extra := group{workload: w, candidate: grown.groups[first].candidate, count: ceilDiv(here*maxima[w.ID()], replicas) - here}
			// A new pod has no disk yet to tie it to a zone, but it has the selector.
			if len(extra.candidate.Claims) == 0 {
				extra.zone = grown.groups[first].zone
			}
			grown.groups, i, autoscalers = slices.Insert(grown.groups, i, extra), i+1, autoscalers+1
		}
	}
	grown.sum()
	return grown, autoscalers
}

func ceilDiv[N int | int64](a, b N) N { return (a + b - 1) / b }
