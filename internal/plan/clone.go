package plan

import (
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	SandboxKey           = "sandbox.gke.io/runtime"
	gpuTaintKey          = "nvidia.com/gpu"
	armTaintKey          = "kubernetes.io/arch"
	GkeResourceLabelStem = "goog-gke"
	// TunableDiskType is the only boot disk type that takes provisioned IOPS and throughput.
	TunableDiskType = "hyperdisk-balanced"
)

// Clone returns a pool that is fit to send to CreateNodePool: every setting of the live one, including fields that this
// build does not know, less what GKE fills in by itself and would refuse, or get wrong, if it were sent back.
func Clone(live *containerpb.NodePool) *containerpb.NodePool {
	if live == nil {
		return &containerpb.NodePool{}
	}
	pool := proto.CloneOf(live)
	clearOutputOnly(pool.ProtoReflect())
	if management := pool.GetManagement(); management != nil && proto.Size(management.GetUpgradeOptions()) == 0 {
		management.UpgradeOptions = nil
	}
	if network := pool.GetNetworkConfig(); network != nil {
		network.CreatePodRange, network.PodIpv4CidrBlock = false, ""
	}
	ClearFilledIn(pool.GetConfig())
	return pool
}

func ClearFilledIn(config *containerpb.NodeConfig) {
	if config == nil {
		return
	}
	// An ordinary pool comes back with the image of its present version, which would pin the clone to it.
	if !strings.HasPrefix(strings.ToUpper(config.GetImageType()), "CUSTOM") {
		config.NodeImageConfig = nil
	}
	maps.DeleteFunc(config.GetResourceLabels(), func(key, _ string) bool { return strings.HasPrefix(key, GkeResourceLabelStem) })
	delete(config.GetLabels(), SandboxKey)
	config.Taints = slices.DeleteFunc(config.GetTaints(), func(taint *containerpb.NodeTaint) bool { return AddedByGKE(config, taint) })
	if disk := config.GetBootDisk(); disk != nil && disk.GetDiskType() != TunableDiskType && config.GetDiskType() != TunableDiskType {
		disk.ProvisionedIops, disk.ProvisionedThroughput = 0, 0
	}
}

// AddedByGKE reports whether GKE puts this taint on such a pool by itself, and so refuses it as a duplicate.
func AddedByGKE(config *containerpb.NodeConfig, taint *containerpb.NodeTaint) bool {
	if taint.GetEffect() != containerpb.NodeTaint_NO_SCHEDULE {
		return false
	}
	switch taint.GetKey() {
	case SandboxKey:
		return config.GetSandboxConfig().GetType() != containerpb.SandboxConfig_UNSPECIFIED
	case gpuTaintKey:
		return len(config.GetAccelerators()) > 0 && taint.GetValue() == "present"
	case armTaintKey:
		return taint.GetValue() == "arm64" && config.GetTaintConfig().GetArchitectureTaintBehavior() != containerpb.TaintConfig_NONE
	}
	return false
}

func clearOutputOnly(message protoreflect.Message) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case OutputOnly(field):
			message.Clear(field)
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			for i := range value.List().Len() {
				clearOutputOnly(value.List().Get(i).Message())
			}
		default:
			clearOutputOnly(value.Message())
		}
		return true
	})
}

func OutputOnly(field protoreflect.FieldDescriptor) bool {
	behaviors, _ := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	return slices.Contains(behaviors, annotations.FieldBehavior_OUTPUT_ONLY)
}
