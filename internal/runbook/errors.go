package runbook

import (
	"errors"
	"fmt"

	"poolmigrate/internal/display"
)

// InputError is a mistake in a change. Its text is one line of limited length, since it may quote a file.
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

// wrap makes an error an InputError about a subject at this place. One that has a line already keeps it.
func (p position) wrap(subject string, err error) error {
	switch input, isInput := errors.AsType[*InputError](err); {
	case err == nil || errors.As(err, new(*display.RefusedError)):
		return err
	case isInput && input.Line > 0:
		return &InputError{File: p.file, Line: input.Line, Message: input.Message}
	case subject == "":
		return &InputError{File: p.file, Line: p.line, Message: err.Error()}
	}
	return &InputError{File: p.file, Line: p.line, Message: subject + ": " + err.Error()}
}
