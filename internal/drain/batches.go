package drain

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/waiting"
	"poolmigrate/internal/workload"
)

// Batch is a pool whose nodes are emptied a few at a time. Those that are cordoned are the ones that have been chosen,
// so a new process goes on with the same.
type Batch struct {
	drainer *Drainer
	request Request
	// Leaving are being emptied, and Open still take pods.
	Leaving, Open []*cluster.Node
}

// Batch sorts the nodes of the request's pool that have yet to be released.
func (d *Drainer) Batch(request Request, nodes []*cluster.Node) *Batch {
	b := &Batch{drainer: d, request: request}
	n := b.nodeDrain()
	for _, node := range nodes {
		// The watch may not show a cordon yet.
		if node.Unschedulable || n != nil && n.request.Nodes.Has(node) {
			b.Leaving = append(b.Leaving, node)
		} else {
			b.Open = append(b.Open, node)
		}
	}
	return b
}

// nodeDrain is nil before the batch's first pass.
func (b *Batch) nodeDrain() *nodeDrain {
	if n := b.drainer.drainOf(b.request.Lane); n != nil && n.request.InBatches && n.request.Nodes.Pool == b.request.Nodes.Pool {
		return n
	}
	return nil
}

// Nodes are the Leaving ones.
func (b *Batch) Nodes() cluster.NodeSet {
	set := cluster.NodeSet{Pool: b.request.Nodes.Pool, Only: []string{}}
	for _, node := range b.Leaving {
		set.Only = append(set.Only, node.Name)
	}
	slices.Sort(set.Only)
	return set
}

func (b *Batch) choose(node *cluster.Node) {
	b.Leaving, b.Open = append(b.Leaving, node), slices.DeleteFunc(b.Open, func(open *cluster.Node) bool { return open == node })
}

// ChooseAll is for when the target has all its nodes.
func (b *Batch) ChooseAll() { b.Leaving, b.Open = append(b.Leaving, b.Open...), nil }

// These rank a node by the pod on it that should go last.
const (
	rankFailed = iota
	rankEmpty
	rankPlain
	rankLeader
	// rankOutage has the workload's place in the runbook added to it.
	rankOutage
	rankNoCanary = math.MaxInt - 1
	rankJob      = math.MaxInt
)

type rankedNode struct {
	*cluster.Node
	rank, pods, placeInZone int
}

// ranked lists the Open nodes in the order in which to empty them. The zones take turns.
func (b *Batch) ranked() []rankedNode {
	nodes := make([]rankedNode, len(b.Open))
	for i, node := range b.Open {
		nodes[i] = b.rank(node)
	}
	slices.SortFunc(nodes, func(x, y rankedNode) int {
		return cmp.Or(cmp.Compare(x.rank, y.rank), x.pods-y.pods, cmp.Compare(x.Name, y.Name))
	})
	// The zone that has most nodes left goes first.
	left := map[string]int{}
	for i := range slices.Backward(nodes) {
		left[nodes[i].Zone()]--
		nodes[i].placeInZone = left[nodes[i].Zone()]
	}
	slices.SortStableFunc(nodes, func(x, y rankedNode) int { return cmp.Or(cmp.Compare(x.rank, y.rank), x.placeInZone-y.placeInZone) })
	return nodes
}

func (b *Batch) rank(node *cluster.Node) rankedNode {
	d, ranked, anyFailed := b.drainer, rankedNode{Node: node, rank: rankEmpty}, false
	for _, pod := range d.state.PodsOn(node.Name) {
		if !pod.Movable() || !pod.Live() {
			continue
		}
		ranked.pods++
		anyFailed = anyFailed || !pod.Serving()
		switch w, pacing := pod.Workload(), d.describer.Pacing(pod.Workload()); {
		case d.runsToItsEnd(w):
			ranked.rank = rankJob
		case pacing.Manual || d.accepted(finding.Downtime, w):
			ranked.rank = max(ranked.rank, rankOutage+pacing.Order)
		case pacing.IsLeader(pod):
			ranked.rank = max(ranked.rank, rankLeader)
		case workload.LifecycleOf(d.state, w) == workload.Replicated:
			ranked.rank = max(ranked.rank, rankPlain)
		}
	}
	switch n := b.nodeDrain(); {
	case anyFailed && b.request.RollingBack && ranked.rank != rankJob:
		ranked.rank = rankFailed
	case ranked.rank == rankEmpty && b.request.Target.Untried && (n == nil || n.needsCanary()):
		ranked.rank = rankNoCanary
	}
	return ranked
}

