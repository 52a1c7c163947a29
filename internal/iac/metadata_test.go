package iac

import (
	"fmt"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/runbook"
)

func withToken(pool *containerpb.NodePool) { pool.Config.Metadata["api"] = "hunter2" }

func TestAdviceShowsOnlyTheMetadataValuesThatChange(t *testing.T) {
	p := fromFlags(t, stateOf(prod, livePool("web", withToken)), runbook.ChangeFlags{Pool: "web", Set: []string{"config.metadata.api.owner=shop"}})
	wantLines(t, Advise(p, nil, false), `
node_config {
  # in place of UNCHANGED, keep the value that the code has now
  metadata = { "api" = UNCHANGED, "api.owner" = "shop", "disable-legacy-endpoints" = "true" }
}`+refreshThenPlan+`
nodeConfig: {
  // in place of UNCHANGED, keep the value that the code has now
  metadata: { "api": UNCHANGED, "api.owner": "shop", "disable-legacy-endpoints": "true" },
},
pulumi refresh --yes
pulumi preview --expect-no-changes`)
}

func TestDriftNamesAMetadataKeyWithoutItsValues(t *testing.T) {
	const recorded = `/@config/metadata/api="hunter1"`
	p := mustResolve(t, sample(t, updating, "@change/before"+recorded, "@change/after"+recorded), stateOf(prod, livePool("web", withToken)))
	if said := fmt.Sprint(p.Origin.Concerns); !strings.Contains(said, "config.metadata.api") || strings.Contains(said, "hunter") {
		t.Error(said)
	}
}
