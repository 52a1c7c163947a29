package runbook

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

// apply returns a Clone of the live pool with this change made to its settings. Its errors are *InputError.
func (c *PoolChange) apply(live *containerpb.NodePool) (*containerpb.NodePool, error) {
	target := c.Set.applyTo(plan.Clone(live))
	if len(c.AddTaints)+len(c.RemoveTaints) > 0 {
		target.Config = plan.OrEmpty(target.GetConfig())
		target.Config.Taints = editTaints(target.GetConfig().GetTaints(), c.RemoveTaints, c.AddTaints)
	}
	if err := errors.Join(c.checkGKETaints(live, target), c.settleAutoscaling(target), c.settleConfig(live.GetConfig(), target.GetConfig())); err != nil {
		return nil, c.wrap(err)
	}
	return proto.CloneOf(target), nil
}

// checkGKETaints refuses a change that would be silently dropped, since GKE decides about such a taint.
func (c *PoolChange) checkGKETaints(live, target *containerpb.NodePool) error {
	for _, taint := range live.GetConfig().GetTaints() {
		if plan.AddedByGKE(target.GetConfig(), taint) && len(editTaints([]*containerpb.NodeTaint{taint}, c.RemoveTaints, nil)) == 0 {
			return fmt.Errorf("GKE puts the taint %s on such a pool itself, so it cannot be removed", plan.FormatTaint(taint))
		}
	}
	for _, taint := range c.AddTaints {
		if plan.AddedByGKE(live.GetConfig(), taint) && !plan.HasTaint(live, taint) {
			return fmt.Errorf("GKE decides whether such a pool has the taint %s, so it cannot be added: use another value or key", plan.FormatTaint(taint))
		}
	}
	return nil
}

// settleGPUTaint gives the target the GPU taint that the pool will really have, so that the plan shows it. GKE adds it to
// a new pool if the cluster has a pool without GPUs, and otherwise leaves it to the operator.
func (c *PoolChange) settleGPUTaint(state *cluster.State, live, target *containerpb.NodePool, strategy plan.Strategy) error {
	taint := machine.GPUTaint()
	hasNoGPUs := func(spec *containerpb.NodePool) bool { return len(spec.GetConfig().GetAccelerators()) == 0 }
	if hasNoGPUs(target) && !hasNoGPUs(live) && !slices.ContainsFunc(c.AddTaints, func(t *containerpb.NodeTaint) bool { return proto.Equal(t, taint) }) {
		target.Config.Taints = editTaints(target.GetConfig().GetTaints(), []*containerpb.NodeTaint{taint}, nil)
	}
	gkeAddsIt := slices.ContainsFunc(slices.Collect(maps.Values(state.Pools)), func(pool *cluster.Pool) bool { return hasNoGPUs(pool.Spec) })
	removed := len(editTaints([]*containerpb.NodeTaint{taint}, c.RemoveTaints, nil)) == 0
	createsPool := !strategy.UpdatesInPlace() && (strategy.Renames() || c.NumNodes != nil || len(plan.Compare(live, target)) > 0)
	switch {
	case !plan.LacksGPUTaint(target) || !gkeAddsIt:
	case removed && createsPool:
		return fmt.Errorf("GKE puts the taint %s on a new pool with GPUs itself: to remove it, use --strategy in-place", plan.FormatTaint(taint))
	case createsPool, !removed && plan.HasTaint(live, taint):
		target.Config.Taints = append(target.Config.Taints, taint)
	}
	return nil
}

func (c *PoolChange) settleAutoscaling(target *containerpb.NodePool) error {
	if target.GetAutoscaling().GetEnabled() || !c.Set.sets("autoscaling") {
		return nil
	}
	if !c.Set.sets("autoscaling.enabled") && proto.Size(target.GetAutoscaling()) > 0 {
		return errors.New("its autoscaler is off, so limits would do nothing: set autoscaling.enabled to true as well")
	}
	target.Autoscaling = &containerpb.NodePoolAutoscaling{}
	return nil
}

// settleConfig makes the changes that follow from those asked for.
func (c *PoolChange) settleConfig(live, config *containerpb.NodeConfig) error {
	if config == nil {
		return failIf(live != nil, "config cannot be removed as a whole: name the fields to change")
	}
	if c.Set.sets("config.imageType") {
		config.ImageType = strings.ToUpper(config.GetImageType())
	}
	if config.GetSpot() && c.Set.sets("config.spot") && !c.Set.sets("config.preemptible") {
		config.Preemptible = false
	}
	err := settleBootDisk(live, config)
	custom, tuned := config.GetNodeImageConfig(), config.GetBootDisk().GetProvisionedIops()+config.GetBootDisk().GetProvisionedThroughput()
	plan.ClearFilledIn(config)
	switch {
	case c.Set.sets("config.nodeImageConfig") && proto.Size(custom) > 0 && config.GetNodeImageConfig() == nil:
		return errors.New("config.nodeImageConfig is for a custom image: set config.imageType to CUSTOM_CONTAINERD as well")
	case c.Set.sets("config.bootDisk.provisionedIops", "config.bootDisk.provisionedThroughput") && tuned > 0 &&
		config.GetBootDisk().GetProvisionedIops()+config.GetBootDisk().GetProvisionedThroughput() == 0:
		return fmt.Errorf("provisioned IOPS and throughput need a boot disk of the type %s", machine.HyperdiskBalanced)
	}
	return err
}

// settleBootDisk keeps equal the two places in which GKE has the boot disk's type and size.
func settleBootDisk(live, config *containerpb.NodeConfig) error {
	disk := config.GetBootDisk()
	if disk == nil {
		return nil
	}
	size := int64(config.GetDiskSizeGb())
	err := errors.Join(
		keepEqual("diskType and config.bootDisk.diskType", live.GetDiskType(), live.GetBootDisk().GetDiskType(), &config.DiskType, &disk.DiskType),
		keepEqual("diskSizeGb and config.bootDisk.sizeGb", int64(live.GetDiskSizeGb()), live.GetBootDisk().GetSizeGb(), &size, &disk.SizeGb),
	)
	config.DiskSizeGb = int32(min(size, 1<<31-1))
	return err
}

// keepEqual copies the field that has changed to the one that has not, unless that was absent.
func keepEqual[T comparable](names string, firstWas, secondWas T, first, second *T) error {
	var absent T
	switch firstChanged, secondChanged := *first != firstWas, *second != secondWas; {
	case firstChanged && secondChanged && *first != *second:
		return fmt.Errorf("config.%s are one setting, but are given %v and %v: keep one", names, *first, *second)
	case firstChanged && secondWas != absent:
		*second = *first
	case secondChanged && firstWas != absent:
		*first = *second
	}
	return nil
}

// target is apply with what only the cluster can say filled in.
func (c *PoolChange) target(state *cluster.State, live *containerpb.NodePool) (*containerpb.NodePool, error) {
	target, err := c.apply(live)
	if err != nil {
		return nil, err
	}
	if len(target.GetLocations()) == 0 && len(live.GetLocations()) > 0 {
		target.Locations = slices.Clone(state.Cluster.GetLocations())
	}
	if target.GetVersion() != live.GetVersion() {
		target.Version = plan.ExactVersion(state, target.GetVersion(), live.GetVersion())
	}
	return target, nil
}
