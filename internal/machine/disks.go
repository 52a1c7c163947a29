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
	case "n4", "n4a", "n4d", "c4", "c4a", "c4d", "m4", "a4", "g4", "h4d":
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

// DiskDriver is the CSI driver of Persistent Disk and Hyperdisk volumes.
const DiskDriver = "pd.csi.storage.gke.io"

// AttachLimit is how many volumes DiskDriver will attach to a node, besides its boot disk.
func AttachLimit(m cluster.Machine) int {
	limit := 127
	switch family := Family(m.Name); {
	case m.SharedCore:
		limit = 15
	case hyperdiskOnly(family) && m.CPUs <= 2 && family[0] == 'c':
		limit = 7
	case hyperdiskOnly(family) && m.CPUs <= 8 && (m.CPUs <= 4 || family[0] == 'n'):
		limit = 15
	case hyperdiskOnly(family):
		limit = 31
	}
	if m.MaxDisks > 0 {
		limit = min(limit, m.MaxDisks-1)
	}
	return limit
}
