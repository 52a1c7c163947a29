package runbook

import (
	"errors"
	"fmt"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// InputError is a mistake in a flag or a file, or the name of something that does not exist.
type InputError struct {
	// File and Line are set for a mistake in a runbook.
	File string
	Line int
	// Message names the cause and the fix.
	Message string
}

func (e *InputError) Error() string {
	text := display.Shorten(e.Message)
	if e.Line > 0 {
		text = fmt.Sprintf("line %d: %s", e.Line, text)
	}
	if e.File != "" {
		text = e.File + ": " + text
	}
	return display.Printable(text)
}

// position is a place in a runbook. It is zero for what came from flags.
type position struct {
	file string
	line int
}

// blame makes an error an InputError about a subject at this place. One that has a line already keeps it.
func (p position) blame(subject string, err error) error {
	var input *InputError
	var refused *plan.RefusedError
	switch {
	case err == nil || errors.As(err, &refused):
		return err
	case errors.As(err, &input) && input.Line > 0:
		return &InputError{File: p.file, Line: input.Line, Message: input.Message}
	case subject == "":
		return &InputError{File: p.file, Line: p.line, Message: err.Error()}
	}
	return &InputError{File: p.file, Line: p.line, Message: subject + ": " + err.Error()}
}
