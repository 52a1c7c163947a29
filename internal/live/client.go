package live

import (
	"context"

	"cloud.google.com/go/container/apiv1/containerpb"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/live/registry"
)

// Client is a connection to one cluster: to Google's APIs and to its API server.
type Client struct {
	*googleAPIs
	ref           cluster.Ref
	lockNamespace string
	kube          kubernetes.Interface
	// kubeTokens is nil unless the kubeconfig has an exec plugin.
	kubeTokens *tokenCache
	registries *registry.Client
	// podCreation says whether we may create pods, by namespace. preferredVersions are by API group.
	podCreation       memo[bool]
	preferredVersions memo[string]
}

// Connect finds the cluster in GKE and makes sure that the kubeconfig points at it.
func Connect(ctx context.Context, o Options) (*Client, error) {
	var c Client
	var err error
	if c.ref, err = o.Resolve(); err != nil {
		return nil, err
	}
	if c.lockNamespace, err = o.lockNamespace(); err != nil {
		return nil, err
	}
	if c.googleAPIs, err = dialGoogle(ctx, o, c.ref.Project); err != nil {
		return nil, err
	}
	var googleToken func(context.Context) (string, error)
	if !c.standIn {
		googleToken = c.gkeTokens.get
	}
	c.registries = registry.New(userAgent, googleToken)
	if err := c.connectKubernetes(ctx, o); err != nil {
		c.Close()
		return nil, err
	}
	return &c, nil
}

func (c *Client) connectKubernetes(ctx context.Context, o Options) error {
	described, err := c.describe(ctx, c.ref)
	if err != nil {
		return err
	}
	config, context, err := o.restConfig(c.ref)
	if err != nil {
		return err
	}
	if !c.standIn {
		if err := checkSameCluster(config, context, c.ref, described); err != nil {
			return err
		}
	}
	config.UserAgent, config.WarningHandler = userAgent, rest.NoWarnings{}
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	// The number of calls in flight is bounded instead: a rate limit would hold a checked action back unchecked.
	config.QPS = -1
	c.kubeTokens = takeOverPlugin(config)
	if c.kube, err = kubernetes.NewForConfig(config); err != nil {
		return display.BadInput("kubeconfig context %q cannot be used: %v", context, err)
	}
	return nil
}

// Close ends the connection. A World that came from it is closed first.
func (c *Client) Close() { c.gke.Close() }

// Describe reads the cluster, with its pools, from GKE alone.
func Describe(ctx context.Context, o Options) (*containerpb.Cluster, error) {
	ref, err := o.Resolve()
	if err != nil {
		return nil, err
	}
	apis, err := dialGoogle(ctx, o, ref.Project)
	if err != nil {
		return nil, err
	}
	defer apis.gke.Close()
	return apis.describe(ctx, ref)
}

// Clusters lists the project's clusters in every location, by name.
func Clusters(ctx context.Context, o Options) ([]*containerpb.Cluster, error) {
	apis, project, err := dialProject(ctx, o)
	if err != nil {
		return nil, err
	}
	defer apis.gke.Close()
	return apis.listClusters(ctx, project)
}

func dialProject(ctx context.Context, o Options) (*googleAPIs, string, error) {
	project := o.Ref.Project
	if project == "" {
		ref, _, err := o.partialRef()
		if err != nil {
			return nil, "", err
		}
		project = ref.Project
	}
	if !namePart.MatchString(project) {
		return nil, "", display.BadInput("no project is chosen: give --project PROJECT")
	}
	apis, err := dialGoogle(ctx, o, project)
	return apis, project, err
}
