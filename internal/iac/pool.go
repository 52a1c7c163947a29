package iac

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/display"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/runbook"
)

// longestPoolName is one less than GKE is known to accept.
const longestPoolName = 39

// declared is a pool as the code has it: a resource of its own, or a block of a cluster.
type declared struct {
	res  *resource
	name string
	// block is empty for a resource of its own.
	block  string
	change change
	code   code
}

func (b *builder) standalonePool(res *resource) {
	ref, name := res.locate()
	d := declared{res: res, name: name, change: change{before: res.before, after: res.after}, code: res.code}
	o := &overlay{replacing: res.action == replace}
	for _, attribute := range []string{"project", "location", "cluster", "name", "name_prefix"} {
		if c := d.change.attribute(attribute, d.code); c.after.isUnknown() || attribute == "name" {
			o.usable(c)
		}
	}
	if to, _ := res.place(res.after); !agree(ref, to) {
		b.refuse(res, "cluster, location or project changes (from %s to %s), and pods cannot be moved between clusters", ref, to)
	}
	if b.take(res, o) {
		b.pool(d)
	}
}

// warnOfEndlessReplace finds a replace that is forced by an attribute which the pool cannot take on, because the ID in
// cluster overrides it. It reports whether there is one.
func (b *builder) warnOfEndlessReplace(d declared) bool {
	ref, _ := d.res.locate()
	for _, attribute := range []struct{ name, actual string }{{"location", ref.Location}, {"project", ref.Project}} {
		written := d.res.after.attr(attribute.name).String()
		if d.block == "" && d.res.action == replace && slices.Contains(d.res.forcedBy, attribute.name) && written != "" && written != attribute.actual {
			b.concern(plan.Concern{
				ID: finding.CodeReplaces.ID(d.name), Blocks: true,
				Message: fmt.Sprintf("No migration can help pool %q: its %s is %q in the code, but the ID in cluster makes it %q. "+
					"The next update will still replace the pool, and so will every one after it.", d.name, attribute.name, written, attribute.actual),
				Fix: fmt.Sprintf("Set %s to %q in %s, or leave it out. Do not apply this plan.", attribute.name, attribute.actual, d.res.address),
			})
			return true
		}
	}
	return false
}

// pool adds the change of one pool to the runbook.
func (b *builder) pool(d declared) {
	pool := b.state.Pools[d.name]
	if pool == nil {
		b.refuse(d.res, "cluster %s has no pool %q; it has: %s. The plan is out of date, so make it again",
			b.state.Ref, d.name, display.Some(slices.Sorted(maps.Keys(b.state.Pools)), 20))
		return
	}
	live, target := plan.Clone(pool.Spec), plan.Clone(pool.Spec)
	o := &overlay{replacing: d.res.action == replace}
	o.block(target.ProtoReflect(), d.change, d.code)
	entry := &runbook.PoolChange{Name: d.name, NumNodes: o.count(d.change.attribute("node_count", d.code))}
	count := d.change.attribute("initial_node_count", d.code)
	// Whatever the pool has now, the next plan compares it with what the code says.
	n, err := strconv.ParseInt(count.after.String(), 10, 32)
	setsCount := err == nil && d.code.sets(count.name) != notSet
	if setsCount {
		target.InitialNodeCount = int32(n)
	}
	if !b.take(d.res, o) {
		return
	}
	if entry.NumNodes != nil && d.change.attribute("autoscaling", d.code).differs() {
		// A run does not do both, and the next apply resizes without replacing anything.
		entry.NumNodes = nil
		b.leaveAlone(d.res.address, join(d.block, "node_count"))
	}
	followBootDisk(live.GetConfig(), target.GetConfig())
	b.rename(d, entry)
	b.warnOfDrift(d, live, target)
	b.warnOfAssumptions(d, o.assumed)

	counted := proto.CloneOf(live)
	counted.InitialNodeCount = target.GetInitialNodeCount()
	endless := b.warnOfEndlessReplace(d)
	if runbook.PatchBetween(counted, target).Empty() && entry.NumNodes == nil && entry.NewName == "" {
		if !endless {
			b.explainNeedlessReplace(d, count)
		}
		return
	}
	if count.differs() && entry.NumNodes == nil {
		b.concern(plan.Concern{
			ID: finding.InitialCount.ID(d.name),
			Message: fmt.Sprintf("Pool %q is created with %s = %s, as the code asks, and ends with at least as many nodes as it has now.",
				d.name, count.path, count.after),
			Fix: "To end at another size, give --num-nodes.",
		})
	}
	entry.Set = runbook.PatchBetween(live, target)
	b.runbook.Pools = append(b.runbook.Pools, entry)
	b.runbook.Origin.Addresses[d.name] = d.res.address
	if d.block != "" {
		b.runbook.Origin.Blocks[d.name] = d.block
	}
	if setsCount && d.block != configBlock {
		b.runbook.Origin.Counted = append(b.runbook.Origin.Counted, d.name)
	}
}

