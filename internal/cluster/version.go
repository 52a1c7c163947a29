package cluster

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// VersionNumbers are the numbers of a GKE version: 1, 33, 5 and 1308000 for 1.33.5-gke.1308000.
func VersionNumbers(version string) []int {
	var numbers []int
	for digits := range strings.FieldsFuncSeq(version, func(r rune) bool { return !unicode.IsDigit(r) }) {
		number, _ := strconv.Atoi(digits) // One that overflows is the largest.
		numbers = append(numbers, number)
	}
	return numbers
}

// CompareVersions orders GKE versions from old to new.
func CompareVersions(a, b string) int { return slices.Compare(VersionNumbers(a), VersionNumbers(b)) }

// NewestFirst returns the versions in that order, each once.
func NewestFirst(versions []string) []string {
	return slices.Compact(slices.SortedFunc(slices.Values(versions), func(a, b string) int { return CompareVersions(b, a) }))
}
