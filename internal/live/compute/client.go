// Package compute is the little of the Compute Engine API that a migration needs, in the program's own types.
// It keeps the very large generated client out of every other package. It retries nothing.
package compute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	api "google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/gkefault"
)

// Client reads and changes the resources of one project, and those elsewhere that a link names.
type Client struct {
	api     *api.Service
	project string
}

// New returns a client for the API at base. The HTTP client supplies any credentials.
func New(ctx context.Context, client *http.Client, base, userAgent, project string) (*Client, error) {
	service, err := api.NewService(ctx, option.WithHTTPClient(client), option.WithEndpoint(base))
	if err != nil {
		return nil, fmt.Errorf("connect to Compute at %s: %w", base, err)
	}
	service.UserAgent = userAgent
	return &Client{service, project}, nil
}

// Fault classifies an error of this package and returns Compute's own text.
func Fault(err error) (cluster.Fault, string) {
	refusal, answered := errors.AsType[*googleapi.Error](err)
	if !answered {
		return cluster.Unknown, err.Error()
	}
	reason := ""
	if len(refusal.Errors) > 0 {
		reason = refusal.Errors[0].Reason
	}
	return gkefault.OfCompute(refusal.Code, reason), cmp.Or(refusal.Message, fmt.Sprintf("Compute answered %d %s", refusal.Code, http.StatusText(refusal.Code)))
}

// Absent reports whether Compute itself says that the resource does not exist. A bare 404 may come from a proxy, or
// from a server that does not know the method, and proves nothing.
func Absent(err error) bool {
	refusal, answered := errors.AsType[*googleapi.Error](err)
	return answered && refusal.Code == http.StatusNotFound && strings.Contains(refusal.Message, "was not found")
}

// link is a resource's URL or path, such as projects/P/zones/Z/disks/D.
type link string

func (l link) part(collection string) string { return cluster.NameIn(string(l), collection) }

func (l link) name() string { return string(l)[strings.LastIndex(string(l), "/")+1:] }

// projectOf allows for Shared VPC, and for the placeholder in the handle of a volume that predates CSI.
func (c *Client) projectOf(l link) string {
	if project := l.part("projects"); project != "" && project != "UNSPECIFIED" {
		return project
	}
	return c.project
}
