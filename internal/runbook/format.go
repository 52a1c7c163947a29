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
		return nil, position{file: name}.blame("", err)
	}
	for _, pool := range runbook.Pools {
		pool.at.file = name
	}
	for _, group := range runbook.Groups {
		group.at.file = name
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

// YAML writes the runbook so that ParseRunbook reads it back the same.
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
	editorHint := texts.value(new(""))
	deadlines := checked(func(text string) error {
		_, err := parseDeadline(text, time.Time{})
		return err
	})
	return object([]string{"apiVersion", "kind"}, slices.Concat([]key{
		{"$schema", "Where an editor finds this schema. It is not used otherwise.", editorHint},
		{"apiVersion", "The version of this format.", choices[string](apiVersion).value(new(apiVersion))},
		{"kind", "The kind of file.", choices[string](runbookKind).value(new(runbookKind))},
		{"cluster", "The cluster. Flags override it, and the kubeconfig's context fills in what is missing.", object(nil,
			key{"project", "The project's ID.", texts.value(&r.Cluster.Project)},
			key{"location", "The cluster's region or zone.", texts.value(&r.Cluster.Location)},
			key{"name", "The cluster's name.", texts.value(&r.Cluster.Name)},
		)},
		{"nodePoolUpdatePolicy", "How many pools move at once.", object(nil,
			key{"maximumConcurrentNodePoolUpdate", "1 (the default) is one after another, N is at most N, 0 is all at once.", optional(&r.MaxConcurrent, counts.always)},
		)},
		{"surge", "Start a replacement first where eviction would cause downtime.", optional(&r.Surge, booleans.always)},
		{"stallTimeout", "Stop after this long without progress. The default is 15m.", optional(&r.StallTimeout, durations.always)},
		{"maxMoving", "The most pods in flight at once. 0 is no limit.", optional(&r.MaxMoving, counts.always)},
		{"accept", "The IDs of the findings that are accepted. A * stands for any text.", listOf(&r.Accept, texts.always)},
		{"reason", "Why they are accepted, for the change record.", texts.value(&r.Reason)},
		{"reasons", "Why single findings are accepted, by exact ID. The others get reason.", textMap(&r.Reasons)},
		{"until", "Stop after the step with this ID.", texts.value(&r.Until)},
		{"soak", "Hold this long before each deletion.", optional(&r.Soak, durations.always)},
		{"healthCheck", "A URL that must answer 2xx, or a command that must exit 0.", texts.value(&r.HealthCheck)},
		{"deadline", "Start nothing new after this: 05:30, 2027-01-31T05:30:00Z or 2h.", deadlines.value(&r.Deadline)},
	}, r.keys(), []key{
		{"pools", "The pools to change, in order.", listOf(&r.Pools, func(c **PoolChange) binding { return optional(c, (*PoolChange).binding) })},
		{"nodeGroups", "Sole-tenant node groups.", listOf(&r.Groups, func(c **GroupChange) binding { return optional(c, (*GroupChange).binding) })},
		{"origin", "Written by plan --save for a change that came from Terraform or Pulumi.", originBinding(&r.Origin)},
	})...)
}

func (o *PoolOptions) keys() []key {
	return []key{
		{"strategy", "recreate (the default) keeps the name, replace moves each pod once, in-place uses GKE's own update.", choices[plan.Strategy](strategies...).value(&o.Strategy)},
		{"retarget", "Let workloads that select the pool by name be edited.", optional(&o.Retarget, booleans.always)},
		{"temporaryNodes", "The temporary pool's size in each zone. With 0 there is none.", optional(&o.TemporaryNodes, counts.always)},
	}
}

