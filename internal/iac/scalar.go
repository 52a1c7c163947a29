package iac

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// convert makes an attribute's value one that a field of the message takes, or an element of it if it is a list.
func convert(message protoreflect.Message, field protoreflect.FieldDescriptor, v *value) (protoreflect.Value, error) {
	if v.kind != scalar {
		return protoreflect.Value{}, errors.New("is not a single value")
	}
	literal, err := literalFor(field, v.text)
	if err != nil {
		return protoreflect.Value{}, err
	}
	if field.IsList() {
		literal = "[" + literal + "]"
	}
	scratch := message.New()
	if protojson.Unmarshal(fmt.Appendf(nil, "{%q:%s}", field.JSONName(), literal), scratch.Interface()) != nil {
		return protoreflect.Value{}, fmt.Errorf("is %q, which GKE's API does not take there", v.text)
	}
	if field.IsList() {
		return scratch.Get(field).List().Get(0), nil
	}
	return scratch.Get(field), nil
}

// literalFor spells a value as GKE's JSON does, where the provider allows other spellings.
func literalFor(field protoreflect.FieldDescriptor, text string) (string, error) {
	switch {
	case isBool(field):
		truth, err := strconv.ParseBool(text)
		if err != nil {
			return "", fmt.Errorf("is %q, which is neither true nor false", text)
		}
		return strconv.FormatBool(truth), nil
	case field.Enum() != nil && strings.EqualFold(text, "UNSPECIFIED"):
		// GKE spells it with the enum's name in front.
		text = string(field.Enum().Values().Get(0).Name())
	case field.Enum() != nil, field.Name() == "image_type":
		text = strings.ToUpper(text)
	case field.Name() == "oauth_scopes":
		text = scopeURL(text)
	}
	literal, err := json.Marshal(text)
	return string(literal), err
}

func isBool(field protoreflect.FieldDescriptor) bool {
	return field.Kind() == protoreflect.BoolKind || field.Message() != nil && field.Message().Name() == "BoolValue"
}
