package live

import (
	"cmp"
	"context"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/gkefault"
)

func (w *World) changeCloud(ctx context.Context, action cluster.CloudAction) cluster.Result {
	c, tokens := w.client, w.client.gkeTokens
	var unsafe error
	switch action := action.(type) {
	case *cluster.DeletePool:
		unsafe = c.checkDeletable(ctx, action)
	case *cluster.ResizePool:
		unsafe = c.checkResizable(ctx, action)
	case *cluster.ChangeInstances:
		unsafe, tokens = c.checkInstances(ctx, action), c.computeTokens
	case *cluster.ChangeGroup:
		unsafe, tokens = c.checkHostsEmpty(ctx, action), c.computeTokens
	}
	if unsafe != nil && ctx.Err() == nil {
		signal(w.poller.nudge)
		return notSent(unsafe)
	}
	if held := w.clearToSend(ctx, tokens); held != nil {
		return *held
	}
	operation, err := c.sendToCloud(w.life, action)
	if err != nil {
		signal(w.poller.nudge)
		fault, _ := cloudFault(err)
		return cluster.Result{Fault: fault, Message: c.explain(err)}
	}
	w.poller.follow(operation, action.Target().Group.Zone)
	return cluster.Result{Operation: operation.ID}
}

func (c *Client) sendToCloud(ctx context.Context, action cluster.CloudAction) (cluster.Operation, error) {
	ctx, cancel := context.WithTimeout(ctx, cloudWriteLimit)
	defer cancel()
	name := c.ref.PoolPath(action.Target().Pool)
	var operation *containerpb.Operation
	var err error
	switch action := action.(type) {
	case *cluster.ChangeInstances:
		return c.compute.ChangeInstances(ctx, action)
	case *cluster.ChangeGroup:
		return c.compute.ChangeGroup(ctx, action)
	case *cluster.CreatePool:
		operation, err = c.gke.CreateNodePool(ctx, &containerpb.CreateNodePoolRequest{Parent: c.ref.Path(), NodePool: action.Spec})
	case *cluster.DeletePool:
		operation, err = c.gke.DeleteNodePool(ctx, &containerpb.DeleteNodePoolRequest{Name: name})
	case *cluster.ResizePool:
		operation, err = c.gke.SetNodePoolSize(ctx, &containerpb.SetNodePoolSizeRequest{Name: name, NodeCount: int32(action.PerZone)})
	case *cluster.SetAutoscaling:
		// GKE requires the message even to switch the autoscaler off.
		autoscaling := cmp.Or(action.Autoscaling, &containerpb.NodePoolAutoscaling{})
		operation, err = c.gke.SetNodePoolAutoscaling(ctx, &containerpb.SetNodePoolAutoscalingRequest{Name: name, Autoscaling: autoscaling})
	case *cluster.SetManagement:
		management := cmp.Or(action.Management, &containerpb.NodeManagement{})
		operation, err = c.gke.SetNodePoolManagement(ctx, &containerpb.SetNodePoolManagementRequest{Name: name, Management: management})
	case *cluster.UpdatePool:
		request := proto.CloneOf(action.Request)
		request.Name = name
		operation, err = c.gke.UpdateNodePool(ctx, request)
	default:
		return cluster.Operation{}, status.Error(codes.Unimplemented, unknownAction(action).Message)
	}
	return gkefault.Operation(operation), err
}
