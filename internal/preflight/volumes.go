package preflight

import (
	"fmt"
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/workload"
)

// checkLocalVolumes reports the volumes that would go with their node and that no moving pod has been blocked for.
func (c *checker) checkLocalVolumes() {
	goes := func(node *cluster.Node) bool {
		pool := c.planned[node.Pool()]
		return pool != nil && mayLose(c.State, pool)(node)
	}
	going := slices.DeleteFunc(slices.Clone(c.State.Nodes()), func(node *cluster.Node) bool { return !goes(node) })
	for _, loss := range workload.DaemonSetLosses(c.State, going) {
		w := loss.Pod.Workload()
		c.about(loss.Kind, w, w.Title()+" "+loss.Description+".", loss.Fix)
	}
	unclaimed := map[*plan.Pool][]string{}
	for _, loss := range workload.LocalVolumeLosses(c.State, goes) {
		switch pool := c.planned[loss.Node.Pool()]; {
		case loss.Claim == cluster.Key{}:
			unclaimed[pool] = append(unclaimed[pool], loss.Name)
		case !loss.NamedBy(c.State, c.has):
			c.add(finding.Finding{
				ID: loss.Finding(), Severity: finding.Blocker, Namespace: loss.Claim.Namespace,
				Message: fmt.Sprintf("Volume %s of claim %s is local to node %s, and its data is lost when pool %s is replaced.", loss.Name, loss.Claim, loss.Node.Name, pool.Name),
				Fix:     "Copy the data first. If you accept this, the claim stays bound to a volume that no node can reach.",
			})
		}
	}
	for pool, names := range unclaimed {
		c.add(finding.LocalVolume.New(pool.Name,
			fmt.Sprintf("Local volumes that have no claim go with the nodes of pool %s: %s.", pool.Name, display.Some(names, listed)),
			"Copy what a released one still holds, and delete the PersistentVolumes afterwards.").As(finding.Warning))
	}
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
		c.notChecked(string(cluster.TopicDisks)+"/"+pool.Name, fmt.Sprintf("Whether %s can attach %s", target, display.Some(slices.Compact(unknown), listed)),
			"the disk type, or what this family attaches, is not known", "Compare the disks' types with those that the machine family supports.")
	}
}
