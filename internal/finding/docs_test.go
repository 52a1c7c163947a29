package finding

import (
	"os"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheManualListsEachKindWithItsSeverities(t *testing.T) {
	manual, err := os.ReadFile("../../docs/findings.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[Kind][]Severity{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\| ([^|]+) \\|").FindAllStringSubmatch(string(manual), -1) {
		for _, word := range regexp.MustCompile("blocker|warning|note").FindAllString(row[2], -1) {
			documented[Kind(row[1])] = append(documented[Kind(row[1])], Severity(word))
		}
	}
	if diff := cmp.Diff(severities, documented); diff != "" {
		t.Errorf("kinds.go (-) and docs/findings.md (+) differ:\n%s", diff)
	}
}
