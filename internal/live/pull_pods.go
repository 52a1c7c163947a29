package live

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"poolmigrate/internal/cluster"
)

const (
	// No image has this program, so a container fails as soon as its image is there.
	pullCommand = "/poolmigrate-only-pulls-this-image"
	// pullDeadline ends a pull pod that nobody removes, in seconds.
	pullDeadline = 30 * 60
	nobody       = 65534
)

// pullPodOf passes the restricted level of Pod Security.
func pullPodOf(action *cluster.CreatePullPod) *corev1.Pod {
	// A quota on requests or limits refuses a pod that states none.
	little := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: action.Pod.Namespace, Name: action.Pod.Name,
			Labels: map[string]string{cluster.PullPodLabel: "true", "sidecar.istio.io/inject": "false", "kuma.io/sidecar-injection": "disabled"},
			Annotations: map[string]string{
				"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled", "consul.hashicorp.com/connect-inject": "false",
				"cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
			},
		},
		Spec: corev1.PodSpec{
			NodeName: action.Node, Tolerations: action.Like.Tolerations,
			ServiceAccountName: action.Like.ServiceAccountName, ImagePullSecrets: action.Like.ImagePullSecrets,
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), RestartPolicy: corev1.RestartPolicyNever,
			ActiveDeadlineSeconds: new(int64(pullDeadline)), TerminationGracePeriodSeconds: new(int64(0)),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
	for i, image := range action.Images {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: fmt.Sprint("image-", i), Image: image.Name, ImagePullPolicy: image.PullPolicy, Command: []string{pullCommand},
			Resources: corev1.ResourceRequirements{Requests: little, Limits: little},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		})
	}
	return pod
}

func onlyPulls(c corev1.Container) bool { return slices.Equal(c.Command, []string{pullCommand}) }

// isPullPod goes by more than the label, since a pod that is taken for one is not protected.
func isPullPod(pod *corev1.Pod) bool {
	return pod.Labels[cluster.PullPodLabel] != "" && metav1.GetControllerOfNoCopy(pod) == nil && slices.ContainsFunc(pod.Spec.Containers, onlyPulls)
}

var (
	pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed"}
	// The kubelet gets to these only with the image, and may report no imageID with them.
	failuresAfterPull = []string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError", "CrashLoopBackOff"}
)

func pullStatusOf(pod *corev1.Pod) cluster.PullPod {
	status := cluster.PullPod{
		UID: pod.UID, Pulled: true, Terminating: pod.DeletionTimestamp != nil,
		Ended: pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded,
	}
	for _, container := range pod.Spec.Containers {
		if !onlyPulls(container) {
			continue
		}
		var seen corev1.ContainerStatus
		if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == container.Name }); i >= 0 {
			seen = pod.Status.ContainerStatuses[i]
		}
		waiting := cmp.Or(seen.State.Waiting, &corev1.ContainerStateWaiting{})
		if slices.Contains(pullFailures, waiting.Reason) {
			status.Failure = cluster.Problem{Code: waiting.Reason, Message: cmp.Or(waiting.Message, container.Image)}
		}
		has := seen.ImageID != "" || seen.State.Running != nil || slices.Contains(failuresAfterPull, waiting.Reason)
		status.Pulled = status.Pulled && has
	}
	if !status.Pulled && pod.Status.Reason == "DeadlineExceeded" {
		status.Failure = cluster.Problem{Code: pod.Status.Reason, Message: pod.Status.Message}
	}
	return status
}
