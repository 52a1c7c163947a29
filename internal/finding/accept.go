package finding

import (
	"fmt"
	"poolmigrate/internal/display"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Accept marks the findings that the patterns match now. A * stands for any text, slashes included. It returns the
// findings with a warning for each pattern that matched nothing, and those of the missed patterns that are exact IDs:
// they are kept, since some findings come up only during a run.
func Accept(findings []Finding, patterns []string) (marked []Finding, later []string) {
	marked = slices.Clone(findings)
	for _, pattern := range slices.Compact(slices.Sorted(slices.Values(patterns))) {
		matches, matched := Matcher(pattern), false
		for i, finding := range findings {
			if matches(finding.ID) {
				marked[i].Accepted, matched = true, true
			}
		}
		if matched {
			continue
		}
		if !strings.Contains(pattern, "*") && !KindOf(pattern).Itemized() {
			later = append(later, pattern)
		}
		marked = append(marked, unmatched(pattern, findings))
	}
	return Sorted(marked), later
}

// Matcher returns the test for a pattern in which a * stands for any text.
func Matcher(pattern string) func(string) bool {
	parts := strings.Split(strings.ToValidUTF8(pattern, "?"), "*")
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(part)
	}
	return regexp.MustCompile("(?s)^" + strings.Join(parts, ".*") + "$").MatchString
}

func unmatched(pattern string, findings []Finding) Finding {
	warning := UnmatchedAccept.New(pattern,
		fmt.Sprintf("No finding has the ID %q. It is kept, and counts if such a finding comes up during the run.", pattern),
		"Remove it if it is no longer needed.")
	switch {
	case strings.Contains(pattern, "*"):
		warning.Message = fmt.Sprintf("The pattern %q matches no finding, so it accepts nothing, now or during the run.", pattern)
	case KindOf(pattern).Itemized():
		warning.Message = fmt.Sprintf("No finding has the ID %q. Its consent covers only what has been shown, so it accepts nothing.", pattern)
	}
	if nearest := Nearest(pattern, display.Each(findings, func(f Finding) string { return f.ID })); nearest != "" {
		warning.Message += " The nearest ID is " + nearest + "."
		warning.Fix = "Correct it, or remove it if it is no longer needed."
	}
	return warning
}

// Nearest is the ID that differs least from a pattern, or "" if there is none.
func Nearest(pattern string, ids []string) string {
	nearest, least := "", 0
	for _, id := range ids {
		if distance := levenshtein.ComputeDistance(pattern, id); nearest == "" || distance < least {
			nearest, least = id, distance
		}
	}
	return nearest
}
