// Package live reaches a real cluster: GKE, Compute and the Kubernetes API, with the Lease and the journal's copy.
// It is the only package that uses the network.
//
// It never repeats a mutation, sends none of a run's without a fresh Lease, and never takes a failed read for an empty answer.
package live

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
)

// DefaultLockNamespace holds the Lease and the journals' copies unless the operator names another.
const DefaultLockNamespace = "kube-system"

const userAgent = "poolmigrate"

// Options say which cluster to reach, and how. Every field may be empty.
type Options struct {
	// Ref's empty parts are taken from the name of the kubeconfig context.
	Ref                                           cluster.Ref
	Kubeconfig, Context                           string
	LockNamespace                                 string
	GKEEndpoint, ComputeEndpoint, BillingEndpoint string
	// Credentials is one of CredentialSources.
	Credentials string
}

// namePart keeps a flag from adding segments to a resource name. Domain-scoped projects have a dot and a colon.
var namePart = regexp.MustCompile(`^[a-zA-Z0-9][-a-zA-Z0-9.:]*$`)

// Resolve completes Ref from a context named gke_PROJECT_LOCATION_CLUSTER. It does not use the network.
func (o Options) Resolve() (cluster.Ref, error) {
	ref, context, err := o.partialRef()
	if err != nil {
		return ref, err
	}
	var missing []string
	for _, part := range [][2]string{{"--project", ref.Project}, {"--location", ref.Location}, {"--cluster", ref.Name}} {
		switch flag, value := part[0], part[1]; {
		case value == "":
			missing = append(missing, flag)
		case !namePart.MatchString(value):
			return ref, display.BadInput("%s %q is not a valid name: give the bare name, with no spaces or slashes", flag, value)
		}
	}
	switch {
	case len(missing) == 0:
		return ref, nil
	case context == "":
		return ref, display.BadInput("no cluster is chosen, and there is no current kubeconfig context: give %s", strings.Join(missing, ", "))
	}
	return ref, display.BadInput("kubeconfig context %q is not named gke_PROJECT_LOCATION_CLUSTER, so it does not say which cluster it is: give %s",
		context, strings.Join(missing, ", "))
}

// partialRef also returns the name of the context that it drew on.
func (o Options) partialRef() (cluster.Ref, string, error) {
	ref := o.Ref
	if ref.Project != "" && ref.Location != "" && ref.Name != "" {
		return ref, "", nil
	}
	config, name, err := o.chooseContext(ref)
	if err != nil {
		return ref, "", err
	}
	return ref.Or(refOfContext(config, name)), name, nil
}

func (o Options) lockNamespace() (string, error) {
	name := cmp.Or(o.LockNamespace, DefaultLockNamespace)
	if len(validation.IsDNS1123Label(name)) > 0 {
		return "", display.BadInput("--lock-namespace %q is not a namespace name: use lowercase letters, digits and hyphens", name)
	}
	return name, nil
}

// endpoint is the address of a Google API.
type endpoint struct {
	url *url.URL
	// plain is set for loopback http, which takes neither TLS nor credentials.
	plain bool
}

func parseEndpoint(flag, text, fallback string) (endpoint, error) {
	address, err := url.Parse(cmp.Or(text, fallback))
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return endpoint{}, display.BadInput("%s %q is not a URL: write https://HOST, or http://127.0.0.1:PORT for a local stand-in", flag, text)
	}
	at := endpoint{address, address.Scheme == "http"}
	if at.plain && !at.isLoopback() {
		return endpoint{}, display.BadInput("%s %q: http:// is for loopback addresses only, use https://", flag, text)
	}
	return at, nil
}

func (e endpoint) isLoopback() bool {
	return strings.EqualFold(e.url.Hostname(), "localhost") || net.ParseIP(e.url.Hostname()).IsLoopback()
}

func (e endpoint) hostPort() string {
	port := "443"
	if e.plain {
		port = "80"
	}
	return net.JoinHostPort(e.url.Hostname(), cmp.Or(e.url.Port(), port))
}
