package plan

import (
	"iter"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// The fields of a Change that no patch can set.
const (
	// FieldNodeCount is the number of nodes in each zone. It is no field of a NodePool: Pool.Size carries it out.
	FieldNodeCount = "nodeCount"
	// fieldName is the new name of a pool under Replace.
	fieldName = "name"
)

func poolDescriptor() protoreflect.MessageDescriptor {
	return (*containerpb.NodePool)(nil).ProtoReflect().Descriptor()
}

// settable yields the fields of a message that a client may send.
func settable(message protoreflect.MessageDescriptor) iter.Seq[protoreflect.FieldDescriptor] {
	return func(yield func(protoreflect.FieldDescriptor) bool) {
		for i := range message.Fields().Len() {
			if field := message.Fields().Get(i); !outputOnly(field) && !yield(field) {
				return
			}
		}
	}
}

// wellKnown reports whether REST spells the message as one value, as it does a Duration or a BoolValue.
func wellKnown(message protoreflect.MessageDescriptor) bool {
	return message.ParentFile().Package() == "google.protobuf"
}

// nested reports whether a field is one message whose own fields are compared and patched one by one.
func nested(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && !field.IsList() && !field.IsMap() && !wellKnown(field.Message())
}

// isChoice reports whether a field says something by being there at all, as a member of a oneof does.
func isChoice(field protoreflect.FieldDescriptor) bool {
	return field.ContainingOneof() != nil && !field.ContainingOneof().IsSynthetic()
}

// fieldPath leads from a NodePool to one of its fields or, if the last field is a map, perhaps to one entry.
type fieldPath struct {
	fields []protoreflect.FieldDescriptor
	key    string
}

func (p fieldPath) child(field protoreflect.FieldDescriptor) fieldPath {
	return fieldPath{fields: append(slices.Clip(p.fields), field)}
}

func (p fieldPath) entry(key string) fieldPath { return fieldPath{p.fields, key} }

func (p fieldPath) last() protoreflect.FieldDescriptor { return p.fields[len(p.fields)-1] }

func (p fieldPath) names() []string {
	names := make([]string, 0, len(p.fields)+1)
	for _, field := range p.fields {
		names = append(names, field.JSONName())
	}
	if p.key != "" {
		names = append(names, p.key)
	}
	return names
}

func (p fieldPath) String() string { return strings.Join(p.names(), ".") }

// under reports whether a path is one of these or lies inside one.
func under(path string, ancestors ...string) bool {
	return slices.ContainsFunc(ancestors, func(ancestor string) bool {
		rest, found := strings.CutPrefix(path, ancestor)
		return found && (rest == "" || rest[0] == '.')
	})
}
