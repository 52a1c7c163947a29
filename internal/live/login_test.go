//go:build unix

package live

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"poolmigrate/internal/cluster"
)

func pluginTokens(t *testing.T, script string) *tokenCache {
	t.Helper()
	return takeOverPlugin(&rest.Config{ExecProvider: &clientcmdapi.ExecConfig{
		Command: "sh", Args: []string{"-c", script}, APIVersion: "client.authentication.k8s.io/v1beta1",
		Env: []clientcmdapi.ExecEnvVar{{Name: "WHO", Value: "sre"}},
	}})
}

func TestPluginIsToldThatNobodyCanAnswerAndGetsNoInput(t *testing.T) {
	token, err := pluginTokens(t, `
		case $KUBERNETES_EXEC_INFO in *'"interactive":false'*) ;; *) exit 1;; esac
		read -r line && exit 2
		(: </dev/tty) 2>/dev/null && exit 3
		echo "{\"status\": {\"token\": \"for-$WHO\"}}"`).get(t.Context())
	if token != "for-sre" || err != nil {
		t.Errorf("got %q, %v", token, err)
	}
}

func TestPluginsComplaintEndsUpInTheError(t *testing.T) {
	_, err := pluginTokens(t, `printf 'Reauthentication failed.\n  Run gcloud auth login\n' >&2; exit 1`).get(t.Context())
	wantError[loginError](t, err, "Reauthentication failed. Run gcloud auth login")
	if result := kubeResult(err); result.Fault != cluster.Unauthenticated {
		t.Errorf("got %+v", result)
	}
}

func TestTokenIsKeptUntilItExpiresOrIsRejected(t *testing.T) {
	var fetches atomic.Int32
	tokens := newTokenCache(func(context.Context) (*oauth2.Token, error) {
		return &oauth2.Token{AccessToken: fmt.Sprint(fetches.Add(1)), Expiry: time.Now().Add(time.Hour)}, nil
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/"+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	client := &http.Client{Transport: bearer{tokens, http.DefaultTransport}}
	expect := func(accepted string, want int) {
		t.Helper()
		tokens.fetched = time.Time{}
		response, err := client.Get(server.URL + "/" + accepted)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != want {
			t.Fatalf("a server that accepts token %s answered %d, want %d", accepted, response.StatusCode, want)
		}
	}
	expect("1", http.StatusOK)
	expect("1", http.StatusOK)
	expect("2", http.StatusUnauthorized)
	expect("2", http.StatusOK)
	tokens.token.Expiry = time.Now().Add(tokenMargin / 2)
	expect("3", http.StatusOK)
}

// fakeGoogle keeps every look-up of credentials on a loopback server, which grants the refresh token "good" alone.
func fakeGoogle(t *testing.T, gcloud string) (saveDefaultLogin func(refreshToken string)) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("refresh_token") != "good" {
			http.Error(w, "invalid_grant", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token": "from-default", "expires_in": 3600}`)
	}))
	t.Cleanup(server.Close)
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "")
	t.Setenv("PATH", filepath.Dir(writeFile(t, "gcloud", "#!/bin/sh\n"+gcloud)))
	return func(refreshToken string) {
		dir := filepath.Join(home, ".config", "gcloud")
		login := fmt.Sprintf(`{"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": %q, "token_uri": %q}`, refreshToken, server.URL)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, "application_default_credentials.json"), []byte(login), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

const gcloudLoggedIn = `echo '{"credential": {"access_token": "from-gcloud", "token_expiry": "2099-01-01T00:00:00Z"},
	"configuration": {"properties": {"core": {"account": "sre@example.com"}}}}'`

func TestARunKeepsItsIdentity(t *testing.T) {
	save := fakeGoogle(t, "exit 1")
	login := new(googleLogin)
	for _, c := range []struct{ refreshToken, want string }{{"good", "from-default"}, {"revoked", ""}, {"good", "from-default"}} {
		save(c.refreshToken)
		token, err := login.token(t.Context())
		if (err != nil) != (c.want == "") || err == nil && token.AccessToken != c.want {
			t.Fatalf("with a %s login: got %+v, %v", c.refreshToken, token, err)
		}
		t.Setenv("PATH", filepath.Dir(writeFile(t, "gcloud", "#!/bin/sh\n"+gcloudLoggedIn)))
	}
}

func TestTheSourceOfCredentialsIsChosenAndNamed(t *testing.T) {
	const impersonating = `echo '{"credential": {"access_token": "from-gcloud"}, "configuration": {"properties": {"core": {"account": "sre@example.com"},
		"auth": {"impersonate_service_account": "deployer@example.com"}}}}'`
	for name, c := range map[string]struct{ flag, gcloud, token, identity string }{
		"gcloud comes first":      {"", gcloudLoggedIn, "from-gcloud", "sre@example.com, from gcloud"},
		"gcloud impersonates":     {"auto", impersonating, "from-gcloud", "deployer@example.com, from gcloud"},
		"gcloud is not there":     {"auto", "exit 1", "from-default", "an account that the file does not name, from Application Default Credentials"},
		"adc is asked for":        {"adc", gcloudLoggedIn, "from-default", "an account that the file does not name, from Application Default Credentials"},
		"gcloud is asked for":     {"gcloud", gcloudLoggedIn, "from-gcloud", "sre@example.com, from gcloud"},
		"what is asked for fails": {"gcloud", "exit 1", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			fakeGoogle(t, c.gcloud)("good")
			login := &googleLogin{source: c.flag}
			token, err := login.token(t.Context())
			if (err != nil) != (c.token == "") || err == nil && token.AccessToken != c.token || login.identity() != c.identity {
				t.Errorf("got %+v as %q, %v", token, login.identity(), err)
			}
			refusal := (&googleAPIs{login: login}).explain(status.Error(codes.PermissionDenied, "No."))
			if !strings.Contains(refusal, c.identity) {
				t.Errorf("a refusal does not name the identity: %s", refusal)
			}
		})
	}
}

func TestWithNoLoginTheErrorGivesBothCommands(t *testing.T) {
	fakeGoogle(t, "echo You do not have an active account >&2; exit 1")("revoked")
	_, err := newTokenCache(new(googleLogin).token).get(t.Context())
	wantError[loginError](t, err, "gcloud auth application-default login", "gcloud auth login", "You do not have an active account")
}

func TestHealthCheckPassesOn2xxOrExitZeroAndSaysWhyNot(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/up" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	for check, want := range map[string]string{
		server.URL + "/up": "", server.URL + "/down": "it answered 503 Service Unavailable",
		"test a = a && true": "", "echo 3 errors a second; exit 2": "exit status 2 (its output may repeat a secret, so run it yourself to see it)",
	} {
		if result := Probe(t.Context(), check); result.Message != want || (result.Fault == "") != (want == "") {
			t.Errorf("%s: got %+v, want %q", check, result, want)
		}
	}
	server.Close()
	if result := Probe(t.Context(), server.URL+"/up?key=secret"); result.Fault != cluster.Invalid || strings.Contains(result.Message, "secret") {
		t.Errorf("with the server down: got %+v", result)
	}
}

func TestProgramThatHangsIsEndedWithItsChildren(t *testing.T) {
	_, err := runQuietly(t.Context(), 50*time.Millisecond, nil, "sh", "-c", "sleep 600 & wait")
	if err == nil || !strings.Contains(err.Error(), "no answer within") {
		t.Errorf("got %v", err)
	}
}
