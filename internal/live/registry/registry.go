// Package registry asks container registries about images.
package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"poolmigrate/internal/cluster"
)

const (
	// mostAtOnce is for each registry, so that one which hangs holds up no other.
	mostAtOnce = 24
	// lookUpLimit keeps a few images that hang from taking the time of the rest.
	lookUpLimit = 4 * time.Second
	// answerLife spares the registries when the screen reviews again.
	answerLife = 2 * time.Minute
)

// Client is safe for concurrent use.
type Client struct {
	loopbackOnly bool
	options      []remote.Option

	mu      sync.Mutex
	slots   map[string]chan struct{}
	answers map[question]answer
}

type question struct {
	image       string
	newPlatform bool
}

type answer struct {
	result cluster.Result
	at     time.Time
}

// New returns a client that logs in to Google's registries with the token, and to others as Docker's configuration says.
// With no token it asks only registries on loopback, over plain HTTP and with no login.
func New(userAgent string, googleToken func(context.Context) (string, error)) *Client {
	c := &Client{loopbackOnly: googleToken == nil, slots: map[string]chan struct{}{}, answers: map[question]answer{}}
	c.options = []remote.Option{
		remote.WithTransport(newGuard(c.loopbackOnly)), remote.WithUserAgent(userAgent), remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
	}
	if googleToken != nil {
		c.options = append(c.options, remote.WithAuthFromKeychain(authn.NewMultiKeychain(googleKeychain(googleToken), authn.DefaultKeychain)))
	}
	return c
}

// LookUp has the fault Gone for an image that does not exist, and Unchecked for any other failure.
func (c *Client) LookUp(ctx context.Context, action *cluster.LookUpImage) cluster.Result {
	var scheme []name.Option
	if c.loopbackOnly {
		scheme = append(scheme, name.Insecure)
	}
	ref, err := name.ParseReference(action.Image, scheme...)
	if err == nil {
		err = checkHost((&url.URL{Host: ref.Context().RegistryStr()}).Hostname(), c.loopbackOnly)
	}
	if err != nil {
		return cluster.Result{Fault: cluster.Unchecked, Message: err.Error()}
	}
	asked, host := question{action.Image, action.NewPlatform}, ref.Context().RegistryStr()
	c.mu.Lock()
	if c.slots[host] == nil {
		c.slots[host] = make(chan struct{}, mostAtOnce)
	}
	slots, known := c.slots[host], c.answers[asked]
	c.mu.Unlock()
	if time.Since(known.at) < answerLife {
		return known.result
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return resultOf(nil, ctx.Err(), action)
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpLimit)
	defer cancel()
	manifest, err := c.read(ctx, ref, action)
	result := resultOf(manifest, err, action)
	// An image that is gone may be pushed before the next review.
	if result.Fault != cluster.Gone {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.answers[asked] = answer{result, time.Now()}
	}
	return result
}

func (c *Client) read(ctx context.Context, ref name.Reference, action *cluster.LookUpImage) (*cluster.Manifest, error) {
	options := append(slices.Clip(c.options), remote.WithContext(ctx))
	// Docker Hub counts the GET of a manifest as a pull, against a limit that the nodes may share with us.
	if ref.Context().RegistryStr() == name.DefaultRegistry && !action.NewPlatform {
		if head, err := remote.Head(ref, options...); err == nil {
			if manifest := (&cluster.Manifest{Digests: []string{head.Digest.String()}}); !slices.ContainsFunc(action.Running, manifest.Lacks) {
				return manifest, nil
			}
		}
	}
	found, err := remote.Get(ref, options...)
	if err != nil {
		return nil, err
	}
	manifest := &cluster.Manifest{Digests: []string{found.Digest.String()}}
	switch {
	case found.MediaType.IsIndex():
		var index v1.IndexManifest
		if err := json.Unmarshal(found.Manifest, &index); err != nil {
			return nil, err
		}
		runsAnywhere := false
		for _, entry := range index.Manifests {
			manifest.Digests = append(manifest.Digests, entry.Digest.String())
			if runsAnywhere = runsAnywhere || entry.Platform == nil; entry.Platform != nil && entry.Platform.OS != "unknown" {
				manifest.Platforms = append(manifest.Platforms, entry.Platform.OS+"/"+entry.Platform.Architecture)
			}
		}
		if runsAnywhere {
			manifest.Platforms = nil
		}
	case action.NewPlatform || slices.ContainsFunc(action.Running, manifest.Lacks):
		if manifest.Platforms, err = platformOf(found); err != nil {
			// The manifest exists, so a missing blob must not read as a missing image.
			return nil, fmt.Errorf("its configuration cannot be read: %s", describe(err))
		}
	}
	return manifest, nil
}

func platformOf(found *remote.Descriptor) ([]string, error) {
	image, err := found.Image()
	if err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	if err != nil || config.Architecture == "" {
		return nil, err
	}
	return []string{cmp.Or(config.OS, "linux") + "/" + config.Architecture}, nil
}

func resultOf(manifest *cluster.Manifest, err error, action *cluster.LookUpImage) cluster.Result {
	if err == nil {
		return cluster.Result{Manifest: manifest}
	}
	result := cluster.Result{Fault: cluster.Unchecked, Message: describe(err)}
	if refusal, answered := errors.AsType[*transport.Error](err); answered && refusal.StatusCode == http.StatusNotFound {
		for _, cause := range refusal.Errors {
			// Some registries deny that a private repository exists. Harbor has a code of its own.
			hidden := cause.Code == transport.NameUnknownErrorCode && action.HasSecret
			if !hidden && slices.Contains([]transport.ErrorCode{transport.ManifestUnknownErrorCode, transport.NameUnknownErrorCode, "NOT_FOUND"}, cause.Code) {
				result.Fault, result.Message = cluster.Gone, string(cause.Code)
			}
		}
	}
	return result
}

// describe leaves out the URL and the body, so that like failures read alike.
func describe(err error) string {
	refusal, answered := errors.AsType[*transport.Error](err)
	refused, guarded := errors.AsType[guardError](err)
	switch {
	case answered:
		return strings.TrimSpace(fmt.Sprintf("the registry answered %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode)))
	case errors.Is(err, context.DeadlineExceeded):
		return "the registry did not answer in time"
	case errors.As(err, new(*net.OpError)):
		return "the registry cannot be reached from here"
	case guarded:
		return refused.Error()
	}
	return err.Error()
}

// googleKeychain gives the run's Google token to Artifact Registry and Container Registry, and to no other host.
type googleKeychain func(context.Context) (string, error)

func (k googleKeychain) Resolve(resource authn.Resource) (authn.Authenticator, error) {
	return k.ResolveContext(context.Background(), resource)
}

func (k googleKeychain) ResolveContext(ctx context.Context, resource authn.Resource) (authn.Authenticator, error) {
	if host := resource.RegistryStr(); host != "gcr.io" && !strings.HasSuffix(host, ".gcr.io") && !strings.HasSuffix(host, ".pkg.dev") {
		return authn.Anonymous, nil
	}
	token, err := k(ctx)
	return &authn.Basic{Username: "oauth2accesstoken", Password: token}, err
}
