package steps

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

func (m migration) driftFinding() string { return "drift:" + m.Name }
func (m migration) cloneFinding() string { return "clone:" + m.Name }

// itemOf is how a consent records one difference of one of the pools. It has a digest of the value, which may be long.
func itemOf(who member, change plan.Change) string {
	digest := sha256.Sum256([]byte(change.To))
	return fmt.Sprintf("%s %s %x", who.role, change.Field, digest[:6])
}

// unaccepted leaves out the differences that the operator has been shown, and has accepted, under this finding.
func unaccepted(in Input, finding string, who member, changes []plan.Change) []plan.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c plan.Change) bool {
		return in.Run.Accepted.Cover(finding, itemOf(who, c))
	})
}

// haltOnDifferences halts at those of a pool's differences that have not been accepted.
func haltOnDifferences(in Input, finding string, who member, changes []plan.Change, reason, fix string) (Decision, bool) {
	if changes = unaccepted(in, finding, who, changes); len(changes) == 0 {
		return Decision{}, false
	}
	decision := halt(who.object(), reason+": "+describe(changes), fix, finding)
	for _, change := range changes {
		decision.Waits[0].Covers = append(decision.Waits[0].Covers, itemOf(who, change))
	}
	return decision, true
}

// haltOnDrift stops a run that would destroy a change which someone else has made since the plan.
func (m migration) haltOnDrift(in Input, who member) (Decision, bool) {
	f := m.find(in, who)
	switch {
	case f.foreign:
		return haltForeign(who), true
	case who.role == history.Temporary:
		return Decision{}, false
	case f.pool == nil:
		return m.haltOnDeletion(in, who)
	}
	changes := plan.Diff(who.name, m.Original.NodePool, f.pool.Spec)
	if m.back {
		changes = unaccepted(in, m.cloneFinding(), who, plan.Unmet(who.name, m.Target.NodePool, f.pool.Spec))
	}
	if f.made != nil || touched(in, who, cluster.VerbSetAutoscaling) && !f.pool.Spec.GetAutoscaling().GetEnabled() {
		changes = withoutAutoscaling(changes)
	}
	return haltOnDifferences(in, m.driftFinding(), who, changes,
		"someone else has changed it since the plan", "Undo that change, or accept the finding to lose it with the pool.")
}

func (m migration) haltOnDeletion(in Input, who member) (Decision, bool) {
	deleted := string(who.role) + " deleted"
	if m.back || touched(in, who, cluster.VerbDeletePool) || in.Run.Accepted.Cover(m.driftFinding(), deleted) {
		return Decision{}, false
	}
	decision := halt(who.object(), "someone else has deleted it", "Accept the finding to go on without it, or roll back to create it again.", m.driftFinding())
	decision.Waits[0].Covers = []string{deleted}
	return decision, true
}

// haltOnMismatch stops a run whose new pool is not what was asked for.
func (m migration) haltOnMismatch(in Input, who member, changes []plan.Change) (Decision, bool) {
	return haltOnDifferences(in, m.cloneFinding(), who, changes, "it differs from what was asked for", "Roll back, or accept the difference.")
}

// settleMismatch is haltOnMismatch for the pool that stays. It also journals what was accepted, so that no record of
// the run says that the pool is as planned.
func (m migration) settleMismatch(in Input, who member, changes []plan.Change) (Decision, bool) {
	if decision, halts := m.haltOnMismatch(in, who, changes); halts || len(changes) == 0 {
		return decision, halts
	}
	var parts []string
	for _, change := range changes {
		parts = append(parts, fmt.Sprintf("%s is %s, not %s", change.Field, orUnset(change.To), orUnset(change.From)))
	}
	note := fmt.Sprintf("Pool %s differs from what was asked for, which was accepted: %s.", who.name, strings.Join(parts, ", "))
	return record(&history.LeftBehind{What: note, Differs: true}), !slices.Contains(in.Run.LeftBehind, note)
}

func withoutAutoscaling(changes []plan.Change) []plan.Change {
	return slices.DeleteFunc(changes, func(c plan.Change) bool { return strings.HasPrefix(c.Field, "autoscaling") })
}

// describe leaves no difference out, since a consent covers all that it is given.
func describe(changes []plan.Change) string {
	parts := make([]string, len(changes))
	for i, change := range changes {
		parts[i] = fmt.Sprintf("%s was %s and is %s", change.Field, orUnset(change.From), orUnset(change.To))
	}
	return strings.Join(parts, ", ")
}

func orUnset(value string) string { return cmp.Or(value, "unset") }
