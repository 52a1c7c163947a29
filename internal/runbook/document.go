package runbook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// Limits on a runbook. One that spells out every field of a hundred pools stays far below each.
const (
	// MaxBytes is the largest runbook that is read.
	MaxBytes = 1 << 20
	// MaxEntries is for each list and map that describes pools, here and in a Terraform or Pulumi plan. Their entries are
	// compared with each other.
	MaxEntries = 2_000
	maxNesting = 32
	// maxValues and maxText count what an alias stands for again at every use.
	maxValues = 200_000
	maxText   = 8 * MaxBytes
)

const (
	nullTag   = "!!null"
	mergeTag  = "!!merge"
	stringTag = "!!str"
)

// readDocument parses one YAML or JSON document into a tree with no alias or merge key left in it.
func readDocument(data []byte) (*yaml.Node, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is larger than %d MiB, the most that a runbook may be. Is it the right file?", MaxBytes>>20)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(withYAMLEscapes(data))); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return new(expander).expand(root, 0)
		case err != nil:
			return nil, syntaxError(err, data)
		case len(document.Content) == 0 || isNull(document.Content[0]):
			// What stands before a leading --- or after a trailing one.
		case root != nil:
			return nil, errorAt(document.Content[0], "a second document starts here. A runbook is one document: list all pools under one pools key")
		default:
			root = document.Content[0]
		}
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// withYAMLEscapes respells the strings of a JSON document, since the YAML library knows neither \/ nor surrogate pairs.
func withYAMLEscapes(data []byte) []byte {
	if !utf8.Valid(data) || !json.Valid(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		return data
	}
	return jsonString.ReplaceAllFunc(data, func(literal []byte) []byte {
		var text string
		if json.Unmarshal(literal, &text) != nil {
			return literal
		}
		return strconv.AppendQuote(nil, text)
	})
}

var syntaxErrorPattern = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

// commonMistakes are what most often lies behind a syntax error. The parser's own words rarely name them.
var commonMistakes = []struct {
	line  *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`^ *\t`), "it is indented with a tab, which YAML does not allow: use spaces"},
	{regexp.MustCompile(`^[\s\x{a0}]*\x{a0}|:\x{a0}`), "it has a no-break space, as text copied from a web page does: use plain spaces"},
	{regexp.MustCompile("^\ufeff?```"), "it is a Markdown code fence: remove it"},
	{regexp.MustCompile(`^\s*//`), "a comment starts with #, not with //"},
	{regexp.MustCompile(`[-:,\[] *\*(\W|$)`), "a value that starts with * needs quotes"},
}

func syntaxError(err error, data []byte) error {
	parts := syntaxErrorPattern.FindStringSubmatch(err.Error())
	if parts == nil {
		return err
	}
	line, _ := strconv.Atoi(parts[1])
	problem := "not valid YAML or JSON: " + parts[2]
	if strings.Contains(problem, "UTF-8") || strings.Contains(problem, "control characters") {
		return &InputError{Line: line, Message: problem + ". Save the file as UTF-8"}
	}
	// The parser often names a line next to the one at fault. JSON may be indented with tabs.
	lines, mistakes := strings.Split(string(data), "\n"), commonMistakes
	if strings.HasPrefix(strings.TrimLeft(lines[0], "\ufeff "), "{") {
		mistakes = mistakes[1:]
	}
	for at := max(line-1, 1); at <= min(line+1, len(lines)); at++ {
		for _, mistake := range mistakes {
			if mistake.line.MatchString(lines[at-1]) {
				return &InputError{Line: at, Message: mistake.cause + " (" + problem + ")"}
			}
		}
	}
	return &InputError{Line: line, Message: problem}
}

// expander copies a tree with its aliases written out. The YAML library sets no limit on that when it decodes to nodes.
type expander struct{ values, text int }

