package cloud

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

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
		c.loadOperation(s, &operation{Operation: op})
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
		adopted := &vm{Instance: Instance{node.Name, node.Zone(), specOf(node, p.spec)}, up: true}
		adopt(adopted)
		if group := observed.GroupIn(node.Zone()); group != nil && node.CordonedBy != "" && len(group.Instances) == group.Size && !group.Has(node.VM()) {
			c.deleteVM(p, adopted)
		} else {
			missing[node.Zone()]--
		}
	}
	for _, group := range observed.Groups {
		if len(group.Deleting) > 0 {
			c.after(c.Times.DeleteVM, func() { p.published = nil })
		}
		withoutNode := s.VMsWithoutNode(p.name(), group)
		for _, member := range group.Instances {
			if !slices.Contains(withoutNode, member.Name) {
				continue
			}
			coming := &vm{Instance: Instance{member.Name, group.Zone, p.spec}}
			if missing[group.Zone]--; member.Problem.Code != "" {
				// Nothing says when the cause will end.
				coming.failed = &failure{tag: member.Problem.Code, text: member.Problem.Message}
				p.vms = append(p.vms, coming)
			} else {
				adopt(coming)
				c.after(c.Times.Resize, func() { c.boot(coming) })
			}
		}
	}
	for _, zone := range slices.Sorted(maps.Keys(missing)) {
		for range missing[zone] {
			adopt(&vm{Instance: Instance{c.vmName(p, zone), zone, p.spec}})
		}
	}
}

// specOf is the pool's spec, with the node's own machine type if a roll has yet to reach it.
func specOf(node *cluster.Node, spec *containerpb.NodePool) *containerpb.NodePool {
	machineType := node.Labels[corev1.LabelInstanceTypeStable]
	if machineType == "" || spec.GetConfig() == nil || machineType == machine.TypeOf(spec.GetConfig()) {
		return spec
	}
	older := proto.CloneOf(spec)
	older.Config.MachineType = machineType
	return older
}

// loadOperation lets an operation of the snapshot run for the rest of its usual time.
func (c *Cloud) loadOperation(s *cluster.State, op *operation) {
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
		c.deleteInStages(p, op, rest(c.Times.Delete))
	case op.Type == containerpb.Operation_CREATE_NODE_POOL && len(p.vms) == 0:
		c.bringUp(p, op, rest(c.Times.Create), c.growTo(p, int(p.spec.GetInitialNodeCount())))
	case op.Type == containerpb.Operation_UPGRADE_NODES && op.NodesTotal > 0:
		c.resumeRoll(s, p, op)
	default:
		c.bringUp(p, op, rest(c.Times.Create), nil)
	}
}

// resumeRoll goes on with the nodes that are older than the operation. Those whose surge nodes exist already go first.
func (c *Cloud) resumeRoll(s *cluster.State, p *pool, op *operation) {
	var cordoned, open []*vm
	for _, vm := range p.vms {
		// A node's time is in whole seconds.
		switch node := s.Node(vm.Name); {
		case node == nil || !node.Created.Before(op.Started.Truncate(time.Second)):
		case node.Unschedulable:
			cordoned = append(cordoned, vm)
		default:
			open = append(open, vm)
		}
	}
	left := slices.Concat(cordoned, open)
	surged := min(max(len(p.vms)-op.NodesTotal, 0), len(left))
	c.after(c.Times.Setting, func() {
		for _, vm := range slices.Clone(p.vms) {
			c.boot(vm)
		}
		c.retire(p, left[:surged], func() { c.roll(p, op, left[surged:]) })
	})
}
