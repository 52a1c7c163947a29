package plan

import (
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// The fields of a Change that no patch can set.
const (
	// FieldNodeCount is the number of nodes in each zone. It is no field of a NodePool: Pool.Size carries it out.
	FieldNodeCount = "nodeCount"
	// FieldName is the new name of a pool under Replace.
	FieldName = "name"
)

// Settable yields the fields of a message that a client may send.
func Settable(message protoreflect.MessageDescriptor) iter.Seq[protoreflect.FieldDescriptor] {
	return func(yield func(protoreflect.FieldDescriptor) bool) {
		for i := range message.Fields().Len() {
			if field := message.Fields().Get(i); !OutputOnly(field) && !yield(field) {
				return
			}
		}
	}
}

// WellKnown reports whether REST spells the message as one value, as it does a Duration or a BoolValue.
func WellKnown(message protoreflect.MessageDescriptor) bool {
	return message.ParentFile().Package() == "google.protobuf"
}

// Nested reports whether a field is one message whose own fields are compared and patched one by one.
func Nested(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && !field.IsList() && !field.IsMap() && !WellKnown(field.Message())
}

// IsChoice reports whether a field says something by being there at all, as a member of a oneof does.
func IsChoice(field protoreflect.FieldDescriptor) bool {
	return field.ContainingOneof() != nil && !field.ContainingOneof().IsSynthetic()
}

// FieldPath leads from a NodePool to one of its fields or, if the last field is a map, perhaps to one entry.
type FieldPath struct {
	Fields []protoreflect.FieldDescriptor
	Key    string
}

// Child leads on to a field of the last message.
func (p FieldPath) Child(field protoreflect.FieldDescriptor) FieldPath {
	return FieldPath{Fields: append(slices.Clip(p.Fields), field)}
}

// Entry leads on to one key of the last map.
func (p FieldPath) Entry(key string) FieldPath { return FieldPath{p.Fields, key} }

// Last is the field that the path ends at.
func (p FieldPath) Last() protoreflect.FieldDescriptor { return p.Fields[len(p.Fields)-1] }

// Names are the fields in REST spelling, and then the key if there is one.
func (p FieldPath) Names() []string {
	names := make([]string, 0, len(p.Fields)+1)
	for _, field := range p.Fields {
		names = append(names, field.JSONName())
	}
	if p.Key != "" {
		names = append(names, p.Key)
	}
	return names
}

func (p FieldPath) String() string { return strings.Join(p.Names(), ".") }

// Under reports whether a path is one of these or lies inside one.
func Under(path string, ancestors ...string) bool {
	return slices.ContainsFunc(ancestors, func(ancestor string) bool {
		rest, found := strings.CutPrefix(path, ancestor)
		return found && (rest == "" || rest[0] == '.')
	})
}
