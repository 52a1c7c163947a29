package runbook

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
)

const (
	header = "apiVersion: poolmigrate/v1\nkind: Runbook\n"
	zoneB  = "europe-west1-b"
	zoneC  = "europe-west1-c"
)

// asReturned is a pool as GKE returns it, with all that GKE fills in.
const asReturned = `{
  "name": "web", "initialNodeCount": 1, "locations": ["europe-west1-b", "europe-west1-c"], "version": "1.33.4-gke.100",
  "config": {
    "machineType": "e2-standard-4", "diskSizeGb": 100, "diskType": "pd-balanced", "imageType": "COS_CONTAINERD",
    "bootDisk": {"diskType": "pd-balanced", "sizeGb": "100"}, "serviceAccount": "default",
    "oauthScopes": ["https://www.googleapis.com/auth/monitoring", "https://www.googleapis.com/auth/logging.write"],
    "metadata": {"disable-legacy-endpoints": "true"}, "labels": {"team": "shop", "legacy": "yes"},
    "taints": [{"key": "dedicated", "value": "web", "effect": "NO_SCHEDULE"}],
    "resourceLabels": {"goog-gke-node-pool-provisioning-model": "on-demand", "cost": "shop"},
    "nodeImageConfig": {"image": "gke-1334-cos", "imageProject": "gke-node-images"},
    "kubeletConfig": {"maxParallelImagePulls": 2, "insecureKubeletReadonlyPortEnabled": false},
    "shieldedInstanceConfig": {"enableIntegrityMonitoring": true}, "windowsNodeConfig": {},
    "effectiveCgroupMode": "EFFECTIVE_CGROUP_MODE_V2"
  },
  "networkConfig": {"podRange": "pods", "podIpv4CidrBlock": "10.4.0.0/14", "podIpv4RangeUtilization": 0.1, "enablePrivateNodes": true},
  "management": {"autoRepair": true, "autoUpgrade": true, "upgradeOptions": {"autoUpgradeStartTime": "2027-01-01T00:00:00Z"}},
  "upgradeSettings": {"maxSurge": 1, "strategy": "SURGE"}, "maxPodsConstraint": {"maxPodsPerNode": "110"},
  "selfLink": "https://gke.example/web", "instanceGroupUrls": ["https://compute.example/web-1a2b3c4d-grp"],
  "status": "RUNNING", "podIpv4CidrSize": 24, "etag": "1"
}`

var sameValues = cmp.Options{protocmp.Transform(), cmpopts.IgnoreUnexported(Runbook{}, PoolChange{}, GroupChange{}), cmpopts.EquateEmpty()}

func poolOf(t testing.TB, json string) *containerpb.NodePool {
	t.Helper()
	pool := &containerpb.NodePool{}
	if err := protojson.Unmarshal([]byte(json), pool); err != nil {
		t.Fatal(err)
	}
	return pool
}

// webWith is the usual live pool with merge patches applied, and nothing settled afterwards.
func webWith(t testing.TB, patches ...string) *containerpb.NodePool {
	t.Helper()
	pool := poolOf(t, asReturned)
	for _, text := range patches {
		var patch Patch
		root, err := readDocument([]byte(text))
		if err == nil {
			err = patch.binding().read(root, "set")
		}
		if err != nil {
			t.Fatal(err)
		}
		pool = patch.applyTo(pool)
	}
	return pool
}

// stateOf has these pools, each with two nodes in one zone and three in the other.
func stateOf(pools ...*containerpb.NodePool) *cluster.State {
	state := cluster.NewState(cluster.Ref{Project: "shop", Location: "europe-west1", Name: "prod"}, time.Time{})
	state.Cluster = &containerpb.Cluster{
		Id: "c1", Locations: []string{zoneB, zoneC}, CurrentMasterVersion: "1.34.1-gke.200",
		IpAllocationPolicy: &containerpb.IPAllocationPolicy{UseIpAliases: true},
	}
	for _, pool := range pools {
		state.Pools[pool.GetName()] = &cluster.Pool{Spec: pool, Sizes: map[string]int{zoneB: 2, zoneC: 3}}
	}
	return state
}

func named(t testing.TB, name string, patches ...string) *containerpb.NodePool {
	t.Helper()
	pool := webWith(t, patches...)
	pool.Name = name
	return pool
}

func resolveText(body string, state *cluster.State) (*plan.Plan, error) {
	runbook, err := Parse("change.yaml", []byte(header+body))
	if err != nil {
		return nil, err
	}
	return Resolve(runbook, state)
}

func mustResolve(t *testing.T, body string, state *cluster.State) *plan.Plan {
	t.Helper()
	p, err := resolveText(body, state)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// web is a runbook's body with one entry, for the pool web.
func web(keys string) string { return "pools:\n  - {name: web, " + keys + "}\n" }

func lines(changes []plan.Change) []string {
	var out []string
	for _, change := range changes {
		out = append(out, fmt.Sprintf("%s: %s -> %s", change.Field, change.From, change.To))
	}
	return out
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, sameValues); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantInputError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if _, is := errors.AsType[*InputError](err); !is {
		t.Fatalf("got %v, want an InputError with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

// Equal lets go-cmp compare patches, whatever the order of their edits.
func (p Patch) Equal(other Patch) bool {
	return len(p.edits) == len(other.edits) && !slices.ContainsFunc(p.edits, func(e edit) bool { return !slices.ContainsFunc(other.edits, e.equal) })
}
