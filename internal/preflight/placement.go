package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

// The checks in this file ask only whether a pod suits any node that will exist, were it empty. Whether there is room
// when its turn comes is for the rehearsal to say.

// destination is where a pool's pods can go during one drain.
type destination struct {
	pool *plan.Pool
	// temporary is set for the drain to the temporary pool.
	temporary bool
	// own has one of the receiving pool's nodes for each zone, and renamed the same under the original's pool label,
	// which is how a retargeted workload sees them.
	own, renamed []*cluster.Node
	// others are the nodes of the other pools. scaledFromZero are those that an autoscaler would add to an empty one.
	others, scaledFromZero []*cluster.Node
}

func (c *checker) destinationsOf(pool *plan.Pool) []*destination {
	var destinations []*destination
	if pool.HasTemporaryNodes() {
		destinations = append(destinations, &destination{pool: pool, temporary: true, own: c.futureNodes(pool.Target.NodePool, pool.TemporaryName)})
	}
	destinations = append(destinations, &destination{pool: pool, own: c.futureNodes(pool.Target.NodePool, pool.FinalName)})
	for _, s := range destinations {
		s.renamed = c.futureNodes(pool.Target.NodePool, pool.Name)
		for _, name := range slices.Sorted(maps.Keys(c.State.Pools)) {
			if name != pool.Name {
				c.addOtherPool(s, name)
			}
		}
		s.others = append(s.others, c.State.NodesOf("")...)
	}
	return destinations
}

func (c *checker) addOtherPool(s *destination, name string) {
	planned, live := c.planned[name], c.State.NodesOf(name)
	if planned != nil {
		s.others = append(s.others, c.futureNodes(planned.Target.NodePool, planned.FinalName)...)
	}
	if planned == nil || s.temporary || !makesNodes(planned) {
		s.others = append(s.others, live...)
	}
	if spec := c.State.Pools[name].Spec; planned == nil && len(live) == 0 && spec.GetAutoscaling().GetEnabled() {
		s.scaledFromZero = append(s.scaledFromZero, c.futureNodes(spec, name)...)
	}
}

// futureNodes has a node for each zone of a pool that has this spec and name.
func (c *checker) futureNodes(spec *containerpb.NodePool, name string) []*cluster.Node {
	key := futurePool{spec, name}
	if c.future[key] == nil {
		for _, zone := range c.State.Zones(spec) {
			node := machine.Node(c.State, spec, zone, "a new node")
			node.Labels[cluster.PoolLabel] = name
			c.future[key] = append(c.future[key], &node)
		}
	}
	return c.future[key]
}

type futurePool struct {
	spec *containerpb.NodePool
	name string
}

func (c *checker) checkPlacement(pool *plan.Pool) {
	destinations := c.destinationsOf(pool)
	seen := map[*cluster.Workload]bool{}
	for _, m := range c.workloadsOn(pool) {
		seen[m.Workload] = m.Kind != cluster.KindCronJob
		if view := c.describe(m.Workload); view.Lifecycle != workload.Replicated || view.NodeName != "" {
			continue
		}
		for _, pod := range distinct(m.podsToMove) {
			c.place(m.Workload, fit.Replacement(c.State, pod), destinations)
		}
	}
	for _, w := range c.workloads {
		// GKE keeps variants of its DaemonSets for every kind of node, and a Job is waited for where it runs.
		if seen[w] || w.Owner == nil || w.Owner.Template == nil || w.Owner.Deleting || w.ManagedByGKE() || w.Kind == cluster.KindJob {
			continue
		}
		c.place(w, fit.FromTemplate(w.Owner), destinations)
	}
}

// distinct keeps one of the pods that are alike to the scheduler.
func distinct(pods []*cluster.Pod) []*cluster.Pod {
	seen := map[types.UID]bool{}
	return slices.DeleteFunc(slices.Clone(pods), func(pod *cluster.Pod) bool {
		alike := seen[pod.Controller.UID] && !pod.Controller.Custom && len(pod.Claims()) == 0
		seen[pod.Controller.UID] = true
		return alike
	})
}

