package iac

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

const (
	pulumiPoolType  = "gcp:container/nodePool:NodePool"
	pulumiGroupType = "gcp:compute/nodeGroup:NodeGroup"
	pulumiSecret    = "[secret]"
	// pulumiSignature is the key of an object that wraps a secret.
	pulumiSignature = "4dabf18193072939515e22adb298388d"
)

var pulumiKinds = map[string]resourceKind{
	pulumiPoolType:                  poolResource,
	"gcp:container/cluster:Cluster": clusterResource,
	pulumiGroupType:                 groupResource,
}

// pulumiUnknowns stand for an unknown string, boolean, number, array and object.
var pulumiUnknowns = []string{
	"04da6b54-80e4-46f7-96ec-b56ff0331ba9", "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7", "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
	"6a19a0b0-7e62-4c92-b797-7f8e31da9cc2", "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
}

// pulumiActions lacks the steps that only read. The three steps of a replace all count as one.
var pulumiActions = map[string]action{
	"same": keep, "create": create, "update": update, "delete": remove,
	"replace": replace, "create-replacement": replace, "delete-replaced": replace,
}

type pulumiPreview struct {
	Steps       []pulumiStep `json:"steps"`
	Diagnostics []struct {
		Severity string `json:"severity"`
		Message  string `json:"message"`
	} `json:"diagnostics"`
}

type pulumiStep struct {
	Op             string              `json:"op"`
	URN            string              `json:"urn"`
	Old            pulumiState         `json:"oldState"`
	New            pulumiState         `json:"newState"`
	DiffReasons    []string            `json:"diffReasons"`
	ReplaceReasons []string            `json:"replaceReasons"`
	DetailedDiff   map[string]struct{} `json:"detailedDiff"`

	// changed are the paths of DetailedDiff with no index or quotes, and holdsChange those that lead to one.
	changed, holdsChange map[string]bool
}

type pulumiState struct {
	ID     string          `json:"id"`
	Inputs json.RawMessage `json:"inputs"`
}

// ReadPulumi reads what "pulumi preview --json" prints.
func ReadPulumi(name string, r io.Reader) (*Source, error) {
	file, err := readFile[pulumiPreview](plan.Pulumi, name, r)
	if err != nil {
		return nil, err
	}
	for _, diagnostic := range file.Diagnostics {
		if diagnostic.Severity == "error" {
			first, _, _ := strings.Cut(strings.TrimSpace(diagnostic.Message), "\n")
			return nil, inputError("%s is a preview that failed, so it may lack changes. Fix the errors and preview again. The first is: %s", name, display.Excerpt(first))
		}
	}
	source := &Source{name: name, tool: plan.Pulumi}
	for _, step := range file.stepPerResource() {
		res, err := step.resource()
		if err != nil {
			return nil, inputError("%s: %s: %v", name, display.Excerpt(step.URN), err)
		}
		if err := source.add(res); err != nil {
			return nil, err
		}
	}
	return source, nil
}

// stepPerResource keeps, of the steps that share a URN, the one that says most.
func (p *pulumiPreview) stepPerResource() []pulumiStep {
	var steps []pulumiStep
	index := map[string]int{}
	for _, step := range p.Steps {
		i, seen := index[step.URN]
		switch {
		case step.Op == "refresh" || strings.HasPrefix(step.Op, "read") || strings.HasPrefix(step.Op, "discard"):
		case !seen:
			index[step.URN] = len(steps)
			steps = append(steps, step)
		case step.Op == "replace" || len(steps[i].New.Inputs) == 0:
			steps[i] = step
		}
	}
	return steps
}

// splitURN returns the resource's own type, without those of its parents, and its name in the program.
func splitURN(urn string) (typ, name string) {
	parts := strings.SplitN(urn, "::", 4)
	if len(parts) < 4 {
		return "", ""
	}
	return parts[2][strings.LastIndex(parts[2], "$")+1:], parts[3]
}

func (s pulumiStep) resource() (*resource, error) {
	act, known := pulumiActions[s.Op]
	if !known {
		return &resource{address: s.URN, action: update}, nil
	}
	typ, _ := splitURN(s.URN)
	res := &resource{address: s.URN, kind: pulumiKinds[typ], action: act, id: cmp.Or(s.Old.ID, s.New.ID), forcedBy: s.ReplaceReasons}
	if res.kind == otherResource {
		return res, nil
	}
	var err error
	if res.before, err = parseValue(s.Old.Inputs); err != nil {
		return nil, err
	}
	if res.after, err = parseValue(s.New.Inputs); err != nil {
		return nil, err
	}
	if err := res.checkSides(); err != nil {
		return nil, err
	}
	// The program gives no name, so it will be content with the one that the resource has.
	if act == replace && s.autoNamed(res) {
		delete(res.after.fields, "name")
	}
	res.before.visit(markPulumi)
	res.after.visit(markPulumi)
	s.changed, s.holdsChange = s.changedPaths()
	s.revealChanges(res.after, "")
	res.code.expressions = codeOf(res.after)
	if act == update || act == replace {
		s.restoreComputed(res.before, res.after, "")
	}
	return res, nil
}

