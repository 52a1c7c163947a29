package drain

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

// DisposableVolumesAnnotation lists a pod's emptyDirs that hold nothing worth keeping.
const DisposableVolumesAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"

const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// Containers that meshes and agents inject, sometimes ahead of the application's own.
var injectedContainers = []string{"istio-proxy", "linkerd-proxy", "envoy", "vault-agent", "cloud-sql-proxy", "cloudsql-proxy", "daprd"}

// LosesData reports whether the pod is a StatefulSet's whose only data is in an emptyDir. Moving it needs DataLoss accepted.
func LosesData(pod *cluster.Pod) bool {
	return pod.Controller.Kind == cluster.KindStatefulSet && len(pod.Claims()) == 0 && !pod.Workload().ManagedByGKE() && len(DataEmptyDirs(pod)) > 0
}

// DataAtRisk says what a pod that LosesData would lose, as a clause with no subject.
func DataAtRisk(pod *cluster.Pod) string {
	return "keeps its only data in emptyDir " + strings.Join(DataEmptyDirs(pod), ", ") + ", which is erased when a pod moves"
}

// DataLossFix is what a run that waits at such a pod advises.
const DataLossFix = "Back the data up, then accept its loss."

// DataEmptyDirs names the pod's emptyDirs that may hold something worth keeping.
func DataEmptyDirs(pod *cluster.Pod) []string {
	if pod.Annotations[safeToEvictAnnotation] == "true" {
		return nil
	}
	disposable := strings.Split(strings.ReplaceAll(pod.Annotations[DisposableVolumesAnnotation], " ", ""), ",")
	var names []string
	for _, volume := range pod.Spec.Volumes {
		onDisk := volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumDefault
		if onDisk && !slices.Contains(disposable, volume.Name) && !mountedAsScratch(pod, volume.Name) {
			names = append(names, volume.Name)
		}
	}
	return names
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
