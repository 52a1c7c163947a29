// Package workload describes a workload as plain values: what its owner wants, how its pods are, what its PDBs allow,
// and what stopping its pods would lose. It decides nothing.
package workload

import (
	"cmp"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/fit"
	"poolmigrate/internal/plan"
)

// Lifecycle says what becomes of a workload's pod once it is stopped.
type Lifecycle int

// The lifecycles.
const (
	// Replicated pods are replaced by their controller.
	Replicated Lifecycle = iota
	// RunsToCompletion pods are a Job's, or like one.
	RunsToCompletion
	// Unmanaged pods have no controller, so nothing replaces them.
	Unmanaged
	// Placeholder pods are replaced, but only hold room. They may be left Pending.
	Placeholder
)

// View is all that the drain's policy knows of a workload.
type View struct {
	ID        string
	Lifecycle Lifecycle
	Baseline  Baseline
	Counts
	// CannotCreate is why its controller makes none of the pods that it lacks. Its Code is empty if it can.
	CannotCreate cluster.Problem
	// RolloutUnavailable is how many pods the owner's own rollout takes down at once. It is at least 1.
	RolloutUnavailable int
	// Members is set if its pods may be the members of one store, which a PDB alone does not protect.
	Members bool
	*Pacing
	// Interchangeable is set if the order in which its pods go does not matter.
	Interchangeable bool
	// RollingOut is set while its controller may be about to stop pods.
	RollingOut bool
	// CanSurge is set if a replacement can start before its pod stops. Otherwise WhyNoSurge is a clause that says why not.
	CanSurge   bool
	WhyNoSurge string
	// SurgeWidth is what --surge-width comes to for a Deployment.
	SurgeWidth int
	PDB        PDBs

	NamespaceTerminating bool
	// AddOn is set for GKE's own workloads, and DNS for the cluster's DNS.
	AddOn, DNS bool
	// Webhook is a fail-closed pod webhook that the workload serves.
	Webhook *cluster.Webhook
	// ToleratesCordon is set if its pods may be scheduled on a cordoned node, and NodeName if its template names a node.
	ToleratesCordon bool
	NodeName        string

	// The rest is set by Describer.AddPods.

	// ToMove are its pods that have yet to leave, in the order in which they should. Surged are those that a surge has
	// detached, and that are still running.
	ToMove, Surged []Pod
	// Losses are those of stopping all of these.
	Losses []Loss
}

// MayReturn reports whether a cordon may fail to keep the workload's pods off a node.
func (v *View) MayReturn() bool { return v.ToleratesCordon || v.NodeName != "" }

// WhyItReturns is a clause for a workload that MayReturn.
func (v *View) WhyItReturns() string {
	if v.NodeName != "" {
		return "its template names the node " + v.NodeName
	}
	return "it tolerates the taint of a cordoned node"
}

// Describer describes the workloads of one State. It indexes the Services and autoscalers, since going through all of
// them for every workload would make a large cluster quadratic.
type Describer struct {
	state    *cluster.State
	settings plan.Settings
	pacings  cluster.Table[*Pacing]
	matchers map[string]func(string) bool
	// byHash are the Services that select on the template hash, as of the time indexed.
	byHash  []cluster.Key
	indexed time.Time
	// minReplicas are those of the autoscalers, by the ID of their target.
	minReplicas map[string]int
}

// NewDescriber returns a Describer that follows the state.
func NewDescriber(state *cluster.State, settings plan.Settings) *Describer {
	return &Describer{state: state, settings: settings, matchers: map[string]func(string) bool{}}
}

// Describe returns the view of a workload that has this baseline.
func (d *Describer) Describe(w *cluster.Workload, baseline Baseline, requests Requests) View {
	v := View{
		ID: w.ID(), Lifecycle: LifecycleOf(d.state, w), Baseline: baseline, Counts: Count(d.state, w, baseline, requests),
		RolloutUnavailable: 1, Pacing: d.Pacing(w), AddOn: w.ManagedByGKE(), NamespaceTerminating: d.state.Namespaces[w.Namespace].Terminating,
	}
	if d.describeTemplates(w, &v); v.Live < v.Replicas {
		v.CannotCreate = CreationProblem(d.state, w)
	}
	if v.Lifecycle != Replicated {
		return v
	}
	v.Webhook, v.PDB = servedWebhook(d.state, w), describePDBs(d.state, w, v.Replicas-v.Required)
	switch {
	case w.Owner == nil:
		d.describeCustom(w, &v)
	case w.Kind == cluster.KindDeployment:
		d.describeDeployment(w, &v)
	default:
		describeSet(w, &v)
	}
	return v
}

// DescribeForPlan is the view that a run would have if it began now, with what only a review needs.
func (d *Describer) DescribeForPlan(w *cluster.Workload) View {
	baseline := Baseline{GatesTimedOut: allGatesTimedOut(w)}
	now := Count(d.state, w, baseline, NoRequests)
	baseline.Unavailable = max(now.Replicas-now.Available, 0)
	v := d.Describe(w, baseline, NoRequests)
	if v.Lifecycle == Replicated && v.PDB.Blocking == nil && v.PDB.BlockingWhileDegraded == nil {
		v.PDB.BlockingAtMinimum = blockingAt(d.state, w, v.Replicas-d.MinReplicas(w, v.Replicas))
	}
	return v
}

// MinReplicas is the fewest replicas that a HorizontalPodAutoscaler may leave the workload. It reads the autoscalers
// once: only a review asks, and its state stands still.
func (d *Describer) MinReplicas(w *cluster.Workload, replicas int) int {
	if d.minReplicas == nil {
		d.minReplicas = map[string]int{}
		for key, hpa := range d.state.Autoscalers {
			d.minReplicas[cluster.ObjectID(key.Namespace, hpa.TargetKind, hpa.TargetName)] = max(hpa.MinReplicas, 1)
		}
	}
	return min(replicas, cmp.Or(d.minReplicas[w.ID()], replicas))
}

func (d *Describer) describeTemplates(w *cluster.Workload, v *View) {
	for pod := range distinctTemplates(w) {
		v.DNS = v.DNS || w.Namespace == "kube-system" && pod.Labels["k8s-app"] == "kube-dns"
		v.NodeName = cmp.Or(d.state.ReplacementSpec(pod).NodeName, v.NodeName)
		v.ToleratesCordon = v.ToleratesCordon || fit.Tolerates(pod.Spec, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
}

// distinctTemplates skips a pod that has the spec and the controller of the one before, as most siblings do.
func distinctTemplates(w *cluster.Workload) iter.Seq[*cluster.Pod] {
	return func(yield func(*cluster.Pod) bool) {
		var last *cluster.Pod
		for pod := range w.Distinct() {
			if !pod.Live() || last != nil && last.Spec == pod.Spec && last.Owner() == pod.Owner() {
				continue
			}
			if last = pod; !yield(pod) {
				return
			}
		}
	}
}

func servedWebhook(state *cluster.State, w *cluster.Workload) *cluster.Webhook {
	var found *cluster.Webhook
	for _, hooks := range state.Webhooks {
		for i, hook := range hooks {
			isFirstByName := found == nil || hook.Name < found.Name
			if hook.Service.Namespace == w.Namespace && isFirstByName && selectsAny(state.Services[hook.Service].Selector, w) {
				found = &hooks[i]
			}
		}
	}
	return found
}

func selectsAny(selector map[string]string, w *cluster.Workload) bool {
	for pod := range w.Distinct() {
		if len(selector) > 0 && labels.ValidatedSetSelector(selector).Matches(labels.Set(pod.Labels)) {
			return true
		}
	}
	return false
}
