package preflight

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// checkLocalVolumes reports the volumes that would go with their node and that no moving pod has been blocked for.
func (c *checker) checkLocalVolumes() {
	blocked := map[cluster.Key]bool{}
	for _, m := range c.moved {
		if c.has(drain.LocalVolume.Of(m.Workload)) {
			for _, pod := range m.pods {
				for _, claim := range pod.Claims() {
					blocked[claim] = true
				}
			}
		}
	}
	unclaimed := map[*plan.Pool][]string{}
	for _, name := range slices.Sorted(maps.Keys(c.State.Volumes)) {
		volume := c.State.Volumes[name]
		switch node := c.doomedHome(volume); {
		case node == nil, blocked[volume.Claim]:
		case volume.Claim == cluster.Key{}:
			pool := c.planned[node.Pool()]
			unclaimed[pool] = append(unclaimed[pool], name)
		default:
			c.add(Finding{
				ID:       drain.LocalVolume.About(cluster.ObjectID(volume.Claim.Namespace, "PersistentVolumeClaim", volume.Claim.Name)),
				Severity: Blocker, Namespace: volume.Claim.Namespace,
				Message: fmt.Sprintf("Volume %s of claim %s is local to node %s, and its data is lost when pool %s is replaced.", name, volume.Claim, node.Name, node.Pool()),
				Fix:     "Copy the data first. If you accept this, the claim stays bound to a volume that no node can reach.",
			})
		}
	}
	for pool, names := range unclaimed {
		c.aboutPool(pool, Warning, string(drain.LocalVolume),
			fmt.Sprintf("Local volumes that have no claim go with the nodes of pool %s: %s.", pool.Name, cluster.Some(names, listed)),
			"Copy what a released one still holds, and delete the PersistentVolumes afterwards.")
	}
}

// doomedHome is a node that the volume is tied to by name, if the plan removes every such node.
func (c *checker) doomedHome(volume cluster.Volume) *cluster.Node {
	if volume.NodeAffinity == nil {
		return nil
	}
	var home *cluster.Node
	for _, term := range volume.NodeAffinity.NodeSelectorTerms {
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if r.Operator != corev1.NodeSelectorOpIn || r.Key != corev1.LabelHostname && r.Key != "metadata.name" && !volume.Local {
				continue
			}
			for _, name := range r.Values {
				if node := c.State.Node(name); node != nil {
					if pool := c.planned[node.Pool()]; pool == nil || !mayLose(c.State, pool)(node) {
						return nil
					}
					home = node
				}
			}
		}
	}
	return home
}

// checkUnknownDisks speaks of the disks that a change of family might strand and that could not be judged.
func (c *checker) checkUnknownDisks(pool *plan.Pool) {
	if _, unread := c.State.Facts.Unread[cluster.TopicDisks]; unread || !changesFamily(pool) {
		return
	}
	target := machine.TypeOf(pool.Target.GetConfig())
	var unknown []string
	for _, pod := range c.movablePods(pool) {
		for _, claim := range pod.Claims() {
			name := c.State.Claims[claim].Volume
			if c.State.Volumes[name].Driver == machine.DiskDriver && machine.Attaches(target, c.State.Facts.DiskTypes[name]) == machine.Unknown {
				unknown = append(unknown, claim.String())
			}
		}
	}
	if len(unknown) > 0 {
		slices.Sort(unknown)
		c.notChecked(string(cluster.TopicDisks)+"/"+pool.Name, fmt.Sprintf("Whether %s can attach %s", target, cluster.Some(slices.Compact(unknown), listed)),
			"the disk type, or what this family attaches, is not known", "Compare the disks' types with those that the machine family supports.")
	}
}
