// Package advise ranks the machine types that a pool could have, each at the fewest nodes that would hold its pods. It
// only reads.
package advise

import (
	"context"
	"fmt"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/pack"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/preflight"
	"poolmigrate/internal/price"
	"poolmigrate/internal/rehearse"
	"poolmigrate/internal/runbook"
)

// MostHeadroom is the highest percentage that may be kept free.
const MostHeadroom = 90

// Question is what the operator asks.
type Question struct {
	Pool string
	// Headroom is the percentage of the pool's CPU, memory and pod slots to keep free.
	Headroom int
	// Spot, if set, overrules whether the pool has Spot VMs.
	Spot *bool
	// Arm adds those machine types for a pool that has none yet.
	Arm bool
	// DiskType and DiskSize, if set, overrule the pool's boot disk.
	DiskType string
	DiskSize *int
}

// Request is a Question about a cluster.
type Request struct {
	Question
	// State has the facts of the question's Survey. Nothing may change it during the call.
	State *cluster.State
	// Prices and Ask are as in rehearse.Request, but Prices is needed.
	Prices func() (*price.List, error)
	Ask    func([]cluster.Action) []cluster.Result
}

// Advice is the answer.
type Advice struct {
	Cluster cluster.Ref
	Question
	// Now is the pool as it is, in this many Zones.
	Now   rehearse.Size
	Zones int
	// Empty is set if the pool has no pod to go by, and LacksHeadroom if it is fuller than the question allows.
	Empty, LacksHeadroom bool
	// ByPrice is set if the Options are the cheapest. Otherwise they waste the least. Example is set for the demo's prices.
	ByPrice, Example bool
	Options          []Option
	// Rejected are the types that look better than an option at first sight, the best first.
	Rejected []Rejection
	// Types are all that the pool's zones offer.
	Types []Type
	// Findings say what could not be read, and Remarks what is counted, a sentence each.
	Findings []finding.Finding
	Remarks  []string
}

// Option is a pool that would hold the pods.
type Option struct {
	rehearse.Size
	NodesPerZone int `json:"nodesPerZone"`
	// Saving is by the month, and negative if it costs more. It is nil unless both pools have a price.
	Saving *float64 `json:"saving,omitempty"`
	// Because is a clause that says why fewer nodes will not do, if total CPU and memory do not explain it.
	Because string `json:"because,omitempty"`
	// AtMaximum is nil unless a HorizontalPodAutoscaler could add pods.
	AtMaximum *AtMaximum `json:"atMaximum,omitempty"`
	// Unchanged is set for the pool as it is. Rehearsed is set if the move was simulated, and then Blockers are the IDs that it has.
	Unchanged bool     `json:"unchanged,omitempty"`
	Rehearsed bool     `json:"rehearsed"`
	Blockers  []string `json:"blockers,omitempty"`
	// Flags ask for it. Change and SpareNodes say the same.
	Flags      []string            `json:"flags"`
	Change     runbook.ChangeFlags `json:"-"`
	SpareNodes *int                `json:"-"`
}

// AtMaximum is the least that an option would need with every HorizontalPodAutoscaler at its maximum.
type AtMaximum struct {
	NodesPerZone int      `json:"nodesPerZone"`
	Monthly      *float64 `json:"monthly,omitempty"`
}

// Rejection is a machine type and a sentence.
type Rejection struct {
	MachineType string `json:"machineType"`
	Reason      string `json:"reason"`
}

// Type is what can be said of a machine type without placing a pod.
type Type struct {
	pack.Room
	// PerNode is a node's price by the month. It is nil if there is none.
	PerNode *float64
	// Fewest is a count in each zone below which the pods cannot fit with the headroom. It is zero if Misfit says why none would do.
	Fewest int
	Misfit string
}

// Check refuses what is wrong whatever the cluster is like.
func (q Question) Check() error {
	switch {
	case q.Pool == "":
		return display.BadInput("no pool is named: give --pool NAME")
	case q.Headroom < 0 || q.Headroom > MostHeadroom:
		return display.BadInput("--headroom %d is out of range: give a percentage from 0 to %d", q.Headroom, MostHeadroom)
	}
	return nil
}

// Survey says what must be read of the cluster. It refuses a pool that does not exist, or that no plan would take.
func (q Question) Survey(state *cluster.State) (cluster.Survey, error) {
	unchanged := runbook.ChangeFlags{Pool: q.Pool, MachineType: machine.DefaultType}
	if pool := state.Pools[q.Pool]; pool != nil {
		unchanged.MachineType = machine.TypeOf(pool.Spec.GetConfig())
	}
	if _, err := resolve(state, unchanged, nil); err != nil {
		return cluster.Survey{}, err
	}
	return cluster.Survey{Pools: []*containerpb.NodePool{state.Pools[q.Pool].Spec}, AllMachines: true}, nil
}

