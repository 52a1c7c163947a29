package iac

import (
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

var terraformKinds = map[string]resourceKind{
	"google_container_node_pool": poolResource,
	"google_container_cluster":   clusterResource,
	"google_compute_node_group":  groupResource,
}

// terraformPlan leaves attributes unparsed, since most of a plan's resources are not ours.
type terraformPlan struct {
	FormatVersion string            `json:"format_version"`
	Version       string            `json:"terraform_version"`
	Applyable     *bool             `json:"applyable"`
	Errored       bool              `json:"errored"`
	Changes       []terraformChange `json:"resource_changes"`
	Deferred      []struct {
		Change terraformChange `json:"resource_change"`
	} `json:"deferred_changes"`
	Configuration struct {
		Root terraformModule `json:"root_module"`
	} `json:"configuration"`
}

type terraformChange struct {
	Address string              `json:"address"`
	Mode    tfjson.ResourceMode `json:"mode"`
	Type    string              `json:"type"`
	Deposed string              `json:"deposed"`
	Change  struct {
		Actions         tfjson.Actions  `json:"actions"`
		Before          json.RawMessage `json:"before"`
		After           json.RawMessage `json:"after"`
		AfterUnknown    json.RawMessage `json:"after_unknown"`
		BeforeSensitive json.RawMessage `json:"before_sensitive"`
		AfterSensitive  json.RawMessage `json:"after_sensitive"`
		ReplacePaths    json.RawMessage `json:"replace_paths"`
	} `json:"change"`
}

type terraformModule struct {
	Resources []struct {
		Address     string          `json:"address"`
		Expressions json.RawMessage `json:"expressions"`
	} `json:"resources"`
	Calls map[string]struct {
		Module terraformModule `json:"module"`
	} `json:"module_calls"`
}

// ReadTerraform reads what "terraform show -json" or "tofu show -json" prints for a saved plan.
func ReadTerraform(name string, r io.Reader) (*Source, error) {
	file, err := readFile[terraformPlan](plan.Terraform, name, r)
	if err != nil {
		return nil, err
	}
	if (&tfjson.Plan{FormatVersion: file.FormatVersion}).Validate() != nil {
		return nil, inputError("%s has format_version %q; poolmigrate reads %s", name, file.FormatVersion, tfjson.PlanFormatVersionConstraints)
	}
	if file.Errored {
		return nil, inputError("%s is a plan that failed, so it may lack changes. Fix the errors and plan again", name)
	}
	source := &Source{name: name, tool: plan.Terraform, binary: file.binary()}
	expressions := map[string]json.RawMessage{}
	file.Configuration.Root.collect("", expressions)
	othersUnknown := slices.ContainsFunc(file.Changes, terraformChange.spreadsUnknowns)
	for _, change := range file.Changes {
		if change.Mode == tfjson.DataResourceMode {
			continue
		}
		res, err := change.resource(expressions)
		if err != nil {
			return nil, inputError("%s: %s: %v", name, display.Excerpt(change.Address), err)
		}
		res.code.othersUnknown = othersUnknown
		if err := source.add(res); err != nil {
			return nil, err
		}
	}
	for _, deferred := range file.Deferred {
		source.resources = append(source.resources, &resource{address: deferred.Change.Address + " (deferred)", action: update})
	}
	return source, nil
}

// binary tells which program wrote the plan: Terraform has said "applyable" since 1.8, and OpenTofu never does.
func (p *terraformPlan) binary() string {
	_, rest, _ := strings.Cut(p.Version, ".")
	minor, _, _ := strings.Cut(rest, ".")
	if n, err := strconv.Atoi(minor); err == nil && n >= 8 && p.Applyable == nil {
		return "tofu"
	}
	return "terraform"
}

// collect gathers each resource's expressions under its address.
func (m terraformModule) collect(prefix string, into map[string]json.RawMessage) {
	for _, res := range m.Resources {
		into[prefix+res.Address] = res.Expressions
	}
	for name, call := range m.Calls {
		call.Module.collect(prefix+"module."+name+".", into)
	}
}

// instanceKey matches what count and for_each add to an address.
var instanceKey = regexp.MustCompile(`\[(?:\d+|"(?:[^"\\]|\\.)*")\]`)

// spreadsUnknowns reports whether a pool could take an unknown value from this resource. Pools and clusters are left
// out: every replace of one has unknown values, and pools are not configured from them.
func (c terraformChange) spreadsUnknowns() bool {
	if kind := terraformKinds[c.Type]; kind == poolResource || kind == clusterResource {
		return false
	}
	mask, err := parseValue(c.Change.AfterUnknown)
	return err != nil || mask.holds(func(v *value) bool { return v.text == "true" })
}

func (c terraformChange) action() action {
	switch actions := c.Change.Actions; {
	case actions.NoOp():
		return keep
	case actions.Create():
		return create
	case actions.Delete():
		return remove
	case actions.Replace():
		return replace
	}
	return update
}

func (c terraformChange) resource(expressions map[string]json.RawMessage) (*resource, error) {
	actions := c.Change.Actions
	res := &resource{address: c.Address, action: c.action(), createsFirst: actions.CreateBeforeDestroy()}
	// A deposed object is a leftover of an earlier apply, and "forget" touches nothing but the state.
	if c.Deposed == "" && (res.action != update || actions.Update()) {
		res.kind = terraformKinds[c.Type]
	}
	if res.kind == otherResource {
		return res, nil
	}
	var unknown, secretBefore, secretAfter, forcing *value
	for _, part := range []struct {
		data json.RawMessage
		into **value
	}{
		{c.Change.Before, &res.before}, {c.Change.After, &res.after}, {c.Change.AfterUnknown, &unknown},
		{c.Change.BeforeSensitive, &secretBefore}, {c.Change.AfterSensitive, &secretAfter}, {c.Change.ReplacePaths, &forcing},
		{expressions[instanceKey.ReplaceAllString(c.Address, "")], &res.code.expressions},
	} {
		var err error
		if *part.into, err = parseValue(part.data); err != nil {
			return nil, err
		}
	}
	hide := func(v *value) { v.visit(func(inner *value) { inner.secret = true }) }
	res.after.mark(unknown, func(v *value) { *v = value{unknown: true} })
	res.before.mark(secretBefore, hide)
	res.after.mark(secretAfter, hide)
	res.id, res.code.expressions = res.before.attr("id").String(), res.code.expressions.block()
	for _, path := range forcing.elements() {
		res.forcedBy = append(res.forcedBy, path.element(0).String())
	}
	return res, res.checkSides()
}
