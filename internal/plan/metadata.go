package plan

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// FieldMetadata is the path of a pool's instance metadata, in which people keep tokens and passwords.
const FieldMetadata = "config.metadata"

// MayBeSecret reports whether the value of a metadata key is kept out of output. GKE puts the one exception on every pool.
func MayBeSecret(key string) bool { return key != "disable-legacy-endpoints" }

// withHiddenMetadata puts a hash in place of each metadata value, so that different values still read as different. The
// hash is short, so that a great many values share it.
func withHiddenMetadata(changes []Change) []Change {
	for i, change := range changes {
		if key, is := strings.CutPrefix(change.Field, FieldMetadata+"."); is && MayBeSecret(key) {
			changes[i].From, changes[i].To = hidden(key, change.From), hidden(key, change.To)
		}
	}
	return changes
}

func hidden(key, value string) string {
	if value == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key + "=" + value))
	return fmt.Sprintf("(hidden, hash %x)", sum[:3])
}
