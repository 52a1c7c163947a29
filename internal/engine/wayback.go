package engine

import (
	"fmt"
	"math"
	"strings"

	"poolmigrate/internal/cluster"
)

// WayBack is what a rollback from some point would do. It is worked out by arithmetic, so that it can be kept up to date
// all through a run. The review of a rollback rehearses it.
type WayBack struct {
	// Actions are clauses such as "delete web-tmp", in order. There are none while there is nothing to undo.
	Actions []string `json:"actions"`
	// Estimate is nil if the run's journal has no forecast to go by.
	Estimate *Estimate `json:"estimate,omitempty"`
}

// Estimate is what a rollback should cost.
type Estimate struct {
	Seconds float64 `json:"seconds"`
	// Restarts counts a pod once for each move.
	Restarts int `json:"restarts"`
	// AtMost is set when a drain is half done and its pods were not counted.
	AtMost bool `json:"atMost,omitempty"`
}

const actionsNamed = 8

// String is the way back from here, in full sentences.
func (w *WayBack) String() string { return w.Sentences("A rollback from here") }

// Sentences says what the subject, a rollback, would do and cost.
func (w *WayBack) Sentences(subject string) string {
	if len(w.Actions) == 0 {
		return subject + " would have nothing to undo."
	}
	text := subject + " would " + cluster.Some(w.Actions, actionsNamed) + "."
	if w.Estimate != nil {
		text += " Estimate: " + w.Estimate.String() + "."
	}
	return text
}

// Brief has the cost first, so that a line which is cut short still shows it.
func (w *WayBack) Brief() string {
	switch {
	case len(w.Actions) == 0:
		return "Rollback: nothing to undo yet"
	case w.Estimate == nil:
		return "Rollback: " + strings.Join(w.Actions, ", ")
	}
	return fmt.Sprintf("Rollback (estimate): %s, %s · %s", w.Estimate.minutes(), cluster.Count(w.Estimate.Restarts, "restart"), strings.Join(w.Actions, ", "))
}

func (e *Estimate) String() string {
	restarts := cluster.Count(e.Restarts, "more pod restart")
	switch {
	case e.Restarts == 0:
		restarts = "no pod restart"
	case e.AtMost:
		return "up to about " + e.minutes() + " and " + restarts
	}
	return "about " + e.minutes() + " and " + restarts
}

// minutes is as precise as the estimate deserves.
func (e *Estimate) minutes() string {
	minutes := max(int(math.Round(e.Seconds/60)), 1)
	if minutes < 60 {
		return fmt.Sprintf("%dm", minutes)
	}
	return fmt.Sprintf("%dh%02dm", minutes/60, minutes%60)
}
