package runbook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/display"
	"poolmigrate/internal/plan"
)

// autopilotNodeLabel marks a pool that Autopilot manages in a Standard cluster. The pool's own autopilotConfig is newer
// than the client library.
const autopilotNodeLabel = "cloud.google.com/autopilot-managed-node"

// Survey says what must be read before Resolve. It needs only the State's cluster and pools. Its errors are Resolve's.
func (r *Runbook) Survey(state *cluster.State) (cluster.Survey, error) {
	p, err := r.resolvePools(state)
	if err != nil {
		return cluster.Survey{}, err
	}
	survey := p.Survey(r.Settings())
	for _, group := range r.Groups {
		name, err := group.zonal(state.Ref)
		if err != nil {
			return cluster.Survey{}, group.wrap(err)
		}
		survey.Groups = append(survey.Groups, name)
		if template := group.template(); template != "" && !slices.Contains(survey.Templates, template) {
			survey.Templates = append(survey.Templates, template)
		}
	}
	return survey, nil
}

// Resolve freezes a runbook against one cluster. Its errors are *InputError or *display.RefusedError.
func Resolve(r *Runbook, state *cluster.State) (*plan.Plan, error) {
	p, err := r.resolvePools(state)
	if err != nil {
		return nil, err
	}
	for _, change := range r.Groups {
		group, err := change.resolve(state)
		switch {
		case err != nil:
			return nil, change.wrap(err)
		case group == nil:
		case slices.ContainsFunc(p.Groups, func(other *plan.Group) bool { return other.Name == group.Name }):
			return nil, change.wrap(listedTwice(position{}))
		default:
			p.Groups = append(p.Groups, group)
		}
	}
	return p, nil
}

func (r *Runbook) resolvePools(state *cluster.State) (*plan.Plan, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	if state.Cluster.GetAutopilot().GetEnabled() {
		return nil, display.Refuse("cluster %s is an Autopilot cluster: GKE manages its nodes, and it has no pools to migrate. "+
			"Ask for other machines in the workloads instead, with a compute class", state.Ref.Name)
	}
	p := &plan.Plan{Cluster: state.Ref, ClusterID: state.Cluster.GetId(), MaxConcurrent: valueOr(r.MaxConcurrent, 1), Origin: r.Origin, Revision: plan.CurrentRevision}
	// Others add to the plan's concerns, and a runbook can be resolved more than once.
	p.Origin.Concerns = slices.Clone(r.Origin.Concerns)
	recreates := false
	for _, change := range r.Pools {
		options := change.or(r.PoolOptions)
		if pool := r.inPlaceByDefault(change, state, options); pool != nil {
			p.Pools = append(p.Pools, pool)
			continue
		}
		options.Strategy = cmp.Or(options.Strategy, plan.Recreate)
		if options.Strategy.UpdatesInPlace() && len(r.Pools) > 1 {
			// The defaults for these are meant for the runbook's other pools.
			options.SpareNodes, options.FallbackMachineTypes = change.SpareNodes, change.FallbackMachineTypes
		}
		recreates = recreates || options.Strategy.UsesTemporary()
		pool, err := change.resolve(state, options)
		switch {
		case err != nil:
			return nil, err
		case len(pool.Changes) == 0:
			p.Unchanged = append(p.Unchanged, pool.Name)
		default:
			p.Pools = append(p.Pools, pool)
		}
	}
	if r.TemporaryNodes != nil && len(r.Pools) > 0 && !recreates {
		return nil, position{file: r.file}.wrap("", errNoTemporaryPool)
	}
	return p, r.name(p, state)
}

// inPlaceByDefault returns nil unless nothing asks for a recreate, and GKE can make the change without replacing a node
// or evicting a pod.
func (r *Runbook) inPlaceByDefault(change *PoolChange, state *cluster.State, options PoolOptions) *plan.Pool {
	if options.Strategy != "" || r.Until != "" || options.TemporaryNodes != nil || valueOr(options.Retarget, false) {
		return nil
	}
	pool, err := change.resolve(state, PoolOptions{Strategy: plan.InPlace})
	if err != nil || len(pool.Changes) == 0 || pool.Disruption(plan.Forward).Any() {
		return nil
	}
	pool.InPlaceByDefault = true
	return pool
}

var errNoTemporaryPool = errors.New("--temporary-nodes (temporaryNodes) is for the recreate strategy, the only one with a temporary pool: leave it out")

