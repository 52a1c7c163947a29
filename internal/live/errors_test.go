package live

import (
	"errors"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"poolmigrate/internal/twin/cloud"
)

func TestOnlyAServerThatCannotServeIsCalledUnavailable(t *testing.T) {
	const tooLarge, refused, unavailable = "the API server refused the request as too large", "the API server refused the request:", "the API server is unavailable"
	tooLong := field.ErrorList{field.TooLong(field.NewPath(""), "", 1<<20)}
	for cause, want := range map[error]string{
		apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "copy", tooLong): tooLarge,
		apierrors.NewRequestEntityTooLargeError("limit is 3145728"):                tooLarge,
		apierrors.NewInternalError(errors.New("etcdserver: request is too large")): tooLarge,
		apierrors.NewBadRequest(`admission webhook "policy" denied the request`):   refused,
		apierrors.NewServiceUnavailable("shutting down"):                           unavailable,
		&url.Error{Op: "Put", URL: "https://127.0.0.1/x", Err: syscall.ECONNRESET}: unavailable,
	} {
		if got := explainKube(cause); !strings.HasPrefix(got.Error(), want) || !errors.Is(got, cause) {
			t.Errorf("%v: got %q, want %q and the cause", cause, got, want)
		}
	}
}

func TestAFailedFirstReadKeepsItsCause(t *testing.T) {
	w, server := cloudOnly(t)
	server.With(func(gke *cloud.Cloud) { gke.SetOutage(cloud.ErrExpired) })
	fresh := &World{client: w.client, life: t.Context(), watcher: &watcher{inbox: w.inbox}, poller: newPoller(w.client.googleAPIs, zonal, w.inbox)}
	t.Cleanup(fresh.tasks.Wait)
	if err := fresh.load(t.Context()); status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), "log in again") {
		t.Errorf("got %v", err)
	}
}
