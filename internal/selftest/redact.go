package selftest

import (
	"regexp"

	"poolmigrate/internal/cluster"
)

// redactor takes names out of what Google answers, so that a report can be published.
type redactor struct{ patterns []replacement }

type replacement struct {
	pattern *regexp.Regexp
	with    string
}

func newRedactor(ref cluster.Ref) *redactor {
	word := func(name string) *regexp.Regexp { return regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\b`) }
	return &redactor{[]replacement{
		{regexp.MustCompile(`[-\w.+]+@[-\w.]*\w`), "ACCOUNT"},
		// A Shared VPC's host and the owner of a key or a reservation are projects too.
		{regexp.MustCompile(`(?i)\b(projects?/|projects? ['"]|project=)[-\w.:]*\w`), "${1}PROJECT"},
		{regexp.MustCompile(`\b(clusters|networks|subnetworks|keyRings|cryptoKeys|reservations|instances|instanceGroupManagers)/[-\w]+`), "$1/NAME"},
		{regexp.MustCompile(`(?i)\b(project:? )[a-z][a-z0-9]*[-0-9][-a-z0-9]*`), "${1}PROJECT"},
		{word(ref.Project), "PROJECT"},
		// These start with the cluster's name, cut short.
		{regexp.MustCompile(`\bgke-[a-z][-a-z0-9]*`), "NAME"},
		{word(ref.Name), "CLUSTER"},
		{regexp.MustCompile(`\b\d{10,}\b`), "NUMBER"},
	}}
}

func (r *redactor) redact(text string) string {
	for _, each := range r.patterns {
		text = each.pattern.ReplaceAllString(text, each.with)
	}
	return text
}
