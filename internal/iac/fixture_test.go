package iac

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
)

var (
	prod     = cluster.Ref{Project: "demo", Location: "us-central1-a", Name: "prod"}
	inline   = cluster.Ref{Project: "demo", Location: "us-central1-a", Name: "inline"}
	regional = cluster.Ref{Project: "demo", Location: "us-central1", Name: "regional"}
	tenants  = cluster.Zonal{Zone: "us-central1-a", Name: "tenants"}
)

type tweak func(*containerpb.NodePool)

// livePool is a pool as GKE returns the one that the samples' code created.
func livePool(name string, tweaks ...tweak) *containerpb.NodePool {
	pool := &containerpb.NodePool{
		Name: name, InitialNodeCount: 2, Version: "1.33.5-gke.1000", Locations: []string{"us-central1-a"},
		Config: &containerpb.NodeConfig{
			MachineType: "e2-standard-4", DiskSizeGb: 100, DiskType: "pd-balanced", ImageType: "COS_CONTAINERD", ServiceAccount: "default",
			Labels: map[string]string{"team": "a"}, Metadata: map[string]string{"disable-legacy-endpoints": "true"},
			OauthScopes:            []string{scopePrefix + "cloud-platform"},
			ResourceLabels:         map[string]string{"goog-gke-node-pool-provisioning-model": "on-demand"},
			BootDisk:               &containerpb.BootDisk{DiskType: "pd-balanced", SizeGb: 100},
			ShieldedInstanceConfig: &containerpb.ShieldedInstanceConfig{EnableIntegrityMonitoring: true},
		},
		Management:        &containerpb.NodeManagement{AutoRepair: true, AutoUpgrade: true},
		MaxPodsConstraint: &containerpb.MaxPodsConstraint{MaxPodsPerNode: 110},
		UpgradeSettings:   &containerpb.NodePool_UpgradeSettings{MaxSurge: 1},
	}
	for _, f := range tweaks {
		f(pool)
	}
	return pool
}

// stock leaves labels and scopes as GKE has them when the code sets neither.
func stock(pool *containerpb.NodePool) {
	pool.Config.Labels, pool.Config.OauthScopes = nil, nil
	for scope := range strings.FieldsSeq("trace.append devstorage.read_only logging.write monitoring service.management.readonly servicecontrol") {
		pool.Config.OauthScopes = append(pool.Config.OauthScopes, scopePrefix+scope)
	}
}

func machine(name string) tweak { return func(p *containerpb.NodePool) { p.Config.MachineType = name } }
func initial(n int32) tweak     { return func(p *containerpb.NodePool) { p.InitialNodeCount = n } }

func stateOf(ref cluster.Ref, pools ...*containerpb.NodePool) *cluster.State {
	state := cluster.NewState(ref, time.Time{})
	state.Cluster = &containerpb.Cluster{Name: ref.Name, NodePools: pools, IpAllocationPolicy: &containerpb.IPAllocationPolicy{UseIpAliases: true}}
	for _, pool := range pools {
		sizes := map[string]int{}
		for _, zone := range pool.GetLocations() {
			sizes[zone] = 2
		}
		state.Pools[pool.GetName()] = &cluster.Pool{Spec: pool, Sizes: sizes}
	}
	state.Groups[tenants] = &cluster.Group{GroupSpec: cluster.GroupSpec{Template: "tenant", Size: 2}}
	return state
}

// sample reads a file of testdata, with edits of the form PATH=JSON. A path's steps are parted by slashes, and an edit with
// no value removes what is there.
func sample(t testing.TB, name string, edits ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range edits {
		path, replacement, _ := strings.Cut(e, "=")
		if data, err = splice(data, strings.Split(shorthand.Replace(path), "/"), []byte(replacement)); err != nil {
			t.Fatalf("edit %s: %v", e, err)
		}
	}
	return data
}

var shorthand = strings.NewReplacer(
	"@change", "resource_changes/0/change", "@config", "node_config/0", "@code", "configuration/root_module/resources/0/expressions",
	"@old", "steps/2/oldState/inputs", "@new", "steps/2/newState/inputs",
)

func splice(data json.RawMessage, path []string, replacement json.RawMessage) (json.RawMessage, error) {
	if len(path) == 0 {
		return replacement, nil
	}
	if i, err := strconv.Atoi(path[0]); err == nil {
		var items []json.RawMessage
		if err := json.Unmarshal(data, &items); err != nil {
			return nil, err
		}
		if i == len(items) {
			items = append(items, json.RawMessage("{}"))
		}
		if items[i], err = splice(items[i], path[1:], replacement); err != nil {
			return nil, err
		}
		return json.Marshal(items)
	}
	fields := map[string]json.RawMessage{}
	if len(data) > 0 {
		if err := json.Unmarshal(data, &fields); err != nil {
			return nil, err
		}
	}
	inner, err := splice(fields[path[0]], path[1:], replacement)
	if fields[path[0]] = inner; len(inner) == 0 {
		delete(fields, path[0])
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func read(data []byte) (*Source, error) {
	if bytes.Contains(data, []byte("urn:pulumi")) {
		return ReadPulumi("preview.json", bytes.NewReader(data))
	}
	return ReadTerraform("plan.json", bytes.NewReader(data))
}

// resolve goes from a file to a plan as the command does.
func resolve(data []byte, state *cluster.State, flags runbook.Options) (*plan.Plan, error) {
	source, err := read(data)
	if err != nil {
		return nil, err
	}
	book, err := source.Runbook(state)
	if err != nil {
		return nil, err
	}
	if err := book.Override(flags); err != nil {
		return nil, err
	}
	p, err := runbook.Resolve(book, state)
	if err != nil {
		return nil, err
	}
	Guard(p, state, source)
	return p, nil
}

func mustResolve(t *testing.T, data []byte, state *cluster.State) *plan.Plan {
	t.Helper()
	p, err := resolve(data, state, runbook.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// outlineOf lists a plan's changes, concerns and what it leaves alone.
func outlineOf(p *plan.Plan) []string {
	var lines []string
	var changes []plan.Change
	for _, pool := range p.Pools {
		changes = append(changes, pool.Changes...)
	}
	for _, group := range p.Groups {
		changes = append(changes, group.Changes...)
	}
	for _, c := range changes {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s = %s", c.Pool, c.Field, c.To)))
	}
	for _, c := range p.Origin.Concerns {
		lines = append(lines, map[bool]string{true: "blocker ", false: "warning "}[c.Blocks]+c.ID)
	}
	for _, address := range p.Origin.LeftAlone {
		lines = append(lines, "left "+address)
	}
	return lines
}

func wantOutline(t *testing.T, p *plan.Plan, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, outlineOf(p)); diff != "" {
		t.Errorf("plan (-want +got):\n%s\nconcerns: %+v", diff, p.Origin.Concerns)
	}
}

func wantInputError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if _, ok := errors.AsType[*runbook.InputError](err); !ok {
		t.Fatalf("got %v, want an input error", err)
	}
	wantText(t, err.Error(), parts...)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
