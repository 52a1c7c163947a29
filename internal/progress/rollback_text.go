package progress

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"poolmigrate/internal/display"
)

// RollbackEstimate is what a rollback from some point would do. It is worked out by arithmetic, so that it can be kept up to date
// all through a run. The review of a rollback rehearses it.
type RollbackEstimate struct {
	// Actions are clauses such as "delete web-tmp", in order. There are none while there is nothing to undo.
	Actions []string `json:"actions"`
	// Estimate is nil if the run's journal has no forecast to go by.
	Estimate *RollbackCost `json:"estimate,omitempty"`
}

// RollbackCost is what a rollback should cost.
type RollbackCost struct {
	Seconds float64 `json:"seconds"`
	// Restarts counts a pod once for each move.
	Restarts int `json:"restarts"`
	// AtMost is set when a drain is half done and its pods were not counted.
	AtMost bool `json:"atMost,omitempty"`
}

const actionsNamed = 8

// String is the rollback from here, in full sentences.
func (w *RollbackEstimate) String() string { return w.Sentences("A rollback from here") }

// Sentences says what the subject, a rollback, would do and cost.
func (w *RollbackEstimate) Sentences(subject string) string {
	if len(w.Actions) == 0 {
		return subject + " would have nothing to undo."
	}
	text := subject + " would " + display.Some(w.Actions, actionsNamed) + "."
	if w.Estimate != nil {
		text += " Estimate: " + w.Estimate.String() + "."
	}
	return text
}

// Brief has the cost first, so that a line which is cut short still shows it.
func (w *RollbackEstimate) Brief() string {
	switch {
	case len(w.Actions) == 0:
		return "Rollback: nothing to undo yet"
	case w.Estimate == nil:
		return "Rollback: " + strings.Join(w.Actions, ", ")
	}
	return fmt.Sprintf("Rollback (estimate): %s, %s · %s", w.Estimate.minutes(), display.Count(w.Estimate.Restarts, "restart"), strings.Join(w.Actions, ", "))
}

func (e *RollbackCost) String() string {
	restarts := display.Count(e.Restarts, "more pod restart")
	switch {
	case e.Restarts == 0:
		restarts = "no pod restart"
	case e.AtMost:
		return "up to about " + e.minutes() + " and " + restarts
	}
	return "about " + e.minutes() + " and " + restarts
}

// minutes is as precise as the estimate deserves.
func (e *RollbackCost) minutes() string {
	minutes := max(int(math.Round(e.Seconds/60)), 1)
	if minutes < 60 {
		return fmt.Sprintf("%dm", minutes)
	}
	return fmt.Sprintf("%dh%02dm", minutes/60, minutes%60)
}

// readsLike reports whether another estimate, which may be nil, is the same to the precision at which it is shown.
func (w *RollbackEstimate) readsLike(other *RollbackEstimate) bool {
	if other == nil || !slices.Equal(w.Actions, other.Actions) {
		return false
	}
	return w.Estimate == nil || w.Estimate.Restarts == other.Estimate.Restarts && w.Estimate.minutes() == other.Estimate.minutes()
}
