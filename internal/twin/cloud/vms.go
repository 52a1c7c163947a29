package cloud

import (
	"slices"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

// vm is a member of an instance group. It counts towards the group's size even if it could not be made.
type vm struct {
	Instance
	// placed is set while the VM holds its quota, addresses, reservation and host. up is set once it is a node.
	placed, up, deleting bool
	quota                machine.Usage
	group                cluster.Zonal
	// failed is why it is not placed.
	failed *failure
}

func (c *Cloud) vmName(p *pool, zone string) string {
	for {
		name := p.baseName(zone) + "-" + c.hex(4)
		if !slices.ContainsFunc(p.vms, func(vm *vm) bool { return vm.Name == name }) {
			return name
		}
	}
}

// HasVM reports whether a pool's instance groups have a VM of this name.
func (c *Cloud) HasVM(pool, name string) bool {
	p := c.pool(pool)
	return p != nil && slices.ContainsFunc(p.vms, func(vm *vm) bool { return vm.Name == name })
}

func (c *Cloud) addVM(p *pool, zone string) (*vm, *failure) {
	added := &vm{Instance: Instance{c.vmName(p, zone), zone, p.spec}}
	p.vms, p.published = append(p.vms, added), nil
	if added.failed = c.claim(added); added.failed != nil {
		added.failed.vm = added.Name
	}
	return added, added.failed
}

// growTo adds VMs until every zone has this many, and returns the first failure.
func (c *Cloud) growTo(p *pool, perZone int) (first *failure) {
	if !c.exists(p) {
		return nil
	}
	sizes := p.sizes()
	for _, zone := range p.spec.GetLocations() {
		for range perZone - sizes[zone] {
			if _, failed := c.addVM(p, zone); first == nil {
				first = failed
			}
		}
	}
	return first
}

// beyond are the VMs that a resize takes away or tries again: the busiest, those in a zone that the pool has left, and
// those that could not be made.
func (c *Cloud) beyond(p *pool, perZone int) []*vm {
	var extra []*vm
	kept, vms := map[string]int{}, slices.Clone(p.vms)
	if c.hooks.Pods != nil {
		slices.SortStableFunc(vms, func(a, b *vm) int { return c.hooks.Pods(a.Instance) - c.hooks.Pods(b.Instance) })
	}
	for _, vm := range vms {
		if vm.placed && kept[vm.Zone] < perZone && slices.Contains(p.spec.GetLocations(), vm.Zone) {
			kept[vm.Zone]++
		} else {
			extra = append(extra, vm)
		}
	}
	return extra
}

func (c *Cloud) boot(vm *vm) {
	if !vm.placed || vm.up || vm.deleting {
		return
	}
	vm.up = true
	if c.hooks.NodeAdded != nil {
		c.hooks.NodeAdded(vm.Instance)
	}
}

// retire drains and removes VMs, all at once, and then goes on.
func (c *Cloud) retire(p *pool, vms []*vm, then func()) {
	left := len(vms) + 1
	countDown := func() {
		if left--; left == 0 {
			then()
		}
	}
	for _, vm := range vms {
		remove := func() {
			c.removeVM(p, vm)
			countDown()
		}
		if vm.up && c.hooks.Drain != nil {
			c.hooks.Drain(vm.Instance, func() { c.after(0, remove) })
		} else {
			remove()
		}
	}
	countDown()
}

func (c *Cloud) removeVMs(p *pool) {
	for _, vm := range slices.Concat(p.vms, p.deleting) {
		c.removeVM(p, vm)
	}
}

func (c *Cloud) removeVM(p *pool, gone *vm) {
	isGone := func(vm *vm) bool { return vm == gone }
	p.vms, p.deleting, p.published = slices.DeleteFunc(p.vms, isGone), slices.DeleteFunc(p.deleting, isGone), nil
	c.release(gone)
	wasUp := gone.up
	gone.up = false
	if wasUp && c.hooks.NodeRemoved != nil {
		c.hooks.NodeRemoved(gone.Instance)
	}
}
