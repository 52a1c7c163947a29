package iac

import (
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/reflect/protoreflect"

	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
)

const (
	updating, replacing = "terraform/pool-machine-type", "terraform/pool-replace-scopes"
	unknownElsewhere    = `resource_changes/1={"address":"google_service_account.nodes","type":"google_service_account",
		"change":{"actions":["create"],"after_unknown":{"email":true}}}`
)

// changeOf is a plan that changes only what the edits do.
func changeOf(t *testing.T, edits ...string) []byte {
	return sample(t, "terraform/no-changes", append([]string{`@change/actions=["update"]`}, edits...)...)
}

func TestAttributesReachTheirFields(t *testing.T) {
	for attribute, want := range map[string]string{
		`@config/disk_size_gb=200`:                                                                    "config.diskSizeGb = 200",
		`@config/boot_disk=[{"size_gb":200}]`:                                                         "config.diskSizeGb = 200",
		`@config/image_type="ubuntu_containerd"`:                                                      "config.imageType = UBUNTU_CONTAINERD",
		`@config/labels={}`:                                                                           "config.labels.team =",
		`@config/labels={"team":"a","a_b.c/D":"x"}`:                                                   "a_b.c/D",
		`@config/oauth_scopes=["storage-ro"]`:                                                         "config.oauthScopes = " + scopePrefix + "devstorage.read_only",
		`@config/tags=["lb"]`:                                                                         "config.tags = lb",
		`@config/logging_variant="MAX_THROUGHPUT"`:                                                    "config.loggingConfig.variantConfig.variant = MAX_THROUGHPUT",
		`@config/max_run_duration="3600s"`:                                                            "config.maxRunDuration",
		`@config/node_group="tenants"`:                                                                "config.nodeGroup = tenants",
		`@config/resource_manager_tags={"k":"v"}`:                                                     "config.resourceManagerTags.tags.k = v",
		`@config/sandbox_config=[{"type":"gvisor"}]`:                                                  "config.sandboxConfig.type = GVISOR",
		`@config/taint=[{"key":"k","value":"v","effect":"NO_SCHEDULE"}]`:                              "config.taints = k=v:NoSchedule",
		`@config/guest_accelerator=[{"type":"nvidia-l4","count":1}]`:                                  "nvidia-l4",
		`@config/kubelet_config=[{"cpu_cfs_quota":false,"pod_pids_limit":null}]`:                      "config.kubeletConfig.cpuCfsQuota = false",
		`@config/kubelet_config=[{"insecure_kubelet_readonly_port_enabled":"TRUE"}]`:                  "insecureKubeletReadonlyPortEnabled = true",
		`@config/linux_node_config=[{"hugepages_config":[{"hugepage_size_2m":64}]}]`:                  "config.linuxNodeConfig.hugepages.hugepageSize2m = 64",
		`@config/sole_tenant_config=[{"node_affinity":[{"key":"k","operator":"IN","values":["v"]}]}]`: "config.soleTenantConfig.nodeAffinities",
		`autoscaling=[{"min_node_count":1,"max_node_count":3}]`:                                       "autoscaling.enabled = true",
		`management/0/auto_repair=false`:                                                              "management.autoRepair",
		`max_pods_per_node=32`:                                                                        "maxPodsConstraint.maxPodsPerNode = 32",
		`node_count=4`:                                                                                plan.FieldNodeCount + " = 4",
		`name="web-v2"`:                                                                               "name = web-v2",
	} {
		t.Run(attribute, func(t *testing.T) {
			p := mustResolve(t, changeOf(t, "@change/after/"+attribute), stateOf(prod, livePool("web")))
			wantText(t, strings.Join(outlineOf(p), "\n"), want)
		})
	}
}

func TestSpellingsNameRealFields(t *testing.T) {
	found := map[spelling]bool{}
	var walk func(message protoreflect.MessageDescriptor)
	walk = func(message protoreflect.MessageDescriptor) {
		for _, s := range spellings {
			if s.message == message.Name() {
				found[s] = !slices.Contains(s.path(message), nil)
			}
		}
		for i := range message.Fields().Len() {
			if field := message.Fields().Get(i); isBlock(field) {
				walk(field.Message())
			}
		}
	}
	walk(new(containerpb.NodePool).ProtoReflect().Descriptor())
	for _, s := range spellings {
		if !found[s] {
			t.Errorf("%v is not under NodePool", s)
		}
	}
}

