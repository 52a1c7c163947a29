package iac

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"poolmigrate/internal/runbook"
)

type kind int

const (
	null kind = iota
	scalar
	list
	object
)

// value is an attribute as either tool prints it. A nil value is an absent one, and every method accepts it.
type value struct {
	kind kind
	// text is a string, number or boolean as written.
	text   string
	quoted bool
	items  []*value
	fields map[string]*value
	// unknown marks a value that is only known after apply, and secret one that must not be stored or shown.
	unknown, secret bool
}

// parseValue reads JSON that is already known to be well formed.
func parseValue(data json.RawMessage) (*value, error) {
	if len(data) == 0 {
		return &value{}, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return (&valueReader{decoder: decoder}).nextValue(0)
}

type valueReader struct {
	decoder *json.Decoder
	values  int
}

func (r *valueReader) nextValue(depth int) (*value, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("values are nested more than %d deep", maxDepth)
	}
	if r.values++; r.values > maxValues {
		return nil, fmt.Errorf("it has more than %d keys and values, which no node pool or cluster has. Is it the right file?", maxValues)
	}
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case string:
		return &value{kind: scalar, text: token, quoted: true}, nil
	case json.Number:
		return &value{kind: scalar, text: token.String()}, nil
	case bool:
		return &value{kind: scalar, text: strconv.FormatBool(token)}, nil
	case json.Delim:
		return r.nextContainer(token == '{', depth)
	}
	return &value{}, nil
}

func (r *valueReader) nextContainer(keyed bool, depth int) (*value, error) {
	container := &value{kind: list}
	if keyed {
		container = &value{kind: object, fields: map[string]*value{}}
	}
	for entries := 1; r.decoder.More(); entries++ {
		if entries > runbook.MaxEntries {
			return nil, fmt.Errorf("it has a list or a map with more than %d entries, which no node pool or cluster has. Is it the right file?", runbook.MaxEntries)
		}
		var key *value
		var err error
		if keyed {
			if key, err = r.nextValue(depth); err != nil {
				return nil, err
			}
		}
		member, err := r.nextValue(depth + 1)
		if err != nil {
			return nil, err
		}
		if keyed {
			container.fields[key.text] = member
		} else {
			container.items = append(container.items, member)
		}
	}
	_, err := r.decoder.Token()
	return container, err
}

// fold makes Terraform's, Pulumi's and GKE's spellings of a name the same.
func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// block is the object of a nested block, which Terraform prints as a list of one. It is nil if there is none.
func (v *value) block() *value {
	if v != nil && v.kind == list && len(v.items) == 1 {
		v = v.items[0]
	}
	if v == nil || v.kind != object {
		return nil
	}
	return v
}

// attr is an attribute of a block, in whichever spelling it was printed: Pulumi also makes a list's name plural.
func (v *value) attr(name string) *value {
	members := v.members()
	if member, ok := members[name]; ok {
		return member
	}
	folded := fold(name)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if fold(key) == folded || fold(key) == folded+"s" {
			return members[key]
		}
	}
	return nil
}

func (v *value) members() map[string]*value {
	if block := v.block(); block != nil {
		return block.fields
	}
	return nil
}

func (v *value) elements() []*value {
	if v == nil {
		return nil
	}
	return v.items
}

func (v *value) element(i int) *value {
	if i >= len(v.elements()) {
		return nil
	}
	return v.items[i]
}

func (v *value) String() string {
	if v == nil {
		return ""
	}
	return v.text
}

func (v *value) absent() bool    { return v == nil || v.kind == null && !v.unknown && !v.secret }
func (v *value) isUnknown() bool { return v != nil && v.unknown }

// blank reports whether the value is one of the many that stand for "not set".
func (v *value) blank() bool {
	switch {
	case v == nil:
		return true
	case v.quoted:
		return v.text == ""
	case v.kind == scalar:
		return v.text == "0" || v.text == "false"
	}
	return len(v.items) == 0 && len(v.fields) == 0
}

// holds reports whether the value, or anything in it, passes the test.
func (v *value) holds(test func(*value) bool) bool {
	if v == nil {
		return false
	}
	inner := func(member *value) bool { return member.holds(test) }
	return test(v) || slices.ContainsFunc(v.items, inner) || slices.ContainsFunc(slices.Collect(maps.Values(v.fields)), inner)
}

func (v *value) holdsUnknown() bool { return v.holds((*value).isUnknown) }
func (v *value) holdsSecret() bool  { return v.holds(func(v *value) bool { return v.secret }) }

// same reports whether two attributes say the same. Whatever is unknown in after is taken to be unchanged.
func same(before, after *value) bool {
	switch {
	case after.isUnknown(), before.blank() && after.blank():
		return true
	case before.absent() || after.absent() || before.kind != after.kind:
		return false
	case after.kind == object:
		return !slices.ContainsFunc(keysOf(before, after), func(key string) bool { return !same(before.fields[key], after.fields[key]) })
	}
	return before.text == after.text && slices.EqualFunc(before.items, after.items, same)
}

// keysOf lists the attributes of the blocks, sorted and each once.
func keysOf(blocks ...*value) []string {
	var keys []string
	for _, block := range blocks {
		keys = slices.AppendSeq(keys, maps.Keys(block.members()))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// mark calls set wherever a mask of the same shape is true, adding the members that the value omits.
func (v *value) mark(mask *value, set func(*value)) {
	if mask.text == "true" {
		set(v)
	}
	for i, inner := range mask.items {
		if i < len(v.items) {
			v.items[i].mark(inner, set)
		}
	}
	for key, inner := range mask.fields {
		if v.kind == object && v.fields[key] == nil && inner.text == "true" {
			v.fields[key] = &value{}
		}
		if member := v.fields[key]; member != nil {
			member.mark(inner, set)
		}
	}
}

// visit calls f on the value and on everything in it.
func (v *value) visit(f func(*value)) {
	v.holds(func(inner *value) bool { f(inner); return false })
}
