package standin

import (
	"encoding/json"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

func getTemplate(c call) (*compute.NodeTemplate, error) {
	template := c.cloud.Facts().Templates[c.PathValue("name")]
	if template == nil {
		return nil, c.notFound()
	}
	return &compute.NodeTemplate{
		Name: c.PathValue("name"), SelfLink: computeRoot + c.resource(), Status: "READY",
		NodeType: template.NodeType, NodeAffinityLabels: template.AffinityLabels,
	}, nil
}

func getNodeType(c call) (*compute.NodeType, error) {
	for _, t := range c.cloud.Facts().Templates {
		if t != nil && t.NodeType == c.PathValue("name") {
			return &compute.NodeType{Name: t.NodeType, GuestCpus: int64(t.CPUs), MemoryMb: int64(t.MemoryMiB), MaxVms: int64(t.MaxVMs)}, nil
		}
	}
	return nil, c.notFound()
}

func readiness(ready bool) string {
	if ready {
		return "READY"
	}
	return "CREATING"
}

func (c call) describeGroup(at cluster.Zonal) *compute.NodeGroup {
	group := c.cloud.Group(at)
	policy := group.Autoscaling
	return &compute.NodeGroup{
		Name: at.Name, Zone: c.link("zones", at.Zone), SelfLink: c.link("zones", at.Zone, "nodeGroups", at.Name),
		NodeTemplate: c.link("regions", cluster.Region(at.Zone), "nodeTemplates", group.Template),
		Description:  group.Description, MaintenancePolicy: group.MaintenancePolicy, Size: int64(group.Size), Status: readiness(group.Ready),
		AutoscalingPolicy: &compute.NodeGroupAutoscalingPolicy{Mode: policy.Mode, MinNodes: int64(policy.MinNodes), MaxNodes: int64(policy.MaxNodes)},
	}
}

func getGroup(c call) (*compute.NodeGroup, error) {
	if c.cloud.Group(c.zonal()) == nil {
		return nil, c.notFound()
	}
	return c.describeGroup(c.zonal()), nil
}

func listGroups(c call) (*compute.NodeGroupList, error) {
	list := &compute.NodeGroupList{}
	for _, at := range c.cloud.Groups() {
		if at.Zone == c.PathValue("zone") {
			list.Items = append(list.Items, c.describeGroup(at))
		}
	}
	return list, nil
}

// listHosts answers in small pages, so that a client that reads only the first is found out.
func listHosts(c call) (*compute.NodeGroupsListNodes, error) {
	const pageSize = 2
	group := c.cloud.Group(c.zonal())
	if group == nil {
		return nil, c.notFound()
	}
	hosts, next := pageOf(c, group.Hosts, pageSize)
	page := &compute.NodeGroupsListNodes{NextPageToken: next}
	for _, host := range hosts {
		node := &compute.NodeGroupNode{
			Name: host.Name, Status: readiness(host.Ready), NodeType: c.cloud.Facts().Templates[group.Template].NodeType,
			TotalResources:    &compute.InstanceConsumptionInfo{GuestCpus: int64(host.CPUs), MemoryMb: int64(host.MemoryMiB)},
			ConsumedResources: &compute.InstanceConsumptionInfo{GuestCpus: int64(host.UsedCPUs), MemoryMb: int64(host.UsedMemoryMiB)},
		}
		for _, vm := range host.VMs {
			node.Instances = append(node.Instances, c.link("zones", c.PathValue("zone"), "instances", vm))
		}
		page.Items = append(page.Items, node)
	}
	return page, nil
}

// changeGroup decodes the request's body, lets fill turn it into a change, and sends that.
func changeGroup[Body any](c call, verb cluster.Verb, fill func(Body, *cluster.ChangeGroup)) (*compute.Operation, error) {
	var body Body
	if c.Method != http.MethodDelete {
		if err := c.decode(&body); err != nil {
			return nil, err
		}
	}
	change := &cluster.ChangeGroup{Verb: verb, Group: c.zonal(), RequestID: c.URL.Query().Get("requestId")}
	fill(body, change)
	id, err := c.cloud.ChangeGroup(change)
	if err != nil {
		return nil, err
	}
	return c.operation(id)
}

func insertGroup(c call) (*compute.Operation, error) {
	size, err := strconv.Atoi(c.URL.Query().Get("initialNodeCount"))
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, "Required parameter: initialNodeCount")
	}
	return changeGroup(c, cluster.VerbCreateGroup, func(body compute.NodeGroup, change *cluster.ChangeGroup) {
		change.Group.Name = body.Name
		change.Spec = cluster.GroupSpec{
			Template: path.Base(body.NodeTemplate), Description: body.Description, MaintenancePolicy: body.MaintenancePolicy, Size: size,
		}
		if policy := body.AutoscalingPolicy; policy != nil {
			change.Spec.Autoscaling = cluster.GroupAutoscaling{Mode: policy.Mode, MinNodes: int(policy.MinNodes), MaxNodes: int(policy.MaxNodes)}
		}
	})
}

