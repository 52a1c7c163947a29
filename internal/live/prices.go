package live

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/live/billing"
	"poolmigrate/internal/price"
)

const (
	// Nothing waits for prices once this long has passed since they were first asked for.
	pricesWait = 10 * time.Second
	// They go on being read meanwhile, for the next review and for the cache.
	pricesReadLimit = 2 * time.Minute
)

// dialBilling returns nil where GKE is on loopback and no endpoint is given, so that Google's is not contacted.
func dialBilling(ctx context.Context, o Options, gkeAt endpoint, withToken http.RoundTripper) (*billing.Client, error) {
	at, err := parseEndpoint("--billing-endpoint", o.BillingEndpoint, "https://cloudbilling.googleapis.com")
	if err != nil || o.BillingEndpoint == "" && gkeAt.isLoopback() {
		return nil, err
	}
	transport := withToken
	if at.plain {
		transport = http.DefaultTransport
	}
	cacheDir, err := os.UserCacheDir()
	if err == nil {
		cacheDir = filepath.Join(cacheDir, "poolmigrate")
	}
	return billing.New(ctx, &http.Client{Transport: logged{"billing", transport}}, at.url.JoinPath("/").String(), userAgent, cacheDir)
}

// Prices are those of a cluster's region, on their way.
type Prices struct {
	done     chan struct{}
	deadline time.Time
	cancel   context.CancelFunc

	list *price.List
	err  error
}

// ReadPrices starts reading them in the background.
func (c *Client) ReadPrices() *Prices {
	ctx, cancel := context.WithTimeout(context.Background(), pricesReadLimit)
	p := &Prices{done: make(chan struct{}), deadline: time.Now().Add(pricesWait), cancel: cancel}
	go func() {
		defer close(p.done)
		p.list, p.err = c.readPrices(ctx)
	}()
	return p
}

func (c *Client) readPrices(ctx context.Context) (*price.List, error) {
	if c.billing == nil {
		return nil, errors.New("--gke-endpoint is a loopback address and there is no --billing-endpoint")
	}
	skus, err := c.billing.SKUs(ctx, time.Now())
	if err != nil {
		return nil, errors.New(c.explain(err))
	}
	region := cluster.Region(c.ref.Location)
	if list := price.NewList(region, skus); !list.Empty() {
		return list, nil
	}
	return nil, errors.New("the catalogue of Cloud Billing has nothing for " + region)
}

// Wait returns the prices, or a clause that says why there are none.
func (p *Prices) Wait(ctx context.Context) (*price.List, error) {
	ctx, cancel := context.WithDeadline(ctx, p.deadline)
	defer cancel()
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	select {
	case <-p.done:
		return p.list, p.err
	default:
		return nil, fmt.Errorf("the catalogue of Cloud Billing took more than %s to read; the next command goes on where this one stopped", pricesWait)
	}
}

// Close ends the reading.
func (p *Prices) Close() {
	p.cancel()
	<-p.done
}
