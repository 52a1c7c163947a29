package live

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
)

// Context is a kubeconfig context.
type Context struct {
	Name string
	// Ref is zero unless the context or its cluster is named as gcloud names them.
	Ref cluster.Ref
}

// Contexts lists the contexts of a kubeconfig by name. An empty path means KUBECONFIG, then the usual file.
func Contexts(kubeconfig string) ([]Context, error) {
	config, err := loadKubeconfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	var contexts []Context
	for _, name := range contextNames(config) {
		contexts = append(contexts, Context{name, refOfContext(config, name)})
	}
	return contexts, nil
}

func loadKubeconfig(path string) (*clientcmdapi.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = path, nil, false
	config, err := rules.Load()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, display.BadInput("--kubeconfig %q: there is no such file", path)
	case err != nil:
		return nil, display.BadInput("the kubeconfig cannot be read: %v", err)
	}
	return config, nil
}

func contextNames(config *clientcmdapi.Config) []string {
	return slices.Sorted(maps.Keys(config.Contexts))
}

// refOfContext also tries the name of the context's cluster, which stays when a context is renamed.
func refOfContext(config *clientcmdapi.Config, name string) cluster.Ref {
	context := config.Contexts[name]
	if context == nil {
		return cluster.Ref{}
	}
	for _, candidate := range []string{name, context.Cluster} {
		if parts := strings.Split(candidate, "_"); len(parts) == 4 && parts[0] == "gke" && !slices.Contains(parts, "") {
			return cluster.Ref{Project: parts[1], Location: parts[2], Name: parts[3]}
		}
	}
	return cluster.Ref{}
}

// ContextName is the context that a connection with these options would use. It is empty if there is none, which
// Connect reports.
func (o Options) ContextName() string {
	_, name, _ := o.chooseContext(o.Ref)
	return cmp.Or(o.Context, name)
}

// chooseContext returns the context that was asked for, or else the one that gcloud made for the cluster, or else the
// current one. What ref leaves open is taken from the current context, so that a part of a name matches one cluster at most.
func (o Options) chooseContext(ref cluster.Ref) (*clientcmdapi.Config, string, error) {
	config, err := loadKubeconfig(o.Kubeconfig)
	switch {
	case err != nil:
		return nil, "", err
	case o.Context != "" && config.Contexts[o.Context] == nil:
		return nil, "", display.BadInput("the kubeconfig has no context %q. %s", o.Context, display.Suggest(o.Context, contextNames(config)))
	case o.Context != "":
		return config, o.Context, nil
	}
	current := refOfContext(config, config.CurrentContext)
	if ref = ref.Or(current); ref != current {
		for _, name := range contextNames(config) {
			if refOfContext(config, name) == ref {
				return config, name, nil
			}
		}
	}
	return config, config.CurrentContext, nil
}

func (o Options) restConfig(ref cluster.Ref) (*rest.Config, string, error) {
	config, name, err := o.chooseContext(ref)
	if err != nil {
		return nil, "", err
	}
	if config.Contexts[name] == nil {
		return nil, "", display.BadInput("the kubeconfig has no context for cluster %s: give --context, or run %s", ref, getCredentials(ref))
	}
	kube, err := clientcmd.NewNonInteractiveClientConfig(*config, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	switch {
	case err != nil:
		return nil, "", display.BadInput("kubeconfig context %q cannot be used: %v", name, err)
	case kube.AuthProvider != nil:
		return nil, "", display.BadInput("kubeconfig context %q uses the retired auth provider %q: run %s", name, kube.AuthProvider.Name, getCredentials(ref))
	}
	return kube, name, nil
}

func getCredentials(ref cluster.Ref) string {
	return display.ShellCommand("gcloud", "container", "clusters", "get-credentials", ref.Name, "--location", ref.Location, "--project", ref.Project)
}

// checkSameCluster keeps a run from draining one cluster and deleting the pool of another.
func checkSameCluster(kube *rest.Config, context string, ref cluster.Ref, gke *containerpb.Cluster) error {
	server, _, err := rest.DefaultServerUrlFor(kube)
	if err != nil {
		return display.BadInput("kubeconfig context %q has no valid server: %v", context, err)
	}
	hosts, host := endpointsOf(gke), verifiedName(kube, server)
	authority, _ := base64.StdEncoding.DecodeString(gke.GetMasterAuth().GetClusterCaCertificate())
	// gcloud can write addresses that the v1 API does not show: a private FQDN, or a cross-connect address. Only this
	// cluster can answer with a certificate from its own authority.
	trustsOnlyCluster := len(authority) > 0 && !kube.Insecure && server.Scheme == "https" && bytes.Equal(bytes.TrimSpace(kube.CAData), bytes.TrimSpace(authority))
	mayBeUnlisted := net.ParseIP(host) == nil || net.ParseIP(host).IsPrivate()
	if !slices.Contains(hosts, host) && (!mayBeUnlisted || !trustsOnlyCluster) {
		return display.Refuse("kubeconfig context %q points at %s, which is not cluster %s (%s): give --context, or run %s",
			context, server.Host, ref, strings.Join(hosts, ", "), getCredentials(ref))
	}
	// Clusters in different networks often share a private address.
	if net.ParseIP(host).IsPrivate() && len(kube.CAData) > 0 && !bytes.Contains(kube.CAData, bytes.TrimSpace(authority)) {
		return display.Refuse("kubeconfig context %q has the address of cluster %s but another cluster's certificate authority: run %s",
			context, ref, getCredentials(ref))
	}
	return nil
}

// verifiedName is the name that the server has to prove. Through a tunnel it is not the address that is dialled.
func verifiedName(kube *rest.Config, server *url.URL) string {
	if kube.ServerName != "" && !kube.Insecure {
		return strings.ToLower(kube.ServerName)
	}
	return strings.ToLower(server.Hostname())
}

func endpointsOf(gke *containerpb.Cluster) []string {
	endpoints, private := gke.GetControlPlaneEndpointsConfig(), gke.GetPrivateClusterConfig()
	var hosts []string
	for _, host := range []string{
		gke.GetEndpoint(), endpoints.GetDnsEndpointConfig().GetEndpoint(),
		endpoints.GetIpEndpointsConfig().GetPublicEndpoint(), endpoints.GetIpEndpointsConfig().GetPrivateEndpoint(),
		private.GetPublicEndpoint(), private.GetPrivateEndpoint(), //nolint:staticcheck // Older clusters report only these.
	} {
		if bare, _, err := net.SplitHostPort(host); err == nil {
			host = bare
		}
		if host = strings.ToLower(host); host != "" && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}
