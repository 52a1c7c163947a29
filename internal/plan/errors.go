package plan

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"poolmigrate/internal/cluster"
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
	text := Shorten(e.Message)
	if e.Line > 0 {
		text = fmt.Sprintf("line %d: %s", e.Line, text)
	}
	if e.File != "" {
		text = e.File + ": " + text
	}
	return cluster.Printable(text)
}

// RefusedError is a request that is well formed but that no consent makes possible.
type RefusedError struct{ Message string }

func (e *RefusedError) Error() string { return cluster.Printable(Shorten(e.Message)) }

// position is a place in a runbook. It is zero for what came from flags.
type position struct {
	file string
	line int
}

// blame makes an error an InputError about a subject at this place. One that has a line already keeps it.
func (p position) blame(subject string, err error) error {
	var input *InputError
	var refused *RefusedError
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

// Nearest returns the choice that a mistyped name most likely meant, or "" if none is close.
func Nearest(name string, choices []string) string {
	const longestName = 100
	if name = fold(name); name == "" || len(name) > longestName {
		return ""
	}
	best, least := "", utf8.RuneCountInString(name)/3+2
	for _, choice := range choices {
		folded := fold(choice)
		distance := levenshtein.ComputeDistance(name, folded)
		if min(len(name), len(folded)) > 3 && (strings.Contains(folded, name) || strings.Contains(name, folded)) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	return best
}

// fold removes the differences between camelCase, snake_case and kebab-case.
func fold(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "_", ""), "-", "")
}

// suggest ends a message about an unknown name with the nearest choice and the valid ones.
func suggest(name string, choices []string) string {
	const mostListed = 50
	if len(choices) == 0 {
		return "There are none"
	}
	valid := "Choose from: " + cluster.Some(choices, mostListed)
	if nearest := Nearest(name, choices); nearest != "" {
		return fmt.Sprintf("Did you mean %q? %s", nearest, valid)
	}
	return valid
}
