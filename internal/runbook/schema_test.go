package runbook

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

const publishedSchema = "../../docs/runbook.schema.json"

var updateSchema = flag.Bool("update", false, "write "+publishedSchema)

func compileSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	compiled, err := jsonschema.NewCompiler().Compile(publishedSchema)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

// asJSON converts YAML as any other tool would.
func asJSON(t *testing.T, text []byte) []byte {
	t.Helper()
	var tree any
	if err := yaml.Unmarshal(text, &tree); err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(tree)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func validate(t *testing.T, published *jsonschema.Schema, runbook []byte) error {
	t.Helper()
	instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON(t, runbook)))
	if err != nil {
		t.Fatal(err)
	}
	return published.Validate(instance)
}

func TestPublishedSchemaIsCurrent(t *testing.T) {
	want, err := generateSchema(t)
	if err == nil && *updateSchema {
		err = os.WriteFile(publishedSchema, want, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(publishedSchema); !bytes.Equal(want, got) {
		t.Error("it is out of date: go test ./internal/runbook -run PublishedSchemaIsCurrent -update")
	}
}

func TestSchemaAndParserAcceptTheRunbooksOfTheDocs(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	published, found := compileSchema(t), 0
	for _, page := range append(pages, "../../README.md") {
		text, _ := os.ReadFile(page)
		for _, block := range regexp.MustCompile("(?s)```(?:yaml|json)[^\n]*\n(.*?)```").FindAllSubmatch(text, -1) {
			if !bytes.Contains(block[1], []byte(apiVersion)) {
				continue
			}
			found++
			if _, err := Parse(page, block[1]); err != nil {
				t.Error(err)
			}
			if err := validate(t, published, block[1]); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	if found == 0 {
		t.Error("the docs show no runbook")
	}
}

func TestSchemaRejectsWhatTheParserRejects(t *testing.T) {
	published := compileSchema(t)
	for _, keys := range []string{
		"strategy: surge", "numNodes: -1", "newname: a", "set: {name: a}", "set: {status: RUNNING}", "set: {config: {machinType: a}}",
		"set: {config: {spot: 1}}", "set: {config: {taints: [{effect: NEVER}]}}", "set: {config: {maxRunDuration: 5}}",
	} {
		text := []byte(header + web(keys))
		if _, err := Parse("change.yaml", text); err == nil || validate(t, published, text) == nil {
			t.Errorf("%s: the parser says %v and the schema %v", keys, err, validate(t, published, text))
		}
	}
}
