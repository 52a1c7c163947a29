package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

const rollRisks = "drains node by node without waiting for replacements, and overrides a PodDisruptionBudget after an hour"

// checkStrategy weighs the chosen strategy against the others.
func (c *checker) checkStrategy(pool *plan.Pool) {
	rolls, immutable := plan.ClassifyInPlace(pool.Changes)
	if pool.Strategy.UpdatesInPlace() {
		c.checkInPlace(pool)
		c.checkInPlaceByDefault(pool)
		return
	}
	pods := c.movablePods(pool)
	if pool.Strategy.UsesTemporary() && !pool.HasTemporaryNodes() && len(pods) > 0 {
		c.aboutPool(finding.NoTemporaryPool, pool,
			fmt.Sprintf("Pool %s gets no temporary nodes, so its %s must go to other pools or wait, and it is deleted before the new machines have been tried.",
				pool.Name, display.Count(len(pods), "pod")),
			"Give it some with --temporary-nodes if quota allows.")
	}
	if len(immutable) > 0 || len(pool.Changes) == 0 {
		return
	}
	zones := len(c.State.Zones(pool.Target.NodePool))
	moves, extra := "once", pool.Size.PerZone*zones
	if pool.Strategy.UsesTemporary() {
		extra = pool.TemporarySize.PerZone * zones
	}
	if pool.InBatches() {
		extra = *pool.SpareNodes
	}
	if pool.HasTemporaryNodes() {
		moves = "twice"
	}
	ours := fmt.Sprintf("This plan moves %s %s and adds %s meanwhile", display.Count(len(pods), "pod"), moves, display.Count(extra, "node"))
	if len(rolls) == 0 {
		c.aboutPool(finding.InPlace, pool,
			fmt.Sprintf("No drain is needed: GKE can make the change to pool %s in place, moving no pod and adding no node. %s.", pool.Name, ours),
			"Use --strategy in-place.")
		return
	}
	surge := max(int(pool.Original.GetUpgradeSettings().GetMaxSurge()), 1)
	c.aboutPool(finding.InPlace, pool,
		fmt.Sprintf("GKE can also make the change to pool %s in place: it moves each pod once and adds %s at a time, but %s. %s, keeps every PDB and can be rolled back.",
			pool.Name, display.Count(surge, "node"), rollRisks, ours),
		"Use --strategy in-place if that risk is acceptable.")
}

// checkInPlaceByDefault says what the operator, who chose no strategy, may not expect.
func (c *checker) checkInPlaceByDefault(pool *plan.Pool) {
	if !pool.InPlaceByDefault {
		return
	}
	const fix = "To make the pool anew and have its pods scheduled again, add --strategy recreate."
	c.aboutPool(finding.InPlace, pool, fmt.Sprintf("GKE changes pool %s in place. That replaces no node and evicts no pod.", pool.Name), fix)
	for _, taint := range pool.Target.GetConfig().GetTaints() {
		if !plan.HasTaint(pool.Original.NodePool, taint) && len(c.movablePods(pool)) > 0 {
			c.aboutPool(finding.PodsStay, pool,
				fmt.Sprintf("The pods that are on pool %s stay there, whether or not they tolerate the new taint %s.", pool.Name, plan.FormatTaint(taint)), fix)
		}
	}
}

func (c *checker) movablePods(pool *plan.Pool) []*cluster.Pod {
	var pods []*cluster.Pod
	for _, node := range c.State.NodesOf(pool.Name) {
		for _, pod := range c.State.PodsOn(node.Name) {
			if pod.Movable() {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}

// setByPeople reports whether a label or a taint with this key is no controller's, which would set it on new nodes too.
func setByPeople(key string) bool {
	if machine.SystemLabel(key) {
		return strings.HasPrefix(key, "node-role.") || strings.HasPrefix(key, "node-restriction.")
	}
	return !strings.HasSuffix(key, "ClusterAutoscaler") && key != "projectcalico.org/ds-ready" && key != cluster.SteeringTaint
}

func hasLabel(node cluster.Node, key, value string) bool {
	own, has := node.Labels[key]
	return has && own == value
}

// checkSetByHand compares the pool's nodes with what the pool's own spec would make of them.
func (c *checker) checkSetByHand(pool *plan.Pool) {
	nodes := c.State.NodesOf(pool.Name)
	if !makesNodes(pool) || len(nodes) == 0 {
		return
	}
	asIs := machine.Node(c.State, pool.Original.NodePool, nodes[0].Zone(), nodes[0].Name)
	toBe := machine.Node(c.State, pool.Target.NodePool, nodes[0].Zone(), nodes[0].Name)
	lost := map[string]int{}
	for _, node := range nodes {
		for key, value := range node.Labels {
			if setByPeople(key) && !hasLabel(asIs, key, value) && !hasLabel(toBe, key, value) {
				lost["label "+key+"="+value]++
			}
		}
		for _, taint := range node.Taints {
			same := func(t corev1.Taint) bool { return t.MatchTaint(&taint) }
			if setByPeople(taint.Key) && !slices.ContainsFunc(asIs.Taints, same) && !slices.ContainsFunc(toBe.Taints, same) {
				lost["taint "+taint.ToString()]++
			}
		}
	}
	if len(lost) == 0 {
		return
	}
	var marks []string
	for _, mark := range slices.Sorted(maps.Keys(lost)) {
		marks = append(marks, fmt.Sprintf("%s (%s)", mark, display.Count(lost[mark], "node")))
	}
	c.aboutPool(finding.SetByHand, pool,
		fmt.Sprintf("These were set on nodes of pool %s and not on the pool, so the new nodes will lack them: %s.", pool.Name, display.Some(marks, listed)),
		"Put those that matter on the pool with --label or --taint.")
}
