package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

// UpdateBlockers returns what still needs consent before a pool is updated in place, as the cluster is now.
func UpdateBlockers(state *cluster.State, pool *plan.Pool, direction plan.Direction, accepted finding.Consents) []finding.Finding {
	if direction == plan.Back {
		pool = pool.Reversed()
	}
	c := newChecker(Input{State: state, Plan: &plan.Plan{Pools: []*plan.Pool{pool}}})
	c.undoing = direction == plan.Back
	c.checkInPlace(pool)
	c.checkLosses()
	for id := range accepted {
		c.found[id] = true
	}
	c.checkLocalVolumes()
	// Consent to the roll is consent to GKE's way with PDBs, and one that blocks for a moment must not hold it.
	return slices.DeleteFunc(finding.Sorted(c.findings), func(f finding.Finding) bool {
		return f.Severity != finding.Blocker || f.Kind() == finding.PDBOverridden || accepted.Cover(f.ID, f.Covers...)
	})
}

// checkInPlace reports what an update in place does to the pool's pods. No drain of ours stands in its way, so these
// findings are all that protects them.
func (c *checker) checkInPlace(pool *plan.Pool) {
	disruption := pool.Disruption(plan.Forward)
	if !disruption.Any() || len(c.State.NodesOf(pool.Name)) == 0 {
		return
	}
	drained, evicted := drainedInPlace(c.State, pool), evictedInPlace(pool)
	// A pod on another pool of the plan may be stopped at the same moment.
	staysReady := func(pod *cluster.Pod) bool {
		return pod.Ready() && (c.Plan.MaxConcurrent == 1 || c.poolOf(pod) == nil || c.poolOf(pod) == pool)
	}
	var unguarded []*cluster.Workload
	for _, each := range withPods(c.State.WorkloadsOn(pool.Name), stoppedInPlace(c.State, pool)) {
		c.updated = append(c.updated, each)
		m := move{workloadToMove: each, view: c.describe(each.Workload)}
		spared := slices.ContainsFunc(m.Pods, func(pod *cluster.Pod) bool { return staysReady(pod) && !evicted(pod) })
		c.checkUpdated(m, spared, slices.ContainsFunc(m.podsToMove, drained))
		guarded := m.view.PDB.KeepsAPod || slices.ContainsFunc(m.Pods, func(pod *cluster.Pod) bool { return staysReady(pod) && !drained(pod) })
		if m.view.Lifecycle == workload.Replicated && (!m.losesLastPod() || m.view.Replicas > 1) && !guarded && !m.ManagedByGKE() {
			unguarded = append(unguarded, m.Workload)
		}
	}
	if len(disruption.Drains) > 0 {
		c.reportRoll(pool, disruption, unguarded)
	}
	if disruption.Evicts {
		c.reportNoExecute(pool, pool.AddedNoExecute(), len(slices.DeleteFunc(c.movablePods(pool), func(pod *cluster.Pod) bool { return !evicted(pod) })))
	}
}

// stoppedInPlace tells which pods a pool's update in place may stop.
func stoppedInPlace(state *cluster.State, pool *plan.Pool) func(*cluster.Pod) bool {
	drained, evicted := drainedInPlace(state, pool), evictedInPlace(pool)
	return func(pod *cluster.Pod) bool { return pod.Live() && pod.Movable() && (drained(pod) || evicted(pod)) }
}

func drainedInPlace(state *cluster.State, pool *plan.Pool) func(*cluster.Pod) bool {
	loses := mayLose(state, pool)
	return func(pod *cluster.Pod) bool { return pod.Pool() == pool.Name && loses(pod.Host()) }
}

func evictedInPlace(pool *plan.Pool) func(*cluster.Pod) bool {
	taints := pool.AddedNoExecute()
	return func(pod *cluster.Pod) bool { return pod.Pool() == pool.Name && !fit.Outlasts(pod.Spec, taints...) }
}

