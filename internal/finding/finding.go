// Package finding defines what a review tells the operator, and what the operator has agreed to.
package finding

import (
	"cmp"
	"maps"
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
	// Covers are the items that the message lists, for a kind whose consent holds for those alone.
	Covers []string `json:"covers,omitempty"`
	// SurgeAvoids and RetargetAvoids are set when the finding goes away with --surge or --retarget.
	SurgeAvoids    bool `json:"surgeAvoids,omitempty"`
	RetargetAvoids bool `json:"retargetAvoids,omitempty"`
	// SpareNodes is set when the finding goes away with this value of --spare-nodes.
	SpareNodes *int `json:"spareNodes,omitempty"`
	// NeedsFix is set when accepting the finding lets the run start, but not get past it.
	NeedsFix bool `json:"needsFix,omitempty"`
	// StallsAt is the step at which the rehearsal stalled on it.
	StallsAt string `json:"stallsAt,omitempty"`
}

// Kind is the part of the ID before the colon.
func (f Finding) Kind() Kind { return KindOf(f.ID) }

// As returns the finding with another severity. Only what blocks can need a fix.
func (f Finding) As(severity Severity) Finding {
	f.Severity, f.NeedsFix = severity, f.NeedsFix && severity == Blocker
	return f
}

// In returns the finding with its namespace set.
func (f Finding) In(namespace string) Finding {
	f.Namespace = namespace
	return f
}

// Covering returns the finding with the items that its consent is to cover.
func (f Finding) Covering(items []string) Finding {
	f.Covers = items
	return f
}

// NeedingFix returns the finding with NeedsFix set. Its fix ends with what accepting it would do.
func (f Finding) NeedingFix(ifAccepted string) Finding {
	f.NeedsFix, f.Fix = true, strings.TrimSpace(f.Fix+" "+ifAccepted)
	return f
}

// Stalls reports whether a run that starts with the finding as it is will wait for a person.
func (f Finding) Stalls() bool { return f.NeedsFix || f.StallsAt != "" && !f.Accepted }

// Consent is what accepting the finding gives.
func (f Finding) Consent() Consent { return Consent{ID: f.ID, Covers: f.Covers} }

// Blocks reports whether the finding keeps a run from starting.
func (f Finding) Blocks() bool { return f.Severity == Blocker && !f.Accepted }

// Sorted orders findings for reading: by severity, then namespace, then ID. Of several with one ID it keeps the most
// severe, and among those the first. One that is accepted gives way to one that lists items of its own.
func Sorted(findings []Finding) []Finding {
	rank := map[Severity]int{Blocker: 0, Warning: 1, Note: 2}
	kept := make(map[string]Finding, len(findings))
	for _, f := range findings {
		other, repeated := kept[f.ID]
		switch {
		case !repeated, other.Accepted && !f.Accepted && f.Covers != nil:
			kept[f.ID] = f
		case f.Accepted && !other.Accepted && other.Covers != nil:
		case rank[f.Severity] < rank[other.Severity]:
			kept[f.ID] = f
		}
		// A check and the rehearsal may both find it, and only the rehearsal knows the step.
		if merged := kept[f.ID]; merged.StallsAt == "" {
			if stalled := cmp.Or(other.StallsAt, f.StallsAt); stalled != "" {
				merged.StallsAt, merged.NeedsFix = stalled, other.NeedsFix || f.NeedsFix
				kept[f.ID] = merged
			}
		}
	}
	return slices.SortedFunc(maps.Values(kept), func(a, b Finding) int {
		return cmp.Or(cmp.Compare(rank[a.Severity], rank[b.Severity]), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
	})
}
