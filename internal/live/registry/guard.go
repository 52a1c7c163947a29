package registry

import (
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
)

// guard limits where a request may go. An image's name comes from the cluster, and a registry can send us on to another
// address, for a token or a blob.
type guard struct {
	loopbackOnly bool
	next         http.RoundTripper
}

type guardError string

func (e guardError) Error() string { return string(e) }

func newGuard(loopbackOnly bool) guard {
	next := http.DefaultTransport.(*http.Transport).Clone()
	next.MaxIdleConnsPerHost = mostAtOnce
	if loopbackOnly {
		next.Proxy = nil
	}
	// This sees the address that a name has resolved to. A proxy may well be on loopback.
	next.DialContext = (&net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		host, _, _ := net.SplitHostPort(address)
		return checkLinkLocal(host)
	}}).DialContext
	return guard{loopbackOnly, next}
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	err := checkHost(request.URL.Hostname(), g.loopbackOnly)
	// The library tries both schemes on a private address, and would send a login in plain text.
	if plain := request.URL.Scheme == "http"; err == nil && plain != g.loopbackOnly {
		err = guardError("the registry cannot be reached from here")
	}
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	return g.next.RoundTrip(request)
}

func checkHost(host string, loopbackOnly bool) error {
	address, _ := netip.ParseAddr(host)
	loopback := address.Unmap().IsLoopback() || strings.EqualFold(host, "localhost")
	// These reach this machine too, or may do.
	alias := address.Unmap().IsUnspecified() || strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost")
	switch {
	case loopbackOnly && !loopback:
		return guardError("--gke-endpoint is on loopback, so no other registry is asked")
	case (loopback || alias) && !loopbackOnly:
		return guardError("a registry on a node's loopback is not the one on this machine's")
	}
	return checkLinkLocal(host)
}

// checkLinkLocal also knows the names and the IPv6 address of Compute's metadata server, since a proxy resolves names itself.
func checkLinkLocal(host string) error {
	address, _ := netip.ParseAddr(host)
	switch name := strings.TrimSuffix(strings.ToLower(host), "."); {
	case address.Unmap().IsLinkLocalUnicast(), address == netip.MustParseAddr("fd20:ce::254"), name == "metadata", name == "metadata.google.internal", name == "metadata.goog":
		return guardError("a link-local address is never contacted")
	}
	return nil
}
