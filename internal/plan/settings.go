package plan

import (
	"cmp"
	"strings"
	"time"
)

// DefaultStallTimeout is the stall timeout when none is given.
const DefaultStallTimeout = 15 * time.Minute

// DefaultSettle is the settling time when none is given.
const DefaultSettle = 30 * time.Second

// Settings are those that stay with a run: resume and rollback inherit them and may override them. They are journaled.
type Settings struct {
	Surge        bool          `json:"surge,omitempty"`
	SurgeWidth   SurgeWidth    `json:"surgeWidth,omitempty"`
	StallTimeout time.Duration `json:"stallTimeout"`
	// MaxMoving limits the pods in flight. Zero is no limit.
	MaxMoving int           `json:"maxMoving,omitempty"`
	Soak      time.Duration `json:"soak,omitempty"`
	// Settle is nil for the default.
	Settle *time.Duration `json:"settle,omitempty"`
	// SpareNodes is set once a resume or a rollback has given the pools that move in batches another limit.
	SpareNodes *int `json:"spareNodes,omitempty"`
	// SkipImages keeps registries from being asked, and images from being pulled ahead.
	SkipImages bool `json:"skipImages,omitempty"`
	// NeverTwice are the IDs of the workloads whose downtime finding was typed in full, and which are therefore not surged.
	NeverTwice []string       `json:"neverTwice,omitempty"`
	Workloads  []WorkloadRule `json:"workloads,omitempty"`
}

// SettleTime is how long a replacement has to stay available before the drain relies on it.
func (s Settings) SettleTime() time.Duration { return *cmp.Or(s.Settle, new(DefaultSettle)) }

// WorkloadRule is an entry of a runbook's workloads, without its health check.
type WorkloadRule struct {
	// Match are patterns for the IDs of workloads.
	Match []string `json:"match"`
	// HealthChecked is set if it has a check, which is then among the Gates.
	HealthChecked bool `json:"healthChecked,omitempty"`
	// MoveLast is a label selector.
	MoveLast       string         `json:"moveLast,omitempty"`
	Settle         *time.Duration `json:"settle,omitempty"`
	MaxUnavailable int            `json:"maxUnavailable,omitempty"`
	OneAtATime     bool           `json:"oneAtATime,omitempty"`
	Manual         bool           `json:"manual,omitempty"`
}

// Name tells the rule from the others of a runbook.
func (r WorkloadRule) Name() string { return strings.Join(r.Match, ", ") }

// Gates hold one invocation back. They are never journaled: the journal is copied to the cluster, a health check may
// hold a secret, and no command may ever be run from that copy.
type Gates struct {
	// Until is the ID of the step after which each pool stops.
	Until       string
	Deadline    time.Time
	HealthCheck string
	// WorkloadChecks are the health checks of the WorkloadRules, by their names.
	WorkloadChecks map[string]string
}
