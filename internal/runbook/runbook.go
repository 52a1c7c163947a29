// Package runbook reads what the operator asked for, from a file or from flags, and resolves it into a plan for one
// cluster. It never touches the network.
package runbook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// Runbook says what should change, whether it came from a file, from flags, from the wizard or from a Terraform plan.
type Runbook struct {
	// Cluster may be empty, or given in part.
	Cluster cluster.Ref
	Options
	Pools  []*PoolChange
	Groups []*GroupChange
	Origin plan.Origin

	file string
}

// Options are the keys of a runbook that are also flags. What is nil or empty was not given.
type Options struct {
	Surge, CheckImages         *bool
	SurgeWidth                 *plan.SurgeWidth
	StallTimeout, Soak, Settle *time.Duration
	Workloads                  []*Workload
	MaxMoving                  *int
	MaxConcurrent              *int
	// Accept are the IDs of findings, or patterns for them. Reason says why, for the change record.
	Accept []string
	Reason string
	// Reasons replace Reason for single findings, by exact ID.
	Reasons map[string]string
	// Deadline stays as it was typed, since 05:30 means another moment each day.
	Until, HealthCheck, Deadline string
	// Notify is the URL of a chat webhook. An empty one drops the one that would be inherited.
	Notify *string
	// PoolOptions apply to each pool that does not have its own.
	PoolOptions
}

// PoolOptions say how a pool is changed.
type PoolOptions struct {
	Strategy       plan.Strategy
	Retarget       *bool
	TemporaryNodes *int
	// SpareNodes may be plan.SpareAuto.
	SpareNodes           *int
	FallbackMachineTypes []string
}

// PoolChange is what should change in one pool.
type PoolChange struct {
	Name string
	PoolOptions
	// NewName or NamePrefix names the final pool under Replace.
	NewName, NamePrefix string
	// NumNodes is the final pool's size in each zone.
	NumNodes *int
	Set      Patch
	// AddTaints and RemoveTaints leave the pool's other taints alone, which a list in Set does not. A taint to remove
	// may lack its value and effect.
	AddTaints, RemoveTaints []*containerpb.NodeTaint

	at position
}

// GroupChange is what a sole-tenant node group should be. What is nil or empty stays as it is.
type GroupChange struct {
	// Zone may be empty on a zonal cluster.
	Name, Zone                     string
	Template                       string
	Description, MaintenancePolicy string
	Size                           *int
	Autoscaling                    *cluster.GroupAutoscaling
	Delete                         bool

	at position
}

// Clone returns a runbook whose fields, and those of its pools and groups, can be given other values.
func (r *Runbook) Clone() *Runbook {
	clone := *r
	clone.Pools, clone.Groups = nil, nil
	for _, pool := range r.Pools {
		clone.Pools = append(clone.Pools, new(*pool))
	}
	for _, group := range r.Groups {
		clone.Groups = append(clone.Groups, new(*group))
	}
	return &clone
}

