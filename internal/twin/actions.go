package twin

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"poolmigrate/internal/cluster"
)

func failure(fault cluster.Fault, message string) cluster.Result {
	return cluster.Result{Fault: fault, Message: message}
}

func notFound(resource, name string) cluster.Result {
	return failure(cluster.Gone, fmt.Sprintf("%s %q not found", resource, name))
}

func (t *Twin) answer(action cluster.Action) cluster.Result {
	carryOut := func() cluster.Result { return t.carryOut(action) }
	for _, intercept := range t.interceptors {
		if result, answered := intercept(action, carryOut); answered {
			return result
		}
	}
	return carryOut()
}

func (t *Twin) carryOut(action cluster.Action) cluster.Result {
	switch a := action.(type) {
	case cluster.CloudAction:
		return t.sendToCloud(a)
	case *cluster.RefreshCloud, *cluster.FollowOperation:
		t.cloudChanged = true
		return cluster.Result{}
	case *cluster.Probe:
		if t.unhealthy != "" {
			return failure(cluster.Invalid, t.unhealthy)
		}
		return cluster.Result{}
	}
	if outage := t.state.KubernetesOutage; outage != "" {
		return failure(cluster.Unknown, outage)
	}
	t.witnessEdit(action)
	switch a := action.(type) {
	case *cluster.Cordon:
		return t.setCordon(a.Node, a.UID, true, a.Run)
	case *cluster.Uncordon:
		return t.setCordon(a.Node, a.UID, false, "")
	case *cluster.SetTaints:
		return t.setTaints(a)
	case *cluster.Evict:
		return t.evict(a)
	case *cluster.Detach:
		return t.detach(a)
	case *cluster.Reattach:
		return t.reattach(a)
	case *cluster.EditOwner:
		return t.applyEdit(a)
	case *cluster.DryRunPod:
		return t.dryRun(a)
	case *cluster.CreatePullPod:
		return t.createPullPod(a)
	case *cluster.RemovePullPod:
		return t.removePullPod(a)
	case *cluster.ReadFields:
		return failure(cluster.Unchecked, "")
	case *cluster.ReadEvents:
		return cluster.Result{Events: t.eventsOf(a.Objects)}
	}
	return failure(cluster.Invalid, "the simulated cluster cannot "+action.String())
}

func (t *Twin) setCordon(name string, uid types.UID, closed bool, run string) cluster.Result {
	node := t.state.Node(name)
	switch {
	case node == nil:
		return notFound("nodes", name)
	case node.UID != uid:
		return failure(cluster.Conflict, "node "+name+" has been replaced")
	}
	edited := *node
	edited.Unschedulable, edited.CordonedBy = closed, run
	edited.Taints = slices.DeleteFunc(slices.Clone(node.Taints), func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable })
	if closed {
		edited.Taints = append(edited.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	t.setNode(edited)
	return cluster.Result{}
}

func (t *Twin) setTaints(a *cluster.SetTaints) cluster.Result {
	node := t.state.Node(a.Node)
	switch {
	case node == nil:
		return notFound("nodes", a.Node)
	case node.ResourceVersion != a.ResourceVersion:
		return failure(cluster.Conflict, "node "+a.Node+" has been modified")
	}
	edited := *node
	edited.Taints = a.Taints
	t.setNode(edited)
	return cluster.Result{}
}

// podOf returns the pod that a request means or else the reply that it gets.
func (t *Twin) podOf(key cluster.Key, uid types.UID) (*cluster.Pod, cluster.Result) {
	if pod := t.state.Pod(uid); pod != nil {
		return pod, cluster.Result{}
	}
	if namesake := t.named[key]; namesake != nil && !namesake.Gone() {
		return nil, failure(cluster.Conflict, fmt.Sprintf("Precondition failed: UID in precondition: %s, UID in object meta: %s", uid, namesake.UID))
	}
	return nil, notFound("pods", key.Name)
}

func (t *Twin) detach(a *cluster.Detach) cluster.Result {
	pod, refusal := t.podOf(a.Pod, a.UID)
	if pod == nil {
		return refusal
	}
	t.editPod(pod, func(p *cluster.Pod) {
		p.Labels = without(p.Labels, cluster.TemplateHashLabel)
		p.Annotations = with(with(p.Annotations, cluster.DetachedFromAnnotation, string(a.Deployment.UID)), cluster.DetachedHashAnnotation, a.Hash)
		p.Controller = a.Deployment
	})
	return cluster.Result{}
}

func (t *Twin) reattach(a *cluster.Reattach) cluster.Result {
	pod, refusal := t.podOf(a.Pod, a.UID)
	if pod == nil {
		return refusal
	}
	if !pod.Detached() {
		return cluster.Result{}
	}
	t.editPod(pod, func(p *cluster.Pod) {
		p.Controller = cluster.OwnerRef{}
		for _, set := range t.state.Children(p.Workload().UID) {
			if hashOf(set) == a.Hash {
				p.Controller = refTo(set)
			}
		}
		p.Labels = with(p.Labels, cluster.TemplateHashLabel, a.Hash)
		p.Annotations = without(p.Annotations, cluster.DetachedFromAnnotation, cluster.DetachedHashAnnotation)
	})
	return cluster.Result{}
}

func (t *Twin) applyEdit(a *cluster.EditOwner) cluster.Result {
	owner := t.state.Owner(a.UID)
	switch {
	case owner == nil:
		return notFound(a.Kind, a.Owner.Name)
	case owner.Generation != a.Generation:
		return failure(cluster.Conflict, a.Kind+" "+a.Owner.String()+" has been changed")
	}
	t.changeSpec(owner, func(o *cluster.Owner) {
		o.Paused, o.UpdateStrategy = a.To.Paused, a.To.UpdateStrategy
		if o.Template != nil {
			template, spec := *o.Template, *o.Template.Spec
			spec.NodeSelector, spec.Affinity = a.To.NodeSelector, a.To.Affinity
			template.Spec, o.Template = &spec, &template
		}
	})
	t.podTemplates[owner.UID].follow(owner.Template)
	return cluster.Result{}
}

func (t *Twin) eventsOf(objects []types.UID) []string {
	var events []string
	for _, uid := range objects {
		var problem cluster.Problem
		if pod := t.state.Pod(uid); pod != nil {
			if problem = pod.Problem; pod.Node != "" {
				events = append(events, "Scheduled: Successfully assigned "+pod.Key().String()+" to "+pod.Node)
			}
		} else if owner := t.state.Owner(uid); owner != nil {
			problem = owner.Problem
		}
		if problem.Code != "" {
			events = append(events, problem.String())
		}
	}
	return events
}

func with(m map[string]string, key, value string) map[string]string {
	edited := make(map[string]string, len(m)+1)
	maps.Copy(edited, m)
	edited[key] = value
	return edited
}

func without(m map[string]string, keys ...string) map[string]string {
	edited := maps.Clone(m)
	for _, key := range keys {
		delete(edited, key)
	}
	return edited
}
