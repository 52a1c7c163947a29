package steps

import (
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// goalSpec is the pool that the migration should end with. The temporary pool has the same shape, so that the shape is
// proven while the pool that is being left still exists.
func (m migration) goalSpec() *containerpb.NodePool {
	if m.back {
		return plan.Clone(m.Original.NodePool)
	}
	return proto.CloneOf(m.Target.NodePool)
}

// plannedSize is how large a member is made before anything is known of its load.
func (m migration) plannedSize(who member) plan.Size {
	switch {
	case who.role == history.Temporary && (!m.back || m.TemporarySize.Fixed):
		return m.TemporarySize
	case who.role == history.Temporary:
		return plan.Size{PerZone: max(m.OriginalSize.PerZone, 1)}
	case m.back:
		return m.OriginalSize
	}
	return m.Size
}

// size is the nodes per zone that a member needs: as planned, or more if the autoscaled pool of the same shape that its
// pods are on has had to grow.
func (m migration) size(in Input, who member) int {
	planned := m.plannedSize(who)
	temporary := m.find(in, m.role(history.Temporary))
	if planned.Fixed || m.TemporarySize.Fixed || who.role == history.Temporary || temporary.pool == nil || temporary.made.Back != m.back {
		return planned.PerZone
	}
	spec := m.goalSpec()
	grown := min(in.State.FullestZone(m.TemporaryName), mostPerZone(spec.GetAutoscaling(), len(zonesOf(in.State, spec))))
	return max(planned.PerZone, grown)
}

// creationSpec is what a member is created from.
func (m migration) creationSpec(in Input, who member) *containerpb.NodePool {
	spec, size := m.goalSpec(), m.size(in, who)
	spec.Name = who.name
	spec.Autoscaling = m.heldAutoscaling(in, who, spec, size)
	// The pool that stays keeps the original's initialNodeCount and is resized afterwards: Terraform destroys a pool
	// whose count differs from its code. For the same reason only the temporary pool is marked.
	if who.role == history.Temporary {
		spec.InitialNodeCount = int32(size)
		if spec.Config == nil {
			spec.Config = &containerpb.NodeConfig{}
		}
		if spec.Config.ResourceLabels == nil {
			spec.Config.ResourceLabels = map[string]string{}
		}
		spec.Config.ResourceLabels[cluster.RunLabel] = in.Run.ID
	}
	return spec
}

// heldAutoscaling raises a pool's minimum to its size, or the autoscaler would remove the empty nodes before the drain
// reached them. The autoscaler stays on: the pool may carry production for days, and switching off the cluster's last
// one can restart the control plane.
func (m migration) heldAutoscaling(in Input, who member, spec *containerpb.NodePool, perZone int) *containerpb.NodePoolAutoscaling {
	limits := proto.CloneOf(spec.GetAutoscaling())
	if !limits.GetEnabled() {
		return limits
	}
	least, most, size := &limits.MinNodeCount, &limits.MaxNodeCount, int32(perZone)
	if limits.TotalMaxNodeCount > 0 {
		least, most, size = &limits.TotalMinNodeCount, &limits.TotalMaxNodeCount, size*int32(len(zonesOf(in.State, spec)))
	}
	if who.role == history.Temporary && m.TemporarySize.Fixed {
		*least, *most = size, size
	}
	*least = min(max(*least, size), *most)
	return limits
}

// mostPerZone is the largest even size that an autoscaler allows. It is zero for a pool that has none.
func mostPerZone(limits *containerpb.NodePoolAutoscaling, zones int) int {
	switch {
	case !limits.GetEnabled():
		return 0
	case limits.TotalMaxNodeCount > 0:
		return int(limits.TotalMaxNodeCount) / max(zones, 1)
	}
	return int(limits.MaxNodeCount)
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
