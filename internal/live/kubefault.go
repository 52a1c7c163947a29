package live

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"poolmigrate/internal/cluster"
)

// kubeResult tells the API server's replies apart. One status code stands for several causes, above all for evictions.
func kubeResult(err error) cluster.Result {
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return cluster.Result{}
	case isLoginError(err):
		return cluster.Result{Fault: cluster.Unauthenticated, Message: withoutURL(err).Error()}
	case !answered:
		return cluster.Result{Fault: cluster.Unknown, Message: withoutURL(err).Error()}
	}
	reply := refusal.Status()
	if reply.Details == nil {
		reply.Details = &metav1.StatusDetails{}
	}
	message := cmp.Or(reply.Message, http.StatusText(int(reply.Code)))
	for _, cause := range reply.Details.Causes {
		if cause.Type == policyv1.DisruptionBudgetCause {
			message += " " + cause.Message
		}
	}
	return cluster.Result{Fault: kubeFault(reply), Message: message}
}

func kubeFault(reply metav1.Status) cluster.Fault {
	says := func(phrase string) bool { return strings.Contains(reply.Message, phrase) }
	because := func(kind metav1.CauseType) bool {
		return slices.ContainsFunc(reply.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Type == kind })
	}
	// A webhook chooses its own code, so its refusals are recognized before any code is.
	switch {
	case says("admission webhook") && says("denied the request"), says("ValidatingAdmissionPolicy") && says("denied request"):
		return cluster.WebhookDenied
	case says("failed calling webhook"):
		return cluster.WebhookUnreachable
	case because(corev1.NamespaceTerminatingCause):
		return cluster.NamespaceTerminating
	case says("more than one PodDisruptionBudget"):
		return cluster.PDBsOverlap
	case because(policyv1.DisruptionBudgetCause) && reply.Code == http.StatusTooManyRequests && reply.Details.RetryAfterSeconds == 0:
		return cluster.PDBSpent
	case because(policyv1.DisruptionBudgetCause), says("pdb disruptions allowed is negative"), says("DisruptedPods map too big"):
		return cluster.PDBStale
	case reply.Code == http.StatusUnprocessableEntity && failedPrecondition(reply):
		return cluster.Conflict
	case reply.Code >= http.StatusInternalServerError:
		return cluster.Unknown
	}
	return cmp.Or(faultsByCode[reply.Code], cluster.Invalid)
}

// refusedForSize recognizes the limits on the body of a request, on a field, and on an object in etcd. The API server
// passes on the last as an internal error, with only etcd's or gRPC's text to tell it by.
func refusedForSize(err error) bool {
	if apierrors.IsRequestEntityTooLargeError(err) || apierrors.HasStatusCause(err, metav1.CauseTypeTooLong) {
		return true
	}
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && (strings.Contains(refusal.ErrStatus.Message, "etcdserver: request is too large") ||
		strings.Contains(refusal.ErrStatus.Message, "message larger than max"))
}

// failedPrecondition recognizes a patch that was meant for another UID, and a JSON patch whose test failed. The server
// gives no cause for the latter, while it names a field for anything that is invalid.
func failedPrecondition(reply metav1.Status) bool {
	aboutUID := func(cause metav1.StatusCause) bool { return cause.Field == "metadata.uid" }
	aboutField := func(cause metav1.StatusCause) bool { return cause.Field != "" }
	return slices.ContainsFunc(reply.Details.Causes, aboutUID) || !slices.ContainsFunc(reply.Details.Causes, aboutField)
}

var faultsByCode = map[int32]cluster.Fault{
	http.StatusUnauthorized:    cluster.Unauthenticated,
	http.StatusForbidden:       cluster.Forbidden,
	http.StatusNotFound:        cluster.Gone,
	http.StatusRequestTimeout:  cluster.Unknown,
	http.StatusConflict:        cluster.Conflict,
	http.StatusTooManyRequests: cluster.Throttled,
}

// exceededQuota is how CheckRequest in the ResourceQuota plugin refuses. It gives no cause that could be read instead.
var exceededQuota = regexp.MustCompile(`exceeded quota: \S+, requested: \S+, used: (\S+), limited: (\S+)`)

// creationResult is kubeResult for the creation of a pod.
func creationResult(err error) cluster.Result {
	result := kubeResult(err)
	switch quota := exceededQuota.FindStringSubmatch(result.Message); {
	case quota != nil && result.Fault == cluster.Forbidden && !exceeds(quota[1], quota[2]):
		result.Fault = cluster.NoQuota
	case apierrors.IsBadRequest(err) && strings.Contains(result.Message, "does not support dry run"):
		result.Fault = cluster.Unchecked
	}
	return result
}

// exceeds compares two lists such as cpu=2,pods=3. Where more is used than allowed, even the room that a pod frees is
// not enough for its replacement.
func exceeds(used, limited string) bool {
	amounts, _ := labels.ConvertSelectorToLabelsMap(used)
	limits, _ := labels.ConvertSelectorToLabelsMap(limited)
	for name, text := range amounts {
		amount, _ := resource.ParseQuantity(text)
		if limit, err := resource.ParseQuantity(limits[name]); err == nil && amount.Cmp(limit) > 0 {
			return true
		}
	}
	return false
}
