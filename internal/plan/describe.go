package plan

import (
	"cmp"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// describe writes a value for a Change.
func describe(path FieldPath, value protoreflect.Value) string {
	field := path.Last()
	switch {
	case !value.IsValid() && field.Kind() == protoreflect.BoolKind && !field.HasPresence():
		return "false"
	case !value.IsValid():
		return ""
	case field.IsMap():
		// An entry with an empty value must not read as one that is not there.
		return cmp.Or(value.String(), `""`)
	case field.IsList():
		return strings.Join(describeEach(path, value.List()), ", ")
	}
	return describeOne(path, value)
}

func describeEach(path FieldPath, list protoreflect.List) []string {
	items := make([]string, list.Len())
	for i := range items {
		items[i] = describeOne(path, list.Get(i))
	}
	return items
}

func describeOne(path FieldPath, value protoreflect.Value) string {
	if message := path.Last().Message(); message == nil || WellKnown(message) {
		return ScalarText(path.Last(), value)
	}
	message := value.Message()
	if taint, isTaint := message.Interface().(*containerpb.NodeTaint); isTaint {
		return FormatTaint(taint)
	}
	var parts []string
	for field := range Settable(message.Descriptor()) {
		if message.Has(field) {
			text := describe(path.Child(field), message.Get(field))
			if field.IsList() {
				text = "[" + text + "]"
			}
			parts = append(parts, field.JSONName()+": "+text)
		}
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// ScalarText is a single value in its REST spelling, without quotes.
func ScalarText(field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch field.Kind() {
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			return string(known.Name())
		}
		return strconv.Itoa(int(value.Enum()))
	case protoreflect.MessageKind:
		return strings.Trim(protojson.MarshalOptions{}.Format(value.Message().Interface()), `"`)
	}
	return value.String()
}
