package steps

import (
	"slices"
	"strconv"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/drain"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// check confirms that the pool is still the one that was planned for, and at rest.
type check struct {
	migration
	from member
}

func (check) ID() string      { return "check" }
func (s check) Title() string { return "Check pool " + s.from.name }

func (s check) Commands(ref cluster.Ref) []string {
	return []string{gcloudPools(ref, "describe", s.from.name)}
}

func (s check) Next(in Input) Decision {
	if actions := in.Drain.Reattachments(s.Name, s.TemporaryName, s.FinalName); s.back && actions != nil {
		return Decision{Actions: actions, Waits: []drain.Wait{{Object: s.from.object(), Reason: "pods of an unfinished surge are going back to their ReplicaSets"}}}
	}
	if decision, waits := awaitOperation(in, s.from); waits {
		return decision
	}
	if s.back && s.Strategy == plan.InPlace {
		return s.checkUpdated(in)
	}
	for _, role := range []history.Role{history.Original, history.Temporary, history.Final} {
		if who := s.role(role); s.find(in, who).foreign {
			return haltForeign(who)
		}
	}
	if decision, halts := s.haltOnDrift(in, s.from); halts {
		return decision
	}
	return done
}

// checkUpdated halts the rollback of a finished update in place that would also undo a later change to the same fields.
func (s check) checkUpdated(in Input) Decision {
	who := s.role(history.Original)
	pool, verified := s.find(in, who).pool, in.Lane.Forward[verify{}.ID()]
	if pool == nil || verified == nil || verified.Ended.IsZero() {
		return done
	}
	among := func(changes []plan.Change, field string) bool {
		return slices.ContainsFunc(changes, func(c plan.Change) bool { return c.Field == field })
	}
	notAsBefore := plan.Diff(s.Name, s.Original.NodePool, pool.Spec)
	later := slices.DeleteFunc(plan.Unmet(s.Name, s.Target.NodePool, pool.Spec), func(c plan.Change) bool {
		return !among(s.Changes, c.Field) || !among(notAsBefore, c.Field)
	})
	size := in.State.FullestZone(s.Name)
	if among(s.Changes, plan.FieldNodeCount) && !pool.Spec.GetAutoscaling().GetEnabled() && size != s.Size.PerZone && size != s.OriginalSize.PerZone {
		later = append(later, plan.Change{Field: plan.FieldNodeCount, From: strconv.Itoa(s.Size.PerZone), To: strconv.Itoa(size)})
	}
	if decision, halts := haltOnDifferences(in, s.driftFinding(), who, unaccepted(in, s.cloneFinding(), who, later),
		"it has been changed since the run", "Undo that change first, or accept the finding to undo both."); halts {
		return decision
	}
	return done
}
