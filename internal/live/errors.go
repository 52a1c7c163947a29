package live

import (
	"fmt"

	"poolmigrate/internal/cluster"
)

// InputError is a mistake in what the operator gave: a flag, a kubeconfig, or a cluster that does not exist.
type InputError struct{ Message string }

func (e *InputError) Error() string { return e.Message }

// RefusedError means that going on would be unsafe: the kubeconfig is another cluster's, or someone else holds the run.
type RefusedError struct {
	Message string
	// Run is the ID of the run that is in the way, if one is.
	Run string
	// Advised is set when the message says how to go on, and a plain resume or rollback would be refused too.
	Advised bool
}

func (e *RefusedError) Error() string { return e.Message }

func badInput(format string, args ...any) error { return &InputError{fmt.Sprintf(format, args...)} }

func refuse(format string, args ...any) error {
	return &RefusedError{Message: fmt.Sprintf(format, args...)}
}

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
