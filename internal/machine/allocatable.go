package machine

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

// GPUResource is the resource that NVIDIA GPUs are offered as. It is also the key of their taint.
const GPUResource corev1.ResourceName = "nvidia.com/gpu"

const (
	defaultMaxPods = 110
	mib            = 1 << 20
	gib            = 1 << 30
	evictionMiB    = 100
	localSSDGB     = 375
)

// MaxPods is how many pods a node of the pool takes.
func MaxPods(spec *containerpb.NodePool) int {
	return cmp.Or(int(spec.GetMaxPodsConstraint().GetMaxPodsPerNode()), defaultMaxPods)
}

// PodBlockPrefix is the prefix length of the block of pod addresses that each node of the pool takes: 24 for 110 pods.
func PodBlockPrefix(spec *containerpb.NodePool) int {
	addresses := max(MaxPods(spec), 1)
	if !spec.GetNetworkConfig().GetPodCidrOverprovisionConfig().GetDisable() {
		addresses *= 2
	}
	return 32 - bits.Len(uint(addresses-1))
}

// PodBlockSize is the number of addresses in that block.
func PodBlockSize(spec *containerpb.NodePool) int64 { return 1 << (32 - PodBlockPrefix(spec)) }

// Allocatable estimates what a node of this type and spec offers to pods. Newer versions of GKE reserve less than this,
// so the estimate errs on the small side.
func Allocatable(m cluster.Machine, spec *containerpb.NodePool) cluster.Resources {
	_, diskGB := BootDisk(spec.GetConfig())
	m.CPUs = visibleCPUs(m, spec.GetConfig())
	r := cluster.Resources{
		MilliCPU: int64(m.CPUs)*1000 - reservedMilliCPU(m, MaxPods(spec)),
		Memory:   int64(allocatableMiB(m, spec.GetConfig().GetGcfsConfig().GetEnabled()) * mib),
		Storage:  allocatableStorage(diskGB, int(spec.GetConfig().GetEphemeralStorageLocalSsdConfig().GetLocalSsdCount())),
		Pods:     int64(MaxPods(spec)),
	}
	var gpus int64
	for _, a := range spec.GetConfig().GetAccelerators() {
		gpus += a.GetAcceleratorCount() * max(a.GetGpuSharingConfig().GetMaxSharedClientsPerGpu(), 1)
	}
	if gpus > 0 {
		r.Extended = map[corev1.ResourceName]int64{GPUResource: gpus}
	}
	return r
}

// visibleCPUs is half of the vCPUs for a pool that asks for one thread on each core, unless the machine has no more anyway.
func visibleCPUs(m cluster.Machine, config *containerpb.NodeConfig) int {
	oneThreadAnyway := m.Arm || m.SharedCore || slices.Contains([]string{"t2d", "h3", "h4d"}, Family(m.Name))
	if config.GetAdvancedMachineFeatures().GetThreadsPerCore() == 1 && !oneThreadAnyway {
		return (m.CPUs + 1) / 2
	}
	return m.CPUs
}

// bracket is a share that applies up to a limit, as in a tax table.
type bracket struct{ upTo, share float64 }

func bracketed(amount float64, brackets ...bracket) float64 {
	var sum, floor float64
	for _, b := range brackets {
		sum += max(min(amount, b.upTo)-floor, 0) * b.share
		floor = b.upTo
	}
	return sum
}

func reservedMilliCPU(m cluster.Machine, maxPods int) int64 {
	if m.SharedCore {
		return 1060
	}
	reserved := bracketed(float64(m.CPUs), bracket{1, 60}, bracket{2, 10}, bracket{4, 5}, bracket{math.Inf(1), 2.5})
	if maxPods > defaultMaxPods {
		reserved += 400
	}
	return int64(reserved)
}

func allocatableMiB(m cluster.Machine, streamsImages bool) float64 {
	total := float64(m.MemoryMiB)
	reserved := 255.0
	if total > 1024 {
		reserved = bracketed(total, bracket{4000, .25}, bracket{8000, .2}, bracket{16000, .1}, bracket{128000, .06}, bracket{math.Inf(1), .02})
	}
	if streamsImages {
		reserved *= 1.04
	}
	kernel := total/64 + 80
	return max(math.Floor(total-kernel-reserved-evictionMiB), 0)
}

func allocatableStorage(bootGB, localSSDs int) int64 {
	const systemGB, evictionShare = 6, .1
	size := float64(bootGB - systemGB)
	reserved := min(float64(bootGB)*.5, float64(bootGB)*.35+6, 100)
	if localSSDs > 0 {
		size, reserved = float64(localSSDs*localSSDGB), min(float64(25+25*localSSDs), 100)
	}
	return int64(max(size*(1-evictionShare)-reserved, 0) * gib)
}
