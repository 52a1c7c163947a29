package live

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"weak"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/internal/cluster"
)

// longestAnnotation separates markers from whole manifests, which tools store in annotations with their env values.
const longestAnnotation = 256

// specTable lets pods with equal specs share one. A spec leaves the table when nothing uses it any more.
type specTable struct {
	mu    sync.Mutex
	specs map[[sha256.Size]byte]weak.Pointer[corev1.PodSpec]
}

func newSpecTable() *specTable {
	return &specTable{specs: map[[sha256.Size]byte]weak.Pointer[corev1.PodSpec]{}}
}

func (t *specTable) share(spec *corev1.PodSpec) *corev1.PodSpec {
	encoded, err := spec.Marshal()
	if err != nil {
		return spec
	}
	sum := sha256.Sum256(encoded)
	t.mu.Lock()
	defer t.mu.Unlock()
	if shared := t.specs[sum].Value(); shared != nil {
		return shared
	}
	t.specs[sum] = weak.Make(spec)
	runtime.AddCleanup(spec, t.forget, sum)
	return spec
}

func (t *specTable) forget(sum [sha256.Size]byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.specs[sum].Value() == nil {
		delete(t.specs, sum)
	}
}

// trimSpec keeps what bears on placement, storage and stopping. It drops what may hold a secret (env, the containers'
// commands, HTTP headers) and what differs between siblings for no reason that matters (the hostname, the token volume's name).
func trimSpec(full *corev1.PodSpec) *corev1.PodSpec {
	spec := *full
	spec.Hostname, spec.Subdomain, spec.HostAliases, spec.DNSConfig = "", "", nil, nil
	spec.EphemeralContainers, spec.SecurityContext = nil, nil
	if security := full.SecurityContext; security != nil && len(security.Sysctls) > 0 {
		spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: security.Sysctls}
	}
	spec.Containers, spec.InitContainers = trimContainers(full.Containers), trimContainers(full.InitContainers)
	spec.Volumes = slices.DeleteFunc(slices.Clone(full.Volumes), func(v corev1.Volume) bool { return isTokenVolume(v.Name) })
	return &spec
}

func isTokenVolume(name string) bool { return strings.HasPrefix(name, "kube-api-access-") }

func trimContainers(containers []corev1.Container) []corev1.Container {
	var trimmed []corev1.Container
	for _, full := range containers {
		container := corev1.Container{
			Name: full.Name, Image: full.Image, ImagePullPolicy: full.ImagePullPolicy, Ports: full.Ports,
			Resources: full.Resources, RestartPolicy: full.RestartPolicy, VolumeDevices: full.VolumeDevices,
			VolumeMounts:   slices.DeleteFunc(slices.Clone(full.VolumeMounts), func(m corev1.VolumeMount) bool { return isTokenVolume(m.Name) }),
			ReadinessProbe: trimProbe(full.ReadinessProbe), StartupProbe: trimProbe(full.StartupProbe),
		}
		if full.Lifecycle != nil && full.Lifecycle.PreStop != nil {
			// Only a sleep bears on the forecast, and an HTTP hook may have a secret in its headers.
			container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: full.Lifecycle.PreStop.Sleep, Exec: full.Lifecycle.PreStop.Exec}}
		}
		trimmed = append(trimmed, container)
	}
	return trimmed
}

func trimProbe(full *corev1.Probe) *corev1.Probe {
	if full == nil {
		return nil
	}
	probe := *full
	probe.ProbeHandler = corev1.ProbeHandler{}
	return &probe
}

// trimAnnotations keeps every key, since some mean something by being there.
func trimAnnotations(annotations map[string]string) map[string]string {
	for key, value := range annotations {
		if len(value) > longestAnnotation || key == corev1.LastAppliedConfigAnnotation {
			annotations[key] = ""
		}
	}
	return annotations
}

func (t *specTable) pod(full *corev1.Pod) cluster.Pod {
	spec := trimSpec(&full.Spec)
	spec.NodeName = ""
	pod := cluster.Pod{
		UID: full.UID, Namespace: full.Namespace, Name: full.Name, Labels: full.Labels, Annotations: trimAnnotations(full.Annotations),
		Controller: controllerOf(full), Spec: t.share(spec), Requests: cluster.RequestsOf(spec), Node: full.Spec.NodeName,
		Phase: full.Status.Phase, Created: full.CreationTimestamp.Time, Finalizers: full.Finalizers, Problem: problemOf(full),
		IP: full.Status.PodIP,
	}
	if full.DeletionTimestamp != nil {
		pod.GraceEnds = full.DeletionTimestamp.Time
	}
	for _, condition := range full.Status.Conditions {
		switch {
		case condition.Type == corev1.PodReady && condition.Status != corev1.ConditionTrue:
			pod.LostReadiness = lostReadiness(condition, full.Status.StartTime)
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == loadBalancerGate:
			pod.GateTimedOut = condition.Reason == "LoadBalancerNegTimeout"
		case condition.Type == corev1.PodScheduled:
			pod.Scheduled = condition.LastTransitionTime.Time
		case condition.Type == corev1.PodReady:
			// Zero would mean not Ready.
			pod.ReadySince = cmp.Or(condition.LastTransitionTime.Time, pod.Created)
		}
	}
	for _, container := range slices.Concat(full.Status.InitContainerStatuses, full.Status.ContainerStatuses) {
		pod.Restarts += container.RestartCount
		pod.ContainersRunning = pod.ContainersRunning || container.State.Running != nil
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		// An ID with no @ is the runtime's own name for the image, which no registry knows.
		if _, digest, has := strings.Cut(imageIDOf(full, container.Name), "@"); has {
			pod.Digests = append(pod.Digests, cluster.ImageDigest{Image: container.Image, Digest: digest})
		}
	}
	return pod
}

// loadBalancerGate is the readiness gate of a pod behind a network endpoint group.
const loadBalancerGate = "cloud.google.com/load-balancer-neg-ready"

func imageIDOf(pod *corev1.Pod, container string) string {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			if statuses[i].Name == container {
				return statuses[i].ImageID
			}
		}
	}
	return ""
}

// lostReadiness is zero for a pod that never was Ready. The kubelet's first status of a pod sets its start time just
// after it dates the condition (statusManager.updateStatusInternal), so any later date is a change.
func lostReadiness(notReady corev1.PodCondition, started *metav1.Time) time.Time {
	if started == nil || !notReady.LastTransitionTime.After(started.Time) {
		return time.Time{}
	}
	return notReady.LastTransitionTime.Time
}

func problemOf(pod *corev1.Pod) cluster.Problem {
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return cluster.Problem{Code: pod.Status.Reason, Message: pod.Status.Message}
	}
	for _, condition := range pod.Status.Conditions {
		// A pod that has been nominated only waits for those that it preempts to stop.
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse && pod.Status.NominatedNodeName == "" {
			return cluster.Problem{Code: cmp.Or(condition.Reason, corev1.PodReasonUnschedulable), Message: condition.Message}
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, ended := container.State.Waiting, container.State.Terminated
		switch {
		case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
			return cluster.Problem{Code: waiting.Reason, Message: waiting.Message}
		case ended != nil && ended.ExitCode != 0 && pod.DeletionTimestamp == nil:
			return cluster.Problem{Code: cmp.Or(ended.Reason, "Error"), Message: fmt.Sprintf("container %s exited with code %d", container.Name, ended.ExitCode)}
		}
	}
	return cluster.Problem{}
}
