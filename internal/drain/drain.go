package drain

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
)

// Drain empties pools. One serves a whole run, because a workload has one budget however many pools it spans.
//
// What it remembers beyond the baselines only covers for caches that lag and saves work: a new Drain, made after a
// crash, comes to the same decisions from what it observes.
type Drain struct {
	state     *cluster.State
	placer    *fit.Placer
	assessor  *Assessor
	policy    Policy
	baselines Baselines
	news      News

	emptying map[string]*emptying
	// closed are the pools that no pod may be moved to, and closing those that have been named in this pass.
	closed, closing map[string]bool
	nodes           nodeCache

	requests   requests
	unanswered map[cluster.Action]*request
	// answered are the pods whose requests have had a reply since the last pass.
	answered []*cluster.Pod
	flights  cluster.Table[flight]
	// moving is the sum of the flights' pods.
	moving int
	// alone is a workload that nothing may move alongside.
	alone      types.UID
	quietUntil time.Time
	progress   int
	steering   steering
}

// flight is what we have set in motion for one workload.
type flight struct {
	// followed is set once a pool has looked at the workload.
	followed bool
	pods     int
	// holds are the pods whose replacements have room set aside but no node yet.
	holds []types.UID
	// landing is set while the scheduler has yet to place a replacement.
	landing bool
	// asked are the pods that have a request.
	asked []*cluster.Pod
}

// News is what a Drain has learnt that has to be journaled.
type News struct {
	// Baselines replace the earlier ones.
	Baselines Baselines
}

// New returns a Drain that acts on what the state shows.
func New(state *cluster.State, policy Policy, baselines Baselines) *Drain {
	d := &Drain{
		state: state, placer: fit.New(state), assessor: NewAssessor(state), policy: policy, baselines: Baselines{},
		news:     News{Baselines: Baselines{}},
		emptying: map[string]*emptying{}, closed: map[string]bool{}, closing: map[string]bool{},
		nodes:    nodeCache{arrived: map[types.UID]bool{}},
		requests: requests{}, unanswered: map[cluster.Action]*request{},
	}
	maps.Copy(d.baselines, baselines)
	d.steering = resumeSteering(state)
	return d
}

// SetPolicy applies a new policy, such as one more accepted finding.
func (d *Drain) SetPolicy(policy Policy) {
	d.policy = policy
	for _, e := range d.emptying {
		e.revisitAll()
	}
}

// Observe begins a pass.
func (d *Drain) Observe(changes cluster.Changes) {
	if changes.Nodes {
		d.nodes.forget()
		d.steering.samples = nil
	}
	for _, w := range d.withAnswered(changes.Workloads) {
		if w.Kind != cluster.KindDaemonSet {
			d.heal(w)
			d.revisit(w)
		}
	}
	for _, e := range d.emptying {
		e.noteRoom(changes)
	}
}

// Keep has EndPass remember the work on a pool, such as how often its pods have come back, though no step asked for it.
func (d *Drain) Keep(pool string) {
	if e := d.emptying[pool]; e != nil {
		e.asked = true
	}
}

// AnyStranded reports whether one of the moved workloads has accepted downtime and lacks pods that have a node.
func (d *Drain) AnyStranded(moved Moved) bool {
	return slices.ContainsFunc(d.state.Workloads(), func(w *cluster.Workload) bool {
		if !d.accepted(Downtime, w) || !moved.Has(w) {
			return false
		}
		c := d.census(w)
		return c.placed < d.goal(w, c)
	})
}

// EndPass forgets the pools that no step has named since Observe, and returns what has to be journaled.
func (d *Drain) EndPass() News {
	for pool, e := range d.emptying {
		if !e.asked {
			delete(d.emptying, pool)
			d.stopFollowing(e.entries)
		}
		e.asked = false
	}
	if !maps.Equal(d.closed, d.closing) {
		d.closed = maps.Clone(d.closing)
	}
	clear(d.closing)
	if len(d.news.Baselines) == 0 {
		return News{}
	}
	news := d.news
	d.news = News{Baselines: Baselines{}}
	return news
}

// stopFollowing takes the workloads that no drain looks after any more out of the count of pods in flight.
func (d *Drain) stopFollowing(entries []*entry) {
	for _, en := range entries {
		followed := false
		for _, other := range d.emptying {
			followed = followed || *other.entryOf.Of(en.workload) != nil
		}
		if f := d.flights.Of(en.workload); !followed && len(f.holds) == 0 {
			d.moving -= f.pods
			f.followed, f.pods = false, 0
		}
	}
}

