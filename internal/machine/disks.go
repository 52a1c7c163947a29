package machine

import (
	"cmp"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
)

// The disk types that a node can boot from.
const (
	PDStandard        = "pd-standard"
	PDBalanced        = "pd-balanced"
	PDSSD             = "pd-ssd"
	HyperdiskBalanced = "hyperdisk-balanced"
)

const defaultBootDiskGB = 100

// bootDisks is nil for a family that is not known. The first is the one that GKE picks.
func bootDisks(family string) []string {
	switch family {
	case "e2", "n1", "n2", "n2d", "c2", "c2d", "t2d", "t2a", "a2":
		return []string{PDBalanced, PDStandard, PDSSD}
	case "c3", "c3d", "a3", "z3":
		return []string{PDBalanced, PDSSD, HyperdiskBalanced}
	case "g2":
		return []string{PDBalanced, PDSSD}
	case "h3":
		return []string{PDBalanced, HyperdiskBalanced}
	case "m1", "m2", "m3":
		return []string{PDBalanced, PDStandard, PDSSD, HyperdiskBalanced}
	case "n4", "n4a", "n4d", "c4", "c4a", "c4d", "c4n", "e4", "e4a", "m4", "z4d", "a4", "a4x", "g4", "h4d":
		return []string{HyperdiskBalanced}
	}
	return nil
}

// BootDiskTypes are the disk types that a machine type boots from, GKE's choice first. It is nil if they are not known.
func BootDiskTypes(machineType string) []string { return bootDisks(Family(machineType)) }

// Boots reports whether a machine type can boot from a disk type.
func Boots(machineType, diskType string) Answer {
	allowed := BootDiskTypes(machineType)
	if allowed == nil || !isCommon(diskType) {
		return Unknown
	}
	return answer(slices.Contains(allowed, diskType))
}

func isCommon(diskType string) bool {
	return slices.Contains([]string{PDStandard, PDBalanced, PDSSD, HyperdiskBalanced}, diskType)
}

// Attaches reports whether a volume of a disk type can be attached to a machine type.
func Attaches(machineType, diskType string) Answer {
	switch family := Family(machineType); {
	case hyperdiskOnly(family) && strings.HasPrefix(diskType, "pd-"):
		return No
	case family == "g2" && diskType == PDStandard:
		return Yes
	case (family == "n2d" || family == "a2") && diskType == HyperdiskBalanced:
		return Unknown
	}
	return Boots(machineType, diskType)
}

func hyperdiskOnly(family string) bool {
	return slices.Equal(bootDisks(family), []string{HyperdiskBalanced})
}

// BootDisk is the type and size of a pool's boot disks, from either pair of fields or else GKE's default.
func BootDisk(config *containerpb.NodeConfig) (diskType string, sizeGB int) {
	usual := PDBalanced
	if allowed := BootDiskTypes(config.GetMachineType()); allowed != nil {
		usual = allowed[0]
	}
	return cmp.Or(config.GetDiskType(), config.GetBootDisk().GetDiskType(), usual),
		cmp.Or(int(config.GetDiskSizeGb()), int(config.GetBootDisk().GetSizeGb()), defaultBootDiskGB)
}

// ExtraPerformance is what a Hyperdisk boot disk has above the baseline, which is free and takes no quota. Compute's
// defaults grow with the disk.
func ExtraPerformance(config *containerpb.NodeConfig) (iops, mibPerSecond int) {
	const baselineIOPS, baselineMiBps = 3000, 140
	diskType, diskGB := BootDisk(config)
	if diskType != HyperdiskBalanced {
		return 0, 0
	}
	iops = cmp.Or(int(config.GetBootDisk().GetProvisionedIops()), baselineIOPS+6*diskGB)
	mibPerSecond = cmp.Or(int(config.GetBootDisk().GetProvisionedThroughput()), baselineMiBps+diskGB*3/2)
	return max(iops-baselineIOPS, 0), max(mibPerSecond-baselineMiBps, 0)
}

// DiskDriver is the CSI driver of Persistent Disk and Hyperdisk volumes.
const DiskDriver = "pd.csi.storage.gke.io"

// attachLimits gives, for the Hyperdisk families, pairs of the most vCPUs and the volumes that such a machine takes.
// They follow MachineHyperdiskLimit in the Persistent Disk CSI driver. A larger machine takes what the last pair says.
var attachLimits = map[string][][2]int{
	"c4":  {{2, 7}, {4, 15}, {24, 31}, {48, 63}, {96, 127}},
	"c4a": {{2, 7}, {8, 15}, {48, 31}, {72, 63}},
	"c4d": {{2, 3}, {4, 7}, {8, 15}, {96, 31}, {192, 63}, {384, 127}},
	"a4x": {{0, 63}},
	// N4's limits stand for the families that have no row.
	"": {{8, 15}, {80, 31}},
}

// AttachLimit is how many volumes DiskDriver will attach to a node, besides its boot disk.
func AttachLimit(m cluster.Machine) int {
	limit := 127
	if family := Family(m.Name); m.SharedCore {
		limit = 15
	} else if hyperdiskOnly(family) {
		if attachLimits[family] == nil {
			family = ""
		}
		for _, pair := range attachLimits[family] {
			if limit = pair[1]; m.CPUs <= pair[0] {
				break
			}
		}
	}
	if m.MaxDisks > 0 {
		limit = min(limit, m.MaxDisks-1)
	}
	return limit
}
