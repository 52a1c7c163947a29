package steps

import (
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
)

// neededSize is the nodes per zone that a pool needs: as planned, or more if its pods are on an autoscaled temporary pool
// of the same machines that has had to grow.
func (s step) neededSize(role plan.Role) int {
	planned := s.pool.SizeOf(role, s.direction)
	// A pool can be without pods for a moment, after a preemption, so only one that was planned empty goes by its pods.
	if role == plan.Temporary && !s.pool.HasTemporaryNodes() && len(s.State.WorkloadsOn(s.pool.FinalName)) == 0 {
		return 0
	}
	if planned.Fixed || s.pool.TemporarySize.Fixed || role == plan.Temporary || !s.madeThisWay(s.find(plan.Temporary)) {
		return planned.PerZone
	}
	grown := min(s.State.FullestZone(s.pool.TemporaryName), plan.AutoscalerMaximum(s.State, s.pool.Goal(s.direction)))
	return max(planned.PerZone, grown)
}

// plannedSpec is what a pool is created from, but for a version that GKE has moved on from.
func (s step) plannedSpec(p poolInRole) *containerpb.NodePool {
	spec := s.pool.Goal(s.direction)
	spec.Name = p.name
	spec.Autoscaling = s.heldAutoscaling(p.role, spec, s.neededSize(p.role))
	// The pool that stays keeps the original's initialNodeCount, since Terraform destroys a pool whose count differs from
	// its code. For the same reason only the temporary pool is marked.
	if p.role == plan.Temporary {
		plan.MakeThrowaway(spec, cluster.RunLabel, s.Run.ID, s.pool.TemporaryStaysEmpty(s.direction))
	} else if !s.limited().KeepsInitialCount(s.direction) {
		spec.InitialNodeCount = 0
	}
	return spec
}

// creationVersion follows GKE's upgrades. A rollback whose version can no longer be created takes one that can, since
// the run cannot turn forwards again.
func (s step) creationVersion() string {
	versions := []string{s.Lane.VersionAfterUpgrades(s.pool.Goal(s.direction).GetVersion())}
	if s.rollingBack() {
		versions = append(versions, s.Lane.VersionAfterUpgrades(s.pool.Target.GetVersion()), s.State.Cluster.GetCurrentMasterVersion())
	}
	return versions[max(0, slices.IndexFunc(versions, func(version string) bool { return s.versionRefusal(version) == "" }))]
}

// versionRefusal holds only a planned version to GKE's list. Any other is in use, and may be newer than the list.
func (s step) versionRefusal(version string) string {
	if version == s.pool.Original.GetVersion() || version == s.pool.Target.GetVersion() {
		return plan.VersionRefusal(s.State, s.pool.Goal(s.direction), version)
	}
	return plan.SkewRefusal(s.State, s.pool.Goal(s.direction), version)
}

// heldAutoscaling raises a pool's minimum to its size, or the autoscaler would remove the empty nodes before the drain
// reached them. The autoscaler stays on: the pool may carry production for days, and switching off the cluster's last
// one can restart the control plane.
func (s step) heldAutoscaling(role plan.Role, spec *containerpb.NodePool, perZone int) *containerpb.NodePoolAutoscaling {
	limits := proto.CloneOf(spec.GetAutoscaling())
	if !limits.GetEnabled() || cluster.IsFlexStart(spec) {
		return limits
	}
	least, most, size := &limits.MinNodeCount, &limits.MaxNodeCount, int32(perZone)
	if limits.TotalMaxNodeCount > 0 {
		least, most, size = &limits.TotalMinNodeCount, &limits.TotalMaxNodeCount, size*int32(len(s.State.Zones(spec)))
	}
	if role == plan.Temporary && s.pool.TemporarySize.Fixed {
		*least, *most = size, max(size, 1)
	}
	*least = min(max(*least, size), *most)
	return limits
}

// sameLimits ignores a location policy that GKE filled in, and the limits of an autoscaler that is off.
func sameLimits(want, got *containerpb.NodePoolAutoscaling) bool {
	if !want.GetEnabled() || !got.GetEnabled() {
		return want.GetEnabled() == got.GetEnabled()
	}
	got = proto.CloneOf(got)
	if want.LocationPolicy == containerpb.NodePoolAutoscaling_LOCATION_POLICY_UNSPECIFIED {
		got.LocationPolicy = want.LocationPolicy
	}
	return proto.Equal(want, got)
}
