package iac

import (
	"os"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
)

const prefixedPool = "web-20261225110337203300000001"

func inThreeZones(pool *containerpb.NodePool) {
	pool.Locations, pool.InitialNodeCount = []string{"us-central1-a", "us-central1-b", "us-central1-c"}, 1
	pool.Autoscaling = &containerpb.NodePoolAutoscaling{Enabled: true, MinNodeCount: 1, MaxNodeCount: 5}
}

func TestEveryRecordedPlanGivesTheRightRun(t *testing.T) {
	web, migrated := stateOf(prod, livePool("web")), machine("n2-standard-8")
	cases := map[string]struct {
		state *cluster.State
		want  []string
		// says is what the first concern must say.
		says string
	}{
		"no-changes":           {state: web},
		"recreated-no-changes": {state: stateOf(prod, livePool("web", migrated))},
		"pool-machine-type":    {state: web, want: []string{"web config.machineType = n2-standard-8"}},
		"pool-labels":          {state: web, want: []string{"web config.labels.team = b"}},
		"pool-replace-scopes":  {state: web, want: []string{"web config.machineType = n2-standard-8", "web config.oauthScopes = " + scopePrefix + "monitoring"}},
		"node-group-size":      {state: web, want: []string{"us-central1-a/tenants size = 3"}},
		"inline-default-pool":  {state: stateOf(inline, livePool(defaultPool, stock)), want: []string{"default-pool config.machineType = n2-standard-8"}},
		"module-for-each-two-pools": {
			state: stateOf(regional, livePool("web", stock, inThreeZones), livePool("batch", stock, inThreeZones, machine("e2-highmem-4"))),
			want:  []string{"batch config.spot = true", "web config.machineType = n2-standard-8"},
		},
		"name-prefix-create-before-destroy": {
			state: stateOf(prod, livePool(prefixedPool)),
			want: []string{
				prefixedPool + " name = " + successor("web-", prefixedPool),
				prefixedPool + " config.machineType = n2-standard-8", prefixedPool + " config.spot = true",
			},
		},
		"recreated-live-size-trap": {
			state: stateOf(prod, livePool("web", migrated, initial(5))),
			want:  []string{"blocker initial-count:web"}, says: "ignore_changes = [initial_node_count]",
		},
		"inline-node-pool-order-trap": {
			state: stateOf(inline, livePool("batch", stock, machine("e2-medium"), initial(1)), livePool("web", stock, migrated)),
			want:  []string{"blocker cluster-plan:inline"}, says: "Put the blocks in the order batch, web",
		},
	}
	files, err := os.ReadDir("testdata/terraform")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(file.Name(), ".json")
		t.Run(name, func(t *testing.T) {
			c, ok := cases[name]
			if !ok {
				t.Fatal("no case covers this plan")
			}
			data := sample(t, "terraform/"+name)
			p := mustResolve(t, data, c.state)
			wantOutline(t, p, c.want...)
			if c.says != "" && len(p.Origin.Concerns) > 0 {
				wantText(t, p.Origin.Concerns[0].Fix, c.says)
			}
			source, _ := read(data)
			if got, err := source.Cluster(cluster.Ref{}); name != "node-group-size" && (err != nil || got != c.state.Ref) {
				t.Errorf("the plan is about %v (%v), want %v", got, err, c.state.Ref)
			}
		})
	}
}

func TestFlagsChooseAmongThePlansClusters(t *testing.T) {
	data := sample(t, "terraform/module-for-each-two-pools",
		`@change/before/id="projects/demo/locations/us-central1-a/clusters/prod/nodePools/batch"`)
	source, err := read(data)
	if err != nil {
		t.Fatal(err)
	}
	_, err = source.Cluster(cluster.Ref{})
	wantInputError(t, err, prod.String(), regional.String(), "--cluster")
	_, err = source.Cluster(cluster.Ref{Name: "staging"})
	wantInputError(t, err, "staging", regional.String())
	if got, err := source.Cluster(cluster.Ref{Name: "regional"}); err != nil || got != regional {
		t.Errorf("got %v, %v; want %v", got, err, regional)
	}
	wantOutline(t, mustResolve(t, data, stateOf(regional, livePool("web", stock, inThreeZones))),
		"web config.machineType = n2-standard-8", `left module.gke.google_container_node_pool.this["batch"]`)
}

