package runbook

import (
	"encoding/json"
	"strconv"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"poolmigrate/internal/plan"
)

// schema is the part of JSON Schema that a runbook needs.
type schema struct {
	Dialect              string             `json:"$schema,omitempty"`
	Title                string             `json:"title,omitempty"`
	Description          string             `json:"description,omitempty"`
	Type                 types              `json:"type,omitempty"`
	Enum                 []json.RawMessage  `json:"enum,omitempty"`
	Pattern              string             `json:"pattern,omitempty"`
	Minimum              *int               `json:"minimum,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	Required             []string           `json:"required,omitempty"`
	Closed               *bool              `json:"unevaluatedProperties,omitempty"`
	AdditionalProperties *schema            `json:"additionalProperties,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
}

type types []string

var scalarSchemas = map[valueKind]schema{
	textValue:        {Type: types{"string"}},
	boolValue:        {Type: types{"boolean"}},
	countValue:       {Type: types{"integer"}, Minimum: new(0)},
	countOrAutoValue: {Type: types{"integer", "string"}, Minimum: new(0), Pattern: "^auto$"},
	widthValue:       {Type: types{"integer", "string"}, Minimum: new(1), Pattern: "^([0-9]+%?|rollout)$"},
	durationValue:    {Type: types{"string"}, Pattern: `^(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)$`},
}

