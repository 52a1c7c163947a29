package workload

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
)

// Loss is something that goes for good when pods of a workload are stopped, and so needs the operator's consent. The
// plan, the drain and the update in place all ask Losses, so that they cannot disagree.
type Loss struct {
	Kind finding.Kind
	// Consent is what has to be accepted.
	Consent finding.Consent
	// Pod is the first that would suffer it.
	Pod *cluster.Pod
	// Description is a clause whose subject is the workload, such as "has no controller".
	Description, Fix string
	// Volumes are the emptyDirs of an EmptyDir loss.
	Volumes []string
}

// Losses lists what stopping these pods of the workload would lose, each kind once.
func Losses(state *cluster.State, w *cluster.Workload, pods []*cluster.Pod) []Loss {
	if len(pods) == 0 {
		return nil
	}
	var losses []Loss
	// A pod that runs to its end is waited for, and what it keeps only for its own life goes then in any case.
	finishes, addOn := LifecycleOf(state, w) == RunsToCompletion, w.ManagedByGKE()
	var previous *corev1.PodSpec
	for _, pod := range pods {
		var found []Loss
		// A detached pod has no controller only if its Deployment was deleted, and then it was meant to go too.
		if w.Kind == cluster.KindPod && !pod.Detached() {
			found = append(found, lossOfBarePod(pod))
		}
		if mark := protection(pod); mark != "" && !finishes {
			found = append(found, Loss{
				Kind: finding.NotSafeToEvict, Description: "has pods marked " + mark,
				Fix: "Ask its owners to remove the annotation, or accept this to evict them anyway.",
			})
		}
		if len(pod.Spec.ResourceClaims) > 0 && !finishes {
			found = append(found, Loss{
				Kind: finding.ResourceClaim, Description: "holds devices through ResourceClaims, and no plan can know whether the new nodes will publish such devices",
				Fix: "Make sure that the new nodes will have the devices and their DRA driver, then accept this. Its pods then wait for a node with a free device.",
			})
		}
		// Siblings mostly share their spec, and a drain asks this on every change. Only annotations set them apart.
		if !addOn && len(pod.Spec.Volumes) > 0 && pod.Spec != previous {
			found = append(found, lossOfData(state, pod, finishes)...)
			if pod.Annotations[safeToEvictAnnotation] == "" && pod.Annotations[disposableVolumesAnnotation] == "" {
				previous = pod.Spec
			}
		}
		for _, loss := range found {
			if !slices.ContainsFunc(losses, func(known Loss) bool { return known.Kind == loss.Kind }) {
				loss.Pod, loss.Consent = pod, consentTo(loss.Kind, w)
				losses = append(losses, loss)
			}
		}
	}
	return losses
}

func consentTo(kind finding.Kind, w *cluster.Workload) finding.Consent {
	if kind == finding.EmptyDir {
		return finding.Consent{ID: kind.ID(w.Namespace), Covers: []string{w.ID()}}
	}
	return finding.Consent{ID: kind.ID(w.ID())}
}

func lossOfBarePod(pod *cluster.Pod) Loss {
	cause := "has no controller"
	if ref := pod.Controller; ref.UID != "" {
		cause = fmt.Sprintf("belongs to %s %s, which no longer exists", ref.Kind, ref.Name)
	}
	return Loss{
		Kind: finding.BarePod, Description: cause + ", so nothing would bring it back",
		Fix: "Move or delete the pod yourself, or accept its loss.",
	}
}

func lossOfData(state *cluster.State, pod *cluster.Pod, finishes bool) []Loss {
	var losses []Loss
	if paths := dataHostPaths(state, pod); paths != nil {
		losses = append(losses, lossOfHostPaths(paths))
	}
	if finishes {
		return losses
	}
	claims := pod.LastingClaims()
	if i := slices.IndexFunc(claims, func(key cluster.Key) bool { return state.Claims[key].Deleting }); i >= 0 {
		losses = append(losses, Loss{
			Kind:        finding.ClaimDeleted,
			Description: fmt.Sprintf("uses claim %s, which is being deleted: only the running pod keeps that data", claims[i].Name),
			Fix:         "Back the data up, and set its volume's persistentVolumeReclaimPolicy to Retain. Then accept this.",
		})
	}
	volumes := dataEmptyDirs(pod)
	erased := "emptyDir " + strings.Join(volumes, ", ") + ", which is erased when a pod moves"
	switch {
	case volumes == nil:
	case pod.Controller.Kind == cluster.KindStatefulSet && claims == nil:
		losses = append(losses, Loss{
			Kind: finding.DataLoss, Description: "keeps its only data in " + erased,
			Fix: "Give it a volume claim or back the data up. If it can rebuild the data, accept this.",
		})
	default:
		losses = append(losses, Loss{
			Kind: finding.EmptyDir, Description: "has data in " + erased, Volumes: volumes,
			Fix: "Save what matters, then accept this. A volume named in the pod's " + disposableVolumesAnnotation +
				" annotation needs no consent.",
		})
	}
	return losses
}

