package live

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"poolmigrate/internal/cluster"
)

// mayCreatePods asks once for each namespace, so that a run without the right leaves no refusals in the audit log.
func (c *Client) mayCreatePods(ctx context.Context, namespace string) (bool, error) {
	for _, where := range []string{metav1.NamespaceAll, namespace} {
		allowed, err := c.podCreation.get(where, func() (bool, error) {
			return c.allowed(ctx, authv1.ResourceAttributes{Verb: "create", Resource: "pods", Namespace: where})
		})
		if allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}

// createPod has the fault Unchecked, with no message, if we may not create pods.
func (c *Client) createPod(ctx context.Context, pod *corev1.Pod, dryRun bool) cluster.Result {
	if allowed, err := c.mayCreatePods(ctx, pod.Namespace); err != nil {
		return cluster.Result{Fault: cluster.NotSent, Message: withoutURL(err).Error()}
	} else if !allowed {
		return unchecked("")
	}
	request := c.kube.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Param("fieldManager", userAgent).Body(pod)
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return creationResult(request.MaxRetries(0).Timeout(kubeWriteLimit).Do(ctx).Error())
}

func (c *Client) dryRunPod(ctx context.Context, action *cluster.DryRunPod) cluster.Result {
	if allowed, err := c.mayCreatePods(ctx, action.Source.Namespace); err == nil && !allowed {
		return unchecked("")
	}
	source, err := c.readWhole(ctx, action.Kind, action.Source)
	switch {
	case err != nil:
		return cluster.Result{Fault: cluster.Unknown, Message: withoutURL(err).Error()}
	case source == nil:
		return unchecked(action.Kind + " " + action.Source.String() + " has gone")
	}
	result := c.createPod(ctx, replacementOf(source, action), true)
	// A pod that has been admitted once has what webhooks add, which they may add again.
	artefact := action.Kind == cluster.KindPod && result.Fault == cluster.Invalid
	if artefact || result.Fault == cluster.WebhookDenied && c.refusesUs(ctx, result.Message) {
		result.Fault = cluster.Unchecked
	}
	return result
}

// readWhole reads an object with all that the State leaves out. It lists, since a run's role has no get.
func (c *Client) readWhole(ctx context.Context, kind string, key cluster.Key) (runtime.Object, error) {
	client := c.kube.AppsV1().RESTClient()
	if kind == cluster.KindPod || kind == cluster.KindReplicationController {
		client = c.kube.CoreV1().RESTClient()
	}
	list, err := client.Get().Namespace(key.Namespace).Resource(strings.ToLower(kind)+"s").
		Param("fieldSelector", fields.OneTermEqualSelector(metav1.ObjectNameField, key.Name).String()).Timeout(kubeCallLimit).Do(ctx).Get()
	if err != nil {
		return nil, err
	}
	items, err := meta.ExtractList(list)
	if len(items) == 0 {
		return nil, err
	}
	return items[0], nil
}

// replacementOf builds a pod as GetPodFromTemplate does in the controllers.
func replacementOf(source runtime.Object, action *cluster.DryRunPod) *corev1.Pod {
	var template corev1.PodTemplateSpec
	owner := source.(metav1.Object)
	controller := &metav1.OwnerReference{APIVersion: "apps/v1", Kind: action.Kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}
	switch source := source.(type) {
	case *appsv1.Deployment:
		template = source.Spec.Template
	case *appsv1.ReplicaSet:
		template = source.Spec.Template
	case *appsv1.DaemonSet:
		template = source.Spec.Template
	case *appsv1.StatefulSet:
		template = source.Spec.Template
		for _, claim := range source.Spec.VolumeClaimTemplates {
			others := slices.DeleteFunc(template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name })
			template.Spec.Volumes = slices.Concat(others, []corev1.Volume{{Name: claim.Name, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + action.Pod},
			}}})
		}
	case *corev1.ReplicationController:
		template, controller.APIVersion = *source.Spec.Template, "v1"
	case *corev1.Pod:
		template = corev1.PodTemplateSpec{ObjectMeta: source.ObjectMeta, Spec: source.Spec}
		// Admission sets these, and refuses a pod that comes with other values.
		template.Spec.NodeName, template.Spec.Priority, template.Spec.PreemptionPolicy, template.Spec.Overhead, template.Spec.EphemeralContainers = "", nil, nil, nil, nil
		if ref := metav1.GetControllerOf(source); ref != nil {
			controller, ref.BlockOwnerDeletion = ref, nil
		}
	}
	return &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: owner.GetNamespace(), GenerateName: owner.GetName() + "-", Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{*controller},
	}}
}

// The API server names what refused a request only in its message.
var (
	refusingPolicy  = regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'`)
	refusingWebhook = regexp.MustCompile(`admission webhook "([^"]+)"`)
	// aboutCaller matches a CEL expression that depends on who sends the request.
	aboutCaller = regexp.MustCompile(`\buserInfo\b|\bauthorizer\b`)
)

// refusesUs reports whether a denial may be meant for the operator, so that a controller would not get it. What cannot
// be read counts against the pod.
func (c *Client) refusesUs(ctx context.Context, denial string) bool {
	if self, err := c.kube.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}); err == nil {
		if name := self.Status.UserInfo.Username; name != "" && regexp.MustCompile(`(^|[\s"'(])`+regexp.QuoteMeta(name)+`($|[\s"'),:]|\.( |$))`).MatchString(denial) {
			return true
		}
	}
	registration := c.kube.AdmissionregistrationV1()
	if named := refusingPolicy.FindStringSubmatch(denial); named != nil {
		policy, err := registration.ValidatingAdmissionPolicies().Get(ctx, named[1], metav1.GetOptions{})
		return err == nil && aboutCaller.MatchString(fmt.Sprint(policy.Spec.MatchConditions, policy.Spec.Variables, policy.Spec.Validations))
	}
	named, found := refusingWebhook.FindStringSubmatch(denial), false
	note := func(name string, conditions []admissionv1.MatchCondition) {
		found = found || named != nil && name == named[1] && aboutCaller.MatchString(fmt.Sprint(conditions))
	}
	_, _ = eachListed(ctx, registration.RESTClient(), "validatingwebhookconfigurations", func(config *admissionv1.ValidatingWebhookConfiguration) {
		for _, hook := range config.Webhooks {
			note(hook.Name, hook.MatchConditions)
		}
	})
	_, _ = eachListed(ctx, registration.RESTClient(), "mutatingwebhookconfigurations", func(config *admissionv1.MutatingWebhookConfiguration) {
		for _, hook := range config.Webhooks {
			note(hook.Name, hook.MatchConditions)
		}
	})
	return found
}
