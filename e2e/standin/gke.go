package standin

import (
	"context"

	pb "cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/twin/cloud"
)

// GKE is the ClusterManager service. It is safe for concurrent use.
func (s *Server) GKE() pb.ClusterManagerServer { return &gke{server: s} }

type gke struct {
	pb.UnimplementedClusterManagerServer
	server *Server
}

func locked[Request, Reply any](g *gke, call func(*cloud.Cloud, Request) (Reply, error), request Request) (reply Reply, err error) {
	g.server.With(func(c *cloud.Cloud) { reply, err = call(c, request) })
	return reply, err
}

func (g *gke) GetCluster(_ context.Context, r *pb.GetClusterRequest) (*pb.Cluster, error) {
	return locked(g, (*cloud.Cloud).GetCluster, r)
}

func (g *gke) ListClusters(_ context.Context, r *pb.ListClustersRequest) (*pb.ListClustersResponse, error) {
	return locked(g, (*cloud.Cloud).ListClusters, r)
}

func (g *gke) UpdateCluster(_ context.Context, r *pb.UpdateClusterRequest) (*pb.Operation, error) {
	return locked(g, (*cloud.Cloud).UpdateCluster, r)
}

func (g *gke) GetNodePool(_ context.Context, r *pb.GetNodePoolRequest) (*pb.NodePool, error) {
	return locked(g, (*cloud.Cloud).GetNodePool, r)
}

func (g *gke) ListNodePools(_ context.Context, r *pb.ListNodePoolsRequest) (*pb.ListNodePoolsResponse, error) {
	return locked(g, (*cloud.Cloud).ListNodePools, r)
}

func (g *gke) CreateNodePool(_ context.Context, r *pb.CreateNodePoolRequest) (*pb.Operation, error) {
	return locked(g, (*cloud.Cloud).CreateNodePool, r)
}

func (g *gke) DeleteNodePool(_ context.Context, r *pb.DeleteNodePoolRequest) (*pb.Operation, error) {
	return locked(g, (*cloud.Cloud).DeleteNodePool, r)
}

func (g *gke) UpdateNodePool(_ context.Context, r *pb.UpdateNodePoolRequest) (*pb.Operation, error) {
	return locked(g, (*cloud.Cloud).UpdateNodePool, r)
}

func (g *gke) SetNodePoolSize(_ context.Context, r *pb.SetNodePoolSizeRequest) (*pb.Operation, error) {
	return locked(g, (*cloud.Cloud).SetNodePoolSize, r)
}

func (g *gke) SetNodePoolAutoscaling(_ context.Context, r *pb.SetNodePoolAutoscalingRequest) (*pb.Operation, error) {
	return locked(g, (*cloud.Cloud).SetNodePoolAutoscaling, r)
}

func (g *gke) SetNodePoolManagement(_ context.Context, r *pb.SetNodePoolManagementRequest) (*pb.Operation, error) {
	return locked(g, (*cloud.Cloud).SetNodePoolManagement, r)
}

func (g *gke) GetOperation(_ context.Context, r *pb.GetOperationRequest) (*pb.Operation, error) {
	return locked(g, (*cloud.Cloud).GetOperation, r)
}

func (g *gke) ListOperations(_ context.Context, r *pb.ListOperationsRequest) (*pb.ListOperationsResponse, error) {
	return locked(g, (*cloud.Cloud).ListOperations, r)
}

func (g *gke) GetServerConfig(_ context.Context, r *pb.GetServerConfigRequest) (*pb.ServerConfig, error) {
	return locked(g, (*cloud.Cloud).GetServerConfig, r)
}
