package cluster

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Pod is what a migration needs to know of a pod. Its maps and its Spec may be shared and are never written in place.
// It takes 512 bytes, above which Go would not start it on a cache line.
type Pod struct {
	// What a drain reads of every pod on every look comes first, so that it shares a few cache lines.
	Phase corev1.PodPhase
	// ReadySince is zero while the pod is not Ready.
	ReadySince time.Time
	// GraceEnds is the deletionTimestamp, which is the end of the grace period. It is zero unless the pod is terminating.
	GraceEnds   time.Time
	Annotations map[string]string
	// Spec keeps what bears on placement, storage and stopping. Its NodeName is empty: see Node.
	Spec              *corev1.PodSpec
	Restarts          int32
	ContainersRunning bool
	// GateTimedOut is set if its load balancer's readiness gate passed only because GKE stopped waiting.
	GateTimedOut bool
	links        podLinks
	// Node is empty until the pod is scheduled.
	Node   string
	Labels map[string]string
	// Controller is zero for a pod that has none.
	Controller OwnerRef

	UID                types.UID
	Namespace, Name    string
	Requests           Resources
	Created, Scheduled time.Time
	// LostReadiness is when the pod stopped being Ready. It is zero while it is Ready, and if it never was.
	LostReadiness time.Time
	IP            string
	Finalizers    []string
	Digests       []ImageDigest
	// Problem is the scheduler's or the kubelet's reason why the pod is not running. Merely starting is no problem.
	Problem Problem
}

// podLinks is the pod's place in the indexes of the State that holds it.
type podLinks struct {
	site        *nodeSummary
	workload    *Workload
	owner       *Owner
	gone, apart bool
	// claims is what the pod adds to its load's.
	claims                      int16
	nodeSlot                    int32
	host                        *Node
	pdbs                        []*PDB
	load                        *load
	group                       *podGroup
	workloadSlot, namespaceSlot int32
}

// Key is the pod's namespace and name.
func (p *Pod) Key() Key { return Key{p.Namespace, p.Name} }

// Workload is the workload that the pod belongs to. Every pod in a State has one.
func (p *Pod) Workload() *Workload { return p.links.workload }

// Host is the pod's node. It is nil if the pod has none, or the node is gone.
func (p *Pod) Host() *Node { return p.links.host }

// Pool is the pool of the pod's Host, and empty if it has none.
func (p *Pod) Pool() string { return p.links.site.pool }

// Zone is the zone of the pod's Host, and empty if it has none.
func (p *Pod) Zone() string { return p.links.site.zone }

// Serving reports whether the pod is Ready on a node that is. A pod's own status outlives its node by a minute or so.
func (p *Pod) Serving() bool { return p.Ready() && p.links.site.ready }

// NeverReady reports whether the pod has yet to be Ready for the first time.
func (p *Pod) NeverReady() bool { return p.ReadySince.IsZero() && p.LostReadiness.IsZero() }

// NotServingSince is when a pod that has a Host, and is not Serving, last was or else came to that node.
func (p *Pod) NotServingSince() time.Time {
	if p.Ready() {
		return p.Host().NotReadySince
	}
	return cmp.Or(p.LostReadiness, p.Scheduled, p.Created)
}

// Owner is the pod's controller or, for a detached pod, its Deployment. It is nil if that is not in the State.
func (p *Pod) Owner() *Owner { return p.links.owner }

// Gone reports whether the pod has been removed from its State.
func (p *Pod) Gone() bool { return p.links.gone }

// PDBs are the PodDisruptionBudgets that select the pod.
func (p *Pod) PDBs() []*PDB { return p.links.pdbs }

// Terminating reports whether the pod has been told to stop.
func (p *Pod) Terminating() bool { return !p.GraceEnds.IsZero() }

// Finished reports whether the pod has run to its end and so holds nothing on its node.
func (p *Pod) Finished() bool { return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed }

// Live reports whether the pod counts as one of its workload's replicas.
func (p *Pod) Live() bool { return !p.Terminating() && !p.Finished() }

// Ready reports whether the pod is live and says that it is serving.
func (p *Pod) Ready() bool { return p.Live() && !p.ReadySince.IsZero() }

// Mirror reports whether the pod only reflects a static pod of its node.
func (p *Pod) Mirror() bool {
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

// Detached reports whether a surge has taken the pod out of its ReplicaSet.
func (p *Pod) Detached() bool { return p.Annotations[DetachedFromAnnotation] != "" }

// PerNode reports whether the pod is part of its node: a mirror pod, or the pod of a DaemonSet that exists.
func (p *Pod) PerNode() bool { return p.Mirror() || p.links.workload.Kind == KindDaemonSet }

// Movable reports whether the pod has to leave before its node may be deleted.
func (p *Pod) Movable() bool { return !p.Finished() && !p.PerNode() }

// Placeholder reports whether the pod exists only to hold room until another pod preempts it: it has a negative priority,
// and shows no sign of doing any work.
func (p *Pod) Placeholder() bool {
	if Priority(p.Spec) >= 0 {
		return false
	}
	serves := func(c corev1.Container) bool { return len(c.Ports) > 0 || c.ReadinessProbe != nil }
	return p.Controller.Kind == KindReplicaSet && len(p.PDBs()) == 0 && len(p.Spec.Volumes) == 0 && !slices.ContainsFunc(p.Spec.Containers, serves)
}

// Priority is the one that admission has given a pod.
func Priority(spec *corev1.PodSpec) int32 {
	if spec == nil || spec.Priority == nil {
		return 0
	}
	return *spec.Priority
}

// Claims names the PersistentVolumeClaims that the pod mounts.
func (p *Pod) Claims() []Key {
	var claims []Key
	for _, volume := range p.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			claims = append(claims, Key{p.Namespace, volume.PersistentVolumeClaim.ClaimName})
		case volume.Ephemeral != nil:
			claims = append(claims, Key{p.Namespace, p.Name + "-" + volume.Name})
		}
	}
	return claims
}

// LastingClaims leaves out the claims of ephemeral volumes, which go with the pod and are made anew for the next.
func (p *Pod) LastingClaims() []Key { return LastingClaims(p.Namespace, p.Spec) }

// LastingClaims is the method of that name for a pod that does not exist yet.
func LastingClaims(namespace string, spec *corev1.PodSpec) []Key {
	var claims []Key
	for i := range spec.Volumes {
		if source := spec.Volumes[i].PersistentVolumeClaim; source != nil {
			claims = append(claims, Key{namespace, source.ClaimName})
		}
	}
	return claims
}

// GracePeriod is how long a pod gets to stop.
func GracePeriod(spec *corev1.PodSpec) time.Duration {
	if seconds := spec.TerminationGracePeriodSeconds; seconds != nil {
		return time.Duration(*seconds) * time.Second
	}
	return corev1.DefaultTerminationGracePeriodSeconds * time.Second
}
