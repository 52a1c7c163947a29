// Package plan holds what a run will do, frozen against one cluster: the pools, their differences, and the stages.
package plan

import (
	"cmp"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/proto"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/machine"
)

// Plan is a runbook resolved against one cluster. It is the first record of a journal, so its JSON is a stored format.
type Plan struct {
	Cluster cluster.Ref `json:"cluster"`
	// ClusterID is GKE's unique ID, which tells the cluster from a later one of the same name.
	ClusterID string `json:"clusterId,omitempty"`
	// Pools are those that change, in the order in which they are admitted.
	Pools []*Pool `json:"pools,omitempty"`
	// Unchanged names the pools that already are as asked.
	Unchanged []string `json:"unchanged,omitempty"`
	// Groups are the sole-tenant node groups that change, whether as asked or to make room.
	Groups []*Group `json:"groups,omitempty"`
	// MaxConcurrent is how many pools may be under way at once. Zero is no limit.
	MaxConcurrent int `json:"maxConcurrent"`
	// Headroom is what was free of each limited resource when the plan was made. A resource not in it is not limited.
	Headroom Usage  `json:"headroom,omitempty"`
	Origin   Origin `json:"origin,omitzero"`
	// Revision is CurrentRevision for a plan that this release made.
	Revision int `json:"revision,omitempty"`
}

// CurrentRevision rises when a field of a stored plan comes to mean something else.
const CurrentRevision = 1

// Upgrade brings a stored plan to the CurrentRevision. Before revision 1, a target left its GPU taint for GKE to add.
func (p *Plan) Upgrade() {
	for _, pool := range p.Pools {
		original, target := pool.Original.NodePool, pool.Target.NodePool
		if p.Revision < 1 && LacksGPUTaint(target) && !LacksGPUTaint(original) {
			target.Config.Taints = append(target.Config.Taints, machine.GPUTaint())
		}
	}
	p.Revision = CurrentRevision
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return len(p.Pools) == 0 && len(p.Groups) == 0 }

// Pool returns the plan for the pool with this original name, or nil.
func (p *Plan) Pool(name string) *Pool {
	if i := slices.IndexFunc(p.Pools, func(pool *Pool) bool { return pool.Name == name }); i >= 0 {
		return p.Pools[i]
	}
	return nil
}

// Survey says what must be read of the cluster to rehearse the plan.
func (p *Plan) Survey(settings Settings) cluster.Survey {
	survey := cluster.Survey{EditsPods: settings.Surge}
	for _, pool := range p.Pools {
		survey.Pools = append(survey.Pools, pool.Original.NodePool, pool.Target.NodePool)
		for _, fallback := range pool.Fallbacks {
			survey.Pools = append(survey.Pools, pool.With(fallback).Target.NodePool)
		}
		survey.EditsWorkloads = survey.EditsWorkloads || pool.Retarget
	}
	for _, group := range p.Groups {
		survey.Groups = append(survey.Groups, group.Name)
		for _, spec := range []*cluster.GroupSpec{group.Before, group.After} {
			if spec != nil && !slices.Contains(survey.Templates, spec.Template) {
				survey.Templates = append(survey.Templates, spec.Template)
			}
		}
	}
	return survey
}

// Pool is the plan for one pool.
type Pool struct {
	Name     string           `json:"name"`
	Identity cluster.Identity `json:"identity"`
	Strategy Strategy         `json:"strategy"`
	// InPlaceByDefault is set if the operator named no strategy, and the change stops no pod.
	InPlaceByDefault bool `json:"inPlaceByDefault,omitempty"`
	// FinalName differs from Name only under Replace.
	FinalName string `json:"finalName"`
	// TemporaryName is set for every Recreate.
	TemporaryName string `json:"temporaryName,omitempty"`

	// Original is the pool exactly as it was read.
	Original Spec `json:"original"`
	// Target is the final pool as it should end up: a Clone of the original with the change, under FinalName.
	Target  Spec     `json:"target"`
	Changes []Change `json:"changes"`

	// OriginalSize is the original's fullest zone, and Size the final pool's size.
	OriginalSize Size `json:"originalSize"`
	Size         Size `json:"size"`
	// TemporarySize has no nodes when the temporary pool is only to prove the spec.
	TemporarySize Size `json:"temporarySize"`

	// Retarget lets workloads that select the pool by name be edited.
	Retarget  bool      `json:"retarget,omitempty"`
	Footprint Footprint `json:"footprint,omitzero"`

	// SpareNodes is how many nodes the pools may have together beyond the size of one. It is nil unless they move in batches.
	SpareNodes *int `json:"spareNodes,omitempty"`
	// Fallbacks are in order of preference. OutOfStock are the machine types that the run has given up, as its journal says.
	Fallbacks  []Fallback `json:"fallbacks,omitempty"`
	OutOfStock []Fallback `json:"-"`
}

// HasTemporaryNodes reports whether the pool's pods go by way of a temporary pool.
func (p *Pool) HasTemporaryNodes() bool { return p.TemporarySize.PerZone > 0 }

// TemporaryStaysEmpty reports whether the temporary pool of a direction must never get a node. That of an empty,
// autoscaled pool may, since pods can arrive during the run.
func (p *Pool) TemporaryStaysEmpty(d Direction) bool {
	size, goal := p.SizeOf(Temporary, d), p.Goal(d)
	return size.PerZone == 0 && (size.Fixed || !goal.GetAutoscaling().GetEnabled()) || cluster.IsFlexStart(goal)
}

