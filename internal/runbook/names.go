package runbook

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"poolmigrate/internal/plan"
)

const (
	// GKE's error says "less than 40" and Terraform makes names of 40, so we accept 40 and make 39 at most.
	longestAcceptedName = 40
	longestMadeName     = 39
	suffixLength        = 6
	nameRule            = "lowercase letters, digits and hyphens, starting with a letter"
)

var (
	namePattern   = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)
	suffixPattern = regexp.MustCompile(fmt.Sprintf(`^[0-9a-f]{%d}$`, suffixLength))
)

func checkNewName(name string) error {
	if name != "" && (!namePattern.MatchString(name) || len(name) > longestAcceptedName) {
		return fmt.Errorf("%q cannot name a pool: use at most %d %s and not ending in a hyphen", name, longestAcceptedName, nameRule)
	}
	return nil
}

func checkNamePrefix(prefix string) error {
	if longest := longestMadeName - suffixLength; prefix != "" && (!namePattern.MatchString(prefix+"0") || len(prefix) > longest) {
		return fmt.Errorf("%q cannot start the name of a pool: use at most %d %s", prefix, longest, nameRule)
	}
	return nil
}

// takenNames are those of the cluster's pools, and those that a plan has given out.
type takenNames map[string]bool

func (t takenNames) claim(candidate func(attempt int) string) string {
	for attempt := 1; ; attempt++ {
		if name := candidate(attempt); !t[name] {
			t[name] = true
			return name
		}
	}
}

// temporary names a pool's temporary pool: web-tmp, or web-tmp2 if that is taken.
func (t takenNames) temporary(pool string) string {
	return t.claim(func(attempt int) string {
		suffix := "-tmp"
		if attempt > 1 {
			suffix += strconv.Itoa(attempt)
		}
		return plan.ShortenName(pool, longestMadeName-len(suffix)) + suffix
	})
}

// prefixed makes a name from the pool that is replaced, not from chance, so that a run uses the name that its plan showed.
func (t takenNames) prefixed(prefix string, original *plan.Pool) string {
	return t.claim(func(attempt int) string {
		sum := sha256.Sum256(fmt.Append(nil, original.Name, original.Identity, attempt))
		return fmt.Sprintf("%s%x", prefix, sum[:suffixLength/2])
	})
}

// madeFromPrefix reports whether prefixed could have made a name.
func madeFromPrefix(prefix, name string) bool {
	suffix, found := strings.CutPrefix(name, prefix)
	return found && prefix != "" && suffixPattern.MatchString(suffix)
}
