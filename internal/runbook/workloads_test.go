package runbook

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const workloadsHeader = "apiVersion: poolmigrate/v1\nkind: Runbook\nworkloads:\n"

func TestWorkloadsAreSavedAsTheyWereReadAndTheirChecksStayOutOfTheSettings(t *testing.T) {
	book, err := Parse("r.yaml", []byte(workloadsHeader+
		"- {match: [a/b/c, 'd/*'], healthCheck: secret, moveLast: role=leader, settle: 0s, maxUnavailable: 2, oneAtATime: true, manual: true}\n"))
	if err != nil {
		t.Fatal(err)
	}
	saved, _ := book.YAML()
	again, err := Parse("r.yaml", saved)
	if err != nil {
		t.Fatal(err)
	}
	rule := book.Settings().Workloads[0]
	if diff := cmp.Diff(book.Settings(), again.Settings()); diff != "" || !rule.HealthChecked || *rule.Settle != 0 || again.WorkloadChecks()[rule.Name()] != "secret" {
		t.Errorf("%s\n%+v", diff, rule)
	}
}

func TestAMistakeInWorkloadsIsNamedWithItsLine(t *testing.T) {
	for entry, says := range map[string]string{
		"{match: [etcd]}": "NAMESPACE/KIND/NAME", "{match: []}": "match", "{settle: 1m}": "match", "{match: [a/*], moveLast: 'a b'}": "label selector",
		"{match: [a/*], maxUnavailable: 0}": "manual: true", "{match: [a/*], settle: -1s}": "settle", "{match: [first/*]}": "listed twice",
		"{match: [a/*], oneAtTime: true}": "oneAtATime",
	} {
		_, err := Parse("r.yaml", []byte(workloadsHeader+"- {match: [first/*]}\n- "+entry+"\n"))
		if err == nil || !strings.Contains(err.Error(), says) || !strings.Contains(err.Error(), "5") {
			t.Errorf("%s gives %v", entry, err)
		}
	}
}

func TestOnlyDowntimeIDsThatAreTypedInFullRuleOutASurge(t *testing.T) {
	first := Options{Accept: []string{"downtime:a/deployment/b", "downtime:c/*", "job:a/job/d"}}.Settings()
	resumed := Options{Accept: []string{"downtime:a/deployment/e"}}.Over(first)
	if want := []string{"a/deployment/b", "a/deployment/e"}; !slices.Equal(resumed.NeverTwice, want) {
		t.Errorf("%q, want %q", resumed.NeverTwice, want)
	}
}
