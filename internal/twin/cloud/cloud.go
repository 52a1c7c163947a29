// Package cloud simulates GKE and Compute for one cluster, with their status codes and texts. It is a deterministic
// state machine: it reads no clock and starts no goroutine, so the twin can run it in virtual time and the end-to-end
// tests in real time. It is stricter than GKE about what a request may carry, so that a careless clone fails here.
//
// A Cloud is not safe for concurrent use.
package cloud

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/machine"
)

// Clock tells the time and calls back later, never from inside After.
type Clock interface {
	Now() time.Time
	After(time.Duration, func())
}

// Instance is the VM of a node.
type Instance struct {
	Name, Zone string
	// Spec is the pool as it was when the VM was made or last updated.
	Spec *containerpb.NodePool
}

// Mutation is a request that the cloud accepted.
type Mutation struct {
	At time.Time
	cluster.Target
	Operation string
	// Request is set for GKE, RequestID for Compute.
	Request   proto.Message
	RequestID string
	// Instances are the VMs that were added or deleted by name.
	Instances []string
}

// Hooks connect the cloud to a Kubernetes. Any of them may be nil.
type Hooks struct {
	NodeAdded   func(Instance)
	NodeRemoved func(Instance)
	// NodeUpdated is a change of labels or taints on a node that stays: see Relabel.
	NodeUpdated func(in Instance, before *containerpb.NodePool)
	// Drain empties a node before a roll or a shrink removes it. Deleting a pool drains nothing.
	Drain func(in Instance, done func())
	// Pods counts those on a node. A shrink by count takes the busiest nodes, since GKE promises nothing better.
	Pods func(Instance) int
	// Mutated is called as a request is accepted, before it has any effect on nodes.
	Mutated func(Mutation)
	// Changed is called after a change to a pool, a node group or an operation.
	Changed func()
}

// Options configure a Cloud. Only Clock is required.
type Options struct {
	Clock Clock
	Hooks Hooks
	// Times defaults to UsualTimes.
	Times Times
	Seed  uint64
}

// Cloud is one cluster's GKE and Compute. Its exported fields may be changed at any time.
type Cloud struct {
	Times Times
	// OperationCap is how many operations the cluster runs at once.
	OperationCap int
	// OneAtATime makes any two operations conflict, as they did on older clusters.
	OneAtATime bool
	// GroupsReadOnly refuses every change to an instance group, as roles/container.clusterAdmin alone would.
	GroupsReadOnly bool
	// QuotaFailures counts the attempts to create a VM that have run into a quota.
	QuotaFailures int
	// stock is by machine type. One that is not in it has no limit.
	stock map[string]int

	clock  Clock
	hooks  Hooks
	random *rand.Rand
	// known holds the cluster and the facts. It has no pools or nodes.
	known *cluster.State
	// complete is set when the facts are the whole truth, so that what they lack does not exist.
	complete bool
	// tolerated are the label keys of the snapshot's pools, which GKE evidently accepts.
	tolerated map[string]bool
	// used is the quota that the VMs and hosts here take. The usage in known is everyone else's.
	used machine.Usage

	pools      []*pool
	groups     map[cluster.Zonal]*cluster.Group
	operations []*operation
	mutations  []Mutation
	faults     []*Fault
	outage     error
	// beta are, by pool, the settings that only v1beta1 shows, as a JSON object.
	beta map[string]string
}

// New returns the cloud behind a snapshot, of which it keeps nothing that can change. Operations that were running go
// on to finish. If the snapshot has no Cluster, the cloud is a fresh one with no pools and ample quota.
func New(snapshot *cluster.State, options Options) *Cloud {
	c := &Cloud{
		Times: options.Times, OperationCap: 100,
		clock: options.Clock, hooks: options.Hooks,
		// The snapshot is mixed in so that a cloud made from the snapshot of another does not hand out its names again.
		random: rand.New(rand.NewPCG(options.Seed, fingerprint(snapshot))),
		known:  cluster.NewState(snapshot.Ref, snapshot.Now),
		beta:   map[string]string{}, tolerated: map[string]bool{}, used: machine.Usage{}, groups: map[cluster.Zonal]*cluster.Group{},
	}
	if c.Times == (Times{}) {
		c.Times = UsualTimes()
	}
	c.known.Cluster, c.known.Facts = snapshot.Cluster, copyFacts(snapshot.Facts)
	if snapshot.Cluster == nil {
		c.addDefaults()
	}
	c.load(snapshot)
	return c
}

