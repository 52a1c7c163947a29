package display

import "fmt"

// InputError is a mistake in what the operator gave: a flag, a kubeconfig, or the name of something that does not exist.
type InputError struct{ Message string }

func (e *InputError) Error() string { return e.Message }

// BadInput returns an *InputError.
func BadInput(format string, args ...any) error { return &InputError{fmt.Sprintf(format, args...)} }

// RefusedError is a refusal to start what is well formed, because it would be unsafe or cannot be done.
type RefusedError struct {
	Message string
	// Run is the ID of the run that is in the way, if one is.
	Run string
	// Advised is set when the message says how to go on, and a plain resume or rollback would be refused too.
	Advised bool
	// Next are the ways forward.
	Next []Advice
}

func (e *RefusedError) Error() string { return e.Message }

// Refuse returns a *RefusedError.
func Refuse(format string, args ...any) error {
	return &RefusedError{Message: fmt.Sprintf(format, args...)}
}