func (c *PoolChange) binding() binding {
	taints := func(parse func(string) (*containerpb.NodeTaint, error)) func(**containerpb.NodeTaint) binding {
		format := func(taint *containerpb.NodeTaint) *yaml.Node { return textNode(plan.FormatTaint(taint)) }
		return scalar[*containerpb.NodeTaint]{parse, format, texts.schema}.always
	}
	return located(&c.at.line, object([]string{"name"}, slices.Concat([]key{
		{"name", "The pool's present name.", texts.value(&c.Name)},
	}, c.keys(), []key{
		{"newName", "The final pool's name, for the replace strategy.", checked(checkNewName).value(&c.NewName)},
		{"namePrefix", "The start of a generated name, for the replace strategy.", checked(checkNamePrefix).value(&c.NamePrefix)},
		{"numNodes", "The final pool's size in each zone. The default is the live size.", optional(&c.NumNodes, counts.always)},
		{"set", "A JSON merge patch on the GKE NodePool: null removes, a list replaces.", c.Set.binding()},
		{"addTaints", "Taints to add to those that the pool has, as key=value:Effect.", listOf(&c.AddTaints, taints(ParseTaint))},
		{"removeTaints", "Taints to remove, as key or key:Effect.", listOf(&c.RemoveTaints, taints(parseTaintPattern))},
	})...))
}

func (p *Patch) binding() binding {
	return binding{
		read: func(node *yaml.Node, _ string) (err error) {
			p.edits, err = readEdits(node, plan.FieldPath{}, plan.PoolDescriptor())
			return err
		},
		write:  func() *yaml.Node { return unlessEmpty(p.node()) },
		schema: patchSchema,
	}
}

func (c *GroupChange) binding() binding {
	autoscaling := func(policy *cluster.GroupAutoscaling) binding {
		return object([]string{"mode"},
			key{"mode", "Whether Compute adds hosts, and removes empty ones.", choices[string](groupModes...).value(&policy.Mode)},
			key{"minNodes", "The fewest hosts.", counts.value(&policy.MinNodes)},
			key{"maxNodes", "The most hosts.", counts.value(&policy.MaxNodes)},
		)
	}
	return located(&c.at.line, object([]string{"name"},
		key{"name", "The group's name.", texts.value(&c.Name)},
		key{"zone", "The group's zone. The default on a zonal cluster is the cluster's.", texts.value(&c.Zone)},
		key{"nodeTemplate", "The node template that a new group is made from.", texts.value(&c.Template)},
		key{"size", "The number of hosts.", optional(&c.Size, counts.always)},
		key{"description", "The description of a new group.", texts.value(&c.Description)},
		key{"maintenancePolicy", "The maintenance policy of a new group.", choices[string](maintenancePolicies...).value(&c.MaintenancePolicy)},
		key{"autoscalingPolicy", "The group's autoscaler. It replaces the present policy as a whole.", optional(&c.Autoscaling, autoscaling)},
		key{"delete", "Delete the group once the pools have left it.", booleans.value(&c.Delete)},
	))
}

func originBinding(o *plan.Origin) binding {
	concern := func(c *plan.Concern) binding {
		return object([]string{"id"},
			key{"id", "The finding's ID.", texts.value(&c.ID)},
			key{"blocks", "Whether it is a blocker.", booleans.value(&c.Blocks)},
			key{"message", "What is wrong.", texts.value(&c.Message)},
			key{"fix", "What to do about it.", texts.value(&c.Fix)},
		)
	}
	return object(nil,
		key{"tool", "The tool that owns the pools.", choices[plan.Tool](string(plan.Terraform), string(plan.Pulumi)).value(&o.Tool)},
		key{"binary", "The command that runs it.", texts.value(&o.Binary)},
		key{"addresses", "The resource address of each pool and node group, by name.", textMap(&o.Addresses)},
		key{"blocks", "The block that holds each pool which is written inside a cluster resource, by name.", textMap(&o.Blocks)},
		key{"prefixed", "The pools whose names the tool makes from a prefix.", listOf(&o.Prefixed, texts.always)},
		key{"leftAlone", "The addresses of the other changes in its plan.", listOf(&o.LeftAlone, texts.always)},
		key{"moreLeftAlone", "The number of other changes that leftAlone does not name.", counts.value(&o.MoreLeftAlone)},
		key{"concerns", "What reading its plan turned up.", listOf(&o.Concerns, concern)},
	)
}
