package standin

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	compute "google.golang.org/api/compute/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
)

func (c call) describeInstanceGroup(group cluster.InstanceGroup) *compute.InstanceGroupManager {
	failing := slices.ContainsFunc(group.Instances, func(vm cluster.Instance) bool { return vm.Problem.Code != "" })
	return &compute.InstanceGroupManager{
		Name: group.Name, SelfLink: c.link("zones", group.Zone, "instanceGroupManagers", group.Name), Zone: c.link("zones", group.Zone),
		BaseInstanceName: group.BaseName, TargetSize: int64(group.Size), Status: &compute.InstanceGroupManagerStatus{IsStable: !failing && group.Deleting == nil},
		InstanceGroup: c.link("zones", group.Zone, "instanceGroups", group.Name), ForceSendFields: []string{"TargetSize"},
	}
}

func listInstanceGroups(c call) (*compute.InstanceGroupManagerList, error) {
	list := &compute.InstanceGroupManagerList{}
	for _, name := range c.cloud.PoolNames() {
		if group := c.cloud.Pool(name).GroupIn(c.PathValue("zone")); group != nil {
			list.Items = append(list.Items, c.describeInstanceGroup(*group))
		}
	}
	return list, nil
}

func (c call) instanceGroup() (*cluster.InstanceGroup, error) {
	if pool := c.cloud.Pool(c.cloud.PoolOfGroup(c.zonal())); pool != nil && pool.GroupIn(c.PathValue("zone")) != nil {
		return pool.GroupIn(c.PathValue("zone")), nil
	}
	return nil, c.notFound()
}

func getInstanceGroup(c call) (*compute.InstanceGroupManager, error) {
	group, err := c.instanceGroup()
	if err != nil {
		return nil, err
	}
	return c.describeInstanceGroup(*group), nil
}

// listInstances answers in small pages, so that a client that reads only the first is found out.
func listInstances(c call) (*compute.InstanceGroupManagersListManagedInstancesResponse, error) {
	group, err := c.instanceGroup()
	if err != nil {
		return nil, err
	}
	members, next := pageOf(c, group.Instances, 1+len(group.Instances)/2)
	page := &compute.InstanceGroupManagersListManagedInstancesResponse{NextPageToken: next}
	for _, vm := range members {
		member := &compute.ManagedInstance{Instance: c.link("zones", group.Zone, "instances", vm.Name), CurrentAction: "NONE", InstanceStatus: "RUNNING"}
		if vm.Problem.Code != "" {
			member.CurrentAction, member.InstanceStatus = "CREATING", ""
			member.LastAttempt = &compute.ManagedInstanceLastAttempt{Errors: &compute.ManagedInstanceLastAttemptErrors{
				Errors: []*compute.ManagedInstanceLastAttemptErrorsErrors{{Code: vm.Problem.Code, Message: vm.Problem.Message}},
			}}
		}
		page.ManagedInstances = append(page.ManagedInstances, member)
	}
	for _, name := range group.Deleting {
		if next == "" {
			page.ManagedInstances = append(page.ManagedInstances,
				&compute.ManagedInstance{Instance: c.link("zones", group.Zone, "instances", name), CurrentAction: "DELETING", InstanceStatus: "STOPPING"})
		}
	}
	return page, nil
}

func pageOf[T any](c call, items []T, size int) (page []T, nextToken string) {
	first, _ := strconv.Atoi(c.URL.Query().Get("pageToken")) // The first page has none.
	first = min(max(first, 0), len(items))
	end := min(first+size, len(items))
	if end < len(items) {
		nextToken = strconv.Itoa(end)
	}
	return items[first:end], nextToken
}

func createInstances(c call) (*compute.Operation, error) {
	var body compute.InstanceGroupManagersCreateInstancesRequest
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	return c.changeInstances(cluster.VerbCreateInstances, display.Each(body.Instances, func(vm *compute.PerInstanceConfig) string { return vm.Name }))
}

func deleteInstances(c call) (*compute.Operation, error) {
	var body compute.InstanceGroupManagersDeleteInstancesRequest
	group, err := c.instanceGroup()
	if err = cmp.Or(err, c.decode(&body)); err != nil {
		return nil, err
	}
	names := display.Each(body.Instances, path.Base)
	for i, name := range names {
		if !strings.HasSuffix(body.Instances[i], "zones/"+group.Zone+"/instances/"+name) || !group.Has(name) && !body.SkipInstancesOnValidationError {
			return nil, status.Errorf(codes.InvalidArgument, "Invalid value for field 'resource.instances[%d]': '%s'.", i, body.Instances[i])
		}
	}
	if !slices.ContainsFunc(names, group.Has) {
		return c.changeInstances(cluster.VerbProbeGroup, names)
	}
	return c.changeInstances(cluster.VerbDeleteInstances, names)
}

func (c call) changeInstances(verb cluster.Verb, names []string) (*compute.Operation, error) {
	id, err := c.cloud.ChangeInstances(&cluster.ChangeInstances{
		Verb: verb, Pool: c.cloud.PoolOfGroup(c.zonal()), Group: c.zonal(), Names: names, RequestID: c.URL.Query().Get("requestId"),
	})
	if err != nil {
		return nil, err
	}
	return c.operation(id)
}