// runsToItsEnd reports whether the workload is a Job that is waited for.
func (d *Drainer) runsToItsEnd(w *cluster.Workload) bool {
	return workload.LifecycleOf(d.state, w) == workload.RunsToCompletion && !d.accepted(finding.Job, w)
}

// NextZones has the zone of each Open node, in the order in which they will be emptied.
func (b *Batch) NextZones() []string {
	var zones []string
	for _, node := range b.ranked() {
		zones = append(zones, node.Zone())
	}
	return zones
}

// ZonesLackingRoom are those in which one more node of the target would take a pod that now fits nowhere. A zone that
// is a pod's only choice, as for one with a zonal disk, comes first.
func (b *Batch) ZonesLackingRoom() []string {
	n := b.nodeDrain()
	if n == nil {
		return nil
	}
	var only, others []string
	for _, w := range sortedWorkloads(maps.Keys(n.lackingRoom)) {
		var candidate fit.Candidate
		switch {
		case w.misfit != nil && w.misfit.growthHelps:
			candidate = fit.Replacement(n.state, w.misfit.pod)
		case w.status.crowdedOut != nil:
			candidate = fit.Pending(w.status.crowdedOut[0])
		default:
			continue
		}
		if zones := b.drainer.placer.ZonesOfAnotherNode(candidate, b.request.Target.Pool); len(zones) == 1 {
			only = append(only, zones...)
		} else {
			others = append(others, zones...)
		}
	}
	return append(only, others...)
}

// IsMoving reports whether some Leaving node is on its way to being released, and does not just wait for what only
// another node's turn could bring.
func (b *Batch) IsMoving() bool {
	n := b.nodeDrain()
	return slices.ContainsFunc(b.Leaving, func(node *cluster.Node) bool {
		if n == nil || !n.request.Nodes.Has(node) {
			return true
		}
		pods := n.podsToLeave(node)
		if len(pods) == 0 {
			return !n.awaitsCanary() || n.totals.unmoved > 0
		}
		return slices.ContainsFunc(pods, func(pod *cluster.Pod) bool {
			w := *n.byWorkload.Of(pod.Workload())
			return w == nil || !b.drainer.runsToItsEnd(w.workload) && (w.misfit == nil || w.misfit.contested != nil) && w.status.failedOnOpenNodes == 0
		})
	})
}

// A node that does not fit says much about the next, so only this many are tried while others are still on their way.
const mostMisfitNodes = 8

// Due reports whether it is worth choosing again. If it is too soon after the last try, it says when it will be.
func (b *Batch) Due() (due bool, at time.Time) {
	n := b.nodeDrain()
	if n == nil {
		return true, time.Time{}
	}
	if at = n.choseAt.Add(roomRecheck); b.drainer.state.Now.Before(at) {
		return false, at
	}
	n.choseAt = b.drainer.state.Now
	return true, time.Time{}
}

// Choose adds nodes whose pods fit on the target, as long as mayGo lets their zones lose another. A node with a Job
// would hold a spare node idle, so it waits until no other is left.
func (b *Batch) Choose(mayGo func(zone string) bool) {
	trial := b.newTrial()
	defer trial.end()
	ranked, misfits := b.ranked(), 0
	for _, node := range ranked {
		switch awaitsOthers := node.rank == rankJob && slices.ContainsFunc(ranked, func(other rankedNode) bool {
			return other.rank != rankJob && slices.Contains(b.Open, other.Node)
		}); {
		case awaitsOthers || misfits == mostMisfitNodes:
			return
		case !mayGo(node.Zone()):
		case trial.place(node.Node, false) == nil:
			b.choose(node.Node)
		default:
			misfits++
		}
	}
}

