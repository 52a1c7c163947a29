package live

import (
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"k8s.io/client-go/rest"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
)

const threeContexts = `
apiVersion: v1
kind: Config
current-context: gke_shop_europe-west1_prod
clusters:
- {name: gke_shop_europe-west1_prod, cluster: {server: "https://192.0.2.1"}}
- {name: gke_shop_us-east1-b_staging, cluster: {server: "https://192.0.2.2"}}
- {name: kind, cluster: {server: "https://127.0.0.1:1"}}
contexts:
- {name: gke_shop_europe-west1_prod, context: {cluster: gke_shop_europe-west1_prod}}
- {name: renamed, context: {cluster: gke_shop_us-east1-b_staging}}
- {name: kind, context: {cluster: kind}}
`

var prod = cluster.Ref{Project: "shop", Location: "europe-west1", Name: "prod"}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantError[E error](t *testing.T, err error, phrases ...string) {
	t.Helper()
	if _, ok := errors.AsType[E](err); !ok {
		t.Fatalf("got %T %v, want a %T", err, err, *new(E))
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not say %q", err, phrase)
		}
	}
}

func TestClusterIsNamedByFlagsThenByContext(t *testing.T) {
	kubeconfig := writeFile(t, "config", threeContexts)
	staging := cluster.Ref{Project: "shop", Location: "us-east1-b", Name: "staging"}
	for _, c := range []struct {
		options Options
		want    cluster.Ref
		context string
	}{
		{Options{}, prod, "gke_shop_europe-west1_prod"},
		{Options{Context: "renamed"}, staging, "renamed"},
		{Options{Ref: staging}, staging, "renamed"},
		{Options{Ref: staging, Context: "kind"}, staging, "kind"},
		{Options{Ref: cluster.Ref{Name: "other"}}, cluster.Ref{Project: "shop", Location: "europe-west1", Name: "other"}, "gke_shop_europe-west1_prod"},
	} {
		c.options.Kubeconfig = kubeconfig
		ref, err := c.options.Resolve()
		if err != nil || ref != c.want {
			t.Fatalf("%+v: got %v, %v", c.options, ref, err)
		}
		if _, context, err := c.options.restConfig(ref); err != nil || context != c.context {
			t.Errorf("%+v: got context %q, %v", c.options, context, err)
		}
	}
}

func TestBadConnectionFlagsNameTheCauseAndTheChoices(t *testing.T) {
	kubeconfig := writeFile(t, "config", threeContexts)
	const standIn = "http://127.0.0.1:1"
	for phrase, o := range map[string]Options{
		"Choose from: gke_shop_europe-west1_prod, kind, renamed": {Kubeconfig: kubeconfig, Context: "typo"},
		"give --location, --cluster":                             {Kubeconfig: kubeconfig, Context: "kind", Ref: cluster.Ref{Project: "shop"}},
		"no current kubeconfig context":                          {Kubeconfig: writeFile(t, "empty", "")},
		"no such file":                                           {Kubeconfig: kubeconfig + ".missing"},
		"kubeconfig cannot be read":                              {Kubeconfig: writeFile(t, "broken", "clusters: [")},
		`--cluster "prod/nodePools/web"`:                         {Kubeconfig: kubeconfig, Ref: cluster.Ref{Name: "prod/nodePools/web"}},
		"not a namespace name":                                   {Ref: prod, LockNamespace: "Ops"},
	} {
		o.GKEEndpoint = standIn
		_, err := Connect(t.Context(), o)
		wantError[*display.InputError](t, err, phrase)
	}
}

func TestPlainHTTPIsForLoopbackOnly(t *testing.T) {
	for text, want := range map[string]string{
		"http://127.0.0.1:9": "127.0.0.1:9", "http://localhost:9/": "localhost:9", "http://[::1]:9": "[::1]:9", "https://gke.example": "gke.example:443",
		"http://192.0.2.1:9": "", "http://127.0.0.1.example": "", "http://127.0.0.1@gke.example": "", "127.0.0.1:9": "", "grpc://127.0.0.1:9": "",
	} {
		at, err := parseEndpoint("--gke-endpoint", text, "")
		if want == "" {
			wantError[*display.InputError](t, err, "--gke-endpoint")
		} else if err != nil || at.hostPort() != want {
			t.Errorf("%s: got %v, %v", text, at.url, err)
		}
	}
}

func TestKubeconfigOfAnotherClusterIsRefused(t *testing.T) {
	gke := &containerpb.Cluster{
		Endpoint: "192.0.2.1", MasterAuth: &containerpb.MasterAuth{ClusterCaCertificate: base64.StdEncoding.EncodeToString([]byte("ours\n"))},
		ControlPlaneEndpointsConfig: &containerpb.ControlPlaneEndpointsConfig{
			DnsEndpointConfig: &containerpb.ControlPlaneEndpointsConfig_DNSEndpointConfig{Endpoint: "prod.gke.example"},
			IpEndpointsConfig: &containerpb.ControlPlaneEndpointsConfig_IPEndpointsConfig{PrivateEndpoint: "172.16.0.2"},
		},
	}
	for _, c := range []struct {
		host string
		tls  rest.TLSClientConfig
		same bool
	}{
		{"https://192.0.2.1", rest.TLSClientConfig{}, true},
		{"https://Prod.gke.example:443", rest.TLSClientConfig{}, true},
		{"https://172.16.0.2", rest.TLSClientConfig{CAData: []byte("ours")}, true},
		{"https://127.0.0.1:8443", rest.TLSClientConfig{ServerName: "192.0.2.1"}, true},
		{"https://prod.private.example", rest.TLSClientConfig{CAData: []byte("ours")}, true},
		{"https://10.1.2.3", rest.TLSClientConfig{CAData: []byte("ours")}, true},
		{"https://10.1.2.3", rest.TLSClientConfig{CAData: []byte("ours\ntheirs")}, false},
		{"https://prod.private.example", rest.TLSClientConfig{CAData: []byte("theirs")}, false},
		{"https://192.0.2.10", rest.TLSClientConfig{}, false},
		{"https://172.16.0.2", rest.TLSClientConfig{CAData: []byte("theirs")}, false},
		{"https://127.0.0.1:8443", rest.TLSClientConfig{ServerName: "192.0.2.1", Insecure: true}, false},
	} {
		err := checkSameCluster(&rest.Config{Host: c.host, TLSClientConfig: c.tls}, "mine", prod, gke)
		if !c.same {
			wantError[*display.RefusedError](t, err, `context "mine"`, "get-credentials prod --location europe-west1 --project shop")
		} else if err != nil {
			t.Errorf("%s: %v", c.host, err)
		}
	}
}
