package plan

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	corev1 "k8s.io/api/core/v1"
)

// GKEResourceLabelPrefix starts the resource labels that GKE sets on a pool by itself.
const GKEResourceLabelPrefix = "goog-gke"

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
		if network.GetAcceleratorNetworkProfile() != "" {
			// GKE makes these networks itself for such a pool.
			network.AdditionalNodeNetworkConfigs = nil
		}
	}
	ClearFilledIn(pool.GetConfig())
	return pool
}

// ClearFilledIn removes the settings that GKE derives from the others.
func ClearFilledIn(config *containerpb.NodeConfig) {
	if config == nil {
		return
	}
	// An ordinary pool comes back with the image of its present version, which would pin the clone to it.
	if !strings.HasPrefix(strings.ToUpper(config.GetImageType()), "CUSTOM") {
		config.NodeImageConfig = nil
	}
	maps.DeleteFunc(config.GetResourceLabels(), func(key, _ string) bool { return strings.HasPrefix(key, GKEResourceLabelPrefix) })
	delete(config.GetLabels(), machine.SandboxKey)
	config.Taints = slices.DeleteFunc(config.GetTaints(), func(taint *containerpb.NodeTaint) bool { return AddedByGKE(config, taint) })
	if disk := config.GetBootDisk(); disk != nil && disk.GetDiskType() != machine.HyperdiskBalanced && config.GetDiskType() != machine.HyperdiskBalanced {
		disk.ProvisionedIops, disk.ProvisionedThroughput = 0, 0
	}
}

// AddedByGKE reports whether GKE puts this taint on such a pool by itself, and so refuses it as a duplicate.
func AddedByGKE(config *containerpb.NodeConfig, taint *containerpb.NodeTaint) bool {
	if taint.GetEffect() != containerpb.NodeTaint_NO_SCHEDULE {
		return false
	}
	switch taint.GetKey() {
	case machine.SandboxKey:
		return config.GetSandboxConfig().GetType() != containerpb.SandboxConfig_UNSPECIFIED
	case corev1.LabelArchStable:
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

// outputOnly remembers the answers, since reading a field's options took a tenth of a small cluster's rehearsal.
var outputOnly sync.Map

// OutputOnly reports whether GKE's API marks a field as one that only GKE sets.
func OutputOnly(field protoreflect.FieldDescriptor) bool {
	if known, asked := outputOnly.Load(field); asked {
		return known.(bool)
	}
	behaviors, _ := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	marked := slices.Contains(behaviors, annotations.FieldBehavior_OUTPUT_ONLY)
	outputOnly.Store(field, marked)
	return marked
}

// MakeThrowaway turns a clone into a pool that is deleted again, marked with a resource label. It starts with no nodes,
// so GKE judges its settings at once and for nothing. One that stays empty also keeps pods and the autoscaler away.
func MakeThrowaway(spec *containerpb.NodePool, label, value string, staysEmpty bool) {
	spec.InitialNodeCount, spec.Config = 0, OrEmpty(spec.GetConfig())
	if spec.Config.ResourceLabels == nil {
		spec.Config.ResourceLabels = map[string]string{}
	}
	spec.Config.ResourceLabels[label] = value
	if !staysEmpty {
		return
	}
	spec.Config.Taints = append(spec.Config.Taints, &containerpb.NodeTaint{Key: cluster.StaysEmptyTaint, Value: "true", Effect: containerpb.NodeTaint_NO_SCHEDULE})
	if limits := spec.GetAutoscaling(); limits != nil {
		limits.MinNodeCount, limits.TotalMinNodeCount = 0, 0
	}
}
