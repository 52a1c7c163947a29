package cloud

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

var catalog = sync.OnceValue(machine.Catalog)

// Facts is what a survey would find at present. Machine types are listed for the cluster's zones.
func (c *Cloud) Facts() cluster.Facts {
	facts := copyFacts(c.known.Facts)
	for metric := range facts.Quotas {
		facts.Quotas[metric] = c.quota(metric)
	}
	if !c.complete {
		return facts
	}
	for _, zone := range c.Zones() {
		for _, m := range catalog() {
			at := cluster.Zonal{Zone: zone, Name: m.Name}
			if _, listed := facts.Machines[at]; !listed {
				facts.Machines[at] = &m
			}
		}
	}
	return facts
}

// Machine returns a machine type that the zone offers, or nil.
func (c *Cloud) Machine(zone, name string) *cluster.Machine {
	if described, listed := c.known.Facts.Machines[cluster.Zonal{Zone: zone, Name: name}]; listed {
		return described
	}
	m, sized := machine.FromName(name)
	if sized && (strings.Contains(name, "custom-") || slices.Contains(catalog(), m)) {
		return &m
	}
	return nil
}

// SetQuota sets a quota's limit.
func (c *Cloud) SetQuota(metric string, limit float64) {
	c.known.Facts.Quotas[metric] = cluster.Quota{Limit: limit, Usage: c.known.Facts.Quotas[metric].Usage}
}

// SetHeadroom sets a quota's limit so that this much is free now.
func (c *Cloud) SetHeadroom(metric string, free float64) {
	c.SetQuota(metric, c.quota(metric).Usage+free)
}

func (c *Cloud) quota(metric string) cluster.Quota {
	quota := c.known.Facts.Quotas[metric]
	quota.Usage += c.used[metric]
	return quota
}

// shortOf is the first metric that does not have room. One that has no published limit always has.
func (c *Cloud) shortOf(wanted machine.Usage) string {
	for _, metric := range wanted.Metrics() {
		_, limited := c.known.Facts.Quotas[metric]
		if quota := c.quota(metric); limited && wanted[metric] > 0 && quota.Usage+wanted[metric] > quota.Limit {
			return metric
		}
	}
	return ""
}

// SetPodRange adds a secondary range to the cluster's subnetwork, or changes its size. The empty name is the primary range.
func (c *Cloud) SetPodRange(name, cidr string) {
	key, _ := c.rangesOf(nil)
	key.Name = name
	before := c.known.Facts.Ranges[key]
	taken := Addresses(before.CIDR) - before.Free
	if name == "" && before.CIDR == "" {
		taken = 4 // Compute keeps these for itself.
	}
	c.known.Facts.Ranges[key] = cluster.Range{CIDR: cidr, Free: Addresses(cidr) - taken, FreeKnown: true}
	if name == c.known.Cluster.GetIpAllocationPolicy().GetClusterSecondaryRangeName() && name != "" {
		c.EditCluster(func(owner *containerpb.Cluster) {
			owner.ClusterIpv4Cidr, owner.IpAllocationPolicy.ClusterIpv4CidrBlock = cidr, cidr
		})
	}
}

// Addresses is the size of an IPv4 range, and zero for anything else.
func Addresses(cidr string) int64 {
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil || !prefix.Addr().Is4() {
		return 0
	}
	return 1 << (32 - prefix.Bits())
}

// rangesOf are the ranges that a pool's nodes and pods take addresses from. A nil spec gets the cluster's own.
func (c *Cloud) rangesOf(spec *containerpb.NodePool) (nodes, pods cluster.RangeKey) {
	network, owner := spec.GetNetworkConfig(), c.known.Cluster
	subnetwork := cmp.Or(network.GetSubnetwork(), owner.GetNetworkConfig().GetSubnetwork())
	name := cmp.Or(network.GetPodRange(), owner.GetIpAllocationPolicy().GetClusterSecondaryRangeName())
	return cluster.RangeKey{Subnetwork: subnetwork}, cluster.RangeKey{Subnetwork: subnetwork, Name: name}
}

