package billing

import (
	"context"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"poolmigrate/e2e/standin"
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/price"
	"poolmigrate/internal/twin/cloud"
)

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

// rig is a stand-in and one cache. Each read is by a new client, as by a new command.
type rig struct {
	*testing.T
	server *standin.Server
	dir    string
	// pagesAllowed, if above zero, is how many pages the next read gets before its context ends.
	pagesAllowed int
}

func newRig(t *testing.T) *rig {
	server := standin.Start(cluster.Ref{Project: "shop", Location: "europe-west1", Name: "prod"}, cloud.Options{})
	t.Cleanup(server.Close)
	return &rig{T: t, server: server, dir: t.TempDir()}
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.pagesAllowed > 0 && r.server.Calls()["skus"] >= r.pagesAllowed {
		r.pagesAllowed = 0
		return nil, context.Canceled
	}
	return http.DefaultTransport.RoundTrip(request)
}

func (r *rig) client() *Client {
	c, err := New(r.Context(), &http.Client{Transport: r}, r.server.BillingEndpoint()+"/", "test", r.dir)
	if err != nil {
		r.Fatal(err)
	}
	return c
}

// read also returns how many pages it asked for.
func (r *rig) read(now time.Time) (skus []string, pages int) {
	r.Helper()
	before := r.server.Calls()["skus"]
	read, err := r.client().SKUs(r.Context(), now)
	if err != nil {
		r.Fatal(err)
	}
	for _, sku := range read {
		skus = append(skus, sku.Description+price.Format(sku.Price*1e6))
	}
	return skus, r.server.Calls()["skus"] - before
}

func TestTheCatalogueIsReadOnceADay(t *testing.T) {
	r := newRig(t)
	whole, pages := r.read(noon)
	if pages < 3 || !slices.Contains(whole, "Storage PD Capacity$40,000.00") {
		t.Fatalf("%d pages gave %q", pages, whole)
	}
	for _, c := range []struct {
		after time.Duration
		pages int
	}{{23 * time.Hour, 0}, {24 * time.Hour, pages}, {47 * time.Hour, 0}, {0, pages}} {
		if got, asked := r.read(noon.Add(c.after)); asked != c.pages || !slices.Equal(got, whole) {
			t.Errorf("after %s, %d pages gave %d SKUs; want %d and %d", c.after, asked, len(got), c.pages, len(whole))
		}
	}
}

func TestAReadThatWasCutShortGivesNothingAndIsTakenUp(t *testing.T) {
	whole, pages := newRig(t).read(noon)
	for name, c := range map[string]struct {
		edit  func(file string) string
		pages int
	}{
		"as it was left":        {func(file string) string { return file }, pages - 2},
		"with an expired token": {func(file string) string { return strings.Replace(file, `"nextPage":"`, `"nextPage":"x`, 1) }, pages + 1},
		"cut off":               {func(file string) string { return file[:len(file)/2] }, pages},
	} {
		r := newRig(t)
		r.pagesAllowed = 2
		if skus, err := r.client().SKUs(t.Context(), noon); err == nil || skus != nil {
			t.Fatalf("two pages gave %d SKUs, %v", len(skus), err)
		}
		data, err := os.ReadFile(r.client().file)
		if err == nil {
			err = os.WriteFile(r.client().file, []byte(c.edit(string(data))), 0o600)
		}
		if got, asked := r.read(noon); err != nil || asked != c.pages || !slices.Equal(got, whole) {
			t.Errorf("%s: %d pages gave %d SKUs, %v; want %d and %d", name, asked, len(got), err, c.pages, len(whole))
		}
	}
}

func TestPricesNeedNoCache(t *testing.T) {
	for _, dir := range []string{"", os.DevNull} {
		r := newRig(t)
		r.dir = dir
		if skus, _ := r.read(noon); len(skus) == 0 {
			t.Errorf("there are none with the cache in %q", dir)
		}
	}
}