func (e *expander) expand(node *yaml.Node, depth int) (*yaml.Node, error) {
	e.values, e.text = e.values+1, e.text+len(node.Value)
	switch {
	case depth > maxNesting:
		return nil, errorAt(node, fmt.Sprintf("it is nested more than %d levels deep, or an alias refers to itself", maxNesting))
	case e.values > maxValues || e.text > maxText:
		return nil, errorAt(node, fmt.Sprintf("with its aliases written out it has more than %d values or %d MiB of text", maxValues, maxText>>20))
	case node.Kind == yaml.AliasNode:
		return e.expand(node.Alias, depth+1)
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{stringTag, nullTag, "!!int", "!!bool", "!!map", "!!seq", mergeTag}, node.ShortTag()):
		return nil, errorAt(node, fmt.Sprintf("the tag %s is not understood. If it is part of the value, put the value in quotes", node.Tag))
	}
	expanded := *node
	expanded.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		var err error
		if expanded.Content[i], err = e.expand(child, depth+1); err != nil {
			return nil, err
		}
	}
	if node.Kind == yaml.MappingNode {
		return &expanded, mergeKeys(&expanded)
	}
	return &expanded, nil
}

// mergeKeys replaces each << of a mapping with the entries that it brings in and the mapping does not have itself.
func mergeKeys(mapping *yaml.Node) error {
	var own, sources []*yaml.Node
	taken := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.ShortTag() != mergeTag:
			own, taken[key.Value] = append(own, key, value), true
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return errorAt(source, "<< takes a mapping or a list of mappings")
		}
		for pair := range slices.Chunk(source.Content, 2) {
			if !taken[pair[0].Value] {
				own, taken[pair[0].Value] = append(own, pair...), true
			}
		}
	}
	mapping.Content = own
	return nil
}

func errorAt(node *yaml.Node, message string) error {
	return &InputError{Line: node.Line, Message: message}
}

// wrongValue says what is wrong with the value at a path.
func wrongValue(node *yaml.Node, path string, err error) error {
	if err == nil {
		return nil
	}
	return errorAt(node, display.Excerpt(path)+": "+err.Error())
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == nullTag }

// expect checks that a node is a mapping, a list or a single value.
func expect(node *yaml.Node, path string, kind yaml.Kind) error {
	kinds := map[yaml.Kind]string{yaml.MappingNode: "keys with values", yaml.SequenceNode: "a list", yaml.ScalarNode: "a single value"}
	found := kinds[node.Kind]
	switch {
	case isNull(node):
		found = "nothing"
	case node.Kind == kind && entriesOf(node) > MaxEntries && !plan.Under(path, "origin", "accept", "reasons"):
		return errorAt(node, fmt.Sprintf("%s has %d entries, and the limit is %d: remove some", path, entriesOf(node), MaxEntries))
	case node.Kind == kind:
		return nil
	case node.Kind == yaml.ScalarNode:
		found = fmt.Sprintf("%.60q", node.Value)
	}
	return errorAt(node, fmt.Sprintf("%s takes %s, but has %s", display.Excerpt(path), kinds[kind], found))
}

func entriesOf(node *yaml.Node) int {
	if node.Kind == yaml.MappingNode {
		return len(node.Content) / 2
	}
	return len(node.Content)
}

// eachEntry visits a mapping. identify gives a key's canonical spelling, by which duplicates are found.
func eachEntry(mapping *yaml.Node, path string, identify func(key string) (string, error), visit func(name string, value *yaml.Node) error) error {
	if err := expect(mapping, path, yaml.MappingNode); err != nil {
		return err
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return errorAt(key, path+" has a key that is not a name. Is a {{ template }} still in the file?")
		}
		name, err := identify(key.Value)
		if err != nil {
			return errorAt(key, err.Error())
		}
		if first, seen := lines[name]; seen {
			return errorAt(key, fmt.Sprintf("%s has %q twice, first on line %d: keep one", path, name, first))
		}
		lines[name] = key.Line
		if err := visit(name, pair[1]); err != nil {
			return err
		}
	}
	return nil
}

// spelledAs returns the camelCase name that a key stands for, which it may give in snake_case.
func spelledAs(key string, names []string) (string, bool) {
	for _, name := range names {
		if key == name || strings.Contains(key, "_") && strings.ReplaceAll(key, "_", "") == strings.ToLower(name) {
			return name, true
		}
	}
	return "", false
}

func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Value: text}
	// Quotes keep other YAML readers from taking yes or off for a boolean, and keep every space and line break.
	if _, err := parseBool(text); err == nil || text == "<<" || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// plainNode is a number, a boolean or null.
func plainNode(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }
