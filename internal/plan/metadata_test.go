package plan

import (
	"fmt"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
)

func TestDifferencesHideMetadataValuesButTellThemApart(t *testing.T) {
	with := func(value string) *containerpb.NodePool {
		return &containerpb.NodePool{Config: &containerpb.NodeConfig{Metadata: map[string]string{"api-token": value}}}
	}
	for name, compare := range map[string]func(string, *containerpb.NodePool, *containerpb.NodePool) []Change{"Diff": Diff, "Unmet": Unmet} {
		first, second := compare("web", with("secret-0"), with("secret-1")), compare("web", with("secret-0"), with("secret-2"))
		removed := compare("web", with("secret-0"), &containerpb.NodePool{})
		if all := fmt.Sprint(first, second, removed); len(first)+len(second)+len(removed) != 3 || strings.Contains(all, "secret") {
			t.Fatalf("%s gives %s", name, all)
		}
		if first[0].Field != "config.metadata.api-token" || first[0].From != second[0].From || first[0].To == second[0].To || removed[0].To != "" {
			t.Errorf("%s gives %v, %v and %v", name, first, second, removed)
		}
	}
}
