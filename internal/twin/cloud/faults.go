package cloud

import (
	"fmt"
	"slices"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"poolmigrate/internal/cluster"
)

// FaultKind is a way in which a mutation goes wrong.
type FaultKind string

// Faults of any mutation.
const (
	// LostReply carries the request out and answers Unavailable. Unavailable answers so and does nothing.
	LostReply   FaultKind = "lost-reply"
	Unavailable FaultKind = "unavailable"
	// Busy names an operation that is in the way and never shows up in the list.
	Busy         FaultKind = "busy"
	Expired      FaultKind = "expired-credentials"
	Forbidden    FaultKind = "forbidden"
	QuotaRefused FaultKind = "quota-refused"
)

// Faults of a create or a resize, which is accepted. The first two also fit a node group that is created or
// grown, and each attempt of an instance group to create its VMs.
const (
	QuotaLate FaultKind = "quota-late"
	Stockout  FaultKind = "stockout"
	// PoolError ends the operation cleanly but leaves the pool in ERROR, with no new node.
	PoolError FaultKind = "pool-error"
)

// Always is the Times of a fault that lasts until ClearFaults.
const Always = -1

// Fault spoils the next mutations that match.
type Fault struct {
	Kind FaultKind
	// Verb and Pool match anything if they are empty. Pool also matches the name of a node group.
	Verb cluster.Verb
	Pool string
	// Skip is how many matches go unharmed first. Times is how many are spoilt then: one if it is zero.
	Skip, Times int
}

// The errors of an outage.
var (
	ErrUnavailable = status.Error(codes.Unavailable, "The service is currently unavailable.")
	ErrExpired     = status.Error(codes.Unauthenticated, "Request had invalid authentication credentials. Expected OAuth 2 access token.")
)

// Inject adds a fault. A mutation suffers only the first one that matches it.
func (c *Cloud) Inject(fault Fault) { c.faults = append(c.faults, &fault) }

// ClearFaults removes every injected fault.
func (c *Cloud) ClearFaults() { c.faults = nil }

// SetOutage makes every call, reads too, fail with this error until it is set to nil. Operations go on meanwhile.
func (c *Cloud) SetOutage(err error) { c.outage = err }

// Outage is the error that every call gets at present, or nil.
func (c *Cloud) Outage() error { return c.outage }

// takeFault uses up the first fault that fits the target and is of one of these kinds.
func (c *Cloud) takeFault(target cluster.Target, kinds ...FaultKind) FaultKind {
	for i, f := range c.faults {
		named := f.Pool == "" || f.Pool == target.Pool || f.Pool == target.Group.Name
		if !named || f.Verb != "" && f.Verb != target.Verb || !slices.Contains(kinds, f.Kind) {
			continue
		}
		if f.Skip > 0 {
			f.Skip--
			continue
		}
		if f.Times > 1 {
			f.Times--
		} else if f.Times != Always {
			c.faults = slices.Delete(c.faults, i, i+1)
		}
		return f.Kind
	}
	return ""
}

// injectedRefusal is the error that a mutation gets before the cloud has looked at it, if any.
func (c *Cloud) injectedRefusal(target cluster.Target) error {
	if c.outage != nil {
		return c.outage
	}
	switch c.takeFault(target, Unavailable, Busy, Expired, Forbidden, QuotaRefused) {
	case Unavailable:
		return ErrUnavailable
	case Busy:
		return busy(c.operationID())
	case Expired:
		return ErrExpired
	case Forbidden:
		return status.Errorf(codes.PermissionDenied, `Required "container.clusters.update" permission(s) for %q.`, c.known.Ref.Path())
	case QuotaRefused:
		return quotaRefusal("CPUS", 8, cluster.Quota{Limit: 24, Usage: 24})
	}
	return nil
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func noPool(name string) error {
	return status.Errorf(codes.NotFound, "Not found: node pool %q not found.", name)
}

func busy(operationID string) error {
	refusal := status.Newf(codes.FailedPrecondition, "Cluster is running incompatible operation %s.", operationID)
	detailed, err := refusal.WithDetails(&errdetails.ErrorInfo{Reason: "CLUSTER_ALREADY_HAS_OPERATION", Domain: "container.googleapis.com"})
	if err != nil {
		return refusal.Err()
	}
	return detailed.Err()
}

func quotaRefusal(metric string, wanted float64, quota cluster.Quota) error {
	free := quota.Limit - quota.Usage
	return status.Errorf(codes.PermissionDenied, "Insufficient regional quota to satisfy request: resource %q: request requires "+
		"'%.1f' and is short '%.1f'. project has a quota of '%.1f' with '%.1f' available.", metric, wanted, wanted-free, quota.Limit, free)
}

// failure is why a VM or a host could not be made.
type failure struct {
	code      codes.Code
	tag, text string
	// vm is the first one that failed.
	vm string
	// silent failures show in the pool's status alone.
	silent bool
}

const stockoutTag, quotaTag = "GCE_STOCKOUT", "GCE_QUOTA_EXCEEDED"

// injectedFailure is how an accepted request for machines is to fail, or nil.
func (c *Cloud) injectedFailure(target cluster.Target, zone string) *failure {
	kinds := []FaultKind{QuotaLate, Stockout}
	if target.Group.Zone == "" {
		kinds = append(kinds, PoolError)
	}
	switch c.takeFault(target, kinds...) {
	case QuotaLate:
		return c.quotaFailure("CPUS", 24)
	case Stockout:
		return c.stockout(zone)
	case PoolError:
		return &failure{code: codes.Internal, silent: true, text: "only 0 nodes have registered; cluster may be unhealthy"}
	}
	return nil
}

func (c *Cloud) quotaFailure(metric string, limit float64) *failure {
	return &failure{code: codes.ResourceExhausted, tag: quotaTag, text: fmt.Sprintf(
		"Quota '%s' exceeded.  Limit: %.1f in region %s.", metric, limit, cluster.Region(c.known.Ref.Location))}
}

func (c *Cloud) stockout(zone string) *failure {
	return &failure{code: codes.ResourceExhausted, tag: stockoutTag, text: fmt.Sprintf(
		"The zone 'projects/%s/zones/%s' does not have enough resources available to fulfill the request.", c.known.Ref.Project, zone)}
}
