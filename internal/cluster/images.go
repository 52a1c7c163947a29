package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Image is what a container is made from.
type Image struct {
	Name       string
	PullPolicy corev1.PullPolicy
}

// ImageDigest is the digest that a running container's image had when it was pulled.
type ImageDigest struct{ Image, Digest string }

// ImagesOf lists the distinct images of a pod's init containers, sidecars and containers.
func ImagesOf(spec *corev1.PodSpec) []Image {
	return distinctImages(slices.Concat(spec.InitContainers, spec.Containers))
}

// ReplacementImages are the images of a pod's replacement. The pod shows what webhooks add and rewrite, but a
// StatefulSet's template may be newer than its pods.
func ReplacementImages(pod *Pod) []Image {
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	if set := pod.Owner(); set != nil && set.Kind == KindStatefulSet && set.Template != nil && !set.Partitioned {
		for _, wanted := range slices.Concat(set.Template.Spec.InitContainers, set.Template.Spec.Containers) {
			if wanted.Image != injectedImage {
				containers = append(slices.DeleteFunc(containers, func(c corev1.Container) bool { return c.Name == wanted.Name }), wanted)
			}
		}
	}
	return distinctImages(containers)
}

// injectedImage is the name that Istio's webhook replaces with its proxy's.
const injectedImage = "auto"

func distinctImages(containers []corev1.Container) []Image {
	var images []Image
	for _, c := range containers {
		if c.Image != "" && c.Image != injectedImage && !slices.ContainsFunc(images, func(i Image) bool { return i.Name == c.Image }) {
			images = append(images, Image{c.Image, c.ImagePullPolicy})
		}
	}
	return images
}

// CreatePullPod has a node pull images, with a pod that runs none of them.
type CreatePullPod struct {
	Pod    Key
	Node   string
	Images []Image
	// Like is the spec whose service account, pull secrets and tolerations it takes.
	Like *corev1.PodSpec
	// DryRun only asks whether the pod would be admitted.
	DryRun bool
}

// PullPodFor returns the action that pulls the images of a pod's replacement onto a node.
func PullPodFor(pod *Pod, name string, node *Node) *CreatePullPod {
	like := pod.Spec
	// A StatefulSet's template may be newer than its pods.
	if set := pod.Owner(); set != nil && set.Kind == KindStatefulSet && set.Template != nil && len(set.Template.Spec.ImagePullSecrets) > 0 {
		like = new(*pod.Spec)
		like.ImagePullSecrets = set.Template.Spec.ImagePullSecrets
	}
	return &CreatePullPod{Pod: Key{pod.Namespace, PullPodPrefix + name}, Node: node.Name, Images: ReplacementImages(pod), Like: like}
}

// RemovePullPod removes the pull pod with this UID.
type RemovePullPod struct {
	Pod Key
	UID types.UID
}

func (a *CreatePullPod) String() string { return "pull images onto node " + a.Node }
func (a *RemovePullPod) String() string { return "remove pod " + a.Pod.String() }

// PullPod is a pod that a CreatePullPod made. It is no workload, so it is not among a State's pods.
type PullPod struct {
	UID types.UID
	// Pulled is set once its node has every image, and Failure while the kubelet cannot get one.
	Pulled  bool
	Failure Problem
	// Ended is set if the kubelet has given it up, or has turned it down.
	Ended       bool
	Terminating bool
}
