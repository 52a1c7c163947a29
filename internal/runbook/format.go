package runbook

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"go.yaml.in/yaml/v3"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

const (
	apiVersion  = "poolmigrate/v1"
	runbookKind = "Runbook"
)

// Parse reads a runbook in YAML or JSON. The name is for messages. Its errors are *InputError.
func Parse(name string, data []byte) (*Runbook, error) {
	runbook := &Runbook{file: name}
	root, err := readDocument(data)
	if err == nil {
		err = cmp.Or(checkKind(root), runbook.binding().read(root, ""))
	}
	if err != nil {
		return nil, position{file: name}.wrap("", err)
	}
	for _, pool := range runbook.Pools {
		pool.at.file = name
	}
	for _, group := range runbook.Groups {
		group.at.file = name
	}
	for _, workload := range runbook.Workloads {
		workload.at.file = name
	}
	if err := runbook.check(); err != nil {
		return nil, err
	}
	return runbook, nil
}

// checkKind tells a file of another sort from a runbook with a mistake in it.
func checkKind(root *yaml.Node) error {
	if root.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(root.Content, 2) {
		switch name, value := pair[0].Value, pair[1].Value; {
		case name == "format_version":
			return errorAt(pair[0], "this looks like a Terraform plan: give it with --from-terraform")
		case name == "changeSummary":
			return errorAt(pair[0], "this looks like a Pulumi preview: give it with --from-pulumi")
		case name == "kind" && display.Fold(value) != display.Fold(runbookKind), name == "apiVersion" && value != apiVersion:
			return errorAt(pair[0], fmt.Sprintf("%s is %q, but a runbook has apiVersion: %s and kind: %s", name, value, apiVersion, runbookKind))
		}
	}
	return nil
}

// YAML writes the runbook so that Parse reads it back the same.
func (r *Runbook) YAML() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := cmp.Or(encoder.Encode(r.binding().write()), encoder.Close()); err != nil {
		return nil, fmt.Errorf("write the runbook: %w", err)
	}
	return out.Bytes(), nil
}

func (r *Runbook) binding() binding {
	deadlines := checked(func(text string) error {
		_, err := parseDeadline(text, time.Time{})
		return err
	})
	return object([]string{"apiVersion", "kind"}, slices.Concat([]key{
		{"$schema", texts.value(new(""))}, // It tells an editor where the schema is.
		{"apiVersion", choices[string](apiVersion).value(new(apiVersion))},
		{"kind", choices[string](runbookKind).value(new(runbookKind))},
		{"cluster", object(nil,
			key{"project", texts.value(&r.Cluster.Project)},
			key{"location", texts.value(&r.Cluster.Location)},
			key{"name", texts.value(&r.Cluster.Name)},
		)},
		{"nodePoolUpdatePolicy", object(nil,
			key{"maximumConcurrentNodePoolUpdate", optional(&r.MaxConcurrent, counts.always)},
		)},
		{"surge", optional(&r.Surge, booleans.always)},
		{"surgeWidth", optional(&r.SurgeWidth, widths.always)},
		{"stallTimeout", optional(&r.StallTimeout, durations.always)},
		{"maxMoving", optional(&r.MaxMoving, counts.always)},
		{"settle", optional(&r.Settle, durations.always)},
		{"checkImages", optional(&r.CheckImages, booleans.always)},
		{"accept", listOf(&r.Accept, texts.always)},
		{"reason", texts.value(&r.Reason)},
		{"reasons", textMap(&r.Reasons)},
		{"until", texts.value(&r.Until)},
		{"soak", optional(&r.Soak, durations.always)},
		{"healthCheck", texts.value(&r.HealthCheck)},
		{"deadline", deadlines.value(&r.Deadline)},
		{"notify", optional(&r.Notify, texts.always)},
	}, r.keys(), []key{
		{"pools", listOf(&r.Pools, func(c **PoolChange) binding { return optional(c, (*PoolChange).binding) })},
		{"nodeGroups", listOf(&r.Groups, func(c **GroupChange) binding { return optional(c, (*GroupChange).binding) })},
		{"workloads", listOf(&r.Workloads, func(w **Workload) binding { return optional(w, (*Workload).binding) })},
		{"origin", originBinding(&r.Origin)},
	})...)
}

