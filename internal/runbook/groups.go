package runbook

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

const (
	defaultMaintenance = "DEFAULT"
	migrateWithinGroup = "MIGRATE_WITHIN_NODE_GROUP"
)

var (
	groupModes          = []string{cluster.GroupAutoscalingOff, cluster.GroupAutoscalingOn, cluster.GroupAutoscalingOnlyScaleOut}
	maintenancePolicies = []string{defaultMaintenance, "RESTART_IN_PLACE", migrateWithinGroup}
)

func (c *GroupChange) wrap(err error) error {
	return c.at.wrap(fmt.Sprintf("node group %q", c.Name), err)
}

// template is the bare name of a template that may be given as a URL.
func (c *GroupChange) template() string {
	if c.Template == "" {
		return ""
	}
	return path.Base(c.Template)
}

func (c *GroupChange) check() error {
	const longestName = 63
	policy := valueOr(c.Autoscaling, cluster.GroupAutoscaling{})
	describes := c.Template+c.Description+c.MaintenancePolicy != "" || c.Size != nil || c.Autoscaling != nil
	switch {
	case !namePattern.MatchString(c.Name) || len(c.Name) > longestName:
		return fmt.Errorf("its name is not valid: use at most %d %s", longestName, nameRule)
	case c.Template != "" && !namePattern.MatchString(c.template()):
		return fmt.Errorf("nodeTemplate %q is not valid: use %s", c.Template, nameRule)
	case c.Delete && describes:
		return errors.New("delete goes with name and zone only: remove the other keys")
	case !c.Delete && !describes:
		return errors.New("no change is asked for: give size, autoscalingPolicy, nodeTemplate or delete")
	case valueOr(c.Size, 0) < 0:
		return errors.New("its size cannot be negative")
	case c.Autoscaling != nil && !slices.Contains(groupModes, policy.Mode):
		return fmt.Errorf("autoscalingPolicy has no mode %q. %s", policy.Mode, display.Suggest(policy.Mode, groupModes))
	case policy.Enabled() && (policy.MaxNodes < 1 || policy.MaxNodes > plan.MaxHosts):
		return fmt.Errorf("autoscalingPolicy.maxNodes must be from 1 to %d", plan.MaxHosts)
	case policy.Enabled() && policy.MinNodes > policy.MaxNodes:
		return fmt.Errorf("autoscalingPolicy.minNodes, %d, is above maxNodes, %d", policy.MinNodes, policy.MaxNodes)
	}
	return nil
}

func (c *GroupChange) zonal(ref cluster.Ref) (cluster.Zonal, error) {
	if c.Zone == "" && cluster.Region(ref.Location) == ref.Location {
		return cluster.Zonal{}, errors.New("it needs a zone, since the cluster is regional: list it once for each zone")
	}
	name := cluster.Zonal{Zone: cmp.Or(c.Zone, ref.Location), Name: c.Name}
	return name, checkZone(ref, name.Zone)
}

// resolve returns nil for a group that is as asked.
func (c *GroupChange) resolve(state *cluster.State) (*plan.Group, error) {
	name, err := c.zonal(state.Ref)
	if err != nil {
		return nil, err
	}
	live := state.Groups[name]
	if reason, unread := state.Facts.Unread[cluster.TopicHosts]; unread && live == nil {
		return nil, display.Refuse("node group %s could not be read, so what to change is not known: %s", name, display.Printable(display.Shorten(reason)))
	}
	group := &plan.Group{Name: name}
	if live != nil {
		group = plan.Untouched(name, live)
	}
	if c.Delete {
		group.After = nil
	} else if group.After, err = c.after(state, group.Before); err != nil {
		return nil, err
	}
	if group.Changes = groupChanges(name, group.Before, group.After); len(group.Changes) == 0 {
		return nil, nil
	}
	group.Peak = max(group.Peak, valueOr(group.After, cluster.GroupSpec{}).Size)
	return group, nil
}