// followBootDisk carries a change of the boot_disk block over to the older fields, which count where the two disagree.
func followBootDisk(live, target *containerpb.NodeConfig) {
	disk := target.GetBootDisk()
	if size := disk.GetSizeGb(); size != 0 && size != live.GetBootDisk().GetSizeGb() {
		target.DiskSizeGb = int32(size)
	}
	if diskType := disk.GetDiskType(); diskType != "" && diskType != live.GetBootDisk().GetDiskType() {
		target.DiskType = diskType
	}
}

// count is the after side of a number that changes, and otherwise nil.
func (o *overlay) count(c change) *int {
	if !o.usable(c) || c.after.absent() || !c.before.absent() && !c.differs() {
		return nil
	}
	n, err := strconv.Atoi(c.after.text)
	if err != nil || n < 0 {
		o.refuse(c, "is %q, which is not a count", c.after.text)
		return nil
	}
	return &n
}

// rename chooses the replace strategy where the code asks for a pool of another name. A pool with a name_prefix that is
// replaced the ordinary way keeps its name, which spares the state any edit.
func (b *builder) rename(d declared, entry *runbook.PoolChange) {
	name, prefix := d.change.after.attr("name").String(), d.change.attribute("name_prefix", d.code)
	switch {
	case d.block != "":
		return
	case name != "" && name != d.name:
		entry.NewName = name
	case name == "" && !prefix.after.blank() && (d.res.createsFirst || prefix.differs()):
		entry.NewName = successor(prefix.after.text, d.name)
		b.runbook.Origin.Prefixed = append(b.runbook.Origin.Prefixed, d.name)
	default:
		return
	}
	entry.Strategy = plan.Replace
}

// successor is the same for plan and run, so that the name that was reviewed is the one that is created.
func successor(prefix, name string) string {
	sum := sha256.Sum256([]byte(name))
	generated := fmt.Sprintf("%s%x", prefix, sum[:4])
	return generated[:min(len(generated), longestPoolName)]
}

// explainNeedlessReplace adds a concern when the tool would replace a pool in which there is nothing to migrate.
func (b *builder) explainNeedlessReplace(d declared, count change) {
	tool := b.runbook.Origin.Tool
	switch {
	case d.res.action != replace:
	case count.differs():
		b.concern(plan.Concern{
			ID: finding.InitialCount.ID(d.name), Blocks: true,
			Message: fmt.Sprintf("The plan would destroy %s only because %s is %s in the code and %s in pool %q. That needs no migration, "+
				"and accepting this starts none. Do not apply the plan.", destroyedFor(d.block), count.path, count.after, count.before, d.name),
			Fix: fmt.Sprintf("Add to %s: %s", d.res.address, tool.IgnoreChanges(join(d.block, "initial_node_count"))),
		})
	case d.block == "":
		cause := ""
		if len(d.res.forcedBy) > 0 {
			cause = " for its " + display.Some(d.res.forcedBy, 4)
		}
		b.concern(plan.Concern{
			ID:      finding.CodeReplaces.ID(d.name),
			Message: fmt.Sprintf("The plan replaces %s%s, but pool %q already is as the code asks. Applying this plan would destroy it.", d.res.address, cause, d.name),
			Fix:     "Refresh the state and plan again. If the resource is tainted, untaint it.",
		})
	}
}

// warnOfDrift compares the plan's before side with the live pool.
func (b *builder) warnOfDrift(d declared, live, target *containerpb.NodePool) {
	recorded := proto.CloneOf(live)
	o := &overlay{whole: b.runbook.Origin.Tool == plan.Terraform}
	o.block(recorded.ProtoReflect(), change{after: d.change.before}, code{})
	var drift []string
	for _, c := range plan.Diff(d.name, live, recorded) {
		// The provider spells out defaults that GKE leaves unsaid.
		if c.From == "" && (c.To == "false" || c.To == "DEFAULT" || c.To == "SURGE") {
			continue
		}
		drift = append(drift, fmt.Sprintf("%s is %s, not %s", c.Field, cmp.Or(c.From, "unset"), cmp.Or(c.To, "unset")))
	}
	if len(drift) == 0 {
		return
	}
	outcome := "What the plan changes is set as it asks, and the rest keeps its live value."
	if runbook.PatchBetween(live, target).Empty() {
		outcome = "It already has what the plan asks for."
	}
	b.concern(plan.Concern{
		ID:      finding.CodeDrift.ID(d.name),
		Message: fmt.Sprintf("Pool %q is not as the plan found it: %s. %s", d.name, display.Some(drift, 6), outcome),
		Fix:     "Refresh the state and plan again, to see what the next apply would make of it.",
	})
}

func (b *builder) warnOfAssumptions(d declared, assumed []string) {
	if len(assumed) == 0 {
		return
	}
	b.concern(plan.Concern{
		ID: finding.CodeUnset.ID(d.name),
		Message: fmt.Sprintf("%s passes variables to %s, and the plan has no value for them. Nothing else in the plan is unknown, "+
			"so they are taken to be null, and pool %q keeps its live values.", d.res.address, strings.Join(assumed, ", "), d.name),
		Fix: "If one is meant to change, give it a value that is known when planning.",
	})
}
