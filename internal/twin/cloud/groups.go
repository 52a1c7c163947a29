package cloud

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

const mostHosts = 100

// ComputeOperation is an operation on a node group or an instance group.
type ComputeOperation struct {
	cluster.Operation
	Target    cluster.Target
	RequestID string
	// ErrorCode and ErrorMessage are the two parts of Error.
	ErrorCode, ErrorMessage string
}

// ComputeOperations are all of them, oldest first.
func (c *Cloud) ComputeOperations() []ComputeOperation {
	var out []ComputeOperation
	for _, op := range c.operations {
		if op.ofGKE() {
			continue
		}
		described := ComputeOperation{Operation: op.Operation, Target: op.target, RequestID: op.requestID}
		if op.failed != nil {
			described.ErrorCode, described.ErrorMessage = op.failed.tag, op.failed.text
		}
		out = append(out, described)
	}
	return out
}

// ChangeGroup is any of Compute's calls that change a node group.
func (c *Cloud) ChangeGroup(request *cluster.ChangeGroup) (operationID string, err error) {
	return c.mutateCompute(Mutation{Target: request.Target(), RequestID: request.RequestID},
		func() error { return c.checkGroupChange(request) },
		func(op *operation) {
			end := c.startGroupChange(*request)
			c.after(c.Times.Hosts, func() { c.finish(op, end()) })
		})
}

func (c *Cloud) groupPath(at cluster.Zonal) string {
	return "projects/" + c.known.Ref.Project + "/zones/" + at.Zone + "/nodeGroups/" + at.Name
}

func (c *Cloud) checkGroupChange(r *cluster.ChangeGroup) error {
	group := c.groups[r.Group]
	switch {
	case r.Verb == cluster.VerbCreateGroup:
		return c.checkNewGroup(r.Group, r.Spec)
	case group == nil:
		return status.Errorf(codes.NotFound, "The resource '%s' was not found", c.groupPath(r.Group))
	case c.operation(func(op *operation) bool { return !op.Done && op.target.Group == r.Group }) != nil:
		return status.Errorf(codes.FailedPrecondition, "The resource '%s' is not ready", c.groupPath(r.Group))
	case r.Verb == cluster.VerbSetGroupAutoscaling:
		if err := checkGroupAutoscaling(r.Spec.Autoscaling); err != nil || !r.Spec.Autoscaling.Enabled() {
			return err
		}
		return c.checkHostQuota(group.Template, r.Spec.Autoscaling.MinNodes-len(group.Hosts))
	case r.Verb == cluster.VerbAddHosts && r.Add < 1:
		return invalid("Invalid value for field 'additionalNodeCount': '%d'.", r.Add)
	case r.Verb == cluster.VerbAddHosts && group.Autoscaling.Enabled():
		return invalid("Nodes cannot be added by hand to '%s', which is autoscaled.", c.groupPath(r.Group))
	case r.Verb == cluster.VerbAddHosts:
		return c.checkHostQuota(group.Template, r.Add)
	}
	return checkRemoval(group, r)
}

func checkRemoval(group *cluster.Group, r *cluster.ChangeGroup) error {
	for _, name := range r.Remove {
		if !slices.ContainsFunc(group.Hosts, func(h cluster.Host) bool { return h.Name == name }) {
			return invalid("Invalid value for field 'nodes': '%s'. The node is not in the node group.", name)
		}
	}
	for _, host := range group.Hosts {
		if len(host.VMs) > 0 && (r.Verb == cluster.VerbDeleteGroup || slices.Contains(r.Remove, host.Name)) {
			return invalid("The node '%s' is already being used by '%s'", host.Name, host.VMs[0])
		}
	}
	return nil
}

func (c *Cloud) checkNewGroup(at cluster.Zonal, spec cluster.GroupSpec) error {
	template, listed := c.known.Facts.Templates[spec.Template]
	switch {
	case c.groups[at] != nil:
		return status.Errorf(codes.AlreadyExists, "The resource '%s' already exists", c.groupPath(at))
	case template == nil && (listed || c.complete):
		return status.Errorf(codes.NotFound, "The resource 'projects/%s/regions/%s/nodeTemplates/%s' was not found",
			c.known.Ref.Project, cluster.Region(at.Zone), spec.Template)
	case spec.Size < 0 || spec.Size > mostHosts:
		return invalid("Invalid value for field 'initialNodeCount': '%d'.", spec.Size)
	}
	if err := checkGroupAutoscaling(spec.Autoscaling); err != nil {
		return err
	}
	return c.checkHostQuota(spec.Template, spec.Size)
}

func checkGroupAutoscaling(policy cluster.GroupAutoscaling) error {
	if policy.Enabled() && (policy.MaxNodes > mostHosts || policy.MinNodes > policy.MaxNodes) {
		return invalid("Invalid value for field 'autoscalingPolicy.maxNodes': '%d'. It must be from minNodes to %d.", policy.MaxNodes, mostHosts)
	}
	return nil
}

func (c *Cloud) checkHostQuota(template string, hosts int) error {
	if metric := c.shortOf(machine.HostQuota(c.template(template), hosts)); metric != "" {
		return status.Error(codes.PermissionDenied, c.quotaFailure(metric, c.quota(metric).Limit).text)
	}
	return nil
}

// startGroupChange does what shows at once, and returns what is left for the end of the operation.
func (c *Cloud) startGroupChange(r cluster.ChangeGroup) (end func() *failure) {
	at := r.Group
	switch r.Verb {
	case cluster.VerbCreateGroup:
		c.newGroup(at, r.Spec)
		return c.growGroup(r.Target(), r.Spec.Size)
	case cluster.VerbAddHosts:
		return c.growGroup(r.Target(), r.Add)
	case cluster.VerbSetGroupAutoscaling:
		c.editGroup(at, func(group *cluster.Group) { group.Autoscaling = r.Spec.Autoscaling })
		c.scaleInLater(at)
		if !r.Spec.Autoscaling.Enabled() {
			return c.growGroup(r.Target(), 0)
		}
		return c.growGroup(r.Target(), r.Spec.Autoscaling.MinNodes-c.groups[at].Size)
	}
	going := func(h cluster.Host) bool {
		return r.Verb == cluster.VerbDeleteGroup || slices.Contains(r.Remove, h.Name)
	}
	c.editGroup(at, func(group *cluster.Group) {
		group.Ready = r.Verb != cluster.VerbDeleteGroup
		for i, host := range group.Hosts {
			group.Hosts[i].Ready = host.Ready && !going(host)
		}
	})
	return func() *failure {
		c.editGroup(at, func(group *cluster.Group) { group.Hosts = slices.DeleteFunc(group.Hosts, going) })
		if r.Verb == cluster.VerbDeleteGroup {
			delete(c.groups, at)
		}
		return nil
	}
}

func (c *Cloud) growGroup(target cluster.Target, hosts int) (end func() *failure) {
	var failed *failure
	if hosts > 0 {
		failed = c.injectedFailure(target, target.Group.Zone)
	}
	if failed == nil {
		c.addHosts(target.Group, hosts)
	}
	return func() *failure {
		c.readyGroup(target.Group)
		return failed
	}
}
