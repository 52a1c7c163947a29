package machine

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

const (
	gkePrefix     = "cloud.google.com/"
	localSSDLabel = gkePrefix + "gke-ephemeral-storage-local-ssd"
	// enoughSiblings is how many nodes are compared to find what a pool has in common, however large it is.
	enoughSiblings = 16
	// SandboxKey is the key of the label and the taint of a GKE Sandbox pool.
	SandboxKey = "sandbox.gke.io/runtime"
)

// TypeOf is the machine type of a pool's nodes.
func TypeOf(config *containerpb.NodeConfig) string {
	return cmp.Or(config.GetMachineType(), DefaultType)
}

// Node is the Ready node that a pool of this spec would have in a zone. It takes after a live node of the most similar
// pool, so that the many labels that GKE sets carry over while those set by hand do not. It needs no such node, though.
// Its UID is made from its name.
func Node(s *cluster.State, spec *containerpb.NodePool, zone, name string) cluster.Node {
	node := cluster.Node{
		UID: types.UID("node-" + name), Name: name, Created: s.Now, Ready: true,
		Labels: map[string]string{}, Taints: Taints(spec),
	}
	m, sized := Lookup(s.Facts, zone, TypeOf(spec.GetConfig()))
	node.Allocatable = Allocatable(m, spec)
	if relative, siblings := closestPool(s, spec); relative != nil {
		startup := StartupTaints(s, relative.GetName())
		node.Taints = slices.DeleteFunc(node.Taints, func(taint corev1.Taint) bool { return slices.Contains(startup, taint) })
		siblings = siblings[:min(len(siblings), enoughSiblings)]
		node.Labels = inheritedLabels(s, relative, siblings)
		node.Allocatable = inheritedAllocatable(node.Allocatable, sized, spec, relative, siblings[0])
	}
	maps.Copy(node.Labels, Labels(s, spec, zone, name))
	return node
}

// An agent has this long to take a startup taint off a new node.
const startupTime = 5 * time.Minute

// StartupTaints are those of a pool that none of its nodes has, so that some agent must take them off as a node joins.
func StartupTaints(s *cluster.State, name string) []corev1.Taint {
	pool := s.Pools[name]
	// During an update, the spec is ahead of the nodes.
	if pool == nil || len(pool.Spec.GetConfig().GetTaints()) == 0 || pool.Spec.GetStatus() == containerpb.NodePool_RECONCILING {
		return nil
	}
	nodes := s.NodesOf(name)
	isNew := func(node *cluster.Node) bool { return s.Now.Sub(node.Created) < startupTime }
	allNew := !slices.ContainsFunc(nodes, func(node *cluster.Node) bool { return !isNew(node) })
	own := Taints(pool.Spec)[:len(pool.Spec.GetConfig().GetTaints())]
	return slices.DeleteFunc(own, func(taint corev1.Taint) bool {
		return len(nodes) == 0 || slices.ContainsFunc(nodes, func(node *cluster.Node) bool { return node.HasTaint(taint) && (allNew || !isNew(node)) })
	})
}

// closestPool picks the pool with nodes that the spec was most likely cloned from.
func closestPool(s *cluster.State, spec *containerpb.NodePool) (closest *containerpb.NodePool, nodes []*cluster.Node) {
	best := -1
	for _, name := range slices.Sorted(maps.Keys(s.Pools)) {
		pool := s.Pools[name].Spec
		if score := likeness(spec, pool); score > best && len(s.NodesOf(name)) > 0 {
			best, closest, nodes = score, pool, s.NodesOf(name)
		}
	}
	return closest, nodes
}

// likeness is ruled by the name: a final pool has its original's, and a temporary one starts like it.
func likeness(a, b *containerpb.NodePool) int {
	score := 0
	for score < min(len(a.GetName()), len(b.GetName())) && a.GetName()[score] == b.GetName()[score] {
		score++
	}
	for _, same := range []bool{
		a.GetName() == b.GetName(), strings.HasPrefix(a.GetName(), b.GetName()),
		maps.Equal(a.GetConfig().GetLabels(), b.GetConfig().GetLabels()), TypeOf(a.GetConfig()) == TypeOf(b.GetConfig()),
	} {
		if same {
			score++
		}
	}
	return score
}

// inheritedLabels are the system labels on which all of a pool's nodes agree, less those that follow from its spec.
func inheritedLabels(s *cluster.State, pool *containerpb.NodePool, nodes []*cluster.Node) map[string]string {
	derived := Labels(s, pool, "", "")
	if len(s.Facts.BetaSettings[pool.GetName()]) > 0 {
		// A clone lacks the setting that this label may come from.
		derived[localSSDLabel] = ""
	}
	labels := map[string]string{}
	for key, value := range nodes[0].Labels {
		_, follows := derived[key]
		if follows || !SystemLabel(key) || setByPeople(key) {
			continue
		}
		if !slices.ContainsFunc(nodes, func(n *cluster.Node) bool { return n.Labels[key] != value }) {
			labels[key] = value
		}
	}
	return labels
}

