package live

import (
	"cmp"
	"context"
	"reflect"
	"sync"

	"cloud.google.com/go/container/apiv1/containerpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/live/compute"
)

// mostCloudReads bounds the reads of Compute that are under way at once.
const mostCloudReads = 8

// sizeReader adds their instance groups and live sizes to pools. That takes a call for each zone of each pool, so a pool that was there at
// the start and that the plan does not name is read again only when its spec changes.
type sizeReader struct {
	compute *compute.Client
	// preexisting are the pools of the first reading.
	preexisting map[string]bool
	last        map[string]*cluster.Pool
	// settled are the members of groups that were stable when they were listed.
	settled map[cluster.Zonal][]cluster.Instance
	// mu guards settled, and the results of a reading while its calls run.
	mu sync.Mutex
	// worked is set once Compute has answered. From then on a failure is an outage, not a missing permission or API.
	worked bool
	// unread is why Compute has never answered.
	unread string
}

func (r *sizeReader) read(ctx context.Context, specs []*containerpb.NodePool, surveyed map[string]bool) (map[string]*cluster.Pool, string, error) {
	pools := make(map[string]*cluster.Pool, len(specs))
	var answered bool
	var failure string
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(mostCloudReads)
	for _, spec := range specs {
		name, before := spec.GetName(), r.last[spec.GetName()]
		planned := surveyed[name] || spec.GetConfig().GetResourceLabels()[cluster.RunLabel] != ""
		if before != nil && proto.Equal(before.Spec, spec) {
			spec = before.Spec
			if r.preexisting[name] && !planned {
				pools[name] = before
				continue
			}
		}
		pool := &cluster.Pool{Spec: spec}
		pools[name] = pool
		group.Go(func() error {
			groups, err := r.groupsOf(ctx, spec, planned)
			if r.worked && transient(err) {
				return err
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			pool.Groups, pool.Sizes, pool.GroupsUnavailable = groups, sizesOf(groups), transient(err)
			answered, failure = answered || groups != nil, cmp.Or(failure, cloudMessage(err))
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
		if before := r.last[name]; before != nil && before.Spec == pool.Spec && before.GroupsUnavailable == pool.GroupsUnavailable && reflect.DeepEqual(before.Groups, pool.Groups) {
			pools[name] = before
		}
	}
	r.last, r.worked, r.unread = pools, r.worked || answered, cmp.Or(failure, r.unread)
	if r.worked {
		r.unread = ""
	}
}

// sizesOf is nil for no groups. During a blue-green upgrade a zone has two.
func sizesOf(groups []cluster.InstanceGroup) map[string]int {
	if groups == nil {
		return nil
	}
	sizes := map[string]int{}
	for _, group := range groups {
		sizes[group.Zone] += group.Size
	}
	return sizes
}

// groupsOf passes over a stale URL, unless the pool has no other.
func (r *sizeReader) groupsOf(ctx context.Context, spec *containerpb.NodePool, withMembers bool) ([]cluster.InstanceGroup, error) {
	var groups []cluster.InstanceGroup
	var missing error
	for _, url := range spec.GetInstanceGroupUrls() {
		group, err := r.groupAt(ctx, url, withMembers)
		switch fault, _ := cloudFault(err); {
		case err == nil:
			groups = append(groups, group)
		case fault == cluster.Gone:
			missing = err
		default:
			return nil, err
		}
	}
	if groups == nil {
		return nil, missing
	}
	return groups, nil
}

// groupAt does not hold every reading up with retries of an API that has never answered.
func (r *sizeReader) groupAt(ctx context.Context, url string, withMembers bool) (cluster.InstanceGroup, error) {
	call := func(ctx context.Context) (cluster.InstanceGroup, error) {
		group, stable, err := r.compute.InstanceGroup(ctx, url)
		if err == nil && withMembers && (group.Size > 0 || !stable) {
			group.Instances, group.Deleting, err = r.membersOf(ctx, group, stable)
		}
		return group, err
	}
	if r.unread == "" {
		return readCloud(ctx, call)
	}
	ctx, cancel := context.WithTimeout(ctx, slowestPoll)
	defer cancel()
	return call(ctx)
}

// membersOf spares a large group that is at rest a list of many pages with every reading.
func (r *sizeReader) membersOf(ctx context.Context, group cluster.InstanceGroup, stable bool) (members []cluster.Instance, deleting []string, err error) {
	r.mu.Lock()
	members = r.settled[group.Zonal]
	delete(r.settled, group.Zonal)
	r.mu.Unlock()
	if !stable || len(members) != group.Size {
		if members, deleting, err = r.compute.Instances(ctx, group.Zonal); transient(err) {
			return nil, nil, err
		} else if err != nil {
			// The size is what a run cannot do without.
			return nil, nil, nil
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if stable {
		r.settled[group.Zonal] = members
	}
	return members, deleting, nil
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
