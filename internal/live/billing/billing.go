// Package billing reads Compute Engine's SKUs from Cloud Billing, and keeps them in a file for a day.
package billing

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	api "google.golang.org/api/cloudbilling/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"poolmigrate/internal/price"
)

const (
	computeEngine = "services/6F81-5844-456A"
	// The catalogue has some 30,000 SKUs and no filter, so only these fields are asked for.
	fields = "nextPageToken,skus(description,category/usageType,serviceRegions,pricingInfo/pricingExpression(usageUnit,tieredRates))"
	// KeptFor is how long a catalogue is used before it is read again.
	KeptFor = 24 * time.Hour
)

// Client reads one endpoint's catalogue.
type Client struct {
	api *api.APIService
	// file is empty if there is nowhere to keep the catalogue.
	file string
}

// New returns a client for the API at base, which keeps its file in cacheDir. The HTTP client supplies any credentials.
func New(ctx context.Context, client *http.Client, base, userAgent, cacheDir string) (*Client, error) {
	service, err := api.NewService(ctx, option.WithHTTPClient(client), option.WithEndpoint(base))
	if err != nil {
		return nil, fmt.Errorf("connect to Cloud Billing at %s: %w", base, err)
	}
	service.UserAgent = userAgent
	c := &Client{api: service}
	if cacheDir != "" {
		c.file = filepath.Join(cacheDir, fmt.Sprintf("prices-%.4x.json", sha256.Sum256([]byte(base))))
	}
	return c, nil
}

// catalogue is the file. It is written after each page, so that a command which cannot wait for all leaves the rest to the next.
type catalogue struct {
	Began    time.Time   `json:"began"`
	Complete bool        `json:"complete"`
	NextPage string      `json:"nextPage"`
	SKUs     []price.SKU `json:"skus"`
}

// SKUs returns those that can be part of a node's price, in all regions.
func (c *Client) SKUs(ctx context.Context, now time.Time) ([]price.SKU, error) {
	read := c.load(now)
	for resumed := read.NextPage != ""; !read.Complete; resumed = false {
		page, err := c.api.Services.Skus.List(computeEngine).CurrencyCode(price.Currency).PageToken(read.NextPage).Fields(fields).Context(ctx).Do()
		if refusal, answered := errors.AsType[*googleapi.Error](err); resumed && answered && refusal.Code == http.StatusBadRequest {
			// The token that an earlier command left has expired.
			read = catalogue{Began: now}
			continue
		} else if err != nil {
			return nil, err
		}
		for _, sku := range page.Skus {
			if kept, priced := skuOf(sku); priced && kept.Relevant() {
				read.SKUs = append(read.SKUs, kept)
			}
		}
		read.NextPage, read.Complete = page.NextPageToken, page.NextPageToken == ""
		if err := c.save(read); err != nil {
			slog.Warn("keep the prices", "error", err)
		}
	}
	return read.SKUs, nil
}

// skuOf takes the last tier, since an earlier one is a free allowance for the whole account.
func skuOf(sku *api.Sku) (price.SKU, bool) {
	if sku == nil || sku.Category == nil || len(sku.PricingInfo) == 0 || sku.PricingInfo[0] == nil {
		return price.SKU{}, false
	}
	expression := sku.PricingInfo[0].PricingExpression
	if expression == nil || len(expression.TieredRates) == 0 {
		return price.SKU{}, false
	}
	tier := expression.TieredRates[len(expression.TieredRates)-1]
	if tier == nil || tier.UnitPrice == nil {
		return price.SKU{}, false
	}
	amount := float64(tier.UnitPrice.Units) + float64(tier.UnitPrice.Nanos)/1e9
	return price.SKU{Description: sku.Description, UsageType: sku.Category.UsageType, Regions: sku.ServiceRegions, Price: amount, Unit: expression.UsageUnit}, amount > 0
}

// load starts afresh if the file is missing, damaged or old.
func (c *Client) load(now time.Time) catalogue {
	var kept catalogue
	data, err := os.ReadFile(c.file)
	if err != nil || json.Unmarshal(data, &kept) != nil || now.Before(kept.Began) || now.Sub(kept.Began) >= KeptFor {
		return catalogue{Began: now}
	}
	return kept
}

// save needs no rename: a file that is cut short is no JSON, and is read again.
func (c *Client) save(read catalogue) error {
	data, err := json.Marshal(read)
	if err != nil || c.file == "" {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(c.file), 0o700); err != nil {
		return err
	}
	return os.WriteFile(c.file, data, 0o600)
}
