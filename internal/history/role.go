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
	case made == nil || made.MadeNone:
		return "", nil
	// A pool can lack its instance groups while it is being made, or after a failure.
	case len(made.Made) == 0 || identity.Same(made.Made):
		return made.Role, made
	}
	return "", nil
}
