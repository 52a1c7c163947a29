package tui

import (
	"cmp"

	"poolmigrate/internal/finding"
)

// askReason asks why something is accepted. It offers the reason that it has already, or else the one given last, so
// that many findings with one reason take an Enter each. A loss of data has a reason of its own.
func (a *root) askReason(task *Task, kind finding.Kind, title, subject, present string, accept func(reason string)) {
	offer, text := cmp.Or(present, a.lastReason, task.Reason), "Why? It goes into the journal and the report, and may be left empty."
	if kind.LosesData() {
		offer = present
	}
	if offer != "" {
		text = "Why? Enter keeps this reason, and typing replaces it."
	}
	a.prompt(title, subject+"\n"+text, offer, func(reason string) error {
		if !kind.LosesData() {
			a.lastReason = reason
		}
		accept(reason)
		return nil
	})
	a.dialog.field.offered = true
}
