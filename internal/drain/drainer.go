// Package drain decides which pods leave a set of nodes now. It moves workloads, not nodes: each at its own pace, never
// more of it than it can spare, and only to where it fits. Decide is the policy, and the rest is the bookkeeping around
// it. The package does no I/O and reads no clock.
package drain

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

// Settings are what the operator has allowed.
type Settings struct {
	plan.Settings
	Accepted finding.Consents
	// HealthChecks are those of the Workloads, by the rules' names.
	HealthChecks map[string]string
	// Began is when the baselines were first taken.
	Began time.Time
}

// Drainer carries out all drains of a run, because a workload has one PDB however many pools it spans.
//
// What it remembers beyond the baselines only covers for caches that lag, and saves work. A new Drainer, made after a
// crash, comes to the same decisions from what it observes.
type Drainer struct {
	state     *cluster.State
	placer    *fit.Placer
	describer *workload.Describer
	settings  Settings
	// changedBaselines are those that have yet to be journaled.
	baselines, changedBaselines workload.Baselines

	views cluster.Table[cachedView]
	pass  int

	// drains has at most one for each lane.
	drains []*nodeDrain
	// emptying are the nodes that no pod may be moved to. emptyingInPass are those that this pass has named.
	emptying, emptyingInPass nodeSets
	nodes                    nodeCache
	steering                 steering

	// inquiries are those that await their answers, and probing the health checks that are running.
	inquiries map[cluster.Action][]*inquiry
	probing   map[string]bool
	// pulls are by their pods' names. requestedPulls are those whose pods may be on their way, and pullPodsSeen are the
	// State's as of the last pass.
	pulls          map[cluster.Key]*pull
	requestedPulls map[*pull]bool
	pullPodsSeen   map[cluster.Key]cluster.PullPod
	groups         map[workload.Group][]*cluster.Workload
	// deviceHolds are the devices that are set aside for a replacement, by the pod that it replaces.
	deviceHolds map[types.UID]deviceHold
	quotaUsage  map[*corev1.PodSpec]cluster.PodQuota

	requests requestLog
	// requestOf is requests.of, and toMove is a buffer for classifyPods. Each would otherwise be allocated in every refresh.
	requestOf workload.Requests
	toMove    []*cluster.Pod
	movements cluster.Table[movement]
	// podsInFlight is the sum over the movements.
	podsInFlight int
	// movingAlone is a workload that nothing may move alongside.
	movingAlone types.UID
	// progress rises whenever any drain gets closer to its end.
	progress int
}

// cachedView is good for one pass, and is dropped when its workload has a new request or baseline.
type cachedView struct {
	of   *cluster.Workload
	pass int
	view workload.View
}

// movement is what the drains have set in motion for one workload.
type movement struct {
	// followed is set while some drain looks after the workload.
	followed     bool
	podsInFlight int
	// reserved are the pods whose replacements have room set aside but no node yet.
	reserved []types.UID
	// scheduling is set while the scheduler has yet to place a replacement.
	scheduling bool
}

// New returns a Drainer that acts on what the state shows.
func New(state *cluster.State, settings Settings, baselines workload.Baselines) *Drainer {
	d := &Drainer{
		state: state, placer: fit.NewFirstFit(state), describer: workload.NewDescriber(state, settings.Settings), settings: settings,
		inquiries: map[cluster.Action][]*inquiry{}, probing: map[string]bool{}, quotaUsage: map[*corev1.PodSpec]cluster.PodQuota{},
		pulls: map[cluster.Key]*pull{}, requestedPulls: map[*pull]bool{}, deviceHolds: map[types.UID]deviceHold{},
		baselines: workload.Baselines{}, changedBaselines: workload.Baselines{},
		nodes: nodeCache{wereReady: map[types.UID]bool{}}, steering: resumeSteering(state),
		requests: requestLog{byPod: map[*cluster.Pod]*request{}, unanswered: map[cluster.Action]*request{}},
	}
	d.requestOf = d.requests.of
	maps.Copy(d.baselines, baselines)
	d.nodes.forget()
	return d
}

// SetAccepted applies new consents.
func (d *Drainer) SetAccepted(accepted finding.Consents) {
	d.settings.Accepted = accepted
	for _, drain := range d.drains {
		drain.markAllStale()
	}
}

// Observe begins a pass.
func (d *Drainer) Observe(changes cluster.Changes) {
	d.pass++
	if changes.Nodes {
		d.nodes.forget()
		d.steering.samples = nil
	}
	for _, w := range d.requests.withAnswered(changes.Workloads) {
		if w.Kind == cluster.KindDaemonSet {
			if w.Owner != nil && !slices.Contains(d.nodes.daemonSets, w) {
				d.nodes.daemonSets = nil
			}
			continue
		}
		d.tightenBaseline(w)
		d.noteGroups(w)
		if d.movements.Of(w).followed {
			d.updateMovement(w, &d.describe(w).Counts)
		}
		for _, drain := range d.drains {
			drain.noteChange(w)
		}
	}
	for _, drain := range d.drains {
		drain.noteRoom(changes)
	}
	d.observePulls()
}

