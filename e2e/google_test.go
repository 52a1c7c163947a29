package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	pb "cloud.google.com/go/container/apiv1/containerpb"
	"k8s.io/client-go/util/keyutil"

	"poolmigrate/e2e/harness"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/twin/cloud"
)

const googleTokenPrefix = "access-token-"

// googleFront puts TLS and a token check in front of the stand-in, so that the binary connects as it does to Google.
type googleFront struct {
	cluster *harness.Cluster
	url     string
	env     []string
	// epoch is part of the only token that is accepted. Raising it revokes that token.
	epoch atomic.Int32
}

func newGoogleFront(t *testing.T, c *harness.Cluster) *googleFront {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux can SSL_CERT_FILE make the binary trust a test's certificate")
	}
	front := &googleFront{cluster: c}
	server := httptest.NewUnstartedServer(front)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)

	check := func(data []byte, err error) []byte {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	save := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		check(nil, os.WriteFile(path, data, 0o600))
		return path
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(nil, err)
	account := check(json.Marshal(map[string]string{
		"type": "service_account", "client_email": "operator@shop.example", "token_uri": server.URL + "/token",
		"private_key": string(check(keyutil.MarshalPrivateKeyToPEM(key))),
	}))
	front.url, front.env = server.URL, []string{
		"GOOGLE_APPLICATION_CREDENTIALS=" + save(account),
		"SSL_CERT_FILE=" + save(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
	}
	return front
}

func (f *googleFront) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := fmt.Sprint(googleTokenPrefix, f.epoch.Load())
	switch {
	case r.URL.Path == "/token":
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, token)
	case r.Header.Get("Authorization") != "Bearer "+token:
		w.WriteHeader(http.StatusUnauthorized)
	default:
		f.cluster.Server.ServeHTTP(w, r)
	}
}

// run checks no image, since an HTTPS endpoint would have it ask the real registries.
func (f *googleFront) run(t *testing.T, args ...string) *harness.Result {
	t.Helper()
	cmd := f.cluster.Command("run", slices.Concat(args, []string{"-o", "json", "--gke-endpoint", f.url, "--compute-endpoint", f.url, "--check-images=false"})...)
	cmd.Env = append(cmd.Env, f.env...)
	return harness.Start(t, cmd).Wait()
}

func TestMigrationOverTLSRenewsItsTokenAndRecordsNone(t *testing.T) {
	t.Parallel()
	c := smallShop(t)
	front, original := newGoogleFront(t, c), c.Pool("web")
	c.OnMutation(func(m cloud.Mutation) {
		if m.Verb == cluster.VerbDeletePool {
			front.epoch.Add(1)
		}
	})

	result := front.run(t, toFrontend("--yes")...).Expect(0, "done")

	expectShopMigrated(t, c, original)
	if !strings.Contains(result.Stdout, `@`+harness.Project+`.example, from Application Default Credentials"`) {
		t.Errorf("the plan does not name the identity: %s", result.Lines[0].Raw)
	}
	if unchecked := result.Finding("not-checked"); unchecked != nil {
		t.Errorf("everything could be read, but: %+v", unchecked)
	}
	written := result.Stdout + result.Stderr
	err := filepath.WalkDir(c.StateDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		written += string(data)
		return err
	})
	if err != nil || strings.Contains(written, googleTokenPrefix) {
		t.Errorf("a token is in the output or in the state directory, or that cannot be read: %v", err)
	}
}

func TestKubeconfigOfAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.AddPool(harness.Pool("web", 1))
	c.Cloud(func(gke *cloud.Cloud) { gke.EditCluster(func(owner *pb.Cluster) { owner.Endpoint = "127.0.0.2" }) })

	newGoogleFront(t, c).run(t, toFrontend("--yes")...).Expect(3, "refused").Says("127.0.0.2", "get-credentials")

	c.ExpectNoChange()
}

func TestMigrationNeedsNoOptionalAPI(t *testing.T) {
	t.Parallel()
	harness.Long(t)
	c := smallShop(t)
	original := c.Pool("web")
	c.Server.Hide("GetServerConfig", "ListClusters", "ListOperations", "projects", "regions", "subnetworks", "machineTypes", "instanceGroupManagers")

	result := c.Run("run", toFrontend("--yes")...).Expect(0, "done")

	expectShopMigrated(t, c, original)
	if result.Finding("not-checked") == nil {
		t.Errorf("checks that could not be made passed silently: %+v", result.Findings)
	}
}
