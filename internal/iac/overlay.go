package iac

import (
	"fmt"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// overlay lays the differences between two sides of a change over a message. Each attribute that differs either reaches
// the message or is listed here.
type overlay struct {
	// replacing is set for a replace, whose after side has every unset computed attribute unknown.
	replacing bool
	// whole replaces maps and autoscaling with the after side. Otherwise only the differences are applied.
	whole bool

	problems []string
	// assumed are the unknown attributes that were taken for unset although the configuration passes them a variable.
	assumed []string
	// stateOnly are the changed attributes that GKE never sees.
	stateOnly []string
}

// change is both sides of one attribute.
type change struct {
	// name is the attribute's own, and path leads to it from the resource.
	name, path    string
	before, after *value
	// code is that of the block that the attribute is in.
	code code
}

// attributes splits the change of a block, whose own code is given, into those of its attributes.
func (c change) attributes(own code) []change {
	var changes []change
	for _, key := range keysOf(c.before, c.after) {
		changes = append(changes, change{key, join(c.path, key), c.before.members()[key], c.after.members()[key], own})
	}
	return changes
}

func (c change) attribute(name string, own code) change {
	return change{name, join(c.path, name), c.before.attr(name), c.after.attr(name), own}
}

func (c change) differs() bool { return !same(c.before, c.after) }

func (o *overlay) refuse(c change, format string, args ...any) {
	o.problems = append(o.problems, display.Excerpt(c.path)+" "+fmt.Sprintf(format, args...))
}

// usable reports whether there is a value to go by. An unknown one is fine where the provider, not the code, would fill it in.
func (o *overlay) usable(c change) bool {
	switch {
	case c.after.isUnknown():
		o.unknown(c)
	case c.after != nil && c.after.secret && c.after.kind == scalar:
		if c.differs() {
			o.refuseSecret(c)
		}
	default:
		return true
	}
	return false
}

func (o *overlay) unknown(c change) {
	setting := c.code.sets(c.name)
	// The plan shows no trace of a dynamic block, so one with an unknown for_each looks unset.
	couldBeDynamic := c.before != nil && c.before.kind == list && !isComputed(c.name)
	switch {
	case setting == notSet && (!couldBeDynamic || !c.code.othersUnknown):
	case setting == perhapsSet && o.replacing && !c.code.othersUnknown && isComputed(c.name):
		if c.code.expressions != nil {
			o.assumed = append(o.assumed, c.path)
		}
	default:
		o.refuseUnknown(c)
	}
}

func (o *overlay) refuseUnknown(c change) {
	o.refuse(c, "is not known until apply; apply what it depends on first, with a target, and plan again")
}

func (o *overlay) refuseSecret(c change) {
	o.refuse(c, "is secret, and the values of a migration are shown and journaled; take the mark off it, or change it with --set in a run of its own")
}

// unmapped deals with an attribute that stands for no field.
func (o *overlay) unmapped(c change) {
	switch {
	case outputs.has(c.name):
	case stateOnly.has(c.name):
		if c.differs() {
			o.stateOnly = append(o.stateOnly, c.path)
		}
	case c.after.isUnknown():
		o.unknown(c)
	case c.differs():
		o.refuse(c, "changes, and poolmigrate cannot set it; take that change out of the code and make it separately")
	case c.after.holdsUnknown():
		for _, inner := range c.attributes(c.code.block(c.name, 0)) {
			o.unmapped(inner)
		}
	}
}

func (o *overlay) block(message protoreflect.Message, c change, own code) {
	_, isPool := message.Interface().(*containerpb.NodePool)
	for _, attribute := range c.attributes(own) {
		path := fieldPath(message.Descriptor(), attribute.name)
		switch {
		case isPool && notFields.has(attribute.name):
		case len(path) == 0 || outputs.has(attribute.name) || makesRange(attribute):
			o.unmapped(attribute)
		case o.usable(attribute):
			o.descend(message, path, attribute)
		}
	}
}

// makesRange reports a request for a new pod range, which the temporary and the final pool cannot both make.
func makesRange(c change) bool {
	return fold(c.name) == "createpodrange" || fold(c.name) == "podipv4cidrblock"
}

// edit changes a copy of a field's message, and stores it only if it changed, so that no empty message is left behind.
func edit(message protoreflect.Message, field protoreflect.FieldDescriptor, f func(protoreflect.Message)) {
	old, inner := message.NewField(field).Message(), message.NewField(field).Message()
	if message.Has(field) {
		old = message.Get(field).Message()
		proto.Merge(inner.Interface(), old.Interface())
	}
	f(inner)
	if !proto.Equal(old.Interface(), inner.Interface()) {
		message.Set(field, protoreflect.ValueOfMessage(inner))
	}
}

func (o *overlay) descend(message protoreflect.Message, path []protoreflect.FieldDescriptor, c change) {
	switch field := path[0]; {
	case len(path) > 1:
		edit(message, field, func(inner protoreflect.Message) { o.descend(inner, path[1:], c) })
	case field.IsMap():
		o.entries(message, field, c)
	case field.IsList():
		o.list(message, field, c)
	case isBlock(field):
		o.nested(message, field, c)
	default:
		o.scalar(message, field, c)
	}
}

func (o *overlay) nested(message protoreflect.Message, field protoreflect.FieldDescriptor, c change) {
	autoscaling := field.Name() == "autoscaling"
	switch after := c.after.block(); {
	case after != nil:
		edit(message, field, func(inner protoreflect.Message) {
			o.block(inner, c, c.code.block(c.name, 0))
			if policy, ok := inner.Interface().(*containerpb.NodePoolAutoscaling); ok && (c.before.block() == nil || c.differs()) {
				policy.Enabled = true
			}
		})
	case c.after.holdsUnknown():
		o.refuseUnknown(c)
	case !c.after.blank():
		o.refuse(c, "is not one block")
	case c.before.block() != nil, autoscaling && o.whole && c.after != nil:
		message.Clear(field)
	}
}

func (o *overlay) scalar(message protoreflect.Message, field protoreflect.FieldDescriptor, c change) {
	// A false or a zero that is new to the code still has to win over the live value.
	if spelledOut := c.before.absent() && !c.after.absent(); !c.differs() && !spelledOut {
		return
	}
	if c.after.blank() && (c.after.String() != "false" || !isBool(field)) {
		message.Clear(field)
		return
	}
	converted, err := convert(message, field, c.after)
	switch {
	case err != nil:
		o.refuse(c, "%v", err)
	case field.Name() == "version" && plan.VersionMatches(c.after.text, message.Get(field).String()):
	default:
		message.Set(field, converted)
	}
}

func (o *overlay) entries(message protoreflect.Message, field protoreflect.FieldDescriptor, c change) {
	if !c.after.blank() && c.after.kind != object {
		o.refuse(c, "is not a map")
		return
	}
	if o.whole && !c.after.absent() && !c.after.holdsSecret() {
		message.Clear(field)
	}
	for _, entry := range c.attributes(code{}) {
		key := protoreflect.ValueOfString(entry.name).MapKey()
		switch {
		case entry.after.isUnknown():
			o.refuseUnknown(entry)
		case !o.usable(entry), entry.before.absent() == entry.after.absent() && entry.before.String() == entry.after.String():
		case entry.after.absent():
			message.Mutable(field).Map().Clear(key)
		case entry.after.kind != scalar:
			o.refuse(entry, "is not a single value")
		default:
			message.Mutable(field).Map().Set(key, protoreflect.ValueOfString(entry.after.text))
		}
	}
}

func (o *overlay) list(message protoreflect.Message, field protoreflect.FieldDescriptor, c change) {
	if !c.after.blank() && c.after.kind != list {
		o.refuse(c, "is not a list")
		return
	}
	if !c.differs() {
		// An unchanged list may still hold an unknown value that the configuration sets.
		if c.after.holdsUnknown() {
			o.elements(message, field, c)
		}
		return
	}
	if c.after.holdsSecret() {
		o.refuseSecret(c)
		return
	}
	live, want := elementsOf(message.Get(field).List()), o.elements(message, field, c)
	if field.Name() == "taints" {
		// The provider tracks only the taints that it was given, so the pool keeps its others.
		tracked := slices.Concat(want, new(overlay).elements(message, field, change{after: c.before}))
		untracked := slices.DeleteFunc(slices.Clone(live), func(taint protoreflect.Value) bool {
			return slices.ContainsFunc(tracked, func(other protoreflect.Value) bool { return sameTaint(taint, other) })
		})
		want = append(untracked, want...)
	}
	if unordered := field.Name() != "tags" || o.whole; unordered && sameElements(live, want) {
		return
	}
	message.Clear(field)
	for _, element := range want {
		message.Mutable(field).List().Append(element)
	}
}

// elements converts the after side of a list.
func (o *overlay) elements(message protoreflect.Message, field protoreflect.FieldDescriptor, c change) []protoreflect.Value {
	var converted []protoreflect.Value
	live := message.Get(field).List()
	for i, item := range c.after.elements() {
		at := change{name: c.name, path: fmt.Sprintf("%s[%d]", c.path, i), after: item}
		switch {
		case item.unknown:
			o.refuseUnknown(at)
		case !isBlock(field):
			if element, err := convert(message, field, item); err != nil {
				o.refuse(at, "%v", err)
			} else {
				converted = append(converted, element)
			}
		case item.kind != object:
			o.refuse(at, "is not a block")
		case field.Name() == "accelerators" && item.attr("count").String() == "0": // the provider's way to say "none"
		default:
			element := message.NewField(field).List().NewElement()
			if item.holdsUnknown() && i < live.Len() {
				at.before = c.before.element(i)
				proto.Merge(element.Message().Interface(), live.Get(i).Message().Interface())
			}
			o.block(element.Message(), at, c.code.block(c.name, i))
			converted = append(converted, element)
		}
	}
	return converted
}

func elementsOf(list protoreflect.List) []protoreflect.Value {
	elements := make([]protoreflect.Value, list.Len())
	for i := range elements {
		elements[i] = list.Get(i)
	}
	return elements
}

func sameElements(a, b []protoreflect.Value) bool {
	within := func(some, all []protoreflect.Value) bool {
		return !slices.ContainsFunc(some, func(v protoreflect.Value) bool { return !slices.ContainsFunc(all, v.Equal) })
	}
	return len(a) == len(b) && within(a, b) && within(b, a)
}

func sameTaint(a, b protoreflect.Value) bool {
	return plan.SameKeyAndEffect(a.Message().Interface().(*containerpb.NodeTaint), b.Message().Interface().(*containerpb.NodeTaint))
}