// SystemLabel reports whether the key is in a domain that belongs to GKE or Kubernetes.
func SystemLabel(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	return qualified && slices.ContainsFunc([]string{"cloud.google.com", "kubernetes.io", "k8s.io", "gke.io", "gke.networks.io"},
		func(system string) bool { return domain == system || strings.HasSuffix(domain, "."+system) })
}

// setByPeople picks out the system labels that GKE never sets.
func setByPeople(key string) bool {
	return strings.HasPrefix(key, "node-role.kubernetes.io/") || strings.HasPrefix(key, "node-restriction.kubernetes.io/") ||
		key == corev1.LabelNodeExcludeBalancers
}

// inheritedAllocatable prefers what a real node of the same shape offers to the estimate. It does so too for a machine
// of unknown size, since a node of no size at all would be the worse guess.
func inheritedAllocatable(estimate cluster.Resources, sized bool, spec, pool *containerpb.NodePool, live *cluster.Node) cluster.Resources {
	// During an update in place, a pool's spec is ahead of its nodes.
	sameType := TypeOf(spec.GetConfig()) == cmp.Or(live.Labels[corev1.LabelInstanceTypeStable], TypeOf(pool.GetConfig()))
	sameThreads := spec.GetConfig().GetAdvancedMachineFeatures().GetThreadsPerCore() == pool.GetConfig().GetAdvancedMachineFeatures().GetThreadsPerCore()
	if !sized || sameType && sameThreads && MaxPods(spec) == MaxPods(pool) {
		estimate.MilliCPU, estimate.Memory = live.Allocatable.MilliCPU, live.Allocatable.Memory
	}
	nothing := cluster.Machine{}
	before := Allocatable(nothing, pool)
	if before.Storage == estimate.Storage && live.Allocatable.Storage > 0 {
		estimate.Storage = live.Allocatable.Storage
	}
	// Device plugins follow the DaemonSets, which a clone shares.
	extended := withHugePages(maps.Clone(live.Allocatable.Extended), spec, pool)
	if gpus := estimate.Extended[GPUResource]; gpus != before.Extended[GPUResource] || extended[GPUResource] == 0 {
		delete(extended, GPUResource)
		if gpus > 0 {
			maps.Copy(estimate.Extended, extended)
			return estimate
		}
	}
	estimate.Extended = extended
	return estimate
}

// withHugePages gives a node of the pool the huge pages of the spec, where the two differ.
func withHugePages(extended map[corev1.ResourceName]int64, spec, pool *containerpb.NodePool) map[corev1.ResourceName]int64 {
	pages := spec.GetConfig().GetLinuxNodeConfig().GetHugepages()
	if proto.Equal(pages, pool.GetConfig().GetLinuxNodeConfig().GetHugepages()) {
		return extended
	}
	changed := map[corev1.ResourceName]int64{}
	maps.Copy(changed, extended)
	changed["hugepages-2Mi"], changed["hugepages-1Gi"] = int64(pages.GetHugepageSize2M())<<21, int64(pages.GetHugepageSize1G())<<30
	return changed
}

// Labels are the labels that follow from a pool's spec: its own, and those that GKE derives.
func Labels(s *cluster.State, spec *containerpb.NodePool, zone, name string) map[string]string {
	config := spec.GetConfig()
	m, sized := Lookup(s.Facts, zone, TypeOf(config))
	arch, os, distribution := "amd64", "linux", "cos"
	if m.Arm {
		arch = "arm64"
	}
	switch image := strings.ToUpper(config.GetImageType()); {
	case strings.HasPrefix(image, "UBUNTU"):
		distribution = "ubuntu"
	case strings.HasPrefix(image, "WINDOWS"):
		os, distribution = "windows", "windows_ltsc"
	}
	diskType, _ := BootDisk(config)
	labels := map[string]string{
		cluster.PoolLabel: spec.GetName(), corev1.LabelHostname: name,
		corev1.LabelArchStable: arch, "beta.kubernetes.io/arch": arch,
		corev1.LabelOSStable: os, "beta.kubernetes.io/os": os,
		corev1.LabelInstanceTypeStable: m.Name, corev1.LabelInstanceType: m.Name,
		corev1.LabelTopologyZone: zone, corev1.LabelFailureDomainBetaZone: zone, "topology.gke.io/zone": zone,
		corev1.LabelTopologyRegion: cluster.Region(zone), corev1.LabelFailureDomainBetaRegion: cluster.Region(zone),
		gkePrefix + "machine-family": Family(m.Name), gkePrefix + "gke-os-distribution": distribution,
		gkePrefix + "gke-boot-disk": diskType, gkePrefix + "gke-container-runtime": "containerd",
		gkePrefix + "gke-max-pods-per-node": strconv.Itoa(MaxPods(spec)),
		gkePrefix + "private-node":          strconv.FormatBool(privateNodes(s.Cluster, spec)),
		gkePrefix + "gke-provisioning":      "standard",
	}
	if sized {
		labels[gkePrefix+"gke-cpu-scaling-level"] = strconv.Itoa(m.CPUs)
		labels[gkePrefix+"gke-memory-gb-scaling-level"] = strconv.Itoa(m.MemoryMiB / 1000)
	}
	addFeatureLabels(labels, spec)
	maps.Copy(labels, config.GetLabels())
	return labels
}