func TestInlinePoolsMigrateOnlyWhereTheNextPlanIsEmpty(t *testing.T) {
	const (
		orderTrap, defaultOnly = "terraform/inline-node-pool-order-trap", "terraform/inline-default-pool"
		blocked, cause         = "blocker cluster-plan:inline", "@change/replace_paths"
	)
	batch, web := livePool("batch", stock, machine("e2-medium"), initial(1)), livePool("web", stock, machine("n2-standard-8"))
	first := livePool(defaultPool, stock)
	growWeb := `@change/after/node_pool/0/@config/machine_type="n2-standard-16"`
	moveWebLast := []string{
		`@change/after/node_pool=[{"name":"batch"},{"name":"web","node_config":[{"machine_type":"n2-standard-16"}]}]`, `@change/after_unknown={}`,
		`@change/before/node_pool=[{"name":"web","node_config":[{"machine_type":"n2-standard-8"}]},{"name":"batch"}]`,
	}
	for name, c := range map[string]struct {
		file  string
		edits []string
		state *cluster.State
		flags runbook.Options
		want  []string
	}{
		"default pool beside another": {file: defaultOnly, state: stateOf(inline, first, web),
			want: []string{"default-pool config.machineType = n2-standard-8", blocked}},
		"default pool in place": {file: defaultOnly, state: stateOf(inline, first, web), flags: runbook.Options{PoolOptions: runbook.PoolOptions{Strategy: plan.InPlace}},
			want: []string{"default-pool config.machineType = n2-standard-8"}},
		"default pool gone": {file: defaultOnly, state: stateOf(inline, web), want: []string{blocked}},
		"replace for spot": {file: defaultOnly, state: stateOf(inline, first),
			edits: []string{`@change/actions=["delete","create"]`, cause + `=[["node_config",0,"spot"]]`, `@change/after/@config/spot=true`},
			want:  []string{"default-pool config.machineType = n2-standard-8", "default-pool config.spot = true"}},
		"replace for the cluster's count": {file: defaultOnly, state: stateOf(inline, first),
			edits: []string{`@change/actions=["delete","create"]`, cause + `=[["initial_node_count"]]`, `@change/after/initial_node_count=3`},
			want: []string{"default-pool config.machineType = n2-standard-8", "blocker cluster-replace:inline",
				"left google_container_cluster.main (initial_node_count)"}},
		"other attributes": {file: defaultOnly, state: stateOf(inline, first), edits: []string{`@change/after/deletion_protection=false`},
			want: []string{"default-pool config.machineType = n2-standard-8", "left google_container_cluster.main (deletion_protection)"}},
		"first block changes": {file: orderTrap, state: stateOf(inline, web, batch), edits: []string{growWeb},
			want: []string{"web config.machineType = n2-standard-16", blocked}},
		"changed block moved to the end": {file: orderTrap, state: stateOf(inline, web, batch), edits: moveWebLast,
			want: []string{"web config.machineType = n2-standard-16"}},
		"pool with no block": {file: orderTrap, state: stateOf(inline, web, first, batch), edits: moveWebLast,
			want: []string{"web config.machineType = n2-standard-16", blocked}},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := resolve(sample(t, c.file, c.edits...), c.state, c.flags)
			if err != nil {
				t.Fatal(err)
			}
			wantOutline(t, p, c.want...)
		})
	}
}

func TestSavedRunbookKeepsTheInlineBlockers(t *testing.T) {
	for file, state := range map[string]*cluster.State{
		"inline-default-pool":         stateOf(inline, livePool(defaultPool, stock), livePool("web")),
		"inline-node-pool-order-trap": stateOf(inline, livePool("web", stock, machine("n2-standard-8")), livePool("batch", stock, machine("e2-medium"), initial(1))),
	} {
		var edits []string
		if strings.HasSuffix(file, "trap") {
			edits = []string{`@change/after/node_pool/0/@config/spot=true`}
		}
		source, _ := read(sample(t, "terraform/"+file, edits...))
		book, err := source.Runbook(state)
		if err != nil {
			t.Fatal(err)
		}
		saved, err := book.YAML()
		if err != nil {
			t.Fatal(err)
		}
		if book, err = runbook.Parse("saved.yaml", saved); err != nil {
			t.Fatal(err)
		}
		p, err := runbook.Resolve(book, state)
		if err != nil {
			t.Fatal(err)
		}
		Guard(p, state, nil)
		wantText(t, strings.Join(outlineOf(p), "\n"), "blocker cluster-plan:inline")
	}
}

