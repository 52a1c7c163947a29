package preflight

import (
	"cmp"
	"math"
	"net/netip"
	"path"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// Compute keeps the first two and the last two addresses of a subnetwork's primary range.
const reservedAddresses = 4

func (pr *pricer) chargeAddresses(usage plan.Usage, spec *containerpb.NodePool, nodes int) {
	charge := func(resource string, each int, find func() (limit, bool)) {
		if _, priced := pr.limits[resource]; !priced {
			found, known := find()
			if !known {
				return
			}
			pr.limits[resource] = found
		}
		usage[resource] += float64(each * nodes)
	}
	pods, subnetwork := pr.podRange(spec), pr.subnetwork(spec)
	charge("pod IP range "+cmp.Or(pods, "of the cluster"), podBlock(spec), func() (limit, bool) { return pr.podLimit(subnetwork, pods) })
	charge("node IP range of subnetwork "+subnetwork, 1, func() (limit, bool) { return pr.nodeLimit(subnetwork) })
}

func podBlock(spec *containerpb.NodePool) int { return int(machine.PodBlockSize(spec)) }

func (pr *pricer) podRange(spec *containerpb.NodePool) string {
	return cmp.Or(spec.GetNetworkConfig().GetPodRange(), pr.state.Cluster.GetIpAllocationPolicy().GetClusterSecondaryRangeName())
}

// subnetwork is the bare name, since GKE gives a name in one place and a path in another.
func (pr *pricer) subnetwork(spec *containerpb.NodePool) string {
	c := pr.state.Cluster
	return path.Base(cmp.Or(spec.GetNetworkConfig().GetSubnetwork(), c.GetNetworkConfig().GetSubnetwork(), c.GetSubnetwork(), "default"))
}

func (pr *pricer) surveyed(subnetwork, name string) cluster.Range {
	for key, found := range pr.state.Facts.Ranges {
		if key.Name == name && path.Base(key.Subnetwork) == subnetwork {
			return found
		}
	}
	return cluster.Range{}
}

// podLimit takes the least of what Compute, GKE and a count of the nodes say is free. Each can miss some use: the
// first two lag, and the count does not see other clusters on the range.
func (pr *pricer) podLimit(subnetwork, name string) (limit, bool) {
	var surveyed cluster.Range
	if name != "" {
		surveyed = pr.surveyed(subnetwork, name)
	}
	cidr, utilization, taken := surveyed.CIDR, 0.0, 0
	if policy := pr.state.Cluster.GetIpAllocationPolicy(); name == policy.GetClusterSecondaryRangeName() {
		cidr = cmp.Or(cidr, policy.GetClusterIpv4CidrBlock(), pr.state.Cluster.GetClusterIpv4Cidr())
		utilization = policy.GetDefaultPodIpv4RangeUtilization()
	}
	for poolName, pool := range pr.state.Pools {
		if network := pool.Spec.GetNetworkConfig(); pr.podRange(pool.Spec) == name {
			cidr = cmp.Or(cidr, network.GetPodIpv4CidrBlock())
			utilization = max(utilization, network.GetPodIpv4RangeUtilization())
			taken += pr.state.TotalSize(poolName) * podBlock(pool.Spec)
		}
	}
	size := addressesIn(cidr)
	// GKE rounds the ratio to four decimals, so half of the last one may be free after all.
	used := max(float64(taken), math.Floor((utilization-0.00005)*size))
	free, known := leastFree(surveyed, size, used)
	return limit{
		kind: finding.IPSpace, subject: "pods", unit: "addresses", free: free,
		more: "add a pod range to the cluster or lower maxPodsConstraint.maxPodsPerNode",
	}, known
}

func (pr *pricer) nodeLimit(subnetwork string) (limit, bool) {
	surveyed, used := pr.surveyed(subnetwork, ""), reservedAddresses
	for name, pool := range pr.state.Pools {
		if pr.subnetwork(pool.Spec) == subnetwork {
			used += pr.state.TotalSize(name)
		}
	}
	free, known := leastFree(surveyed, addressesIn(surveyed.CIDR), float64(used))
	return limit{kind: finding.IPSpace, subject: "nodes", unit: "addresses", free: free, more: "expand the subnetwork"}, known
}

func leastFree(surveyed cluster.Range, size, used float64) (free float64, known bool) {
	if size == 0 {
		return float64(surveyed.Free), surveyed.FreeKnown
	}
	free = max(size-used, 0)
	if surveyed.FreeKnown {
		free = min(free, float64(surveyed.Free))
	}
	return free, true
}

// addressesIn is zero for anything but an IPv4 range.
func addressesIn(cidr string) float64 {
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil || !prefix.Addr().Is4() {
		return 0
	}
	return math.Ldexp(1, 32-prefix.Bits())
}
