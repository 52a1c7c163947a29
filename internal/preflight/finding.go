// Package preflight finds what would go wrong in a plan by looking at a cluster.State. It only reads.
package preflight

import (
	"cmp"
	"slices"
	"strings"
)

// Severity says how much a finding matters.
type Severity string

// The severities. Only a blocker that is not accepted stops a run from starting.
const (
	Blocker Severity = "blocker"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Finding is one thing that the operator should know. Its JSON is part of the result and of the journal.
type Finding struct {
	// ID is KIND:SUBJECT, the same from one invocation to the next. A namespaced subject is a cluster.ObjectID.
	ID       string   `json:"id"`
	Severity Severity `json:"severity"`
	Accepted bool     `json:"accepted"`
	// Message names the object and the cause.
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Namespace is the one whose owners should hear of it. It is empty for a finding about a pool or the cluster.
	Namespace string `json:"namespace,omitempty"`
	// SurgeAvoids is set when the finding goes away with --surge.
	SurgeAvoids bool `json:"surgeAvoids,omitempty"`
}

// Kind is the part of the ID before the colon.
func (f Finding) Kind() string {
	kind, _, _ := strings.Cut(f.ID, ":")
	return kind
}

// Blocks reports whether the finding keeps a run from starting.
func (f Finding) Blocks() bool { return f.Severity == Blocker && !f.Accepted }

// Sorted orders findings for reading: by severity, then namespace, then ID. Of several with one ID it keeps the most
// severe, and among those the first.
func Sorted(findings []Finding) []Finding {
	rank := map[Severity]int{Blocker: 0, Warning: 1, Note: 2}
	sorted := slices.SortedStableFunc(slices.Values(findings), func(a, b Finding) int {
		return cmp.Or(cmp.Compare(rank[a.Severity], rank[b.Severity]), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
	})
	seen := make(map[string]bool, len(sorted))
	return slices.DeleteFunc(sorted, func(f Finding) bool {
		repeated := seen[f.ID]
		seen[f.ID] = true
		return repeated
	})
}

func id(kind, subject string) string { return kind + ":" + subject }
