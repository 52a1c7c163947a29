package tui

import (
	"context"
	"errors"
)

// Show takes over the terminal until the operator leaves or ctx ends, which stops a run cleanly. An error comes with
// the Ending so far: it is the terminal's, or that of a first Review or an unasked Start, unwrapped.
func Show(context.Context, Options) (Ending, error) {
	return Ending{}, errors.New("this build has no screen: use -o text")
}