func TestClusterNodeConfigIsGuardedWhenItsFirstPoolChanges(t *testing.T) {
	withCluster := []string{
		`resource_changes/1={"address":"google_container_cluster.c","type":"google_container_cluster","change":{"actions":["no-op"],
			"before":{"id":"projects/demo/locations/us-central1-a/clusters/prod"},"after":{}}}`,
		`configuration/root_module/resources/1={"address":"google_container_cluster.c","expressions":{"node_config":[{}]}}`,
	}
	web := stateOf(prod, livePool("web"))
	wantText(t, strings.Join(outlineOf(mustResolve(t, sample(t, "terraform/pool-replace-scopes", withCluster...), web)), "\n"), "blocker cluster-plan:prod")
	wantOutline(t, mustResolve(t, sample(t, "terraform/pool-labels", withCluster...), web), "web config.labels.team = b", "warning cluster-plan:prod")
	wantOutline(t, mustResolve(t, sample(t, "terraform/pool-labels", withCluster...), stateOf(prod, livePool("system"), livePool("web"))),
		"web config.labels.team = b")
}

func TestFlagsWarnWhenTheyReorderTheListOfAClusterMadeByTerraform(t *testing.T) {
	state := stateOf(prod, livePool(defaultPool), livePool("web"))
	state.Cluster.ResourceLabels = map[string]string{"goog-terraform-provisioned": "true"}
	for pool, warnings := range map[string]int{defaultPool: 1, "web": 0} {
		p := fromFlags(t, state, runbook.ChangeFlags{Pool: pool, MachineType: "n2-standard-8"})
		if Guard(p, state, nil); len(p.Origin.Concerns) != warnings {
			t.Errorf("%s: got %+v, want %d warnings", pool, p.Origin.Concerns, warnings)
		}
	}
}

func TestNodeGroupChangesAreMadeInPlace(t *testing.T) {
	const file = "terraform/node-group-size"
	unchanged := `@change/after/initial_size=2`
	for name, c := range map[string]struct{ edits, want []string }{
		"replace": {[]string{`@change/actions=["delete","create"]`, `@change/after_unknown={"size":true,"id":true,"share_settings":true}`},
			[]string{"us-central1-a/tenants size = 3"}},
		"resized by hand": {[]string{`@change/before/initial_size=1`},
			[]string{"us-central1-a/tenants size = 3", "warning code-drift:us-central1-a/tenants"}},
		"autoscaling": {[]string{unchanged, `@change/after/autoscaling_policy=[{"mode":"ON","min_nodes":1,"max_nodes":4}]`},
			[]string{"us-central1-a/tenants autoscalingPolicy = ON, 1 to 4 hosts"}},
		"create": {[]string{`@change/actions=["create"]`, `@change/before=null`, `@change/after/name="more"`, `@change/after/size=`},
			[]string{"us-central1-a/more nodeTemplate = tenant", "us-central1-a/more size = 3", "us-central1-a/more maintenancePolicy = DEFAULT",
				"us-central1-a/more autoscalingPolicy = OFF"}},
		"delete": {[]string{`@change/actions=["delete"]`, `@change/after=null`},
			[]string{"us-central1-a/tenants nodeTemplate =", "us-central1-a/tenants size =", "us-central1-a/tenants autoscalingPolicy ="}},
		"another region": {[]string{`@change/before/id="projects/demo/zones/europe-west1-b/nodeGroups/tenants"`},
			[]string{"left google_compute_node_group.tenants"}},
	} {
		t.Run(name, func(t *testing.T) {
			wantOutline(t, mustResolve(t, sample(t, file, c.edits...), stateOf(prod)), c.want...)
		})
	}
	_, err := resolve(sample(t, file, `@change/after/maintenance_window=[{"start_time":"04:00"}]`), stateOf(prod), runbook.Options{})
	wantInputError(t, err, "google_compute_node_group.tenants", "maintenance_window")
}