func addFeatureLabels(labels map[string]string, spec *containerpb.NodePool) {
	config := spec.GetConfig()
	switch {
	case config.GetSpot():
		labels[gkePrefix+"gke-spot"], labels[gkePrefix+"gke-provisioning"] = "true", "spot"
	case config.GetPreemptible():
		labels[gkePrefix+"gke-preemptible"], labels[gkePrefix+"gke-provisioning"] = "true", "preemptible"
	}
	for _, accelerator := range config.GetAccelerators() {
		labels[gkePrefix+"gke-accelerator"] = accelerator.GetAcceleratorType()
	}
	if Sandboxed(config) {
		labels[SandboxKey] = "gvisor"
	}
	if config.GetWorkloadMetadataConfig().GetMode() == containerpb.WorkloadMetadataConfig_GKE_METADATA {
		labels["iam.gke.io/gke-metadata-server-enabled"] = "true"
	}
	if config.GetEphemeralStorageLocalSsdConfig().GetLocalSsdCount() > 0 {
		labels[localSSDLabel] = "true"
	}
	if config.GetLocalSsdCount() > 0 {
		labels[gkePrefix+"gke-local-ssd"] = "true"
	}
	if policy := spec.GetPlacementPolicy(); policy.GetType() == containerpb.NodePool_PlacementPolicy_COMPACT {
		labels[gkePrefix+"gke-placement-group"] = cmp.Or(policy.GetPolicyName(), spec.GetName())
	}
}

// FamilySettings names what a pool sets that only some machine families have.
func FamilySettings(gke *containerpb.Cluster, spec *containerpb.NodePool) []string {
	config := spec.GetConfig()
	var names []string
	for _, setting := range []struct {
		name string
		set  bool
	}{
		{"config.minCpuPlatform", config.GetMinCpuPlatform() != ""},
		{"config.accelerators", len(config.GetAccelerators()) > 0},
		{"config.confidentialNodes", Confidential(gke, spec)},
		{"nested virtualization", config.GetAdvancedMachineFeatures().GetEnableNestedVirtualization()},
		{"local SSDs", LocalSSDs(config) > 0},
		{"Tier 1 networking", Tier1(spec)},
		{"placementPolicy", spec.GetPlacementPolicy().GetType() != 0},
	} {
		if setting.set {
			names = append(names, setting.name)
		}
	}
	return names
}

// Tier1 reports whether the pool asks for the higher bandwidth that only large VMs of some families have.
func Tier1(spec *containerpb.NodePool) bool {
	return spec.GetNetworkConfig().GetNetworkPerformanceConfig().GetTotalEgressBandwidthTier() == containerpb.NodeNetworkConfig_NetworkPerformanceConfig_TIER_1
}

// Confidential reports whether the pool has Confidential VMs, which its cluster may ask of all pools.
func Confidential(gke *containerpb.Cluster, spec *containerpb.NodePool) bool {
	return gke.GetConfidentialNodes().GetEnabled() || spec.GetConfig().GetConfidentialNodes().GetEnabled()
}

// Sandboxed reports whether the pool runs GKE Sandbox.
func Sandboxed(config *containerpb.NodeConfig) bool {
	return config.GetSandboxConfig().GetType() == containerpb.SandboxConfig_GVISOR
}

// TaintEffects are Kubernetes' names for GKE's effects.
var TaintEffects = map[containerpb.NodeTaint_Effect]corev1.TaintEffect{
	containerpb.NodeTaint_NO_SCHEDULE:        corev1.TaintEffectNoSchedule,
	containerpb.NodeTaint_PREFER_NO_SCHEDULE: corev1.TaintEffectPreferNoSchedule,
	containerpb.NodeTaint_NO_EXECUTE:         corev1.TaintEffectNoExecute,
}

// Taints are the taints of a pool's nodes: its own, and those that GKE adds for Arm and the sandbox.
func Taints(spec *containerpb.NodePool) []corev1.Taint {
	config := spec.GetConfig()
	var taints []corev1.Taint
	for _, taint := range config.GetTaints() {
		taints = append(taints, corev1.Taint{Key: taint.GetKey(), Value: taint.GetValue(), Effect: TaintEffects[taint.GetEffect()]})
	}
	add := func(applies bool, key, value string) {
		taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule}
		if applies && !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			taints = append(taints, taint)
		}
	}
	add(IsArm(TypeOf(config)) && config.GetTaintConfig().GetArchitectureTaintBehavior() != containerpb.TaintConfig_NONE,
		corev1.LabelArchStable, "arm64")
	add(Sandboxed(config), SandboxKey, "gvisor")
	return taints
}

// GPUTaint is what GKE adds to a new pool with GPUs, provided that the cluster has a pool without them.
func GPUTaint() *containerpb.NodeTaint {
	return &containerpb.NodeTaint{Key: string(GPUResource), Value: "present", Effect: containerpb.NodeTaint_NO_SCHEDULE}
}
