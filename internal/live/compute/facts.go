package compute

import (
	"cmp"
	"context"
	"errors"
	"slices"

	api "google.golang.org/api/compute/v1"

	"poolmigrate/internal/cluster"
)

// Machine reads one machine type.
func (c *Client) Machine(ctx context.Context, at cluster.Zonal) (*cluster.Machine, error) {
	read, err := c.api.MachineTypes.Get(c.project, at.Zone, at.Name).Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	return new(machineOf(read)), nil
}

// Machines lists a zone's machine types by name.
func (c *Client) Machines(ctx context.Context, zone string) ([]cluster.Machine, error) {
	var machines []cluster.Machine
	err := c.api.MachineTypes.List(c.project, zone).Pages(ctx, func(page *api.MachineTypeList) error {
		for _, item := range page.Items {
			machines = append(machines, machineOf(item))
		}
		return nil
	})
	slices.SortFunc(machines, func(a, b cluster.Machine) int { return cmp.Compare(a.Name, b.Name) })
	return machines, err
}

func machineOf(read *api.MachineType) cluster.Machine {
	return cluster.Machine{
		Name: read.Name, CPUs: int(read.GuestCpus), MemoryMiB: int(read.MemoryMb),
		SharedCore: read.IsSharedCpu, Arm: read.Architecture == "ARM64", MaxDisks: int(read.MaximumPersistentDisks),
	}
}

// RegionQuotas reads a region's quotas, by metric.
func (c *Client) RegionQuotas(ctx context.Context, region string) (map[string]cluster.Quota, error) {
	read, err := c.api.Regions.Get(c.project, region).Context(ctx).Do()
	switch {
	case err != nil:
		return nil, err
	case len(read.Quotas) == 0:
		return nil, errors.New("the region was described without its quotas")
	}
	return quotasOf(read.Quotas), nil
}

// ProjectQuotas reads the quotas that span all regions, by metric.
func (c *Client) ProjectQuotas(ctx context.Context) (map[string]cluster.Quota, error) {
	// The rest of a project includes its metadata, where SSH keys are kept.
	read, err := c.api.Projects.Get(c.project).Fields("quotas").Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	return quotasOf(read.Quotas), nil
}

func quotasOf(list []*api.Quota) map[string]cluster.Quota {
	quotas := make(map[string]cluster.Quota, len(list))
	for _, quota := range list {
		quotas[quota.Metric] = cluster.Quota{Limit: quota.Limit, Usage: quota.Usage}
	}
	return quotas
}

// Ranges reads the IP ranges of a subnetwork, which is a path or a bare name in the region.
func (c *Client) Ranges(ctx context.Context, region, subnetwork string) (map[cluster.RangeKey]cluster.Range, error) {
	at := link(subnetwork)
	read, err := c.api.Subnetworks.Get(c.projectOf(at), cmp.Or(at.part("regions"), region), at.name()).Views("WITH_UTILIZATION").Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	ranges := map[cluster.RangeKey]cluster.Range{{Subnetwork: subnetwork}: {CIDR: read.IpCidrRange}}
	for _, secondary := range read.SecondaryIpRanges {
		ranges[cluster.RangeKey{Subnetwork: subnetwork, Name: secondary.RangeName}] = cluster.Range{CIDR: secondary.IpCidrRange}
	}
	if read.UtilizationDetails != nil {
		for _, use := range read.UtilizationDetails.Ipv4Utilizations {
			key := cluster.RangeKey{Subnetwork: subnetwork, Name: use.RangeName}
			ranges[key] = cluster.Range{CIDR: ranges[key].CIDR, Free: use.TotalFreeIp, FreeKnown: true}
		}
	}
	return ranges, nil
}

// Reservation reads a reservation. A shared one is named by its path in the project that owns it.
func (c *Client) Reservation(ctx context.Context, at cluster.Zonal) (*cluster.Reservation, error) {
	name := link(at.Name)
	read, err := c.api.Reservations.Get(c.projectOf(name), at.Zone, cmp.Or(name.part("reservations"), at.Name)).Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	specific := read.SpecificReservation
	if specific == nil {
		return nil, errors.New("reservation " + at.String() + " is not for a number of machines")
	}
	reservation := &cluster.Reservation{Count: int(specific.Count), InUse: int(specific.InUseCount)}
	if specific.InstanceProperties != nil {
		reservation.MachineType = specific.InstanceProperties.MachineType
	}
	return reservation, nil
}

// DiskType reads the type of the zonal or regional disk that a CSI volume handle names.
func (c *Client) DiskType(ctx context.Context, handle string) (string, error) {
	at := link(handle)
	var disk *api.Disk
	var err error
	if region := at.part("regions"); region != "" {
		disk, err = c.api.RegionDisks.Get(c.projectOf(at), region, at.name()).Context(ctx).Do()
	} else {
		disk, err = c.api.Disks.Get(c.projectOf(at), at.part("zones"), at.name()).Context(ctx).Do()
	}
	if err != nil {
		return "", err
	}
	return link(disk.Type).name(), nil
}
