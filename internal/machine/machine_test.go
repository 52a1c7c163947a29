package machine

import (
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

const zone = "europe-west1-b"

func emptyState() *cluster.State {
	return cluster.NewState(cluster.Ref{Project: "shop", Location: zone, Name: "prod"}, time.Unix(0, 0))
}

func poolOf(name string, config *containerpb.NodeConfig) *containerpb.NodePool {
	return &containerpb.NodePool{Name: name, Config: config}
}

func TestNameGivesTheSizeOrAdmitsThatItDoesNot(t *testing.T) {
	for _, want := range []cluster.Machine{
		{Name: "n2-standard-8", CPUs: 8, MemoryMiB: 32768},
		{Name: "n1-standard-4", CPUs: 4, MemoryMiB: 15360},
		{Name: "c3-highmem-22-lssd", CPUs: 22, MemoryMiB: 180224},
		{Name: "t2a-standard-2", CPUs: 2, MemoryMiB: 8192, Arm: true},
		{Name: "e2-small", CPUs: 2, MemoryMiB: 2048, SharedCore: true},
		{Name: "custom-6-23040", CPUs: 6, MemoryMiB: 23040},
		{Name: "n2-custom-4-65536-ext", CPUs: 4, MemoryMiB: 65536},
		{Name: "x9-standard-8"}, {Name: "n2-standard-"}, {Name: "n2-custom-4"}, {Name: "n2-standard-99999999999"}, {Name: ""},
	} {
		if got, known := FromName(want.Name); got != want || known != (want.CPUs > 0) {
			t.Errorf("got %+v, %t; want %+v", got, known, want)
		}
	}
}

func TestLookupPrefersWhatComputeSaid(t *testing.T) {
	facts := emptyState().Facts
	facts.Machines[cluster.Zonal{Zone: zone, Name: "n2-standard-8"}] = &cluster.Machine{CPUs: 7}
	here, _ := Lookup(facts, zone, "n2-standard-8")
	elsewhere, _ := Lookup(facts, "us-east1-b", "n2-standard-8")
	if here.CPUs != 7 || elsewhere.CPUs != 8 {
		t.Errorf("got %d and %d CPUs, want 7 and 8", here.CPUs, elsewhere.CPUs)
	}
}

func TestEveryCatalogTypeHasRoomForPods(t *testing.T) {
	for _, m := range Catalog() {
		if r := Allocatable(m, nil); r.MilliCPU <= 0 || r.Memory <= 0 || r.Storage <= 0 || r.Memory >= int64(m.MemoryMiB)*mib {
			t.Errorf("%s offers %+v", m.Name, r)
		}
	}
}

func TestAllocatableCPUIsWhatGKEPublishes(t *testing.T) {
	for name, want := range map[string]int64{"e2-small": 940, "n2-standard-2": 1930, "e2-standard-4": 3920, "n2-standard-8": 7910} {
		m, _ := FromName(name)
		if got := Allocatable(m, nil).MilliCPU; got != want {
			t.Errorf("%s offers %dm, want %dm", name, got, want)
		}
	}
}

func TestPodBlockIsTwiceThePodsRoundedUp(t *testing.T) {
	for pods, want := range map[int64]int{8: 28, 9: 27, 32: 26, 33: 25, 110: 24, 128: 24, 129: 23, 512: 22} {
		spec := &containerpb.NodePool{MaxPodsConstraint: &containerpb.MaxPodsConstraint{MaxPodsPerNode: pods}}
		doubled := PodBlockPrefix(spec)
		spec.NetworkConfig = &containerpb.NodeNetworkConfig{PodCidrOverprovisionConfig: &containerpb.PodCIDROverprovisionConfig{Disable: true}}
		if exact := PodBlockPrefix(spec); doubled != want || exact != want+1 {
			t.Errorf("%d pods take /%d, or /%d without overprovisioning; want /%d and /%d", pods, doubled, exact, want, want+1)
		}
	}
}

func TestDiskSupportIsNeverGuessed(t *testing.T) {
	for _, c := range []struct {
		machine, disk   string
		boots, attaches Answer
	}{
		{"e2-standard-4", PDStandard, Yes, Yes},
		{"e2-standard-4", HyperdiskBalanced, No, No},
		{"c3-standard-4", PDStandard, No, No},
		{"g2-standard-4", PDStandard, No, Yes},
		{"c4-standard-16", PDBalanced, No, No},
		{"c4-standard-16", "pd-extreme", Unknown, No},
		{"n4-standard-4", HyperdiskBalanced, Yes, Yes},
		{"n2d-standard-4", HyperdiskBalanced, No, Unknown},
		{"n2-standard-4", "hyperdisk-ml", Unknown, Unknown},
		{"x9-standard-4", PDBalanced, Unknown, Unknown},
	} {
		if boots, attaches := Boots(c.machine, c.disk), Attaches(c.machine, c.disk); boots != c.boots || attaches != c.attaches {
			t.Errorf("%s with %s: boots %v, attaches %v; want %v, %v", c.machine, c.disk, boots, attaches, c.boots, c.attaches)
		}
	}
}

func TestQuotaFollowsFamilySpotAndHosts(t *testing.T) {
	s := emptyState()
	s.Facts.Quotas["PREEMPTIBLE_CPUS"] = cluster.Quota{Limit: 100}
	t4 := []*containerpb.AcceleratorConfig{{AcceleratorType: "nvidia-tesla-t4", AcceleratorCount: 1}}
	for name, c := range map[string]struct {
		config *containerpb.NodeConfig
		want   Usage
	}{
		"e2":           {&containerpb.NodeConfig{MachineType: "e2-standard-4"}, Usage{"CPUS": 8, GlobalCPUs: 8, "SSD_TOTAL_GB": 200}},
		"spot":         {&containerpb.NodeConfig{MachineType: "n2-standard-4", Spot: true}, Usage{"PREEMPTIBLE_CPUS": 8, GlobalCPUs: 8, "SSD_TOTAL_GB": 200}},
		"newer family": {&containerpb.NodeConfig{MachineType: "n4-standard-2"}, Usage{FamilyCPUs: 4, GlobalCPUs: 4, "HDB_TOTAL_GB": 200, "HDB_TOTAL_IOPS": 1200, "HDB_TOTAL_THROUGHPUT": 300}},
		"local SSDs": {&containerpb.NodeConfig{MachineType: "n2-standard-2", LocalSsdCount: 2},
			Usage{"N2_CPUS": 4, GlobalCPUs: 4, "SSD_TOTAL_GB": 200, "LOCAL_SSD_TOTAL_GB": 1500}},
		"hosts": {&containerpb.NodeConfig{MachineType: "n2-standard-4", NodeGroup: "hosts", DiskType: PDStandard, DiskSizeGb: 50}, Usage{"DISKS_TOTAL_GB": 100}},
		"GPU": {&containerpb.NodeConfig{MachineType: "n1-standard-4", Accelerators: t4},
			Usage{"CPUS": 8, GlobalCPUs: 8, "NVIDIA_T4_GPUS": 2, GlobalGPUs: 2, "SSD_TOTAL_GB": 200}},
	} {
		c.want.Add(Usage{"INSTANCES": 1, "IN_USE_ADDRESSES": 1}, 2)
		if diff := cmp.Diff(c.want, Quota(s, poolOf("web", c.config), zone, 2)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestFutureNodeKeepsSystemLabelsAndLosesHandMadeOnes(t *testing.T) {
	s := emptyState()
	original := poolOf("web", &containerpb.NodeConfig{MachineType: "e2-standard-4", Spot: true, Labels: map[string]string{"tier": "old"}})
	other := poolOf("batch", &containerpb.NodeConfig{MachineType: "n2-standard-8"})
	for name, spec := range map[string]*containerpb.NodePool{"web-1": original, "web-2": original, "batch-1": other} {
		node := Node(emptyState(), spec, zone, name)
		node.Labels["cloud.google.com/gke-netd-ready"] = spec.GetName()
		node.Labels["cloud.google.com/one-of-a-kind"] = name
		node.Labels["by-hand"], node.Labels["node-role.kubernetes.io/ingress"] = "yes", ""
		s.Pools[spec.GetName()] = &cluster.Pool{Spec: spec}
		s.SetNode(node)
	}

	target := poolOf("web-tmp", &containerpb.NodeConfig{MachineType: "n2-standard-8", Labels: map[string]string{"team": "shop"}})
	want := Labels(s, target, zone, "next")
	want["cloud.google.com/gke-netd-ready"] = "web"
	if diff := cmp.Diff(want, Node(s, target, zone, "next").Labels); diff != "" {
		t.Errorf("labels (-want +got):\n%s", diff)
	}
}

func TestFutureNodeIsAsLargeAsALiveOneOfItsShape(t *testing.T) {
	s, spec := emptyState(), poolOf("web", &containerpb.NodeConfig{MachineType: "e2-standard-4"})
	live := Node(s, spec, zone, "web-1")
	live.Allocatable = cluster.Resources{MilliCPU: 3900, Memory: 5, Storage: 7, Pods: 110, Extended: map[corev1.ResourceName]int64{"example.com/fuse": 3}}
	s.Pools["web"] = &cluster.Pool{Spec: spec}
	s.SetNode(live)

	if diff := cmp.Diff(live.Allocatable, Node(s, spec, zone, "web-2").Allocatable); diff != "" {
		t.Errorf("same shape (-want +got):\n%s", diff)
	}
	larger := Node(s, poolOf("web", &containerpb.NodeConfig{MachineType: "n2-standard-8"}), zone, "web-2").Allocatable
	if larger.MilliCPU != 7910 || larger.Extended["example.com/fuse"] != 3 {
		t.Errorf("a larger node offers %+v", larger)
	}
}

func TestGKEsOwnTaintsAreAddedOnce(t *testing.T) {
	config := &containerpb.NodeConfig{
		MachineType:   "t2a-standard-4",
		Accelerators:  []*containerpb.AcceleratorConfig{{AcceleratorCount: 1}},
		SandboxConfig: &containerpb.SandboxConfig{Type: containerpb.SandboxConfig_GVISOR},
		Taints:        []*containerpb.NodeTaint{{Key: "nvidia.com/gpu", Value: "present", Effect: containerpb.NodeTaint_NO_SCHEDULE}},
	}
	want := []corev1.Taint{
		{Key: "nvidia.com/gpu", Value: "present", Effect: corev1.TaintEffectNoSchedule},
		{Key: "kubernetes.io/arch", Value: "arm64", Effect: corev1.TaintEffectNoSchedule},
		{Key: SandboxKey, Value: "gvisor", Effect: corev1.TaintEffectNoSchedule},
	}
	if diff := cmp.Diff(want, Taints(poolOf("web", config))); diff != "" {
		t.Errorf("taints (-want +got):\n%s", diff)
	}
	config.TaintConfig = &containerpb.TaintConfig{ArchitectureTaintBehavior: containerpb.TaintConfig_NONE.Enum()}
	if got := Taints(poolOf("web", config)); len(got) != 2 {
		t.Errorf("the Arm taint was switched off, but the taints are %v", got)
	}
}

func TestAttachLimitsAreTheCSIDrivers(t *testing.T) {
	for name, want := range map[string]int{
		"c4d-standard-2": 3, "c4d-standard-4": 7, "c4d-standard-8": 15, "c4d-standard-96": 31, "c4a-standard-8": 15, "c4a-standard-72": 63,
		"c4-standard-2": 7, "c4-standard-48": 63, "c4-standard-96": 127, "c4-standard-192": 127, "n4-standard-8": 15, "n4-standard-16": 31,
		"n2-standard-2": 127, "e2-medium": 15,
	} {
		if m, _ := FromName(name); AttachLimit(m) != want {
			t.Errorf("%s attaches %d, want %d", name, AttachLimit(m), want)
		}
	}
}

func TestOneThreadForEachCoreHalvesTheCPUs(t *testing.T) {
	for name, want := range map[string]int64{"n4-standard-2": 940, "n2-standard-8": 3920, "t2d-standard-4": 3920, "c4a-standard-4": 3920} {
		m, _ := FromName(name)
		config := &containerpb.NodeConfig{MachineType: name, AdvancedMachineFeatures: &containerpb.AdvancedMachineFeatures{ThreadsPerCore: new(int64(1))}}
		if got := Allocatable(m, poolOf("web", config)).MilliCPU; got != want {
			t.Errorf("%s offers %dm, want %dm", name, got, want)
		}
	}
}

func TestTheNewestFamiliesBootFromHyperdisk(t *testing.T) {
	for _, name := range []string{"e4-standard-4", "e4a-standard-4", "c4n-standard-4", "z4d-highmem-8", "a4x-highgpu-4g"} {
		if Boots(name, PDBalanced) != No || Boots(name, HyperdiskBalanced) != Yes || IsArm(name) != slices.Contains([]string{"e4a", "a4x"}, Family(name)) {
			t.Errorf("%s boots from %v, and is Arm: %t", name, BootDiskTypes(name), IsArm(name))
		}
	}
}