// name gives out the names of the final and temporary pools, those that were asked for first.
func (r *Runbook) name(p *plan.Plan, state *cluster.State) error {
	taken := takenNames{}
	for name := range state.Pools {
		taken[name] = true
	}
	changes := map[string]*PoolChange{}
	for _, change := range r.Pools {
		changes[change.Name] = change
	}
	for _, pool := range p.Pools {
		if change := changes[pool.Name]; taken[change.NewName] {
			return change.wrap(fmt.Errorf("the new name %s is taken by another pool: choose another", change.NewName))
		} else if change.NewName != "" {
			taken[change.NewName], pool.FinalName = true, change.NewName
		}
	}
	for _, pool := range p.Pools {
		if prefix := changes[pool.Name].NamePrefix; prefix != "" {
			pool.FinalName = taken.prefixed(prefix, pool)
		}
		pool.Target.Name = pool.FinalName
		if pool.Strategy.UsesTemporary() {
			pool.TemporaryName = taken.temporary(pool.Name)
		}
		if pool.Strategy.Renames() {
			pool.Changes[0].To = pool.FinalName
		}
	}
	return nil
}

// resolve returns the plan for one pool, but for the names. It has no changes if the pool is as asked.
func (c *PoolChange) resolve(state *cluster.State, options PoolOptions) (*plan.Pool, error) {
	live := state.Pools[c.Name]
	if live == nil {
		return c.resolveReplaced(state)
	}
	if err := cmp.Or(refuseManaged(state, live.Spec), c.checkStrategy(options.Strategy)); err != nil {
		return nil, c.wrap(err)
	}
	pool, err := c.against(state, live, options)
	if err != nil {
		return nil, err
	}
	if pool.Strategy.Renames() && (len(pool.Changes) > 0 || !madeFromPrefix(c.NamePrefix, c.Name)) {
		pool.Changes = slices.Insert(pool.Changes, 0, plan.Change{Pool: c.Name, Field: plan.FieldName, From: c.Name})
	}
	return pool, c.wrap(cmp.Or(checkUpdatable(pool), refuseUnsizable(pool), setBatches(pool, state, options), setFallbacks(pool, options.FallbackMachineTypes)))
}

// against works out the changes and sizes that the change comes to on a live pool.
func (c *PoolChange) against(state *cluster.State, live *cluster.Pool, options PoolOptions) (*plan.Pool, error) {
	name := live.Spec.GetName()
	target, err := c.target(state, live.Spec)
	if err != nil {
		return nil, err
	}
	if err := c.settleGPUTaint(state, live.Spec, target, options.Strategy); err != nil {
		return nil, c.wrap(err)
	}
	pool := &plan.Pool{
		Name: name, FinalName: name, Identity: live.Identity(), Strategy: options.Strategy,
		Original: plan.Spec{NodePool: live.Spec}, Target: plan.Spec{NodePool: target},
		Changes:  plan.ChangesOf(name, slices.DeleteFunc(plan.Compare(live.Spec, target), sameAsUnset)),
		Retarget: valueOr(options.Retarget, false) && !options.Strategy.UpdatesInPlace(),
	}
	if network := target.GetNetworkConfig(); network.GetCreatePodRange() && (network.GetPodRange() != live.Spec.GetNetworkConfig().GetPodRange() || network.GetPodRange() == "") {
		pool.Changes = append(pool.Changes, plan.Change{Pool: name, Field: fieldCreatePodRange, From: "false", To: "true"})
	}
	return pool, c.wrap(cmp.Or(c.checkPodRange(pool), checkTarget(state, target, pool.Changes), setSizes(pool, state, c.NumNodes, options.TemporaryNodes)))
}

// sameAsUnset is for a change that would leave the pool as it is: one that removes what GKE would fill in again, or
// gives flexStart: false to a pool that does not mention it. Neither is a reason to move a pod.
func sameAsUnset(d plan.Difference) bool {
	if !d.To.IsValid() {
		return plan.Refilled(d.Path, d.From)
	}
	return d.Path.String() == "config.flexStart" && !d.From.IsValid() && plan.IsZero(d.Path.Last(), d.To)
}

const fieldCreatePodRange = "networkConfig.createPodRange"

func (c *PoolChange) checkPodRange(pool *plan.Pool) error {
	switch creates := pool.Target.GetNetworkConfig().GetCreatePodRange(); {
	case c.Set.sets("networkConfig.podIpv4CidrBlock") && !creates:
		return errors.New("networkConfig.podIpv4CidrBlock counts only with createPodRange: to use a range that exists, set networkConfig.podRange")
	case creates && len(pool.Changes) > 0 && !plan.Changed(pool.Changes, fieldCreatePodRange):
		return errors.New("networkConfig.createPodRange needs a new name in networkConfig.podRange")
	case plan.Changed(pool.Changes, fieldCreatePodRange) && pool.Strategy.UsesTemporary():
		return errors.New("the temporary and the final pool cannot both create one pod range: add the range to the subnet and set networkConfig.podRange, or use the replace strategy")
	}
	return nil
}

