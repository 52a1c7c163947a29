package steps

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// provide ends with a pool that is ready to take pods, whether that means creating it, clearing away a failed attempt
// first, or reopening one that the run had closed.
type provide struct {
	migration
	id string
	// who is the pool to provide, and source the one whose pods it is for.
	who, source member
}

func (s provide) ID() string { return s.id }

func (s provide) Title() string {
	switch {
	case s.who.role == history.Original:
		return "Restore pool " + s.who.name
	case s.back:
		return "Create or reopen temporary pool " + s.who.name
	}
	return fmt.Sprintf("Create %s pool %s", s.who.role, s.who.name)
}

func (s provide) Commands(ref cluster.Ref) []string {
	return createCommands(ref, s.who, s.goalSpec(), s.plannedSize(s.who).PerZone)
}

func (s provide) Next(in Input) Decision {
	f := s.find(in, s.who)
	if !s.needed(in, f) {
		return skipped
	}
	if in.State.Pools[s.who.name] == nil {
		return s.create(in)
	}
	if f.pool == nil {
		return haltForeign(s.who)
	}
	if decision, waits := awaitOperation(in, s.who); waits {
		return decision
	}
	if s.broken(in, f) {
		return s.clearAway(in, f)
	}
	if decision, acts := s.resize(in, f); acts {
		return decision
	}
	if limits := s.reopenedAutoscaling(in, f); limits != nil {
		return act(&cluster.SetAutoscaling{Name: s.who.name, Autoscaling: limits})
	}
	if decision, acts := uncordon(in, s.who); acts {
		return decision
	}
	// A pool that carried pods earlier in the run is as ready as it is going to be.
	if f.made == nil || f.made.Back != s.back {
		return done
	}
	if waits := s.awaitNodes(in, f); waits != nil {
		return wait(waits...)
	}
	changes := withoutAutoscaling(plan.Unmet(s.who.name, s.creationSpec(in, s.who), f.pool.Spec))
	if decision, halts := s.haltOnMismatch(in, s.who, changes); halts {
		return decision
	}
	return done
}

func (s provide) needed(in Input, f found) bool {
	switch {
	case s.who.role != history.Temporary:
		return true
	case !s.back:
		return s.HasTemporary()
	case s.find(in, s.source).pool == nil, s.plannedSize(s.who).PerZone == 0:
		return false
	}
	// A pool can be without pods for a moment, after a preemption, so only one that was planned empty goes by its pods.
	return f.pool != nil || s.HasTemporary() || len(in.State.WorkloadsOn(s.source.name)) > 0
}

func (s provide) create(in Input) Decision {
	if s.source.role != history.Temporary {
		if decision, halts := s.haltOnDrift(in, s.source); halts {
			return decision
		}
	}
	spec := s.creationSpec(in, s.who)
	zones, size := zonesOf(in.State, spec), s.size(in, s.who)
	return in.askFirst(Ask{
		Kind: "create",
		Text: fmt.Sprintf("Create %s pool %s?", s.who.role, s.who.name),
		Detail: []string{
			fmt.Sprintf("%s of %s, in %s.", cluster.Count(size*len(zones), "node"), spec.GetConfig().GetMachineType(), strings.Join(zones, ", ")),
			"They cost money from now on. This step moves no pod.",
		},
	}, Decision{Actions: []cluster.Action{&cluster.CreatePool{Spec: spec}}, Role: s.who.role})
}

// broken reports whether the pool is what a failed create, first resize or delete left. Its instance groups keep trying after
// a stockout, so a pool that has come right by itself is kept.
func (s provide) broken(in Input, f found) bool {
	last := in.Lane.Last(func(c *history.Call) bool {
		verb := c.Target.Verb
		makes := verb == cluster.VerbCreatePool || verb == cluster.VerbResizePool && c.Step == s.id && c.Back == s.back
		return c.Target.Pool == s.who.name && c.State >= history.Succeeded && (makes || verb == cluster.VerbDeletePool)
	})
	if last == nil || last.State != history.Failed {
		return false
	}
	spec := f.pool.Spec
	whole := last.Target.Verb == cluster.VerbDeletePool || len(in.State.NodesOf(s.who.name)) >= last.Size*len(zonesOf(in.State, spec))
	return spec.GetStatus() != containerpb.NodePool_RUNNING || !whole
}

// evacuateItself moves the pods that have found the new pool too early. With no temporary pool, they go back to waiting.
func (s provide) evacuateItself(in Input) Decision {
	request := drain.Request{Source: s.who.name, Target: s.source.name, Proven: true, Abandoned: true}
	if s.find(in, s.source).pool == nil {
		request.Target, request.MayStrand = "", true
	}
	return s.evacuate(in, request)
}

