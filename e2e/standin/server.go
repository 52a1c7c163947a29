// Package standin serves the twin's GKE and Compute on loopback, in real time, so that the real client libraries can
// talk to them. It checks no credentials.
package standin

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

// Server is one cluster's GKE (gRPC), Compute and Cloud Billing (REST).
type Server struct {
	// mu guards all that follows. The cloud's hooks run with it held.
	mu     sync.Mutex
	cloud  *cloud.Cloud
	closed bool
	hidden []string
	calls  map[string]int

	grpc *grpc.Server
	// gke serves gRPC and v1beta1's REST on one port, as GKE does.
	gke, compute *httptest.Server
}

// Start serves a cloud that has no pools. The Clock of the options is ignored.
func Start(ref cluster.Ref, options cloud.Options) *Server {
	s := &Server{calls: map[string]int{}}
	options.Clock = realTime{s}
	s.cloud = cloud.New(cluster.NewState(ref, time.Now()), options)
	s.grpc = grpc.NewServer(grpc.UnaryInterceptor(s.intercept), grpc.WaitForHandlers(true))
	containerpb.RegisterClusterManagerServer(s.grpc, s.GKE())
	s.compute, s.gke = httptest.NewServer(s.Compute()), httptest.NewUnstartedServer(s)
	s.gke.Config.Protocols = new(http.Protocols)
	s.gke.Config.Protocols.SetHTTP1(true)
	s.gke.Config.Protocols.SetUnencryptedHTTP2(true)
	s.gke.Start()
	return s
}

// Close stops serving. Operations that are under way never finish.
func (s *Server) Close() {
	s.grpc.Stop()
	s.gke.CloseClientConnections()
	s.gke.Close()
	s.compute.Close()
	s.With(func(*cloud.Cloud) { s.closed = true })
}

// GKEEndpoint is the value for --gke-endpoint.
func (s *Server) GKEEndpoint() string { return s.gke.URL }

// ComputeEndpoint is the value for --compute-endpoint.
func (s *Server) ComputeEndpoint() string { return s.compute.URL }

// ServeHTTP serves both APIs, for a front end that speaks HTTP/2 and adds TLS or checks credentials.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"):
		s.grpc.ServeHTTP(w, r)
	case !strings.HasPrefix(r.URL.Path, "/v1beta1/"):
		s.compute.Config.Handler.ServeHTTP(w, r)
	case s.count("v1beta1"):
		// The reply has only what v1 lacks.
		s.With(func(c *cloud.Cloud) { fmt.Fprint(w, c.BetaSettings(path.Base(r.URL.Path))) })
	default:
		http.NotFound(w, r)
	}
}

// With lends the cloud to a function. It must not be called from a hook.
func (s *Server) With(use func(*cloud.Cloud)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(s.cloud)
}

// Hide makes gRPC methods (GetServerConfig) answer Unimplemented and Compute collections (machineTypes) answer 404, as
// a smaller stand-in would. Each call replaces the list.
func (s *Server) Hide(names ...string) { s.With(func(*cloud.Cloud) { s.hidden = names }) }

// Calls counts the requests so far, by gRPC method or Compute collection.
func (s *Server) Calls() (calls map[string]int) {
	s.With(func(*cloud.Cloud) { calls = maps.Clone(s.calls) })
	return calls
}

// count notes a request, and reports whether it is to be served.
func (s *Server) count(name string) (served bool) {
	s.With(func(*cloud.Cloud) {
		s.calls[name]++
		served = !slices.Contains(s.hidden, name)
	})
	return served
}

func (s *Server) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if method := path.Base(info.FullMethod); !s.count(method) {
		return nil, status.Errorf(codes.Unimplemented, "method %s not implemented", method)
	}
	return handle(ctx, request)
}

type realTime struct{ server *Server }

func (realTime) Now() time.Time { return time.Now() }

func (r realTime) After(d time.Duration, f func()) {
	time.AfterFunc(d, func() {
		r.server.With(func(*cloud.Cloud) {
			if !r.server.closed {
				f()
			}
		})
	})
}

// HTTPStatus is the status that Google's REST APIs answer with in place of a gRPC code.
func HTTPStatus(code codes.Code) int {
	switch code {
	case codes.InvalidArgument, codes.FailedPrecondition:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.AlreadyExists, codes.Aborted:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Unimplemented:
		return http.StatusNotImplemented
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
