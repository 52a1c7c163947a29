package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"poolmigrate/internal/cluster"
)

// LifecycleOf takes the pods of a custom kind that are not restarted, such as a workflow engine's, for a Job's.
func LifecycleOf(state *cluster.State, w *cluster.Workload) Lifecycle {
	switch {
	case w.Kind == cluster.KindPod:
		return Unmanaged
	case w.Owner != nil && (w.Kind == cluster.KindJob || w.Kind == cluster.KindCronJob):
		return RunsToCompletion
	case w.Owner != nil && state.MayHavePlaceholders() && len(w.Pods) > 0 && w.Pods[0].Placeholder():
		return Placeholder
	case w.Owner != nil || len(w.Pods) == 0:
		return Replicated
	}
	_, scaled := state.Replicas(w)
	if policy := w.Pods[0].Spec.RestartPolicy; !scaled && (policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure) {
		return RunsToCompletion
	}
	return Replicated
}

func (d *Describer) describeDeployment(w *cluster.Workload, v *View) {
	v.Interchangeable, v.RollingOut = true, w.Owner.Rolling
	if !w.Owner.Recreate {
		v.RolloutUnavailable = rolloutUnavailable(w.Owner, v.Replicas)
	}
	v.WhyNoSurge, v.CanSurge = d.checkSurge(w, v)
	v.SurgeWidth = d.settings.SurgeWidth.Pods(v.Replicas, w.Owner.MaxSurge)
}

// rolloutUnavailable rounds down, as ResolveFenceposts does in the Deployment controller.
func rolloutUnavailable(owner *cluster.Owner, replicas int) int {
	spare, _ := intstr.GetScaledValueFromIntOrPercent(&owner.MaxUnavailable, replicas, false) // The API server has validated it.
	return max(spare, 1)
}

// describeSet is for a StatefulSet, a ReplicaSet and a ReplicationController.
func describeSet(w *cluster.Workload, v *View) {
	v.RollingOut, v.WhyNoSurge = w.Owner.Rolling, "a "+w.Kind+" cannot start a replacement first"
	v.Members, v.RolloutUnavailable = w.Kind == cluster.KindStatefulSet, rolloutUnavailable(w.Owner, v.Replicas)
}

// describeCustom is for an operator's resource or an Argo Rollout, which may have StatefulSets or ReplicaSets below it.
func (d *Describer) describeCustom(w *cluster.Workload, v *View) {
	v.WhyNoSurge = "a " + w.Kind + " cannot start a replacement first"
	scalers := d.state.Scalers(w)
	v.Members = v.Database != nil || len(scalers) == 0 && len(w.Pods) > 0 && len(w.Pods[0].LastingClaims()) > 0
	for _, child := range scalers {
		v.Members = v.Members || child.Kind == cluster.KindStatefulSet
		live := 0
		for pod, count := range w.Distinct() {
			if pod.Owner() == child && pod.Live() {
				live += count
			}
		}
		// A child with too many pods shows that they are being shifted to another.
		v.RollingOut = v.RollingOut || child.Rolling || live > child.Replicas
	}
}

func (d *Describer) checkSurge(w *cluster.Workload, v *View) (whyNot string, can bool) {
	switch {
	case v.AddOn:
		return "GKE manages it", false
	case w.Owner.Recreate:
		return "its strategy is Recreate, which forbids two copies", false
	case d.settings.Surge && slices.Contains(d.settings.NeverTwice, v.ID):
		return "its downtime is accepted by its full ID, so it is never run twice", false
	}
	if pdb := cmp.Or(v.PDB.Blocking, v.PDB.BlockingWhileDegraded); pdb != nil {
		if expected := expectedPods(d.state, pdb); pdb.DesiredHealthy(expected) > expected-(v.Replicas-v.Required) {
			return fmt.Sprintf("PDB %s would allow no eviction even with one more pod", pdb.Key()), false
		}
	}
	for pod := range distinctTemplates(w) {
		if volumes := SingleNodeVolumes(d.state, pod); volumes != nil {
			return "only one node at a time can mount its " + volumes[0].String(), false
		}
		if !pod.Detached() && pod.Labels[cluster.TemplateHashLabel] == "" {
			return "its pods have no " + cluster.TemplateHashLabel + " label to release them by", false
		}
	}
	for _, service := range d.servicesSelectingOnHash() {
		if service.Namespace == w.Namespace && selectsAny(d.state.Services[service].Selector, w) {
			return fmt.Sprintf("Service %s selects on %s, which a surge removes", service.Name, cluster.TemplateHashLabel), false
		}
	}
	return "", true
}

func (d *Describer) servicesSelectingOnHash() []cluster.Key {
	// The more there are, the less often they are gone through.
	if indexLife := 2*time.Second + time.Duration(len(d.state.Services))*5*time.Millisecond; d.state.Now.Sub(d.indexed) >= indexLife {
		d.indexed, d.byHash = d.state.Now, nil
		for key, service := range d.state.Services {
			if service.Selector[cluster.TemplateHashLabel] != "" {
				d.byHash = append(d.byHash, key)
			}
		}
		slices.SortFunc(d.byHash, func(a, b cluster.Key) int { return cmp.Compare(a.Name, b.Name) })
	}
	return d.byHash
}

// CreationProblem is why the workload's controller cannot create pods. Its Code is empty if it can.
func CreationProblem(state *cluster.State, w *cluster.Workload) cluster.Problem {
	if w.Owner != nil && w.Owner.Problem.Code != "" {
		return w.Owner.Problem
	}
	for _, owner := range state.Children(w.UID) {
		if owner.Problem.Code != "" {
			return owner.Problem
		}
	}
	return cluster.Problem{}
}

// Retargetable reports whether --retarget may edit an owner. A Job's template cannot change, and whatever another
// controller or GKE owns would be put back. A partition has no effect under OnDelete, so pods that it holds back would
// be upgraded.
func Retargetable(state *cluster.State, owner *cluster.Owner) bool {
	w := state.Workload(owner.UID)
	return w != nil && owner.Template != nil && cluster.SelectsPoolByName(owner.Template.Spec) &&
		owner.Kind != cluster.KindJob && owner.Controller.UID == "" && !w.ManagedByGKE() && !owner.Partitioned
}
