package cloud

import (
	"cmp"
	"path"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
)

type pool struct {
	// spec is replaced, never written in place.
	spec *containerpb.NodePool
	// deleting are no longer among the vms.
	vms, deleting []*vm
	// published is nil after a change.
	published *cluster.Pool
}

func (p *pool) name() string { return p.spec.GetName() }

func (c *Cloud) pool(name string) *pool {
	if i := slices.IndexFunc(c.pools, func(p *pool) bool { return p.name() == name }); i >= 0 {
		return c.pools[i]
	}
	return nil
}

// exists is false once someone else has removed the pool from under an operation.
func (c *Cloud) exists(p *pool) bool { return slices.Contains(c.pools, p) }

func (c *Cloud) publish(p *pool) *cluster.Pool {
	if p.published == nil {
		p.published = &cluster.Pool{Spec: p.spec}
		if c.known.Facts.Unread[cluster.TopicSizes] == "" {
			p.published.Sizes, p.published.Groups = p.sizes(), p.instanceGroups()
		}
	}
	return p.published
}

func (p *pool) sizes() map[string]int {
	sizes := map[string]int{}
	for _, zone := range p.spec.GetLocations() {
		sizes[zone] = 0
	}
	for _, vm := range p.vms {
		sizes[vm.Zone]++
	}
	return sizes
}

func (c *Cloud) edit(p *pool, edit func(*containerpb.NodePool)) {
	p.spec, p.published = proto.CloneOf(p.spec), nil
	edit(p.spec)
	p.spec.Etag = c.hex(16)
}

func (c *Cloud) setStatus(p *pool, status containerpb.NodePool_Status) {
	c.edit(p, func(spec *containerpb.NodePool) { spec.Status = status })
}

// CreateNodePool is the GKE call of that name.
func (c *Cloud) CreateNodePool(request *containerpb.CreateNodePoolRequest) (*containerpb.Operation, error) {
	if err := c.reach(request.GetParent()); err != nil {
		return nil, err
	}
	spec := request.GetNodePool()
	return c.mutate(change{
		verb: cluster.VerbCreatePool, kind: containerpb.Operation_CREATE_NODE_POOL, pool: spec.GetName(), request: request,
		check: func() error {
			return cmp.Or(c.checkNewPool(spec), c.checkSkew(c.withDefaults(spec)), checkFlexStart(spec))
		},
		start: func(op *operation) {
			takes := c.Times.Create
			if spec.GetInitialNodeCount() == 0 {
				takes = c.Times.Setting
			}
			c.provision(c.newPool(spec), op, cluster.VerbCreatePool, int(spec.GetInitialNodeCount()), takes)
		},
	})
}

// DeleteNodePool is the GKE call of that name.
func (c *Cloud) DeleteNodePool(request *containerpb.DeleteNodePoolRequest) (*containerpb.Operation, error) {
	return c.mutatePool(request, cluster.VerbDeletePool, containerpb.Operation_DELETE_NODE_POOL, nil,
		func(p *pool, op *operation) { c.deleteInStages(p, op, c.Times.Delete) })
}

// SetNodePoolSize is the GKE call of that name.
func (c *Cloud) SetNodePoolSize(request *containerpb.SetNodePoolSizeRequest) (*containerpb.Operation, error) {
	perZone := int(request.GetNodeCount())
	return c.mutatePool(request, cluster.VerbResizePool, containerpb.Operation_SET_NODE_POOL_SIZE,
		func(p *pool) error { return cmp.Or(checkResizable(p.spec), c.checkSize(p.spec, p.sizes(), perZone)) },
		func(p *pool, op *operation) {
			c.edit(p, func(spec *containerpb.NodePool) {
				spec.Status, spec.InitialNodeCount = containerpb.NodePool_RECONCILING, request.GetNodeCount()
			})
			c.retire(p, c.beyond(p, perZone), func() { c.provision(p, op, cluster.VerbResizePool, perZone, c.Times.Resize) })
		})
}

// SetNodePoolAutoscaling is the GKE call of that name. Its operation is aimed at the whole cluster.
func (c *Cloud) SetNodePoolAutoscaling(request *containerpb.SetNodePoolAutoscalingRequest) (*containerpb.Operation, error) {
	return c.mutatePool(request, cluster.VerbSetAutoscaling, containerpb.Operation_UPDATE_CLUSTER,
		func(p *pool) error {
			if cluster.IsFlexStart(p.spec) && !request.GetAutoscaling().GetEnabled() {
				return errFlexStartAutoscaling
			}
			return checkAutoscaling(request.GetAutoscaling())
		},
		c.setting(func(spec *containerpb.NodePool) {
			spec.Autoscaling = proto.CloneOf(request.GetAutoscaling())
			fillAutoscaling(spec)
		}))
}