// revisit brings a workload's flight up to date and has every pool look at it again.
func (d *Drain) revisit(w *cluster.Workload) {
	if d.flights.Of(w).followed {
		d.updateFlight(w, d.census(w))
	}
	for _, e := range d.emptying {
		e.revisit(w)
	}
}

func (d *Drain) census(w *cluster.Workload) census {
	c := takeCensus(d.state, w, d.requests, d.baselines[w.UID].Size)
	// A custom kind cannot be seen to go, but no drain takes all of several pods at once.
	if w.Gone() && d.state.Workload(w.UID) == nil && (w.Owner != nil || c.wanted > 1) {
		c.wanted = 0
	}
	return c
}

// goal is how many available pods make the workload whole.
func (d *Drain) goal(w *cluster.Workload, c census) int {
	if w.Kind == cluster.KindPod || RunsToCompletion(d.state, w) {
		return 0
	}
	return max(c.wanted-d.baselines[w.UID].Missing, 0)
}

func (d *Drain) updateFlight(w *cluster.Workload, c census) {
	f, goal := d.flights.Of(w), d.goal(w, c)
	pods := max(goal-c.available, len(c.detached), c.leaving)
	if c.stranded && d.accepted(Downtime, w) {
		// These wait for a pool that does not exist yet, and must not keep others from moving.
		pods = c.leaving
	}
	d.moving += pods - f.pods
	f.followed, f.pods = true, pods
	if pods == 0 && d.alone == w.UID {
		d.alone = ""
	}
	for len(f.holds) > max(c.wanted-c.placed, 0) {
		d.release(f, f.holds[0])
	}
	d.steering.noteLanding(f, len(f.holds) > 0 && !c.stranded)
	f.asked = slices.DeleteFunc(f.asked, func(pod *cluster.Pod) bool {
		over := pod.Gone() && d.requests[pod].answered
		if over {
			delete(d.requests, pod)
		}
		return over
	})
}

func (d *Drain) release(f *flight, pod types.UID) {
	if slices.Contains(f.holds, pod) {
		f.holds = slices.DeleteFunc(f.holds, func(held types.UID) bool { return held == pod })
		d.placer.Release(pod)
	}
}

func (d *Drain) accepted(kind Kind, w *cluster.Workload) bool {
	return len(d.policy.Accepted) > 0 && d.policy.Accepted.Cover(kind.Of(w))
}

// allowance is how many more healthy pods a budget lets go. The budget's status lags behind its pods and knows nothing
// of minReadySeconds or of lost nodes, so the pods are counted too.
func (d *Drain) allowance(budget *cluster.Budget) int {
	status := budget.Status
	if status.Stale || status.SyncFailed != "" {
		return 0
	}
	healthy, unanswered := 0, 0
	for pod := range budget.Pods() {
		switch {
		case d.requests.evicted(pod):
			if !d.requests[pod].answered {
				unanswered++
			}
		case Available(d.state, pod):
			healthy++
		}
	}
	return min(status.Allowed-unanswered, healthy-status.DesiredHealthy)
}

func workloadsUnder(budget *cluster.Budget) []*cluster.Workload {
	var found []*cluster.Workload
	for pod := range budget.Pods() {
		if len(found) == 0 || found[len(found)-1] != pod.Workload() {
			found = append(found, pod.Workload())
		}
	}
	slices.SortFunc(found, cluster.CompareWorkloads)
	return slices.Compact(found)
}

// Reattachments returns the actions that give the detached pods of these pools back to their ReplicaSets, each of which
// then stops the pod that it has too many. A run that stops or turns back must leave no pod without an owner. A pod
// whose ReplicaSet has gone, or wants no pods, stays marked: a drain evicts it once its workload can spare it.
func (d *Drain) Reattachments(pools ...string) []cluster.Action {
	var actions []cluster.Action
	for _, pool := range slices.Compact(slices.Sorted(slices.Values(pools))) {
		for _, node := range d.state.NodesOf(pool) {
			for _, pod := range d.state.PodsOn(node.Name) {
				if !pod.Live() || !d.requests.detached(pod) || d.requests.evicted(pod) {
					continue
				}
				deployment := pod.Workload().UID
				hash := cmp.Or(pod.Annotations[cluster.DetachedHashAnnotation], pod.Labels[cluster.TemplateHashLabel])
				adopts := func(set *cluster.Owner) bool {
					return set.Replicas > 0 && !set.Deleting && set.Labels[cluster.TemplateHashLabel] == hash
				}
				if slices.ContainsFunc(d.state.Children(deployment), adopts) {
					actions = append(actions, &cluster.Reattach{Pod: pod.Key(), UID: pod.UID, Deployment: deployment, Hash: hash})
				}
			}
		}
	}
	return actions
}
