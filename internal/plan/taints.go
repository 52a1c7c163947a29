package plan

import (
	"cloud.google.com/go/container/apiv1/containerpb"
)

var TaintEffects = map[containerpb.NodeTaint_Effect]string{
	containerpb.NodeTaint_NO_SCHEDULE:        "NoSchedule",
	containerpb.NodeTaint_PREFER_NO_SCHEDULE: "PreferNoSchedule",
	containerpb.NodeTaint_NO_EXECUTE:         "NoExecute",
}

// FormatTaint writes a taint as kubectl does: key=value:Effect. A part that is not set is left out.
func FormatTaint(taint *containerpb.NodeTaint) string {
	text := taint.GetKey()
	if taint.GetValue() != "" {
		text += "=" + taint.GetValue()
	}
	if effect, known := TaintEffects[taint.GetEffect()]; known {
		text += ":" + effect
	}
	return text
}

// SameSlot reports whether a node could bear only one of the two.
func SameSlot(a, b *containerpb.NodeTaint) bool {
	return a.GetKey() == b.GetKey() && a.GetEffect() == b.GetEffect()
}
