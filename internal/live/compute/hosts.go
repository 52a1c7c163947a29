package compute

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	api "google.golang.org/api/compute/v1"

	"poolmigrate/internal/cluster"
)

const ready = "READY"

// Group reads a sole-tenant node group with its hosts.
func (c *Client) Group(ctx context.Context, at cluster.Zonal) (*cluster.Group, error) {
	read, err := c.api.NodeGroups.Get(c.project, at.Zone, at.Name).Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	group := &cluster.Group{Ready: read.Status == ready, GroupSpec: cluster.GroupSpec{
		Template: link(read.NodeTemplate).name(), Description: read.Description, MaintenancePolicy: read.MaintenancePolicy, Size: int(read.Size),
	}}
	if policy := read.AutoscalingPolicy; policy != nil {
		group.Autoscaling = cluster.GroupAutoscaling{Mode: policy.Mode, MinNodes: int(policy.MinNodes), MaxNodes: int(policy.MaxNodes)}
	}
	err = c.api.NodeGroups.ListNodes(c.project, at.Zone, at.Name).Pages(ctx, func(page *api.NodeGroupsListNodes) error {
		for _, item := range page.Items {
			group.Hosts = append(group.Hosts, hostOf(item))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return group, nil
}

func hostOf(read *api.NodeGroupNode) cluster.Host {
	host := cluster.Host{Name: read.Name, Ready: read.Status == ready}
	for _, instance := range read.Instances {
		host.VMs = append(host.VMs, link(instance).name())
	}
	if total := read.TotalResources; total != nil {
		host.CPUs, host.MemoryMiB = int(total.GuestCpus), int(total.MemoryMb)
	}
	if used := read.ConsumedResources; used != nil {
		host.UsedCPUs, host.UsedMemoryMiB = int(used.GuestCpus), int(used.MemoryMb)
	}
	return host
}

// GroupNames lists the node groups of a zone.
func (c *Client) GroupNames(ctx context.Context, zone string) ([]string, error) {
	var names []string
	err := c.api.NodeGroups.List(c.project, zone).Pages(ctx, func(page *api.NodeGroupList) error {
		for _, item := range page.Items {
			names = append(names, item.Name)
		}
		return nil
	})
	return names, err
}

// Template reads a node template of the zone's region. Its size is left zero: see SizeHosts.
func (c *Client) Template(ctx context.Context, at cluster.Zonal) (*cluster.HostTemplate, error) {
	read, err := c.api.NodeTemplates.Get(c.project, cluster.Region(at.Zone), at.Name).Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	return &cluster.HostTemplate{NodeType: link(read.NodeType).name(), AffinityLabels: read.NodeAffinityLabels}, nil
}

// SizeHosts returns the template with the size of its host type.
func (c *Client) SizeHosts(ctx context.Context, zone string, template cluster.HostTemplate) (*cluster.HostTemplate, error) {
	read, err := c.api.NodeTypes.Get(c.project, zone, template.NodeType).Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	template.CPUs, template.MemoryMiB, template.MaxVMs = int(read.GuestCpus), int(read.MemoryMb), int(read.MaxVms)
	return &template, nil
}

// ChangeGroup starts the operation that makes the change.
func (c *Client) ChangeGroup(ctx context.Context, change *cluster.ChangeGroup) (cluster.Operation, error) {
	groups, zone, name, id := c.api.NodeGroups, change.Group.Zone, change.Group.Name, change.RequestID
	switch spec := change.Spec; change.Verb {
	case cluster.VerbCreateGroup:
		group := &api.NodeGroup{
			Name: name, Description: spec.Description, MaintenancePolicy: spec.MaintenancePolicy, AutoscalingPolicy: policyOf(spec.Autoscaling),
			NodeTemplate: fmt.Sprintf("projects/%s/regions/%s/nodeTemplates/%s", c.project, cluster.Region(zone), spec.Template),
		}
		return operationOf(groups.Insert(c.project, zone, int64(spec.Size), group).RequestId(id).Context(ctx).Do())
	case cluster.VerbAddHosts:
		request := &api.NodeGroupsAddNodesRequest{AdditionalNodeCount: int64(change.Add)}
		return operationOf(groups.AddNodes(c.project, zone, name, request).RequestId(id).Context(ctx).Do())
	case cluster.VerbRemoveHosts:
		request := &api.NodeGroupsDeleteNodesRequest{Nodes: change.Remove}
		return operationOf(groups.DeleteNodes(c.project, zone, name, request).RequestId(id).Context(ctx).Do())
	case cluster.VerbSetGroupAutoscaling:
		patch := &api.NodeGroup{AutoscalingPolicy: policyOf(spec.Autoscaling)}
		return operationOf(groups.Patch(c.project, zone, name, patch).RequestId(id).Context(ctx).Do())
	case cluster.VerbDeleteGroup:
		return operationOf(groups.Delete(c.project, zone, name).RequestId(id).Context(ctx).Do())
	}
	return cluster.Operation{}, fmt.Errorf("%s is not a change to a node group", change.Verb)
}

func policyOf(a cluster.GroupAutoscaling) *api.NodeGroupAutoscalingPolicy {
	if a == (cluster.GroupAutoscaling{}) {
		return nil
	}
	// A patch that left a zero minimum out would keep the raised one.
	return &api.NodeGroupAutoscalingPolicy{Mode: a.Mode, MinNodes: int64(a.MinNodes), MaxNodes: int64(a.MaxNodes), ForceSendFields: []string{"MinNodes"}}
}

// Operation reads a zonal operation.
func (c *Client) Operation(ctx context.Context, at cluster.Zonal) (cluster.Operation, error) {
	return operationOf(c.api.ZoneOperations.Get(c.project, at.Zone, at.Name).Context(ctx).Do())
}

func operationOf(read *api.Operation, err error) (cluster.Operation, error) {
	if err != nil {
		return cluster.Operation{}, err
	}
	started, _ := time.Parse(time.RFC3339Nano, cmp.Or(read.StartTime, read.InsertTime))
	operation := cluster.Operation{ID: read.Name, Started: started, Done: read.Status == "DONE", Detail: read.StatusMessage}
	var accounts []string
	if read.Error != nil {
		for _, failure := range read.Error.Errors {
			accounts = append(accounts, failure.Code+": "+failure.Message)
		}
	}
	if operation.Done {
		operation.Error = cmp.Or(strings.Join(accounts, "; "), read.HttpErrorMessage)
	}
	return operation, nil
}