// Pack adds one node, whose pods may go to the pool's other nodes too. If there is none, and none is Leaving, it says
// which pod is in the way.
func (b *Batch) Pack() *waiting.Wait {
	trial := b.newTrial()
	defer trial.end()
	ranked := b.ranked()
	firstJob := slices.IndexFunc(ranked, func(node rankedNode) bool { return node.rank == rankJob })
	if firstJob < 0 {
		firstJob = len(ranked)
	}
	groups := [][]rankedNode{ranked[:firstJob]}
	if len(b.Leaving) == 0 {
		groups = append(groups, ranked[firstJob:])
	}
	var first *misfit
	for _, group := range groups {
		for _, onSourceToo := range []bool{false, true} {
			for _, node := range group {
				why := trial.place(node.Node, onSourceToo)
				if why == nil {
					b.choose(node.Node)
					return nil
				}
				if onSourceToo {
					first = cmp.Or(first, why)
				}
			}
		}
	}
	if first == nil || len(b.Leaving) > 0 {
		return nil
	}
	id := first.pod.Workload().ID()
	wait := podWait(waiting.ForSpareNodes, waiting.Blocked, first.pod,
		"no node of pool "+b.request.Nodes.Pool+" can be emptied within the limit on spare nodes. Pod "+first.pod.Name+" would have nowhere to go: "+first.Message)
	wait.Object = id
	return new(wait.WithFix("Raise --spare-nodes, or make room by scaling some workloads down.").WithFinding(finding.NoRoom.ID(id)))
}

// trial sets room aside for the pods of whole nodes, to see whether they would fit.
type trial struct {
	*Batch
	held []types.UID
}

// newTrial begins with the pods that have yet to go from the Leaving nodes.
func (b *Batch) newTrial() *trial {
	t := &trial{Batch: b}
	for _, node := range b.Leaving {
		for _, pod := range t.needingRoom(node) {
			t.placePod(pod, true)
		}
	}
	return t
}

func (t *trial) end() { t.releaseFrom(0) }

func (t *trial) releaseFrom(i int) {
	for _, id := range t.held[i:] {
		t.drainer.placer.Release(id)
	}
	t.held = t.held[:i]
}

// needingRoom lists the largest pods first.
func (t *trial) needingRoom(node *cluster.Node) []*cluster.Pod {
	d := t.drainer
	pods := slices.DeleteFunc(slices.Clone(d.state.PodsOn(node.Name)), func(pod *cluster.Pod) bool {
		if !pod.Movable() || !pod.Live() || pod.Detached() || d.requests.of(pod) != workload.NoRequest {
			return true
		}
		return workload.LifecycleOf(d.state, pod.Workload()) != workload.Replicated || d.leavesToScheduler(pod.Workload()) || d.accepted(finding.Returns, pod.Workload())
	})
	slices.SortFunc(pods, func(a, b *cluster.Pod) int {
		return cmp.Or(cmp.Compare(b.Requests.MilliCPU, a.Requests.MilliCPU), cmp.Compare(b.Requests.Memory, a.Requests.Memory), cluster.ComparePods(a, b))
	})
	return pods
}

// place holds room for all of a node's pods, or else for none.
func (t *trial) place(node *cluster.Node, onSourceToo bool) *misfit {
	before := len(t.held)
	for _, pod := range t.needingRoom(node) {
		if why := t.placePod(pod, onSourceToo); why != nil {
			t.releaseFrom(before)
			return why
		}
	}
	return nil
}

// placePod counts on other pools only for a pod that no node of the target would take.
func (t *trial) placePod(pod *cluster.Pod, onSourceToo bool) *misfit {
	d, source, target := t.drainer, t.request.Nodes.Pool, t.request.Target.Pool
	candidate := fit.Replacement(d.state, pod)
	among := func(pools func(string) bool) (*cluster.Node, *fit.Misfit) {
		return d.placer.Place(candidate, func(node *cluster.Node) bool {
			return pools(node.Pool()) && node != pod.Host() && d.isOpen(node) && (node.Pool() != source || slices.Contains(t.Open, node))
		})
	}
	node, why := among(func(pool string) bool { return pool == target })
	if node == nil && onSourceToo {
		node, why = among(func(pool string) bool { return pool == target || pool == source })
	}
	if node == nil && !d.placer.FitsAnotherNodeOf(candidate, target) {
		node, _ = among(func(pool string) bool { return pool != source })
	}
	if node == nil {
		return &misfit{Misfit: *why, pod: pod}
	}
	t.held = append(t.held, "trial/"+pod.UID)
	d.placer.Hold("trial/"+pod.UID, candidate, node)
	return nil
}