func (c *GroupChange) after(state *cluster.State, before *cluster.GroupSpec) (*cluster.GroupSpec, error) {
	after := valueOr(before, cluster.GroupSpec{
		Template: c.template(), Description: c.Description, MaintenancePolicy: c.MaintenancePolicy,
		Autoscaling: cluster.GroupAutoscaling{Mode: cluster.GroupAutoscalingOff},
	})
	if err := c.checkFixed(state, before); err != nil {
		return nil, err
	}
	// Limits mean nothing while the autoscaler is off.
	if c.Autoscaling != nil && (c.Autoscaling.Enabled() || after.Autoscaling.Enabled()) {
		after.Autoscaling = *c.Autoscaling
	}
	policy := after.Autoscaling
	if policy.Enabled() && c.Autoscaling != nil {
		after.Size = max(after.Size, policy.MinNodes)
	}
	after.Size = valueOr(c.Size, after.Size)
	switch {
	case policy.Enabled() && (after.Size < policy.MinNodes || after.Size > policy.MaxNodes):
		return nil, fmt.Errorf("it would have %s, but its autoscaler keeps it between %d and %d: give a size and an autoscalingPolicy that agree",
			display.Count(after.Size, "host"), policy.MinNodes, policy.MaxNodes)
	case after.MaintenancePolicy == migrateWithinGroup && policy.Mode == cluster.GroupAutoscalingOn:
		return nil, fmt.Errorf("with the maintenance policy %s, its autoscaling mode must be %s or %s",
			migrateWithinGroup, cluster.GroupAutoscalingOnlyScaleOut, cluster.GroupAutoscalingOff)
	}
	return &after, nil
}

// checkFixed checks the settings that a group gets when it is created.
func (c *GroupChange) checkFixed(state *cluster.State, before *cluster.GroupSpec) error {
	if before == nil {
		template, looked := state.Facts.Templates[c.template()]
		switch {
		case c.Template == "" || c.Size == nil && !valueOr(c.Autoscaling, cluster.GroupAutoscaling{}).Enabled():
			return errors.New("it does not exist in that zone: check the name or, to create it, give nodeTemplate and size")
		case looked && template == nil:
			return fmt.Errorf("there is no node template %q in %s: create it first, or check the name", c.template(), cluster.Region(state.Ref.Location))
		}
		return nil
	}
	for _, setting := range []struct{ key, has, asked string }{
		{"nodeTemplate", before.Template, c.template()},
		{"maintenancePolicy", cmp.Or(before.MaintenancePolicy, defaultMaintenance), c.MaintenancePolicy},
		{"description", before.Description, c.Description},
	} {
		if setting.asked != "" && setting.asked != setting.has {
			return fmt.Errorf("its %s is %q, and a group is never recreated under its VMs: for %q, list a group with a new name and set config.nodeGroup of its pools to that",
				setting.key, setting.has, setting.asked)
		}
	}
	return nil
}

func groupChanges(name cluster.Zonal, before, after *cluster.GroupSpec) []plan.Change {
	fields := []string{"nodeTemplate", "size", "description", "maintenancePolicy", "autoscalingPolicy"}
	from, to := describeGroup(before, len(fields)), describeGroup(after, len(fields))
	var changes []plan.Change
	for i, field := range fields {
		if from[i] != to[i] {
			changes = append(changes, plan.Change{Pool: name.String(), Field: field, From: from[i], To: to[i]})
		}
	}
	return changes
}

func describeGroup(spec *cluster.GroupSpec, fields int) []string {
	if spec == nil {
		return make([]string, fields)
	}
	policy := []string{cluster.GroupAutoscalingOff}
	if limits := spec.Autoscaling; limits.Enabled() {
		policy = []string{limits.Mode, fmt.Sprintf("%d to %d hosts", limits.MinNodes, limits.MaxNodes)}
	}
	return []string{spec.Template, strconv.Itoa(spec.Size), spec.Description, spec.MaintenancePolicy, strings.Join(policy, ", ")}
}
