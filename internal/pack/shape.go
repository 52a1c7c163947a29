package pack

import (
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/machine"
)

// DefaultHeadroom is the percentage of a pool that is kept free unless the operator says otherwise.
const DefaultHeadroom = 20

// load is what pods take of nodes, or what a node offers.
type load struct {
	cluster.Resources
	disks int64
}

func (l load) plus(g *group) load {
	each, n := g.candidate.Requests, int64(g.count)
	all := cluster.Resources{MilliCPU: n * each.MilliCPU, Memory: n * each.Memory, Storage: n * each.Storage, Pods: n}
	if gpus := each.Extended[machine.GPUResource]; gpus > 0 {
		all.Extended = map[corev1.ResourceName]int64{machine.GPUResource: n * gpus}
	}
	return load{l.Plus(all), l.disks + int64(g.disks)}
}

// resource is one thing that a node has only so much of.
type resource struct {
	name        string
	hasHeadroom bool
	of          func(load) int64
}

var (
	cpu       = &resource{"CPU", true, func(l load) int64 { return l.MilliCPU }}
	memory    = &resource{"memory", true, func(l load) int64 { return l.Memory }}
	resources = []*resource{
		cpu, memory,
		{"pod slots", true, func(l load) int64 { return l.Pods }},
		{"ephemeral storage", false, func(l load) int64 { return l.Storage }},
		{"GPUs", false, func(l load) int64 { return l.Extended[machine.GPUResource] }},
		{"disk attachments", false, func(l load) int64 { return l.disks }},
	}
)

// Shape is the pods on nodes of one spec. Its counts are of nodes in each zone.
type Shape struct {
	Room
	// Misfit is a clause that says why no number of these nodes would do. It is empty if one may.
	Misfit string
	// ByTotals is what the pods' total CPU and memory alone would suggest.
	ByTotals int
	// Fewest is a count below which the pods cannot fit with the headroom. If that is more than ByTotals, Because is a
	// clause that says why.
	Fewest  int
	Because string
	// ForHeadroom is the count over all zones that leaves the headroom free, wherever the pods are.
	ForHeadroom int

	pods *Pods
	// nodes has one for each zone, and agents what each starts with.
	nodes  []*cluster.Node
	agents []fit.Candidate
}

func (p *Pods) newNodes(spec *containerpb.NodePool) (nodes []*cluster.Node) {
	for _, zone := range p.state.Zones(spec) {
		// No real node has a space in its name.
		node := machine.Node(p.state, spec, zone, "new node")
		node.Labels[cluster.PoolLabel] = p.pool
		nodes = append(nodes, &node)
	}
	return nodes
}

// On works out the Shape of a spec whose machine type is m. The headroom is the percentage of the pool's CPU, memory and
// pod slots that has to stay free.
func (p *Pods) On(spec *containerpb.NodePool, m cluster.Machine, headroom int) *Shape {
	s := &Shape{pods: p, nodes: p.newNodes(spec), ByTotals: 1}
	s.Room = Room{Machine: m, allocatable: s.nodes[0].Allocatable, pods: p.total.Resources}
	for _, node := range s.nodes {
		// A shared core offers more CPU than it can keep up.
		if sustained := int64(machine.SustainedCPUs(m) * 1000); sustained > 0 {
			node.Allocatable.MilliCPU = min(node.Allocatable.MilliCPU, sustained)
		}
	}
	s.findAgents()
	offered := load{s.nodes[0].Allocatable, int64(machine.AttachLimit(m))}
	kept := func(r *resource) int64 {
		if r.hasHeadroom {
			return r.of(offered) * int64(100-headroom) / 100
		}
		return r.of(offered)
	}
	for _, r := range []*resource{cpu, memory} {
		s.ByTotals = max(s.ByTotals, s.perZone(ceilDiv(r.of(p.total), max(kept(r), 1))))
	}
	s.Fewest = s.ByTotals
	s.checkSuits()
	for _, r := range resources {
		agents := r.of(load{Resources: s.perNode})
		if s.boundBy(r, kept(r)-agents, r.of(offered)-agents); r.hasHeadroom {
			s.ForHeadroom = max(s.ForHeadroom, int(ceilDiv(r.of(p.total), max(kept(r)-agents, 1))))
		}
	}
	s.boundByRule(fit.RuleHostPort, "")
	s.boundByRule(fit.RuleAntiAffinity, "")
	s.boundByRule(fit.RuleSpread, " during a move, unless it has nodeTaintsPolicy: Honor")
	return s
}

