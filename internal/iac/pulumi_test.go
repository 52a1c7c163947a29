package iac

import (
	"slices"
	"testing"

	"poolmigrate/internal/runbook"
)

const (
	preview = "pulumi/replace"
	poolURN = "urn:pulumi:dev::infra::gcp:container/nodePool:NodePool::web"
)

func TestPreviewReadsLikeAPlan(t *testing.T) {
	const bucket = "left urn:pulumi:dev::infra::gcp:storage/bucket:Bucket::logs"
	changes := []string{"web config.machineType = n2-standard-8", "web config.spot = true"}
	secret := []string{`@old/nodeConfig/metadata={"token":"[secret]"}`, `@new/nodeConfig/metadata={"token":"[secret]"}`}
	for name, c := range map[string]struct{ edits, want []string }{
		"as it is":               {},
		"no detailed diff":       {edits: []string{`steps/2/detailedDiff=null`}},
		"in a component":         {edits: []string{`steps/2/urn="urn:pulumi:dev::infra::acme:gke:Pools$gcp:container/nodePool:NodePool::web"`}},
		"auto-named":             {edits: []string{`@new/name="web-5d6e7f8"`, `@new/__defaults=["name"]`}},
		"unchanged secret":       {edits: secret},
		"computed input removed": {edits: []string{`@new/nodeConfig/labels=`, `@new/initialNodeCount=`}},
		"replacement steps": {edits: []string{
			`steps/0={"op":"delete-replaced","urn":"` + poolURN + `","oldState":{"inputs":{}}}`, `steps/3={"op":"create-replacement","urn":"` + poolURN + `"}`}},
		"plural name": {[]string{`@new/nodeConfig/taints=[{"__defaults":[],"key":"k","value":"v","effect":"NO_EXECUTE"}]`},
			[]string{changes[0], "web config.taints = k=v:NoExecute", changes[1]}},
		"new false": {[]string{`@new/management={"autoRepair":false}`}, append(slices.Clone(changes), "web management.autoRepair = false")},
	} {
		t.Run(name, func(t *testing.T) {
			want := c.want
			if want == nil {
				want = slices.Clone(changes)
			}
			p := mustResolve(t, sample(t, preview, c.edits...), stateOf(prod, livePool("web")))
			wantOutline(t, p, append(want, bucket)...)
		})
	}
}

func TestPreviewPlaceholdersNeverReachGKE(t *testing.T) {
	for want, edits := range map[string][]string{
		"nodeConfig.serviceAccount is not known": {`@new/nodeConfig/serviceAccount="04da6b54-80e4-46f7-96ec-b56ff0331ba9"`},
		"nodeConfig is not known":                {`@new/nodeConfig="04da6b54-80e4-46f7-96ec-b56ff0331ba9"`},
		"nodeConfig.labels.team is secret":       {`@new/nodeConfig/labels/team="[secret]"`},
		"nodeConfig.tags is secret":              {`@new/nodeConfig/tags=["[secret]"]`},
		"nodeConfig.machineType is secret":       {`@old/nodeConfig/machineType="[secret]"`, `@new/nodeConfig/machineType="[secret]"`},
		"nodeConfig.diskType is secret":          {`@old/nodeConfig/diskType="[secret]"`, `@new/nodeConfig/diskType="[secret]"`, `steps/2/detailedDiff=null`},
		"nodeConfig is secret":                   {`@old/nodeConfig="[secret]"`, `@new/nodeConfig="[secret]"`},
	} {
		_, err := resolve(sample(t, preview, edits...), stateOf(prod, livePool("web")), runbook.Options{})
		wantInputError(t, err, poolURN, want)
	}
}

func TestPreviewThatReplacesANodeGroupResizesIt(t *testing.T) {
	for _, size := range []string{"size", "initialSize"} {
		data := sample(t, preview, `steps/1={"op":"same"}`, `steps/2/urn="urn:pulumi:dev::infra::gcp:compute/nodeGroup:NodeGroup::hosts"`,
			`steps/2/oldState/id="projects/demo/zones/us-central1-a/nodeGroups/tenants"`,
			`@old={"name":"tenants","nodeTemplate":"tenant","`+size+`":2}`, `@new={"name":"tenants","nodeTemplate":"tenant","`+size+`":3}`)
		wantOutline(t, mustResolve(t, data, stateOf(prod)), "us-central1-a/tenants size = 3")
	}
}

func TestPreviewOfAClusterMigratesItsInlinePool(t *testing.T) {
	data := sample(t, preview, `steps/1={"op":"same"}`, `steps/2/urn="urn:pulumi:dev::infra::gcp:container/cluster:Cluster::prod"`,
		`steps/2/oldState/id="projects/demo/locations/us-central1-a/clusters/prod"`, `steps/2/replaceReasons=["nodePools"]`,
		`@old={"name":"prod","nodePools":[{"name":"web","nodeConfig":{}}]}`, `@new={"name":"prod","nodePools":[{"name":"web","nodeConfig":{"spot":true}}]}`)
	wantOutline(t, mustResolve(t, data, stateOf(prod, livePool("web"))), "web config.spot = true")
}
