package cloud

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

// What a cloud that is made from scratch has.
const (
	Version         = "1.34.1-gke.2037000"
	PreviousVersion = "1.33.5-gke.1308000"
	DefaultPodRange = "pods"
)

func (c *Cloud) addDefaults() {
	ref := c.known.Ref
	region, zones := cluster.Region(ref.Location), []string{ref.Location}
	if region == ref.Location {
		zones = []string{region + "-b", region + "-c", region + "-d"}
	}
	c.complete = true
	c.known.Cluster = &containerpb.Cluster{
		Name: ref.Name, Id: c.hex(16), Location: ref.Location, Locations: zones, SelfLink: c.link(ref.Project, "clusters/"+ref.Name),
		Status: containerpb.Cluster_RUNNING, CurrentMasterVersion: Version, InitialClusterVersion: Version,
		Endpoint: "127.0.0.1", Network: "default", Subnetwork: "default", ClusterIpv4Cidr: "10.64.0.0/10",
		DefaultMaxPodsConstraint: &containerpb.MaxPodsConstraint{MaxPodsPerNode: 110},
		NetworkConfig: &containerpb.NetworkConfig{
			Network:    fmt.Sprintf("projects/%s/global/networks/default", ref.Project),
			Subnetwork: fmt.Sprintf("projects/%s/regions/%s/subnetworks/default", ref.Project, region),
		},
		IpAllocationPolicy: &containerpb.IPAllocationPolicy{
			UseIpAliases: true, ClusterSecondaryRangeName: DefaultPodRange, ClusterIpv4CidrBlock: "10.64.0.0/10",
		},
	}
	c.known.Facts.Versions = []string{Version, PreviousVersion}
	c.SetPodRange("", "10.0.0.0/16")
	c.SetPodRange(DefaultPodRange, "10.64.0.0/10")
	ample := []string{
		"INSTANCES", "IN_USE_ADDRESSES", "DISKS_TOTAL_GB", "SSD_TOTAL_GB", "HDB_TOTAL_GB", "HDB_TOTAL_IOPS", "HDB_TOTAL_THROUGHPUT",
		"LOCAL_SSD_TOTAL_GB", "NVIDIA_T4_GPUS", "NVIDIA_L4_GPUS",
	}
	for _, m := range machine.Catalog() {
		ample = append(ample, machine.CPUMetric(m.Name))
	}
	for _, metric := range ample {
		if _, given := c.known.Facts.Quotas[metric]; !given && metric != "" && metric != machine.FamilyCPUs {
			c.SetQuota(metric, 1e7)
		}
	}
}

// EditCluster changes the cluster resource.
func (c *Cloud) EditCluster(edit func(*containerpb.Cluster)) {
	c.known.Cluster = proto.CloneOf(c.known.Cluster)
	edit(c.known.Cluster)
}

// SetVersions replaces the node versions that GKE lists, and those of the cluster's release channel.
func (c *Cloud) SetVersions(all, ofChannel []string) {
	c.known.Facts.Versions, c.known.Facts.ChannelVersions = all, ofChannel
}

// Withdraw stops a zone from offering a machine type.
func (c *Cloud) Withdraw(zone, machineType string) {
	c.known.Facts.Machines[cluster.Zonal{Zone: zone, Name: machineType}] = nil
}

// SetDisk gives a Compute disk its type.
func (c *Cloud) SetDisk(name, diskType string) { c.known.Facts.DiskTypes[name] = diskType }

// AddPool makes a pool and its nodes at once, as if it had been created long ago.
func (c *Cloud) AddPool(spec *containerpb.NodePool) error {
	if err := c.checkNewPool(spec); err != nil {
		return err
	}
	p := c.newPool(spec)
	failed := c.growTo(p, int(spec.GetInitialNodeCount()))
	c.settle(p, failed)
	c.changed()
	if failed != nil {
		return errors.New(failed.text)
	}
	return nil
}

// EditPool changes a pool's record at once, as someone else might. Nodes take its labels and taints, but none is replaced.
func (c *Cloud) EditPool(name string, edit func(*containerpb.NodePool)) {
	if p := c.pool(name); p != nil {
		c.edit(p, edit)
		c.relabel(p)
		c.changed()
	}
}

// RemovePool deletes a pool and its nodes at once, as someone else might.
func (c *Cloud) RemovePool(name string) {
	if p := c.pool(name); p != nil {
		c.removePool(p)
		c.changed()
	}
}

// AddNode grows a pool's instance group by one node at once, as the autoscaler does, and returns its name.
func (c *Cloud) AddNode(poolName, zone string) (string, error) {
	p := c.pool(poolName)
	if p == nil {
		return "", noPool(poolName)
	}
	vm, failed := c.addVM(p, zone)
	if failed != nil {
		c.removeVM(p, vm)
		return "", errors.New(failed.text)
	}
	c.boot(vm)
	c.changed()
	return vm.Name, nil
}

// RemoveNode takes a node out of its instance group at once, as the autoscaler does.
func (c *Cloud) RemoveNode(name string) {
	for _, p := range c.pools {
		if i := slices.IndexFunc(p.vms, func(vm *vm) bool { return vm.Name == name }); i >= 0 {
			c.removeVM(p, p.vms[i])
			c.changed()
			return
		}
	}
}

// Occupy starts an operation of someone else's that only gets in the way. An empty pool aims it at the whole cluster.
func (c *Cloud) Occupy(kind containerpb.Operation_Type, poolName string, d time.Duration) (operationID string) {
	op := c.begin(kind, poolName)
	c.after(d, func() { c.finish(op, nil) })
	c.changed()
	return op.ID
}

// UpgradePool has GKE start an upgrade of its own, which ends at once. A blue-green one replaces the instance groups.
// The nodes are left as they are.
func (c *Cloud) UpgradePool(name, version string, blueGreen bool) {
	op := c.begin(containerpb.Operation_UPGRADE_NODES, name)
	c.EditPool(name, func(spec *containerpb.NodePool) {
		if spec.Version = version; blueGreen {
			spec.InstanceGroupUrls = nil
			c.alignInstanceGroups(spec)
		}
		derive(spec)
	})
	c.finish(op, nil)
}

// SetBetaSettings gives a pool settings that only v1beta1 shows, as the JSON of a NodePool.
func (c *Cloud) SetBetaSettings(pool, settings string) { c.beta[pool] = settings }

// BetaSettings is what SetBetaSettings gave the pool.
func (c *Cloud) BetaSettings(pool string) string { return cmp.Or(c.beta[pool], "{}") }
