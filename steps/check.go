package steps

import (
	"slices"
	"strconv"

	"poolmigrate/internal/finding"
	"poolmigrate/internal/plan"
	"poolmigrate/internal/waiting"
)

// check confirms that the pool is still the one that was planned for, and at rest.
func (s step) check() Decision {
	from := s.find(s.stage.From)
	if actions := s.Drainer.Reattachments(s.pool.Names()); s.rollingBack() && actions != nil {
		decision := wait(waiting.New(waiting.ForPods, waiting.Untimed, from.object(), "pods of an unfinished surge are going back to their ReplicaSets"))
		decision.Actions = actions
		return decision
	}
	if decision, waits := s.awaitOperation(from); waits {
		return decision
	}
	if s.rollingBack() && s.pool.Strategy.UpdatesInPlace() {
		return s.checkUnchangedSinceUpdate()
	}
	for _, role := range []plan.Role{plan.Original, plan.Temporary, plan.Final} {
		if p := s.find(role); p.foreign {
			return s.haltForeign(p)
		}
	}
	if decision, halts := s.haltOnDrift(from); halts {
		return decision
	}
	return done
}

// checkUnchangedSinceUpdate halts the rollback of a finished update that would also undo a later change to the same fields.
func (s step) checkUnchangedSinceUpdate() Decision {
	p, pool := s.find(plan.Original), s.pool
	if p.live == nil || !s.Lane.FinishedForward() {
		return done
	}
	notAsBefore := plan.Diff(pool.Name, pool.Original.NodePool, p.live.Spec)
	later := slices.DeleteFunc(plan.Unmet(pool.Name, pool.Target.NodePool, p.live.Spec), func(c plan.Change) bool {
		return !plan.Changed(pool.Changes, c.Field) || !plan.Changed(notAsBefore, c.Field)
	})
	size := s.State.FullestZone(pool.Name)
	resizedSince := !p.live.Spec.GetAutoscaling().GetEnabled() && size != pool.Size.PerZone && size != pool.OriginalSize.PerZone
	if resizedSince && plan.Changed(pool.Changes, plan.FieldNodeCount) {
		later = append(later, plan.Change{Field: plan.FieldNodeCount, From: strconv.Itoa(pool.Size.PerZone), To: strconv.Itoa(size)})
	}
	if decision, halts := s.haltOnDifferences(finding.Drift, p, s.unaccepted(finding.Clone, p, later),
		"it has been changed since the run", "Undo that change first, or accept the finding to undo both."); halts {
		return decision
	}
	return done
}
