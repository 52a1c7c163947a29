package cluster

import "slices"

// The actions in this file change nothing, so a plan may send them too. One that could not be carried out for lack of a
// permission, or whose answer says nothing about the subject, has the fault Unchecked.

// DryRunPod asks the API server whether it would create a pod. The fault NoQuota means that it would do so only in place
// of one that exists.
type DryRunPod struct {
	// Kind and Source name the owner whose template is used or, for KindPod, a pod to copy.
	Kind   string
	Source Key
	// Pod is the one to be replaced, after which a StatefulSet names its claims.
	Pod string
}

// DryRunOf returns the dry run for a pod's replacement.
func DryRunOf(pod *Pod) *DryRunPod {
	if owner := pod.Owner(); owner != nil {
		return &DryRunPod{Kind: owner.Kind, Source: Key{owner.Namespace, owner.Name}, Pod: pod.Name}
	}
	return &DryRunPod{Kind: KindPod, Source: pod.Key(), Pod: pod.Name}
}

// LookUpImage asks an image's registry for Result.Manifest. The fault Gone means that it has no such image.
type LookUpImage struct {
	Image string
	// Running are the digests that pods run under this name.
	Running []string
	// NewPlatform is set if it is to run on another kind of machine than it does now.
	NewPlatform bool
	// HasSecret is set if the nodes pull it with a Secret, and so may see a repository that is hidden from us.
	HasSecret bool
}

// Manifest is what a registry has under an image's name.
type Manifest struct {
	// Digests has its own first, and then those of the images that it lists.
	Digests []string
	// Platforms are such as linux/arm64. They are nil if they were not read.
	Platforms []string
}

// Lacks reports whether a digest is known to be none of the manifest's.
func (m *Manifest) Lacks(digest string) bool {
	return digest != "" && !slices.Contains(m.Digests, digest)
}

// ReadFields reads fields of a custom resource into Result.Fields.
type ReadFields struct {
	// Group is read in the version that the API server prefers.
	Group, Resource string
	Object          Key
	// Paths are JSONPath expressions, as kubectl takes them.
	Paths []string
}

func (a *DryRunPod) String() string   { return "dry-run a replacement for pod " + a.Pod }
func (a *LookUpImage) String() string { return "look up image " + a.Image }
func (a *ReadFields) String() string  { return "read " + a.Resource + " " + a.Object.String() }
