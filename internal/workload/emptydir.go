package workload

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

// disposableVolumesAnnotation lists a pod's local volumes that hold nothing worth keeping.
const disposableVolumesAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"

const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// Containers that meshes and agents inject, sometimes ahead of the application's own.
var injectedContainers = []string{"istio-proxy", "linkerd-proxy", "envoy", "vault-agent", "cloud-sql-proxy", "cloudsql-proxy", "daprd"}

// dataEmptyDirs names the pod's emptyDirs that may hold something worth keeping.
func dataEmptyDirs(pod *cluster.Pod) []string {
	var names []string
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		onDisk := volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumDefault
		if onDisk && !declaredDisposable(pod, volume.Name) && !mountedAsScratch(pod, volume.Name) {
			names = append(names, volume.Name)
		}
	}
	return names
}

// declaredDisposable reads the annotations by which a pod lets the cluster autoscaler erase its local storage.
func declaredDisposable(pod *cluster.Pod, volume string) bool {
	listed := strings.Split(strings.ReplaceAll(pod.Annotations[disposableVolumesAnnotation], " ", ""), ",")
	return pod.Annotations[safeToEvictAnnotation] == "true" || slices.Contains(listed, volume)
}

// mountedAsScratch reports whether the volume's mounts show it to be only a /tmp, or only a sidecar's.
func mountedAsScratch(pod *cluster.Pod, volume string) bool {
	main, mounted := mainContainer(pod), false
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, mount := range container.VolumeMounts {
			if mount.Name != volume {
				continue
			}
			mounted = true
			path := mount.MountPath + "/"
			if container.Name == main && !strings.HasPrefix(path, "/tmp/") && !strings.HasPrefix(path, "/var/tmp/") {
				return false
			}
		}
	}
	return mounted
}

// mainContainer is the one that the pod names as its default, or that the workload is named after, or the first.
func mainContainer(pod *cluster.Pod) string {
	var namesake, first string
	for _, container := range pod.Spec.Containers {
		if slices.Contains(injectedContainers, container.Name) {
			continue
		}
		first = cmp.Or(first, container.Name)
		if strings.HasSuffix(pod.Workload().Name, container.Name) {
			namesake = cmp.Or(namesake, container.Name)
		}
	}
	return cmp.Or(pod.Annotations[defaultContainerAnnotation], namesake, first)
}