// mayLose tells which of a pool's nodes its change may take away.
func mayLose(state *cluster.State, pool *plan.Pool) func(*cluster.Node) bool {
	every, zones := !pool.Strategy.UpdatesInPlace() || pool.Disruption(plan.Forward).AnyNode(), state.Zones(pool.Target.NodePool)
	return func(node *cluster.Node) bool { return every || !slices.Contains(zones, node.Zone()) }
}

func (c *checker) reportRoll(pool *plan.Pool, disruption plan.Disruption, unguarded []*cluster.Workload) {
	does := "removes some nodes"
	if disruption.Replaces {
		does = "replaces every node"
	}
	message := fmt.Sprintf("To change %s in place, GKE %s of pool %s. It %s.", strings.Join(disruption.Drains, ", "), does, pool.Name, rollRisks)
	covers := slices.Clone(disruption.Drains)
	var names []string
	for _, w := range unguarded {
		names, covers = append(names, w.Namespace+"/"+w.Name), append(covers, w.ID())
	}
	if names != nil {
		message += " These have no PDB that keeps a pod, so they may have downtime: " + strings.Join(names, ", ") + "."
	}
	fix := c.otherWay("Use --strategy recreate or replace, which keep every PDB") + ", or accept this and leave the pods to GKE."
	c.add(finding.InPlaceRoll.New(pool.Name, message, fix).Covering(covers))
}

func (c *checker) reportNoExecute(pool *plan.Pool, taints []corev1.Taint, pods int) {
	names := display.Each(taints, func(taint corev1.Taint) string { return taint.ToString() })
	message := fmt.Sprintf("Adding taint %s to pool %s in place stops every pod that does not tolerate it for good, whatever its PDB. That is %s now.",
		strings.Join(names, ", "), pool.Name, display.Count(pods, "pod"))
	fix := c.otherWay("Use --strategy recreate or replace, which move pods within their PDBs") + ", or the effect NoSchedule."
	c.add(finding.NoExecute.New(pool.Name, message, fix).Covering(names))
}

// otherWay allows for a rollback, which has no choice of strategy.
func (c *checker) otherWay(advice string) string {
	if c.undoing {
		return "Make the change back as a new run. " + advice
	}
	return advice
}

// checkUpdated is told whether any ready pod is spared by the new taints, and whether GKE drains any of its pods.
func (c *checker) checkUpdated(m move, someSpared, drained bool) {
	otherWay := c.otherWay("Use --strategy recreate or replace")
	name, serving := m.Title(), slices.ContainsFunc(m.podsToMove, (*cluster.Pod).Ready)
	switch {
	case m.isBare():
	case m.ManagedByGKE():
		return
	case m.view.Lifecycle == workload.RunsToCompletion:
		c.about(finding.Job, m.Workload,
			fmt.Sprintf("%s has %s running, which an update in place does not wait for.", name, display.Count(len(m.podsToMove), "pod")),
			"Let it finish first, unless it can be run again.")
	case serving && m.view.Replicas == 1:
		fix := "Add a replica if it can have one, or accept the downtime."
		if m.view.CanSurge {
			fix = otherWay + " with --surge, add a replica, or accept the downtime."
		}
		c.about(finding.Downtime, m.Workload, name+" has one replica, so it has downtime when the update in place stops its pod.", fix)
	case serving && !someSpared:
		c.about(finding.Downtime, m.Workload, name+" has downtime, because the NoExecute taint stops all of its ready pods together.",
			otherWay+", give it a toleration with no tolerationSeconds, or accept the downtime.")
	default:
		c.checkParts(m, func(replicas, _ int) bool { return replicas == 1 })
	}
	if pdb := cmp.Or(append([]*cluster.PDB{m.view.PDB.Blocking, m.view.PDB.BlockingWhileDegraded}, m.view.PDB.Overlapping...)...); pdb != nil && drained {
		c.about(finding.PDBOverridden, m.Workload,
			fmt.Sprintf("PDB %s (%s) keeps %s from being evicted. GKE waits an hour at each of its nodes, then stops its pods there anyway.", pdb.Key(), rule(pdb), name),
			"Loosen the PDB, or accept that it is overridden.")
	}
}
