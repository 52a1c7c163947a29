package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

// SingleNodeVolume is one that a pod keeps from pods on other nodes. It has a Claim, or is a Disk that the pod names itself.
type SingleNodeVolume struct {
	Claim cluster.Key
	Disk  string
	// Attaches is set if that is enforced. A driver that attaches nothing may ignore the access mode.
	Attaches bool
}

func (v SingleNodeVolume) String() string {
	if v.Disk != "" {
		return "disk " + v.Disk
	}
	return "claim " + v.Claim.Name
}

// SingleNodeVolumes lists those of a pod.
func SingleNodeVolumes(state *cluster.State, pod *cluster.Pod) []SingleNodeVolume {
	var volumes []SingleNodeVolume
	for i := range pod.Spec.Volumes {
		switch source, disk := pod.Spec.Volumes[i].PersistentVolumeClaim, pod.Spec.Volumes[i].GCEPersistentDisk; {
		case disk != nil && !disk.ReadOnly:
			volumes = append(volumes, SingleNodeVolume{Disk: disk.PDName, Attaches: true})
		case source != nil:
			key := cluster.Key{Namespace: pod.Namespace, Name: source.ClaimName}
			claim := state.Claims[key]
			onlyReads := slices.Contains(claim.AccessModes, corev1.ReadOnlyMany) && (source.ReadOnly || len(claim.AccessModes) == 1)
			if !slices.Contains(claim.AccessModes, corev1.ReadWriteMany) && !onlyReads {
				volumes = append(volumes, SingleNodeVolume{Claim: key, Attaches: isAttached(state, claim.Volume, pod.Node)})
			}
		}
	}
	return volumes
}

func isAttached(state *cluster.State, volume, node string) bool {
	for _, attached := range state.AttachedTo(node) {
		if attached == volume {
			return true
		}
	}
	return state.Volumes[volume].Driver == machine.DiskDriver
}