// Do sends an action, with none of the checks that a world makes first. Errors are gRPC statuses, for Compute too.
func (c *Cloud) Do(action cluster.CloudAction) (operationID string, err error) {
	var op *containerpb.Operation
	ref := c.known.Ref
	name := ref.PoolPath(action.Target().Pool)
	switch a := action.(type) {
	case *cluster.CreatePool:
		op, err = c.CreateNodePool(&containerpb.CreateNodePoolRequest{Parent: ref.Path(), NodePool: a.Spec})
	case *cluster.DeletePool:
		op, err = c.DeleteNodePool(&containerpb.DeleteNodePoolRequest{Name: name})
	case *cluster.ResizePool:
		op, err = c.SetNodePoolSize(&containerpb.SetNodePoolSizeRequest{Name: name, NodeCount: int32(a.PerZone)})
	case *cluster.SetAutoscaling:
		op, err = c.SetNodePoolAutoscaling(&containerpb.SetNodePoolAutoscalingRequest{Name: name, Autoscaling: a.Autoscaling})
	case *cluster.SetManagement:
		op, err = c.SetNodePoolManagement(&containerpb.SetNodePoolManagementRequest{Name: name, Management: a.Management})
	case *cluster.UpdatePool:
		request := proto.CloneOf(a.Request)
		request.Name = name
		op, err = c.UpdateNodePool(request)
	case *cluster.ChangeInstances:
		return c.ChangeInstances(a)
	case *cluster.ChangeGroup:
		return c.ChangeGroup(a)
	default:
		err = invalid("Unknown action: %s.", action)
	}
	return op.GetName(), err
}

// Read writes the cluster, its pools, operations and node groups into a State. What has not changed keeps its address.
func (c *Cloud) Read(into *cluster.State) {
	into.Cluster, into.CloudRead = c.known.Cluster, c.clock.Now()
	clear(into.Pools)
	for _, p := range c.pools {
		into.Pools[p.name()] = c.publish(p)
	}
	clear(into.Groups)
	maps.Copy(into.Groups, c.groups)
	clear(into.Operations)
	for _, op := range c.operations {
		into.Operations[op.ID] = op.Operation
	}
}

// Ref names the cluster.
func (c *Cloud) Ref() cluster.Ref { return c.known.Ref }

// Zones are the zones of a pool that names none.
func (c *Cloud) Zones() []string { return c.known.Cluster.GetLocations() }

// Pool returns the pool of this name, or nil.
func (c *Cloud) Pool(name string) *cluster.Pool {
	if p := c.pool(name); p != nil {
		return c.publish(p)
	}
	return nil
}

// IdentityOf is nil for a pool that does not exist. It costs far less than Pool does for a large one.
func (c *Cloud) IdentityOf(name string) cluster.Identity {
	if p := c.pool(name); p != nil {
		return (&cluster.Pool{Spec: p.spec}).Identity()
	}
	return nil
}

// PoolNames are the names of the pools, oldest first.
func (c *Cloud) PoolNames() []string {
	return display.Each(c.pools, (*pool).name)
}

// Mutations are the requests that were accepted, oldest first. Setup and changes by someone else are not among them.
func (c *Cloud) Mutations() []Mutation { return slices.Clone(c.mutations) }

func (c *Cloud) changed() {
	if c.hooks.Changed != nil {
		c.hooks.Changed()
	}
}

// after runs a change later, and reports it.
func (c *Cloud) after(d time.Duration, change func()) {
	c.clock.After(d, func() {
		change()
		c.changed()
	})
}

func (c *Cloud) hex(digits int) string { return fmt.Sprintf("%016x", c.random.Uint64())[:digits] }
