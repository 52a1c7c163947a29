package live

import "fmt"

// InputError is a mistake in what the operator gave: a flag, a kubeconfig, or a cluster that does not exist.
type InputError struct{ Message string }

func (e *InputError) Error() string { return e.Message }

// RefusedError means that going on would be unsafe: the kubeconfig is another cluster's, or someone else holds the run.
type RefusedError struct {
	Message string
	// Run is the ID of the run that is in the way, if one is.
	Run string
}

func (e *RefusedError) Error() string { return e.Message }

func badInput(format string, args ...any) error { return &InputError{fmt.Sprintf(format, args...)} }

func refuse(format string, args ...any) error {
	return &RefusedError{Message: fmt.Sprintf(format, args...)}
}