var autoNameSuffix = regexp.MustCompile(`^-?[0-9a-f]{7}$`)

func (s pulumiStep) autoNamed(res *resource) bool {
	_, logical := splitURN(s.URN)
	generated := func(side *value) bool {
		suffix, ok := strings.CutPrefix(side.attr("name").String(), logical)
		return ok && autoNameSuffix.MatchString(suffix)
	}
	if defaults := res.after.members()["__defaults"]; defaults != nil {
		return slices.ContainsFunc(defaults.items, func(v *value) bool { return v.text == "name" })
	}
	return generated(res.before) && generated(res.after)
}

func markPulumi(v *value) {
	delete(v.fields, "__defaults")
	switch {
	case slices.Contains(pulumiUnknowns, v.text):
		*v = value{unknown: true}
	case v.text == pulumiSecret || v.fields[pulumiSignature] != nil:
		*v = value{kind: scalar, text: pulumiSecret, quoted: true, secret: true}
	}
}

// revealChanges makes a secret differ from its old self unless the step shows that it stays, since both print alike.
func (s pulumiStep) revealChanges(v *value, path string) {
	if v.secret && s.mayChange(path) {
		v.text += " (changed)"
	}
	for _, item := range v.items {
		s.revealChanges(item, path)
	}
	for key, member := range v.fields {
		s.revealChanges(member, join(path, key))
	}
}

// diffIndex matches a list index in a property path, and diffQuotes what surrounds a key that has dots in it.
var (
	diffIndex  = regexp.MustCompile(`\[\d+\]`)
	diffQuotes = strings.NewReplacer(`["`, ".", `"]`, "")
)

// changedPaths goes by the top-level reasons where there is no detailed diff.
func (s pulumiStep) changedPaths() (changed, holdsChange map[string]bool) {
	paths := slices.Collect(maps.Keys(s.DetailedDiff))
	if len(paths) == 0 {
		paths = slices.Concat(s.DiffReasons, s.ReplaceReasons)
	}
	changed, holdsChange = map[string]bool{}, map[string]bool{}
	for _, path := range paths {
		path = diffQuotes.Replace(diffIndex.ReplaceAllString(path, ""))
		changed[path] = true
		for _, outer := range pathsTo(path) {
			holdsChange[outer] = true
		}
	}
	return changed, holdsChange
}

// pathsTo gives a, a.b and a.b.c for a.b.c. It skips those that are deeper than any attribute.
func pathsTo(path string) []string {
	paths := []string{path}
	for i, c := range path {
		if c == '.' && len(paths) <= maxDepth {
			paths = append(paths, path[:i])
		}
	}
	return paths
}

func (s pulumiStep) mayChange(path string) bool {
	return len(s.changed) == 0 || s.holdsChange[path] || slices.ContainsFunc(pathsTo(path), func(outer string) bool { return s.changed[outer] })
}

// restoreComputed puts back the inputs that left the program but that the provider then leaves as they are. Terraform
// does the same before it prints a plan.
func (s pulumiStep) restoreComputed(before, after *value, path string) {
	for i, item := range after.elements() {
		s.restoreComputed(before.element(i), item, path)
	}
	if after == nil || after.kind != object {
		return
	}
	for key, old := range before.members() {
		inner := join(path, key)
		cleared := old.kind != scalar && len(s.DetailedDiff) > 0 && s.mayChange(inner)
		if after.fields[key].absent() && isComputed(inner) && !cleared {
			after.fields[key] = old
		} else {
			s.restoreComputed(old, after.fields[key], inner)
		}
	}
}

// codeOf gives inputs the shape of Terraform's expressions: whatever is an input is set by the program.
func codeOf(inputs *value) *value {
	expressions := &value{kind: object, fields: map[string]*value{}}
	for key, input := range inputs.members() {
		blocks := &value{kind: list}
		if input.kind == object {
			blocks.items = []*value{codeOf(input)}
		}
		for _, item := range input.items {
			blocks.items = append(blocks.items, codeOf(item))
		}
		expressions.fields[key] = blocks
	}
	return expressions
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
