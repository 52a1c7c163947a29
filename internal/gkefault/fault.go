// Package gkefault translates what GKE and Compute answer into the program's own terms. It does no I/O.
//
// GKE uses one code for several causes and rewords its messages over the years, so every rule here matches the code
// first and then a short phrase, in any case.
package gkefault

import (
	"net/http"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
)

// Of classifies the error of a GKE call and returns GKE's own text. Both are empty for a nil error.
// What it does not recognize is cluster.Unknown, because the call may then have had an effect.
func Of(err error) (cluster.Fault, string) {
	if err == nil {
		return "", ""
	}
	reply := status.Convert(err)
	return classify(reply), reply.Message()
}

func classify(reply *status.Status) cluster.Fault {
	text := reply.Message()
	switch reply.Code() {
	case codes.FailedPrecondition:
		if hasReason(reply, "CLUSTER_ALREADY_HAS_OPERATION") || says(text, "incompatible operation", "is currently", "try again") {
			return cluster.Busy
		}
		return cluster.Invalid
	case codes.ResourceExhausted:
		switch {
		case says(text, "too many operations", "concurrent operations"):
			return cluster.Busy
		case lacksQuota(text):
			return cluster.NoQuota
		}
		return cluster.Throttled
	case codes.PermissionDenied:
		if lacksQuota(text) {
			return cluster.NoQuota
		}
		return cluster.Forbidden
	case codes.AlreadyExists:
		return cluster.Exists
	case codes.NotFound:
		return cluster.Gone
	case codes.Aborted:
		return cluster.Conflict
	case codes.Unauthenticated:
		return cluster.Unauthenticated
	case codes.InvalidArgument, codes.OutOfRange, codes.Unimplemented:
		return cluster.Invalid
	}
	return cluster.Unknown
}

// OfCompute classifies a refusal by the Compute API, from its HTTP status and the reason of its first error.
func OfCompute(code int, reason string) cluster.Fault {
	switch {
	case says(reason, "rateLimitExceeded"), code == http.StatusTooManyRequests:
		return cluster.Throttled
	case says(reason, "quotaExceeded", "quota_exceeded"):
		return cluster.NoQuota
	case says(reason, "resourceNotReady"):
		return cluster.Busy
	}
	switch code {
	case http.StatusUnauthorized:
		return cluster.Unauthenticated
	case http.StatusForbidden:
		return cluster.Forbidden
	case http.StatusNotFound:
		return cluster.Gone
	case http.StatusConflict:
		return cluster.Exists
	case http.StatusPreconditionFailed:
		return cluster.Conflict
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return cluster.Invalid
	}
	return cluster.Unknown
}

// lacksQuota tells a shortage of machines, disks or addresses from a limit on the rate of requests.
func lacksQuota(text string) bool {
	return says(text, "quota to satisfy", "GCE_QUOTA_EXCEEDED") || says(text, "insufficient") && says(text, "quota") ||
		says(text, "quota '") && says(text, "exceeded.")
}

func says(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, strings.ToLower(phrase)) })
}

func hasReason(reply *status.Status, reason string) bool {
	for _, detail := range reply.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetReason() == reason {
			return true
		}
	}
	return false
}
