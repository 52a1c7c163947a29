package steps

import (
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
)

// neededSize is the nodes per zone that a pool needs: as planned, or more if its pods are on an autoscaled temporary pool
// of the same machines that has had to grow.
func (s step) neededSize(role plan.Role) int {
	planned := s.pool.SizeOf(role, s.direction)
	if planned.Fixed || s.pool.TemporarySize.Fixed || role == plan.Temporary || !s.madeThisWay(s.find(plan.Temporary)) {
		return planned.PerZone
	}
	grown := min(s.State.FullestZone(s.pool.TemporaryName), plan.AutoscalerMaximum(s.State, s.pool.Goal(s.direction)))
	return max(planned.PerZone, grown)
}

// creationSpec is what a pool is created from.
func (s step) creationSpec(p poolInRole) *containerpb.NodePool {
	spec, size := s.pool.Goal(s.direction), s.neededSize(p.role)
	spec.Name = p.name
	spec.Autoscaling = s.heldAutoscaling(p.role, spec, size)
	// The pool that stays keeps the original's initialNodeCount and is resized afterwards: Terraform destroys a pool
	// whose count differs from its code. For the same reason only the temporary pool is marked.
	if p.role == plan.Temporary {
		spec.InitialNodeCount = int32(size)
		if spec.Config == nil {
			spec.Config = &containerpb.NodeConfig{}
		}
		if spec.Config.ResourceLabels == nil {
			spec.Config.ResourceLabels = map[string]string{}
		}
		spec.Config.ResourceLabels[cluster.RunLabel] = s.Run.ID
	}
	return spec
}

// heldAutoscaling raises a pool's minimum to its size, or the autoscaler would remove the empty nodes before the drain
// reached them. The autoscaler stays on: the pool may carry production for days, and switching off the cluster's last
// one can restart the control plane.
func (s step) heldAutoscaling(role plan.Role, spec *containerpb.NodePool, perZone int) *containerpb.NodePoolAutoscaling {
	limits := proto.CloneOf(spec.GetAutoscaling())
	if !limits.GetEnabled() {
		return limits
	}
	least, most, size := &limits.MinNodeCount, &limits.MaxNodeCount, int32(perZone)
	if limits.TotalMaxNodeCount > 0 {
		least, most, size = &limits.TotalMinNodeCount, &limits.TotalMaxNodeCount, size*int32(len(s.State.Zones(spec)))
	}
	if role == plan.Temporary && s.pool.TemporarySize.Fixed {
		*least, *most = size, size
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
