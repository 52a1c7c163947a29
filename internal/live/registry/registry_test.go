package registry

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"poolmigrate/internal/cluster"
)

func TestOnlyNoSuchImageMeansThatItIsGone(t *testing.T) {
	for _, c := range []struct {
		status    int
		code      string
		hasSecret bool
		want      cluster.Fault
	}{
		{404, "MANIFEST_UNKNOWN", true, cluster.Gone}, {404, "NAME_UNKNOWN", false, cluster.Gone}, {404, "NOT_FOUND", false, cluster.Gone},
		{404, "NAME_UNKNOWN", true, cluster.Unchecked}, {404, "", false, cluster.Unchecked}, {403, "MANIFEST_UNKNOWN", false, cluster.Unchecked},
		{401, "UNAUTHORIZED", false, cluster.Unchecked}, {429, "TOOMANYREQUESTS", false, cluster.Unchecked}, {503, "", false, cluster.Unchecked},
	} {
		var asked atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/v2/" {
				asked.Add(1)
				w.WriteHeader(c.status)
				fmt.Fprintf(w, `{"errors": [{"code": %q}]}`, c.code)
			}
		}))
		result := New("test", nil).LookUp(t.Context(), &cluster.LookUpImage{Image: server.Listener.Addr().String() + "/app:1", HasSecret: c.hasSecret})
		if server.Close(); result.Fault != c.want || asked.Load() != 1 {
			t.Errorf("%+v gives %+v, after %d requests", c, result, asked.Load())
		}
	}
}

// These cases only call the check, so that a fault in it cannot send anything anywhere.
func TestWhichHostsMayBeContacted(t *testing.T) {
	for host, want := range map[string][2]bool{
		"registry.example.com": {true, false}, "10.0.0.8": {true, false}, "127.0.0.1": {false, true}, "LOCALHOST": {false, true}, "::1": {false, true},
		"localhost.": {}, "registry.localhost": {}, "0.0.0.0": {}, "::": {},
		"169.254.0.7": {}, "::ffff:169.254.0.7": {}, "fe80::1%eth0": {}, "fd20:ce::254": {}, "metadata": {}, "Metadata.Google.Internal.": {},
	} {
		if got := [2]bool{checkHost(host, false) == nil, checkHost(host, true) == nil}; got != want {
			t.Errorf("%s: normally and under a loopback endpoint it is %v, want %v", host, got, want)
		}
	}
}

type recordingTransport struct{ hosts []string }

func (r *recordingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	r.hosts = append(r.hosts, request.URL.Scheme+"://"+request.URL.Host)
	header := http.Header{"Location": {request.URL.Query().Get("to")}}
	return &http.Response{StatusCode: http.StatusFound, Header: header, Body: http.NoBody}, nil
}

func TestARedirectIsHeldToTheSameRules(t *testing.T) {
	for _, target := range []string{"https://169.254.0.7/", "http://registry.example.com/", "https://localhost/"} {
		var reached recordingTransport
		response, err := (&http.Client{Transport: guard{next: &reached}}).Get("https://registry.example.com/?to=" + target)
		if err == nil {
			response.Body.Close()
		}
		if err == nil || len(reached.hosts) != 1 {
			t.Errorf("a redirect to %s reached %v", target, reached.hosts)
		}
	}
}

func TestTheGoogleTokenGoesOnlyToGoogle(t *testing.T) {
	keychain := googleKeychain(func(context.Context) (string, error) { return "token", nil })
	for host := range strings.FieldsSeq("gcr.io eu.gcr.io europe-west1-docker.pkg.dev !gcr.io.example.com !notgcr.io !docker.pkg.dev.example.com !gcr.io:5000 !example.com") {
		host, foreign := strings.CutPrefix(host, "!")
		registry, _ := name.NewRegistry(host)
		if login, err := keychain.Resolve(registry); err != nil || (login == authn.Anonymous) != foreign {
			t.Errorf("%s gets %v, %v", host, login, err)
		}
	}
}
