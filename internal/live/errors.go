package live

import (
	"poolmigrate/internal/cluster"
)

// explainedError has a message for the operator, and keeps its cause for the caller to classify.
type explainedError struct {
	message string
	cause   error
}

func (e *explainedError) Error() string { return e.message }
func (e *explainedError) Unwrap() error { return e.cause }

func explainCloud(err error) error { return &explainedError{cloudTrouble(err), err} }

// explainKube tells a request that the API server refused from one that it could not serve.
func explainKube(err error) error {
	switch result := kubeResult(err); {
	case refusedForSize(err):
		return &explainedError{"the API server refused the request as too large: " + result.Message, err}
	case result.Fault == cluster.Invalid, result.Fault == cluster.WebhookDenied, result.Fault == cluster.NamespaceTerminating:
		return &explainedError{"the API server refused the request: " + result.Message, err}
	}
	return &explainedError{kubeTrouble(withoutURL(err)), err}
}