// Override lays flags over the runbook's keys, those of single pools included. Consents add up.
func (r *Runbook) Override(flags Options) error {
	if err := flags.Check(); err != nil {
		return err
	}
	for _, pool := range r.Pools {
		if flags.Strategy != "" {
			pool.Strategy = ""
		}
		if flags.Retarget != nil {
			pool.Retarget = nil
		}
		if flags.TemporaryNodes != nil {
			pool.TemporaryNodes = nil
		}
		if flags.SpareNodes != nil {
			pool.SpareNodes = nil
		}
		if flags.FallbackMachineTypes != nil {
			pool.FallbackMachineTypes = nil
		}
	}
	accept := slices.Clone(r.Accept)
	for _, pattern := range flags.Accept {
		if !slices.Contains(accept, pattern) {
			accept = append(accept, pattern)
		}
	}
	reasons := map[string]string{}
	maps.Copy(reasons, r.Reasons)
	maps.Copy(reasons, flags.Reasons)
	// Either flag overrules both keys, since the one implies the other.
	if flags.SurgeWidth != nil {
		r.Surge = nil
	} else if !valueOr(flags.Surge, true) {
		r.SurgeWidth = nil
	}
	r.Options = Options{
		Surge: cmp.Or(flags.Surge, r.Surge), SurgeWidth: cmp.Or(flags.SurgeWidth, r.SurgeWidth),
		StallTimeout: cmp.Or(flags.StallTimeout, r.StallTimeout), Soak: cmp.Or(flags.Soak, r.Soak),
		MaxMoving: cmp.Or(flags.MaxMoving, r.MaxMoving), MaxConcurrent: cmp.Or(flags.MaxConcurrent, r.MaxConcurrent),
		Accept: accept, Reason: cmp.Or(flags.Reason, r.Reason), Reasons: reasons,
		Until: cmp.Or(flags.Until, r.Until), HealthCheck: cmp.Or(flags.HealthCheck, r.HealthCheck), Deadline: cmp.Or(flags.Deadline, r.Deadline),
		Settle: cmp.Or(flags.Settle, r.Settle), CheckImages: cmp.Or(flags.CheckImages, r.CheckImages), Workloads: r.Workloads,
		Notify: cmp.Or(flags.Notify, r.Notify), PoolOptions: flags.or(r.PoolOptions),
	}
	return nil
}

func (o PoolOptions) or(defaults PoolOptions) PoolOptions {
	o.Strategy, o.Retarget = cmp.Or(o.Strategy, defaults.Strategy), cmp.Or(o.Retarget, defaults.Retarget)
	o.TemporaryNodes, o.SpareNodes = cmp.Or(o.TemporaryNodes, defaults.TemporaryNodes), cmp.Or(o.SpareNodes, defaults.SpareNodes)
	if o.FallbackMachineTypes == nil {
		o.FallbackMachineTypes = defaults.FallbackMachineTypes
	}
	return o
}

// Settings are those of a fresh run.
func (o Options) Settings() plan.Settings {
	return o.Over(plan.Settings{StallTimeout: plan.DefaultStallTimeout})
}

// Over returns the settings that a run has, with those that were given in their place.
func (o Options) Over(base plan.Settings) plan.Settings {
	if o.Workloads != nil {
		base.Workloads = o.rules()
	}
	if !valueOr(o.Surge, true) {
		base.SurgeWidth = ""
	}
	return plan.Settings{
		SurgeWidth: valueOr(o.SurgeWidth, base.SurgeWidth),
		Settle:     cmp.Or(o.Settle, base.Settle), SkipImages: !valueOr(o.CheckImages, !base.SkipImages),
		Workloads: base.Workloads, SpareNodes: base.SpareNodes, NeverTwice: o.neverTwice(base.NeverTwice),
		Surge: valueOr(o.Surge, base.Surge) || o.SurgeWidth != nil, StallTimeout: valueOr(o.StallTimeout, base.StallTimeout),
		MaxMoving: valueOr(o.MaxMoving, base.MaxMoving), Soak: valueOr(o.Soak, base.Soak),
	}
}

// Gates are those of an invocation that starts now. A deadline with no time zone is in that of now.
func (o Options) Gates(now time.Time) (plan.Gates, error) {
	gates := plan.Gates{Until: o.Until, HealthCheck: o.HealthCheck, WorkloadChecks: o.WorkloadChecks()}
	if o.Deadline == "" {
		return gates, nil
	}
	var err error
	gates.Deadline, err = parseDeadline(o.Deadline, now)
	return gates, position{}.wrap("--deadline", err)
}

