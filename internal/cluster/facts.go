package cluster

import "cloud.google.com/go/container/apiv1/containerpb"

// Survey says what a plan needs to know beyond the cluster itself.
type Survey struct {
	// Pools are the specs that exist or may be created: the originals and their targets.
	Pools []*containerpb.NodePool
	// Groups and Templates are those that a runbook names. The ones that Pools use are found from Pools.
	Groups    []Zonal
	Templates []string
	// EditsPods and EditsWorkloads say whether the permissions for a surge and for retargeting are needed.
	EditsPods, EditsWorkloads bool
	// AllMachines asks for every machine type that the zones of the first of the Pools offer.
	AllMachines bool
}

// Facts is the answer to a Survey. What is in Unread was not checked and must not be taken for absent.
type Facts struct {
	// Machines holds nil for a type that the zone does not offer, and no entry for one that was not looked up.
	Machines map[Zonal]*Machine
	// Quotas are the region's and the project's, by metric.
	Quotas map[string]Quota
	Ranges map[RangeKey]Range
	// Reservations holds nil for one that does not exist in the zone.
	Reservations map[Zonal]*Reservation
	// DiskTypes gives the Compute disk type of a PersistentVolume, by the volume's name.
	DiskTypes map[string]string
	// Versions are all node versions that GKE lists, newest first. Most are too old for any control plane.
	// ChannelVersions are those of the cluster's release channel.
	Versions, ChannelVersions []string
	// BetaSettings are, by pool, the settings that only GKE's v1beta1 API shows.
	BetaSettings map[string][]string
	// ComputeClasses are, by pool, the classes that list it by name.
	ComputeClasses map[string][]string
	// PodQuotas are by namespace.
	PodQuotas map[string]PodQuota
	// Identity says whose Google credentials are in use. It is empty if there are none.
	Identity string
	// Templates are sole-tenant node templates, by name. It holds nil for one that does not exist.
	Templates map[string]*HostTemplate
	// Denied lists the Kubernetes permissions that a run needs and lacks, such as "create pods/eviction".
	Denied []string
	// Unread gives the reason why a topic could not be read.
	Unread map[Topic]string
}

// Topic is a kind of fact that can be unreadable on its own.
type Topic string

// The topics, spelt as they appear in the IDs of "not-checked" findings.
const (
	TopicSizes          Topic = "pool-sizes"
	TopicOperations     Topic = "operations"
	TopicMachines       Topic = "machine-types"
	TopicMachineList    Topic = "machine-type-list"
	TopicQuotas         Topic = "quota"
	TopicRanges         Topic = "ip-space"
	TopicReservations   Topic = "reservations"
	TopicDisks          Topic = "disk-types"
	TopicVersions       Topic = "versions"
	TopicBetaSettings   Topic = "beta-settings"
	TopicComputeClasses Topic = "compute-classes"
	TopicHosts          Topic = "hosts"
	TopicPermissions    Topic = "permissions"
	TopicVolumes        Topic = "volumes"
	TopicServices       Topic = "services"
	TopicWebhooks       Topic = "webhooks"
	TopicAutoscalers    Topic = "autoscalers"
	TopicNamespaces     Topic = "namespaces"
	TopicResourceQuotas Topic = "resource-quotas"
	TopicDevices        Topic = "devices"
)

// Machine is a Compute machine type.
type Machine struct {
	Name            string
	CPUs, MemoryMiB int
	SharedCore, Arm bool
	// MaxDisks is zero if it is not known.
	MaxDisks int
}

// Quota is one Compute quota.
type Quota struct{ Limit, Usage float64 }

// RangeKey names an IP range of a subnetwork. The primary range has no Name.
type RangeKey struct{ Subnetwork, Name string }

// Range is an IP range. Free means something only if FreeKnown.
type Range struct {
	CIDR      string
	Free      int64
	FreeKnown bool
}

// Reservation is a specific Compute reservation.
type Reservation struct {
	MachineType  string
	Count, InUse int
}

// HostTemplate is a sole-tenant node template, with the size of its host type.
type HostTemplate struct {
	NodeType                string
	CPUs, MemoryMiB, MaxVMs int
	AffinityLabels          map[string]string
}
