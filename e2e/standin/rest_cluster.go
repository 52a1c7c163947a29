package standin

import (
	"context"
	"sync/atomic"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// declaredCluster lets Terraform create the stand-in's one cluster, which exists from the start: CreateCluster adds the
// pools to it, and GetCluster then also shows the settings that were sent, as GKE would.
type declaredCluster struct {
	grpc.ClientConnInterface
	sent atomic.Pointer[containerpb.Cluster]
}

// Invoke implements grpc.ClientConnInterface.
func (d *declaredCluster) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if create, ok := request.(*containerpb.CreateClusterRequest); ok {
		return d.create(ctx, create, reply.(*containerpb.Operation))
	}
	if err := d.ClientConnInterface.Invoke(ctx, method, request, reply, options...); err != nil {
		return err
	}
	if got, ok := reply.(*containerpb.Cluster); ok && d.sent.Load() != nil {
		whole := proto.CloneOf(d.sent.Load())
		proto.Merge(whole, got)
		proto.Reset(got)
		proto.Merge(got, whole)
	}
	return nil
}

//nolint:staticcheck // The provider still uses the cluster's deprecated nodeConfig and initialNodeCount.
func (d *declaredCluster) create(ctx context.Context, request *containerpb.CreateClusterRequest, operation *containerpb.Operation) error {
	sent := request.GetCluster()
	pools := sent.GetNodePools()
	if len(pools) == 0 {
		pools = []*containerpb.NodePool{{Name: "default-pool", Config: sent.GetNodeConfig(), InitialNodeCount: sent.GetInitialNodeCount()}}
	}
	// The provider reads these without checking that they are there.
	settings := &containerpb.Cluster{
		MasterAuth: &containerpb.MasterAuth{}, LegacyAbac: &containerpb.LegacyAbac{}, ShieldedNodes: &containerpb.ShieldedNodes{},
		AddonsConfig: &containerpb.AddonsConfig{}, NetworkConfig: &containerpb.NetworkConfig{Network: sent.GetNetwork()},
	}
	proto.Merge(settings, sent)
	settings.NodePools, settings.NodeConfig, settings.Locations = nil, nil, nil
	if !d.sent.CompareAndSwap(nil, settings) {
		return status.Errorf(codes.AlreadyExists, "Already exists: %s/clusters/%s.", request.GetParent(), sent.GetName())
	}
	client := containerpb.NewClusterManagerClient(d.ClientConnInterface)
	for _, pool := range pools {
		started, err := client.CreateNodePool(ctx, &containerpb.CreateNodePoolRequest{
			Parent: request.GetParent() + "/clusters/" + sent.GetName(), NodePool: pool,
		})
		if err != nil {
			return err
		}
		proto.Reset(operation)
		proto.Merge(operation, started)
	}
	return nil
}
