package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
)

// checkImages asks about each distinct image once.
func (c *checker) checkImages(pods []newPod) {
	unchecked := c.gatherUnanswered("images", "Whether their registries still have the images",
		"Your access is not the nodes'. To have them checked, log in with docker login; --check-images=false asks no registry.")
	lookUps, answers := map[string]*cluster.LookUpImage{}, map[string]cluster.Result{}
	for _, pod := range pods {
		for _, image := range pod.images() {
			if lookUps[image] == nil {
				lookUps[image] = &cluster.LookUpImage{Image: image}
			}
			lookUp := lookUps[image]
			lookUp.HasSecret = lookUp.HasSecret || len(pod.spec.ImagePullSecrets) > 0
			lookUp.NewPlatform = lookUp.NewPlatform || pod.node != nil && platformOf(pod.node) != platformOf(c.originalNodes(pod.pool)[0])
			lookUp.Running = append(lookUp.Running, pod.runningDigests(image)...)
		}
	}
	for _, image := range slices.Sorted(maps.Keys(lookUps)) {
		c.ask(lookUps[image], func(result cluster.Result) {
			if answers[image] = result; result.Fault != "" && result.Fault != cluster.Gone {
				unchecked.add(image, result.Message)
			}
		})
	}
	c.afterAnswers = append(c.afterAnswers, func() {
		for _, pod := range pods {
			c.reportImages(pod, answers)
		}
	})
}

func (c *checker) reportImages(pod newPod, answers map[string]cluster.Result) {
	var unusable, moved []string
	for _, image := range pod.images() {
		switch answer := answers[image]; {
		case answer.Fault == cluster.Gone:
			unusable = append(unusable, fmt.Sprintf("image %s is no longer in its registry (%s)", image, answer.Message))
		case answer.Manifest == nil:
		case pod.node != nil && answer.Manifest.Platforms != nil && !slices.Contains(answer.Manifest.Platforms, platformOf(pod.node)):
			unusable = append(unusable, fmt.Sprintf("image %s is built for %s, and not for %s", image, display.Some(slices.Compact(slices.Clone(answer.Manifest.Platforms)), listed), platformOf(pod.node)))
		case !strings.Contains(image, "@") && slices.ContainsFunc(pod.runningDigests(image), answer.Manifest.Lacks):
			moved = append(moved, fmt.Sprintf("%s is now %s", image, answer.Manifest.Digests[0]))
		}
	}
	if unusable != nil {
		c.about(finding.Image, pod.Workload, fmt.Sprintf("A new node could not start %s: %s.", pod.Title(), strings.Join(unusable, "; ")),
			"Push the image, or change its template. If you accept this, its pods are stopped anyway, and nothing is pulled ahead.")
	}
	if moved != nil {
		c.about(finding.ImageTag, pod.Workload, fmt.Sprintf("On a new node %s will run other code than it does now, because a tag has moved: %s.", pod.Title(), strings.Join(moved, "; ")),
			"To keep what runs now, pin its digest in the template. kubectl describe pod shows it as Image ID.")
	}
}

// images leaves out those that are never pulled.
func (p newPod) images() []string {
	images := cluster.ImagesOf(p.spec)
	if p.replaces != nil {
		images = cluster.ReplacementImages(p.replaces)
	}
	images = slices.DeleteFunc(images, func(image cluster.Image) bool { return image.PullPolicy == corev1.PullNever })
	return display.Each(images, func(image cluster.Image) string { return image.Name })
}

func (p newPod) runningDigests(image string) []string {
	var digests []string
	for _, pod := range p.Pods {
		for _, running := range pod.Digests {
			if pod.Live() && running.Image == image && !slices.Contains(digests, running.Digest) {
				digests = append(digests, running.Digest)
			}
		}
	}
	return digests
}

func platformOf(node *cluster.Node) string {
	return node.Labels[corev1.LabelOSStable] + "/" + node.Labels[corev1.LabelArchStable]
}
