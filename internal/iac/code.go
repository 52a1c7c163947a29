package iac

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// dialect writes attributes as Terraform's HCL or as Pulumi's TypeScript. Names are given in Terraform's spelling.
type dialect struct{ pulumi bool }

func plural(name string) string {
	if stem, ok := strings.CutSuffix(name, "y"); ok {
		return stem + "ies"
	}
	return strings.TrimSuffix(name, "s") + "s"
}

var hclTemplates = strings.NewReplacer("${", "$${", "%{", "%%{")

func (d dialect) quote(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	if d.pulumi {
		return strings.TrimSpace(quoted.String())
	}
	return hclTemplates.Replace(strings.TrimSpace(quoted.String()))
}

func (d dialect) assign(name, literal string) string {
	if d.pulumi {
		return display.CamelCase(name) + ": " + literal + ","
	}
	return name + " = " + literal
}

func (d dialect) remove(name string) string {
	if d.pulumi {
		name = display.CamelCase(name)
	}
	return d.comment("remove " + name)
}

func (d dialect) comment(text string) string {
	if d.pulumi {
		return "// " + text
	}
	return "# " + text
}

func enclose(first string, lines []string, last string) []string {
	enclosed := []string{first}
	for _, line := range lines {
		enclosed = append(enclosed, "  "+line)
	}
	return append(enclosed, last)
}

func (d dialect) nest(name string, lines []string) []string {
	if d.pulumi {
		return enclose(display.CamelCase(name)+": {", lines, "},")
	}
	return enclose(name+" {", lines, "}")
}

// pool writes the attributes of a pool that the run changed.
func (d dialect) pool(pool *plan.Pool) []string {
	var lines []string
	if pool.FinalName != pool.Name {
		lines = append(lines, d.assign("name", d.quote(pool.FinalName)))
	}
	changed := func(path string) bool {
		// A metadata key may have dots in it, and has nothing inside it.
		isEntry := strings.HasPrefix(path, plan.FieldMetadata+".")
		return path != "name" && slices.ContainsFunc(pool.Changes, func(c plan.Change) bool {
			rest, ok := strings.CutPrefix(c.Field, path)
			return ok && (rest == "" || !isEntry && (rest[0] == '.' || rest[0] == '['))
		})
	}
	if changed(plan.FieldNodeCount) && !pool.Target.GetAutoscaling().GetEnabled() {
		lines = append(lines, d.assign("node_count", strconv.Itoa(pool.Size.PerZone)))
	}
	return append(lines, d.fields(pool.Target.ProtoReflect(), "", changed)...)
}

// fields writes the fields of a message that are wanted or, if wanted is nil, all that are set.
func (d dialect) fields(message protoreflect.Message, path string, wanted func(string) bool) []string {
	var lines []string
	for i := range message.Descriptor().Fields().Len() {
		field := message.Descriptor().Fields().Get(i)
		here := join(path, field.JSONName())
		// The provider's autoscaling is on whenever the block is there.
		if wanted == nil && !message.Has(field) || wanted != nil && !wanted(here) || here == "autoscaling.enabled" {
			continue
		}
		name, steps := attributeOf(field)
		holder := message
		for _, step := range steps[:len(steps)-1] {
			holder = holder.Get(step).Message()
		}
		lines = append(lines, d.field(name, holder, steps[len(steps)-1], here, wanted)...)
	}
	return lines
}

func (d dialect) field(name string, message protoreflect.Message, field protoreflect.FieldDescriptor, path string, wanted func(string) bool) []string {
	v := message.Get(field)
	switch {
	case field.IsMap():
		return d.entries(name, v.Map(), func(key string) bool {
			return path == plan.FieldMetadata && plan.MayBeSecret(key) && !wanted(join(path, key))
		})
	case isBlock(field) && field.IsList():
		return d.blocks(name, v.List(), path)
	case field.IsList():
		var literals []string
		for _, element := range elementsOf(v.List()) {
			literals = append(literals, d.literal(field, element))
		}
		return []string{d.assign(name, "["+strings.Join(literals, ", ")+"]")}
	case !message.Has(field) && (field.Message() != nil || field.Kind() == protoreflect.StringKind || field.Enum() != nil):
		return []string{d.remove(name)}
	case isBlock(field):
		if policy, ok := v.Message().Interface().(*containerpb.NodePoolAutoscaling); ok && !policy.GetEnabled() {
			return []string{d.remove(name)}
		}
		return d.nest(name, d.fields(v.Message(), path, wanted))
	}
	return []string{d.assign(name, d.literal(field, v))}
}

