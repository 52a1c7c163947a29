package cloud

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
)

func (p *pool) baseName(zone string) string {
	if url := instanceGroupIn(p.spec, zone); url != "" {
		return strings.TrimSuffix(path.Base(url), "-grp")
	}
	return "gke-" + p.name()
}

func (p *pool) instanceGroups() []cluster.InstanceGroup {
	var groups []cluster.InstanceGroup
	for _, zone := range p.spec.GetLocations() {
		url := instanceGroupIn(p.spec, zone)
		if url == "" {
			continue
		}
		group := cluster.InstanceGroup{Zonal: cluster.Zonal{Zone: zone, Name: path.Base(url)}, BaseName: p.baseName(zone)}
		for _, vm := range p.vms {
			if vm.Zone == zone {
				group.Instances = append(group.Instances, cluster.Instance{Name: vm.Name, Problem: vm.failed.asProblem()})
			}
		}
		for _, vm := range p.deleting {
			if vm.Zone == zone {
				group.Deleting = append(group.Deleting, vm.Name)
			}
		}
		group.Size = len(group.Instances)
		groups = append(groups, group)
	}
	return groups
}

// asProblem is a failure, which may be nil, as an instance group shows it. GKE has tags of its own for two of the codes.
func (f *failure) asProblem() cluster.Problem {
	if f == nil || f.silent {
		return cluster.Problem{}
	}
	code := map[string]string{stockoutTag: "ZONE_RESOURCE_POOL_EXHAUSTED", quotaTag: "QUOTA_EXCEEDED"}[f.tag]
	return cluster.Problem{Code: cmp.Or(code, f.tag), Message: f.text}
}

// PoolOfGroup is the name of the pool that has this instance group, or "".
func (c *Cloud) PoolOfGroup(group cluster.Zonal) string {
	for _, p := range c.pools {
		if path.Base(instanceGroupIn(p.spec, group.Zone)) == group.Name {
			return p.name()
		}
	}
	return ""
}

// ChangeInstances is Compute's createInstances, or its deleteInstances with skipInstancesOnValidationError. The operation
// ends as soon as the change is scheduled.
func (c *Cloud) ChangeInstances(request *cluster.ChangeInstances) (operationID string, err error) {
	p := c.pool(c.PoolOfGroup(request.Group))
	return c.mutateCompute(Mutation{Target: request.Target(), RequestID: request.RequestID, Instances: request.Names},
		func() error { return c.checkInstances(p, request) },
		func(op *operation) {
			if request.Verb == cluster.VerbCreateInstances {
				c.createInstances(p, request)
			} else {
				for _, vm := range p.named(request.Names) {
					c.deleteVM(p, vm)
				}
			}
			c.after(c.Times.Setting/10, func() { c.finish(op, nil) })
		})
}

// deleteVM takes a VM out of its group's size at once. All else about it lasts until it is gone.
func (c *Cloud) deleteVM(p *pool, going *vm) {
	if !going.placed {
		c.removeVM(p, going)
		return
	}
	p.vms, p.published = slices.DeleteFunc(p.vms, func(vm *vm) bool { return vm == going }), nil
	p.deleting, going.deleting = append(p.deleting, going), true
	c.after(c.Times.DeleteVM, func() { c.removeVM(p, going) })
}

func (p *pool) named(names []string) []*vm {
	return slices.DeleteFunc(slices.Clone(p.vms), func(vm *vm) bool { return !slices.Contains(names, vm.Name) })
}

func (c *Cloud) checkInstances(p *pool, request *cluster.ChangeInstances) error {
	zonePath := "projects/" + c.known.Ref.Project + "/zones/" + request.Group.Zone
	switch {
	case c.GroupsReadOnly:
		return status.Errorf(codes.PermissionDenied, "Required 'compute.instanceGroupManagers.update' permission for '%s/instanceGroupManagers/%s'", zonePath, request.Group.Name)
	case p == nil:
		return status.Errorf(codes.NotFound, "The resource '%s/instanceGroupManagers/%s' was not found", zonePath, request.Group.Name)
	case request.Verb != cluster.VerbCreateInstances:
		return nil
	case len(p.named(request.Names)) > 0:
		return status.Errorf(codes.AlreadyExists, "The resource '%s/instances/%s' already exists", zonePath, p.named(request.Names)[0].Name)
	case len(request.Names) == 0 || p.sizes()[request.Group.Zone]+len(request.Names) > mostNodesPerZone:
		return invalid("Invalid value for field 'resource.instances': %d instances.", len(request.Names))
	}
	return checkResizable(p.spec)
}

func (c *Cloud) createInstances(p *pool, request *cluster.ChangeInstances) {
	for _, name := range request.Names {
		p.vms = append(p.vms, &vm{Instance: Instance{name, request.Group.Zone, p.spec}})
	}
	c.attempt(p, request.Target(), p.named(request.Names))
}

// attempt tries to create VMs, and tries again later for as long as the group has those that failed.
func (c *Cloud) attempt(p *pool, target cluster.Target, vms []*vm) {
	vms = slices.DeleteFunc(vms, func(vm *vm) bool { return vm.placed || !slices.Contains(p.vms, vm) })
	if len(vms) == 0 || p.spec.GetStatus() == containerpb.NodePool_STOPPING {
		return
	}
	injected := c.injectedFailure(target, target.Group.Zone)
	for _, vm := range vms {
		if vm.failed = injected; injected == nil {
			vm.failed = c.claim(vm)
		}
		c.after(c.Times.Resize, func() { c.boot(vm) })
	}
	p.published = nil
	c.after(c.Times.Retry, func() { c.attempt(p, target, vms) })
}
