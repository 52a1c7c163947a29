package plan

import (
	"fmt"
	"strings"

	"poolmigrate/internal/display"
)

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
	// Counted are the pools whose code sets initial_node_count.
	Counted []string `json:"counted,omitempty"`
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

// IgnoreChanges is the line of code that makes the tool overlook an attribute, which is given in Terraform's spelling.
func (t Tool) IgnoreChanges(attribute string) string {
	if t == Pulumi {
		return fmt.Sprintf("{ ignoreChanges: [%q] }", display.CamelCase(strings.Replace(attribute, "node_pool[", "node_pools[", 1)))
	}
	return "lifecycle { ignore_changes = [" + attribute + "] }"
}