func (c *Cloud) addressesOf(vm *vm) map[cluster.RangeKey]int64 {
	nodes, pods := c.rangesOf(vm.Spec)
	// On a routes-based cluster the keys are the same, and pods take nothing from the subnetwork.
	wanted := map[cluster.RangeKey]int64{pods: machine.PodBlockSize(vm.Spec)}
	wanted[nodes] = 1
	return wanted
}

// SetReservation adds a specific reservation, or replaces one.
func (c *Cloud) SetReservation(at cluster.Zonal, reservation cluster.Reservation) {
	c.known.Facts.Reservations[at] = &reservation
}

// SetStock lets only this many more VMs of a machine type be created. One that is deleted does not return to the stock.
func (c *Cloud) SetStock(machineType string, vms int) {
	if c.stock == nil {
		c.stock = map[string]int{}
	}
	c.stock[machineType] = vms
}

// VMs counts those that the pools have, have asked for, or are deleting.
func (c *Cloud) VMs(pools ...string) (count int) {
	for _, p := range c.pools {
		if slices.Contains(pools, p.name()) {
			count += len(p.vms) + len(p.deleting)
		}
	}
	return count
}

// claim gives a VM all that it needs, or nothing.
func (c *Cloud) claim(vm *vm) *failure {
	vm.quota = machine.Quota(c.known, vm.Spec, vm.Zone, 1)
	if metric := c.shortOf(vm.quota); metric != "" {
		c.QuotaFailures++
		return c.quotaFailure(metric, c.quota(metric).Limit)
	}
	if left, limited := c.stock[machine.TypeOf(vm.Spec.GetConfig())]; limited && left <= 0 {
		return c.stockout(vm.Zone)
	}
	for key, wanted := range c.addressesOf(vm) {
		if r := c.known.Facts.Ranges[key]; r.FreeKnown && r.Free < wanted {
			return &failure{code: codes.ResourceExhausted, tag: "IP_SPACE_EXHAUSTED", text: fmt.Sprintf("IP space of '%s' is exhausted.", key.Subnetwork)}
		}
	}
	if name := machine.Reservation(vm.Spec); name != "" {
		r, listed := c.known.Facts.Reservations[cluster.Zonal{Zone: vm.Zone, Name: name}]
		if (listed || c.complete) && (r == nil || r.InUse >= r.Count || r.MachineType != vm.Spec.GetConfig().GetMachineType()) {
			return &failure{code: codes.ResourceExhausted, tag: "CONDITION_NOT_MET",
				text: fmt.Sprintf("Specified reservation '%s' does not have available resources for the request.", name)}
		}
	}
	if !c.placeOnHost(vm) {
		return &failure{code: codes.FailedPrecondition, tag: "CONDITION_NOT_MET",
			text: "No feasible nodes found for the instance given its node affinities and other constraints."}
	}
	if machineType := machine.TypeOf(vm.Spec.GetConfig()); c.stock[machineType] > 0 {
		c.stock[machineType]--
	}
	vm.placed = true
	c.account(vm, 1)
	return nil
}

func (c *Cloud) release(vm *vm) {
	if vm.placed {
		vm.placed = false
		c.account(vm, -1)
		c.removeFromHost(vm)
	}
}

func (c *Cloud) account(vm *vm, sign int) {
	facts := c.known.Facts
	c.used.Add(vm.quota, float64(sign))
	for key, amount := range c.addressesOf(vm) {
		if r := facts.Ranges[key]; r.FreeKnown {
			r.Free -= int64(sign) * amount
			facts.Ranges[key] = r
		}
	}
	at := cluster.Zonal{Zone: vm.Zone, Name: machine.Reservation(vm.Spec)}
	if r := facts.Reservations[at]; r != nil {
		facts.Reservations[at] = &cluster.Reservation{MachineType: r.MachineType, Count: r.Count, InUse: r.InUse + sign}
	}
}
