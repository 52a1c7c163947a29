package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
)

const (
	retryPause = 2 * time.Second
	// longestOperation is beyond the time after which GKE gives up on a stockout.
	longestOperation = time.Hour
)

// run is a Test at work.
type run struct {
	*Test
	Config
	state *cluster.State
	// interrupt ends the trying. ctx never ends, so that every reply is seen and the pool is deleted.
	interrupt, ctx context.Context
	// deleting is the pool that is being deleted, which nothing interrupts.
	deleting string
	mayExist bool
	// vm is the one that the group was asked for.
	vm     string
	checks []Check
}

func (r *run) pool() *cluster.Pool    { return r.state.Pools[r.Spec.GetName()] }
func (r *run) nodes() []*cluster.Node { return r.state.NodesOf(r.Spec.GetName()) }

func (r *run) group() *cluster.InstanceGroup {
	if r.pool() == nil {
		return nil
	}
	return r.pool().GroupIn(r.Spec.GetLocations()[0])
}

// send returns the result of one action.
func (r *run) send(action cluster.Action) cluster.Result {
	r.World.Start(r.ctx, action)
	for {
		results, err := r.World.Wait(r.ctx, r.state.Now.Add(time.Minute))
		if i := slices.IndexFunc(results, func(result cluster.Result) bool { return result.Action == action }); i >= 0 {
			return results[i]
		} else if err != nil {
			return cluster.Result{Fault: cluster.Invalid, Message: err.Error()}
		}
	}
}

// await waits for a condition, and cordons the clone's node as soon as it joins: some pods tolerate every taint.
func (r *run) await(done func() bool) error {
	limit, interrupt := r.Timeout, r.interrupt
	if r.deleting != "" {
		limit, interrupt = longestOperation, r.ctx
	}
	for deadline := r.state.Now.Add(limit); ; {
		for _, node := range slices.Clone(r.state.NodesOf(cmp.Or(r.deleting, r.Spec.GetName()))) {
			if !node.Unschedulable {
				// A cordon that fails shows when the deletion is held back.
				r.send(&cluster.Cordon{Node: node.Name, UID: node.UID, Run: Label})
			}
		}
		switch {
		case done():
			return nil
		case interrupt.Err() != nil:
			return fmt.Errorf("%w: %w", errNotTried, context.Cause(interrupt))
		case !r.state.Now.Before(deadline):
			return fmt.Errorf("it had not happened after %s", display.Duration(limit))
		}
		if _, err := r.World.Wait(interrupt, r.state.Now.Add(retryPause)); err != nil {
			return err
		}
	}
}

// refresh waits for a reading of the cloud that begins after a pause, in which a request whose reply was lost can arrive.
func (r *run) refresh() error {
	after := r.state.Now.Add(retryPause)
	if err := r.await(func() bool { return !r.state.Now.Before(after) }); err != nil {
		return err
	}
	r.send(&cluster.RefreshCloud{})
	return r.await(func() bool { return !r.state.CloudRead.Before(after) })
}

// call sends a cloud action until it is accepted or refused for good, and waits for its operation. Each of a selftest's
// actions is safe to repeat, since no other pool ever has its pool's name.
func (r *run) call(action cluster.CloudAction) (cluster.Operation, error) {
	name, deadline := action.Target().Pool, r.state.Now.Add(r.Timeout)
	for {
		result := r.send(action)
		switch result.Fault {
		case "":
			err := r.await(func() bool { return r.state.Operations[result.Operation].Done })
			operation := r.state.Operations[result.Operation]
			if err == nil && operation.Error != "" {
				err = errors.New(operation.Error)
			}
			return operation, err
		case cluster.Unknown, cluster.Busy, cluster.Throttled, cluster.NotSent, cluster.Unauthenticated:
		default:
			return cluster.Operation{}, errors.New(result.Message)
		}
		if err := r.refresh(); err != nil {
			return cluster.Operation{}, err
		}
		pool := r.state.Pools[name]
		switch verb := action.Target().Verb; {
		case verb == cluster.VerbCreatePool && pool != nil:
			return cluster.Operation{}, r.await(func() bool { return !r.isBusy(name) })
		case verb == cluster.VerbDeletePool && (pool == nil || pool.Spec.GetStatus() == containerpb.NodePool_STOPPING):
			return cluster.Operation{}, r.await(func() bool { return r.state.Pools[name] == nil })
		case !r.state.Now.Before(deadline):
			return cluster.Operation{}, fmt.Errorf("%w: %s", errNotTried, result.Message)
		}
	}
}

func (r *run) isBusy(name string) bool {
	pool := r.state.Pools[name]
	busy := []containerpb.NodePool_Status{containerpb.NodePool_PROVISIONING, containerpb.NodePool_RECONCILING, containerpb.NodePool_STOPPING}
	return pool != nil && slices.Contains(busy, pool.Spec.GetStatus())
}

// exists looks afresh for a pool that the last reading lacks, since its create may have only just arrived.
func (r *run) exists(name string) bool {
	r.deleting = name
	return r.state.Pools[name] != nil || r.refresh() != nil || r.state.Pools[name] != nil
}

// deletePool leaves the pool alone if a pod is on it, as the world's guard does for a run.
func (r *run) deletePool(name string) error {
	r.deleting = name
	defer func() { r.deleting = "" }()
	if err := r.await(func() bool { return !r.isBusy(name) }); err != nil || r.state.Pools[name] == nil {
		return err
	}
	if _, err := r.call(&cluster.DeletePool{Name: name, Identity: r.state.Pools[name].Identity()}); err != nil {
		return err
	}
	if r.state.Pools[name] != nil {
		return errors.New("the operation is done, but GKE still lists the pool")
	}
	return nil
}
