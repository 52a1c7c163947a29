package plan

import (
	"crypto/rand"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// NewRunID returns an ID such as web-20261225-k3f9. It is valid as a resource label's value and in an object's name.
func NewRunID(p *Plan, now time.Time) string {
	const longestSubject, randomLength = 40, 4
	subject := "run"
	switch {
	case len(p.Pools) == 1:
		subject = p.Pools[0].Name
	case len(p.Pools) == 0 && len(p.Groups) > 0:
		subject = p.Groups[0].Name.Name
	case len(validation.IsDNS1035Label(p.Cluster.Name)) == 0:
		subject = p.Cluster.Name
	}
	return ShortenName(subject, longestSubject) + now.UTC().Format("-20060102-") + strings.ToLower(rand.Text()[:randomLength])
}

// ShortenName cuts a name to a length, and keeps it from ending in a hyphen.
func ShortenName(name string, length int) string {
	return strings.TrimRight(name[:min(len(name), length)], "-")
}
