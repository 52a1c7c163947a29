package iac

import (
	"cmp"
	"fmt"
	"strconv"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
)

var groupPlace = namesOf("project zone name")

// group adds the change of a sole-tenant node group. Whether the tool would update or replace it makes no difference: a
// group that keeps its name is changed in place.
func (b *builder) group(res *resource) {
	from, _ := res.locate()
	to, _ := res.place(res.after)
	to.Project, to.Location = cmp.Or(to.Project, from.Project), cmp.Or(to.Location, from.Location)
	if res.action != create {
		to.Name = cmp.Or(to.Name, from.Name)
	}
	if !b.nearCluster(from) || !b.nearCluster(to) {
		b.leaveAlone(res.address)
		return
	}
	moves := res.action == replace && to != from
	if res.action != remove {
		before := res.before
		if moves {
			before = nil
		}
		b.setGroup(res, to, before)
	}
	if res.action == remove || moves {
		b.runbook.Groups = append(b.runbook.Groups, &runbook.GroupChange{Name: from.Name, Zone: from.Location, Delete: true})
		b.runbook.Origin.Addresses[cluster.Zonal{Zone: from.Location, Name: from.Name}.String()] = res.address
	}
}

// nearCluster reports whether the cluster's nodes could run on a group in this place.
func (b *builder) nearCluster(place cluster.Ref) bool {
	return agree(
		cluster.Ref{Project: place.Project, Location: cluster.Region(place.Location)},
		cluster.Ref{Project: b.state.Ref.Project, Location: cluster.Region(b.state.Ref.Location)})
}

func (b *builder) setGroup(res *resource, place cluster.Ref, before *value) {
	entry := &runbook.GroupChange{Name: place.Name, Zone: place.Location}
	o := &overlay{replacing: res.action != update}
	for _, c := range (change{before: before, after: res.after}).attributes(res.code) {
		switch fold(c.name) {
		case "initialsize", "size": // size is an output in Terraform, and the input of older Pulumi providers
			entry.Size = cmp.Or(o.count(c), entry.Size)
		case "nodetemplate":
			if text := o.text(c); lastSegment(text) != lastSegment(c.before.String()) {
				entry.Template = lastSegment(text)
			}
		case "description":
			entry.Description = o.text(c)
		case "maintenancepolicy":
			entry.MaintenancePolicy = o.text(c)
		case "autoscalingpolicy":
			entry.Autoscaling = o.groupAutoscaling(c)
		default:
			if groupPlace.has(c.name) {
				o.usable(c)
			} else if before.block() != nil || !stateOnly.has(c.name) {
				o.unmapped(c)
			}
		}
	}
	if len(o.problems) == 0 && (place.Name == "" || place.Location == "") {
		b.refuse(res, "the plan does not give the node group's name and zone; set both in the code")
	}
	if !b.take(res, o) || before.block() != nil && *entry == (runbook.GroupChange{Name: entry.Name, Zone: entry.Zone}) {
		return
	}
	if before.block() == nil && entry.Size == nil && entry.Autoscaling != nil {
		entry.Size = &entry.Autoscaling.MinNodes
	}
	b.runbook.Groups = append(b.runbook.Groups, entry)
	b.runbook.Origin.Addresses[cluster.Zonal{Zone: entry.Zone, Name: entry.Name}.String()] = res.address
}

// groupDrift warns of a resize that does not start from the size that the code had. The provider never reads it back.
func groupDrift(p *plan.Plan, res *resource) []plan.Concern {
	had := cmp.Or(res.before.attr("initial_size").String(), res.before.attr("size").String())
	for _, group := range p.Groups {
		resized := group.Before != nil && group.After != nil && group.Before.Size != group.After.Size
		if resized && p.Origin.Addresses[group.Name.String()] == res.address && had != "" && had != strconv.Itoa(group.Before.Size) {
			return []plan.Concern{{
				ID: finding.CodeDrift.ID(group.Name.String()),
				Message: fmt.Sprintf("Node group %s has %s, not the %s that the plan starts from. The run brings it to %d.",
					group.Name, display.Count(group.Before.Size, "host"), had, group.After.Size),
				Fix: "If that is not the size that you want, correct it in the code and plan again.",
			}}
		}
	}
	return nil
}

// text is the after side of a string that changes, and otherwise empty.
func (o *overlay) text(c change) string {
	if !o.usable(c) || !c.differs() {
		return ""
	}
	if c.after.blank() {
		o.refuse(c, "is removed, and poolmigrate can only set it; give it a value")
	}
	return c.after.String()
}

func (o *overlay) groupAutoscaling(c change) *cluster.GroupAutoscaling {
	if !o.usable(c) {
		return nil
	}
	policy := &cluster.GroupAutoscaling{Mode: cluster.GroupAutoscalingOff}
	for _, inner := range c.attributes(c.code.block(c.name, 0)) {
		side := inner.after
		if !o.usable(inner) {
			side = inner.before
		}
		n, err := strconv.Atoi(cmp.Or(side.String(), "0"))
		switch name := fold(inner.name); {
		case name == "mode":
			policy.Mode = cmp.Or(side.String(), policy.Mode)
		case name == "minnodes" && err == nil:
			policy.MinNodes = n
		case name == "maxnodes" && err == nil:
			policy.MaxNodes = n
		default:
			o.unmapped(inner)
		}
	}
	if !c.differs() {
		return nil
	}
	return policy
}
