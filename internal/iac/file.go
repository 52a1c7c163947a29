package iac

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
)

// zipMagic starts the file that "terraform plan -out" writes.
const zipMagic = "PK\x03\x04"

// outline has the top-level keys that tell the files that are mistaken for each other apart.
type outline struct {
	FormatVersion string  `json:"format_version"`
	PlannedValues present `json:"planned_values"`
	Changes       present `json:"resource_changes"`
	LogLevel      present `json:"@level"`
	Lineage       present `json:"lineage"`
	Steps         present `json:"steps"`
	ChangeSummary present `json:"changeSummary"`
	Sequence      present `json:"sequence"`
}

// present notes that a key is there without keeping its value.
type present bool

// UnmarshalJSON implements json.Unmarshaler.
func (p *present) UnmarshalJSON([]byte) error {
	*p = true
	return nil
}

// inputError is an error that the operator can fix by giving another file.
func inputError(format string, args ...any) error {
	return &runbook.InputError{Message: fmt.Sprintf(format, args...)}
}

// toolTexts has each tool's name, the command that writes the file for its reader, and the fix for a file past a limit.
var toolTexts = map[plan.Tool]struct{ title, command, planLess string }{
	plan.Terraform: {"Terraform", "terraform plan -out=tfplan && terraform show -json tfplan > plan.json", "Plan only the node pools, with -target"},
	plan.Pulumi:    {"Pulumi", "pulumi preview --json > preview.json", "Preview only the node pools, with --target"},
}

// readFile decodes a file, once it has been seen to be the kind that the tool's reader takes.
func readFile[T terraformPlan | pulumiPreview](tool plan.Tool, name string, r io.Reader) (*T, error) {
	text := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(text, maxFileSize+1))
	switch {
	case err != nil:
		return nil, inputError("cannot read %s: %v", name, err)
	case len(data) > maxFileSize:
		return nil, inputError("%s is larger than %d MiB. %s", name, maxFileSize>>20, toolTexts[tool].planLess)
	case bytes.HasPrefix(data, []byte(zipMagic)):
		return nil, inputError("%s is a binary plan. Convert it in the directory that it was made in (with OpenTofu, use tofu): %s > plan.json",
			name, display.ShellCommand("terraform", "show", "-json", name))
	case len(bytes.TrimSpace(data)) == 0:
		return nil, inputError("%s is empty. Make it with: %s", name, toolTexts[tool].command)
	}
	var top outline
	// A decoder stops after the first value, so that a stream of events is recognised too.
	if err := json.NewDecoder(bytes.NewReader(data)).Decode(&top); err != nil {
		return nil, malformed(tool, name, data, err)
	}
	if what := top.mistake(tool); what != "" {
		return nil, inputError("%s is %s. Make the file with: %s", name, what, toolTexts[tool].command)
	}
	if overfull(data) {
		return nil, inputError("%s has a list or an object with more than %d entries. %s", name, maxEntries, toolTexts[tool].planLess)
	}
	var file T
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, malformed(tool, name, data, err)
	}
	return &file, nil
}

// mistake says what the file is, unless it is what the tool's reader takes.
func (o outline) mistake(tool plan.Tool) string {
	terraform, pulumi := o.FormatVersion != "" && bool(o.PlannedValues || o.Changes), bool(o.Steps || o.ChangeSummary)
	switch {
	case tool == plan.Terraform && terraform, tool == plan.Pulumi && pulumi:
		return ""
	case terraform:
		return "a Terraform plan, which --from-terraform reads"
	case pulumi:
		return "a Pulumi preview, which --from-pulumi reads"
	case bool(o.LogLevel):
		return `the log that "terraform plan -json" prints, which holds no attributes`
	case o.FormatVersion != "" || bool(o.Lineage):
		return "Terraform state, not a plan"
	case bool(o.Sequence):
		return "a stream of Pulumi events, as printed while PULUMI_ENABLE_STREAMING_JSON_PREVIEW is set"
	}
	return "JSON, but neither a Terraform plan nor a Pulumi preview"
}

func malformed(tool plan.Tool, name string, data []byte, err error) error {
	var syntax *json.SyntaxError
	var mismatch *json.UnmarshalTypeError
	cause := err.Error()
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		cause = "it ends before its JSON does"
	case errors.As(err, &syntax):
		line := 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
		cause = fmt.Sprintf("line %d is not JSON (%v)", line, err)
	case errors.As(err, &mismatch) && mismatch.Field == "":
		cause = "it is not a JSON object"
	case errors.As(err, &mismatch):
		cause = fmt.Sprintf("%s is an unexpected %s", mismatch.Field, mismatch.Value)
	}
	return inputError("cannot read %s: %s. Make the file with: %s", name, cause, toolTexts[tool].command)
}
