package drain

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/waiting"
)

const (
	// mostPullsAtOnce keeps a registry from being flooded. Those that fail do not count.
	mostPullsAtOnce = 10
	// mostNodesToPull bounds what one workload costs in a large pool.
	mostNodesToPull = 32
	// pullRetry is the time that the watch gets to show a request's effect.
	pullRetry = 3 * time.Second
	// A pull pod may hold the quota or the pod slot that a replacement needs, so it gets this long to go.
	pullPodRemoval = 10 * time.Second
)

// pull is one node's pull of one workload's images.
type pull struct {
	owner  *workloadDrain
	action *cluster.CreatePullPod
	// pending is set from a request to its reply. repeatAt is when it may be made again, if there is no pod by then.
	pending  bool
	repeatAt time.Time
	// overAt is when the node had the images, or turned out not to take the pod.
	overAt time.Time
	// failure lasts until a later attempt succeeds.
	failure cluster.Problem
}

// awaitImages is nil once the nodes that can take a pod's replacement have its images, or cannot be asked to get them.
func (w *workloadDrain) awaitImages(pod *cluster.Pod) *waiting.Wait {
	d := w.drainer
	if d.settings.SkipImages || w.cannotPull || w.view.AddOn || w.accepted(finding.Image) {
		return nil
	}
	left := 0
	var failed *pull
	for _, node := range w.nodesToPull(pod) {
		p := w.pullOnto(node, pod)
		w.pulls = append(w.pulls, p)
		// A pod that an earlier invocation left may never change again.
		pullPod, exists := d.state.PullPods[p.action.Pod]
		d.observePull(p, pullPod)
		if removedAt := p.overAt.Add(pullPodRemoval); p.overAt.IsZero() {
			left++
		} else if exists && d.state.Now.Before(removedAt) {
			left++
			w.recheckAt(removedAt)
		}
		if p.overAt.IsZero() && p.failure.Code != "" && (failed == nil || p == w.failedPull) {
			failed = p
		}
	}
	switch w.failedPull = failed; {
	case failed != nil:
		// One node's failure tells enough, so no others are asked until it passes.
		for _, p := range w.pulls {
			if p != failed {
				p.failure = cluster.Problem{}
			}
		}
		w.pulls = []*pull{failed}
		wait := podWait(waiting.ForImage, waiting.Blocked, pod,
			fmt.Sprintf("its pod is left running, because node %s cannot pull its image: %s", failed.action.Node, failed.failure))
		wait.Code = "cannot pull"
		return new(wait.WithFixOrRollback("Push the image, or let the new nodes reach and read its registry.").WithFinding(finding.Image.ID(w.view.ID)))
	case left > 0:
		wait := podWait(waiting.ForImage, waiting.Untimed, pod, "its images are being pulled before it is stopped, with "+display.Count(left, "node")+" to go")
		wait.Code = "pulling"
		return new(wait.WithFinding(finding.Image.ID(w.view.ID)))
	}
	return nil
}

// nodesToPull are those of the target that can take the replacement or, if none can, those of other pools.
func (w *workloadDrain) nodesToPull(pod *cluster.Pod) []*cluster.Node {
	d, target := w.drainer, w.drain.request.Target
	candidate := fit.Replacement(d.state, pod)
	nodes := d.placer.Feasible(candidate, func(node *cluster.Node) bool { return node.Pool() == target.Pool && d.isOpen(node) })
	if len(nodes) == 0 && (!target.MayGrow || !w.drain.fitsNewNode(candidate)) {
		nodes = d.placer.Feasible(candidate, d.isOpen)
	}
	return nodes[:min(len(nodes), mostNodesToPull)]
}

func (w *workloadDrain) pullOnto(node *cluster.Node, pod *cluster.Pod) *pull {
	name := fnv.New64a()
	fmt.Fprint(name, w.workload.UID, node.UID, cluster.ReplacementImages(pod))
	action := cluster.PullPodFor(pod, fmt.Sprintf("%016x", name.Sum64()), node)
	pulls := w.drainer.pulls
	if pulls[action.Pod] == nil {
		pulls[action.Pod] = &pull{action: action}
	}
	pulls[action.Pod].owner = w
	return pulls[action.Pod]
}

