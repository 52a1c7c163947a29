package finding

import (
	"slices"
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
	notShown := func(item string) bool { return !covered[item] && !covered[Everything] }
	return accepted && !slices.ContainsFunc(items, notShown)
}

// ConsentsOf lists the consents to the accepted findings, and to some IDs that have no finding yet.
func ConsentsOf(findings []Finding, later []string) []Consent {
	var consents []Consent
	for _, f := range findings {
		if f.Accepted {
			consents = append(consents, f.Consent())
		}
	}
	for _, id := range later {
		consents = append(consents, Consent{ID: id})
	}
	return consents
}
