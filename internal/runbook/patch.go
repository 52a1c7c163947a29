package runbook

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/container/apiv1/containerpb"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

var poolDescriptor = (*containerpb.NodePool)(nil).ProtoReflect().Descriptor()

// Patch is a JSON merge patch on a NodePool. The zero value changes nothing. It is never changed in place.
type Patch struct{ edits []edit }

// edit sets one field or map entry, or removes it if the value is invalid. No edit of a Patch lies inside another.
type edit struct {
	path  plan.FieldPath
	value protoreflect.Value
}

// PatchBetween returns the patch that changes in any pool what differs between these two.
func PatchBetween(before, after *containerpb.NodePool) Patch {
	var patch Patch
	for _, d := range plan.Compare(before, after) {
		e := edit{d.Path, d.To}
		if !d.To.IsValid() {
			e.path = outermostAbsent(after, d.Path)
		}
		// The differences inside a message that is removed come one after another.
		if n := len(patch.edits); n == 0 || !patch.edits[n-1].equal(e) {
			patch.edits = append(patch.edits, e)
		}
	}
	return patch
}

// outermostAbsent shortens a path to the first message on it that a pool lacks. Terraform tells an empty message from
// none, so a block that is dropped has to go as a whole. The messages that GKE always returns stay.
func outermostAbsent(pool *containerpb.NodePool, path plan.FieldPath) plan.FieldPath {
	message := pool.ProtoReflect()
	for i, field := range path.Fields[:len(path.Fields)-1] {
		outer := plan.FieldPath{Fields: path.Fields[:i+1]}
		if !message.Has(field) && !slices.Contains([]string{"config", "config.bootDisk", "networkConfig", "autoscaling"}, outer.String()) {
			return outer
		}
		message = message.Get(field).Message()
	}
	return path
}

// Empty reports whether the patch names no field.
func (p Patch) Empty() bool { return len(p.edits) == 0 }

func (e edit) equal(other edit) bool {
	return slices.Equal(e.path.Names(), other.path.Names()) && e.value.Equal(other.value)
}

// contains reports whether the other edit is of the same field or of one inside it.
func (e edit) contains(other edit) bool {
	outer, inner := e.path.Names(), other.path.Names()
	return len(outer) <= len(inner) && slices.Equal(outer, inner[:len(outer)])
}

// sets reports whether the patch gives a value to a field or to one inside it.
func (p Patch) sets(paths ...string) bool {
	return slices.ContainsFunc(p.edits, func(e edit) bool { return e.value.IsValid() && plan.Under(e.path.String(), paths...) })
}

// with returns the patch with more edits, which override those that it has.
func (p Patch) with(edits ...edit) (Patch, error) {
	merged := slices.Clone(p.edits)
	for _, added := range edits {
		merged = slices.DeleteFunc(merged, added.contains)
		if i := slices.IndexFunc(merged, func(e edit) bool { return e.contains(added) }); i >= 0 {
			return p, fmt.Errorf("%s is removed as a whole, so %s cannot be changed too: remove its other entries by name", merged[i].path, added.path)
		}
		merged = append(merged, added)
	}
	return Patch{merged}, nil
}

// applyTo returns a copy of a pool with the patch applied.
func (p Patch) applyTo(pool *containerpb.NodePool) *containerpb.NodePool {
	patched := proto.CloneOf(pool)
	for _, e := range p.edits {
		if !e.value.IsValid() || !plan.Nested(e.path.Last()) {
			plan.Assign(patched.ProtoReflect(), e.path, e.value)
			continue
		}
		// An empty object merges with what is there.
		message := patched.ProtoReflect()
		for _, field := range e.path.Fields {
			message = message.Mutable(field).Message()
		}
	}
	// The patch's lists must not end up shared with the result.
	return proto.CloneOf(patched)
}

// node writes the patch as the nested mappings that readEdits reads.
func (p Patch) node() *yaml.Node {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range p.edits {
		mapping, names := root, e.path.Names()
		for _, name := range names[:len(names)-1] {
			mapping = childMapping(mapping, name)
		}
		value := plainNode("null")
		switch {
		case e.value.IsValid() && e.path.Key != "":
			value = textNode(e.value.String())
		case e.value.IsValid():
			value = valueNode(e.path.Last(), e.value)
		}
		mapping.Content = append(mapping.Content, textNode(names[len(names)-1]), value)
	}
	return root
}

func childMapping(mapping *yaml.Node, name string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == name {
			return pair[1]
		}
	}
	child := &yaml.Node{Kind: yaml.MappingNode}
	mapping.Content = append(mapping.Content, textNode(name), child)
	return child
}