func TestReplaceKeepsWhatTheCodeLeavesToTheProvider(t *testing.T) {
	live := livePool("web", func(p *containerpb.NodePool) {
		p.Config.Taints = []*containerpb.NodeTaint{{Key: "by-hand", Effect: containerpb.NodeTaint_NO_EXECUTE}}
	})
	data := sample(t, replacing, `@change/after/@config/taint=[{"key":"k","value":"v","effect":"NO_SCHEDULE"}]`, `@change/after/version="1.33"`,
		`@change/after_unknown/version=`)
	wantOutline(t, mustResolve(t, data, stateOf(prod, live)), "web config.machineType = n2-standard-8",
		"web config.oauthScopes = "+scopePrefix+"monitoring", "web config.taints = by-hand:NoExecute, k=v:NoSchedule")
}

func TestListsKeepTheOrderOfTheCode(t *testing.T) {
	data := changeOf(t, `@change/after/@config/tags=["b","a"]`,
		`@change/after/@config/taint=[{"key":"b","effect":"NO_EXECUTE"},{"key":"a","effect":"NO_EXECUTE"}]`)
	config := mustResolve(t, data, stateOf(prod, livePool("web"))).Pools[0].Target.GetConfig()
	if config.GetTags()[0] != "b" || config.GetTaints()[0].GetKey() != "b" {
		t.Errorf("got tags %v and taints %v", config.GetTags(), config.GetTaints())
	}
}

func TestDriftIsAWarningAndKeepsTheLiveValue(t *testing.T) {
	live := livePool("web", func(p *containerpb.NodePool) { p.Version, p.Config.Labels["by"] = "1.34.1-gke.1", "hand" })
	p := mustResolve(t, sample(t, updating), stateOf(prod, live))
	wantOutline(t, p, "web config.machineType = n2-standard-8", "warning code-drift:web")
	wantText(t, p.Origin.Concerns[0].Message, "version is 1.34.1-gke.1, not 1.33.5-gke.1000", "config.labels.by is hand")
}

func TestFinalPoolIsCreatedWithTheCountInTheCode(t *testing.T) {
	p := mustResolve(t, sample(t, replacing), stateOf(prod, livePool("web", initial(5))))
	if got := p.Pools[0].Target.GetInitialNodeCount(); got != 2 {
		t.Errorf("initialNodeCount is %d, want 2", got)
	}
}

func TestNoChangedAttributeIsDropped(t *testing.T) {
	unknownAccount := `@code/@config/service_account={"references":["google_service_account.nodes.email"]}`
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"no such field":  {changeOf(t, `@change/after/@config/host_maintenance_policy=[{"maintenance_interval":"PERIODIC"}]`), "node_config.host_maintenance_policy"},
		"newer provider": {changeOf(t, `@change/after/warp_drive=true`), "warp_drive changes"},
		"new pod range":  {changeOf(t, `@change/after/network_config/0/create_pod_range=true`), "network_config.create_pod_range"},
		"bad enum":       {changeOf(t, `@change/after/@config/taint=[{"key":"k","effect":"SOMETIMES"}]`), `node_config.taint[0].effect is "SOMETIMES"`},
		"bad number":     {changeOf(t, `@change/after/@config/disk_size_gb=1.5`), "node_config.disk_size_gb"},
		"other cluster":  {sample(t, replacing, `@change/after/cluster="staging"`), "staging"},
		"unknown name":   {sample(t, replacing, `@change/after_unknown/name=true`), "name is not known"},
		"unknown":        {sample(t, replacing, unknownAccount), "node_config.service_account is not known"},
		"unknown label":  {changeOf(t, `@change/after_unknown={"node_config":[{"labels":{"at":true}}]}`), "node_config.labels.at is not known"},
		"unknown scope":  {sample(t, replacing, `@change/after_unknown/@config/oauth_scopes=[true]`), "node_config.oauth_scopes[0] is not known"},
		"unknown by way of a variable": {sample(t, replacing, unknownElsewhere, `@code/@config/service_account={"references":["var.account"]}`),
			"node_config.service_account is not known"},
		"unknown dynamic block": {sample(t, replacing, unknownElsewhere, `@change/after_unknown/@config/taint=true`), "node_config.taint is not known"},
		"secret":                {sample(t, updating, `@change/after_sensitive/@config/machine_type=true`), "node_config.machine_type is secret"},
		"secret map":            {sample(t, "terraform/pool-labels", `@change/after_sensitive/@config/labels=true`), "node_config.labels.team is secret"},
		"secret list":           {sample(t, replacing, `@change/after_sensitive/@config/oauth_scopes=[true]`), "node_config.oauth_scopes is secret"},
		"missing pool":          {sample(t, updating, `@change/before/id="projects/demo/locations/us-central1-a/clusters/prod/nodePools/api"`), `no pool "api"`},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := resolve(c.data, stateOf(prod, livePool("web")), runbook.Options{})
			wantInputError(t, err, "google_container_node_pool.web", c.want)
			if strings.HasPrefix(name, "secret") && strings.Contains(err.Error(), "n2-standard-8") {
				t.Errorf("the secret is shown: %v", err)
			}
		})
	}
}