// place reports the last destination that the candidate does not suit, since that is the one that lasts.
func (c *checker) place(w *cluster.Workload, candidate fit.Candidate, destinations []*destination) {
	template := candidate.Without == nil
	for _, s := range slices.Backward(destinations) {
		own := s.own
		if c.retargets(s.pool, w) {
			own = s.renamed
		}
		misfit := c.closestMisfit(candidate, own)
		if misfit == nil || template && !c.suitsAny(candidate, c.originalNodes(s.pool)) {
			continue
		}
		// The scheduler knows nothing of disk types, so another pool that could attach the disk is no way out.
		// Nor is one for a DaemonSet, which is meant for these very nodes.
		noOtherPoolHelps := misfit.Cause == fit.DiskType || w.Kind == cluster.KindDaemonSet
		if noOtherPoolHelps || !c.suitsAny(candidate, s.others) && (!template || !c.suitsAny(candidate, s.scaledFromZero)) {
			c.reportMisfit(w, candidate, s, misfit)
			return
		}
	}
}

func (c *checker) originalNodes(pool *plan.Pool) []*cluster.Node {
	if nodes := c.State.NodesOf(pool.Name); len(nodes) > 0 {
		return nodes
	}
	return c.futureNodes(pool.Original.NodePool, pool.Name)
}

func (c *checker) suitsAny(candidate fit.Candidate, nodes []*cluster.Node) bool {
	return slices.ContainsFunc(nodes, func(n *cluster.Node) bool { return c.placer.Suits(candidate, n) == nil })
}

// closestMisfit is nil if a node suits, and otherwise the reason of the one that came closest.
func (c *checker) closestMisfit(candidate fit.Candidate, nodes []*cluster.Node) *fit.Misfit {
	order := []fit.Cause{fit.Selector, fit.Taint, fit.LocalVolume, fit.VolumeZone, fit.DiskType, fit.Resources}
	var closest *fit.Misfit
	for _, node := range nodes {
		misfit := c.placer.Suits(candidate, node)
		if misfit == nil {
			return nil
		}
		if closest == nil || slices.Index(order, misfit.Cause) > slices.Index(order, closest.Cause) {
			closest = misfit
		}
	}
	return closest
}

func (c *checker) reportMisfit(w *cluster.Workload, candidate fit.Candidate, s *destination, misfit *fit.Misfit) {
	where := "the new nodes of pool " + s.pool.FinalName
	if s.temporary {
		where = "temporary pool " + s.pool.TemporaryName
	}
	if w.Kind != cluster.KindDaemonSet && misfit.Cause != fit.DiskType && len(s.others) > 0 {
		where += " or on any other pool"
	}
	message := fmt.Sprintf("%s cannot run on %s: %s.", w.Title(), where, misfit.Message)
	found := drain.PlacementKind(misfit.Cause).ForWorkload(w, message, c.fixForMisfit(w, candidate, s, misfit))
	found.RetargetAvoids = misfit.Cause == fit.Selector && !c.undoing && !s.pool.Strategy.UpdatesInPlace() && c.editable(w) && c.pinnedByNameAlone(candidate, s)
	c.add(weighMisfit(found, w, candidate, s, misfit))
}

// weighMisfit gives the finding its severity, and says what accepting it would do.
func weighMisfit(found finding.Finding, w *cluster.Workload, candidate fit.Candidate, s *destination, misfit *fit.Misfit) finding.Finding {
	evicted := misfit.Cause == fit.Taint && s.pool.Disruption(plan.Forward).Evicts
	switch {
	case !makesNodes(s.pool) && w.Kind == cluster.KindDaemonSet && misfit.Cause == fit.Selector:
		found.Message += " Its controller deletes its pods on those nodes."
		if !s.pool.InPlaceByDefault {
			found.Severity = finding.Warning
		}
	case !makesNodes(s.pool) && !evicted:
		if !s.pool.InPlaceByDefault || w.Kind == cluster.KindDaemonSet {
			found.Severity = finding.Warning
		}
		found.Message += " Pods that are running stay, but a new one would find no node."
	case w.Kind == cluster.KindDaemonSet && misfit.Cause == fit.Taint:
		// Keeping pods out is what a taint is for, and nothing waits for this one.
		found.Severity = finding.Warning
	case w.Kind == cluster.KindDaemonSet && misfit.Cause == fit.Selector:
		found.Fix += " If you accept this, those nodes run without it."
	case w.Kind == cluster.KindDaemonSet:
		found = found.NeedingFix(OnlyWaits)
	case candidate.Without == nil:
		found.Fix += " It has no pod to move now; if you accept this, any that it starts stays Pending."
	case s.pool.Strategy.UpdatesInPlace():
		found = found.NeedingFix(StoppedAnyway)
	case misfit.Cause == fit.DiskType:
		found = found.NeedingFix("If you accept this, one pod is evicted and the run waits for a replacement that cannot start there.")
	default:
		found = found.NeedingFix(SchedulerDecides)
	}
	return found
}