func (o *PoolOptions) keys() []key {
	return []key{
		{"strategy", choices[plan.Strategy](plan.StrategyNames()...).value(&o.Strategy)},
		{"retarget", optional(&o.Retarget, booleans.always)},
		{"temporaryNodes", optional(&o.TemporaryNodes, counts.always)},
		{"spareNodes", optional(&o.SpareNodes, spareCounts.always)},
		{"fallbackMachineTypes", listOf(&o.FallbackMachineTypes, texts.always)},
	}
}

func (c *PoolChange) binding() binding {
	taints := func(parse func(string) (*containerpb.NodeTaint, error)) func(**containerpb.NodeTaint) binding {
		format := func(taint *containerpb.NodeTaint) *yaml.Node { return textNode(plan.FormatTaint(taint)) }
		return scalar[*containerpb.NodeTaint]{parse, format, texts.shape}.always
	}
	return located(&c.at.line, object([]string{"name"}, slices.Concat([]key{
		{"name", texts.value(&c.Name)},
	}, c.keys(), []key{
		{"newName", checked(checkNewName).value(&c.NewName)},
		{"namePrefix", checked(checkNamePrefix).value(&c.NamePrefix)},
		{"numNodes", optional(&c.NumNodes, counts.always)},
		{"set", c.Set.binding()},
		{"addTaints", listOf(&c.AddTaints, taints(ParseTaint))},
		{"removeTaints", listOf(&c.RemoveTaints, taints(parseTaintPattern))},
	})...))
}

func (p *Patch) binding() binding {
	return binding{
		read: func(node *yaml.Node, _ string) (err error) {
			p.edits, err = readEdits(node, plan.FieldPath{}, poolDescriptor)
			return err
		},
		write: func() *yaml.Node { return unlessEmpty(p.node()) },
		shape: shape{kind: patchValue},
	}
}

func (c *GroupChange) binding() binding {
	autoscaling := func(policy *cluster.GroupAutoscaling) binding {
		return object([]string{"mode"},
			key{"mode", choices[string](groupModes...).value(&policy.Mode)},
			key{"minNodes", counts.value(&policy.MinNodes)},
			key{"maxNodes", counts.value(&policy.MaxNodes)},
		)
	}
	return located(&c.at.line, object([]string{"name"},
		key{"name", texts.value(&c.Name)},
		key{"zone", texts.value(&c.Zone)},
		key{"nodeTemplate", texts.value(&c.Template)},
		key{"size", optional(&c.Size, counts.always)},
		key{"description", texts.value(&c.Description)},
		key{"maintenancePolicy", choices[string](maintenancePolicies...).value(&c.MaintenancePolicy)},
		key{"autoscalingPolicy", optional(&c.Autoscaling, autoscaling)},
		key{"delete", booleans.value(&c.Delete)},
	))
}

func originBinding(o *plan.Origin) binding {
	concern := func(c *plan.Concern) binding {
		return object([]string{"id"},
			key{"id", texts.value(&c.ID)},
			key{"blocks", booleans.value(&c.Blocks)},
			key{"message", texts.value(&c.Message)},
			key{"fix", texts.value(&c.Fix)},
		)
	}
	return object(nil,
		key{"tool", choices[plan.Tool](string(plan.Terraform), string(plan.Pulumi)).value(&o.Tool)},
		key{"binary", texts.value(&o.Binary)},
		key{"addresses", textMap(&o.Addresses)},
		key{"blocks", textMap(&o.Blocks)},
		key{"prefixed", listOf(&o.Prefixed, texts.always)},
		key{"counted", listOf(&o.Counted, texts.always)},
		key{"leftAlone", listOf(&o.LeftAlone, texts.always)},
		key{"moreLeftAlone", counts.value(&o.MoreLeftAlone)},
		key{"concerns", listOf(&o.Concerns, concern)},
	)
}