// valueNode writes the value of a field that is not a map.
func valueNode(field protoreflect.FieldDescriptor, value protoreflect.Value) *yaml.Node {
	if !field.IsList() {
		return elementNode(field, value)
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for i := range value.List().Len() {
		list.Content = append(list.Content, elementNode(field, value.List().Get(i)))
	}
	return list
}

func elementNode(field protoreflect.FieldDescriptor, value protoreflect.Value) *yaml.Node {
	if message := field.Message(); message != nil && !plan.WellKnown(message) {
		mapping := &yaml.Node{Kind: yaml.MappingNode}
		for inner := range plan.Settable(message) {
			if value.Message().Has(inner) {
				mapping.Content = append(mapping.Content, textNode(inner.JSONName()), valueNode(inner, value.Message().Get(inner)))
			}
		}
		return mapping
	}
	if field.Kind() == protoreflect.StringKind {
		return textNode(value.String())
	}
	return plainNode(plan.ScalarText(field, value))
}

// parseAssignment reads PATH=VALUE. A list is written with commas or as JSON, and null removes the field.
func parseAssignment(assignment string) ([]edit, error) {
	dotted, text, found := strings.Cut(assignment, "=")
	if !found {
		return nil, fmt.Errorf("%q has no value: write FIELD=VALUE, such as config.spot=true, or FIELD=null to remove it", assignment)
	}
	if !utf8.ValidString(assignment) {
		return nil, fmt.Errorf("%q is not UTF-8 text", assignment)
	}
	path, err := parsePath(strings.TrimSpace(dotted))
	if err != nil {
		return nil, err
	}
	value, err := assignedNode(path, text)
	if err != nil {
		return nil, err
	}
	if path.Key != "" {
		entry, err := readEntry(value, path)
		return []edit{entry}, err
	}
	return readField(value, path)
}

func assignedNode(path plan.FieldPath, text string) (*yaml.Node, error) {
	field := path.Last()
	switch {
	case text == "null":
		return plainNode(text), nil
	case path.Key != "" || !field.IsList() && !field.IsMap() && !plan.Nested(field):
		return textNode(text), nil
	case strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{"):
		return readDocument([]byte(text))
	case field.IsList() && field.Message() == nil:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range splitList(text) {
			list.Content = append(list.Content, textNode(item))
		}
		return list, nil
	case field.IsList():
		return nil, fmt.Errorf(`%s is a list of objects: write it whole, as JSON, such as [{"%s": ...}]`, path, field.Message().Fields().Get(0).JSONName())
	}
	return nil, fmt.Errorf("%s holds several values: name one, as in %s.NAME=VALUE, or write JSON", path, path)
}

// parsePath reads a dotted path. All that follows a map is the key, dots and all.
func parsePath(dotted string) (plan.FieldPath, error) {
	path, message := plan.FieldPath{}, poolDescriptor
	for {
		name, rest, more := strings.Cut(dotted, ".")
		field, err := findField(path, message, name)
		if err != nil {
			return path, err
		}
		switch path = path.Child(field); {
		case !more:
			return path, nil
		case field.IsMap() && rest != "":
			return path.Entry(rest), nil
		case !plan.Nested(field):
			return path, fmt.Errorf("%s is set as a whole and has no part %q", path, rest)
		}
		dotted, message = rest, field.Message()
	}
}

// findField returns the settable field of a message that a name stands for.
func findField(path plan.FieldPath, message protoreflect.MessageDescriptor, name string) (protoreflect.FieldDescriptor, error) {
	field := cmp.Or(message.Fields().ByJSONName(name), message.Fields().ByTextName(name))
	var names []string
	for candidate := range plan.Settable(message) {
		names = append(names, candidate.JSONName())
	}
	if spelled, known := spelledAs(name, names); known {
		field = message.Fields().ByJSONName(spelled)
	}
	top := len(path.Fields) == 0
	switch {
	case top && name == plan.FieldName:
		return nil, fmt.Errorf("a pool's %s cannot be set: use the replace strategy, with --name or newName", plan.FieldName)
	case top && slices.Contains([]string{"nodecount", "numnodes"}, display.Fold(name)):
		return nil, fmt.Errorf("%s is not a field of a pool: give the number of nodes with --num-nodes, or with numNodes beside set", name)
	case field != nil && plan.OutputOnly(field):
		return nil, fmt.Errorf("%s is filled in by GKE and cannot be set: leave it out", path.Child(field))
	case field != nil:
		return field, nil
	}
	problem := fmt.Sprintf("%s has no field %q", cmp.Or(path.String(), "a node pool"), name)
	nearest := display.Nearest(name, names)
	if elsewhere := pathsNamed(plan.FieldPath{}, poolDescriptor, name); len(elsewhere) > 0 && display.Fold(nearest) != display.Fold(name) {
		return nil, fmt.Errorf("%s. Did you mean %s?", problem, strings.Join(elsewhere[:min(len(elsewhere), 3)], " or "))
	}
	if nearest != "" {
		return nil, fmt.Errorf("%s. Did you mean %q?", problem, nearest)
	}
	return nil, fmt.Errorf("%s. %s", problem, display.Suggest(name, names))
}

// pathsNamed finds a field that was put at the wrong level.
func pathsNamed(path plan.FieldPath, message protoreflect.MessageDescriptor, name string) []string {
	var found []string
	for field := range plan.Settable(message) {
		if display.Fold(field.JSONName()) == display.Fold(name) {
			found = append(found, path.Child(field).String())
		}
		if plan.Nested(field) {
			found = append(found, pathsNamed(path.Child(field), field.Message(), name)...)
		}
	}
	return found
}

func splitList(texts ...string) []string {
	var items []string
	for _, text := range texts {
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}
