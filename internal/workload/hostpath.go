package workload

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

// nodeDirectories hold the node's own devices, sockets, logs, programs and settings, or scratch files.
var nodeDirectories = []string{
	"/bin", "/boot", "/dev", "/etc", "/home/kubernetes", "/lib", "/lib64", "/opt/cni", "/proc", "/run", "/sbin", "/sys",
	"/tmp", "/usr", "/var/lib/containerd", "/var/lib/docker", "/var/lib/kubelet", "/var/log", "/var/run", "/var/tmp",
}

// dataHostPaths lists the paths on the pod's node to which it may have written something worth keeping.
func dataHostPaths(state *cluster.State, pod *cluster.Pod) []string {
	var paths []string
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		onNode, writable := pathOnNode(state, pod, volume)
		if writable && !declaredDisposable(pod, volume.Name) && mountedForWriting(pod, volume.Name) {
			paths = append(paths, onNode)
		}
	}
	return paths
}

// pathOnNode leaves out a PersistentVolume that is tied to its node by name. No pod starts without that one, and it is
// a LocalVolume finding. Any other gives the replacement an empty directory on its new node, with no error.
func pathOnNode(state *cluster.State, pod *cluster.Pod, volume *corev1.Volume) (onNode string, mayHoldData bool) {
	if source := volume.HostPath; source != nil {
		special := []corev1.HostPathType{corev1.HostPathSocket, corev1.HostPathCharDev, corev1.HostPathBlockDev}
		isSpecial := source.Type != nil && slices.Contains(special, *source.Type)
		return source.Path, !isSpecial && !belongsToNode(source.Path)
	}
	if source := volume.PersistentVolumeClaim; source != nil && !source.ReadOnly {
		claim := state.Claims[cluster.Key{Namespace: pod.Namespace, Name: source.ClaimName}]
		bound := state.Volumes[claim.Volume]
		return bound.Path, bound.Local && !slices.Contains(bound.NodeNames(), pod.Node)
	}
	return "", false
}

func belongsToNode(hostPath string) bool {
	return path.Clean(hostPath) == "/" || path.Ext(hostPath) == ".sock" || isUnder(hostPath, nodeDirectories...)
}

func isUnder(hostPath string, directories ...string) bool {
	return slices.ContainsFunc(directories, func(directory string) bool { return strings.HasPrefix(path.Clean(hostPath)+"/", directory+"/") })
}

func mountedForWriting(pod *cluster.Pod, volume string) bool {
	writes := func(mount corev1.VolumeMount) bool { return mount.Name == volume && !mount.ReadOnly }
	isDevice := func(device corev1.VolumeDevice) bool { return device.Name == volume }
	return slices.ContainsFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, writes) || slices.ContainsFunc(c.VolumeDevices, isDevice)
	})
}
