package history

import (
	"poolmigrate/internal/cluster"
	"poolmigrate/internal/plan"
)

// RoleOf says what a pool is to the run, and by which call the run made it. The original was made by no call, and a
// pool that is not ours has no role. A name alone never decides: the final pool takes the original's.
func (l *Lane) RoleOf(p *plan.Pool, pool *cluster.Pool) (Role, *Call) {
	name, identity := pool.Spec.GetName(), pool.Identity()
	made := l.Last(func(c *Call) bool {
		return c.Target == cluster.Target{Verb: cluster.VerbCreatePool, Pool: name} && c.State >= Running
	})
	switch {
	case made == nil && name == p.Name && identity.Same(p.Identity):
		return Original, nil
	case made == nil || made.MadeNone || !identity.Same(made.Made):
		return "", nil
	case len(identity) == 0 && !made.AskedFor(pool):
		// A failed create can leave a pool with no instance groups, and so can anyone else's.
		return "", nil
	}
	return made.Role, made
}

// AskedFor reports whether a pool has the machine type and the initial size that a create asked for.
func (i *Intended) AskedFor(pool *cluster.Pool) bool {
	sameType := i.MachineType == "" || pool.Spec.GetConfig().GetMachineType() == i.MachineType
	return sameType && int(pool.Spec.GetInitialNodeCount()) == i.Size
}

// ToEmpty names the pools that the run has yet to drain and delete on its way to a goal.
func (r *Run) ToEmpty(state *cluster.State, rollback bool) map[string]bool {
	stays := Final
	if rollback {
		stays = Original
	}
	names := map[string]bool{}
	for _, p := range r.Plan.Pools {
		for _, name := range []string{p.Name, p.TemporaryName, p.FinalName} {
			if pool := state.Pools[name]; pool != nil && p.Strategy != plan.InPlace {
				role, _ := r.Lane(p.Name).RoleOf(p, pool)
				names[name] = role != "" && role != stays
			}
		}
	}
	return names
}