// LocalVolumeLoss is a PersistentVolume that only nodes which are to be removed can reach.
type LocalVolumeLoss struct {
	Name string
	cluster.Volume
	Node *cluster.Node
}

// LocalVolumeLosses lists the volumes that would go with the nodes that goes picks, whether or not a pod mounts them.
func LocalVolumeLosses(state *cluster.State, goes func(*cluster.Node) bool) []LocalVolumeLoss {
	var losses []LocalVolumeLoss
	for name, volume := range state.Volumes {
		var homes []*cluster.Node
		for _, name := range volume.NodeNames() {
			if node := state.Node(name); node != nil {
				homes = append(homes, node)
			}
		}
		if homes != nil && !slices.ContainsFunc(homes, func(node *cluster.Node) bool { return !goes(node) }) {
			losses = append(losses, LocalVolumeLoss{name, volume, homes[0]})
		}
	}
	slices.SortFunc(losses, func(a, b LocalVolumeLoss) int { return strings.Compare(a.Name, b.Name) })
	return losses
}

// Finding is the ID that names the volume's claim.
func (l LocalVolumeLoss) Finding() string {
	return finding.LocalVolume.ID(cluster.ObjectID(l.Claim.Namespace, "PersistentVolumeClaim", l.Claim.Name))
}

// NamedBy reports whether a finding for which has is true speaks of the loss: its own, or that of a workload that
// mounts the claim.
func (l LocalVolumeLoss) NamedBy(state *cluster.State, has func(id string) bool) bool {
	if has(l.Finding()) {
		return true
	}
	for _, pod := range state.PodsMatching(l.Claim.Namespace, labels.Everything()) {
		if slices.Contains(pod.LastingClaims(), l.Claim) && has(finding.LocalVolume.ID(pod.Workload().ID())) {
			return true
		}
	}
	return false
}

// DaemonSetLosses lists the data that DaemonSets keep on these nodes. What an agent keeps under /var or /opt is taken to
// be about its node, and of no use without it.
func DaemonSetLosses(state *cluster.State, nodes []*cluster.Node) []Loss {
	var losses []Loss
	seen := map[*cluster.Workload]bool{}
	for _, node := range nodes {
		for _, pod := range state.PodsOn(node.Name) {
			w := pod.Workload()
			if w.Kind != cluster.KindDaemonSet || seen[w] || w.ManagedByGKE() {
				continue
			}
			seen[w] = true
			if paths := slices.DeleteFunc(dataHostPaths(state, pod), func(path string) bool { return isUnder(path, "/var", "/opt") }); len(paths) > 0 {
				loss := lossOfHostPaths(paths)
				loss.Pod, loss.Consent = pod, consentTo(finding.HostPath, w)
				losses = append(losses, loss)
			}
		}
	}
	return losses
}

func lossOfHostPaths(paths []string) Loss {
	return Loss{
		Kind: finding.HostPath, Description: "writes to " + strings.Join(paths, ", ") + " on its node, and that data is deleted with the node",
		Fix: "Copy the data to a network disk first. If it is not needed, accept this.",
	}
}

const (
	safeToEvictAnnotation  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	doNotDisruptAnnotation = "karpenter.sh/do-not-disrupt"
)

// protection is the annotation by which a pod asks not to be evicted, if it has one.
func protection(pod *cluster.Pod) string {
	switch {
	case pod.Annotations[safeToEvictAnnotation] == "false":
		return safeToEvictAnnotation + `: "false"`
	case pod.Annotations[doNotDisruptAnnotation] == "true":
		return doNotDisruptAnnotation + `: "true"`
	}
	return ""
}

// JobEvictionCost has a sentence, with a space before it, for each thing that evicting a pod that runs to completion
// would lose besides its work. Losses leaves these out, so the job finding has to say them.
func JobEvictionCost(pod *cluster.Pod) string {
	cost := ""
	if mark := protection(pod); mark != "" {
		cost += " An eviction would override its mark " + mark + "."
	}
	if volumes := dataEmptyDirs(pod); volumes != nil {
		cost += " An eviction would erase its emptyDir " + strings.Join(volumes, ", ") + "."
	}
	return cost
}
