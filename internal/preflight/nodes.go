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

func (c *checker) checkStartupTaints(pool *plan.Pool) {
	kept := machine.Taints(pool.Target.NodePool)
	taints := slices.DeleteFunc(machine.StartupTaints(c.State, pool.Name), func(taint corev1.Taint) bool { return !slices.Contains(kept, taint) })
	if len(taints) == 0 || !makesNodes(pool) {
		return
	}
	names := display.Each(taints, func(taint corev1.Taint) string { return taint.ToString() })
	c.aboutPool(finding.StartupTaint, pool,
		fmt.Sprintf("Pool %s has the taint %s and none of its nodes does, so an agent is expected to take it off the new nodes too.", pool.Name, strings.Join(names, ", ")),
		"None is needed: no pod moves until it is gone. If it was taken off by hand, give --remove-taint.")
}

// checkNodeAddresses warns where others may reach pods, or let them in, by the nodes' own addresses.
func (c *checker) checkNodeAddresses(pool *plan.Pool) {
	var addresses []string
	serving := map[string]bool{}
	for _, node := range c.State.NodesOf(pool.Name) {
		if node.ExternalIP == "" || !makesNodes(pool) {
			continue
		}
		for _, pod := range c.State.PodsOn(node.Name) {
			if pod.Live() && !pod.Mirror() && !pod.Workload().ManagedByGKE() && servesOnHost(pod) {
				serving[pod.Workload().ID()] = true
			}
		}
		addresses = append(addresses, node.ExternalIP)
	}
	const addressesListed = 50
	if len(serving) > 0 {
		c.aboutPool(finding.NodeAddresses, pool,
			fmt.Sprintf("The external addresses of pool %s go with its nodes (%s), and these serve on a host port there: %s.",
				pool.Name, display.Some(addresses, addressesListed), display.Some(slices.Sorted(maps.Keys(serving)), listed)),
			"Update the DNS records and allow-lists that name them, or assign the addresses to the new nodes.")
	}
}

// servesOnHost leaves out an exporter's port, which is scraped from inside the cluster.
func servesOnHost(pod *cluster.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool {
			return port.HostPort != 0 && !strings.HasPrefix(port.HostIP, "127.") && !strings.Contains(port.Name, "metrics")
		})
	})
}
