package plan

import (
	"slices"

	"poolmigrate/internal/machine"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
)

// FormatTaint writes a taint as kubectl does: key=value:Effect. A part that is not set is left out.
func FormatTaint(taint *containerpb.NodeTaint) string {
	text := taint.GetKey()
	if taint.GetValue() != "" {
		text += "=" + taint.GetValue()
	}
	if effect, known := machine.TaintEffects[taint.GetEffect()]; known {
		text += ":" + string(effect)
	}
	return text
}

// SameKeyAndEffect reports whether a node could have only one of two taints.
func SameKeyAndEffect(a, b *containerpb.NodeTaint) bool {
	return a.GetKey() == b.GetKey() && a.GetEffect() == b.GetEffect()
}

// HasTaint reports whether a pool has a taint with this key, value and effect.
func HasTaint(pool *containerpb.NodePool, taint *containerpb.NodeTaint) bool {
	return slices.ContainsFunc(pool.GetConfig().GetTaints(), func(other *containerpb.NodeTaint) bool { return proto.Equal(taint, other) })
}

// LacksGPUTaint reports whether a pool has GPUs, but not the taint that usually goes with them.
func LacksGPUTaint(pool *containerpb.NodePool) bool {
	same := func(taint *containerpb.NodeTaint) bool { return SameKeyAndEffect(taint, machine.GPUTaint()) }
	return len(pool.GetConfig().GetAccelerators()) > 0 && !slices.ContainsFunc(pool.GetConfig().GetTaints(), same)
}