func (c *checker) fixForMisfit(w *cluster.Workload, candidate fit.Candidate, s *destination, misfit *fit.Misfit) string {
	switch misfit.Cause {
	case fit.Selector:
		return c.unpin(w, candidate, s)
	case fit.Taint:
		if w.ManagedByGKE() {
			return "GKE's own pods cannot be edited: keep one pool without the taint."
		}
		return "Add a toleration to its pod template (and, for Arm, check its images), or keep a pool without the taint."
	case fit.LocalVolume:
		return "The data goes with the node. Copy it or let the application replicate it, then delete the claim yourself."
	case fit.DiskType:
		return "Restore a snapshot of the disk to a type that the new machines attach, or choose another machine family."
	case fit.VolumeZone:
		return "Keep the volume's zone among the pool's locations."
	}
	return "Choose a machine type that can hold it, or lower its requests."
}

func (c *checker) unpin(w *cluster.Workload, candidate fit.Candidate, s *destination) string {
	if candidate.Spec.NodeName != "" {
		return "Take nodeName out of its pod template."
	}
	switch byOtherLabel := !c.pinnedByNameAlone(candidate, s); {
	case c.undoing:
		return "Change its selector."
	case byOtherLabel && !selectsOwnLabel(candidate.Spec):
		return "Change its selector: GKE sets that label itself, so the pool cannot be given it."
	case byOtherLabel:
		return "Change its selector, or give the pool that label with --label."
	}
	ways := []string{"select a label of your own that the pool has"}
	if c.editable(w) {
		ways = slices.Insert(ways, 0, "add --retarget, which edits the selector for you")
	}
	if _, immutable := plan.ClassifyInPlace(s.pool.Changes); len(immutable) == 0 {
		ways = append(ways, "use --strategy in-place")
	}
	return display.Capitalize(strings.Join(ways, ", or ")) + "."
}

func (c *checker) pinnedByNameAlone(candidate fit.Candidate, s *destination) bool {
	return namesPool(candidate.Spec, s.pool.Name) && c.suitsAny(candidate, s.renamed)
}

func selectsOwnLabel(spec *corev1.PodSpec) bool {
	keys := slices.Collect(maps.Keys(spec.NodeSelector))
	for _, term := range cluster.RequiredNodeTerms(spec.Affinity) {
		for _, requirement := range term.MatchExpressions {
			keys = append(keys, requirement.Key)
		}
	}
	return slices.ContainsFunc(keys, func(key string) bool { return !machine.SystemLabel(key) })
}

func (c *checker) editable(w *cluster.Workload) bool {
	return w.Owner != nil && workload.Retargetable(c.State, w.Owner)
}

// retargets reports whether the run edits the workload so that it can leave the pool that it selects by name.
func (c *checker) retargets(pool *plan.Pool, w *cluster.Workload) bool {
	return pool.Retarget && (pool.Strategy.Renames() || pool.HasTemporaryNodes()) && c.editable(w) && namesPool(w.Owner.Template.Spec, pool.Name)
}

// namesPool reports whether the spec asks for this pool by name.
func namesPool(spec *corev1.PodSpec, pool string) bool {
	return spec.NodeSelector[cluster.PoolLabel] == pool || slices.ContainsFunc(cluster.RequiredNodeTerms(spec.Affinity), func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return e.Key == cluster.PoolLabel && e.Operator == corev1.NodeSelectorOpIn && slices.Contains(e.Values, pool)
		})
	})
}

// checkCustomSchedulers owns up to what the rehearsal cannot know.
func (c *checker) checkCustomSchedulers() {
	byScheduler := map[string][]string{}
	for _, m := range c.toMove {
		// GKE's other profile differs only in how it ranks nodes.
		name := cmp.Or(m.podsToMove[0].Spec.SchedulerName, corev1.DefaultSchedulerName)
		if name != corev1.DefaultSchedulerName && !strings.HasPrefix(name, "gke.io/") {
			byScheduler[name] = append(byScheduler[name], m.ID())
		}
	}
	for name, ids := range byScheduler {
		c.notChecked("scheduler/"+name, "Where scheduler "+name+" will put "+display.Some(ids, listed),
			"the rehearsal knows only the default scheduler's rules", "Check that this scheduler will use the new nodes.")
	}
}
