package live

import (
	"context"
	"log/slog"
	"net/http"
	"path"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// Calls to Google are logged by name and outcome alone, so that no token or body reaches a file. client-go logs its own.

func logCall(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	began := time.Now()
	err := invoke(ctx, method, request, reply, conn, options...)
	slog.DebugContext(ctx, "gke", "method", path.Base(method), "code", status.Code(err).String(), "took", time.Since(began))
	return err
}

// logged logs the requests to a REST API.
type logged struct {
	api  string
	next http.RoundTripper
}

func (l logged) RoundTrip(request *http.Request) (*http.Response, error) {
	began := time.Now()
	response, err := l.next.RoundTrip(request)
	outcome := slog.Any("error", err)
	if err == nil {
		outcome = slog.Int("code", response.StatusCode)
	}
	slog.DebugContext(request.Context(), l.api, "method", request.Method, "path", request.URL.Path, outcome, "took", time.Since(began))
	return response, err
}