// EndPass returns the baselines that have to be journaled.
func (d *Drainer) EndPass() workload.Baselines {
	d.emptying, d.emptyingInPass = d.emptyingInPass, d.emptying[:0]
	if len(d.changedBaselines) == 0 {
		return nil
	}
	changed := d.changedBaselines
	d.changedBaselines = workload.Baselines{}
	return changed
}

// drainOf is nil for a lane that has none.
func (d *Drainer) drainOf(lane string) *nodeDrain {
	for _, n := range d.drains {
		if n.request.Lane == lane {
			return n
		}
	}
	return nil
}

// End forgets a lane's drain, if it has one. Its workloads no longer count as in flight, unless another drain has them.
func (d *Drainer) End(lane string) {
	ended := d.drainOf(lane)
	if ended == nil {
		return
	}
	d.drains = slices.DeleteFunc(d.drains, func(n *nodeDrain) bool { return n == ended })
	for _, w := range ended.workloads {
		followed := false
		w.pulls = nil
		for _, other := range d.drains {
			followed = followed || *other.byWorkload.Of(w.workload) != nil
		}
		if m := d.movements.Of(w.workload); !followed && len(m.reserved) == 0 {
			d.podsInFlight -= m.podsInFlight
			m.followed, m.podsInFlight = false, 0
		}
	}
}

// AnyLeftPending reports whether one of the moved workloads has accepted downtime, and lacks pods that have a node.
func (d *Drainer) AnyLeftPending(moved workload.Moved) bool {
	return slices.ContainsFunc(d.state.Workloads(), func(w *cluster.Workload) bool {
		if !d.accepted(finding.Downtime, w) || !moved.Has(w) {
			return false
		}
		counts := d.describe(w)
		return counts.Scheduled < counts.Required
	})
}

// describe keeps its answer until something can have changed it, since a workload may be in the drains of many pools.
// The caller may not change it.
func (d *Drainer) describe(w *cluster.Workload) *workload.View {
	cached := d.views.Of(w)
	if cached.of != w || cached.pass != d.pass {
		cached.of, cached.pass, cached.view = w, d.pass, d.describer.Describe(w, d.baselines[w.UID], d.requests.of)
	}
	return &cached.view
}

func (d *Drainer) forgetView(w *cluster.Workload) { d.views.Of(w).of = nil }

func (d *Drainer) accepted(kind finding.Kind, w *cluster.Workload) bool {
	return len(d.settings.Accepted) > 0 && d.settings.Accepted.Cover(kind.ID(w.ID()))
}

func (d *Drainer) updateMovement(w *cluster.Workload, counts *workload.Counts) {
	m, inFlight := d.movements.Of(w), max(counts.Missing(), len(counts.Detached), counts.Stopping)
	if counts.Unschedulable && d.accepted(finding.Downtime, w) {
		// These wait for a pool that does not exist yet, and must not keep others from moving.
		inFlight = counts.Stopping
	}
	d.podsInFlight += inFlight - m.podsInFlight
	m.followed, m.podsInFlight = true, inFlight
	if inFlight == 0 && d.movingAlone == w.UID {
		d.movingAlone = ""
	}
	for len(m.reserved) > max(counts.Replicas-counts.Scheduled, 0) {
		d.releaseRoom(m, m.reserved[0])
	}
	d.steering.noteScheduling(m, len(m.reserved) > 0 && !counts.Unschedulable)
	d.requests.forgetGone(w)
}

func (d *Drainer) releaseRoom(m *movement, pod types.UID) {
	if i := slices.Index(m.reserved, pod); i >= 0 {
		m.reserved = slices.Delete(m.reserved, i, i+1)
		d.placer.Release(pod)
		delete(d.deviceHolds, pod)
	}
}

// Reattachments returns the actions that give the detached pods of these pools back to their ReplicaSets, each of which
// then stops the pod that it has too many. A pod whose ReplicaSet has gone, or wants no pods, stays detached: a drain
// evicts it once its workload can spare it.
func (d *Drainer) Reattachments(pools []string) []cluster.Action {
	var actions []cluster.Action
	for _, pool := range pools {
		for _, node := range d.state.NodesOf(pool) {
			for _, pod := range d.state.PodsOn(node.Name) {
				request := d.requests.of(pod)
				if detached := pod.Detached() || request == workload.DetachRequested; !detached || !pod.Live() || request.Evicts() {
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
