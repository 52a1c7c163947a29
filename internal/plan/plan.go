// Package plan turns what the operator asked for (a Runbook) into what a run will do (a Plan), frozen against one
// cluster. It reads files that it is handed and a cluster.State; it never touches the network.
package plan

import (
	"fmt"
	"strings"

	"poolmigrate/internal/cluster"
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
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return len(p.Pools) == 0 && len(p.Groups) == 0 }

// Strategy is a way to change a pool.
type Strategy string

// The strategies.
const (
	Recreate Strategy = "recreate"
	Replace  Strategy = "replace"
	InPlace  Strategy = "in-place"
)

// Pool is the plan for one pool.
type Pool struct {
	Name     string           `json:"name"`
	Identity cluster.Identity `json:"identity"`
	Strategy Strategy         `json:"strategy"`
	// FinalName differs from Name only under Replace.
	FinalName string `json:"finalName"`
	// TemporaryName is set for every Recreate, even one with no temporary pool.
	TemporaryName string `json:"temporaryName,omitempty"`

	// Original is the pool exactly as it was read.
	Original Spec `json:"original"`
	// Target is the final pool as it should end up: a Clone of the original with the change, under FinalName.
	Target  Spec     `json:"target"`
	Changes []Change `json:"changes"`

	// OriginalSize is the original's fullest zone, and Size the final pool's size.
	OriginalSize Size `json:"originalSize"`
	Size         Size `json:"size"`
	// TemporarySize has no nodes when there is no temporary pool.
	TemporarySize Size `json:"temporarySize"`

	// Retarget lets workloads that select the pool by name be edited.
	Retarget  bool      `json:"retarget,omitempty"`
	Footprint Footprint `json:"footprint,omitzero"`
}

// HasTemporary reports whether the pool's pods go by way of a temporary pool.
func (p *Pool) HasTemporary() bool { return p.Strategy == Recreate && p.TemporarySize.PerZone > 0 }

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
}

// Peak is the most of a resource that the pool's migration holds at once, beyond what the original held.
func (p *Pool) Peak(resource string) float64 {
	original, temporary := p.Footprint.Original[resource], p.Footprint.Temporary[resource]
	final := max(p.Footprint.Final[resource], p.Footprint.Created[resource])
	switch p.Strategy {
	case Replace:
		return final
	case Recreate:
		return max(temporary, temporary+final-original)
	default:
		return max(max(final, temporary)-original, 0)
	}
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

// Tool is an infrastructure-as-code tool.
type Tool string

// The tools whose plans can be read.
const (
	Terraform Tool = "terraform"
	Pulumi    Tool = "pulumi"
)

// Origin is what a change that came from a Terraform or Pulumi plan knows of its code. It is zero for any other change.
type Origin struct {
	Tool Tool `json:"tool,omitempty"`
	// Binary is the command that made the plan, such as terraform or tofu.
	Binary string `json:"binary,omitempty"`
	// Addresses gives the resource address or URN of each pool and node group, by name.
	Addresses map[string]string `json:"addresses,omitempty"`
	// Blocks gives, for a pool that is written inside a cluster resource, its block: node_config or node_pool[1].
	Blocks map[string]string `json:"blocks,omitempty"`
	// Prefixed are the pools whose names the tool makes from a prefix.
	Prefixed []string `json:"prefixed,omitempty"`
	// LeftAlone are the addresses of the first of the plan's other changes, and MoreLeftAlone counts the rest.
	LeftAlone     []string `json:"leftAlone,omitempty"`
	MoreLeftAlone int      `json:"moreLeftAlone,omitempty"`
	// Concerns are what reading the plan and laying it over the cluster turned up. Each becomes a finding.
	Concerns []Concern `json:"concerns,omitempty"`
}

// MostLeftAlone is how many of a plan's other changes are named.
const MostLeftAlone = 10

// LeftAloneText names the first of the plan's other changes and counts the rest. It is empty if there are none.
func (o Origin) LeftAloneText() string {
	named := o.LeftAlone[:min(len(o.LeftAlone), MostLeftAlone)]
	text := strings.Join(named, ", ")
	if more := len(o.LeftAlone) - len(named) + o.MoreLeftAlone; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// Concern is a finding that arises before the checks do.
type Concern struct {
	ID      string `json:"id"`
	Blocks  bool   `json:"blocks,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}
