package cloud

import (
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
)

// An operation's target names the project by number, while the target's own link has its ID.
const projectNumber = "418203957126"

type operation struct {
	cluster.Operation
	ended  time.Time
	failed *failure
	// Of a Compute operation.
	target    cluster.Target
	requestID string
}

func (op *operation) ofGKE() bool { return op.Type != containerpb.Operation_TYPE_UNSPECIFIED }

func (c *Cloud) operationID() string {
	return fmt.Sprintf("operation-%d-%s-%s-%s-%s-%s", c.clock.Now().UnixMilli(), c.hex(8), c.hex(4), c.hex(4), c.hex(4), c.hex(12))
}

func (c *Cloud) begin(kind containerpb.Operation_Type, poolName string) *operation {
	op := &operation{Operation: cluster.Operation{ID: c.operationID(), Type: kind, Pool: poolName, Started: c.clock.Now()}}
	c.operations = append(c.operations, op)
	return op
}

func (c *Cloud) finish(op *operation, failed *failure) {
	op.Done, op.ended = true, c.clock.Now()
	if failed == nil || failed.silent {
		return
	}
	op.failed, op.Error = failed, failed.tag+": "+failed.text
	if op.ofGKE() {
		op.Error = fmt.Sprintf("Google Compute Engine: Not all instances running in IGM after %s. Current errors: [%s]: %s",
			op.ended.Sub(op.Started).Round(10*time.Millisecond), failed.tag, failed.ofInstance())
		op.Detail = op.Error
	}
}

func (f *failure) ofInstance() string {
	return fmt.Sprintf("Instance '%s' creation failed: %s", f.vm, f.text)
}

// change is a mutation of GKE's.
type change struct {
	verb    cluster.Verb
	kind    containerpb.Operation_Type
	pool    string
	request proto.Message
	// check refuses the request. start carries it out, and must see to it that the operation finishes.
	check func() error
	start func(*operation)
}

// mutate is the way of every change: injected faults, conflicts, its own checks, the log.
func (c *Cloud) mutate(ch change) (*containerpb.Operation, error) {
	target := cluster.Target{Verb: ch.verb, Pool: ch.pool}
	if err := c.injectedRefusal(target); err != nil {
		return nil, err
	}
	if ch.verb != cluster.VerbCreatePool && c.pool(ch.pool) == nil {
		return nil, noPool(ch.pool)
	}
	scope := ch.pool
	if ch.kind == containerpb.Operation_UPDATE_CLUSTER {
		scope = ""
	}
	if err := c.admit(ch.kind, scope); err != nil {
		return nil, err
	}
	if err := ch.check(); err != nil {
		return nil, err
	}
	op := c.begin(ch.kind, scope)
	c.record(Mutation{Target: target, Operation: op.ID, Request: proto.Clone(ch.request)})
	ch.start(op)
	c.changed()
	if c.takeFault(target, LostReply) != "" {
		return nil, ErrUnavailable
	}
	return c.describe(op), nil
}

// mutateCompute is mutate for Compute, where a request ID that has been seen gets the same operation.
func (c *Cloud) mutateCompute(m Mutation, check func() error, start func(*operation)) (operationID string, err error) {
	if err := c.injectedRefusal(m.Target); err != nil {
		return "", err
	}
	if op := c.operation(func(op *operation) bool { return op.requestID != "" && op.requestID == m.RequestID }); op != nil {
		return op.ID, nil
	}
	if err := check(); err != nil {
		return "", err
	}
	op := c.begin(0, "")
	op.target, op.requestID, m.Operation = m.Target, m.RequestID, op.ID
	c.record(m)
	start(op)
	c.changed()
	if c.takeFault(m.Target, LostReply) != "" {
		return "", ErrUnavailable
	}
	return op.ID, nil
}

func (c *Cloud) record(m Mutation) {
	m.At = c.clock.Now()
	c.mutations = append(c.mutations, m)
	if c.hooks.Mutated != nil {
		c.hooks.Mutated(m)
	}
}

func (c *Cloud) admit(kind containerpb.Operation_Type, poolName string) error {
	running := 0
	for _, op := range c.operations {
		if op.Done || !op.ofGKE() {
			continue
		}
		running++
		sameScope := op.Pool == poolName || op.Pool == "" || poolName == ""
		if c.OneAtATime || sameScope && !overlaps(kind) && !overlaps(op.Type) {
			return busy(op.ID)
		}
	}
	if running >= c.OperationCap {
		return status.Errorf(codes.ResourceExhausted,
			"Too many operations: cluster %q hits the concurrent operations quota %d, please try again later.", c.known.Ref.Name, c.OperationCap)
	}
	return nil
}

func overlaps(kind containerpb.Operation_Type) bool {
	return kind == containerpb.Operation_SET_NODE_POOL_MANAGEMENT || kind == containerpb.Operation_AUTO_REPAIR_NODES
}

// link is the URL of a resource in the cluster's location.
func (c *Cloud) link(project, rest string) string {
	return "https://container.googleapis.com/v1/" + c.place(project) + "/" + rest
}

func (c *Cloud) place(project string) string {
	location, scope := c.known.Ref.Location, "zones"
	if cluster.Region(location) == location {
		scope = "locations"
	}
	return fmt.Sprintf("projects/%s/%s/%s", project, scope, location)
}

//nolint:staticcheck // GKE still fills in the deprecated fields, and some failures show only there
func (c *Cloud) describe(op *operation) *containerpb.Operation {
	out := &containerpb.Operation{
		Name: op.ID, Zone: c.known.Ref.Location, OperationType: op.Type, Status: containerpb.Operation_RUNNING,
		SelfLink: c.link(projectNumber, "operations/"+op.ID), TargetLink: c.link(projectNumber, "clusters/"+c.known.Ref.Name),
		StartTime: op.Started.UTC().Format(time.RFC3339Nano), Detail: op.Detail, StatusMessage: op.Error,
	}
	if op.Pool != "" {
		out.TargetLink += "/nodePools/" + op.Pool
	}
	if op.Done {
		out.Status, out.EndTime = containerpb.Operation_DONE, op.ended.UTC().Format(time.RFC3339Nano)
	}
	if op.failed != nil {
		out.Error = &rpcstatus.Status{Code: int32(op.failed.code), Message: op.failed.ofInstance()}
		out.ClusterConditions = []*containerpb.StatusCondition{{Message: op.failed.ofInstance()}, {Message: op.Error}}
	}
	if op.NodesTotal > 0 {
		out.Progress = &containerpb.OperationProgress{Metrics: []*containerpb.OperationProgress_Metric{
			metric("NODES_TOTAL", op.NodesTotal), metric("NODES_DONE", op.NodesDone),
			metric("NODES_COMPLETE", op.NodesDone), metric("NODES_FAILED", 0),
		}}
	}
	return out
}

func metric(name string, value int) *containerpb.OperationProgress_Metric {
	return &containerpb.OperationProgress_Metric{Name: name, Value: &containerpb.OperationProgress_Metric_IntValue{IntValue: int64(value)}}
}

func (c *Cloud) operation(match func(*operation) bool) *operation {
	if i := slices.IndexFunc(c.operations, match); i >= 0 {
		return c.operations[i]
	}
	return nil
}

// Idle reports whether every operation has ended.
func (c *Cloud) Idle() bool { return c.operation(func(op *operation) bool { return !op.Done }) == nil }