// Check returns an *InputError for a value that is out of range.
func (o Options) Check() error {
	_, deadline := o.Gates(time.Time{})
	return position{}.wrap("", cmp.Or(
		deadline, o.check(), checkWebhook(valueOr(o.Notify, "")),
		failIf(valueOr(o.StallTimeout, time.Second) <= 0, "--stall-timeout (stallTimeout) must be longer than zero, such as 15m"),
		failIf(o.SurgeWidth != nil && !valueOr(o.Surge, true), "--surge-width (surgeWidth) implies --surge, which is turned off: keep one"),
		failIf(valueOr(o.Soak, 0) < 0, "--soak cannot be negative"),
		failIf(valueOr(o.Settle, 0) < 0, "--settle cannot be negative: give a time such as 30s, or 0s for none"),
		failIf(valueOr(o.MaxMoving, 0) < 0, "--max-moving cannot be negative: give a number of pods, or 0 for no limit"),
		failIf(valueOr(o.MaxConcurrent, 0) < 0, "--max-concurrent cannot be negative: give a number of pools, or 0 for all at once"),
		failIf(slices.Contains(o.Accept, ""), "--accept is empty: give the ID of a finding, as the plan prints it"),
	))
}

// checkWebhook leaves the address out of its error, since it is a secret.
func checkWebhook(address string) error {
	parsed, err := url.Parse(address)
	valid := err == nil && parsed.Hostname() != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
	return failIf(address != "" && !valid, "--notify (notify) is not a valid URL: give the incoming webhook's whole address, with https://, in quotes")
}

func (o PoolOptions) check() error {
	if o.Strategy != "" && plan.Strategies[o.Strategy] == nil {
		return fmt.Errorf("there is no strategy %q. %s", o.Strategy, display.Suggest(string(o.Strategy), plan.StrategyNames()))
	}
	return cmp.Or(checkNodeCount("--temporary-nodes (temporaryNodes)", o.TemporaryNodes), checkFallbacks(o.FallbackMachineTypes))
}

// check finds what is wrong with a runbook whatever the cluster.
func (r *Runbook) check() error {
	whole := position{file: r.file}
	if err := r.Check(); err != nil {
		return whole.wrap("", err)
	}
	// One that has only workloads can go with flags for the change, or with a resume.
	if len(r.Pools)+len(r.Groups)+len(r.Workloads) == 0 && r.Origin.Tool == "" {
		return whole.wrap("", errors.New("no change is asked for: name a pool under pools, or a node group under nodeGroups"))
	}
	if err := checkWorkloads(r.Workloads); err != nil {
		return err
	}
	pools := map[string]*PoolChange{}
	for _, pool := range r.Pools {
		if first := pools[pool.Name]; first != nil {
			return pool.wrap(listedTwice(first.at))
		}
		pools[pool.Name] = pool
		if err := pool.check(); err != nil {
			return pool.wrap(err)
		}
	}
	groups := map[cluster.Zonal]*GroupChange{}
	for _, group := range r.Groups {
		name := cluster.Zonal{Zone: group.Zone, Name: group.Name}
		if first := groups[name]; first != nil {
			return group.wrap(listedTwice(first.at))
		}
		groups[name] = group
		if err := group.check(); err != nil {
			return group.wrap(err)
		}
	}
	return nil
}

func listedTwice(first position) error {
	if first.line == 0 {
		return errors.New("it is listed twice: put all its changes in one entry")
	}
	return fmt.Errorf("it is listed twice, first on line %d: put all its changes in one entry", first.line)
}

func (c *PoolChange) check() error {
	return cmp.Or(
		failIf(c.Name == "", "it has no name: say which pool to change, with --pool or name"),
		c.PoolOptions.check(),
		failIf(c.NewName != "" && c.NamePrefix != "", "newName (--name) and namePrefix exclude each other: keep one"),
		failIf(c.NewName == c.Name, "the new name is the one that it has: to keep the name, use the recreate strategy"),
		checkNewName(c.NewName), checkNamePrefix(c.NamePrefix),
		checkNodeCount("--num-nodes (numNodes)", c.NumNodes),
	)
}

func (c *PoolChange) asksNothing() bool {
	return c.Set.Empty() && len(c.AddTaints)+len(c.RemoveTaints) == 0 && c.NumNodes == nil && c.NewName+c.NamePrefix == ""
}

func (c *PoolChange) wrap(err error) error { return c.at.wrap(fmt.Sprintf("pool %q", c.Name), err) }

func failIf(wrong bool, message string) error {
	if wrong {
		return errors.New(message)
	}
	return nil
}

func valueOr[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}