func (d dialect) blocks(name string, list protoreflect.List, path string) []string {
	if d.pulumi {
		name = plural(name)
	}
	if list.Len() == 0 {
		return []string{d.remove(name)}
	}
	var lines []string
	for _, element := range elementsOf(list) {
		inner := d.fields(element.Message(), path, nil)
		// The provider requires the value of a taint, even an empty one.
		if taint, ok := element.Message().Interface().(*containerpb.NodeTaint); ok && taint.GetValue() == "" {
			inner = append(inner, d.assign("value", `""`))
		}
		if d.pulumi {
			lines = append(lines, enclose("{", inner, "},")...)
		} else {
			lines = append(lines, d.nest(name, inner)...)
		}
	}
	if d.pulumi {
		return enclose(display.CamelCase(name)+": [", lines, "],")
	}
	return lines
}

// unchangedValue is no valid expression, so that a line which is pasted as it is fails and does not drop the value.
const unchangedValue = "UNCHANGED"

// entries writes a whole map, since that is what the code has to hold.
func (d dialect) entries(name string, entries protoreflect.Map, hides func(key string) bool) []string {
	separator := " = "
	if d.pulumi {
		separator = ": "
	}
	var lines, pairs []string
	for key, v := range entries.Range {
		literal := d.quote(v.String())
		if hides(key.String()) {
			literal, lines = unchangedValue, []string{d.comment("in place of " + unchangedValue + ", keep the value that the code has now")}
		}
		pairs = append(pairs, d.quote(key.String())+separator+literal)
	}
	if len(pairs) == 0 {
		return []string{d.assign(name, "{}")}
	}
	slices.Sort(pairs)
	return append(lines, d.assign(name, "{ "+strings.Join(pairs, ", ")+" }"))
}

func (d dialect) literal(field protoreflect.FieldDescriptor, v protoreflect.Value) string {
	switch {
	case field.Name() == "insecure_kubelet_readonly_port_enabled":
		return d.quote(strings.ToUpper(v.String()))
	case field.Kind() == protoreflect.StringKind:
		return d.quote(v.String())
	case field.Enum() != nil && field.Enum().Values().ByNumber(v.Enum()) != nil:
		return d.quote(plan.ScalarText(field, v))
	case field.Message() != nil:
		return protojson.Format(v.Message().Interface())
	}
	return v.String()
}

// group writes the attributes of a node group that the run changed.
func (d dialect) group(group *plan.Group) []string {
	var before cluster.GroupSpec
	var lines []string
	if group.Before == nil {
		lines = append(lines, d.assign("name", d.quote(group.Name.Name)), d.assign("zone", d.quote(group.Name.Zone)))
	} else {
		before = *group.Before
	}
	after := *group.After
	for _, attribute := range []struct{ name, from, to string }{
		{"node_template", d.quote(before.Template), d.quote(after.Template)},
		{"description", d.quote(before.Description), d.quote(after.Description)},
		{"maintenance_policy", d.quote(before.MaintenancePolicy), d.quote(after.MaintenancePolicy)},
		{"initial_size", strconv.Itoa(before.Size), strconv.Itoa(after.Size)},
	} {
		if attribute.from != attribute.to {
			lines = append(lines, d.assign(attribute.name, attribute.to))
		}
	}
	if policy := after.Autoscaling; policy != before.Autoscaling {
		lines = append(lines, d.nest("autoscaling_policy", []string{
			d.assign("mode", d.quote(policy.Mode)), d.assign("min_nodes", strconv.Itoa(policy.MinNodes)), d.assign("max_nodes", strconv.Itoa(policy.MaxNodes)),
		})...)
	}
	return lines
}