func resolve(state *cluster.State, change runbook.ChangeFlags, spareNodes *int) (*plan.Plan, error) {
	book, err := change.Runbook()
	if err != nil {
		return nil, err
	}
	book.Cluster, book.SpareNodes = state.Ref, spareNodes
	return runbook.Resolve(book, state)
}

// Advise answers the question.
func Advise(ctx context.Context, request Request) (*Advice, error) {
	state := request.State
	s := &search{Request: request, spec: state.Pools[request.Pool].Spec, pods: pack.Of(state, request.Pool)}
	s.zones = state.Zones(s.spec)
	advice := &Advice{Cluster: state.Ref, Question: request.Question, Zones: len(s.zones), Empty: s.pods.Count == 0}
	advice.Findings = preflight.Unread(state, cluster.TopicMachineList, cluster.TopicQuotas, cluster.TopicRanges, cluster.TopicDisks,
		cluster.TopicVolumes, cluster.TopicAutoscalers, cluster.TopicReservations, cluster.TopicHosts)
	var err error
	if s.prices, err = request.Prices(); err != nil {
		advice.Findings = append(advice.Findings, rehearse.NoPrices(err))
	}
	advice.Now, advice.Example = s.present(), s.prices != nil && s.prices.Example
	advice.LacksHeadroom = s.lacksHeadroom
	s.listCandidates()
	if !advice.Empty {
		if err := s.run(ctx); err != nil {
			return nil, err
		}
		advice.Options, advice.Rejected = s.options(advice.Now), s.rejections()
		advice.Findings = append(advice.Findings, s.uncheckedImages...)
	}
	for _, c := range s.all {
		advice.Types = append(advice.Types, c.describe())
	}
	advice.ByPrice, advice.Remarks = s.byPrice, s.remarks(advice)
	return advice, nil
}

func (s *search) present() rehearse.Size {
	nodes := s.State.TotalSize(s.Pool)
	m, sized := rehearse.MachineOf(s.State, s.spec)
	if !sized {
		return rehearse.Size{Capacity: pack.Capacity{MachineType: m.Name, Nodes: nodes}}
	}
	shape := s.pods.On(s.spec, m, s.Headroom)
	now := rehearse.Size{Capacity: shape.Capacity(nodes)}
	s.presentCPUs, s.lacksHeadroom = m.CPUs, nodes < shape.ForHeadroom
	if node, err := s.price(s.spec, m); err == nil {
		now.Monthly = new(node.Times(nodes))
	} else if s.prices != nil {
		s.caveats = append(s.caveats, fmt.Sprintf("The pool as it is has no price: %s.", err))
	}
	return now
}

func (s *search) remarks(advice *Advice) []string {
	remarks := []string{fmt.Sprintf("Pods count by their requests and not by their use, with %d%% of the pool kept free. Machine families differ in speed, which is not counted.", s.Headroom)}
	if s.byPrice {
		remarks = append(remarks, price.WhatIsCounted(advice.Example))
	}
	if s.hasGPUs() {
		remarks = append(remarks, "Every node has the same GPUs as now, so the options with the fewest nodes come first.")
	}
	if n := s.pods.WithoutRequests; n > 0 {
		remarks = append(remarks, fmt.Sprintf("%s with no requests can count only against the limit of pods on a node.", display.Count(n, "pod")))
	}
	if pending := slices.DeleteFunc(slices.Clone(s.State.PodsOn("")), func(pod *cluster.Pod) bool { return !pod.Live() }); len(pending) > 0 {
		remarks = append(remarks, fmt.Sprintf("Not counted: %s that the scheduler has yet to place.", display.Count(len(pending), "pod")))
	}
	if s.autoscalers > 0 {
		remarks = append(remarks, "A workload with a HorizontalPodAutoscaler (HPA) counts at its present size.")
	}
	if s.spec.GetAutoscaling().GetEnabled() {
		least, most := plan.ZoneLimits(s.spec.GetAutoscaling(), len(s.zones))
		remarks = append(remarks, fmt.Sprintf("The options stay within the autoscaler's limits of %d to %d nodes per zone, and it may change the count later.", least, most))
	}
	if s.gaveUp {
		remarks = append(remarks, "The search stopped early, since placing this many pods again and again takes too long.")
	}
	return append(remarks, slices.Compact(slices.Sorted(slices.Values(s.caveats)))...)
}
