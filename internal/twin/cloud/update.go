package cloud

import (
	"cmp"
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

// UpdateNodePool is the GKE call of that name.
func (c *Cloud) UpdateNodePool(request *containerpb.UpdateNodePoolRequest) (*containerpb.Operation, error) {
	return c.mutatePool(request, cluster.VerbUpdatePool, containerpb.Operation_UPGRADE_NODES,
		func(p *pool) error { return c.checkUpdate(p.spec, request) },
		func(p *pool, op *operation) {
			before, size := p.spec, 0
			for _, n := range p.sizes() {
				size = max(size, n)
			}
			c.edit(p, func(spec *containerpb.NodePool) {
				applyUpdate(spec, request)
				spec.Status = containerpb.NodePool_RECONCILING
				c.alignInstanceGroups(spec)
			})
			switch {
			case !slices.Equal(before.GetLocations(), p.spec.GetLocations()):
				// Whatever else the request changes reaches only the new nodes, as on GKE.
				c.retire(p, c.beyond(p, size), func() { c.provision(p, op, cluster.VerbUpdatePool, size, c.Times.Resize) })
			case (needsRoll(before, p.spec) || asksForRoll(request)) && len(p.outdated()) > 0:
				op.NodesTotal = len(p.outdated())
				c.roll(p, op, p.outdated())
			default:
				c.after(c.Times.Setting, func() {
					c.relabel(p)
					c.settle(p, nil)
					c.finish(op, nil)
				})
			}
		})
}

func (c *Cloud) checkUpdate(live *containerpb.NodePool, request *containerpb.UpdateNodePoolRequest) error {
	if etag := request.GetEtag(); etag != "" && etag != live.GetEtag() {
		return status.Error(codes.Aborted, "The etag does not match the node pool's.")
	}
	if proto.Equal(request, &containerpb.UpdateNodePoolRequest{Name: request.GetName(), Etag: request.GetEtag()}) {
		return invalid("At least one field of the node pool must be updated.")
	}
	after := proto.CloneOf(live)
	applyUpdate(after, request)
	if after.GetVersion() != live.GetVersion() {
		if err := c.checkVersion(after.GetVersion()); err != nil {
			return err
		}
	}
	return cmp.Or(c.checkLabels(request.GetLabels().GetLabels()), checkTaints(request.GetTaints().GetTaints()), c.checkShape(after))
}

// applyUpdate replaces whole whatever the request has, and leaves the rest.
func applyUpdate(spec *containerpb.NodePool, request *containerpb.UpdateNodePoolRequest) {
	r := proto.CloneOf(request)
	spec.Config = cmp.Or(spec.Config, &containerpb.NodeConfig{})
	config := spec.Config
	if r.NodeVersion != "-" {
		spec.Version = cmp.Or(r.NodeVersion, spec.Version)
	}
	replaceList(&spec.Locations, r.Locations)
	spec.UpgradeSettings = cmp.Or(r.UpgradeSettings, spec.UpgradeSettings)
	spec.QueuedProvisioning = cmp.Or(r.QueuedProvisioning, spec.QueuedProvisioning)
	spec.NodeDrainConfig = cmp.Or(r.NodeDrainConfig, spec.NodeDrainConfig)
	spec.MaintenancePolicy = cmp.Or(r.MaintenancePolicy, spec.MaintenancePolicy)
	if network := r.NodeNetworkConfig; network != nil {
		spec.NetworkConfig = cmp.Or(spec.NetworkConfig, &containerpb.NodeNetworkConfig{})
		spec.NetworkConfig.EnablePrivateNodes = cmp.Or(network.EnablePrivateNodes, spec.NetworkConfig.EnablePrivateNodes)
		spec.NetworkConfig.NetworkPerformanceConfig = cmp.Or(network.NetworkPerformanceConfig, spec.NetworkConfig.NetworkPerformanceConfig)
	}
	if r.Labels != nil {
		config.Labels = r.Labels.Labels
	}
	if r.Taints != nil {
		config.Taints = r.Taints.Taints
	}
	if r.Tags != nil {
		config.Tags = r.Tags.Tags
	}
	if r.ResourceLabels != nil {
		config.ResourceLabels = r.ResourceLabels.Labels
	}
	config.MachineType, config.ImageType = cmp.Or(r.MachineType, config.MachineType), cmp.Or(r.ImageType, config.ImageType)
	config.DiskType = cmp.Or(r.DiskType, r.BootDisk.GetDiskType(), config.DiskType)
	config.DiskSizeGb = cmp.Or(int32(r.DiskSizeGb), int32(r.BootDisk.GetSizeGb()), config.DiskSizeGb)
	config.BootDisk = cmp.Or(r.BootDisk, config.BootDisk)
	replaceList(&config.Accelerators, r.Accelerators)
	replaceList(&config.StoragePools, r.StoragePools)
	config.WorkloadMetadataConfig = cmp.Or(r.WorkloadMetadataConfig, config.WorkloadMetadataConfig)
	config.LinuxNodeConfig = cmp.Or(r.LinuxNodeConfig, config.LinuxNodeConfig)
	config.KubeletConfig = cmp.Or(r.KubeletConfig, config.KubeletConfig)
	config.GcfsConfig = cmp.Or(r.GcfsConfig, config.GcfsConfig)
	config.ConfidentialNodes = cmp.Or(r.ConfidentialNodes, config.ConfidentialNodes)
	config.Gvnic = cmp.Or(r.Gvnic, config.Gvnic)
	config.FastSocket = cmp.Or(r.FastSocket, config.FastSocket)
	config.LoggingConfig = cmp.Or(r.LoggingConfig, config.LoggingConfig)
	config.WindowsNodeConfig = cmp.Or(r.WindowsNodeConfig, config.WindowsNodeConfig)
	config.ResourceManagerTags = cmp.Or(r.ResourceManagerTags, config.ResourceManagerTags)
	config.ContainerdConfig = cmp.Or(r.ContainerdConfig, config.ContainerdConfig)
	config.MaxRunDuration = cmp.Or(r.MaxRunDuration, config.MaxRunDuration)
	config.FlexStart = cmp.Or(r.FlexStart, config.FlexStart)
	config.ConsolidationDelay = cmp.Or(r.ConsolidationDelay, config.ConsolidationDelay)
	config.TaintConfig = cmp.Or(r.TaintConfig, config.TaintConfig)
	derive(spec)
}

func replaceList[T any](list *[]T, given []T) {
	if len(given) > 0 {
		*list = given
	}
}

// needsRoll reports whether two specs differ in more than what GKE changes on running nodes.
func needsRoll(before, after *containerpb.NodePool) bool {
	baked := func(spec *containerpb.NodePool) *containerpb.NodePool {
		out := proto.CloneOf(&containerpb.NodePool{Version: spec.GetVersion(), Config: cmp.Or(spec.GetConfig(), &containerpb.NodeConfig{})})
		derive(out)
		out.NetworkConfig = &containerpb.NodeNetworkConfig{NetworkPerformanceConfig: spec.GetNetworkConfig().GetNetworkPerformanceConfig()}
		out.Config.Labels, out.Config.Taints, out.Config.Tags, out.Config.ResourceManagerTags = nil, nil, nil, nil
		out.Config.TaintConfig, out.Config.ConsolidationDelay = nil, nil
		return out
	}
	return !proto.Equal(baked(before), baked(after))
}

// asksForRoll is true even of a request that changes nothing, which takes up a roll that failed part-way.
func asksForRoll(request *containerpb.UpdateNodePoolRequest) bool {
	asked := &containerpb.NodePool{}
	applyUpdate(asked, request)
	// A default value does not show as a difference from nothing.
	named := request.GetMachineType()+request.GetDiskType()+request.GetImageType() != "" || request.GetDiskSizeGb() > 0
	return named || needsRoll(&containerpb.NodePool{}, asked)
}

// outdated are the VMs that were made from another spec than the pool's.
func (p *pool) outdated() []*vm {
	return slices.DeleteFunc(slices.Clone(p.vms), func(vm *vm) bool { return vm.Spec == p.spec || !needsRoll(vm.Spec, p.spec) })
}

// roll replaces VMs a batch at a time. Surge nodes come before the batch is drained, the others after it has gone.
func (c *Cloud) roll(p *pool, op *operation, left []*vm) {
	op.NodesDone = op.NodesTotal - len(left)
	if len(left) == 0 || !c.exists(p) {
		c.bringUp(p, op, c.Times.Setting, nil)
		return
	}
	settings := p.spec.GetUpgradeSettings()
	surge := int(settings.GetMaxSurge())
	if surge+int(settings.GetMaxUnavailable()) == 0 {
		surge = 1
	}
	batch := left[:min(len(left), surge+int(settings.GetMaxUnavailable()))]
	surge = min(surge, len(batch))
	c.replace(p, op, batch[:surge], func() {
		c.retire(p, batch, func() {
			c.replace(p, op, batch[surge:], func() { c.roll(p, op, left[len(batch):]) })
		})
	})
}

// replace brings up a VM in the zone of each one given and goes on, or else ends the operation.
func (c *Cloud) replace(p *pool, op *operation, vms []*vm, then func()) {
	if len(vms) == 0 || !c.exists(p) {
		then()
		return
	}
	for _, old := range vms {
		if added, failed := c.addVM(p, old.Zone); failed != nil {
			c.removeVM(p, added)
			c.bringUp(p, op, 0, failed)
			return
		}
	}
	c.after(c.Times.RollNode, func() {
		for _, vm := range slices.Clone(p.vms) {
			c.boot(vm)
		}
		then()
	})
}

// relabel brings the labels and taints of a pool's nodes up to date, and nothing else about them.
func (c *Cloud) relabel(p *pool) {
	for _, vm := range p.vms {
		before := vm.Spec
		vm.Spec = proto.CloneOf(before)
		vm.Spec.Config = cmp.Or(vm.Spec.Config, &containerpb.NodeConfig{})
		vm.Spec.Config.Labels, vm.Spec.Config.Taints = p.spec.GetConfig().GetLabels(), p.spec.GetConfig().GetTaints()
		if vm.up && c.hooks.NodeUpdated != nil && !proto.Equal(before, vm.Spec) {
			c.hooks.NodeUpdated(vm.Instance, before)
		}
	}
}

// Relabel is a node after its pool's labels and taints have changed. What others put on it stays.
func Relabel(s *cluster.State, node cluster.Node, before, after *containerpb.NodePool) cluster.Node {
	node.Labels = copyMap(node.Labels)
	for key := range before.GetConfig().GetLabels() {
		delete(node.Labels, key)
	}
	maps.Copy(node.Labels, machine.Labels(s, after, node.Zone(), node.Name))
	ours := slices.Concat(machine.Taints(before), machine.Taints(after))
	others := slices.DeleteFunc(slices.Clone(node.Taints), func(taint corev1.Taint) bool {
		return slices.ContainsFunc(ours, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
	})
	// What an agent has taken off stays off.
	kept := slices.DeleteFunc(machine.Taints(after), func(taint corev1.Taint) bool {
		return slices.Contains(machine.Taints(before), taint) && !node.HasTaint(taint)
	})
	node.Taints = slices.Concat(others, kept)
	return node
}
