package runbook

import (
	"encoding/json"
	"strconv"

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

// Schema returns the JSON Schema of a runbook in its usual spelling. ParseRunbook reads more, such as snake_case.
func Schema() ([]byte, error) {
	root := new(Runbook).binding().schema()
	root.Dialect, root.Title = "https://json-schema.org/draft/2020-12/schema", "poolmigrate runbook"
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

func patchSchema() *schema {
	patch := messageSchema(plan.PoolDescriptor())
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
		return new(durations.schema)
	case message != nil, field.Kind() == protoreflect.BoolKind:
		return new(booleans.schema)
	case field.Kind() == protoreflect.EnumKind:
		return &schema{Enum: enumOf(enumNames(field.Enum()))}
	case field.Kind() == protoreflect.Int32Kind:
		return new(counts.schema)
	case field.Kind() == protoreflect.Int64Kind:
		// REST writes 64-bit numbers as strings.
		return &schema{Type: types{"integer", "string"}, Minimum: new(0), Pattern: "^[0-9]+$"}
	case field.Kind() == protoreflect.FloatKind:
		return &schema{Type: types{"number"}}
	}
	return new(texts.schema)
}

func enumOf(names []string) []json.RawMessage {
	values := make([]json.RawMessage, len(names))
	for i, name := range names {
		values[i] = json.RawMessage(strconv.Quote(name))
	}
	return values
}
