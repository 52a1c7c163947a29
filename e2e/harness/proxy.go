package harness

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// Proxy stands between poolmigrate and the API server. Its methods are for the test's own goroutine.
type Proxy struct {
	cluster   *Cluster
	address   string
	forward   http.Handler
	server    *http.Server
	intercept guarded[func(http.ResponseWriter, *http.Request) bool]
}

// quiet takes the complaints about connections that a test has cut on purpose.
var quiet = log.New(io.Discard, "", 0)

// Proxy sends commands that are started from now on through a proxy. The rest of the cluster is not affected by it.
func (c *Cluster) Proxy() *Proxy {
	c.t.Helper()
	target, err := url.Parse(c.plane.url)
	must(c.t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, quiet
	forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(c.plane.config()))
	must(c.t, err)
	p := &Proxy{cluster: c, address: "127.0.0.1:0", forward: forward}
	p.listen()
	c.t.Cleanup(p.Refuse)
	c.server = "https://" + p.address
	c.Kubeconfig = c.KubeconfigOf(ProductUser)
	return p
}

func (p *Proxy) listen() {
	c := p.cluster
	c.t.Helper()
	identity, err := tls.LoadX509KeyPair(c.plane.file("tls.crt"), c.plane.file("tls.key"))
	must(c.t, err)
	var listener net.Listener
	c.Eventually("the proxy's port to be free", func() bool {
		listener, err = net.Listen("tcp", p.address)
		return err == nil
	})
	p.address = listener.Addr().String()
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{identity}}, ErrorLog: quiet,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if intercept := p.intercept.get(); intercept == nil || !intercept(w, r) {
				p.Forward(w, r)
			}
		}),
	}
	p.server = server
	c.background.Go(func() {
		defer listener.Close()
		_ = server.ServeTLS(listener, "", "") // It only ever reports that it was closed.
	})
}

// Refuse cuts every connection and refuses new ones, until Restore.
func (p *Proxy) Refuse() {
	if p.server != nil {
		p.server.Close()
		p.server = nil
	}
}

// Unauthorized cuts every connection and answers 401, as if the credentials had expired, until Restore.
func (p *Proxy) Unauthorized() {
	p.cluster.t.Helper()
	p.Refuse()
	p.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		WriteStatus(w, metav1.Status{Code: http.StatusUnauthorized, Reason: metav1.StatusReasonUnauthorized, Message: "Unauthorized"})
		return true
	})
	p.listen()
}

// Intercept shows each request to a function first, which reports whether it has answered it, until Restore.
func (p *Proxy) Intercept(answer func(http.ResponseWriter, *http.Request) bool) {
	p.intercept.set(answer)
}

// Forward passes a request on to the API server, for a function given to Intercept that wants to lose the reply.
func (p *Proxy) Forward(w http.ResponseWriter, r *http.Request) {
	// A client that hears of a refusal stops sending its body, for which the reverse proxy would then wait for ever.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	p.forward.ServeHTTP(w, r)
}

// Restore passes everything on again.
func (p *Proxy) Restore() {
	p.cluster.t.Helper()
	p.Intercept(nil)
	if p.server == nil {
		p.listen()
	}
}

// WriteStatus answers with a failure in the API server's form.
func WriteStatus(w http.ResponseWriter, failure metav1.Status) {
	failure.APIVersion, failure.Kind, failure.Status = "v1", "Status", metav1.StatusFailure
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(failure.Code))
	_ = json.NewEncoder(w).Encode(failure) // The client may have gone.
}
