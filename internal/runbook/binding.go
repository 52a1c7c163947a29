package runbook

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// binding ties a Go variable to a value in a runbook. Reading, writing and the published JSON Schema all come from the
// one description, so the three cannot disagree.
type binding struct {
	read func(node *yaml.Node, path string) error
	// write returns nil for a value that was not given.
	write func() *yaml.Node
	shape
}

// shape is what a binding takes.
type shape struct {
	kind valueKind
	// choices are for a text that is one of a few, item is for a list, and required and keys are for an object.
	choices  []string
	item     *shape
	required []string
	keys     []key
}

type valueKind int

const (
	textValue valueKind = iota
	boolValue
	countValue
	countOrAutoValue
	widthValue
	durationValue
	textMapValue
	listValue
	objectValue
	patchValue
)

// key is one entry of a mapping.
type key struct {
	name string
	binding
}

// scalar is a kind of single value.
type scalar[T comparable] struct {
	parse  func(string) (T, error)
	format func(T) *yaml.Node
	shape  shape
}

var (
	texts     = scalar[string]{func(text string) (string, error) { return text, nil }, textNode, shape{kind: textValue}}
	booleans  = scalar[bool]{parseBool, func(b bool) *yaml.Node { return plainNode(strconv.FormatBool(b)) }, shape{kind: boolValue}}
	counts    = scalar[int]{parseCount, func(n int) *yaml.Node { return plainNode(strconv.Itoa(n)) }, shape{kind: countValue}}
	widths    = scalar[plan.SurgeWidth]{plan.ParseSurgeWidth, func(w plan.SurgeWidth) *yaml.Node { return plainNode(string(w)) }, shape{kind: widthValue}}
	durations = scalar[time.Duration]{ParseDuration, func(d time.Duration) *yaml.Node { return textNode(formatDuration(d)) }, shape{kind: durationValue}}
)

func choices[T ~string](names ...string) scalar[T] {
	return scalar[T]{
		parse: func(text string) (T, error) {
			name, err := parseChoice(text, names)
			return T(name), err
		},
		format: func(choice T) *yaml.Node { return textNode(string(choice)) },
		shape:  shape{kind: textValue, choices: names},
	}
}

// checked is a text that must pass a check.
func checked(check func(string) error) scalar[string] {
	return scalar[string]{func(text string) (string, error) { return text, check(text) }, textNode, texts.shape}
}

// always binds a variable that is written even when it is zero.
func (s scalar[T]) always(variable *T) binding {
	return binding{
		read: func(node *yaml.Node, path string) (err error) {
			if err := expect(node, path, yaml.ScalarNode); err != nil {
				return err
			}
			*variable, err = s.parse(node.Value)
			return wrongValue(node, path, err)
		},
		write: func() *yaml.Node { return s.format(*variable) },
		shape: s.shape,
	}
}

// value binds a variable whose zero value means "not given".
func (s scalar[T]) value(variable *T) binding {
	bound := s.always(variable)
	bound.write = func() *yaml.Node {
		if *variable == *new(T) {
			return nil
		}
		return s.format(*variable)
	}
	return bound
}

// optional binds a pointer that is nil unless the value is given.
func optional[T any](pointer **T, bind func(*T) binding) binding {
	return binding{
		read: func(node *yaml.Node, path string) error {
			*pointer = new(T)
			return bind(*pointer).read(node, path)
		},
		write: func() *yaml.Node {
			if *pointer == nil {
				return nil
			}
			return bind(*pointer).write()
		},
		shape: bind(new(T)).shape,
	}
}

func listOf[T any](items *[]T, bind func(*T) binding) binding {
	return binding{
		read: func(node *yaml.Node, path string) error {
			if err := expect(node, path, yaml.SequenceNode); err != nil {
				return err
			}
			for i, child := range node.Content {
				var item T
				if err := bind(&item).read(child, fmt.Sprintf("%s[%d]", path, i)); err != nil {
					return err
				}
				*items = append(*items, item)
			}
			return nil
		},
		write: func() *yaml.Node {
			list := &yaml.Node{Kind: yaml.SequenceNode}
			for i := range *items {
				list.Content = append(list.Content, cmp.Or(bind(&(*items)[i]).write(), &yaml.Node{Kind: yaml.MappingNode}))
			}
			return unlessEmpty(list)
		},
		shape: shape{kind: listValue, item: new(bind(new(T)).shape)},
	}
}

func textMap(entries *map[string]string) binding {
	return binding{
		read: func(node *yaml.Node, path string) error {
			return eachEntry(node, path, texts.parse, func(name string, value *yaml.Node) error {
				if *entries == nil {
					*entries = map[string]string{}
				}
				(*entries)[name] = value.Value
				return expect(value, path, yaml.ScalarNode)
			})
		},
		write: func() *yaml.Node {
			mapping := &yaml.Node{Kind: yaml.MappingNode}
			for _, name := range slices.Sorted(maps.Keys(*entries)) {
				mapping.Content = append(mapping.Content, textNode(name), textNode((*entries)[name]))
			}
			return unlessEmpty(mapping)
		},
		shape: shape{kind: textMapValue},
	}
}

// object binds a mapping with these keys and no others. A key whose value is null counts as not given.
func object(required []string, keys ...key) binding {
	return binding{
		read: func(node *yaml.Node, path string) error { return readObject(node, path, required, keys) },
		write: func() *yaml.Node {
			mapping := &yaml.Node{Kind: yaml.MappingNode}
			for _, k := range keys {
				if value := k.write(); value != nil {
					mapping.Content = append(mapping.Content, textNode(k.name), value)
				}
			}
			return unlessEmpty(mapping)
		},
		shape: shape{kind: objectValue, required: required, keys: keys},
	}
}

func readObject(node *yaml.Node, path string, required []string, keys []key) error {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	subject, prefix := "a runbook", ""
	if path != "" {
		subject, prefix = path, path+"."
	}
	missing := slices.Clone(required)
	err := eachEntry(node, subject, func(typed string) (string, error) {
		if name, known := spelledAs(typed, names); known {
			return name, nil
		}
		return "", unknownKey(subject, typed, names)
	}, func(name string, value *yaml.Node) error {
		k := keys[slices.Index(names, name)]
		if isNull(value) {
			// A list may have had its entries commented out, but a single value that is missing was forgotten.
			if value.Value == "" && !slices.Contains([]valueKind{listValue, objectValue, patchValue}, k.kind) {
				return errorAt(value, prefix+name+" has no value: give one, or remove the key")
			}
			return nil
		}
		missing = slices.DeleteFunc(missing, func(other string) bool { return other == name })
		return k.read(value, prefix+name)
	})
	if err == nil && len(missing) > 0 {
		return errorAt(node, fmt.Sprintf("%s needs the key %s", subject, missing[0]))
	}
	return err
}

func unknownKey(subject, typed string, names []string) error {
	if fields := pathsNamed(plan.FieldPath{}, poolDescriptor, typed); len(fields) > 0 && slices.Contains(names, "set") && display.Fold(typed) != plan.FieldName {
		return fmt.Errorf("%s has no key %q: a pool's fields go under set, as in set.%s", subject, typed, fields[0])
	}
	return fmt.Errorf("%s has no key %q. %s", subject, typed, display.Suggest(typed, names))
}

// located also notes the line of what it reads.
func located(line *int, inner binding) binding {
	bound := inner
	bound.read = func(node *yaml.Node, path string) error {
		*line = node.Line
		return inner.read(node, path)
	}
	return bound
}

func unlessEmpty(node *yaml.Node) *yaml.Node {
	if len(node.Content) == 0 {
		return nil
	}
	return node
}