func TestWhatIsNotAChangeOfThePoolDoesNotStopIt(t *testing.T) {
	machineType := "web config.machineType = n2-standard-8"
	scopes := "web config.oauthScopes = " + scopePrefix + "monitoring"
	for name, c := range map[string]struct {
		data []byte
		want []string
	}{
		"unchanged secret": {sample(t, updating, `@change/after_sensitive/@config/metadata=true`, `@change/before_sensitive/@config/metadata=true`), []string{machineType}},
		"other resource":   {sample(t, replacing, unknownElsewhere), []string{machineType, scopes, "left google_service_account.nodes"}},
		"null variable":    {sample(t, replacing, `@code/@config/disk_type={"references":["each.value"]}`), []string{machineType, scopes, "warning code-unset:web"}},
		"timeouts":         {sample(t, updating, `@change/after/timeouts={"create":"1h"}`), []string{machineType, "left google_container_node_pool.web (timeouts)"}},
		"delete":           {sample(t, updating, `@change/actions=["delete"]`, `@change/after=null`), []string{"warning code-deletes:web", "left google_container_node_pool.web"}},
		"forget":           {sample(t, updating, `@change/actions=["forget"]`, `@change/after=null`), []string{"left google_container_node_pool.web"}},
		"tainted":          {changeOf(t, `@change/actions=["delete","create"]`), []string{"warning code-replaces:web"}},
	} {
		t.Run(name, func(t *testing.T) { wantOutline(t, mustResolve(t, c.data, stateOf(prod, livePool("web"))), c.want...) })
	}
}

func TestPrefixedPoolKeepsItsNameUnlessItIsCreatedFirst(t *testing.T) {
	data := sample(t, "terraform/name-prefix-create-before-destroy", `@change/actions=["delete","create"]`)
	if pool := mustResolve(t, data, stateOf(prod, livePool(prefixedPool))).Pools[0]; pool.Strategy != plan.Recreate || pool.FinalName != prefixedPool {
		t.Errorf("got %s to %s", pool.Strategy, pool.FinalName)
	}
}

func TestWhatANewerProviderComputesDoesNotStopAReplace(t *testing.T) {
	const bucket = `resource_changes/1={"address":"google_storage_bucket.b","mode":"managed","type":"google_storage_bucket","name":"b",
		"change":{"actions":["create"],"before":null,"after":{},"after_unknown":{"id":true}}}`
	for _, path := range []string{"@config/node_image_config", "network_config/0/additional_node_network_configs", "network_config/0/pod_cidr_overprovision_config"} {
		edits := []string{bucket, "@change/before/" + path + "=[]", "@change/after_unknown/" + path + "=true", "@change/after/ignore_node_count_changes=true"}
		if !strings.HasPrefix(path, "@") {
			edits = slices.Insert(edits, 0, "@code/network_config=[{}]", "@change/after/network_config=[{}]", "@change/after_unknown/network_config=[{}]")
		}
		p := mustResolve(t, sample(t, replacing, edits...), stateOf(prod, livePool("web")))
		wantOutline(t, p, "web config.machineType = n2-standard-8", "web config.oauthScopes = "+scopePrefix+"monitoring",
			"left google_container_node_pool.web (ignore_node_count_changes)", "left google_storage_bucket.b")
	}
}

func TestThePlanKnowsWhetherTheCodeSetsTheInitialCount(t *testing.T) {
	for edit, want := range map[string]bool{"@code/name/constant_value=\"web\"": true, "@code/initial_node_count=": false} {
		if p := mustResolve(t, sample(t, updating, edit), stateOf(prod, livePool("web"))); slices.Contains(p.Origin.Counted, "web") != want {
			t.Errorf("after %s, the pools that set it are %v", edit, p.Origin.Counted)
		}
	}
}