// clearAway deletes a half-made pool, whose name cannot be used again until then. Pods may have found its few nodes.
func (s provide) clearAway(in Input, f found) Decision {
	decision := s.evacuateItself(in)
	if !decision.Drain.Empty || decision.Actions != nil {
		return decision
	}
	decision.Actions = []cluster.Action{deletionOf(f.pool, decision.Drain)}
	return in.askFirst(Ask{
		Kind: "delete", Text: fmt.Sprintf("Delete the half-made pool %s and try again?", s.who.name),
		Detail: []string{"An earlier attempt failed and left it behind. No pod that matters is on it."},
	}, decision)
}

// lastSizing is the call that last set the size of a pool that the run made.
func lastSizing(in Input, f found) *history.Call {
	return in.Lane.Last(func(c *history.Call) bool {
		return c == f.made || c.State == history.Succeeded && c.Target == cluster.Target{Verb: cluster.VerbResizePool, Pool: f.pool.Spec.GetName()}
	})
}

func (s provide) resize(in Input, f found) (Decision, bool) {
	if f.made == nil || f.made.Back != s.back || s.who.role == history.Temporary || lastSizing(in, f) != f.made {
		return Decision{}, false
	}
	size, fullest := s.size(in, s.who), in.State.FullestZone(s.who.name)
	switch {
	case size > f.made.Size && smallestZone(in.State, f.pool) < size:
		// The autoscaler may have passed the size in some zone, which a resize must not undo.
		return act(resizeOf(f.pool, max(size, fullest))), true
	case size >= f.made.Size, fullest <= size:
		return Decision{}, false
	}
	// GKE picks the nodes that a shrink removes, so none may have a pod on it.
	decision := s.evacuateItself(in)
	if decision.Drain.Empty && decision.Actions == nil {
		shrink := resizeOf(f.pool, size)
		shrink.Vacated = decision.Drain.Vacated()
		decision.Actions = []cluster.Action{shrink}
	}
	return decision, true
}

func resizeOf(pool *cluster.Pool, perZone int) *cluster.ResizePool {
	return &cluster.ResizePool{Name: pool.Spec.GetName(), Identity: pool.Identity(), PerZone: perZone}
}

func smallestZone(state *cluster.State, pool *cluster.Pool) int {
	sizes, smallest := state.PoolSizes(pool.Spec.GetName()), math.MaxInt
	for _, zone := range zonesOf(state, pool.Spec) {
		smallest = min(smallest, sizes[zone])
	}
	return smallest
}

// reopenedAutoscaling returns the limits for a pool whose autoscaler the run switched off, or nil.
func (s provide) reopenedAutoscaling(in Input, f found) *containerpb.NodePoolAutoscaling {
	if f.pool.Spec.GetAutoscaling().GetEnabled() || !touched(in, s.who, cluster.VerbSetAutoscaling) {
		return nil
	}
	spec := s.goalSpec()
	if f.made != nil && f.made.Back != s.back {
		spec = s.Target.NodePool
	}
	if !spec.GetAutoscaling().GetEnabled() {
		return nil
	}
	return s.heldAutoscaling(in, s.who, spec, in.State.FullestZone(s.who.name))
}

// awaitNodes goes by the nodes and not by GKE's word: a best-effort create succeeds with only some of them.
func (s provide) awaitNodes(in Input, f found) []drain.Wait {
	joining := in.Drain.Joining(s.who.name, s.source.name)
	waits := joiningWaits(joining)
	present := map[string]int{}
	for _, node := range in.State.NodesOf(s.who.name) {
		present[node.Zone()]++
	}
	for _, zone := range zonesOf(in.State, f.pool.Spec) {
		wanted := min(lastSizing(in, f).Size, s.size(in, s.who))
		if target, known := f.pool.Sizes[zone]; known && f.pool.Spec.GetAutoscaling().GetTotalMaxNodeCount() > 0 {
			// With limits for the pool as a whole, the autoscaler may move nodes between zones.
			wanted = min(wanted, target)
		}
		if present[zone] < wanted {
			waits = append(waits, drain.Wait{Object: s.who.object(), Reason: fmt.Sprintf("%d of %s have joined in %s", present[zone], cluster.Count(wanted, "node"), zone)})
		}
	}
	return waits
}

// joiningWaits gives one wait for each object, however many nodes it holds up.
func joiningWaits(joining map[*cluster.Node]drain.Wait) []drain.Wait {
	var waits []drain.Wait
	seen := map[string]bool{}
	for _, node := range slices.SortedFunc(maps.Keys(joining), func(a, b *cluster.Node) int { return strings.Compare(a.Name, b.Name) }) {
		if wait := joining[node]; !seen[wait.Object] {
			seen[wait.Object] = true
			waits = append(waits, wait)
		}
	}
	return waits
}
