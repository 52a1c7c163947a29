package cloud

import (
	"math"
	"path"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// reach checks that a resource name is the cluster's or lies below it.
func (c *Cloud) reach(name string) error {
	if c.outage != nil {
		return c.outage
	}
	clusterPath, _, _ := strings.Cut(strings.Replace(name, "/zones/", "/locations/", 1), "/nodePools/")
	if clusterPath != c.known.Ref.Path() {
		return status.Errorf(codes.NotFound, "Not found: %s.", clusterPath)
	}
	return nil
}

// covers reports whether a parent, whose location may be "-", includes the cluster.
func (c *Cloud) covers(parent string) bool {
	return parent == c.known.Ref.Parent() || parent == "projects/"+c.known.Ref.Project+"/locations/-"
}

// GetCluster is the GKE call of that name.
func (c *Cloud) GetCluster(request *containerpb.GetClusterRequest) (*containerpb.Cluster, error) {
	if err := c.reach(request.GetName()); err != nil {
		return nil, err
	}
	return c.describeCluster(), nil
}

// ListClusters is the GKE call of that name.
func (c *Cloud) ListClusters(request *containerpb.ListClustersRequest) (*containerpb.ListClustersResponse, error) {
	if c.outage != nil || !c.covers(request.GetParent()) {
		return &containerpb.ListClustersResponse{}, c.outage
	}
	return &containerpb.ListClustersResponse{Clusters: []*containerpb.Cluster{c.describeCluster()}}, nil
}

// GetNodePool is the GKE call of that name.
func (c *Cloud) GetNodePool(request *containerpb.GetNodePoolRequest) (*containerpb.NodePool, error) {
	if err := c.reach(request.GetName()); err != nil {
		return nil, err
	}
	p := c.pool(path.Base(request.GetName()))
	if p == nil {
		return nil, noPool(path.Base(request.GetName()))
	}
	return c.describePool(p), nil
}

// ListNodePools is the GKE call of that name.
func (c *Cloud) ListNodePools(request *containerpb.ListNodePoolsRequest) (*containerpb.ListNodePoolsResponse, error) {
	if err := c.reach(request.GetParent()); err != nil {
		return nil, err
	}
	return &containerpb.ListNodePoolsResponse{NodePools: c.describeCluster().GetNodePools()}, nil
}

// GetOperation is the GKE call of that name.
func (c *Cloud) GetOperation(request *containerpb.GetOperationRequest) (*containerpb.Operation, error) {
	if c.outage != nil {
		return nil, c.outage
	}
	op := c.operation(func(op *operation) bool {
		return op.ofGKE() && request.GetName() == c.known.Ref.Parent()+"/operations/"+op.ID
	})
	if op == nil {
		return nil, status.Errorf(codes.NotFound, "Not found: %s.", request.GetName())
	}
	return c.describe(op), nil
}

// ListOperations is the GKE call of that name.
func (c *Cloud) ListOperations(request *containerpb.ListOperationsRequest) (*containerpb.ListOperationsResponse, error) {
	response := &containerpb.ListOperationsResponse{}
	if c.outage != nil || !c.covers(request.GetParent()) {
		return response, c.outage
	}
	for _, op := range c.operations {
		if op.ofGKE() {
			response.Operations = append(response.Operations, c.describe(op))
		}
	}
	return response, nil
}

// GetServerConfig is the GKE call of that name.
func (c *Cloud) GetServerConfig(*containerpb.GetServerConfigRequest) (*containerpb.ServerConfig, error) {
	if c.outage != nil {
		return nil, c.outage
	}
	config := &containerpb.ServerConfig{
		DefaultClusterVersion: c.known.Cluster.GetCurrentMasterVersion(), DefaultImageType: defaultImage, ValidImageTypes: imageTypes,
		ValidNodeVersions: c.known.Facts.Versions, ValidMasterVersions: c.known.Facts.Versions,
	}
	if channel := c.known.Cluster.GetReleaseChannel().GetChannel(); channel != 0 {
		config.Channels = []*containerpb.ServerConfig_ReleaseChannelConfig{{Channel: channel, ValidVersions: c.known.Facts.ChannelVersions}}
	}
	return config, nil
}

//nolint:staticcheck // GKE still fills in the deprecated fields, and Terraform reads them
func (c *Cloud) describeCluster() *containerpb.Cluster {
	out := proto.CloneOf(c.known.Cluster)
	out.NodePools, out.NodeConfig, out.CurrentNodeCount, out.InstanceGroupUrls = nil, nil, 0, nil
	for _, p := range c.pools {
		out.NodePools = append(out.NodePools, c.describePool(p))
		out.CurrentNodeCount += int32(len(p.vms))
		out.InstanceGroupUrls = append(out.InstanceGroupUrls, p.spec.GetInstanceGroupUrls()...)
	}
	if len(out.NodePools) > 0 {
		out.NodeConfig, out.CurrentNodeVersion = out.NodePools[0].GetConfig(), out.NodePools[0].GetVersion()
	}
	if policy := out.GetIpAllocationPolicy(); policy != nil {
		policy.DefaultPodIpv4RangeUtilization = c.utilization(nil)
	}
	return out
}

func (c *Cloud) describePool(p *pool) *containerpb.NodePool {
	out := proto.CloneOf(p.spec)
	if out.NetworkConfig != nil {
		out.NetworkConfig.PodIpv4RangeUtilization = c.utilization(p.spec)
	}
	return out
}

func (c *Cloud) utilization(spec *containerpb.NodePool) float64 {
	_, pods := c.rangesOf(spec)
	r := c.known.Facts.Ranges[pods]
	if !r.FreeKnown || Addresses(r.CIDR) == 0 {
		return 0
	}
	return math.Round((1-float64(r.Free)/float64(Addresses(r.CIDR)))*1e4) / 1e4
}
