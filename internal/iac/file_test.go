package iac

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/runbook"
)

func TestFilesFromWindowsReadLikeCleanOnes(t *testing.T) {
	state := stateOf(prod, livePool("web"))
	for file, reader := range map[string]func(string, io.Reader) (*Source, error){updating: ReadTerraform, preview: ReadPulumi} {
		clean := sample(t, file)
		for _, form := range []encoding.Encoding{
			encoding.Nop, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		} {
			saved, err := form.NewEncoder().Bytes(bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n")))
			if err != nil {
				t.Fatal(err)
			}
			source, err := reader("saved", bytes.NewReader(saved))
			if err != nil {
				t.Fatalf("%s as %v: %v", file, form, err)
			}
			book, err := source.Runbook(state)
			if err != nil {
				t.Fatal(err)
			}
			p, err := runbook.Resolve(book, state)
			if err != nil {
				t.Fatal(err)
			}
			wantOutline(t, p, outlineOf(mustResolve(t, clean, state))...)
		}
	}
}

func TestWrongFileIsNamedWithTheCommandForTheRightOne(t *testing.T) {
	whole := string(sample(t, updating))
	for want, content := range map[string]string{
		"terraform show -json 'my plan' > plan.json": "PK\x03\x04\x14\x00",
		"is empty":                          " \r\n",
		"ends before":                       whole[:len(whole)/2],
		"line 2 is not JSON":                "\nTerraform will perform the following actions:",
		"after top-level value":             whole + whole,
		"not a JSON object":                 "[]",
		"neither a Terraform plan":          `{"kind":"Runbook"}`,
		"terraform plan -json":              "{\"@level\":\"info\"}\n{\"@level\":\"info\"}",
		"Terraform state":                   `{"format_version":"1.0","values":{}}`,
		"--from-pulumi":                     string(sample(t, preview)),
		"a plan that failed":                string(sample(t, updating, "errored=true")),
		`format_version "2.0"`:              string(sample(t, updating, `format_version="2.0"`)),
		"lacks its attributes":              string(sample(t, updating, `@change/before=null`)),
		"resource_changes is an unexpected": string(sample(t, updating, `resource_changes="none"`)),
		"nested more than":                  string(sample(t, updating, `@change/after/x=`+strings.Repeat("[", 99)+strings.Repeat("]", 99))),
		"exceeded max depth":                strings.Repeat(`{"a":`, 1e6),
	} {
		_, err := ReadTerraform("my plan", strings.NewReader(content))
		wantInputError(t, err, "my plan", want)
	}
	for want, content := range map[string]string{
		"--from-terraform":                     whole,
		"PULUMI_ENABLE_STREAMING_JSON_PREVIEW": "{\"sequence\":0}\n{\"sequence\":1}",
		"no such module":                       string(sample(t, preview, `diagnostics=[{"severity":"error","message":"no such module"}]`)),
	} {
		_, err := ReadPulumi("preview.json", strings.NewReader(content))
		wantInputError(t, err, "preview.json", want)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	_, err := ReadTerraform("stdin", endless{})
	wantInputError(t, err, "larger than")
}

func FuzzAnyFileGivesAPlanOrAnInputError(f *testing.F) {
	f.Add(sample(f, preview))
	for _, file := range []string{replacing, "terraform/node-group-size", "terraform/inline-default-pool"} {
		// A change to the parts that are never read would be wasted.
		f.Add(sample(f, file, "planned_values=", "prior_state=", "@change/before_sensitive="))
	}
	f.Fuzz(checkSurvives)
}

func checkSurvives(t *testing.T, data []byte) {
	for _, ref := range []cluster.Ref{prod, inline} {
		p, err := resolve(data, stateOf(ref, livePool(defaultPool), livePool("web")), runbook.Options{})
		if _, input := errors.AsType[*runbook.InputError](err); err != nil && !input {
			t.Fatalf("not an input error: %v", err)
		}
		if err == nil {
			Advise(p, nil, false)
		}
	}
}

// Bytes changed at random seldom leave JSON whole, so this changes values instead.
func TestValueOfTheWrongShapeAnywhereIsSurvived(t *testing.T) {
	shapes := []string{`null`, `true`, `"x"`, `-1`, `[]`, `[null]`, `[[1]]`, `[{}]`, `[{},{}]`, `{}`, `{"x":{}}`}
	var paths func(v *value, path string) []string
	paths = func(v *value, path string) []string {
		found := []string{path}
		for _, key := range keysOf(&value{kind: object, fields: v.fields}) {
			found = append(found, paths(v.fields[key], path+"/"+key)...)
		}
		if len(v.items) > 0 {
			found = append(found, paths(v.items[0], path+"/0")...)
		}
		return found
	}
	rapid.Check(t, func(r *rapid.T) {
		file := rapid.SampledFrom([]string{replacing, "terraform/node-group-size", "terraform/inline-node-pool-order-trap", preview}).Draw(r, "file")
		root, err := parseValue(sample(t, file))
		if err != nil {
			r.Fatal(err)
		}
		path, part := "resource_changes/0", root.attr("resource_changes").element(0)
		if file == preview {
			path, part = "steps/2", root.attr("steps").element(2)
		}
		checkSurvives(t, sample(t, file, rapid.SampledFrom(paths(part, path)).Draw(r, "path")+"="+rapid.SampledFrom(shapes).Draw(r, "shape")))
	})
}
