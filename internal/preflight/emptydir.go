package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
)

const (
	safeToEvictAnnotation       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	disposableVolumesAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	defaultContainerAnnotation  = "kubectl.kubernetes.io/default-container"
)

// Containers that meshes and agents inject, sometimes ahead of the application's own.
var injectedContainers = []string{"istio-proxy", "linkerd-proxy", "envoy", "vault-agent", "cloud-sql-proxy", "cloudsql-proxy", "daprd"}

// checkEmptyDirs blocks where an emptyDir is all that a stateful pod has, and warns of the rest by namespace.
func (c *checker) checkEmptyDirs() {
	scratch := map[string][]string{}
	for _, m := range slices.Concat(c.moved, c.updated) {
		if m.ManagedByGKE() || isJob(m.Workload) {
			continue
		}
		pod := m.pods[0]
		volumes := strings.Join(dataEmptyDirs(pod), ", ")
		switch {
		case volumes == "":
		case pod.Controller.Kind == cluster.KindStatefulSet && len(pod.Claims()) == 0:
			c.about(m.Workload, Blocker, kindDataLoss,
				fmt.Sprintf("%s keeps its only data in emptyDir %s, which is erased when a pod moves.", title(m.Workload), volumes),
				"Give it a volume claim or back the data up. If it can rebuild the data, accept this.")
		default:
			scratch[m.Namespace] = append(scratch[m.Namespace], fmt.Sprintf("%s (%s)", m.Name, volumes))
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(scratch)) {
		c.add(Finding{
			ID: id(kindEmptyDir, namespace), Severity: Warning, Namespace: namespace,
			Message: fmt.Sprintf("In namespace %s, emptyDir data is erased when the pods move: %s.", namespace, cluster.Some(scratch[namespace], listed)),
			Fix:     "Save what matters first. A volume named in the pod's " + disposableVolumesAnnotation + " annotation is not reported.",
		})
	}
}

// dataEmptyDirs names the pod's emptyDirs that may hold something worth keeping.
func dataEmptyDirs(pod *cluster.Pod) []string {
	if pod.Annotations[safeToEvictAnnotation] == "true" {
		return nil
	}
	disposable := strings.Split(strings.ReplaceAll(pod.Annotations[disposableVolumesAnnotation], " ", ""), ",")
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