// patchGroup merges, as Compute does: a limit that the request leaves out keeps its value.
func patchGroup(c call) (*compute.Operation, error) {
	type patch struct {
		Policy json.RawMessage `json:"autoscalingPolicy"`
	}
	return changeGroup(c, cluster.VerbSetGroupAutoscaling, func(body patch, change *cluster.ChangeGroup) {
		if group := c.cloud.Group(change.Group); group != nil {
			change.Spec.Autoscaling = group.Autoscaling
		}
		_ = json.Unmarshal(body.Policy, &change.Spec.Autoscaling) // No policy is no change.
	})
}

func deleteGroup(c call) (*compute.Operation, error) {
	return changeGroup(c, cluster.VerbDeleteGroup, func(struct{}, *cluster.ChangeGroup) {})
}

func addHosts(c call) (*compute.Operation, error) {
	return changeGroup(c, cluster.VerbAddHosts, func(body compute.NodeGroupsAddNodesRequest, change *cluster.ChangeGroup) {
		change.Add = int(body.AdditionalNodeCount)
	})
}

func removeHosts(c call) (*compute.Operation, error) {
	return changeGroup(c, cluster.VerbRemoveHosts, func(body compute.NodeGroupsDeleteNodesRequest, change *cluster.ChangeGroup) {
		change.Remove = body.Nodes
	})
}

var operationTypes = map[cluster.Verb]string{
	cluster.VerbCreateGroup: "compute.nodeGroups.insert", cluster.VerbDeleteGroup: "compute.nodeGroups.delete",
	cluster.VerbAddHosts: "compute.nodeGroups.addNodes", cluster.VerbRemoveHosts: "compute.nodeGroups.deleteNodes",
	cluster.VerbSetGroupAutoscaling: "compute.nodeGroups.patch", cluster.VerbCreateInstances: "compute.instanceGroupManagers.createInstances",
	cluster.VerbDeleteInstances: "compute.instanceGroupManagers.deleteInstances", cluster.VerbProbeGroup: "compute.instanceGroupManagers.deleteInstances",
}

func (c call) describeOperation(op cloud.ComputeOperation) *compute.Operation {
	at := op.Target.Group
	out := &compute.Operation{
		Name: op.ID, Status: "RUNNING", OperationType: operationTypes[op.Target.Verb], ClientOperationId: op.RequestID,
		Zone: c.link("zones", at.Zone), SelfLink: c.link("zones", at.Zone, "operations", op.ID),
		TargetLink: c.link("zones", at.Zone, "nodeGroups", at.Name),
		InsertTime: op.Started.Format(time.RFC3339Nano), StartTime: op.Started.Format(time.RFC3339Nano),
	}
	if op.Done {
		out.Status, out.Progress = "DONE", 100
	}
	if op.Error != "" {
		out.HttpErrorStatusCode = http.StatusServiceUnavailable
		out.Error = &compute.OperationError{Errors: []*compute.OperationErrorErrors{{Code: op.ErrorCode, Message: op.ErrorMessage}}}
	}
	return out
}

func (c call) operation(id string) (*compute.Operation, error) {
	for _, op := range c.cloud.ComputeOperations() {
		if op.ID == id && op.Target.Group.Zone == c.PathValue("zone") {
			return c.describeOperation(op), nil
		}
	}
	return nil, c.notFound()
}

func getOperation(c call) (*compute.Operation, error) { return c.operation(c.PathValue("name")) }

// listOperations understands one filter: that by clientOperationId.
func listOperations(c call) (*compute.OperationList, error) {
	list, filter := &compute.OperationList{}, c.URL.Query().Get("filter")
	for _, op := range c.cloud.ComputeOperations() {
		wanted := !strings.Contains(filter, "clientOperationId") || op.RequestID != "" && strings.Contains(filter, op.RequestID)
		if wanted && op.Target.Group.Zone == c.PathValue("zone") {
			list.Items = append(list.Items, c.describeOperation(op))
		}
	}
	return list, nil
}