func (s *Shape) boundByRule(rule fit.Rule, condition string) {
	widest := s.pods.widest[rule]
	s.atLeast(s.perZone(int64(widest.nodes)), func() string {
		return fmt.Sprintf("the %s of %s takes %s%s", rule, widest.workload.ID(), display.Count(widest.nodes, "node"), condition)
	})
}

func (s *Shape) perZone(nodes int64) int { return int(ceilDiv(nodes, int64(len(s.nodes)))) }

func (s *Shape) atLeast(count int, because func() string) {
	if count > s.Fewest {
		s.Fewest, s.Because = count, because()
	}
}

// refuse keeps the first reason.
func (s *Shape) refuse(why string) {
	if s.Misfit == "" {
		s.Misfit = why
	}
}

// misfit is nil if the candidate suits the node of some zone.
func (s *Shape) misfit(c fit.Candidate) (closest *fit.Misfit) {
	for _, node := range s.nodes {
		why := s.pods.placer.Suits(c, node)
		if why == nil {
			return nil
		}
		if closest == nil || closest.Cause == fit.VolumeZone {
			closest = why
		}
	}
	return closest
}

func (s *Shape) findAgents() {
	for _, each := range s.pods.agents {
		// A DaemonSet makes its pod even for a node that is too small.
		if why := s.misfit(each.candidate); why == nil || why.Cause == fit.Resources {
			s.agents, s.perNode = append(s.agents, each.candidate), s.perNode.Plus(each.candidate.Requests)
		} else if each.needed {
			s.refuse("a pod of " + each.id + " cannot run there: " + why.Message)
		}
	}
}

func (s *Shape) checkSuits() {
	for _, g := range s.pods.choosy {
		if why := s.misfit(g.candidate); why != nil {
			s.refuse("a pod of " + g.workload.ID() + " cannot run there: " + why.Message)
			return
		}
	}
}

// boundBy raises Fewest for one resource. A node has free of it beside its agents, and usable if the headroom stays free too.
func (s *Shape) boundBy(r *resource, usable, free int64) {
	p := s.pods
	larger := int64(0)
	for _, g := range p.largestFirst[r] {
		size := r.of(load{Resources: g.candidate.Requests})
		if size > max(free, 0) {
			s.refuse(fmt.Sprintf("a pod of %s asks for more %s than a node has beside its DaemonSets", g.workload.ID(), r.name))
		}
		if size == 0 || size > free {
			break
		}
		// No node takes more than this many of the pods that are at least so large.
		larger += int64(g.count)
		s.atLeast(s.perZone(ceilDiv(larger, free/size)), func() string {
			return fmt.Sprintf("a node has the %s for only %s as large as those of %s", r.name, display.Count(int(free/size), "pod"), g.workload.ID())
		})
	}
	switch needed := r.of(p.total); {
	case usable < 0 || usable == 0 && needed > 0:
		s.refuse(fmt.Sprintf("a node has no %s left beside its DaemonSets and the headroom", r.name))
		return
	case needed == 0:
		return
	case r == cpu || r == memory:
		s.atLeast(s.perZone(ceilDiv(needed, usable)), func() string { return "the DaemonSets take " + r.name + " on every node" })
	default:
		s.atLeast(s.perZone(ceilDiv(needed, usable)), func() string { return "the pods need the " + r.name })
	}
	for _, zone := range slices.Sorted(maps.Keys(p.inZone)) {
		s.atLeast(int(ceilDiv(r.of(p.inZone[zone]), free)), func() string { return "the pods that are tied to " + zone + " need the " + r.name })
	}
}
