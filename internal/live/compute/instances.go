package compute

import (
	"cmp"
	"context"
	"strings"

	api "google.golang.org/api/compute/v1"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
)

// InstanceGroup reads the managed instance group at one of a pool's URLs, without its members. It is stable if it is
// doing nothing to any of them.
func (c *Client) InstanceGroup(ctx context.Context, url string) (group cluster.InstanceGroup, stable bool, err error) {
	at := link(url)
	read, err := c.api.InstanceGroupManagers.Get(c.projectOf(at), at.part("zones"), at.name()).Context(ctx).Do()
	if err != nil {
		return group, false, err
	}
	return cluster.InstanceGroup{
		Zonal: cluster.Zonal{Zone: at.part("zones"), Name: at.name()}, Size: int(read.TargetSize),
		BaseName: cmp.Or(read.BaseInstanceName, strings.TrimSuffix(at.name(), "-grp")),
		Bulk:     read.TargetSizePolicy != nil && read.TargetSizePolicy.Mode == "BULK",
	}, read.Status != nil && read.Status.IsStable, nil
}

// Instances lists a group's members, and apart from them the names of those that are being deleted.
func (c *Client) Instances(ctx context.Context, group cluster.Zonal) (instances []cluster.Instance, deleting []string, err error) {
	list := c.api.InstanceGroupManagers.ListManagedInstances(c.project, group.Zone, group.Name)
	err = list.Pages(ctx, func(page *api.InstanceGroupManagersListManagedInstancesResponse) error {
		for _, member := range page.ManagedInstances {
			if name := cmp.Or(member.Name, link(member.Instance).name()); member.CurrentAction == "DELETING" {
				deleting = append(deleting, name)
			} else if member.CurrentAction != "ABANDONING" {
				instances = append(instances, cluster.Instance{Name: name, Problem: problemOf(member)})
			}
		}
		return nil
	})
	return instances, deleting, err
}

func problemOf(member *api.ManagedInstance) cluster.Problem {
	attempt := member.LastAttempt
	if member.InstanceStatus == "RUNNING" || attempt == nil || attempt.Errors == nil || len(attempt.Errors.Errors) == 0 {
		return cluster.Problem{}
	}
	failure := attempt.Errors.Errors[0]
	problem := cluster.Problem{Code: failure.Code, Message: failure.Message}
	for _, detail := range failure.ErrorDetails {
		if detail.ErrorInfo != nil && detail.ErrorInfo.Metadatas["zonesAvailable"] != "" {
			problem.Message += " These zones have capacity: " + detail.ErrorInfo.Metadatas["zonesAvailable"] + "."
		}
	}
	return problem
}

// ChangeInstances starts the operation that adds VMs to a group, or deletes them.
func (c *Client) ChangeInstances(ctx context.Context, change *cluster.ChangeInstances) (cluster.Operation, error) {
	groups, zone, name := c.api.InstanceGroupManagers, change.Group.Zone, change.Group.Name
	if change.Verb == cluster.VerbCreateInstances {
		request := &api.InstanceGroupManagersCreateInstancesRequest{}
		for _, vm := range change.Names {
			request.Instances = append(request.Instances, &api.PerInstanceConfig{Name: vm})
		}
		return operationOf(groups.CreateInstances(c.project, zone, name, request).RequestId(change.RequestID).Context(ctx).Do())
	}
	request := &api.InstanceGroupManagersDeleteInstancesRequest{
		Instances:                      display.Each(change.Names, func(vm string) string { return "zones/" + zone + "/instances/" + vm }),
		SkipInstancesOnValidationError: true,
	}
	return operationOf(groups.DeleteInstances(c.project, zone, name, request).RequestId(change.RequestID).Context(ctx).Do())
}
