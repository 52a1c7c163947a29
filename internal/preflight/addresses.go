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

func (mt *meter) chargeAddresses(usage plan.Usage, spec *containerpb.NodePool, nodes int) {
	charge := func(resource string, each int, find func() (limit, bool)) {
		if _, measured := mt.limits[resource]; !measured {
			found, known := find()
			if !known {
				return
			}
			mt.limits[resource] = found
		}
		usage[resource] += float64(each * nodes)
	}
	pods, subnetwork := mt.podRange(spec), mt.subnetwork(spec)
	charge("pod IP range "+cmp.Or(pods, "of the cluster"), podBlock(spec), func() (limit, bool) { return mt.podLimit(subnetwork, pods) })
	charge("node IP range of subnetwork "+subnetwork, 1, func() (limit, bool) { return mt.nodeLimit(subnetwork) })
}

func podBlock(spec *containerpb.NodePool) int { return int(machine.PodBlockSize(spec)) }

func (mt *meter) podRange(spec *containerpb.NodePool) string {
	return cmp.Or(spec.GetNetworkConfig().GetPodRange(), mt.state.Cluster.GetIpAllocationPolicy().GetClusterSecondaryRangeName())
}

// subnetwork is the bare name, since GKE gives a name in one place and a path in another.
func (mt *meter) subnetwork(spec *containerpb.NodePool) string {
	c := mt.state.Cluster
	return path.Base(cmp.Or(spec.GetNetworkConfig().GetSubnetwork(), c.GetNetworkConfig().GetSubnetwork(), c.GetSubnetwork(), "default"))
}

func (mt *meter) surveyed(subnetwork, name string) cluster.Range {
	for key, found := range mt.state.Facts.Ranges {
		if key.Name == name && path.Base(key.Subnetwork) == subnetwork {
			return found
		}
	}
	return cluster.Range{}
}

// podLimit takes the least of what Compute, GKE and a count of the nodes say is free. Each can miss some use: the
// first two lag, and the count does not see other clusters on the range.
func (mt *meter) podLimit(subnetwork, name string) (limit, bool) {
	var surveyed cluster.Range
	if name != "" {
		surveyed = mt.surveyed(subnetwork, name)
	}
	cidr, utilization, taken := surveyed.CIDR, 0.0, 0
	if policy := mt.state.Cluster.GetIpAllocationPolicy(); name == policy.GetClusterSecondaryRangeName() {
		cidr = cmp.Or(cidr, policy.GetClusterIpv4CidrBlock(), mt.state.Cluster.GetClusterIpv4Cidr())
		utilization = policy.GetDefaultPodIpv4RangeUtilization()
	}
	for poolName, pool := range mt.state.Pools {
		if network := pool.Spec.GetNetworkConfig(); mt.podRange(pool.Spec) == name {
			cidr = cmp.Or(cidr, network.GetPodIpv4CidrBlock())
			utilization = max(utilization, network.GetPodIpv4RangeUtilization())
			taken += mt.state.TotalSize(poolName) * podBlock(pool.Spec)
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

func (mt *meter) nodeLimit(subnetwork string) (limit, bool) {
	surveyed, used := mt.surveyed(subnetwork, ""), reservedAddresses
	for name, pool := range mt.state.Pools {
		if mt.subnetwork(pool.Spec) == subnetwork {
			used += mt.state.TotalSize(name)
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
