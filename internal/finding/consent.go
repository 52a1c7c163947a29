// Package finding holds what the operator has agreed to.
package finding

import (
	"slices"
	"strings"
)

// Consent is the acceptance of one finding.
type Consent struct {
	ID string
	// Covers are the items that the finding listed when it was accepted.
	Covers []string
}

// Everything is the item of a consent that covers whatever its finding lists.
const Everything = "*"

// Consents are all that have been given: the items that are covered, by the finding's ID.
type Consents map[string]map[string]bool

// Add widens the consents by one.
func (c Consents) Add(consent Consent) {
	if c[consent.ID] == nil {
		c[consent.ID] = map[string]bool{}
	}
	for _, item := range consent.Covers {
		c[consent.ID][item] = true
	}
}

// Cover reports whether the finding has been accepted, and each of these items was shown with it.
func (c Consents) Cover(id string, items ...string) bool {
	covered, accepted := c[id]
	return accepted && covered[Everything] || accepted && !slices.ContainsFunc(items, func(item string) bool { return !covered[item] })
}

// Itemized reports whether findings with this ID list items, which can differ from one review to the next. Accepting
// such an ID before it has been shown permits nothing.
func Itemized(id string) bool {
	kind, _, _ := strings.Cut(id, ":")
	return slices.Contains([]string{"empty-dir", "drift", "clone", "in-place-roll", "no-execute"}, kind)
}