// generateSchema returns the JSON Schema of a runbook in its usual spelling. Parse reads more, such as snake_case.
func generateSchema(t *testing.T) ([]byte, error) {
	root := schemaOf(t, new(Runbook).binding().shape, "")
	root.Dialect, root.Title = "https://json-schema.org/draft/2020-12/schema", "poolmigrate runbook"
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

func schemaOf(t *testing.T, s shape, prefix string) *schema {
	switch {
	case s.choices != nil:
		return &schema{Enum: enumOf(s.choices)}
	case s.kind == textMapValue:
		return &schema{Type: types{"object"}, AdditionalProperties: new(scalarSchemas[textValue])}
	case s.kind == listValue:
		return &schema{Type: types{"array"}, Items: schemaOf(t, *s.item, prefix)}
	case s.kind == patchValue:
		return patchSchema()
	case s.kind != objectValue:
		return new(scalarSchemas[s.kind])
	}
	object := &schema{Type: types{"object"}, Required: s.required, Properties: map[string]*schema{}, Closed: new(false)}
	for _, k := range s.keys {
		property := schemaOf(t, k.shape, prefix+k.name+".")
		if property.Description = descriptions[prefix+k.name]; property.Description == "" {
			t.Errorf("add %s to descriptions", prefix+k.name)
		}
		object.Properties[k.name] = property
	}
	return object
}

func patchSchema() *schema {
	patch := messageSchema(poolDescriptor)
	delete(patch.Properties, plan.FieldName)
	return patch
}

func messageSchema(message protoreflect.MessageDescriptor) *schema {
	whole := &schema{Type: types{"object"}, Closed: new(false), Properties: map[string]*schema{}}
	for field := range plan.Settable(message) {
		var one *schema
		switch {
		case field.IsMap():
			// A label such as 1.10 or yes is kept as typed, though a validator sees a number or a boolean.
			one = &schema{Type: types{"object"}, AdditionalProperties: &schema{Type: types{"string", "number", "boolean", "null"}}}
		case field.IsList():
			one = &schema{Type: types{"array"}, Items: elementSchema(field)}
		default:
			one = elementSchema(field)
		}
		if one.Enum != nil {
			one.Enum = append(one.Enum, json.RawMessage("null"))
		} else {
			one.Type = append(one.Type, "null")
		}
		whole.Properties[field.JSONName()] = one
	}
	return whole
}

func elementSchema(field protoreflect.FieldDescriptor) *schema {
	switch message := field.Message(); {
	case message != nil && !plan.WellKnown(message):
		return messageSchema(message)
	case message != nil && message.Name() == "Duration":
		return new(scalarSchemas[durationValue])
	case message != nil, field.Kind() == protoreflect.BoolKind:
		return new(scalarSchemas[boolValue])
	case field.Kind() == protoreflect.EnumKind:
		return &schema{Enum: enumOf(enumNames(field.Enum()))}
	case field.Kind() == protoreflect.Int32Kind:
		return new(scalarSchemas[countValue])
	case field.Kind() == protoreflect.Int64Kind:
		// REST writes 64-bit numbers as strings.
		return &schema{Type: types{"integer", "string"}, Minimum: new(0), Pattern: "^[0-9]+$"}
	case field.Kind() == protoreflect.FloatKind:
		return &schema{Type: types{"number"}}
	}
	return new(scalarSchemas[textValue])
}

func enumOf(names []string) []json.RawMessage {
	values := make([]json.RawMessage, len(names))
	for i, name := range names {
		values[i] = json.RawMessage(strconv.Quote(name))
	}
	return values
}

// descriptions are what an editor shows for each key.
var descriptions = map[string]string{
	"$schema":                               "Where an editor finds this schema. It is not used otherwise.",
	"accept":                                "The IDs of the findings that are accepted. A * stands for any text.",
	"apiVersion":                            "The version of this format.",
	"cluster":                               "The cluster. Flags override it, and the kubeconfig's context fills in what is missing.",
	"cluster.location":                      "The cluster's region or zone.",
	"cluster.name":                          "The cluster's name.",
	"cluster.project":                       "The project's ID.",
	"deadline":                              "Start nothing new after this: 05:30, 2027-01-31T05:30:00Z or 2h.",
	"notify":                                "The URL of a Slack or Google Chat incoming webhook. It is a secret.",
	"healthCheck":                           "A URL that must answer 2xx, or a command that must exit 0.",
	"checkImages":                           "Ask registries about images, and pull them before a workload with downtime is stopped. The default is true.",
	"settle":                                "How long a replacement has to stay available before the drain relies on it. The default is 30s.",
	"workloads":                             "How single workloads move. Accepted outages are taken in this order.",
	"workloads.healthCheck":                 "A URL or a command that must pass before each of their pods moves, and after the last.",
	"workloads.manual":                      "Never evict them: wait for a person to move them.",
	"workloads.match":                       "The workloads, as NAMESPACE/KIND/NAME. A * stands for any text.",
	"workloads.maxUnavailable":              "The most pods of each that may be down at once. A PDB can lower it.",
	"workloads.moveLast":                    "A label selector for the pods that move after the others.",
	"workloads.oneAtATime":                  "Only one of the matched workloads has pods down at any moment.",
	"workloads.settle":                      "Their own settling time.",
	"kind":                                  "The kind of file.",
	"maxMoving":                             "The most pods in flight at once. 0 is no limit.",
	"nodeGroups":                            "Sole-tenant node groups.",
	"nodeGroups.autoscalingPolicy":          "The group's autoscaler. It replaces the present policy as a whole.",
	"nodeGroups.autoscalingPolicy.maxNodes": "The most hosts.",
	"nodeGroups.autoscalingPolicy.minNodes": "The fewest hosts.",
	"nodeGroups.autoscalingPolicy.mode":     "Whether Compute adds hosts, and removes empty ones.",
	"nodeGroups.delete":                     "Delete the group once the pools have left it.",
	"nodeGroups.description":                "The description of a new group.",
	"nodeGroups.maintenancePolicy":          "The maintenance policy of a new group.",
	"nodeGroups.name":                       "The group's name.",
	"nodeGroups.nodeTemplate":               "The node template that a new group is made from.",
	"nodeGroups.size":                       "The number of hosts.",
	"nodeGroups.zone":                       "The group's zone. The default on a zonal cluster is the cluster's.",
	"nodePoolUpdatePolicy":                  "How many pools move at once.",
	"nodePoolUpdatePolicy.maximumConcurrentNodePoolUpdate": "1 (the default) is one after another, N is at most N, 0 is all at once.",
	"origin":                     "Written by plan --save for a change that came from Terraform or Pulumi.",
	"origin.addresses":           "The resource address of each pool and node group, by name.",
	"origin.binary":              "The command that runs it.",
	"origin.blocks":              "The block that holds each pool which is written inside a cluster resource, by name.",
	"origin.concerns":            "What reading its plan turned up.",
	"origin.concerns.blocks":     "Whether it is a blocker.",
	"origin.concerns.fix":        "What to do about it.",
	"origin.concerns.id":         "The finding's ID.",
	"origin.concerns.message":    "What is wrong.",
	"origin.leftAlone":           "The addresses of the other changes in its plan.",
	"origin.moreLeftAlone":       "The number of other changes that leftAlone does not name.",
	"origin.counted":             "The pools whose code sets initial_node_count.",
	"origin.prefixed":            "The pools whose names the tool makes from a prefix.",
	"origin.tool":                "The tool that owns the pools.",
	"pools":                      "The pools to change, in order.",
	"pools.addTaints":            "Taints to add to those that the pool has, as key=value:Effect.",
	"pools.name":                 "The pool's present name.",
	"pools.namePrefix":           "The start of a generated name, for the replace strategy.",
	"pools.newName":              "The final pool's name, for the replace strategy.",
	"pools.numNodes":             "The final pool's size in each zone. The default is the live size.",
	"pools.removeTaints":         "Taints to remove, as key or key:Effect.",
	"pools.retarget":             "Let workloads that select the pool by name be edited.",
	"pools.set":                  "A JSON merge patch on the GKE NodePool: null removes, a list replaces.",
	"pools.strategy":             "recreate (the default) keeps the name, replace moves each pod once, in-place uses GKE's own update.",
	"pools.spareNodes":           "Move in batches, with at most this many nodes in all above the pool's size. auto is what quota and IP space allow.",
	"pools.fallbackMachineTypes": "What to take if the machine type is out of stock, in order of preference.",
	"pools.temporaryNodes":       "The temporary pool's size in each zone. With 0 there is none.",
	"reason":                     "Why they are accepted, for the change record.",
	"reasons":                    "Why single findings are accepted, by exact ID. The others get reason.",
	"retarget":                   "Let workloads that select the pool by name be edited.",
	"soak":                       "Hold this long before each deletion.",
	"stallTimeout":               "Stop after this long without progress. The default is 15m.",
	"strategy":                   "recreate (the default) keeps the name, replace moves each pod once, in-place uses GKE's own update.",
	"surge":                      "Start a replacement first where eviction would cause downtime.",
	"surgeWidth":                 "How many of each Deployment's replacements start first: a number, a percentage, or rollout for its own maxSurge. It implies surge.",
	"spareNodes":                 "Move in batches, with at most this many nodes in all above the pool's size. auto is what quota and IP space allow.",
	"fallbackMachineTypes":       "What to take if the machine type is out of stock, in order of preference.",
	"temporaryNodes":             "The temporary pool's size in each zone. With 0 there is none.",
	"until":                      "Stop after the step with this ID.",
}
