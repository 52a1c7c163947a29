package runbook

import (
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
	"poolmigrate/internal/plan"
)

func actionsFor(t *testing.T, pool *plan.Pool, live *containerpb.NodePool, rollback bool) []cluster.CloudAction {
	t.Helper()
	actions, err := plan.InPlaceActions(pool.Name, live, pool.InPlaceTarget(live, plan.DirectionOf(rollback)))
	if err != nil {
		t.Fatal(err)
	}
	return actions
}

func TestInPlaceSendsOneKindOfChangeAtATimeAndCanUndoEach(t *testing.T) {
	pool := mustResolve(t, web(`strategy: in-place, removeTaints: [dedicated], set: {autoscaling: {enabled: true, maxNodeCount: 4},
		config: {machineType: n2-standard-8, diskSizeGb: 200, labels: {legacy: null}, gvnic: {enabled: true}}}`), stateOf(webWith(t))).Pools[0]
	type request = containerpb.UpdateNodePoolRequest
	actions := func(labels map[string]string, taints []*containerpb.NodeTaint, limits *containerpb.NodePoolAutoscaling, machine *request, gvnic bool) []cluster.CloudAction {
		return []cluster.CloudAction{
			&cluster.UpdatePool{Name: "web", Fields: []string{"config.labels.legacy"}, Request: &request{Labels: &containerpb.NodeLabels{Labels: labels}}},
			&cluster.UpdatePool{Name: "web", Fields: []string{"config.taints"}, Request: &request{Taints: &containerpb.NodeTaints{Taints: taints}}},
			&cluster.SetAutoscaling{Name: "web", Autoscaling: limits},
			&cluster.UpdatePool{Name: "web", Fields: []string{"config.machineType", "config.diskSizeGb"}, Request: machine},
			&cluster.UpdatePool{Name: "web", Fields: []string{"config.gvnic.enabled"}, Request: &request{Gvnic: &containerpb.VirtualNIC{Enabled: gvnic}}},
		}
	}
	original, target := pool.Original.NodePool, pool.Target.NodePool
	equal(t, actions(map[string]string{"team": "shop"}, nil, target.GetAutoscaling(), &request{MachineType: "n2-standard-8", DiskSizeGb: 200}, true),
		actionsFor(t, pool, original, false))
	equal(t, actions(original.GetConfig().GetLabels(), original.GetConfig().GetTaints(), &containerpb.NodePoolAutoscaling{}, &request{MachineType: "e2-standard-4", DiskSizeGb: 100}, false),
		actionsFor(t, pool, target, true))
	equal(t, nil, actionsFor(t, pool, target, false))
	equal(t, nil, actionsFor(t, pool, original, true))
}

func TestInPlaceRollbackKeepsWhatOthersChangedSince(t *testing.T) {
	pool := mustResolve(t, web(`strategy: in-place, addTaints: ["ours=1:NoSchedule"], set: {config: {labels: {ours: "1"}}}`), stateOf(webWith(t))).Pools[0]
	const theirs = `{key: theirs, effect: NO_SCHEDULE}`
	live := webWith(t, `{version: 1.34.1-gke.200, config: {labels: {ours: "1", theirs: "1"}, taints: [{key: ours, value: "1", effect: NO_SCHEDULE}, `+theirs+`]}}`)
	want := webWith(t, `{version: 1.34.1-gke.200, config: {labels: {theirs: "1"}, taints: [`+theirs+`]}}`)
	equal(t, nil, plan.Diff("web", want, pool.InPlaceTarget(live, plan.Back)))
}

func TestListsReachGKEInTheOrderThatWasAskedFor(t *testing.T) {
	asked := webWith(t, `{config: {tags: [z, a], taints: [{key: z, effect: NO_SCHEDULE}, {key: dedicated, value: web, effect: NO_SCHEDULE}]}}`)
	change := &PoolChange{Name: "web", PoolOptions: PoolOptions{Strategy: plan.InPlace}, Set: PatchBetween(webWith(t), asked)}
	p, err := Resolve(&Runbook{Pools: []*PoolChange{change}}, stateOf(webWith(t)))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, plan.Clone(asked), p.Pools[0].Target.NodePool)
	actions := actionsFor(t, p.Pools[0], webWith(t), false)
	equal(t, asked.GetConfig().GetTaints(), actions[0].(*cluster.UpdatePool).Request.GetTaints().GetTaints())
	equal(t, asked.GetConfig().GetTags(), actions[1].(*cluster.UpdatePool).Request.GetTags().GetTags())
}

func TestClassifyInPlaceTellsWhatDrainsNodes(t *testing.T) {
	rolls, immutable := plan.ClassifyInPlace([]plan.Change{
		{Field: "config.labels.a.b/c", To: "x"}, {Field: "config.taints"}, {Field: "autoscaling.enabled", To: "true"},
		{Field: plan.FieldNodeCount, From: "1, 2", To: "2"}, {Field: "locations", From: "b", To: "b, c"},
		{Field: "config.resourceLabels.cost", To: "x"}, {Field: "config.diskType", To: "pd-ssd"},
		{Field: plan.FieldNodeCount, From: "1, 3", To: "2"}, {Field: "locations", From: "b, c", To: "b"},
		{Field: "config.spot", To: "true"}, {Field: "config.accelerators", From: "{}"}, {Field: "networkConfig.podRange", To: "x"},
	})
	equal(t, []string{"config.resourceLabels.cost", "config.diskType", plan.FieldNodeCount, "locations"}, rolls)
	equal(t, []string{"config.spot", "config.accelerators", "networkConfig.podRange"}, immutable)
}

// A field that a newer library adds to the request fails this test until it is classified.
func TestEveryFieldOfGKEsUpdateRequestIsUsed(t *testing.T) {
	used := []string{"projectId", "zone", "clusterId", "nodePoolId", "name", "etag"}
	live := &containerpb.NodePool{Config: &containerpb.NodeConfig{ImageType: "CUSTOM", DiskType: machine.HyperdiskBalanced}}
	for _, assignment := range sampleAssignments(plan.FieldPath{}, poolDescriptor) {
		edits, err := parseAssignment(assignment)
		if err != nil {
			t.Fatal(err)
		}
		actions, err := plan.InPlaceActions("web", live, Patch{edits}.applyTo(live))
		if err != nil && !strings.Contains(err.Error(), "cannot update") {
			t.Errorf("%s: %v", assignment, err)
		}
		for _, action := range actions {
			if update, is := action.(*cluster.UpdatePool); is {
				if proto.Size(update.Request) == 0 {
					t.Errorf("%s makes an empty request", assignment)
				}
				for field := range plan.Settable(update.Request.ProtoReflect().Descriptor()) {
					if update.Request.ProtoReflect().Has(field) {
						used = append(used, field.JSONName())
					}
				}
			}
		}
	}
	for field := range plan.Settable((&containerpb.UpdateNodePoolRequest{}).ProtoReflect().Descriptor()) {
		if !slices.Contains(used, field.JSONName()) {
			t.Errorf("no change is sent in %s", field.JSONName())
		}
	}
}
