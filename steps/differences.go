package steps

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"poolmigrate/internal/cluster"
	"poolmigrate/internal/finding"
	"poolmigrate/internal/history"
	"poolmigrate/internal/plan"
)

// itemOf is how a consent records one difference of one of the pools. It has a digest of the value, which may be long.
func itemOf(p poolInRole, change plan.Change) string {
	digest := sha256.Sum256([]byte(change.To))
	return fmt.Sprintf("%s %s %x", p.role, change.Field, digest[:6])
}

// unaccepted leaves out the differences that the operator has been shown, and has accepted, under this kind of finding.
func (s step) unaccepted(kind finding.Kind, p poolInRole, changes []plan.Change) []plan.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c plan.Change) bool { return s.Run.Accepted.Cover(kind.ID(s.pool.Name), itemOf(p, c)) })
}

// haltOnDifferences halts at those that have not been accepted. It names them all, since the consent will cover them all.
func (s step) haltOnDifferences(kind finding.Kind, p poolInRole, changes []plan.Change, reason, fix string) (Decision, bool) {
	var items, described []string
	for _, change := range s.unaccepted(kind, p, changes) {
		items = append(items, itemOf(p, change))
		described = append(described, fmt.Sprintf("%s was %s and is %s", change.Field, cmp.Or(change.From, "unset"), cmp.Or(change.To, "unset")))
	}
	return wait(halt(p.object(), reason+": "+strings.Join(described, ", ")).WithFix(fix).WithFinding(kind.ID(s.pool.Name), items...)), items != nil
}

// haltOnDrift stops a run that would destroy a change which someone else has made since the plan.
func (s step) haltOnDrift(p poolInRole) (Decision, bool) {
	switch {
	case p.foreign:
		return s.haltForeign(p), true
	case p.role == plan.Temporary:
		return Decision{}, false
	case p.live == nil:
		id, item := finding.Drift.ID(s.pool.Name), string(p.role)+" deleted"
		expected := s.rollingBack() || s.Lane.Tried(cluster.VerbDeletePool, p.name) || s.Run.Accepted.Cover(id, item)
		return wait(halt(p.object(), "someone else has deleted it").
			WithFix("Accept the finding to go on without it, or roll back to create it again.").WithFinding(id, item)), !expected
	}
	changes := plan.Diff(p.name, s.pool.Original.NodePool, p.live.Spec)
	if s.rollingBack() {
		changes = s.unaccepted(finding.Clone, p, plan.Unmet(p.name, s.pool.Target.NodePool, p.live.Spec))
	}
	if s.isOutOfStock(p) {
		changes = slices.DeleteFunc(changes, func(c plan.Change) bool { return c.Field == plan.FieldMachineType })
	}
	if p.made != nil || s.switchedAutoscalerOff(p) {
		changes = withoutAutoscaling(changes)
	}
	return s.haltOnDifferences(finding.Drift, p, withoutUpgrade(changes),
		"someone else has changed it since the plan", "Undo that change, or accept the finding to lose it with the pool.")
}

func (s step) switchedAutoscalerOff(p poolInRole) bool {
	return s.Lane.Tried(cluster.VerbSetAutoscaling, p.name) && !p.live.Spec.GetAutoscaling().GetEnabled()
}

// haltOnMismatch stops a run whose new pool is not what was asked for.
func (s step) haltOnMismatch(p poolInRole, changes []plan.Change) (Decision, bool) {
	fix := "Roll back, or accept the difference."
	if s.rollingBack() {
		fix = "Change the pool by hand, or accept the difference."
	}
	return s.haltOnDifferences(finding.Clone, p, changes, "it differs from the request", fix)
}

// noteMismatch journals the accepted differences of the pool that stays, so that no record says that it is as planned.
func noteMismatch(p poolInRole, changes []plan.Change) []history.Entry {
	if len(changes) == 0 {
		return nil
	}
	var described []string
	for _, change := range changes {
		described = append(described, fmt.Sprintf("%s is %s, not %s", change.Field, cmp.Or(change.To, "unset"), cmp.Or(change.From, "unset")))
	}
	note := fmt.Sprintf("Pool %s differs from the request, which was accepted: %s.", p.name, strings.Join(described, ", "))
	return []history.Entry{&history.LeftBehind{What: note, Differs: true}}
}

func withoutAutoscaling(changes []plan.Change) []plan.Change {
	return slices.DeleteFunc(changes, func(c plan.Change) bool { return plan.Under(c.Field, "autoscaling") })
}
