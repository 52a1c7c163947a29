package cloud

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

func fingerprint(s *cluster.State) uint64 {
	hash := fnv.New64a()
	for _, name := range slices.Sorted(maps.Keys(s.Pools)) {
		fmt.Fprint(hash, name, s.Pools[name].Identity(), len(s.NodesOf(name)))
	}
	fmt.Fprint(hash, len(s.Operations))
	for _, at := range sortedGroups(s.Groups) {
		fmt.Fprint(hash, at, s.Groups[at].Hosts)
	}
	return hash.Sum64()
}

func copyFacts(f cluster.Facts) cluster.Facts {
	f.Machines, f.Quotas, f.Ranges = copyMap(f.Machines), copyMap(f.Quotas), copyMap(f.Ranges)
	f.Reservations, f.DiskTypes = copyMap(f.Reservations), copyMap(f.DiskTypes)
	f.Templates, f.Unread = copyMap(f.Templates), copyMap(f.Unread)
	return f
}

// copyMap differs from maps.Clone in that the copy of a nil map can be written to.
func copyMap[K comparable, V any](m map[K]V) map[K]V {
	out := make(map[K]V, len(m))
	maps.Copy(out, m)
	return out
}

func (c *Cloud) load(s *cluster.State) {
	hostOf := map[string]cluster.Zonal{}
	for at, group := range s.Groups {
		c.groups[at] = group
		c.used.Add(machine.HostQuota(c.template(group.Template), len(group.Hosts)), 1)
		for _, host := range group.Hosts {
			for _, vm := range host.VMs {
				hostOf[vm] = at
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Pools)) {
		c.loadPool(s, s.Pools[name], hostOf)
	}
	for metric, quota := range s.Facts.Quotas {
		quota.Usage -= c.used[metric]
		c.known.Facts.Quotas[metric] = quota
	}
	for _, op := range slices.SortedFunc(maps.Values(s.Operations), func(a, b cluster.Operation) int {
		return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
	}) {
		c.loadOperation(&operation{Operation: op})
	}
}

func (c *Cloud) loadPool(s *cluster.State, observed *cluster.Pool, hostOf map[string]cluster.Zonal) {
	p := &pool{spec: observed.Spec, published: observed}
	c.pools = append(c.pools, p)
	for key := range p.spec.GetConfig().GetLabels() {
		c.tolerated[key] = true
	}
	adopt := func(vm *vm) {
		vm.placed, vm.group = true, hostOf[vm.Name]
		vm.quota = machine.Quota(c.known, vm.Spec, vm.Zone, 1)
		c.used.Add(vm.quota, 1)
		p.vms = append(p.vms, vm)
	}
	missing := copyMap(observed.Sizes)
	for _, node := range s.NodesOf(p.name()) {
		adopt(&vm{Instance: Instance{node.Name, node.Zone(), p.spec}, up: true})
		missing[node.Zone()]--
	}
	for _, zone := range slices.Sorted(maps.Keys(missing)) {
		for range missing[zone] {
			adopt(&vm{Instance: Instance{c.vmName(p, zone), zone, p.spec}})
		}
	}
}

// loadOperation lets an operation of the snapshot run for the rest of its usual time.
func (c *Cloud) loadOperation(op *operation) {
	c.operations = append(c.operations, op)
	if op.Done {
		return
	}
	rest := func(usual time.Duration) time.Duration { return max(usual-c.clock.Now().Sub(op.Started), usual/10) }
	p := c.pool(op.Pool)
	switch {
	case p == nil:
		c.after(rest(c.Times.Hosts), func() {
			c.readyGroups()
			c.finish(op, nil)
		})
	case op.Type == containerpb.Operation_DELETE_NODE_POOL:
		c.dismantle(p, op, rest(c.Times.Delete))
	case op.Type == containerpb.Operation_CREATE_NODE_POOL && len(p.vms) == 0:
		c.bringUp(p, op, rest(c.Times.Create), c.growTo(p, int(p.spec.GetInitialNodeCount())))
	default:
		c.bringUp(p, op, rest(c.Times.Create), nil)
	}
}
