package plan

import "time"

// DefaultStallTimeout is the stall timeout when none is given.
const DefaultStallTimeout = 15 * time.Minute

// Settings are those that stay with a run: resume and rollback inherit them and may override them. They are journaled.
type Settings struct {
	Surge        bool          `json:"surge,omitempty"`
	StallTimeout time.Duration `json:"stallTimeout"`
	// MaxMoving limits the pods in flight. Zero is no limit.
	MaxMoving int           `json:"maxMoving,omitempty"`
	Soak      time.Duration `json:"soak,omitempty"`
}

// Gates hold one invocation back. They are never journaled: the journal is copied to the cluster, a health check may
// hold a secret, and no command may ever be run from that copy.
type Gates struct {
	// Until is the ID of the step after which each pool stops.
	Until       string
	Deadline    time.Time
	HealthCheck string
}
