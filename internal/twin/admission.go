package twin

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"poolmigrate/internal/cluster"
)

// createFor creates a pod for an owner or, if that is refused, says why on the owner and tries again later.
func (t *Twin) createFor(owner *cluster.Owner, pod cluster.Pod) bool {
	var problem cluster.Problem
	if refusal := t.admit(&pod); refusal != "" {
		problem = cluster.Problem{Code: "FailedCreate", Message: refusal}
		t.waiting.add(owner)
	} else if limit, held := t.creationLimits[owner.UID]; held && t.countLivePodsOf(owner) >= limit.pods {
		problem = limit.problem
	} else {
		t.create(pod)
		// The pods of a DaemonSet come no faster than its nodes.
		if owner.Kind != cluster.KindDaemonSet {
			t.rate.charge(t.state.Now)
		}
	}
	if owner.Problem != problem {
		t.editOwner(owner, func(o *cluster.Owner) { o.Problem = problem })
	}
	return problem.Code == ""
}

func (t *Twin) create(pod cluster.Pod) {
	pod.UID, pod.Created, pod.Phase = t.newUID(), t.state.Now, corev1.PodPending
	node := cmp.Or(pod.Node, pod.Spec.NodeName)
	pod.Node = ""
	held := t.addPod(pod)
	if pod.Controller.Custom && !pod.Mirror() || pod.Controller.Kind == cluster.KindStatefulSet {
		t.named[held.Key()] = held
	}
	t.inherit(held)
	if node != "" {
		t.bind(held, node)
	} else {
		t.schedule(held)
	}
}

// admit gives the reason why the API server would not create the pod, if there is one.
func (t *Twin) admit(pod *cluster.Pod) string {
	namespace := t.state.Namespaces[pod.Namespace]
	if namespace.Terminating {
		return beingTerminated(pod.Namespace)
	}
	if namespace.Labels == nil && len(t.webhooks) > 0 {
		namespace.Labels = map[string]string{corev1.LabelMetadataName: pod.Namespace}
	}
	matches := func(selector labels.Selector, set labels.Set) bool { return selector == nil || selector.Matches(set) }
	for _, webhook := range t.webhooks {
		if matches(webhook.NamespaceSelector, namespace.Labels) && matches(webhook.ObjectSelector, pod.Labels) && !t.served(webhook.Service) {
			return fmt.Sprintf("Internal error occurred: failed calling webhook %q: no endpoints available for service %q", webhook.Name, webhook.Service.Name)
		}
	}
	return ""
}

// served takes a Service that it knows nothing of to be working.
func (t *Twin) served(key cluster.Key) bool {
	selector := t.state.Services[key].Selector
	if len(selector) == 0 {
		return true
	}
	for _, pod := range t.state.PodsMatching(key.Namespace, labels.SelectorFromValidatedSet(selector)) {
		if pod.Serving() {
			return true
		}
	}
	return false
}

func (t *Twin) retryRefused() {
	for range t.waiting.length() {
		t.wake(t.waiting.pop())
	}
	for _, retry := range t.refused {
		t.After(tick, retry)
	}
	t.refused = nil
}

func (t *Twin) dryRun(a *cluster.DryRunPod) cluster.Result {
	if len(t.webhooks) == 0 {
		return cluster.Result{}
	}
	for _, pod := range t.state.PodsMatching(a.Source.Namespace, labels.Everything()) {
		if pod.Name != a.Pod {
			continue
		}
		if refusal := t.admit(pod); refusal != "" {
			return failure(cluster.WebhookUnreachable, refusal)
		}
	}
	return cluster.Result{}
}