// UpdateCluster is the GKE call of that name, as far as it sets a pool's autoscaling.
func (c *Cloud) UpdateCluster(request *containerpb.UpdateClusterRequest) (*containerpb.Operation, error) {
	update := request.GetUpdate()
	if update.GetDesiredNodePoolAutoscaling() == nil {
		return nil, invalid("Only desired_node_pool_autoscaling can be updated here.")
	}
	return c.SetNodePoolAutoscaling(&containerpb.SetNodePoolAutoscalingRequest{
		Name: request.GetName() + "/nodePools/" + update.GetDesiredNodePoolId(), Autoscaling: update.GetDesiredNodePoolAutoscaling(),
	})
}

// SetNodePoolManagement is the GKE call of that name.
func (c *Cloud) SetNodePoolManagement(request *containerpb.SetNodePoolManagementRequest) (*containerpb.Operation, error) {
	return c.mutatePool(request, cluster.VerbSetManagement, containerpb.Operation_SET_NODE_POOL_MANAGEMENT,
		func(*pool) error { return c.checkManagement(request.GetManagement()) },
		c.setting(func(spec *containerpb.NodePool) { spec.Management = proto.CloneOf(request.GetManagement()) }))
}

type poolRequest interface {
	proto.Message
	GetName() string
}

func (c *Cloud) mutatePool(request poolRequest, verb cluster.Verb, kind containerpb.Operation_Type,
	check func(*pool) error, start func(*pool, *operation),
) (*containerpb.Operation, error) {
	if err := c.reach(request.GetName()); err != nil {
		return nil, err
	}
	name := path.Base(request.GetName())
	p := c.pool(name)
	return c.mutate(change{
		verb: verb, kind: kind, pool: name, request: request,
		check: func() error {
			if check == nil {
				return nil
			}
			return check(p)
		},
		start: func(op *operation) { start(p, op) },
	})
}

// setting is a change that shows only when its operation ends.
func (c *Cloud) setting(edit func(*containerpb.NodePool)) func(*pool, *operation) {
	return func(p *pool, op *operation) {
		c.after(c.Times.Setting, func() {
			c.edit(p, edit)
			c.finish(op, nil)
		})
	}
}

// provision grows every zone to a size, and ends the operation when the nodes have come or have failed to.
func (c *Cloud) provision(p *pool, op *operation, verb cluster.Verb, perZone int, usual time.Duration) {
	before := len(p.vms)
	failed := c.growTo(p, perZone)
	if added := p.vms[before:]; failed == nil && len(added) > 0 {
		if failed = c.injectedFailure(cluster.Target{Verb: verb, Pool: p.name()}, added[0].Zone); failed != nil {
			failed.vm = added[0].Name
			for _, vm := range added {
				c.release(vm)
				vm.failed = failed
			}
		}
	}
	c.bringUp(p, op, usual, failed)
}

func (c *Cloud) bringUp(p *pool, op *operation, takes time.Duration, failed *failure) {
	switch {
	case failed == nil, failed.silent:
	case failed.tag == stockoutTag:
		takes = c.Times.Stockout
	default:
		takes = c.Times.LateFailure
	}
	c.after(takes, func() {
		c.settle(p, failed)
		c.finish(op, failed)
	})
}

// settle boots the VMs that have a place, and gives the pool the status that it has earned.
func (c *Cloud) settle(p *pool, failed *failure) {
	c.edit(p, func(spec *containerpb.NodePool) {
		spec.Status, spec.Conditions = containerpb.NodePool_RUNNING, nil
		if failed == nil {
			return
		}
		spec.Status = containerpb.NodePool_ERROR
		if slices.ContainsFunc(p.vms, func(vm *vm) bool { return vm.placed }) {
			spec.Status = containerpb.NodePool_RUNNING_WITH_ERROR
		}
		spec.Conditions = []*containerpb.StatusCondition{{CanonicalCode: code.Code(failed.code), Message: failed.ofInstance()}}
	})
	for _, vm := range slices.Clone(p.vms) {
		c.boot(vm)
	}
}

// deleteInStages removes the nodes half-way through the operation and the pool at its end.
func (c *Cloud) deleteInStages(p *pool, op *operation, takes time.Duration) {
	if len(p.vms) == 0 {
		takes = min(takes, c.Times.Create)
	}
	c.setStatus(p, containerpb.NodePool_STOPPING)
	c.after(takes/2, func() {
		c.removeVMs(p)
		c.after(takes/2, func() {
			c.removePool(p)
			c.finish(op, nil)
		})
	})
}

func (c *Cloud) removePool(p *pool) {
	c.removeVMs(p)
	c.pools = slices.DeleteFunc(c.pools, func(other *pool) bool { return other == p })
}