// resolveReplaced is for a pool that is not there, which is no mistake if its replacement is.
func (c *PoolChange) resolveReplaced(state *cluster.State) (*plan.Pool, error) {
	names := slices.Sorted(maps.Keys(state.Pools))
	hint := display.Suggest(c.Name, names)
	for _, name := range names {
		if name != c.NewName && !madeFromPrefix(c.NamePrefix, name) {
			continue
		}
		pool, err := c.against(state, state.Pools[name], PoolOptions{Strategy: plan.Replace})
		if err != nil {
			continue
		}
		if len(pool.Changes) == 0 {
			return pool, nil
		}
		hint = fmt.Sprintf("Pool %s may be its replacement, but differs in %s: to change that one, name it instead", name, pool.Changes[0].Field)
	}
	return nil, c.at.wrap("", fmt.Errorf("cluster %s has no pool %q. %s", state.Ref.Name, c.Name, hint))
}

func refuseManaged(state *cluster.State, live *containerpb.NodePool) error {
	name := live.GetName()
	if live.GetAutoscaling().GetAutoprovisioned() {
		return display.Refuse("pool %q is auto-provisioned, so GKE may delete it, or make another like it, in the middle of a run. "+
			"Change the cluster's auto-provisioning defaults, or take the pool over first: %s", name,
			display.ShellCommand("gcloud", "container", "node-pools", "update", name, "--no-enable-autoprovisioning",
				"--cluster", state.Ref.Name, "--location", state.Ref.Location, "--project", state.Ref.Project))
	}
	if slices.ContainsFunc(state.NodesOf(name), func(node *cluster.Node) bool { return node.Labels[autopilotNodeLabel] == "true" }) {
		return display.Refuse("pool %q is managed by Autopilot, and GKE lets no one else change or delete it. Change its compute class instead", name)
	}
	return nil
}

// refuseUnsizable refuses to move pods to a pool whose nodes cannot be asked for by count.
func refuseUnsizable(p *plan.Pool) error {
	if len(p.Changes) == 0 || p.Strategy.UpdatesInPlace() && !plan.Changed(p.Changes, plan.FieldNodeCount) {
		return nil
	}
	for _, spec := range []*containerpb.NodePool{p.Original.NodePool, p.Target.NodePool} {
		switch {
		case spec.GetPlacementPolicy().GetTpuTopology() != "":
			return display.Refuse("pool %q is a multi-host TPU slice, whose size is fixed by its topology. "+
				"Create a second slice, move the job to it yourself, and delete the first", p.Name)
		case !cluster.IsFlexStart(spec):
		case p.OriginalSize.PerZone > 0 || p.Size.PerZone > 0:
			return display.Refuse("pool %q has or would have nodes, but a pool with flex-start or queued provisioning gets them only from GKE's queue. "+
				"Migrate it when it is empty, and give it no node count", p.Name)
		case spec.GetInitialNodeCount() > 0 || !spec.GetAutoscaling().GetEnabled():
			return errors.New("flex-start and queued provisioning need autoscaling, and an initialNodeCount of 0: set both")
		}
	}
	return nil
}

// checkStrategy runs after flags are laid over the runbook, since either may give the strategy.
func (c *PoolChange) checkStrategy(strategy plan.Strategy) error {
	renamed := c.NewName+c.NamePrefix != ""
	switch {
	case c.asksNothing():
		return errors.New("no change is asked for: give --machine-type, --label, --remove-label, --taint, --remove-taint, --disk-type, " +
			"--disk-size, --image-type, --spot, --num-nodes, --min-nodes, --max-nodes, --service-account or --set, or set in a runbook")
	case renamed && !strategy.Renames():
		return fmt.Errorf("the %s strategy keeps the name: for --name, newName or namePrefix, use the replace strategy", strategy)
	case !renamed && strategy.Renames():
		return errors.New("the replace strategy needs a new name: give --name, or newName or namePrefix in a runbook")
	case c.TemporaryNodes != nil && !strategy.UsesTemporary():
		return errNoTemporaryPool
	}
	return nil
}

func checkUpdatable(p *plan.Pool) error {
	if _, immutable := plan.ClassifyInPlace(p.Changes); p.Strategy.UpdatesInPlace() && len(immutable) > 0 {
		return fmt.Errorf("GKE cannot update %s in place: use the recreate or replace strategy", strings.Join(immutable, ", "))
	}
	return nil
}
