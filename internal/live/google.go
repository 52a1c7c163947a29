package live

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	container "cloud.google.com/go/container/apiv1"
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/gkefault"
	"poolmigrate/internal/live/billing"
	"poolmigrate/internal/live/compute"
)

const (
	cloudReadLimit  = 20 * time.Second
	cloudWriteLimit = 45 * time.Second
	// A read is tried this often, so that one dropped call is not an outage.
	readAttempts = 3
	readPause    = 200 * time.Millisecond
)

// googleAPIs are the clients of GKE, Compute and Cloud Billing.
type googleAPIs struct {
	gke *container.ClusterManagerClient
	// standIn is set when GKE is a loopback endpoint.
	standIn bool
	compute *compute.Client
	// billing is nil if there is no endpoint that may be asked.
	billing *billing.Client
	// rest reaches restBase, which is GKE's v1beta1 API.
	rest     *http.Client
	restBase *url.URL
	login    *googleLogin
	// The caches are nil for a loopback endpoint.
	gkeTokens, computeTokens *tokenCache
}

func dialGoogle(ctx context.Context, o Options, project string) (*googleAPIs, error) {
	gkeAt, err := parseEndpoint("--gke-endpoint", o.GKEEndpoint, "https://container.googleapis.com")
	if err != nil {
		return nil, err
	}
	computeAt, err := parseEndpoint("--compute-endpoint", o.ComputeEndpoint, "https://compute.googleapis.com")
	if err != nil {
		return nil, err
	}
	apis := &googleAPIs{standIn: gkeAt.plain, restBase: gkeAt.url.JoinPath("v1beta1"), login: &googleLogin{source: o.Credentials}}
	toGKE, toCompute := http.DefaultTransport, http.DefaultTransport
	switch {
	case !gkeAt.plain:
		apis.gkeTokens = newTokenCache(apis.login.token)
		if toGKE = (bearer{apis.gkeTokens, toGKE}); !computeAt.plain {
			apis.computeTokens, toCompute = apis.gkeTokens, toGKE
		}
	case o.ComputeEndpoint == "":
		toCompute = noCompute{}
	}
	apis.rest = &http.Client{Transport: logged{"gke", toGKE}}
	base := computeAt.url.JoinPath("compute/v1/").String()
	if apis.compute, err = compute.New(ctx, &http.Client{Transport: logged{"compute", toCompute}, Timeout: cloudWriteLimit}, base, userAgent, project); err != nil {
		return nil, err
	}
	if apis.billing, err = dialBilling(ctx, o, gkeAt, toGKE); err != nil {
		return nil, err
	}
	apis.gke, err = dialGKE(ctx, gkeAt, apis.gkeTokens)
	return apis, err
}

// noCompute keeps a run against a stand-in of GKE away from the real Compute API.
type noCompute struct{}

func (noCompute) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("--gke-endpoint is a loopback address and there is no --compute-endpoint")
}

func dialGKE(ctx context.Context, at endpoint, tokens *tokenCache) (*container.ClusterManagerClient, error) {
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = quickestPoll, slowestPoll
	options := []grpc.DialOption{
		grpc.WithUserAgent(userAgent), grpc.WithDisableRetry(), grpc.WithDisableServiceConfig(), grpc.WithChainUnaryInterceptor(logCall),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: cloudReadLimit}),
		// The list of a location's operations is not paged.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	}
	if at.plain {
		options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	} else {
		options = append(options, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12})),
			grpc.WithChainUnaryInterceptor(authorize(tokens)))
	}
	conn, err := grpc.NewClient("passthrough:///"+at.hostPort(), options...)
	if err != nil {
		return nil, fmt.Errorf("connect to GKE at %s: %w", at.hostPort(), err)
	}
	client, err := container.NewClusterManagerClient(ctx, option.WithGRPCConn(conn))
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("connect to GKE at %s: %w", at.hostPort(), err)
	}
	// The library would repeat DeleteNodePool. The pool's name is reused, so a late repeat could hit the final pool.
	client.CallOptions = &container.ClusterManagerCallOptions{}
	return client, nil
}

