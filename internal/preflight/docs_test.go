package preflight_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEveryKindOfFindingIsDocumented(t *testing.T) {
	// A kind is declared as a constant, or written at the start of an ID.
	declaration := regexp.MustCompile(`(?m)^\s*(?:const )?(?:[kK]ind[A-Z]\w*\s+=|\w+\s+Kind =) "([a-z-]+)"|(?:ID|Finding):\s+"([a-z-]+):"`)
	manual, err := os.ReadFile("../../docs/findings.md")
	if err != nil {
		t.Fatal(err)
	}
	kinds := 0
	for _, dir := range []string{".", "../drain", "../iac", "../plan", "../../steps"} {
		files, _ := filepath.Glob(filepath.Join(dir, "*.go"))
		for _, file := range files {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
				if strings.HasSuffix(file, "_test.go") {
					break
				}
				kinds++
				if kind := match[1] + match[2]; !strings.Contains(string(manual), "\n| `"+kind+"` |") {
					t.Errorf("docs/findings.md has no row for %q of %s", kind, file)
				}
			}
		}
	}
	if rows := strings.Count(string(manual), "\n| `"); kinds < rows/2 {
		t.Errorf("found only %d kinds for %d rows, so the search is broken", kinds, rows)
	}
}
