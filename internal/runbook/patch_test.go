package runbook

import (
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"poolmigrate/internal/plan"
)

// sampleAssignments has a --set for each settable field of a message, however deep.
func sampleAssignments(path plan.FieldPath, message protoreflect.MessageDescriptor) []string {
	var assignments []string
	for field := range plan.Settable(message) {
		switch here := path.Child(field); {
		case here.String() == plan.FieldName:
		case field.IsMap():
			assignments = append(assignments, here.String()+".key=sample")
		case plan.Nested(field):
			assignments = append(assignments, sampleAssignments(here, field.Message())...)
		default:
			assignments = append(assignments, here.String()+"="+sampleValue(field))
		}
	}
	return assignments
}

func sampleValue(field protoreflect.FieldDescriptor) string {
	value := "12"
	switch message := field.Message(); {
	case message != nil && !plan.WellKnown(message):
		var parts []string
		for inner := range plan.Settable(message) {
			parts = append(parts, inner.JSONName()+": "+sampleValue(inner))
		}
		value = "{" + strings.Join(parts, ", ") + "}"
	case message != nil && message.Name() == "Duration":
		value = "90s"
	case message != nil, field.Kind() == protoreflect.BoolKind:
		value = "true"
	case field.Kind() == protoreflect.EnumKind:
		value = string(field.Enum().Values().Get(field.Enum().Values().Len() - 1).Name())
	case field.Kind() == protoreflect.StringKind:
		value = "sample"
	}
	if field.IsList() {
		return "[" + value + "]"
	}
	return value
}

// protojson is the judge of what the REST spelling means.
func TestEverySettableFieldCanBeSetSavedAndRemoved(t *testing.T) {
	assignments := sampleAssignments(plan.FieldPath{}, poolDescriptor)
	if len(assignments) < 150 {
		t.Fatalf("only %d fields were found", len(assignments))
	}
	published := compileSchema(t)
	for _, assignment := range assignments {
		path, _, _ := strings.Cut(assignment, "=")
		runbook, err := ChangeFlags{Pool: "web", Set: []string{assignment}}.Runbook()
		if err != nil {
			t.Errorf("%s: %v", assignment, err)
			continue
		}
		saved := checkReadsBack(t, runbook)
		if err := validate(t, published, saved); err != nil {
			t.Errorf("%s: %v", assignment, err)
		}
		patch, want := runbook.Pools[0].Set, &containerpb.NodePool{}
		text, _ := yaml.Marshal(patch.node())
		if err := protojson.Unmarshal(asJSON(t, text), want); err != nil {
			t.Fatalf("%s: %v", assignment, err)
		}
		got := patch.applyTo(&containerpb.NodePool{})
		equal(t, want, got)
		present := func(pool *containerpb.NodePool) bool {
			return slices.ContainsFunc(plan.Differences(plan.FieldPath{}, pool.ProtoReflect(), (&containerpb.NodePool{}).ProtoReflect()),
				func(d plan.Difference) bool { return d.Path.String() == path })
		}
		removal, err := parseAssignment(path + "=null")
		if err != nil || !present(got) || present(Patch{removal}.applyTo(got)) {
			t.Errorf("%s is not set and then removed: %v", path, err)
		}
	}
}

func TestPatchMergesObjectsReplacesListsAndRemovesNulls(t *testing.T) {
	got := webWith(t, `{config: {labels: {tier: 1.10, legacy: null}, oauthScopes: [one], kubeletConfig: {}, gvnic: {enabled: null}},
		upgradeSettings: {blueGreenSettings: {autoscaledRolloutPolicy: {}}}}`)
	want := webWith(t)
	want.Config.Labels, want.Config.OauthScopes = map[string]string{"team": "shop", "tier": "1.10"}, []string{"one"}
	want.UpgradeSettings.BlueGreenSettings = poolOf(t, `{"upgradeSettings": {"blueGreenSettings": {"autoscaledRolloutPolicy": {}}}}`).GetUpgradeSettings().GetBlueGreenSettings()
	equal(t, want, got)
}

func TestPatchBetweenCarriesOnlyTheDifferences(t *testing.T) {
	const edit = `{initialNodeCount: 4, config: {spot: true, shieldedInstanceConfig: null, labels: {legacy: null}, kubeletConfig: {maxParallelImagePulls: 5}}}`
	const drift = `{config: {machineType: n2-standard-2, labels: {more: x}}}`
	equal(t, webWith(t, drift, edit), PatchBetween(webWith(t), webWith(t, edit)).applyTo(webWith(t, drift)))
}