// NameOf is the name of the pool that has a role. It is empty if the strategy has no such pool.
func (p *Pool) NameOf(role Role) string {
	switch role {
	case Temporary:
		return p.TemporaryName
	case Final:
		return p.FinalName
	default:
		return p.Name
	}
}

// Names are the names of the migration's pools, each once.
func (p *Pool) Names() []string {
	names := []string{p.Name}
	for _, name := range []string{p.TemporaryName, p.FinalName} {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// OtherName is the pool that pods which select the original by name have to run on too.
func (p *Pool) OtherName() string { return cmp.Or(p.TemporaryName, p.FinalName) }

// Goal is a copy of the spec that a migration ends with. Its temporary pool has the same machines, so that they are
// proven while the pool that is being left still exists.
func (p *Pool) Goal(d Direction) *containerpb.NodePool {
	if d == Back {
		return Clone(p.Original.NodePool)
	}
	return proto.CloneOf(p.Target.NodePool)
}

// SizeOf is how large the pool with a role is made, before anything is known of its load.
func (p *Pool) SizeOf(role Role, d Direction) Size {
	switch {
	case role == Original:
		return p.OriginalSize
	case role == Final:
		return p.Size
	case d == Back && !p.TemporarySize.Fixed && !cluster.IsFlexStart(p.Original.NodePool):
		return Size{PerZone: max(p.OriginalSize.PerZone, 1)}
	}
	return p.TemporarySize
}

// Size is a number of nodes in each zone of a pool.
type Size struct {
	PerZone int `json:"perZone"`
	// Fixed is set when the operator gave the count, which is then never exceeded.
	Fixed bool `json:"fixed,omitempty"`
}

// Change is one field that differs. From and To are readable text, and empty for a field that is not set.
type Change struct {
	Pool string `json:"pool"`
	// Field is a path in REST spelling, such as config.machineType or config.labels.tier.
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// Usage is an amount of each limited resource: a quota metric, an IP range or a reservation. Keys are fit to be shown.
type Usage map[string]float64

// Footprint is what each of a migration's pools takes. One that is never created takes nothing. For a roll in place,
// Temporary is the most that the pool takes on the way.
type Footprint struct {
	Original  Usage `json:"original,omitempty"`
	Temporary Usage `json:"temporary,omitempty"`
	Final     Usage `json:"final,omitempty"`
	// Created is the final pool at its initialNodeCount, if it is made larger than it ends.
	Created Usage `json:"created,omitempty"`
	// These are set only for a migration in batches.
	OriginalLayout Layout `json:"originalLayout,omitzero"`
	FinalLayout    Layout `json:"finalLayout,omitzero"`
}

// Peak is the most of a resource that the migration holds at once, beyond what the original held. For Back, that is the
// rollback of a finished migration.
func (p *Pool) Peak(d Direction, resource string) float64 {
	original := p.Footprint.Original[resource]
	if p.InBatches() {
		return p.batchPeak(d, resource) - original
	}
	takes := map[Role]float64{Original: original, Temporary: p.Footprint.Temporary[resource], Final: p.Footprint.Final[resource]}
	if d == Back && p.HasTemporaryNodes() {
		takes[Temporary] = original
	}
	from, _ := d.Ends()
	held := takes[from]
	peak := held
	for _, stage := range Stages(p, d) {
		switch stage.Kind {
		case Provide:
			if stage.To == Final {
				peak = max(peak, held+p.Footprint.Created[resource])
			}
			held += takes[stage.To]
		case Delete:
			held -= takes[stage.From]
		case Update:
			peak, held = max(peak, takes[Temporary]), takes[stage.To]
		default:
		}
		peak = max(peak, held)
	}
	return peak - original
}

// Net is how much more of a resource the final pool holds than the original did.
func (p *Pool) Net(resource string) float64 {
	return p.Footprint.Final[resource] - p.Footprint.Original[resource]
}

// Group is the plan for one sole-tenant node group. It is grown before the first pool starts and shrunk after the last.
type Group struct {
	Name cluster.Zonal `json:"name"`
	// Before is nil for a group that is created, and After for one that is deleted.
	Before *cluster.GroupSpec `json:"before,omitempty"`
	After  *cluster.GroupSpec `json:"after,omitempty"`
	// Hosts are the names of those that it had before. Others are removed first.
	Hosts []string `json:"hosts,omitempty"`
	// Peak is how many hosts it has while the pools move. It is at least the size of Before and of After.
	Peak int `json:"peak"`
	// RollbackPeak is set if rolling back a pool that is finished takes more than Peak. Such a rollback makes a new
	// temporary pool, in the original's shape and on its hosts.
	RollbackPeak int `json:"rollbackPeak,omitempty"`
	// Changes name the group in their Pool field.
	Changes []Change `json:"changes,omitempty"`
}

// Ends are what the group is at the start and at the end of a direction. Either is nil if it does not exist then.
func (g *Group) Ends(d Direction) (start, end *cluster.GroupSpec) {
	if d == Back {
		return g.After, g.Before
	}
	return g.Before, g.After
}

// MaxHosts is the most hosts that Compute allows in one node group.
const MaxHosts = 100

// Untouched is the plan that leaves a live group as it is.
func Untouched(name cluster.Zonal, live *cluster.Group) *Group {
	group := &Group{Name: name, Before: new(live.GroupSpec), After: new(live.GroupSpec), Peak: live.Size}
	for _, host := range live.Hosts {
		group.Hosts = append(group.Hosts, host.Name)
	}
	return group
}
