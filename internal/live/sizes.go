package live

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"cloud.google.com/go/container/apiv1/containerpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/live/compute"
)

// mostCloudReads bounds the reads of Compute that are under way at once.
const mostCloudReads = 8

// sizeReader adds their live sizes to pools. That takes a call for each zone of each pool, so a pool that was there at
// the start and that the plan does not name is read again only when its spec changes.
type sizeReader struct {
	compute *compute.Client
	// preexisting are the pools of the first reading.
	preexisting map[string]bool
	last        map[string]*cluster.Pool
	// worked is set once Compute has answered. From then on a failure is an outage, not a missing permission or API.
	worked bool
	// unread is why Compute has never answered.
	unread string
}

func (r *sizeReader) read(ctx context.Context, specs []*containerpb.NodePool, surveyed map[string]bool) (map[string]*cluster.Pool, string, error) {
	pools := make(map[string]*cluster.Pool, len(specs))
	var mu sync.Mutex
	var answered bool
	var failure string
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(mostCloudReads)
	for _, spec := range specs {
		name, before := spec.GetName(), r.last[spec.GetName()]
		if before != nil && proto.Equal(before.Spec, spec) {
			spec = before.Spec
			if r.preexisting[name] && !surveyed[name] && spec.GetConfig().GetResourceLabels()[cluster.RunLabel] == "" {
				pools[name] = before
				continue
			}
		}
		pool := &cluster.Pool{Spec: spec}
		pools[name] = pool
		group.Go(func() error {
			sizes, err := r.sizesOf(ctx, spec)
			if r.worked && transient(err) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			pool.Sizes, answered, failure = sizes, answered || sizes != nil, cmp.Or(failure, cloudMessage(err))
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, "", err
	}
	r.remember(pools, answered, failure)
	return pools, r.unread, nil
}

func (r *sizeReader) remember(pools map[string]*cluster.Pool, answered bool, failure string) {
	if r.last == nil {
		r.preexisting = map[string]bool{}
		for name := range pools {
			r.preexisting[name] = true
		}
	}
	for name, pool := range pools {
		if before := r.last[name]; before != nil && before.Spec == pool.Spec && maps.Equal(before.Sizes, pool.Sizes) {
			pools[name] = before
		}
	}
	r.last, r.worked, r.unread = pools, r.worked || answered, cmp.Or(failure, r.unread)
	if r.worked {
		r.unread = ""
	}
}

// sizesOf passes over a stale URL, unless the pool has no other. During a blue-green upgrade a zone has two groups.
func (r *sizeReader) sizesOf(ctx context.Context, spec *containerpb.NodePool) (map[string]int, error) {
	sizes := map[string]int{}
	var missing error
	for _, url := range spec.GetInstanceGroupUrls() {
		group, err := r.sizeOf(ctx, url)
		switch fault, _ := cloudFault(err); {
		case err == nil:
			sizes[group.Zone] += group.Size
		case fault == cluster.Gone:
			missing = err
		default:
			return nil, err
		}
	}
	if len(sizes) == 0 {
		return nil, missing
	}
	return sizes, nil
}

// sizeOf does not hold every reading up with retries of an API that has never answered.
func (r *sizeReader) sizeOf(ctx context.Context, url string) (compute.ZoneSize, error) {
	call := func(ctx context.Context) (compute.ZoneSize, error) { return r.compute.TargetSize(ctx, url) }
	if r.unread == "" {
		return readCloud(ctx, call)
	}
	ctx, cancel := context.WithTimeout(ctx, slowestPoll)
	defer cancel()
	return call(ctx)
}

// readGroups leaves out the groups that do not exist.
func readGroups(ctx context.Context, client *compute.Client, names []cluster.Zonal) (map[cluster.Zonal]*cluster.Group, error) {
	groups := make(map[cluster.Zonal]*cluster.Group, len(names))
	for _, name := range names {
		group, err := readCloud(ctx, func(ctx context.Context) (*cluster.Group, error) { return client.Group(ctx, name) })
		if err == nil {
			groups[name] = group
		} else if fault, _ := cloudFault(err); fault != cluster.Gone {
			return nil, err
		}
	}
	return groups, nil
}
