package runbook

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"

	"cloud.google.com/go/container/apiv1/containerpb"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// readEdits reads the mapping that patches a message.
func readEdits(mapping *yaml.Node, path plan.FieldPath, message protoreflect.MessageDescriptor) ([]edit, error) {
	var edits []edit
	chosen := map[protoreflect.OneofDescriptor]string{}
	err := eachEntry(mapping, cmp.Or(path.String(), "set"), func(key string) (string, error) {
		field, err := findField(path, message, key)
		if err != nil {
			return "", err
		}
		return field.JSONName(), nil
	}, func(name string, value *yaml.Node) error {
		field := message.Fields().ByJSONName(name)
		if plan.IsChoice(field) && !isNull(value) {
			if other := chosen[field.ContainingOneof()]; other != "" {
				return errorAt(value, fmt.Sprintf("%s: %s and %s exclude each other: keep one", path, other, name))
			}
			chosen[field.ContainingOneof()] = name
		}
		more, err := readField(value, path.Child(field))
		edits = append(edits, more...)
		return err
	})
	return edits, err
}

func readField(node *yaml.Node, path plan.FieldPath) ([]edit, error) {
	switch field := path.Last(); {
	case isNull(node):
		return []edit{{path: path}}, checkExplicitNull(node, path)
	case field.IsMap():
		return readEntries(node, path)
	case field.IsList():
		list, err := readList(node, path)
		return []edit{{path, list}}, err
	case plan.Nested(field):
		edits, err := readEdits(node, path, field.Message())
		if err == nil && len(edits) == 0 && plan.IsChoice(field) {
			edits = []edit{{path, protoreflect.ValueOfMessage(newMessage(field.Message()))}}
		}
		return edits, err
	}
	value, err := readScalar(node, path)
	return []edit{{path, value}}, err
}

// checkExplicitNull refuses a key with nothing after it. YAML calls that null, so a lost line would remove a setting.
func checkExplicitNull(node *yaml.Node, path plan.FieldPath) error {
	if node.Value != "" {
		return nil
	}
	return errorAt(node, fmt.Sprintf(`%s has no value: give one, or write null to remove it, or "" for an empty text`, display.Excerpt(path.String())))
}

func readEntries(mapping *yaml.Node, path plan.FieldPath) ([]edit, error) {
	var edits []edit
	err := eachEntry(mapping, path.String(), func(key string) (string, error) {
		if key == "" {
			return "", fmt.Errorf("%s has an empty key", path)
		}
		return key, nil
	}, func(key string, value *yaml.Node) error {
		entry, err := readEntry(value, path.Entry(key))
		edits = append(edits, entry)
		return err
	})
	return edits, err
}

func readEntry(node *yaml.Node, path plan.FieldPath) (edit, error) {
	if isNull(node) {
		return edit{path: path}, checkExplicitNull(node, path)
	}
	if err := expect(node, path.String(), yaml.ScalarNode); err != nil {
		return edit{}, err
	}
	if err := checkEntry(path.Entry("").String(), path.Key, node.Value); err != nil {
		return edit{}, errorAt(node, err.Error())
	}
	return edit{path, protoreflect.ValueOfString(node.Value)}, nil
}

func readList(node *yaml.Node, path plan.FieldPath) (protoreflect.Value, error) {
	field := path.Last()
	list := newMessage(field.ContainingMessage()).NewField(field)
	if err := expect(node, path.String(), yaml.SequenceNode); err != nil {
		return list, err
	}
	for _, item := range node.Content {
		read := readScalar
		if field.Message() != nil {
			read = readElement
		}
		value, err := read(item, path)
		if err != nil {
			return list, err
		}
		list.List().Append(value)
	}
	return list, nil
}

// readElement reads a message in a list, as a patch on an empty one.
func readElement(node *yaml.Node, path plan.FieldPath) (protoreflect.Value, error) {
	element := newMessage(path.Last().Message())
	edits, err := readEdits(node, path, element.Descriptor())
	if err != nil {
		return protoreflect.Value{}, err
	}
	for _, e := range edits {
		plan.Assign(element, plan.FieldPath{Fields: e.path.Fields[len(path.Fields):], Key: e.path.Key}, e.value)
	}
	if taint, isTaint := element.Interface().(*containerpb.NodeTaint); isTaint {
		err = wrongValue(node, path.String(), checkTaint(taint))
	}
	return protoreflect.ValueOfMessage(element), err
}

func readScalar(node *yaml.Node, path plan.FieldPath) (protoreflect.Value, error) {
	if err := expect(node, path.String(), yaml.ScalarNode); err != nil {
		return protoreflect.Value{}, err
	}
	value, err := parseScalar(path.Last(), node.Value)
	if err == nil && path.Last().Kind() == protoreflect.StringKind {
		err = checkText(path.String(), node.Value)
	}
	return value, wrongValue(node, path.String(), err)
}

func parseScalar(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	switch field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text), nil
	case protoreflect.BoolKind:
		truth, err := parseBool(text)
		return protoreflect.ValueOfBool(truth), err
	case protoreflect.Int32Kind:
		number, err := parseWhole(text, 32)
		return protoreflect.ValueOfInt32(int32(number)), err
	case protoreflect.Int64Kind:
		number, err := parseWhole(text, 64)
		return protoreflect.ValueOfInt64(number), err
	case protoreflect.FloatKind:
		number, err := strconv.ParseFloat(text, 32)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return protoreflect.Value{}, fmt.Errorf("%q is not a number such as 0.25", text)
		}
		return protoreflect.ValueOfFloat32(float32(number)), nil
	case protoreflect.EnumKind:
		return parseEnum(field.Enum(), text)
	case protoreflect.MessageKind:
		return parseWellKnown(field.Message(), text)
	}
	return protoreflect.Value{}, errors.ErrUnsupported
}

func parseEnum(enum protoreflect.EnumDescriptor, text string) (protoreflect.Value, error) {
	if number, err := parseCount(text); err == nil && enum.Values().ByNumber(protoreflect.EnumNumber(number)) != nil {
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(number)), nil
	}
	name, err := parseChoice(text, enumNames(enum))
	if err != nil {
		return protoreflect.Value{}, err
	}
	return protoreflect.ValueOfEnum(enum.Values().ByName(protoreflect.Name(name)).Number()), nil
}

func enumNames(enum protoreflect.EnumDescriptor) []string {
	names := make([]string, enum.Values().Len())
	for i := range names {
		names[i] = string(enum.Values().Get(i).Name())
	}
	return names
}

func parseWellKnown(message protoreflect.MessageDescriptor, text string) (protoreflect.Value, error) {
	switch message.Name() {
	case "Duration":
		duration, err := ParseDuration(text)
		return protoreflect.ValueOfMessage(durationpb.New(duration).ProtoReflect()), err
	case "BoolValue":
		truth, err := parseBool(text)
		return protoreflect.ValueOfMessage(wrapperspb.Bool(truth).ProtoReflect()), err
	}
	return protoreflect.Value{}, errors.ErrUnsupported
}

func newMessage(descriptor protoreflect.MessageDescriptor) protoreflect.Message {
	messageType, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	if err != nil {
		panic(err) // The descriptor came from a generated type, and each of those registers itself.
	}
	return messageType.New()
}