func authorize(tokens *tokenCache) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		token, err := tokens.get(ctx)
		if err != nil {
			return status.Error(codes.Unauthenticated, err.Error())
		}
		err = invoke(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), method, request, reply, conn, options...)
		if status.Code(err) == codes.Unauthenticated {
			tokens.rejected(token)
		}
		return err
	}
}

// cloudFault classifies an error of either API.
func cloudFault(err error) (cluster.Fault, string) {
	if isLoginError(err) {
		return cluster.Unauthenticated, withoutURL(err).Error()
	}
	if _, fromGKE := status.FromError(err); fromGKE {
		return gkefault.Of(err)
	}
	return compute.Fault(withoutURL(err))
}

func cloudMessage(err error) string {
	_, message := cloudFault(err)
	return message
}

// explain is cloudMessage with the identity that was refused, which may not be the one that the operator expects.
func (g *googleAPIs) explain(err error) string {
	fault, message := cloudFault(err)
	if identity := g.login.identity(); identity != "" && (fault == cluster.Forbidden || fault == cluster.Unauthenticated) {
		return strings.TrimSuffix(message, ".") + " (as " + identity + "; --credentials chooses)"
	}
	return message
}

// transient reports whether an error may go away with no change to the request.
func transient(err error) bool {
	fault, _ := cloudFault(err)
	return fault == cluster.Unknown || fault == cluster.Throttled || fault == cluster.Unauthenticated
}

// readCloud makes a call that changes nothing. A call that used up its time is not tried again.
func readCloud[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, cloudReadLimit)
	defer cancel()
	for attempt := 1; ; attempt++ {
		answer, err := call(ctx)
		if !transient(err) || attempt == readAttempts || !sleep(ctx, readPause) {
			return answer, err
		}
	}
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (g *googleAPIs) getCluster(ctx context.Context, ref cluster.Ref) (*containerpb.Cluster, error) {
	return readCloud(ctx, func(ctx context.Context) (*containerpb.Cluster, error) {
		return g.gke.GetCluster(ctx, &containerpb.GetClusterRequest{Name: ref.Path()})
	})
}

// describe is getCluster with errors for the operator.
func (g *googleAPIs) describe(ctx context.Context, ref cluster.Ref) (*containerpb.Cluster, error) {
	described, err := g.getCluster(ctx, ref)
	switch status.Code(err) {
	case codes.OK:
		return described, nil
	case codes.NotFound, codes.InvalidArgument:
		return nil, display.BadInput("there is no cluster %q in %s of project %s. %s", ref.Name, ref.Location, ref.Project, g.otherClusters(ctx, ref, err))
	case codes.PermissionDenied:
		return nil, fmt.Errorf("read cluster %s: %s (check the names; reading needs container.clusters.get)", ref, g.explain(err))
	}
	return nil, fmt.Errorf("read cluster %s from GKE: %s", ref, g.explain(err))
}

func (g *googleAPIs) otherClusters(ctx context.Context, ref cluster.Ref, cause error) string {
	clusters, err := g.listClusters(ctx, ref.Project)
	if err != nil {
		return cloudMessage(cause)
	}
	names := display.Each(clusters, func(other *containerpb.Cluster) string { return other.GetName() + " (" + other.GetLocation() + ")" })
	return display.Suggest(ref.Name, names)
}

func (g *googleAPIs) listClusters(ctx context.Context, project string) ([]*containerpb.Cluster, error) {
	list, err := readCloud(ctx, func(ctx context.Context) (*containerpb.ListClustersResponse, error) {
		return g.gke.ListClusters(ctx, &containerpb.ListClustersRequest{Parent: cluster.Ref{Project: project, Location: "-"}.Parent()})
	})
	if err != nil {
		return nil, fmt.Errorf("list the clusters of project %s: %s", project, g.explain(err))
	}
	return slices.SortedFunc(slices.Values(list.GetClusters()), func(a, b *containerpb.Cluster) int {
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetLocation(), b.GetLocation()))
	}), nil
}