// observePulls takes in what the kubelets say of the pull pods.
func (d *Drainer) observePulls() {
	if len(d.state.PullPods)+len(d.pullPodsSeen) == 0 {
		return
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(d.state.PullPods)), maps.Keys(d.pullPodsSeen))
	slices.SortFunc(keys, func(a, b cluster.Key) int { return cmp.Compare(a.Name, b.Name) })
	for _, key := range slices.Compact(keys) {
		p, pod := d.pulls[key], d.state.PullPods[key]
		if p == nil || pod == d.pullPodsSeen[key] {
			continue
		}
		p.owner.drain.markStale(p.owner)
		d.observePull(p, pod)
	}
	d.pullPodsSeen = maps.Clone(d.state.PullPods)
}

func (d *Drainer) observePull(p *pull, pod cluster.PullPod) {
	switch {
	case !p.overAt.IsZero():
	case pod.Failure.Code != "":
		p.failure = pod.Failure
	// A pod that ends because it is being removed says nothing about its images.
	case pod.Pulled || pod.Ended && !pod.Terminating:
		p.overAt = d.state.Now
		d.progress++
	}
}

// startPulls goes in the order in which the outages will be taken.
func (n *nodeDrain) startPulls() {
	d, free := n.drainer, mostPullsAtOnce
	if len(d.pulls) == 0 {
		return
	}
	for _, pod := range d.state.PullPods {
		if pod.Failure.Code == "" {
			free--
		}
	}
	if unseen := d.UnseenPullPods(); unseen > 0 {
		free, n.report.Wake = free-unseen, d.state.Now.Add(pullRetry)
	}
	for _, w := range slices.Concat(sortedWorkloads(maps.Keys(n.failingPulls)), n.queues[Outage]) {
		for _, p := range w.pulls {
			switch _, exists := d.state.PullPods[p.action.Pod]; {
			case free <= 0:
				return
			case exists || p.pending || !p.overAt.IsZero():
			case d.state.Now.Before(p.repeatAt):
				n.report.Wake = cluster.Earlier(n.report.Wake, p.repeatAt)
			default:
				p.pending, d.requestedPulls[p], free = true, true, free-1
				n.report.Actions = append(n.report.Actions, p.action)
			}
		}
	}
}

func (d *Drainer) answerPull(action *cluster.CreatePullPod, result cluster.Result) (warning string) {
	p := d.pulls[action.Pod]
	if p == nil {
		return ""
	}
	p.pending, p.repeatAt = false, d.state.Now.Add(pullRetry)
	if result.Fault != "" && result.Fault != cluster.Unknown {
		delete(d.requestedPulls, p)
	}
	othersMayHoldQuota := result.Fault == cluster.NoQuota && len(d.state.PullPods)+d.UnseenPullPods() > 0
	switch w := p.owner; {
	case result.Fault == "", result.Fault == cluster.Conflict, result.Fault.Passing(), othersMayHoldQuota, w.cannotPull:
	default:
		w.cannotPull = true
		w.drain.markStale(w)
		if result.Message != "" {
			return "The images of " + w.view.ID + " are not pulled before it is stopped: " + result.Message
		}
	}
	return ""
}

// PullPodsToRemove returns the removal of each pull pod that has done its work or is no longer wanted, or else of all.
func (d *Drainer) PullPodsToRemove(all bool) []*cluster.RemovePullPod {
	var removals []*cluster.RemovePullPod
	for key, pod := range d.state.PullPods {
		p := d.pulls[key]
		wanted := p != nil && p.overAt.IsZero() && !pod.Ended && slices.Contains(p.owner.pulls, p)
		if !pod.Terminating && (all || !wanted) {
			removals = append(removals, &cluster.RemovePullPod{Pod: key, UID: pod.UID})
		}
	}
	slices.SortFunc(removals, func(a, b *cluster.RemovePullPod) int { return cmp.Compare(a.Pod.Name, b.Pod.Name) })
	return removals
}

// UnseenPullPods is how many pull pods may exist that the State does not show yet.
func (d *Drainer) UnseenPullPods() int {
	maps.DeleteFunc(d.requestedPulls, func(p *pull, _ bool) bool {
		_, seen := d.state.PullPods[p.action.Pod]
		return seen || !p.overAt.IsZero() || !p.pending && !d.state.Now.Before(p.repeatAt)
	})
	return len(d.requestedPulls)
}
