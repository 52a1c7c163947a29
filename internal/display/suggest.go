package display

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the choice that a mistyped name most likely meant, or "" if none is close.
func Nearest(name string, choices []string) string {
	const longestName = 100
	if name = Fold(name); name == "" || len(name) > longestName {
		return ""
	}
	best, least := "", utf8.RuneCountInString(name)/3+2
	for _, choice := range choices {
		folded := Fold(choice)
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

// Fold removes the differences between camelCase, snake_case and kebab-case.
func Fold(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "_", ""), "-", "")
}

// Suggest ends a message about an unknown name with the nearest choice and the valid ones.
func Suggest(name string, choices []string) string {
	const mostListed = 50
	if len(choices) == 0 {
		return "There are none"
	}
	valid := "Choose from: " + Some(choices, mostListed)
	if nearest := Nearest(name, choices); nearest != "" {
		return fmt.Sprintf("Did you mean %q? %s", nearest, valid)
	}
	return valid
}
