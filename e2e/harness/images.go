package harness

import (
	"cmp"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Image is how the stand-in kubelets fare with an image. Any other is on every node already.
type Image struct {
	// Digest is what the pods that start from now on report.
	Digest string
	// PullTime is taken once by each node, and FailsOn is a machine type whose nodes cannot pull it.
	PullTime time.Duration
	FailsOn  string
}

type images struct {
	mu     sync.Mutex
	byName map[string]Image
	// pulledAt is by node and image.
	pulledAt map[[2]string]time.Time
}

// SetImage applies to the pods that have not started yet.
func (c *Cluster) SetImage(name string, image Image) {
	i := &c.kubelets.images
	i.mu.Lock()
	if i.byName == nil {
		i.byName, i.pulledAt = map[string]Image{}, map[[2]string]time.Time{}
	}
	i.byName[name] = image
	i.mu.Unlock()
	c.kubelets.revisit(func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
}

// pull says how long after it was bound a pod has its images, or why it does not get them.
func (i *images) pull(pod *corev1.Pod, node *corev1.Node, bound time.Time) (after time.Duration, failure *corev1.ContainerStateWaiting) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, container := range pod.Spec.Containers {
		image, known := i.byName[container.Image]
		if !known || pod.Status.Phase != corev1.PodPending {
			continue
		}
		if image.FailsOn == node.Labels[corev1.LabelInstanceTypeStable] {
			return 0, &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "Back-off pulling image " + container.Image + ": 403 Forbidden"}
		}
		key := [2]string{node.Name, container.Image}
		i.pulledAt[key] = cmp.Or(i.pulledAt[key], bound.Add(image.PullTime))
		after = max(after, i.pulledAt[key].Sub(bound))
	}
	return after, nil
}

func (i *images) idOf(name string, state corev1.ContainerState) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch digest := i.byName[name].Digest; {
	case state.Waiting != nil:
		return ""
	case digest != "":
		return name + "@" + digest
	}
	return "sha256:0"
}
