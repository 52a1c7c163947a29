package machine

import (
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
)

// Quota metrics that callers have to tell from the others.
const (
	// FamilyCPUs is the quota of the newer families. Compute does not publish it, so it cannot be checked.
	FamilyCPUs = "CPUS_PER_VM_FAMILY"
	// GlobalCPUs and GlobalGPUs are project-wide, and only some projects have them.
	GlobalCPUs = "CPUS_ALL_REGIONS"
	GlobalGPUs = "GPUS_ALL_REGIONS"

	preemptibleCPUs = "PREEMPTIBLE_CPUS"
)

// Usage is an amount of quota, by metric.
type Usage map[string]float64

// Add adds other, times a factor, to u.
func (u Usage) Add(other Usage, factor float64) {
	for metric, amount := range other {
		u[metric] += amount * factor
	}
}

// Metrics are the metrics of u, sorted.
func (u Usage) Metrics() []string { return slices.Sorted(maps.Keys(u)) }

// CPUMetric is the regional quota that a machine type's or a host type's CPUs count against. It is empty for the
// families that need only GPU quota.
func CPUMetric(machineType string) string {
	switch family := Family(machineType); family {
	case "n1", "e2":
		return "CPUS"
	case "n2", "n2d", "c2", "c2d", "c3", "t2d", "t2a", "m1", "m2", "m3":
		return strings.ToUpper(family) + "_CPUS"
	case "a2", "a3", "a4", "g2", "g4":
		return ""
	}
	return FamilyCPUs
}

// Quota is what this many nodes of a pool take. It has no CPUs if the machine's size is not known, or if the nodes run
// on sole-tenant hosts or a specific reservation, which have been counted already.
func Quota(s *cluster.State, spec *containerpb.NodePool, zone string, nodes int) Usage {
	config := spec.GetConfig()
	each := Usage{"INSTANCES": 1}
	if !privateNodes(s.Cluster, spec) {
		each["IN_USE_ADDRESSES"] = 1
	}
	diskType, diskGB := BootDisk(config)
	each[diskMetric(diskType)] = float64(diskGB)
	each.Add(fastDisks(config), 1)
	if !OnHosts(spec) && Reservation(spec) == "" {
		each.Add(processors(s.Facts, config, zone), 1)
	}
	all := Usage{}
	all.Add(each, float64(nodes))
	return all
}

// HostQuota is what this many sole-tenant hosts take: all their CPUs, whatever runs on them.
func HostQuota(host cluster.HostTemplate, hosts int) Usage {
	return cpuUsage(CPUMetric(host.NodeType), host.CPUs*hosts)
}

func cpuUsage(metric string, cpus int) Usage {
	if metric == "" {
		return Usage{}
	}
	return Usage{metric: float64(cpus), GlobalCPUs: float64(cpus)}
}

func processors(facts cluster.Facts, config *containerpb.NodeConfig, zone string) Usage {
	usage := Usage{}
	// Spot VMs use the ordinary quota until the project has been granted some of their own.
	spotOr := func(spot, ordinary string) string {
		if (config.GetSpot() || config.GetPreemptible()) && facts.Quotas[spot].Limit > 0 {
			return spot
		}
		return ordinary
	}
	if m, known := Lookup(facts, zone, TypeOf(config)); known && CPUMetric(m.Name) != "" {
		usage = cpuUsage(spotOr(preemptibleCPUs, CPUMetric(m.Name)), m.CPUs)
	}
	for _, a := range config.GetAccelerators() {
		model := strings.TrimPrefix(strings.TrimPrefix(a.GetAcceleratorType(), "nvidia-"), "tesla-")
		metric := "NVIDIA_" + strings.ToUpper(strings.ReplaceAll(model, "-", "_")) + "_GPUS"
		usage[spotOr("PREEMPTIBLE_"+metric, metric)] += float64(a.GetAcceleratorCount())
		usage[GlobalGPUs] += float64(a.GetAcceleratorCount())
	}
	return usage
}

// fastDisks is what one node takes of the quotas for Hyperdisk performance and for local SSDs.
func fastDisks(config *containerpb.NodeConfig) Usage {
	usage := Usage{}
	if diskType, _ := BootDisk(config); diskType == HyperdiskBalanced {
		iops, throughput := ExtraPerformance(config)
		usage["HDB_TOTAL_IOPS"], usage["HDB_TOTAL_THROUGHPUT"] = float64(iops), float64(throughput)
	}
	if count := LocalSSDs(config); count > 0 {
		usage["LOCAL_SSD_TOTAL_GB"] = float64(count * localSSDGB)
	}
	return usage
}

// IsFastDiskMetric reports whether a quota is for Hyperdisk or for local SSDs. Compute does not list those everywhere.
func IsFastDiskMetric(metric string) bool {
	return strings.HasPrefix(metric, "HDB_") || strings.HasPrefix(metric, "LOCAL_SSD_")
}

// LocalSSDs is how many each node of a pool has.
func LocalSSDs(config *containerpb.NodeConfig) int {
	ephemeral := config.GetEphemeralStorageLocalSsdConfig()
	swap := int32(config.GetLinuxNodeConfig().GetSwapConfig().GetDedicatedLocalSsdProfile().GetDiskCount())
	return int(config.GetLocalSsdCount() + config.GetLocalNvmeSsdBlockConfig().GetLocalSsdCount() + ephemeral.GetLocalSsdCount() + ephemeral.GetDataCacheCount() + swap)
}

func diskMetric(diskType string) string {
	switch {
	case diskType == PDStandard:
		return "DISKS_TOTAL_GB"
	case strings.HasPrefix(diskType, "hyperdisk"):
		return "HDB_TOTAL_GB"
	}
	return "SSD_TOTAL_GB"
}

func privateNodes(c *containerpb.Cluster, spec *containerpb.NodePool) bool {
	if network := spec.GetNetworkConfig(); network != nil && network.EnablePrivateNodes != nil {
		return network.GetEnablePrivateNodes()
	}
	return c.GetNetworkConfig().GetDefaultEnablePrivateNodes() ||
		c.GetPrivateClusterConfig().GetEnablePrivateNodes() //nolint:staticcheck // older clusters have only this field
}

// OnHosts reports whether the pool's nodes run on sole-tenant hosts.
func OnHosts(spec *containerpb.NodePool) bool {
	return spec.GetConfig().GetNodeGroup() != "" || len(spec.GetConfig().GetSoleTenantConfig().GetNodeAffinities()) > 0
}

// Reservation is the name of the specific reservation that the pool consumes, if it has one.
func Reservation(spec *containerpb.NodePool) string {
	affinity := spec.GetConfig().GetReservationAffinity()
	if affinity.GetConsumeReservationType() != containerpb.ReservationAffinity_SPECIFIC_RESERVATION || len(affinity.GetValues()) == 0 {
		return ""
	}
	return affinity.GetValues()[0]
}
